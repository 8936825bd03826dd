"""The usual score beside the transferred one, and that by site and by class."""

from collections.abc import Iterator

import numpy as np

from plantbench.checks.accuracy.headline import beats_chance
from plantbench.checks.transfer import words
from plantbench.checks.transfer.steps import Fall, fall
from plantbench.core.blocks import Block, Details, Heading, NamedTable, Paragraph, Plot, Table
from plantbench.core.check import Check
from plantbench.core.experiment import Experiment
from plantbench.core.results import DatasetResults
from plantbench.core.verdict import Verdict
from plantbench.core.words import percent, percent_within, points_within
from plantbench.engine.task import Task

MOST_UNFOLDED = 12  # rows


def _falls(data: DatasetResults, protocol: str) -> dict[str, Fall]:
    """In the order of the usual ranking."""
    found = data.of(Fall, protocol)
    return {model: found[model] for model in data.contenders(data.protocols[0]) if model in found}


def _models(data: DatasetResults, protocol: str) -> Table:
    found, rows = data.of(Fall, protocol), []
    for model in (each for each in data.ranking(protocol) if each in found):
        figures, score = found[model].measures, data.score(protocol, model)
        change = [figures.get(name, np.nan) for name in ("fall", "fall_low", "fall_high")]
        rows.append(
            [
                data.title(model),
                percent(figures.get("usual_balanced_accuracy", np.nan)),
                percent_within(score.value, *score.bounds()),
                points_within(*change),
                *(percent(figures.get(name, np.nan)) for name in ("worst_site", "worst_class")),
            ]
        )
    header = ["Model", "Usual", "There", "Fall (points)", "Worst value", "Worst class"]
    if not data.about["transfers"][protocol]["is_column"]:
        header, *rows = ([*row[:4], row[5]] for row in [header, *rows])
    return Table(header, rows)


def _by_kind(kind: str, names: np.ndarray, tables: dict[str, np.ndarray]) -> Table:
    """A column for each model, and the rows by the first one's score."""
    images, score, *_ = next(iter(tables.values())).T
    rows = [
        [str(names[row]), f"{images[row]:.0f}"]
        + [percent_within(*table[row, 1:]) for table in tables.values()]
        for row in np.argsort(score, kind="stable")
    ]
    return Table([kind, "Images", *tables], rows)


def _details(data: DatasetResults, protocol: str, found: dict[str, Fall]) -> Iterator[Block]:
    about, first = data.about["transfers"][protocol], next(iter(found.values()))
    by_class = {data.title(model): each.by_class for model, each in found.items()}
    classes = data.target(protocol).class_[first.class_]
    tables = {"The recall of each class": ("classes", _by_kind("Class", classes, by_class))}
    if about["is_column"]:
        by_site = {data.title(model): each.by_site for model, each in found.items()}
        title = f"The balanced accuracy for each {about['name']}, over the classes that it has"
        tables[title] = "values", _by_kind(about["name"], first.site, by_site)
    for title, (name, table) in tables.items():
        is_open = len(table.rows) <= MOST_UNFOLDED
        yield Details(title, [NamedTable(f"{protocol}-{name}", table)], is_open)


class Transfers(Check):
    name = "new_conditions"

    def tasks(self, experiment: Experiment) -> Iterator[Task[Fall]]:
        graph = experiment.graph
        for transfer in experiment.transfers:
            for model in experiment.models.values():
                yield model.finding(fall, protocol=transfer.protocol)(
                    transfer.target.result,
                    transfer.evaluation(model).result,
                    graph.truth,
                    model.evaluation(graph.main_protocol).result,
                )

    def verdicts(self, data: DatasetResults) -> Iterator[Verdict]:
        for protocol in data.transfers:
            for model, found in _falls(data, protocol).items():
                yield words.verdict(data, protocol, model, found)
                if len(found.class_) > 1:
                    yield beats_chance(data, protocol, model)

    def findings(self, data: DatasetResults) -> Iterator[str]:
        """Of the model that the usual test would have picked."""
        for protocol in data.transfers:
            for model, found in list(_falls(data, protocol).items())[:1]:
                summary = words.verdict(data, protocol, model, found).summary
                yield " ".join([summary, *words.worst(data, protocol, found)])
            yield from words.best_there(data, protocol)
            yield from words.limits(data, protocol)

    def section(self, data: DatasetResults) -> Iterator[Block]:
        from plantbench.checks.transfer.figures import beside_the_usual

        for protocol in data.transfers:
            note = (
                "These are balanced accuracies, with 95% intervals. The usual one is over the same "
                "classes. The worst are among those with at least ten images, and are a little too "
                "low for having been picked."
            )
            if data.about["transfers"][protocol]["is_column"]:
                note += (
                    " The score's interval is for a new value of this column, and the fall's for "
                    "the values that were tested."
                )
            yield Heading(f"Does the score hold {data.conditions(protocol)}?")
            yield NamedTable(protocol, _models(data, protocol))
            yield Paragraph(note)
            title = "The usual score, and the transferred one"
            caption = "With 95% intervals. Here the usual test is over all its classes."
            yield Plot(protocol, beside_the_usual(data, protocol), title, caption)
            if found := _falls(data, protocol):
                yield from _details(data, protocol, found)

    def methods(self, data: DatasetResults) -> Iterator[str]:
        for protocol in data.transfers:
            about, target = data.about["transfers"][protocol], data.target(protocol)
            if about["is_column"]:
                yield (
                    f'Models were also tested in folds that kept the values of "{about["name"]}" '
                    f"apart ({words.sites_in(data, protocol)} values), which were the units of the "
                    "score's interval."
                )
                if about["in_parts"]:
                    yield "Since groups recurred, a third of them was tested at a time."
            else:
                yield (
                    f"Models were also fitted to all of {data.name} and tested on "
                    f"{np.sum(target.unscored == '')} images of {about['name']}, of which none was "
                    "a recognised copy of a training image."
                )
        if data.transfers:
            yield "Only classes that a fit had seen were scored there."
