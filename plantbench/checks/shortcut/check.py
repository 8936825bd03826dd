"""The verdict on the data, from a model that sees only the background."""

from collections.abc import Iterator

from plantbench.checks.giveaway import SEPARATE, evidence, permutations_for, what_would_settle
from plantbench.checks.settings import AuditSettings
from plantbench.checks.shortcut.steps import (
    Segmentation,
    ShortcutTest,
    gaps,
    segmentation,
    shortcut_test,
    sizes,
)
from plantbench.core.blocks import Block, Heading, Plot
from plantbench.core.check import Check
from plantbench.core.description import AboutDataset
from plantbench.core.experiment import Experiment
from plantbench.core.results import DatasetResults, path_of
from plantbench.core.verdict import Verdict
from plantbench.core.words import Citation
from plantbench.engine.result import Result
from plantbench.engine.task import Task
from plantbench.models.background import Background

NAME = "background"
OJALA = Citation(
    "Ojala and Garriga 2010",
    "Ojala M, Garriga GC (2010). Permutation tests for studying classifier performance. "
    "Journal of Machine Learning Research 11:1833-1863.",
)


def _found[R: Result](data: DatasetResults, kind: type[R]) -> list[R]:
    """It lies with the model `background`, which need not be one of the job's."""
    paths = [path_of(protocol, Background.name, kind.place) for protocol in data.job.protocols]
    return [found for path in paths if (found := data.one(kind, path))]


def _verdict(data: DatasetResults, test: ShortcutTest) -> Verdict:
    unknown, hidden = "It is unknown whether the background gives the label away", ""
    if test.images_without_background:
        hidden = (
            f"In {test.images_without_background} of {data.n_images} images there is no background "
            "that can be told from the plant."
        )
    if test.observed is None:
        remedy = "Images that show the plant's surroundings, in several groups, would tell."
        return Verdict(NAME, "unknown", " ".join(filter(None, [f"{unknown}.", hidden, remedy])))

    seen = evidence(test, "the background")
    if test.measures.get("shortcut_in_data"):
        return Verdict(
            NAME,
            "yes",
            f"These images give their label away: {seen}. High accuracy on them is no proof that "
            "a model knows the plants.",
        )
    if test.answer == "no":
        summary = f"No shortcut was found in the background: {seen}. {hidden}"
        return Verdict(NAME, "no", f"{summary.strip()} One on the plant wouldn't show here.")
    if test.tells_between_leaves:
        return Verdict(
            NAME,
            "unknown",
            f"{unknown}. What lies around the plant doesn't, but what shows close to it or "
            "between its leaves does. That may be a label or a peg, or only the plant's own shadow "
            "or size. A look at the images would tell.",
        )
    if test.too_few_groups and test.observed > SEPARATE:
        unknown = f"The background separates the classes, but {unknown.lower()} in general"
    remedy = what_would_settle(test) if test.answer else "Run the audit again to tell."
    return Verdict(NAME, "unknown", " ".join(filter(None, [f"{unknown}: {seen}.", hidden, remedy])))


def _masks_caption(data: DatasetResults, masks: Segmentation) -> str:
    caption = (
        f"{masks.masked} of {data.n_images} images came with a mask, and in any others the plant "
        "was found. An image has no outline if no plant was found in it, or no background."
    )
    if masks.measures:
        caption += (
            " Against the given masks, the automatic ones have a mean intersection over union of "
            f"{masks.measures['mask_overlap']:.3f} (the worst has "
            f"{masks.measures['worst_mask_overlap']:.3f})."
        )
    return caption


class Shortcut(Check):
    name = "shortcut"
    tables = (AuditSettings,)
    citations = (OJALA,)
    is_of_data = True

    def tasks(self, experiment: Experiment) -> Iterator[Task[Result]]:
        graph, permutations = experiment.graph, permutations_for(experiment.graph)
        model = Background(graph, Background.name)
        yield model.finding(segmentation, 8)(graph.view, graph.plants, graph.backbone)
        test = model.finding(shortcut_test, graph.n_images * permutations.count * 2e-6)
        in_gaps = [
            graph.task(gaps, f"gaps/{number}", len(view.index) * 0.006)(view, graph.plants).result
            for number, view in enumerate(graph.shard_views)
        ]
        image_sizes = [
            graph.task(sizes, f"sizes/{number}", len(view.index) * 2e-4)(view).result
            for number, view in enumerate(graph.shard_views)
        ]
        yield test(model.examples, in_gaps, image_sizes, graph.truth, permutations)

    def describe(self, experiment: Experiment, about: AboutDataset) -> None:
        about["has_backbone"] = experiment.graph.backbone is not None

    def verdicts(self, data: DatasetResults) -> Iterator[Verdict]:
        for test in _found(data, ShortcutTest):
            yield _verdict(data, test)

    def section(self, data: DatasetResults) -> Iterator[Block]:
        from plantbench.checks.shortcut import figures

        settings = data.job.table(AuditSettings)
        for masks in _found(data, Segmentation):
            title = "The masks that the checks rest on"
            yield Heading("Where is the plant?")
            yield Plot("masks", figures.masks(masks), title, _masks_caption(data, masks))
        for test in _found(data, ShortcutTest):
            if test.observed is None:
                continue
            yield Heading("Do the images give the label away?")
            yield Plot(
                "shortcut",
                figures.shuffles(test.shuffled, test.observed),
                "The background alone, against chance",
                "This model sees only colours and grain outside the plant's convex hull. It was "
                f"fitted anew to each of {len(test.shuffled)} shuffles of the groups' labels. "
                f"The data are flagged at p ≤ {settings.alpha}. The test has folds of its own, so "
                "its score may differ from the ranking's.",
            )

    def methods(self, data: DatasetResults) -> Iterator[str]:
        settings = data.job.table(AuditSettings)
        if any(masks.masked < data.n_images for masks in _found(data, Segmentation)):
            by = "DINOv2-small and colour" if data.about.get("has_backbone") else "colour"
            yield f"Plants that had no mask were found by {by}."
        for test in _found(data, ShortcutTest):
            if len(test.shuffled):
                yield (
                    "A kernel ridge classifier of the background alone was tested against "
                    f"{len(test.shuffled)} shuffles of the groups' labels (α = {settings.alpha}; "
                    f"{OJALA})."
                )
