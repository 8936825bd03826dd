"""All that a plugin needs, under names that stay. docs/architecture.md has examples."""

from plantbench.core.blocks import Block, Details, Heading, NamedTable, Paragraph, Plot, Table
from plantbench.core.check import Check
from plantbench.core.evaluation import Evaluation, Measured
from plantbench.core.experiment import Experiment
from plantbench.core.graph import Fold, Graph
from plantbench.core.labels import Truth
from plantbench.core.model import Model
from plantbench.core.predictor import (
    Attributable,
    Fit,
    HasFeatures,
    Predictions,
    Predictor,
    predictions,
)
from plantbench.core.results import DatasetResults
from plantbench.core.settings import SettingsTable
from plantbench.core.split import Folds, Split
from plantbench.core.verdict import Verdict
from plantbench.core.view import Photo, Transform, View
from plantbench.core.words import Citation
from plantbench.engine.result import Result
from plantbench.engine.task import Task, gpu_step, step
from plantbench.plumbing.record import Record

__all__ = [
    "Attributable",
    "Block",
    "Check",
    "Citation",
    "DatasetResults",
    "Details",
    "Evaluation",
    "Experiment",
    "Fit",
    "Fold",
    "Folds",
    "Graph",
    "HasFeatures",
    "Heading",
    "Measured",
    "Model",
    "NamedTable",
    "Paragraph",
    "Photo",
    "Plot",
    "Predictions",
    "Predictor",
    "Record",
    "Result",
    "SettingsTable",
    "Split",
    "Table",
    "Task",
    "Transform",
    "Truth",
    "Verdict",
    "View",
    "gpu_step",
    "predictions",
    "step",
]
