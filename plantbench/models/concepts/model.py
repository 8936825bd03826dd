"""The model `concepts`."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Annotated

import numpy as np
from pydantic import PositiveInt

from plantbench.backends.factories import Factory
from plantbench.backends.weights import Weights
from plantbench.core.frozen import Extractor, FactoryExtractor, HeadFit, extracted
from plantbench.core.graph import Fold
from plantbench.core.labels import Truth
from plantbench.core.predictor import HasFeatures, Predictions, stretched
from plantbench.core.results import DatasetResults
from plantbench.core.settings import SettingsTable, Side
from plantbench.core.shards import Shard, Shards, gathered, pieces
from plantbench.core.split import Split
from plantbench.core.words import Citation
from plantbench.data.preprocess import content_of, framed
from plantbench.engine.result import Arrays
from plantbench.engine.task import Task, step
from plantbench.models.concepts import algorithm
from plantbench.models.fine_tuned.model import HUANG
from plantbench.models.latent.classifier import Choices
from plantbench.models.latent.embedding import Embedding
from plantbench.models.latent.model import Factors
from plantbench.models.latent.selection import Selector
from plantbench.stats.heads import Logistic, rare_class_lift

NETWORK = "densenet121"
LEE = Citation(
    "Lee and Seung 1999",
    "Lee DD, Seung HS (1999). Learning the parts of objects by non-negative matrix factorization. "
    "Nature 401:788-791.",
)


class ConceptSettings(SettingsTable):
    key = "concepts"

    count: PositiveInt = 48
    size: Side = 128


class FeatureMapFactory(Factory):
    weights: Weights

    def build(self, *n_classes: int) -> Callable:
        from plantbench.models.fine_tuned.algorithm import densenet121_maps

        return densenet121_maps((*self.shape, 3), self.weights.source)


class LearnedConcepts(Embedding):
    concepts: Annotated[np.ndarray, "feature channel"]


class ConceptFit(HeadFit):
    rho: Annotated[np.ndarray, "feature"]


def _amounts(concepts: np.ndarray, feature_maps: np.ndarray) -> np.ndarray:
    return algorithm.pooled(algorithm.firing(feature_maps, concepts))


@step
def concepts(maps: Shards, count: int, train: np.ndarray, seed: int) -> LearnedConcepts:
    rng, patches = np.random.default_rng(seed), []
    for index, values in pieces(maps, train):
        cells = rng.permutation(values.reshape(-1, values.shape[-1]))
        patches.append(cells[: math.ceil(algorithm.PATCHES * len(index) / train.sum())].copy())
    learned = algorithm.learn(np.concatenate(patches), count, seed)
    features = gathered(maps, np.ones_like(train), partial(_amounts, learned))
    return LearnedConcepts(features=features, relevance=None, concepts=learned)


@step
def logistic(
    features: np.ndarray,
    truth: Truth,
    split: Split,
    selector: Selector,
    select_on_all: bool,
    balanced: bool,
    seed: int,
) -> ConceptFit:
    train, seen = split.train, split.train | select_on_all
    _, chosen = selector.select(features[seen], None, truth.label[seen])
    x = features * np.isin(np.arange(features.shape[1]), chosen.kept)  # the rest get no weight
    head = Logistic.fit(x[train], truth.label[train], truth.group[train], truth.n_classes, seed)
    lift = rare_class_lift(truth.label[train], truth.n_classes) if balanced else None
    found = Predictions.from_logits(head.logits(x[split.test])).lifted(lift)
    return ConceptFit(
        predicted=found.predicted,
        probability=found.probability,
        fitted=Choices(selected=chosen.kept.tolist(), none_passed=chosen.none_passed),
        state=head._asdict(),
        lift=lift,
        rho=chosen.rho,
    )


class ConceptPredictor(HasFeatures):
    extractor: Extractor
    pad: bool
    concepts: np.ndarray
    state: Arrays
    lift: np.ndarray | None = None

    def prepare(self, rgb: np.ndarray) -> np.ndarray:
        return framed(rgb, self.extractor.shape, self.pad)

    def features(self, inputs: np.ndarray) -> np.ndarray:
        return _amounts(self.concepts, self.extractor.features(inputs))

    def decide(self, inputs: np.ndarray) -> Predictions:
        logits = Logistic(**self.state).logits(self.features(inputs))
        return Predictions.from_logits(logits).lifted(self.lift)

    def n_weights(self) -> int | None:
        return self.extractor.n_weights_with(self.concepts, *self.state.values())

    def maps(self, images: Sequence[np.ndarray], targets: np.ndarray) -> np.ndarray:
        """Each concept's part of the logit, spread over the patches where it fires."""
        inputs = np.array([self.prepare(image) for image in images])
        firing = algorithm.firing(self.extractor.features(inputs), self.concepts)
        weights = Logistic(**self.state).weights.T[targets]
        weights = weights / np.maximum(algorithm.pooled(firing), 1e-6)
        heats = np.maximum(np.einsum("nrck,nk->nrc", firing, weights), 0)
        side, maps = max(self.extractor.shape), []
        for image, heat in zip(images, heats, strict=True):
            content = content_of(image.shape, (side, side), self.pad)
            maps.append(stretched(stretched(heat, side)[content]))
        return np.array(maps)


class Concepts(Factors):
    name, title = "concepts", "Concepts"
    tables = (*Factors.tables, ConceptSettings)
    citations = (LEE, HUANG)

    def pretrained(self) -> list[str]:
        return [NETWORK]

    @cached_property
    def extractor(self) -> Extractor:
        shape = self.graph.shape(self.job.table(ConceptSettings).size)
        weights = Weights.of(NETWORK, self.job.networks.weights)
        return FactoryExtractor(FeatureMapFactory(shape, weights))

    @cached_property
    def feature_maps(self) -> list[Shard]:
        return extracted(self.graph, f"models/{self.name}", self.extractor, 1e-6)

    def embedding(self, fold: Fold) -> Task[LearnedConcepts]:
        if fold.rules.extract_on_all:
            fold = self.graph.everything
        path, count = fold.path(self.name, "features"), self.job.table(ConceptSettings).count
        task = self.graph.task(concepts, path, 2 + self.graph.n_images * 0.003)
        return task(self.feature_maps, count, fold.split.train, self.seed(fold))

    def classify(self, path: str, fold: Fold, features: np.ndarray) -> Task[ConceptFit]:
        return self.graph.task(logistic, path, 0.5)(
            features,
            self.graph.truth,
            fold.split,
            self.selector(fold.rules),
            fold.rules.select_on_all,
            fold.rules.is_balanced,
            self.seed(fold),
        )

    def fit(self, fold: Fold) -> Task[ConceptFit]:
        return self.classify(fold.path(self.name), fold, self.embedding(fold).result.features)

    def predictor(self, fold: Fold) -> ConceptPredictor:
        learned, fit = self.embedding(fold).result, self.fit(fold).result
        return ConceptPredictor(
            self.extractor, self.job.images.pad, learned.concepts, fit.state, fit.lift
        )

    @classmethod
    def methods(cls, data: DatasetResults, name: str) -> Iterator[str]:
        start = "ImageNet" if data.run["pretrained"][name] else "random"
        yield (
            f"{data.job.table(ConceptSettings).count} concepts were learned by non-negative "
            f"factorisation ({LEE}) of the feature maps of a frozen DenseNet-121 ({HUANG}; {start} "
            "weights), selected by Spearman's test and classified by logistic regression."
        )
