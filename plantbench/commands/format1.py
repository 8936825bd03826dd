"""Reading a refitted model of format 1, which names what restores it by a module's path."""

import json
from typing import Any

import numpy as np

from plantbench.backends.factories import Factory, UserFactory
from plantbench.backends.weights import Weights
from plantbench.core.appearance import Dinov2Factory
from plantbench.core.frozen import (
    DiscriminantHead,
    Extractor,
    FactoryExtractor,
    FrozenPredictor,
    Head,
    HeadFit,
)
from plantbench.core.network import NetworkFit
from plantbench.core.predictor import Predictor
from plantbench.engine.store import Store
from plantbench.models.cae.model import AutoencoderEncoder
from plantbench.models.combined import CombinedEncoder
from plantbench.models.concepts.model import ConceptPredictor, FeatureMapFactory
from plantbench.models.contour.model import NearestHead, OutlineExtractor
from plantbench.models.fine_tuned.model import BuiltInFactory
from plantbench.models.fine_tuned.predictor import FineTunedPredictor
from plantbench.models.fine_tuned.training import FactoryHead
from plantbench.models.gplvm.model import GPLVMCandidate, GPLVMEncoder
from plantbench.models.latent.classifier import SVMPredictor
from plantbench.models.latent.embedding import Encoder
from plantbench.models.oneclass.model import SubspacesHead
from plantbench.models.oneclass.steps import ClassNetwork, ClassSiamese, OneClassPredictor
from plantbench.models.own.saved import KerasFile, SavedPredictor
from plantbench.models.pca.model import PCAEncoder
from plantbench.models.vgg16_paper.algorithm.backbone import Backbone
from plantbench.models.vgg16_paper.model import Block5AndHead, PaperVGG16Predictor

Written = dict[str, Any]
# A head's options are for fitting, which is over.
HEADS: dict[str, Head] = {
    "discriminant": DiscriminantHead(),
    "nearest": NearestHead(),
    "subspaces": SubspacesHead(code_size=0, classes_each=0, routes=0),
}


def _parts(old: Written) -> tuple[str, Written]:
    return old["kind"].removeprefix("plantbench.steps."), old["arguments"]


def _factory(old: Written) -> Factory:
    shape, options, places = tuple(old["shape"]), old["options"], old.get("places", {})
    if "folders" in old:
        text = json.dumps(options, sort_keys=True)
        return UserFactory(shape, old["address"], text, old["identity"], tuple(old["folders"]))

    def weights(network: str) -> Weights:
        return Weights(network, old["identity"], places["weights"])

    match old["address"].removeprefix("plantbench.models.networks.").split(":"):
        case ["saved", "load"]:
            return KerasFile(shape, options["sha256"], options["white"], places["file"])
        case ["dinov2", "features"]:
            return Dinov2Factory(shape, weights(options["network"]))
        case ["zoo", "densenet121_maps"]:
            return FeatureMapFactory(shape, weights("densenet121"))
        case ["zoo", network] if places:
            return BuiltInFactory(shape, network, weights(network), options["train_all"])
        case ["zoo", network]:
            return BuiltInFactory(shape, network)
    raise ValueError(f"format 1 has no factory {old['address']}")


def _extractor(old: Written) -> Extractor:
    if old["address"] == "plantbench.models.contour:descriptor":
        return OutlineExtractor(tuple(old["shape"]))
    return FactoryExtractor(_factory(old))


def _backbone(old: Written) -> Backbone:
    return Backbone(Weights("vgg16", old["identity"], old["source"]), old["width"], old["size"])


def _encoder(old: Written, everything: np.ndarray) -> Encoder:
    kind, own = _parts(old)
    match kind:
        case "features:pca_again":
            return PCAEncoder(own["pixels"], everything, own["size"]["n_components"])
        case "features:gplvm_again":
            state = GPLVMCandidate.stored_in(own["fit"]).state
            return GPLVMEncoder(own["pixels"], everything, state)
        case "features:autoencoder_again":
            size, weights = own["fit"]["size"]["code_size"], own["fit"]["weights"]
            return AutoencoderEncoder(_backbone(own["backbone"]), size, weights)
        case "features:combined_again":
            return CombinedEncoder(
                [_encoder(part, everything) for part in own["parts"]], own["kept"]
            )
    raise ValueError(f"format 1 has no extractor {kind}")


def _predictor(old: Written) -> Predictor:
    kind, own = _parts(old)
    match kind:
        case "classify:FactorSVM":
            everything = np.ones(len(own["label"]), dtype=bool)
            return SVMPredictor(
                side=own["side"],
                colour=own["colour"],
                encoder=_encoder(own["extractor"], everything),
                known=own["features"],
                label=own["label"],
                train=everything,
                choices=own["fitted"],
                seed=own["seed"],
            )
        case "cnn:VGG16":
            fit = NetworkFit.stored_in(own["fit"])
            top = Block5AndHead(len(fit.offset), 0.0, _backbone(own["backbone"]))
            return PaperVGG16Predictor(own["side"], own["colour"], top, fit)
        case "network:Trained":
            fit = NetworkFit.stored_in(own["fit"])
            head = FactoryHead(len(fit.offset), own["learning_rate"], _factory(own["factory"]))
            return FineTunedPredictor(own["pad"], own["method"], head, fit)
        case "network:Saved":
            file = _factory(own["factory"])
            assert isinstance(file, KerasFile)
            return SavedPredictor(own["pad"], own["method"], file, own["outputs"])
        case "frozen:Frozen":
            state = HeadFit.stored_in(own["fit"]).state
            return FrozenPredictor(
                _extractor(own["factory"]), own["pad"], HEADS[own["kind"]], state
            )
        case "concepts:Concepts":
            state = HeadFit.stored_in(own["fit"]).state
            return ConceptPredictor(_extractor(own["factory"]), own["pad"], own["learned"], state)
        case "oneclass:OneClass":
            return OneClassPredictor(
                own["side"],
                own["pad"],
                own["clusters"]["cluster"],
                own["clusters"]["centroids"],
                [ClassNetwork.stored_in(each) for each in own["autoencoders"]],
                [[ClassSiamese.stored_in(each) for each in kind] for kind in own["siameses"]],
            )
    raise ValueError(f"format 1 has no model {kind}")


def predictor(written: str, store: Store) -> Predictor:
    def loaded(value: Written) -> object:
        if value.keys() != {"stored"}:
            return value
        key, field = value["stored"]
        return store.open(key) if field is None else store.open(key)[field]

    return _predictor(json.loads(written, object_hook=loaded))
