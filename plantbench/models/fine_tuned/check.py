"""How the networks trained."""

from collections.abc import Iterator
from typing import cast

from plantbench.core.blocks import Block, Plot
from plantbench.core.check import Check
from plantbench.core.evaluation import Evaluation
from plantbench.core.network import TrainingRecord
from plantbench.core.results import DatasetResults
from plantbench.models.fine_tuned.base import FineTuned

MOST_SHOWN = 4  # models


class TrainingCurves(Check):
    name = "training_curves"

    def section(self, data: DatasetResults) -> Iterator[Block]:
        from plantbench.models.fine_tuned.figures import curves

        folds = {
            data.title(model): cast(list[TrainingRecord], scores.fitted[0])
            for model, scores in data.main(Evaluation).items()
            if issubclass(data.kinds[model], FineTuned)
        }
        if folds:
            yield Plot(
                "training",
                curves(list(folds.items())[:MOST_SHOWN]),
                "Training",
                "Grey is on the training images and green on the validation images, with a line "
                "for each fold. Except under `paper`, each class counts the same in the green "
                "ones. The star is the epoch that was kept.",
            )
