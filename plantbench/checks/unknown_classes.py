"""Does a model notice a class that it has never seen?"""

from collections.abc import Iterator

from plantbench.core.blocks import Block, Heading, NamedTable, Paragraph, Table
from plantbench.core.check import Check
from plantbench.core.evaluation import Evaluation
from plantbench.core.results import DatasetResults
from plantbench.core.words import percent


class UnknownClasses(Check):
    name = "unknown_classes"

    def findings(self, data: DatasetResults) -> Iterator[str]:
        for model, scores in data.main(Evaluation).items():
            if scores.unknown_refused is not None:
                yield (
                    f"{data.title(model)} tells classes that it never saw from known ones with an "
                    f"AUROC of {scores.mean('unknown_auroc'):.3f}. It answers “none of the known” "
                    f"for {scores.mean('unknown_refused'):.0%} of those images, and for "
                    f"{scores.mean('known_refused'):.0%} of the others."
                )

    def section(self, data: DatasetResults) -> Iterator[Block]:
        rows = [
            [
                data.title(model),
                f"{scores.mean('unknown_auroc'):.3f}",
                percent(scores.mean("unknown_refused")),
                percent(scores.mean("known_refused")),
            ]
            for model, scores in data.main(Evaluation).items()
            if scores.unknown_auroc is not None and model not in data.run["baselines"]
        ]
        if rows:
            yield Heading("Does a model notice a class that it has never seen?")
            yield Paragraph(
                "Some test images are of a class with no training image. The AUROC is the chance "
                "that one of those seems stranger than an image of a known class; 0.5 is guessing. "
                "A model that can't refuse is scored by its top probability."
            )
            header = ["Model", "AUROC", "Unknown refused", "Known refused"]
            yield NamedTable("unknown", Table(header, rows))
