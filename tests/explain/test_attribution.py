"""The reference maps are iNNvestigate 1.0.8's, on tiny networks with random weights."""

from functools import cache
from pathlib import Path

import keras
import numpy as np
import pytest
from keras import layers

import plantbench as pb
from plantbench.backends import weights
from plantbench.data.preprocess import framed
from plantbench.explain.attribution import backend
from plantbench.explain.attribution.attribute import logits
from plantbench.explain.attribution.backend import full_precision
from plantbench.explain.attribution.methods import METHODS
from plantbench.models.fine_tuned import algorithm as zoo

REFERENCE = np.load(Path(__file__).with_name("innvestigate-1.0.8.npz"))
IMAGES = np.random.default_rng(0).random((3, 12, 12, 3), dtype="float32")


def assert_close(maps, expected, tolerance=1e-4):
    assert np.abs(expected).max() > 0
    np.testing.assert_allclose(maps, expected, atol=tolerance * np.abs(expected).max(), rtol=0)


@cache
def reference_network(name):
    def conv(filters, number, size=3, **options):
        return layers.Conv2D(filters, size, padding="same", name=f"conv{number}", **options)

    def activated(x, number):
        return layers.ReLU()(layers.BatchNormalization(name=f"bn{number}")(x))

    x = images = keras.Input((12, 12, 3))
    if name == "dense":
        a = layers.MaxPool2D()(activated(conv(6, 1, use_bias=False)(x), 1))
        x = layers.Concatenate()([a, conv(4, 2, use_bias=False)(activated(a, 2))])
        x = layers.AveragePooling2D(2)(conv(8, 3, 1, use_bias=False)(activated(x, 3)))
        x = layers.GlobalAveragePooling2D()(activated(x, 4))
    else:
        x = layers.MaxPool2D()(conv(6, 2, activation="relu")(conv(5, 1, activation="relu")(x)))
        x = layers.Flatten()(layers.MaxPool2D()(conv(7, 3, activation="relu")(x)))
        x = layers.Dense(10, "relu", name="dense1")(x)
    model = keras.Model(images, layers.Dense(3, "softmax", name="logits")(x))
    for layer in filter(lambda layer: layer.weights, model.layers):
        layer.set_weights(
            [REFERENCE[f"{name}/weights/{layer.name}/{k}"] for k in range(len(layer.weights))]
        )
    return model


def with_random_statistics(model):
    rng = np.random.default_rng(0)
    for weight in model.weights:
        if weight.name in ("bias", "beta", "moving_mean"):
            weight.assign(rng.normal(0, 0.1, weight.shape))
        elif weight.name in ("gamma", "moving_variance"):
            weight.assign(rng.uniform(0.7, 1.3, weight.shape))
    return model


@pytest.fixture(scope="module")
def mixed():
    """All the usual layers, one nested model, one shared layer; and its logits as a model."""
    keras.utils.set_random_seed(0)
    block = [
        layers.DepthwiseConv2D(3, padding="same", depth_multiplier=2),
        layers.BatchNormalization(),
    ]
    block += [
        layers.ReLU(),
        layers.SeparableConv2D(8, 3, padding="same"),
        layers.BatchNormalization(),
    ]
    shared, images = layers.Conv2D(8, 1, activation="relu"), keras.Input((12, 12, 3))
    x = layers.ZeroPadding2D()(layers.Rescaling(2, -1)(images))
    x = layers.Activation("relu")(layers.BatchNormalization()(layers.Conv2D(8, 3)(x)))
    x = layers.Add()([x, keras.Sequential(block)(x), x])
    x = layers.AveragePooling2D(2)(layers.Concatenate()([shared(x), shared(shared(x)), x]))
    x = layers.ReLU(name="last")(layers.BatchNormalization()(layers.Cropping2D(1)(x)))
    logits = layers.Dense(4)(layers.Dropout(0.5)(layers.GlobalAveragePooling2D()(x)))
    return with_random_statistics(keras.Model(images, layers.Softmax()(logits))), keras.Model(
        images, logits
    )


ALL, CHAINS = ["plain", "nobias", "dense"], ["plain", "nobias"]


@pytest.mark.parametrize(
    ("theirs", "method", "options", "networks"),
    [
        ("gradient", "gradient", {}, ALL),
        ("input_t_gradient", "input_x_gradient", {}, ALL),
        ("lrp_z", "lrp_z", {}, ALL),
        ("guided_backprop", "guided_backprop", {}, ALL),
        ("lrp_epsilon_0.1", "lrp_epsilon", {"epsilon": 0.1}, CHAINS),
        ("lrp_alpha1_beta0", "lrp_alpha1_beta0", {}, CHAINS),
        ("deep_taylor", "deep_taylor", {}, ["nobias"]),  # its biases absorb relevance
        ("deep_taylor_bounded_0_1", "deep_taylor", {"bounds": (0, 1)}, ["nobias"]),
    ],
)
def test_maps_are_innvestigates(theirs, method, options, networks):
    for name in networks:
        expected = REFERENCE[f"{name}/maps/{theirs}"]
        if method == "guided_backprop":  # it starts from the logit, and the definition from 1
            expected = expected / REFERENCE[f"{name}/logits"].max(1)[:, None, None, None]
        tolerance = 1e-4
        if method == "lrp_z":  # on `dense`, its own two maps for this one quantity differ by 1.6e-4
            twin = REFERENCE[f"{name}/maps/input_t_gradient"]
            tolerance += np.abs(expected - twin).max() / np.abs(expected).max()
        maps = pb.attribute(reference_network(name), REFERENCE[f"{name}/x"], method, **options)
        assert_close(maps, expected, tolerance)


@full_precision()
def test_the_flat_network_gives_the_models_logits(mixed):
    assert_close(logits(mixed[0], IMAGES), mixed[1](IMAGES), 1e-5)


def test_lrp_z_is_input_times_gradient(mixed):
    assert_close(*(pb.attribute(mixed[0], IMAGES, m) for m in ("lrp_z", "input_x_gradient")))


@pytest.mark.parametrize("bounds", [None, (0, 1)])
def test_deep_taylor_conserves_the_logit_and_is_positive(mixed, bounds):
    maps = pb.attribute(mixed[0], IMAGES, "deep_taylor", bounds=bounds)
    with full_precision():
        own = np.max(mixed[1](IMAGES), 1)
    np.testing.assert_allclose(maps.sum((1, 2, 3)), own, rtol=1e-4)
    assert maps.min() >= 0


def test_the_bounded_rule_holds_behind_padding():
    plain, conv = reference_network("nobias"), layers.Conv2D(5, 3, activation="relu")
    padded = keras.Sequential(
        [keras.Input((12, 12, 3)), layers.ZeroPadding2D(), conv, *plain.layers[2:]]
    )
    conv.set_weights(plain.layers[1].get_weights())
    maps = pb.attribute(padded, REFERENCE["nobias/x"], "deep_taylor", bounds=(0, 1))
    assert_close(maps, REFERENCE["nobias/maps/deep_taylor_bounded_0_1"])


def test_integrated_gradients_are_complete_for_any_target(mixed):
    maps = pb.attribute(mixed[0], IMAGES, "integrated_gradients", [0, 1, 3])
    rise = mixed[1](IMAGES) - mixed[1](0 * IMAGES)
    np.testing.assert_allclose(maps.sum((1, 2, 3)), np.array(rise)[range(3), [0, 1, 3]], rtol=0.01)


def test_smoothgrad_is_the_mean_gradient_of_noisy_copies(mixed):
    noise = (
        np.random.default_rng(5).standard_normal((20, 12, 12, 3), "float32")
        * 0.1
        * np.ptp(IMAGES[0])
    )
    expected = pb.attribute(mixed[0], IMAGES[0] + noise, "gradient", 2).mean(0)
    assert_close(
        pb.attribute(mixed[0], IMAGES[:1], "smoothgrad", 2, samples=20, seed=5)[0], expected
    )


def test_grad_cam_before_global_pooling_is_the_class_activation_map(mixed):
    model = mixed[1]
    features = np.array(keras.Model(model.input, model.get_layer("last").output)(IMAGES))
    weights = model.layers[-1].get_weights()[0]
    best = int(np.argmax((features @ weights).max((0, 1, 2))))
    expected = keras.ops.image.resize(np.maximum(features @ weights[:, [best]], 0) / 16, (12, 12))
    assert_close(pb.attribute(model, IMAGES, "grad_cam", best).sum(-1, keepdims=True), expected)


@pytest.mark.parametrize("method", METHODS)
def test_a_map_does_not_depend_on_its_batch(method):
    model, images = reference_network("dense"), REFERENCE["dense/x"]
    assert_close(
        pb.attribute(model, images[2:3], method)[0], pb.attribute(model, images, method)[2]
    )


@pytest.mark.skipif(backend.ON_JAX, reason="it is TensorFlow's weakness")
def test_one_image_is_never_convolved_alone_where_that_is_slow(monkeypatch):
    model, images, sizes = reference_network("nobias"), REFERENCE["nobias/x"], set()
    expected, conv = pb.attribute(model, images, "deep_taylor", bounds=(0, 1)), keras.ops.conv
    monkeypatch.setattr(backend, "ONE_IS_SLOW", True)
    monkeypatch.setattr(keras.ops, "conv", lambda x, **k: sizes.add(len(x)) or conv(x, **k))
    assert_close(pb.attribute(model, images[:1], "deep_taylor", bounds=(0, 1)), expected[:1])
    assert sizes == {2}
    assert backend.compiled(lambda x: x * keras.ops.sum(x))(np.ones(1, "float32")) == 2


@pytest.mark.parametrize("name", ["DenseNet121", "MobileNetV2", "ResNet50", "NASNetMobile"])
def test_stock_architectures_have_a_rule_for_every_layer(name):
    keras.utils.set_random_seed(0)
    options = {
        "weights": None,
        "input_shape": (32, 32, 3),
        "classes": 4,
        "classifier_activation": None,
    }
    model = with_random_statistics(getattr(keras.applications, name)(**options))
    images = np.random.default_rng(0).random((1, 32, 32, 3), dtype="float32")
    with full_precision():
        assert_close(logits(model, images), model(images))
    assert_close(*(pb.attribute(model, images, m) for m in ("lrp_z", "input_x_gradient")), 1e-3)


@pytest.mark.parametrize("name", ["densenet121", "vgg16"])
def test_the_identities_hold_on_pretrained_networks_and_real_leaves(real_data, name):
    weights.fetch(name, "imagenet")
    keras.utils.set_random_seed(0)
    model = getattr(zoo, name)((64, 64, 3), 8, "imagenet")
    leaves = pb.load_dataset(real_data / "tomato")
    images = np.array([framed(leaves.images[i], (64, 64)) for i in (0, 999)]) / np.float32(255)
    own, black = logits(model, images), logits(model, 0 * images)
    assert_close(*(pb.attribute(model, images, m) for m in ("lrp_z", "input_x_gradient")), 1e-3)
    conserved = pb.attribute(model, images, "deep_taylor", bounds=(0, 1)).sum((1, 2, 3))
    np.testing.assert_allclose(conserved, own.max(1), rtol=1e-4)
    rise = (own - black)[range(2), own.argmax(1)]
    complete = pb.attribute(model, images, "integrated_gradients").sum((1, 2, 3))
    np.testing.assert_allclose(complete, rise, rtol=0.02)


def test_maps_follow_the_weights_when_they_change():
    model = keras.Sequential(
        [keras.Input((12, 12, 3)), layers.RandomFlip(), layers.Flatten(), layers.Dense(1)]
    )
    before = pb.attribute(model, IMAGES, "lrp_z")
    model.layers[-1].kernel.assign(2 * model.layers[-1].kernel)
    assert_close(pb.attribute(model, IMAGES, "lrp_z"), 2 * before)


def test_a_layer_with_no_rule_is_refused_by_name_but_has_a_gradient():
    odd = layers.GroupNormalization(1, name="odd")
    model = keras.Sequential([keras.Input((12, 12, 3)), odd, layers.Flatten(), layers.Dense(2)])
    with pytest.raises(pb.InputError, match="'odd', a GroupNormalization"):
        pb.attribute(model, IMAGES, "lrp_z")
    assert pb.attribute(model, IMAGES, "gradient").any()


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((IMAGES, "lrp"), {}, "no method 'lrp'"),
        ((IMAGES, "lrp_epsilon"), {"eps": 1}, "It has: epsilon"),
        ((IMAGES[0], "gradient"), {}, "takes images shaped"),
        ((IMAGES, "gradient", 3), {}, "from 0 to 2"),
        ((IMAGES * 255, "deep_taylor"), {"bounds": (0, 1)}, "outside the bounds"),
    ],
)
def test_bad_arguments_are_named(arguments, options, message):
    with pytest.raises(pb.InputError, match=message):
        pb.attribute(reference_network("plain"), *arguments, **options)
