"""Which concepts does the classifier use?"""

from collections.abc import Iterator

from plantbench.core.blocks import Block, Heading, Plot
from plantbench.core.check import Check
from plantbench.core.experiment import Experiment
from plantbench.core.results import DatasetResults
from plantbench.engine.task import Task
from plantbench.models.concepts.model import Concepts
from plantbench.models.concepts.pictures import ConceptPictures, concept_pictures


class ConceptGallery(Check):
    name = "concept_gallery"

    def tasks(self, experiment: Experiment) -> Iterator[Task[ConceptPictures]]:
        graph = experiment.graph
        for model in experiment.of_kind(Concepts):
            yield graph.finding(concept_pictures, 2)(
                model.feature_maps,
                graph.images(model.extractor.shape),
                model.embedding(graph.all_but_own_test).result,
                model.fit(graph.all_but_own_test).result,
                graph.truth.label,
            )

    def section(self, data: DatasetResults) -> Iterator[Block]:
        from plantbench.models.concepts import figures

        if pictures := data.one(ConceptPictures):
            yield Heading("Which concepts does the classifier use?")
            yield Plot(
                "concepts",
                figures.gallery(data, pictures),
                "The selected concepts, the weightiest first",
                "Each is shown by where it fires in one image, and by its best patch in five. The "
                "weight is how far one standard deviation of it moves the log odds. This fit uses "
                "all images but an own split's test images. Each fold learns its own concepts.",
            )
            yield Plot(
                "concept-shares",
                figures.shares(data, pictures),
                "Decisions, split into the concepts' shares",
                "The bars add up to the log odds of the chosen class over the next. A share counts "
                "a concept's departure from its mean, so a concept can also speak by its absence.",
            )
