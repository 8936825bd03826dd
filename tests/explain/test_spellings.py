"""A network gives the same map however it is written, and what can't be told is refused."""

import keras
import numpy as np
import pytest
from keras import layers, ops

import plantbench as pb
from plantbench.explain.attribution import backend
from plantbench.explain.attribution.attribute import logits

if backend.ON_JAX:
    from jax import nn as native
else:
    from tensorflow import nn as native

SHAPE = (8, 8, 3)
IMAGES = np.random.default_rng(0).random((3, *SHAPE), dtype="float32")
METHODS = {
    "gradient": {},
    "guided_backprop": {},
    "lrp_z": {},
    "lrp_epsilon": {},
    "lrp_alpha1_beta0": {},
    "deep_taylor": {"bounds": (0, 1)},
    "grad_cam": {},
}
MEAN = np.array([0.4, 0.5, 0.3], "float32")
GAMMA, BETA = np.random.default_rng(1).uniform(0.5, 1.5, (2, 6)).astype("float32")


def assert_close(maps, expected, tolerance=1e-3, note=""):
    assert np.abs(expected).max() > 0
    np.testing.assert_allclose(maps, expected, 0, tolerance * np.abs(expected).max(), err_msg=note)


class Custom(layers.Layer):
    def __init__(self, function, **options):
        super().__init__(**options)
        self.function = function

    def call(self, x):
        return self.function(x)


def lambda_of(function):
    return lambda x: layers.Lambda(function)(x)


def sealed(function):
    """As code that uses the backend itself is: no graph of Keras's can be got from it."""

    def call(y):
        native.relu(keras.tree.flatten(y)[0])  # raises on Keras's symbolic tensors
        return function(y)

    return lambda x: Custom(call)(x)


def layer(kind, *args, **options):
    return lambda x: kind(*args, **options)(x)


def stock_norm(x):
    y = (norm := layers.LayerNormalization(epsilon=1e-3))(x)
    norm.set_weights([GAMMA, BETA])
    return y


def written_norm(x):
    centred = x - ops.mean(x, -1, keepdims=True)
    variance = ops.mean(ops.square(centred), -1, keepdims=True)
    return centred / ops.sqrt(variance + 1e-3) * GAMMA + BETA


# The first of each is Keras's own layer.
SPELLINGS = {
    "scale": [
        layer(layers.Rescaling, 2, (-2 * MEAN).tolist()),
        lambda x: (x - MEAN) / 0.5,
        lambda x: layers.Rescaling(2)(x) - 2 * MEAN,
        layer(layers.Normalization, mean=MEAN, variance=[0.25] * 3),
        lambda_of(lambda x: x * 2 - 2 * MEAN),
        sealed(lambda x: (x - MEAN) * 2),
    ],
    "relu": [
        layer(layers.ReLU),
        ops.relu,
        layer(layers.Activation, native.relu),
        lambda x: ops.maximum(x, 0.0),
        lambda x: (x + ops.abs(x)) / 2,
        lambda x: ops.where(x > 0, x, 0.0),
        lambda x: x * ops.cast(x > 0, "float32"),
        lambda x: -ops.minimum(-x, 0.0),
        sealed(native.relu),
    ],
    "swish": [
        layer(layers.Activation, "swish"),
        lambda x: x * ops.sigmoid(x),
        lambda x: layers.Multiply()([layers.Activation("sigmoid")(x), x]),
        lambda x: x / (1 + ops.exp(-x)),
        lambda_of(native.silu),
    ],
    "gate": [
        layer(layers.Activation, "hard_sigmoid"),
        lambda x: layers.ReLU(6.0)(x + 3.0) * (1 / 6),
        lambda x: ops.clip(x / 6 + 0.5, 0, 1),
        sealed(ops.hard_sigmoid),
    ],
    "product": [
        layer(layers.Multiply),
        lambda pair: pair[1] * pair[0],
        lambda_of(lambda pair: ops.multiply(*pair)),
        sealed(lambda pair: pair[0] * pair[1]),
    ],
    "mean": [
        layer(layers.Average),
        lambda pair: (pair[0] + pair[1]) / 2,
        lambda pair: layers.Rescaling(0.5)(layers.Add()(pair)),
        sealed(lambda pair: (pair[0] + pair[1]) * 0.5),
    ],
    "difference": [layer(layers.Subtract), lambda p: p[0] - p[1], sealed(lambda p: -p[1] + p[0])],
    "norm": [stock_norm, written_norm, lambda_of(written_norm), sealed(written_norm)],
    "join": [
        layer(layers.Concatenate),
        lambda pair: ops.concatenate(pair, -1),
        sealed(lambda pair: ops.concatenate(pair, 3)),
    ],
    "max": [
        layer(layers.MaxPooling2D),
        lambda x: ops.max_pool(x, 2, 2),
        lambda x: layers.Dropout(0.5)(sealed(lambda y: ops.max_pool(y, 2, 2))(x), training=True),
    ],
    "pool": [
        layer(layers.GlobalAveragePooling2D),
        lambda x: ops.mean(x, (1, 2)),
        lambda x: ops.sum(x, (1, 2)) / 16,
        lambda x: layers.Flatten()(layers.AveragePooling2D(4)(x)),
    ],
    "ending": [
        lambda x: x,
        layer(layers.Softmax),
        ops.softmax,
        ops.log_softmax,
        ops.sigmoid,
        layer(layers.Activation, native.softmax),
        lambda_of(native.log_softmax),
        lambda x: ops.exp(x) / ops.sum(ops.exp(x), -1, keepdims=True),
        lambda x: layers.Reshape((3,))(layers.Softmax()(layers.Reshape((1, 1, 3))(x))),
        lambda x: ops.log(ops.softmax(x)),
        sealed(native.sigmoid),
    ],
}


@pytest.fixture(scope="module")
def spelled():
    """From a choice of spellings to a network that always has the same weights."""
    keras.utils.set_random_seed(0)
    biased = {"bias_initializer": keras.initializers.RandomNormal(0, 0.2)}
    first, second, third = (layers.Conv2D(6, 3, padding="same", **biased) for _ in range(3))
    squeeze = layers.Conv2D(6, 1, **biased)
    head = layers.Dense(3, bias_initializer=keras.initializers.Constant(2))

    def build(choice):
        s = {name: each[choice.get(name, 0)] for name, each in SPELLINGS.items()}
        x = s["relu"](first(s["scale"](images := keras.Input(SHAPE))))
        y = s["swish"](second(x))
        y = s["product"]([y, s["gate"](squeeze(layers.GlobalAveragePooling2D(keepdims=True)(y)))])
        z = s["norm"](s["difference"]([s["mean"]([x, y]), third(y)]))
        return keras.Model(images, s["ending"](head(s["pool"](s["max"](s["join"]([z, x]))))))

    model = build({})
    return build, {m: pb.attribute(model, IMAGES, m, 1, **o) for m, o in METHODS.items()}


@pytest.mark.parametrize("seed", range(12))
def test_any_respelling_gives_the_same_maps(spelled, seed):
    """Each spelling comes at least once, with others at random."""
    (build, expected), rng = spelled, np.random.default_rng(0)
    choice = {name: rng.permutation(12)[seed] % len(each) for name, each in SPELLINGS.items()}
    model = build(choice)
    for method, options in METHODS.items():
        maps = pb.attribute(model, IMAGES, method, 1, **options)
        assert_close(maps, expected[method], note=f"{method} {choice}")


def small(middle=lambda x: x, ending=lambda x: x, units=3, activation="relu", first=lambda x: x):
    keras.utils.set_random_seed(0)
    conv, head = layers.Conv2D(4, 3, activation=activation), layers.Dense(units)
    x = middle(conv(first(images := keras.Input(SHAPE))))
    return keras.Model(images, ending(head(layers.GlobalAveragePooling2D()(x))))


def gradient_of(function, target=0):
    output, pull = backend.vjp(function, ops.convert_to_tensor(IMAGES))
    return np.asarray(pull(ops.one_hot(np.full(3, target), output.shape[1]))[0])


def test_a_subclassed_model_with_its_own_layers_is_read_like_the_functional_one():
    plain = small()
    conv, head = plain.layers[1], plain.layers[-1]

    class Own(keras.Model):
        def call(self, x):
            x = ops.relu(ops.conv(x, conv.kernel) + conv.bias)
            return ops.softmax(ops.mean(x, (1, 2)) @ head.kernel + head.bias)

    (own := Own())(IMAGES)
    for method, options in METHODS.items():
        assert_close(
            *(pb.attribute(m, IMAGES, method, **options) for m in (own, plain)), note=method
        )


@pytest.mark.parametrize("mode", ["caffe", "torch", "tf"])
def test_lrp_goes_through_keras_preprocess_input(mode):
    function = keras.applications.imagenet_utils.preprocess_input
    model = small(first=lambda x: function(x * 255, mode=mode))
    zero = {"caffe": [123.68, 116.779, 103.939], "torch": [123.675, 116.28, 103.53], "tf": 127.5}
    # The offset keeps its share, as a bias does.
    assert_close(*(pb.attribute(model, IMAGES, m, 0) for m in ("lrp_z", "input_x_gradient")))
    assert np.abs(logits(model, 0 * IMAGES + np.float32(zero[mode]) / 255)).max() < 1e-3


@pytest.mark.parametrize("ending", [ops.sigmoid, sealed(native.sigmoid), ops.log_sigmoid])
def test_one_sigmoid_unit_stands_for_two_classes(ending):
    one, two = small(ending=ending, units=1), small(units=2)
    kernel = np.array([[1.0], [-1.0], [0.5], [-2.0]])
    one.layers[3].set_weights([kernel, np.zeros(1)])
    two.layers[3].set_weights([np.c_[-kernel, kernel], np.zeros(2)])
    for target in (None, 0, [1, 0, 1]):
        for method, options in METHODS.items():
            maps, expected = (
                pb.attribute(m, IMAGES, method, target, **options) for m in (one, two)
            )
            np.testing.assert_allclose(maps, expected, atol=1e-5, err_msg=method)
    assert pb.attribute(one, IMAGES, "deep_taylor").any((1, 2, 3)).all()


@pytest.mark.parametrize("activation", ["swish", "gelu", "elu", "leaky_relu"])
def test_guided_backprop_guides_at_a_smooth_rectifier(activation):
    model = small(activation=activation)
    conv, head = model.layers[1], model.layers[-1]
    only_positive = np.maximum(head.get_weights()[0], 0)
    expected = gradient_of(lambda x: ops.mean(conv(x), (1, 2)) @ only_positive)
    assert_close(pb.attribute(model, IMAGES, "guided_backprop", 0), expected)


def test_a_gate_takes_no_relevance_and_a_layer_norm_holds_its_deviation():
    """Then LRP-z is the input times the gradient, with those two held fixed."""
    gate = layers.Dense(4, "sigmoid")

    def middle(x, hold=lambda x: x):
        x = x * hold(gate(ops.mean(x, (1, 2), keepdims=True)))
        x = x - ops.mean(x, -1, keepdims=True)
        return x * hold(ops.rsqrt(ops.mean(x * x, -1, keepdims=True) + 1e-3))

    model = small(middle)
    conv, head = model.layers[1], model.layers[-1]
    held = gradient_of(lambda x: head(ops.mean(middle(conv(x), ops.stop_gradient), (1, 2))))
    assert_close(pb.attribute(model, IMAGES, "lrp_z", 0), IMAGES * held)
    assert np.abs(held - gradient_of(model)).max() > 0.05 * np.abs(held).max()


@pytest.mark.parametrize("name", ["EfficientNetB0", "MobileNetV3Small", "ConvNeXtTiny"])
def test_modern_architectures_have_rules_that_conserve_the_logit(name):
    keras.utils.set_random_seed(0)
    model = getattr(keras.applications, name)(weights=None, input_shape=(32, 32, 3), classes=4)
    rng = np.random.default_rng(0)
    for weight in model.weights:
        if weight.name in ("bias", "beta"):
            weight.assign(rng.normal(0, 0.3, weight.shape))
        elif "layer_scale" in weight.path:
            weight.assign(rng.uniform(0.1, 0.5, weight.shape))
    next(w for w in reversed(model.weights) if w.name == "bias").assign(np.full(4, 3))
    images = rng.uniform(0, 255, (2, 32, 32, 3)).astype("float32")
    own = logits(model, images)
    with backend.full_precision():
        assert_close(ops.softmax(own), model(images))
    maps = pb.attribute(model, images, "deep_taylor")
    np.testing.assert_allclose(maps.sum((1, 2, 3)), own.max(1), rtol=1e-3)
    assert maps.min() >= 0
    assert np.isfinite(signed := pb.attribute(model, images, "lrp_epsilon", epsilon=1e-6)).all()
    assert signed.any()


def test_grad_cam_finds_a_convolution_before_batch_norm_and_a_nested_model():
    keras.utils.set_random_seed(0)
    conv, norm = (
        layers.Conv2D(4, 3, name="last"),
        layers.BatchNormalization(beta_initializer="ones"),
    )
    backbone = keras.Sequential([keras.Input(SHAPE), conv, norm, layers.ReLU()], name="backbone")
    rest = keras.Sequential([layers.Flatten(), layers.Dense(3)])
    model = keras.Sequential([keras.Input(SHAPE), backbone, rest])
    for name, before, after in [
        ("last", conv, lambda x: rest(ops.relu(norm(x)))),
        ("backbone", backbone, rest),
    ]:
        for target in range(3):
            features = before(IMAGES)
            slope = backend.vjp(after, features)[1](ops.one_hot(np.full(3, target), 3))[0]
            coarse = ops.relu(ops.sum(ops.mean(slope, (1, 2), True) * features, -1, True))
            maps = pb.attribute(model, IMAGES, "grad_cam", target, layer=name)
            expected = ops.image.resize(coarse, SHAPE[:2])
            np.testing.assert_allclose(maps.sum(-1, keepdims=True), expected, atol=1e-5)


def test_maps_follow_a_changed_activation_and_a_changed_closure():
    factor = [1.0]
    model = small(lambda_of(lambda x: x * factor[0]))
    before = pb.attribute(model, IMAGES, "gradient", 0)
    factor[0] = 3.0
    assert_close(pb.attribute(model, IMAGES, "gradient", 0), 3 * before)
    plain = small()
    pb.attribute(plain, IMAGES, "gradient", 0)
    plain.layers[1].activation = keras.activations.tanh
    assert_close(pb.attribute(plain, IMAGES, "gradient", 0), gradient_of(plain))


def test_a_random_crop_is_as_at_inference():
    model = small(first=layers.RandomCrop(6, 6))
    expected = gradient_of(lambda x: model(x, training=False))
    assert_close(pb.attribute(model, IMAGES, "gradient", 0), expected)
    assert_close(pb.attribute(model, IMAGES, "lrp_z", 0), IMAGES * expected)


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_gives_the_maps_of_float32(policy):
    def build():
        return small(layers.MaxPooling2D(), layers.Softmax(), first=layers.Rescaling(0.3, 0.1))

    keras.mixed_precision.set_global_policy(policy)
    try:
        mixed = build()
    finally:
        keras.mixed_precision.set_global_policy("float32")
    for method in ("gradient", "lrp_epsilon"):
        assert_close(*(pb.attribute(each, IMAGES, method, 0) for each in (mixed, build())))


@pytest.mark.parametrize(
    "middle",
    [
        lambda x: (x - ops.mean(x, -1, keepdims=True)) * np.float32([1, 2, 3, -1]),
        lambda x: layers.Conv2DTranspose(4, 2, 2, activation="relu")(x),
        lambda x: ops.concatenate(ops.split(x, 2, -1)[::-1], -1),
    ],
)
def test_what_is_recognised_keeps_its_true_gradient(middle):
    model = small(middle)
    assert_close(pb.attribute(model, IMAGES, "gradient", 0), gradient_of(model))
    assert_close(pb.attribute(model, IMAGES, "lrp_z", 0), IMAGES * gradient_of(model))


def test_a_quantised_model_has_its_own_logits():
    (model := small()).quantize("int8")
    assert_close(logits(model, IMAGES), model(IMAGES))


def test_a_model_for_one_image_at_a_time():
    conv, head = layers.Conv2D(4, 3, activation="relu"), layers.Dense(3)
    images = keras.Input(batch_shape=(1, *SHAPE))
    model = keras.Model(images, head(ops.reshape(conv(images), (1, -1))))
    expected = gradient_of(lambda x: head(ops.reshape(conv(x), (3, -1))))
    assert_close(pb.attribute(model, IMAGES, "gradient", 0), expected)


def two_softmaxes(x):
    return (ops.softmax(x) + ops.softmax(2 * x)) / 2


@pytest.mark.parametrize(
    ("parts", "method", "message"),
    [
        ({"ending": two_softmaxes}, "gradient", "seems to give probabilities"),
        ({"ending": sealed(lambda x: ops.softmax(x / 2))}, "gradient", "seems to give probabil"),
        ({"activation": "tanh"}, "guided_backprop", "would be the plain gradient"),
        (
            {"middle": sealed(lambda x: ops.relu(ops.cumsum(x - 0.1, 1)))},
            "guided_backprop",
            "Custom",
        ),
        ({"middle": sealed(lambda x: x * ops.flip(x, 1))}, "lrp_z", "no relevance rule"),
        ({"middle": sealed(lambda x: x + 9 * np.random.rand(4).astype("f"))}, "gradient", "random"),
        (
            {"first": sealed(lambda x: ops.flip(x, 1) if np.random.rand() < 0.5 else x)},
            "gradient",
            "random",
        ),
        ({"first": lambda x: x / ops.max(x)}, "gradient", "rest of its batch"),
        ({"ending": lambda x: 100 * ops.softmax(x)}, "gradient", "seems to give probabilities"),
        ({"middle": sealed(lambda x: ops.relu(x - 0.2))}, "lrp_z", "only keras.ops"),
        (
            {"middle": sealed(lambda x: ops.max_pool(ops.relu(x), 2, 2))},
            "guided_backprop",
            "Custom",
        ),
    ],
)
def test_what_cannot_be_told_is_refused(parts, method, message):
    with pytest.raises(pb.InputError, match=message):
        pb.attribute(small(**parts), IMAGES, method)
