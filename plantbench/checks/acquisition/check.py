"""The verdicts on the data and on each model."""

from collections.abc import Iterator

from plantbench.checks.acquisition import steps
from plantbench.checks.acquisition.steps import ALL, CueFollowing, CueTest
from plantbench.checks.exchange import LARGE_LOSS, donors_for_tests, predicted_on
from plantbench.checks.giveaway import evidence, permutations_for, what_would_settle
from plantbench.checks.settings import AuditSettings
from plantbench.core.blocks import Block, Heading, NamedTable, Paragraph, Table
from plantbench.core.check import Check
from plantbench.core.experiment import Experiment
from plantbench.core.results import DatasetResults
from plantbench.core.verdict import Verdict
from plantbench.core.words import listed, p_text, percent
from plantbench.engine.result import Result
from plantbench.engine.task import Task

OF_DATA, OF_MODEL = "acquisition", "uses_acquisition"
HOW = "how the images were taken"
BY_LUCK = "the best cue under shuffled labels has"


def _telling(test: CueTest) -> list[str]:
    return [name for name in test.telling if name != ALL] or ["several faint cues"]


def _on_the_data(test: CueTest) -> Verdict:
    if test.answer == "yes":
        first, *others = _telling(test)
        also = f" So {'do' if others[1:] else 'does'} {listed(others)}." if others else ""
        summary = f"The label is given away by {HOW}: {evidence(test, first, BY_LUCK)}.{also}"
        return Verdict(OF_DATA, "yes", f"{summary} Take all classes with one camera, in turn.")
    seen = ""
    if test.observed is not None and not test.doubtful:
        seen = f": {evidence(test, 'the most telling cue', BY_LUCK)}"
    if test.answer == "no":
        return Verdict(OF_DATA, "no", f"No shortcut was found in {HOW}{seen}.")
    remedy = what_would_settle(test)
    if test.unmeasured:
        remedy = (
            "Sharpness, noise and light are measured at the plant's edge and around it, and too "
            "few images show that. Images with some background, or masks, would tell."
        )
    elif test.doubtful:
        remedy = (
            f"The classes differ in {listed(test.doubtful)} around the plant but not on it, which "
            "may be the backdrop and not the camera. Images on one backdrop would tell."
        )
    return Verdict(
        OF_DATA,
        "unknown",
        f"It is unknown whether the label is given away by {HOW}{seen}. {remedy}",
    )


def _on_a_model(model: str, title: str, test: CueTest, scores: CueFollowing) -> Verdict:
    found, unknown = scores.measures, f"It is unknown whether {title} uses {HOW}"
    if not scores.images and scores.answer == "no":
        summary = f"No shortcut was found in {HOW}, so {title} wasn't tested for one."
        return Verdict(OF_MODEL, "no", summary, model)
    if not scores.images:
        remedy = "It can be tested only with a cue that gives the label away and can be imitated."
        return Verdict(OF_MODEL, "unknown", f"{unknown}. {remedy}", model)
    between, within = found["cue_accuracy_between"], found["cue_accuracy_within"]
    change = (
        f"with the cues of other classes its balanced accuracy is {between:.1%}, against "
        f"{within:.1%} with other cues of the image's own class"
    )
    if scores.answer == "yes" and found["cue_loss"] >= LARGE_LOSS:
        cues = f"{'at least one of ' if test.imitated[1:] else ''}{listed(test.imitated)}"
        summary = f"Don't trust {title} with another camera, since it uses {cues}"
        return Verdict(OF_MODEL, "yes", f"{summary}: {change}.", model)
    if scores.answer == "yes":
        return Verdict(OF_MODEL, "yes", f"{title} leans a little on {HOW}: {change}.", model)
    if scores.answer == "no":
        return Verdict(OF_MODEL, "no", f"{title} hardly uses {HOW}, if at all: {change}.", model)
    remedy = "Photographs of all classes, taken in one way, would tell."
    if scores.doubt == "too few":
        remedy = "More images, from more groups, would tell."
    return Verdict(OF_MODEL, "unknown", f"{unknown}: {change}. {remedy}", model)


def _row(title: str, found: dict[str, float]) -> list[str]:
    accuracies = [
        percent(found[f"cue_accuracy_{each}"]) for each in ("original", "within", "between")
    ]
    loss = f"{100 * found['cue_loss']:.1f} ± {100 * found['cue_loss_margin']:.1f}"
    return [title, *accuracies, loss, p_text(found["cue_p"])]


class Acquisition(Check):
    name = "acquisition"
    tables = (AuditSettings,)
    needs_strict_protocol = True

    def tasks(self, experiment: Experiment) -> Iterator[Task[Result]]:
        graph, settings, cues = experiment.graph, experiment.job.table(AuditSettings), []
        for number, view in enumerate(graph.shard_views):
            measure = graph.task(steps.cues, f"cues/{number}", graph.shard_sizes[number] * 0.015)
            cues.append(measure(view, graph.plants).result)
        seconds = graph.n_images * settings.permutations * 8e-6
        test = graph.finding(steps.cue_test, seconds)(cues, graph.truth, permutations_for(graph))
        yield test

        made = []
        for number, donors in enumerate(donors_for_tests(graph)):
            seconds = min(donors.count, graph.n_images) * 0.04
            swap = graph.task(steps.cue_swaps, f"cue_swaps/fold{number}", seconds)
            made.append(swap(graph.view, graph.plants, cues, test.result, donors))
        for model in experiment.classifiers:
            yield model.finding(steps.cue_reliance)(
                [each.result for each in made],
                predicted_on(model, "on_cue_swaps", made),
                test.result,
                graph.truth,
                settings.alpha,
            )

    def verdicts(self, data: DatasetResults) -> Iterator[Verdict]:
        if test := data.one(CueTest):
            yield _on_the_data(test)
            for model, scores in data.main(CueFollowing).items():
                yield _on_a_model(model, data.title(model), test, scores)

    def findings(self, data: DatasetResults) -> Iterator[str]:
        """A model that wasn't tested adds nothing to the verdict on the data."""
        untested = {model for model, scores in data.main(CueFollowing).items() if not scores.images}
        return (each.summary for each in self.verdicts(data) if each.model not in untested)

    def section(self, data: DatasetResults) -> Iterator[Block]:
        test = data.one(CueTest)
        if not test or not test.accuracies:
            return
        tells = dict.fromkeys(test.telling, "yes") | dict.fromkeys(test.doubtful, "may be backdrop")
        rows = [
            [name[0].upper() + name[1:], percent(accuracy), tells.get(name, "")]
            for name, accuracy in test.accuracies.items()
        ]
        yield Heading(f"Does {HOW} give the label away?")
        yield NamedTable("cues", Table(["Cue", "Balanced accuracy from it alone", "Tells"], rows))
        yield Paragraph(
            "Sharpness is measured at the plant's edge, and noise and light around it; each "
            "counts only if the plant itself changes in the same way. The others come from the "
            "file. A cue that is unknown, or the same in all images, is left out. A cue tells if "
            f"it beats the best cue in {len(test.shuffled)} shuffles of the groups' labels, at "
            f"p ≤ {data.job.table(AuditSettings).alpha}."
        )
        tested = {m: scores for m, scores in data.main(CueFollowing).items() if scores.images}
        if tested:
            header = [
                "Model",
                "As it is",
                "Cues of its class",
                "Cues of another",
                "Loss (points)",
                "p",
            ]
            rows = [_row(data.title(model), scores.measures) for model, scores in tested.items()]
            yield NamedTable("cue-reliance", Table(header, rows))
            yield Paragraph(
                "Balanced accuracy on held-out images that were given another image's values of "
                "the telling cues."
            )

    def methods(self, data: DatasetResults) -> Iterator[str]:
        if (test := data.one(CueTest)) and test.accuracies:
            cues = [name for name in test.accuracies if name != ALL]
            yield (
                f"Cues of {HOW} ({'; '.join(cues)}) were tested in the same way, each against the "
                "best of them in every shuffle."
            )
        if any(scores.images for scores in data.main(CueFollowing).values()):
            yield "The cues that predicted the label were exchanged between images for each model."
