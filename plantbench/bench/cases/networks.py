"""Training against plain Keras `fit`, on the same batches from the same start.

The weights are random, which changes no timing. Plain Keras has oneDNN switched on, as our workers
do.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from plantbench.backends.weights import Weights
from plantbench.bench.case import Case, Implementation, Trial, Work, close
from plantbench.data.batches import Pool
from plantbench.models.vgg16_paper.algorithm.backbone import Backbone
from plantbench.plumbing.checkpoint import NO_CHECKPOINT

BATCH, RATE = 8, 1e-5
SHARING_FOLDS = 40  # of 10×5, which train on each image


def _images(count: int, side: int) -> np.ndarray:
    return np.random.default_rng(0).random((count, side, side, 3), dtype="float32")


def _plain_epoch(model: Any, inputs: np.ndarray, targets: np.ndarray, passes: int) -> Work:
    """Each pass goes on from the last, so that the baseline never pays for starting a fold."""
    inputs, targets = (np.concatenate([each] * passes) for each in (inputs, targets))
    fit = partial(model.fit, batch_size=BATCH, shuffle=False, verbose=0)
    first = fit(inputs[:BATCH], targets[:BATCH]).history["loss"][0]
    return lambda: (fit(inputs, targets), first)[1]


def _our_epoch(
    model: Any, trunk: Any, inputs: np.ndarray, targets: np.ndarray, passes: int
) -> Work:
    """Both answer with the loss of their first batch."""
    from plantbench.backends.keras.training import apply, train

    def epoch(count: int, repeats: int) -> float:
        encoded = inputs[:count] if trunk is None else apply(trunk, inputs[:count])
        pool = Pool(encoded, targets, list(np.arange(count).reshape(-1, BATCH)) * repeats)
        return train(model, lambda _: [pool], 1, NO_CHECKPOINT)[0, 0]

    first = epoch(BATCH, 1)
    return lambda: (epoch(len(inputs), passes), first)[1]


def full_vgg16() -> Backbone:
    return Backbone(Weights.of("vgg16", "random"), 1.0, 64)


def _stock(model: Any) -> Any:
    """The same network and weights in Keras's own layers."""
    import keras
    from keras import layers

    from plantbench.backends.keras.lean import UpsampledConv

    def copy(layer: Any) -> Any:
        if isinstance(layer, UpsampledConv):
            convolution = layers.Conv2D(layer.filters, 5, padding="same", activation="relu")
            return keras.Sequential([layers.UpSampling2D(), convolution])
        return getattr(layer, "stands_for", type(layer)).from_config(layer.get_config())

    stock = keras.models.clone_model(model, clone_function=copy, recursive=True)
    for own, theirs in zip(stock.variables, model.variables, strict=True):
        own.assign(theirs)
    return stock


def _on_trunk(head: Any, optimizer: Any) -> Any:
    import keras

    from plantbench.models.vgg16_paper.algorithm.blocks import trunk

    (frozen := trunk(full_vgg16())).trainable = False
    model = _stock(keras.Sequential([keras.Input((64, 64, 3)), frozen, head]))
    model.compile(optimizer, head.loss)
    return model


def _vgg16(trial: Trial, plain: bool) -> Work:
    import keras

    from plantbench.backends.keras.training import built
    from plantbench.models.vgg16_paper.algorithm.blocks import trunk
    from plantbench.models.vgg16_paper.algorithm.head import build

    head = built(build, (full_vgg16(), 2, RATE), 0)
    data = _images(trial.size, 64), np.arange(trial.size) % 2, SHARING_FOLDS
    if plain:
        return _plain_epoch(_on_trunk(head, keras.optimizers.RMSprop(RATE, epsilon=1e-14)), *data)
    return _our_epoch(head, trunk(full_vgg16()), *data)


def _autoencoder(trial: Trial, plain: bool) -> Work:
    import keras

    from plantbench.backends.keras import training
    from plantbench.models.cae.algorithm import build
    from plantbench.models.vgg16_paper.algorithm.blocks import trunk

    ours = training.built(build, (full_vgg16(), 20, 1.0, RATE), 0)
    images = _images(trial.size, 64)
    if not plain:  # the trunk's output is computed once for a thousand epochs
        return _our_epoch(ours, None, training.apply(trunk(full_vgg16()), images), images, 1)
    return _plain_epoch(_on_trunk(ours, keras.optimizers.Adam(RATE)), images, images, 1)


def densenet_weights(folder: Path) -> str:
    """The published file if it has been fetched, or else random values in its layout."""
    import keras
    from safetensors.numpy import save_file

    from plantbench.backends import weights
    from plantbench.errors import InputError
    from plantbench.models.fine_tuned import algorithm as zoo

    try:
        return str(weights.locate("densenet121", "imagenet"))
    except InputError:
        file = folder / "densenet121.safetensors"
    if not file.exists():
        keras.utils.set_random_seed(0)
        rng, tensors = np.random.default_rng(0), {}
        for layer in zoo.named_layers(zoo.densenet121((32, 32, 3), 1)):
            for part, value in zip(zoo.PARTS, layer.get_weights(), strict=False):
                varied = (
                    value.transpose(3, 2, 0, 1)
                    if value.ndim == 4
                    else value + rng.uniform(-0.1, 0.1, value.shape)
                )
                tensors[f"{layer.name}.{part}"] = np.ascontiguousarray(varied, np.float32)
        save_file(tensors, file)
    return str(file)


def _densenet(trial: Trial, plain: bool) -> Work:
    import keras

    from plantbench.backends.keras import finetune, training
    from plantbench.models.fine_tuned.model import BuiltInFactory

    weights = Weights.of("densenet121", densenet_weights(trial.scratch))
    factory = BuiltInFactory((128, 128), "densenet121", weights)
    data = _images(trial.size, 128), np.arange(trial.size) % 2, 8
    if not plain:
        trunk = finetune.trunk(factory, 2)
        return _our_epoch(training.built(finetune.head, (factory, 2, RATE), 0), trunk, *data)
    keras.utils.set_random_seed(0)
    model = _stock(factory.build(2))
    model.compile(keras.optimizers.Adam(RATE), keras.losses.SparseCategoricalCrossentropy(True))
    return _plain_epoch(model, *data)


def dinov2_weights(folder: Path, width: int = 384) -> str:
    """Random values in dinov2-small's layout, in a folder of weights."""
    from safetensors.numpy import save_file

    from plantbench.backends.keras.dinov2 import BLOCKS, PARTS, PATCH, STORED_AS

    shapes: dict[str, tuple] = {
        "embeddings.cls_token": (1, 1, width),
        "embeddings.position_embeddings": (1, 1 + 37**2, width),
    }
    layers = {
        "embeddings.patch_embeddings.projection": (width, 3, PATCH, PATCH),
        "layernorm": (width,),
    }
    sizes = {
        "norm1": (width,),
        "norm2": (width,),
        "fc1": (4 * width, width),
        "fc2": (width, 4 * width),
    }
    for block in (f"encoder.layer.{number}" for number in range(BLOCKS)):
        layers |= {f"{block}.{STORED_AS.get(p, p)}": sizes.get(p, (width, width)) for p in PARTS}
        shapes |= {f"{block}.layer_scale{half}.lambda1": (width,) for half in (1, 2)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    rng = np.random.default_rng(0)
    tensors = {name: 0.05 * rng.standard_normal(shape, "float32") for name, shape in shapes.items()}
    save_file(tensors, folder / "dinov2-small.safetensors")
    return str(folder)


def _probe(trial: Trial) -> Work:
    from plantbench.backends.keras import training
    from plantbench.backends.keras.dinov2 import features

    model = features((trial.size, trial.size, 3), "dinov2-small", dinov2_weights(trial.scratch))
    return partial(training.apply, model, _images(BATCH, trial.size))


def _against_keras(
    name: str, about: str, sizes: tuple, prepare: Callable, **targets: float
) -> Case:
    baselines = {"keras": Implementation(partial(prepare, plain=True), warm_up=False)}
    ours = {"plantbench": Implementation(partial(prepare, plain=False), warm_up=False)}
    return Case(name, about, "images", sizes, ours, baselines, close(1e-3), **targets)


CASES = [
    _against_keras(
        "vgg16",
        f"An epoch of each of the {SHARING_FOLDS} folds, of 10×5, that train on an image",
        (8,),
        _vgg16,
        floor=2.5,
        goal=5,
    ),
    _against_keras(
        "autoencoder", "An epoch at full size", (8, 24), _autoencoder, floor=1.5, goal=3
    ),
    _against_keras("densenet121", "Eight passes of fine-tuning at 128 px", (8, 16), _densenet),
    Case(
        "probe",
        f"DINOv2-small's features of {BATCH} images",
        "pixels on a side",
        (126, 224),
        {"plantbench": Implementation(_probe)},
    ),
]
