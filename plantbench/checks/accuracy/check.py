"""The ranking, its tests and its tables."""

from collections.abc import Iterator

import numpy as np

from plantbench.core.blocks import Block, Details, Heading, NamedTable, Paragraph, Plot, Table
from plantbench.core.check import Check
from plantbench.core.evaluation import Evaluation
from plantbench.core.results import DatasetResults
from plantbench.core.words import ALPHA, Citation, listed, p_text
from plantbench.models.majority import Majority

NADEAU = Citation(
    "Nadeau and Bengio 2003",
    "Nadeau C, Bengio Y (2003). Inference for the generalization error. "
    "Machine Learning 52:239-281.",
)
COLUMNS = {
    "balanced_accuracy": ("Balanced accuracy", "{:.1%}"),
    "top5": ("Top 5", "{:.1%}"),
    "official_score": ("Official score", "{:.3f}"),
    "log_loss": ("Log loss", "{:.3f}"),
    "calibration_error": ("Calibration error", "{:.1%}"),
    "mutual_information": ("Mutual information", "{:.2f} bits"),
}


def _best(data: DatasetResults, protocol: str) -> str:
    best, *others = data.ranking(protocol)
    scores, leaks = data.of(Evaluation, protocol)[best], data.leaks(protocol)
    mean, margin = scores.mean("accuracy"), scores.accuracy_margin
    sentence = (
        f"{data.title(best)} {'scored highest: it ' if others else ''}labelled {mean:.1%} of "
        f"{'test images' if leaks else 'images it had never seen'} correctly (95% interval "
        f"{max(0, mean - margin):.1%} to {min(1, mean + margin):.1%}; balanced accuracy "
        f"{scores.mean('balanced_accuracy'):.1%})."
    )
    return f"{sentence} This is optimistic, because {listed(leaks)}." if leaks else sentence


def _leads(data: DatasetResults, protocol: str) -> Iterator[str]:
    ranking, leads = data.ranking(protocol), data.leads(protocol)
    beaten, level = list[str](), list[str]()
    for (better, worse), lead in leads.items():
        if better == ranking[0]:
            rival = f"{data.title(worse)} ({data.accuracy(protocol, worse):.1%})"
            (beaten if lead.p < ALPHA else level).append(rival)
    if beaten:
        yield f"It is clearly better than {listed(beaten)}."
    if level:
        yield f"Its lead over {listed(level)} could be chance, with this much testing."
    over_chance = [lead for (_, worse), lead in leads.items() if worse == Majority.name]
    if Majority.name in ranking and not any(lead.p < ALPHA for lead in over_chance):
        yield "No model is clearly better than always naming the commonest class."


def _optimism(data: DatasetResults, honest: str, other: str) -> Iterator[str]:
    changes = []
    for model in data.ranking(honest):
        if model in data.ranking(other) and model != Majority.name:
            gain = data.accuracy(other, model) - data.accuracy(honest, model)
            changes.append(f"{100 * gain:+.1f} for {data.title(model)}")
    if changes and data.leaks(other) and not data.leaks(honest):
        yield (
            f"Under the optimistic protocol “{other}”, where {listed(data.leaks(other))}, accuracy "
            f"changes, in points, by {listed(changes)}."
        )


def _scores(data: DatasetResults, protocol: str) -> Table:
    found = data.of(Evaluation, protocol)
    shown = {
        metric: column
        for metric, column in COLUMNS.items()
        if all(metric in scores.metrics for scores in found.values())
    }
    rows = []
    for model in data.ranking(protocol):
        scores = found[model]
        accuracy = f"{scores.mean('accuracy'):.1%} ± {100 * scores.accuracy_margin:.1f}"
        others = [text.format(scores.mean(metric)) for metric, (_, text) in shown.items()]
        rows.append([data.title(model), accuracy, *others])
    return Table(["Model", "Accuracy", *(title for title, _ in shown.values())], rows)


def _pairs(data: DatasetResults, protocol: str) -> Table:
    rows = [
        [
            f"{data.title(better)} over {data.title(worse)}",
            f"{100 * lead.difference:.1f} ± {100 * lead.margin:.1f}",
            p_text(lead.p),
            f"{np.sum(lead.mcnemar_p < ALPHA)} of {len(lead.mcnemar_p)} repeats",
        ]
        for (better, worse), lead in data.leads(protocol).items()
    ]
    return Table(["Pair", "Lead (points)", "t-test, p", "McNemar rejects in"], rows)


def _protocol(data: DatasetResults, protocol: str) -> Iterator[Block]:
    rules = (
        "Groups stay together, and everything is fitted to the training images alone. Only the "
        "label-free choice of image and model size saw all images."
    )
    if leaks := data.leaks(protocol):
        rules = f"Don't quote these as the accuracy on new images: {listed(leaks)}."
    language = "R" if data.run["protocols"][protocol]["engine"] == "r" else "Python"
    yield Heading(f"Protocol: {data.protocol_title(protocol)}", minor=True)
    yield Paragraph(f"{rules} Statistics: {language}.")
    yield NamedTable(f"scores-{protocol}", _scores(data, protocol))
    if data.leads(protocol):
        has_folds = data.about["folds"] > 1
        cause = "folds that share training images" if has_folds else "images that come in groups"
        note = Paragraph(
            f"The t-test allows for {cause}, and its p is Holm-adjusted over these pairs. "
            "McNemar's test, at 5%, does neither, and takes images of one group as independent."
        )
        pairs = NamedTable(f"pairs-{protocol}", _pairs(data, protocol))
        yield Details("Tests of each pair", [pairs, note])


def accuracy_plot(data: DatasetResults, number: int | None = None) -> Plot:
    from plantbench.checks.accuracy.figures import by_repeat

    caption = "Each dot is one repeat; with four or more, a box spans the middle half."
    figure = by_repeat(data, "accuracy", 100, "Accuracy (%)")
    return Plot("accuracy", figure, "Accuracy", caption, number)


class Accuracy(Check):
    name = "accuracy"
    citations = (NADEAU,)

    def findings(self, data: DatasetResults) -> Iterator[str]:
        main, *others = data.protocols
        yield _best(data, main)
        yield from _leads(data, main)
        for other in others:
            yield from _optimism(data, main, other)

    def section(self, data: DatasetResults) -> Iterator[Block]:
        from plantbench.checks.accuracy.figures import top_k

        yield Heading("How accurate is each model?")
        for protocol in data.protocols:
            yield from _protocol(data, protocol)
        cause = (
            "folds share training images" if data.about["folds"] > 1 else "images come in groups"
        )
        yield Paragraph(
            f"± is a 95% interval, widened because {cause}. Balanced accuracy counts each class "
            "equally. Log loss and calibration error (the gap between confidence and accuracy) "
            "are better when lower."
        )
        yield from self.spread(data)
        yield Plot(
            "top-k",
            top_k(data),
            "Accuracy with several guesses",
            "Over all test images. A class that the model never saw, or that an image isn't "
            "routed to, is a miss.",
        )

    def spread(self, data: DatasetResults) -> Iterator[Block]:
        """How the scores vary over the repeats."""
        if data.job.cv.repeats > 1:
            yield accuracy_plot(data)

    def methods(self, data: DatasetResults) -> Iterator[str]:
        how = "took the group as the independent unit"
        if data.about["folds"] > 1:
            how = f"were corrected for overlapping training sets ({NADEAU})"
        yield f"Intervals and t-tests {how}, and p-values were Holm-adjusted."
