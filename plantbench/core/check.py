"""What a study may ask of a check."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

from plantbench.core.blocks import Block
from plantbench.core.description import AboutDataset
from plantbench.core.experiment import Experiment
from plantbench.core.results import DatasetResults
from plantbench.core.settings import SettingsTable
from plantbench.core.verdict import Verdict
from plantbench.core.words import Citation
from plantbench.engine.result import Result
from plantbench.engine.task import Task


class Check:
    """One question: how it is measured, and how its answer is told.

    The report also asks when the tasks haven't finished, and then their results are absent.
    """

    name: ClassVar[str]  # as a study lists it
    tables: ClassVar[Sequence[type[SettingsTable]]] = ()  # of the settings that it follows
    citations: ClassVar[Sequence[Citation]] = ()
    baselines: ClassVar[Sequence[str]] = ()  # the models that it adds to every job
    needs_strict_protocol: ClassVar[bool] = False
    is_of_data: ClassVar[bool] = False  # then the setting `check_data` can leave it out

    def tasks(self, experiment: Experiment) -> Iterable[Task[Result]]:
        """Those whose results go into results.zarr. What these need runs too."""
        return ()

    def describe(self, experiment: Experiment, about: AboutDataset) -> None:
        """Add what the report must know of the data set, and no task can tell."""

    def verdicts(self, data: DatasetResults) -> Iterable[Verdict]:
        """For verdicts.csv."""
        return ()

    def findings(self, data: DatasetResults) -> Iterable[str]:
        """For the top of the page."""
        return [verdict.summary for verdict in self.verdicts(data)]

    def section(self, data: DatasetResults) -> Iterable[Block]:
        """Its evidence. The figures are imported in here, so that a run starts without them."""
        return ()

    def methods(self, data: DatasetResults) -> Iterable[str]:
        """Its sentences of the methods paragraph."""
        return ()
