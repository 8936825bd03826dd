"""The built-in classifiers, as factories like a user's: RGB in [0, 1] in, logits out.

Layers carry timm's names, by which the pretrained weights are loaded. From those weights only the
last stage trains, unless `train_all`.
"""

from functools import partial
from typing import Any

import keras
from keras import layers

from plantbench.backends import weights as pretrained
from plantbench.backends.keras.inputs import normalised
from plantbench.backends.keras.lean import OnePassNorm, Recomputed
from plantbench.models.vgg16_paper.algorithm.blocks import BLOCKS, CONVOLUTIONS

Tensor = Any
Shape = tuple[int, int, int]
MOMENTUM = 0.9  # of batch norm; with Keras's own, a short fit predicts from stale statistics
PARTS = ("weight", "bias", "running_mean", "running_var")  # of a layer, in Keras's order
BatchNorm = partial(OnePassNorm, momentum=MOMENTUM, epsilon=1e-5)


def _conv(x: Tensor, name: str, filters: int | None, side: int, stride: int = 1) -> Tensor:
    """Depthwise if there are no `filters`. PyTorch pads both sides alike, whatever the stride."""
    if stride > 1 and side > 1:
        x = layers.ZeroPadding2D(side // 2)(x)
    padding = "same" if stride == 1 else "valid"
    common = {"strides": stride, "padding": padding, "use_bias": False, "name": name}
    if filters is None:
        return layers.DepthwiseConv2D(side, **common)(x)
    return layers.Conv2D(filters, side, **common)(x)


def _norm(x: Tensor, name: str, activation: str | None = "relu") -> Tensor:
    x = BatchNorm(name=name)(x)
    return layers.Activation(activation, name=f"{name}.active")(x) if activation else x


def _stem(images: Tensor, conv: str, norm: str) -> Tensor:
    x = _norm(_conv(normalised(images), conv, 64, 7, 2), norm)
    return layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))


def named_layers(model: keras.Model) -> list[keras.Layer]:
    """All that may have pretrained weights: nested ones too, but not the last."""
    return [inner for each in model.layers[:-1] for inner in getattr(each, "layers", [each])]


def _classifier(
    network: str,
    images: Tensor,
    last_stage: Tensor,
    maps: Tensor,
    n_classes: int,
    weights: str,
    train_all: bool,
) -> keras.Model:
    """`last_stage` is what that stage starts from."""
    pooled = layers.GlobalAveragePooling2D()(maps)
    start = "glorot_uniform" if weights == "random" else keras.initializers.RandomNormal(0, 0.002)
    model = keras.Model(images, layers.Dense(n_classes, kernel_initializer=start)(pooled))
    if weights == "random":
        return model
    for layer in named_layers(model):
        if parts := PARTS[: len(layer.weights)]:
            tensors = pretrained.read(network, weights, [f"{layer.name}.{p}" for p in parts])
            pairs = zip(tensors, layer.weights, strict=True)
            layer.set_weights([tensor.reshape(own.shape) for tensor, own in pairs])
    if not train_all:
        keras.Model(images, last_stage).trainable = False
    return model


def densenet121(
    input_shape: Shape, n_classes: int, weights: str = "random", train_all: bool = False
) -> keras.Model:
    images = keras.Input(input_shape)
    x = _stem(images, "features.conv0", "features.norm0")
    for block, count in enumerate((6, 12, 24, 16), 1):
        last_stage = x
        for number in range(1, count + 1):
            name = f"features.denseblock{block}.denselayer{number}"
            bottleneck = layers.Conv2D(128, 1, use_bias=False, name=f"{name}.conv1")
            y = Recomputed([BatchNorm(name=f"{name}.norm1"), layers.ReLU(), bottleneck])(x)
            y = _conv(_norm(y, f"{name}.norm2"), f"{name}.conv2", 32, 3)
            x = layers.Concatenate()([x, y])
        if block < 4:
            name = f"features.transition{block}"
            x = _conv(_norm(x, f"{name}.norm"), f"{name}.conv", x.shape[-1] // 2, 1)
            x = layers.AveragePooling2D(2)(x)
    maps = _norm(x, "features.norm5")
    return _classifier("densenet121", images, last_stage, maps, n_classes, weights, train_all)


def densenet121_maps(input_shape: Shape, weights: str) -> keras.Model:
    """An extractor: the third dense block's 1,024 maps, which are never negative."""
    keras.utils.set_random_seed(0)
    model = densenet121(input_shape, 1, weights)
    return keras.Model(model.input, model.get_layer("features.transition3.norm.active").output)


def resnet50(
    input_shape: Shape, n_classes: int, weights: str = "random", train_all: bool = False
) -> keras.Model:
    images = keras.Input(input_shape)
    x = _stem(images, "conv1", "bn1")
    for stage, (count, filters) in enumerate([(3, 64), (4, 128), (6, 256), (3, 512)], 1):
        last_stage = x
        for number in range(count):
            name, stride = f"layer{stage}.{number}", 2 if stage > 1 and number == 0 else 1
            y = _norm(_conv(x, f"{name}.conv1", filters, 1), f"{name}.bn1")
            y = _norm(_conv(y, f"{name}.conv2", filters, 3, stride), f"{name}.bn2")
            y = _norm(_conv(y, f"{name}.conv3", 4 * filters, 1), f"{name}.bn3", None)
            if number == 0:
                x = _conv(x, f"{name}.downsample.0", 4 * filters, 1, stride)
                x = _norm(x, f"{name}.downsample.1", None)
            x = layers.Activation("relu")(layers.Add()([x, y]))
    return _classifier("resnet50", images, last_stage, x, n_classes, weights, train_all)


def mobilenetv2(
    input_shape: Shape, n_classes: int, weights: str = "random", train_all: bool = False
) -> keras.Model:
    images = keras.Input(input_shape)
    x = _norm(_conv(normalised(images), "conv_stem", 32, 3, 2), "bn1", "relu6")
    x = _norm(_conv(x, "blocks.0.0.conv_dw", None, 3), "blocks.0.0.bn1", "relu6")
    x = _norm(_conv(x, "blocks.0.0.conv_pw", 16, 1), "blocks.0.0.bn2", None)
    stages = [(24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for stage, (filters, count, stride) in enumerate(stages, 1):
        if stride > 1:
            last_stage = x
        for number in range(count):
            name = f"blocks.{stage}.{number}"
            y = _norm(_conv(x, f"{name}.conv_pw", 6 * x.shape[-1], 1), f"{name}.bn1", "relu6")
            y = _conv(y, f"{name}.conv_dw", None, 3, 1 if number else stride)
            y = _conv(_norm(y, f"{name}.bn2", "relu6"), f"{name}.conv_pwl", filters, 1)
            y = _norm(y, f"{name}.bn3", None)
            x = layers.Add()([x, y]) if number else y
    maps = _norm(_conv(x, "conv_head", 1280, 1), "bn2", "relu6")
    return _classifier("mobilenetv2", images, last_stage, maps, n_classes, weights, train_all)


def vgg16(
    input_shape: Shape, n_classes: int, weights: str = "random", train_all: bool = False
) -> keras.Model:
    images, places = keras.Input(input_shape), iter(CONVOLUTIONS)
    x = normalised(images)
    for number, block in enumerate(BLOCKS):
        last_stage = x = layers.MaxPooling2D()(x) if number else x
        for filters in block:
            options = {"padding": "same", "activation": "relu", "kernel_initializer": "he_normal"}
            x = layers.Conv2D(filters, 3, name=f"features.{next(places)}", **options)(x)
    return _classifier("vgg16", images, last_stage, x, n_classes, weights, train_all)


def nasnet(input_shape: Shape, n_classes: int) -> keras.Model:
    """NASNet-A Mobile. The hub has no weights for it, so it always starts at random."""
    model = keras.applications.NASNetMobile(
        input_shape, weights=None, classes=n_classes, classifier_activation=None
    )
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = MOMENTUM
    return model
