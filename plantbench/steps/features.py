"""Label-free features, and the choice of their model's size.

An extractor is fitted to the images outside `fold`'s part number `test_fold` and embeds the rest.
With no `fold` it is fitted to all images, and also maps what each feature does.
The functions named `…_again` give a stored fit back, as a function from pixels to features.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from plantbench.checkpoint import Checkpoint
from plantbench.data.preprocess import network_input
from plantbench.data.splits import sides
from plantbench.engine.task import Output, step
from plantbench.explain.latent import variance_maps
from plantbench.models import extractors
from plantbench.models.gplvm.bound import Parameters
from plantbench.models.gplvm.estimator import BayesianGPLVM
from plantbench.stats.selection import first_good_enough, relevance_cut
from plantbench.steps.fitted import packed, restore, unpacked

Transform = Callable[[np.ndarray], np.ndarray]
MAP = "feature row column"
DECODED_SAMPLES = 64  # for each variance map of the autoencoder
SCORED_EPOCHS = 50


def _training(count: int, fold: np.ndarray | None, test_fold: int | None) -> np.ndarray:
    return np.ones(count, dtype=bool) if fold is None else sides(fold, test_fold or 0)[0]


def _features(fitted: extractors.Extractor, inputs: np.ndarray, train: np.ndarray) -> Output:
    features = np.empty((len(inputs), fitted.embedding.shape[1]))
    features[train] = fitted.embedding
    if not train.all():
        features[~train] = fitted.transform(inputs[~train])
    return {"features": ("image feature", features)}


@step(version=1)
def pca_guess(pixels: np.ndarray, share: float) -> Output:
    return {"n_components": extractors.pca_guess(pixels, share)}


@step(version=1)
def pca(
    pixels: np.ndarray, size: dict, fold: np.ndarray | None = None, test_fold: int | None = None
) -> Output:
    train = _training(len(pixels), fold, test_fold)
    fitted = extractors.PixelPCA(pixels[train], **size)
    return {**_features(fitted, pixels, train), "relevance": ("feature", fitted.relevance)}


def pca_again(pixels: np.ndarray, size: dict, fold: np.ndarray | None, test_fold: int) -> Transform:
    return extractors.PixelPCA(pixels[_training(len(pixels), fold, test_fold)], **size).transform


@step(version=3, gpu=True)
def gplvm(
    pixels: np.ndarray,
    size: dict,
    options: dict,
    seed: int,
    checkpoint: Checkpoint,
    fold: np.ndarray | None = None,
    test_fold: int | None = None,
) -> Output:
    train = _training(len(pixels), fold, test_fold)
    model = BayesianGPLVM(random_state=seed, **size, **options)
    fitted = extractors.PixelGPLVM(pixels[train], partial(model.fit, checkpoint=checkpoint))
    output = {"size": size, "score": fitted.model.bound_, **_features(fitted, pixels, train)}
    if fold is None:
        output["maps"] = MAP, variance_maps(fitted.embedding, fitted.decoded_variance)
    return {**output, "relevance": ("feature", model.relevance_), **packed(model.parameters_)}


def gplvm_again(
    pixels: np.ndarray, fit: Mapping[str, Any], fold: np.ndarray, test_fold: int
) -> Transform:
    adopt = partial(BayesianGPLVM.from_parameters, unpacked(Parameters, fit))
    return extractors.PixelGPLVM(pixels[_training(len(pixels), fold, test_fold)], adopt).transform


@step(version=3, gpu=True)
def autoencoder(
    pixels: np.ndarray,
    encoded: np.ndarray,
    backbone: dict,
    size: dict,
    options: dict,
    seed: int,
    checkpoint: Checkpoint,
    fold: np.ndarray | None = None,
    test_fold: int | None = None,
) -> Output:
    from plantbench.models.networks.autoencoder import Autoencoder
    from plantbench.models.networks.training import flat_weights
    from plantbench.models.networks.vgg import Backbone

    train, net = _training(len(pixels), fold, test_fold), Backbone(**backbone)
    images = network_input(pixels[train], net.size)
    fitted = Autoencoder(
        encoded[train], images, net, seed=seed, checkpoint=checkpoint, **size, **options
    )
    # A short fit is judged by its last half, since it starts far from where it ends.
    scored = fitted.mse[-min(SCORED_EPOCHS, (len(fitted.mse) + 1) // 2) :]
    output = {"size": size, "score": float(np.median(scored)), **_features(fitted, encoded, train)}
    if fold is None:
        maps = variance_maps(fitted.embedding, fitted.decoded_variance, DECODED_SAMPLES)
        output["maps"] = MAP, maps
    else:
        output["weights"] = "weight", flat_weights(fitted.encoder)
    return {**output, "relevance": None, "mse": ("epoch", fitted.mse)}


def autoencoder_again(backbone: dict, fit: Mapping[str, Any]) -> Transform:
    from plantbench.models.networks import training, vgg
    from plantbench.models.networks.autoencoder import build_encoder

    net = vgg.Backbone(**backbone)
    encoder = build_encoder(net, **fit["size"])
    training.set_flat_weights(encoder, fit["weights"])

    def transform(pixels: np.ndarray) -> np.ndarray:
        encoded = vgg.trunk_output(net, network_input(pixels, net.size))
        return training.apply(encoder, encoded).astype(np.float64)

    return transform


def _side_by_side(features: list[np.ndarray], kept: list[list[int]]) -> np.ndarray:
    return np.hstack([each[:, columns] for each, columns in zip(features, kept, strict=True)])


@step(version=1)
def combine(parts: list[Mapping[str, Any]]) -> Output:
    """Each extractor's features, after its own relevance cut."""
    features, cuts = [part["features"] for part in parts], [part["relevance"] for part in parts]
    kept = [
        list(range(each.shape[1])) if cut is None else relevance_cut(cut).tolist()
        for each, cut in zip(features, cuts, strict=True)
    ]
    return {
        "features": ("image feature", _side_by_side(features, kept)),
        "relevance": None,
        "kept": kept,
    }


def combined_again(parts: list[dict], kept: list[list[int]]) -> Transform:
    transforms = list(map(restore, parts))
    return lambda pixels: _side_by_side([transform(pixels) for transform in transforms], kept)


@step(version=1)
def pick(candidates: list[Mapping[str, Any]], varied: str, rule: str | float) -> Output:
    """The winner's output, with the scores of all. `rule` is "lowest", "highest" or a share."""
    scores = [candidate["score"] for candidate in candidates]
    if isinstance(rule, str):
        winner = int(np.argmin(scores) if rule == "lowest" else np.argmax(scores))
    else:
        winner = first_good_enough(scores, rule)
    best = candidates[winner]
    return {
        **best["size"],
        "size": best["size"],
        "winner": winner,
        "tried": ("candidate", [candidate["size"][varied] for candidate in candidates]),
        "scores": ("candidate", scores),
        "features": ("image feature", best["features"]),
        "relevance": None if best["relevance"] is None else ("feature", best["relevance"]),
        "maps": (MAP, best["maps"]),
        "mse": ("epoch", best["mse"]) if "mse" in best else None,
    }
