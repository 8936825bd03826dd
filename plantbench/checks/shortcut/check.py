"""The verdict on the data, from a model that sees only the background."""

from collections.abc import Iterator

from plantbench.checks.settings import AuditSettings
from plantbench.checks.shortcut.steps import Segmentation, ShortcutTest, segmentation, shortcut_test
from plantbench.core.blocks import Block, Heading, Plot
from plantbench.core.check import Check
from plantbench.core.experiment import Experiment
from plantbench.core.results import DatasetResults
from plantbench.core.words import p_is
from plantbench.engine.result import Result
from plantbench.engine.task import Task
from plantbench.models.background import Background


def _masks_caption(data: DatasetResults, masks: Segmentation) -> str:
    caption = (
        f"{masks.masked} of {data.n_images} images came with a mask; any others were segmented by "
        "colour. If these outlines miss parts of the plants, supply masks."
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
    baselines = (Background.name,)
    needs_strict_protocol = True

    def tasks(self, experiment: Experiment) -> Iterator[Task[Result]]:
        graph, settings = experiment.graph, experiment.job.table(AuditSettings)
        for model in experiment.of_kind(Background):
            yield model.finding(segmentation, 3)(graph.view, graph.working_shape)
            yield model.finding(shortcut_test, graph.n_images * settings.permutations * 2e-6)(
                model.features,
                graph.truth,
                [fold.split for fold in graph.folds()],
                [model.seed(fold) for fold in graph.folds()],
                settings.permutations,
                settings.alpha,
            )

    def findings(self, data: DatasetResults) -> Iterator[str]:
        for test in data.main(ShortcutTest).values():
            evidence = (
                "a model that sees only the background has a balanced accuracy of "
                f"{test.observed:.1%}, where shuffled labels give {test.shuffled.mean():.1%} "
                f"(p {p_is(test.measures['shortcut_p'])})"
            )
            if test.measures["shortcut_in_data"]:
                yield (
                    f"These images give their label away: {evidence}. High accuracy on them is no "
                    "proof that a model knows the plants."
                )
            else:
                yield (
                    f"No shortcut was found in the background: {evidence}. One on the plant "
                    "itself wouldn't show here."
                )
            if test.images_without_background > data.n_images / 2:
                yield (
                    f"In {test.images_without_background} images the plant leaves no background to "
                    "test, so this audit says little."
                )

    def section(self, data: DatasetResults) -> Iterator[Block]:
        from plantbench.checks.shortcut import figures

        settings = data.job.table(AuditSettings)
        for masks in data.main(Segmentation).values():
            title = "The masks that everything below rests on"
            yield Heading("Where is the plant?")
            yield Plot("masks", figures.masks(masks), title, _masks_caption(data, masks))
        for test in data.main(ShortcutTest).values():
            yield Heading("Do the images give the label away?")
            yield Plot(
                "shortcut",
                figures.shuffles(test),
                "The background alone, against chance",
                "This model sees only colours and grain outside the plant's convex hull. It was "
                f"fitted anew to each of {settings.permutations} shuffles of the groups' labels. "
                f"The data are flagged at p ≤ {settings.alpha}.",
            )

    def methods(self, data: DatasetResults) -> Iterator[str]:
        settings = data.job.table(AuditSettings)
        if data.main(ShortcutTest):
            yield (
                "A kernel ridge classifier of the background alone was tested against "
                f"{settings.permutations} shuffles of the groups' labels (α = {settings.alpha})."
            )
