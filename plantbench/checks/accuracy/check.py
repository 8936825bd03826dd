"""The ranking, its tests and its tables."""

from collections.abc import Iterator

import numpy as np

from plantbench.checks.accuracy.headline import beats_chance, headline
from plantbench.core.blocks import Block, Details, Heading, NamedTable, Paragraph, Plot, Table
from plantbench.core.check import Check
from plantbench.core.evaluation import Evaluation
from plantbench.core.results import DatasetResults, Lead
from plantbench.core.timing import ClassifyingTime
from plantbench.core.verdict import Verdict
from plantbench.core.words import ALPHA, Citation, listed, p_text, percent_within, points

KORN = Citation(
    "Korn and Graubard 1998",
    "Korn EL, Graubard BI (1998). Confidence intervals for proportions with small expected number "
    "of positive counts estimated from survey data. Survey Methodology 24(2):193-201.",
)
TSAMARDINOS = Citation(
    "Tsamardinos et al. 2018",
    "Tsamardinos I, et al. (2018). Bootstrapping the out-of-sample predictions for efficient and "
    "accurate cross-validation. Machine Learning 107:1895-1922.",
)
COLUMNS = {
    "top5": ("Top 5", "{:.1%}"),
    "official_score": ("Official score", "{:.3f}"),
    "log_loss": ("Log loss", "{:.3f}"),
    "calibration_error": ("Calibration error", "{:.1%}"),
    "mutual_information": ("Mutual information", "{:.2f} bits"),
}


def _optimism(data: DatasetResults, honest: str, other: str) -> Iterator[str]:
    changes = []
    for model in data.contenders(honest):
        if model in data.ranking(other):
            before, after = (data.of(Evaluation, each)[model] for each in (honest, other))
            gain = after.mean("accuracy") - before.mean("accuracy")
            changes.append(f"{100 * gain:+.1f} for {data.title(model)}")
    if changes and data.leaks(other) and not data.leaks(honest):
        yield (
            f"Under the optimistic protocol “{other}”, where {listed(data.leaks(other))}, accuracy "
            f"changes, in points, by {listed(changes)}."
        )


def _unequal_colours(data: DatasetResults, protocol: str) -> Iterator[str]:
    models = data.contenders(protocol)
    in_colour = [data.title(each) for each in models if each not in data.run["need_colour"]]
    if in_colour and len(in_colour) < len(models):
        yield (
            f"The contest is uneven: {listed(in_colour)} saw three colour channels, and the other "
            'models only excess green. images.colour = "rgb" gives all the same.'
        )


def _costs(timed: ClassifyingTime | None) -> list[str]:
    if timed is None:
        return ["", ""]
    count = timed.measures.get("weights", 0)
    size = f"{count / 1e6:.1f} million" if count >= 1e6 else f"{count:,.0f}"
    return [size if count else "", f"{1000 * timed.seconds_per_image:.1f} ms"]


def _scores(data: DatasetResults, protocol: str) -> Table:
    found, timed = data.of(Evaluation, protocol), data.main(ClassifyingTime)
    shown = {
        metric: column
        for metric, column in COLUMNS.items()
        if all(metric in scores.metrics for scores in found.values())
    }
    rows = []
    for model in data.ranking(protocol):
        cells = [data.title(model)]
        for balanced in (True, False):
            score = data.outcomes(protocol, model, balanced).score
            cells.append(percent_within(score.value, *score.bounds()))
        cells += _costs(timed.get(model)) if timed else []
        rows.append(cells + [text.format(found[model].mean(m)) for m, (_, text) in shown.items()])
    titles = ["Weights", "Time for an image"] if timed else []
    titles += [title for title, _ in shown.values()]
    return Table(["Model", "Balanced accuracy", "Accuracy", *titles], rows)


def _pairs(data: DatasetResults, leads: dict[tuple[str, str], Lead]) -> Table:
    rows = [
        [
            f"{data.title(better)} over {data.title(worse)}",
            points(lead.difference, lead.margin),
            p_text(lead.p),
            f"{np.sum(lead.mcnemar_p < ALPHA)} of {len(lead.mcnemar_p)} repeats",
        ]
        for (better, worse), lead in leads.items()
    ]
    return Table(["Pair", "Lead (points)", "p", "McNemar rejects in"], rows)


def _protocol(data: DatasetResults, protocol: str) -> Iterator[Block]:
    rules = "Groups stay together, and everything is fitted to the training images alone."
    if not data.about["own_split"]:
        rules += " Only the label-free choice of image and model size saw all images."
    if leaks := data.leaks(protocol):
        rules = f"Don't quote these as the accuracy on new images: {listed(leaks)}."
    language = "R" if data.run["protocols"][protocol]["engine"] == "r" else "Python"
    yield Heading(f"Protocol: {data.protocol_title(protocol)}", minor=True)
    yield Paragraph(f"{rules} Statistics: {language}.")
    yield NamedTable(f"scores-{protocol}", _scores(data, protocol))
    if leads := data.leads(protocol):
        by_repeat = "allows for the groups too"
        if data.job.chosen_protocols[protocol].ungrouped_folds:
            by_repeat = "takes all images as independent, as the paper does"
        note = Paragraph(
            f"The lead is in {data.criterion(protocol)}. Its test counts each group's net gain "
            "once, and its p is Holm-adjusted over these pairs. McNemar's test of the error rates, "
            f"at 5%, isn't adjusted, and {by_repeat}."
        )
        pairs = NamedTable(f"pairs-{protocol}", _pairs(data, leads))
        yield Details("Tests of each pair", [pairs, note])


def accuracy_plot(data: DatasetResults, number: int | None = None) -> Plot:
    from plantbench.checks.accuracy.figures import by_repeat

    caption = "Each dot is one repeat; with four or more, a box spans the middle half."
    figure = by_repeat(data, "accuracy", 100, "Accuracy (%)")
    return Plot("accuracy", figure, "Accuracy", caption, number)


class Accuracy(Check):
    name = "accuracy"
    citations = (KORN, TSAMARDINOS)

    def verdicts(self, data: DatasetResults) -> Iterator[Verdict]:
        for protocol in data.protocols:
            for model in data.contenders(protocol):
                yield beats_chance(data, protocol, model)

    def findings(self, data: DatasetResults) -> Iterator[str]:
        main, *others = data.protocols
        yield from headline(data, main)
        yield from _unequal_colours(data, main)
        for other in others:
            yield from _optimism(data, main, other)

    def section(self, data: DatasetResults) -> Iterator[Block]:
        from plantbench.checks.accuracy.figures import top_k

        yield Heading("How accurate is each model?")
        for protocol in data.protocols:
            yield from _protocol(data, protocol)
        yield Paragraph(
            "In brackets is a 95% interval, which allows for images that come in groups. Balanced "
            "accuracy counts each class equally. Log loss and calibration error (the gap between "
            "confidence and accuracy) are better when lower. "
            "Times were taken while other tasks ran."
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
        main = data.protocols[0]
        yield (
            f"Models were ranked by {data.criterion(main)}. Intervals are Clopper-Pearson's on the "
            f"effective number of images ({KORN}). Pairs were compared by McNemar's test on each "
            "group's net gain, and p-values were Holm-adjusted."
        )
        if len(data.contenders(main)) > 1:
            yield f"The bootstrap corrected the best score for its selection ({TSAMARDINOS})."
