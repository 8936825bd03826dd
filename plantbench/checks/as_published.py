"""The accuracy in the first paper's figures, and beside its published numbers."""

from collections.abc import Callable, Iterator

from plantbench.checks.accuracy.check import Accuracy, accuracy_plot
from plantbench.core.blocks import Block, Heading, NamedTable, Paragraph, Plot, Table
from plantbench.core.description import AboutDataset
from plantbench.core.evaluation import Evaluation
from plantbench.core.experiment import Experiment
from plantbench.core.results import DatasetResults
from plantbench.core.words import ALPHA, points
from plantbench.models.gplvm.model import GPLVM
from plantbench.models.latent.published import Published, recognise
from plantbench.models.latent.selection import SelectedFactors
from plantbench.models.pca.model import PCA

FIGURES: dict[str, tuple[str, Callable[..., str]]] = {
    "accuracy": ("accuracy", "{:.2%}".format),
    "mutual_information": ("mutual information (bits)", "{:.2f}".format),
    "features": ("features selected", str),
    "which": ("which features", lambda numbers: " ".join(map(str, numbers))),
}


def _obtained(data: DatasetResults, protocol: str, model: str, figure: str) -> object:
    selected = data.of(SelectedFactors, protocol).get(model)
    if figure == "features":
        return len(selected.factor) if selected else None
    if figure == "which":
        return selected.factor.tolist() if selected else None
    scores = data.of(Evaluation, protocol).get(model)
    return scores.mean(figure) if scores else None


def _beside_the_paper(data: DatasetResults, published: Published) -> Iterator[Block]:
    """The paper's figures, ours under its protocol, and ours under the protocols with no leak."""
    shown = [each for each in data.protocols if data.run["protocols"][each]["as_published"]]
    if not shown:
        return
    shown += [each for each in data.protocols if not data.leaks(each)]
    rows = []
    for model in (each for each in published.models if each in data.job.models):
        for figure, theirs in published.models[model].items():
            name, text = FIGURES[figure]
            values = [theirs, *(_obtained(data, protocol, model, figure) for protocol in shown)]
            cells = ["–" if value is None else text(value) for value in values]
            rows.append([f"{data.title(model)}: {name}", *cells])

    differing = [
        f"{key} = {used} (not {full})" for key, used, full in data.run["budget"] if used != full
    ]
    budgets = "All budgets were the paper's."
    if differing:
        budgets = f"Budgets that differ from the paper's: {'; '.join(differing)}."
    yield Heading("Beside the published figures")
    yield Paragraph(
        f"These are the paper's {published.crop} annotations. Features are those selected on all "
        f"images, and the published mutual information is read off a plot. {budgets}"
    )
    yield NamedTable("published", Table(["", "Published", *map(data.protocol_title, shown)], rows))


class AccuracyAsPublished(Accuracy):
    name = "accuracy_as_published"

    def describe(self, experiment: Experiment, about: AboutDataset) -> None:
        published = recognise(experiment.graph.dataset)
        if published and not experiment.job.shuffle_labels:
            about["published"] = published._asdict()

    def findings(self, data: DatasetResults) -> Iterator[str]:
        yield from super().findings(data)
        for pair, lead in data.leads(data.protocols[0]).items():
            if set(pair) == {GPLVM.name, PCA.name}:
                better, worse = map(data.title, pair)
                by = points(lead.difference, lead.margin)
                if lead.p < ALPHA:
                    yield f"{better} features beat {worse}'s, by {by} points."
                else:
                    yield (
                        f"{better} and {worse} features can't be told apart here: they differ by "
                        f"{by} points."
                    )

    def spread(self, data: DatasetResults) -> Iterator[Block]:
        from plantbench.checks.accuracy import figures

        if published := data.about["published"]:
            yield from _beside_the_paper(
                data, Published._make(map(published.get, Published._fields))
            )
        yield accuracy_plot(data, number=5)
        yield Plot(
            "mcnemar",
            figures.mcnemar(data),
            f"McNemar's test against {data.title(data.reference)}",
            "One test for each repeat. Left of the dashed line (p = 0.05), the two models' error "
            "rates differ. Smaller p than 10⁻¹⁶ is drawn there.",
            number=6,
        )
        yield Plot(
            "mutual-information",
            figures.by_repeat(data, "mutual_information", 1, "Mutual information (bits)"),
            "Mutual information",
            "It rewards confidence and never looks at the true label, so read it beside the log "
            "loss.",
            number=7,
        )
