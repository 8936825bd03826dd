import json
from functools import partial
from pathlib import Path

import keras
import numpy as np
import pytest
from support import Interrupted, Interrupting

import plantbench as pb
from plantbench.backends import weights
from plantbench.backends.factories import UserFactory, code_hash
from plantbench.backends.keras import dinov2, finetune, training
from plantbench.backends.keras.lean import OnePassNorm, Recomputed, SmallConv, UpsampledConv
from plantbench.backends.weights import Weights
from plantbench.data.batches import Pool, shuffled
from plantbench.data.preprocess import model_pixels, network_input
from plantbench.explain.attribution.backend import full_precision
from plantbench.models.cae import algorithm as autoencoder
from plantbench.models.fine_tuned import algorithm as zoo
from plantbench.models.vgg16_paper.algorithm import blocks, head
from plantbench.models.vgg16_paper.algorithm.backbone import Backbone
from plantbench.plumbing.checkpoint import NO_CHECKPOINT

SMALL = Backbone(Weights.of("vgg16", "random"), 0.0625, 32)


@pytest.mark.parametrize("side", [2, 8])
@full_precision()
def test_upsampled_convolution_is_upsampling_then_convolution(side):
    x = np.random.default_rng(0).normal(size=(2, side, side + 1, 3)).astype("float32")
    fused = UpsampledConv(4)
    plain = keras.layers.Conv2D(4, 5, padding="same", activation="relu")
    upsampled = keras.layers.UpSampling2D()(x)
    fused(x), plain(upsampled)
    for layer in (fused, plain):
        layer.set_weights([fused.get_weights()[0], np.arange(4.0) / 10])
    np.testing.assert_allclose(fused(x), plain(upsampled), atol=1e-5)


@pytest.mark.parametrize("side", [1, 3, 8])
@full_precision()
def test_a_small_convolution_is_kerass(side):
    x = np.random.default_rng(0).normal(size=(2, side, side + 1, 3)).astype("float32")
    options = {"padding": "same", "activation": "relu", "bias_initializer": "normal"}
    ours, plain = (kind(4, 3, **options) for kind in (SmallConv, keras.layers.Conv2D))
    expected = plain(x)
    ours.build(x.shape)
    ours.set_weights(plain.get_weights())
    np.testing.assert_allclose(ours(x), expected, atol=1e-5)


def whole(inputs, targets):
    return [Pool(inputs, targets, [np.arange(len(inputs))])]


def test_one_pass_batch_norm_is_kerass():
    x = np.random.default_rng(0).normal(3, [0.5, 1, 9], (4, 5, 6, 3)).astype("float32")
    ours, plain = OnePassNorm(momentum=0.9), keras.layers.BatchNormalization(momentum=0.9)
    for learning in (True, False):
        np.testing.assert_allclose(*(f(x, training=learning) for f in (ours, plain)), atol=1e-4)
    np.testing.assert_allclose(ours.get_weights(), plain.get_weights(), rtol=1e-5)


def test_recomputing_changes_no_gradient():
    x = np.random.default_rng(0).normal(size=(4, 16, 16, 3)).astype("float32")

    def trained(kind):
        keras.utils.set_random_seed(0)
        first, last = (keras.layers.Conv2D(4, 1, use_bias=False) for _ in range(2))
        block = kind([OnePassNorm(), keras.layers.ReLU(), last])
        model = keras.Sequential([keras.Input(x.shape[1:]), first, block])
        model.compile(keras.optimizers.SGD(1.0), "mse")
        model.train_on_batch(x, np.ones((4, 16, 16, 4)))
        return training.flat_weights(model)

    np.testing.assert_allclose(trained(Recomputed), trained(keras.Sequential), atol=1e-5)


def test_a_last_batch_of_one_is_doubled_and_counts_once(monkeypatch):
    model, sizes = keras.Sequential([keras.Input((1,)), keras.layers.Identity()]), []
    model.compile("sgd", "mae", metrics=["mse"])
    monkeypatch.setattr(training, "gpu_available", lambda: False)
    monkeypatch.setattr(
        model, "train_on_batch", lambda x, y: sizes.append(len(x)) or model.test_on_batch(x, y)
    )
    x = np.array([[1], [1], [1], [5]], "float32")
    batches = partial(shuffled, x, 0 * x, 3, 0)
    assert training.train(model, batches, 1, NO_CHECKPOINT).tolist() == [pytest.approx([2, 7])]
    assert sizes == [3, 2]


def test_the_fused_optimiser_is_rmsprop():
    x = np.random.default_rng(0).normal(size=(4, 1024)).astype("float32")

    def trained(kind):
        keras.utils.set_random_seed(0)
        model = keras.Sequential([keras.Input((1024,)), keras.layers.Dense(1024)])
        model.compile(kind(0.01), "mse")
        for rate in (0.01, 0.002):
            model.optimizer.learning_rate = rate
            model.train_on_batch(x, x)
        return training.flat_weights(model)

    expected = trained(keras.optimizers.RMSprop)
    np.testing.assert_allclose(trained(head.FusedRMSprop), expected, atol=1e-5)


def test_the_full_networks_have_the_papers_sizes():
    full = Backbone(Weights.of("vgg16", "random"), 1.0, 64)
    assert blocks.blocks(full, 1, 5).count_params() == 14_714_688  # as keras.applications.VGG16
    decoder = autoencoder.build(full, 20, 1.0, 1e-3).layers[1]
    kernels = [tuple(layer.kernel.shape) for layer in decoder.layers if hasattr(layer, "kernel")]
    depths = [512, 512, 512, 256, 128, 64, 3]
    assert kernels == [
        (20, 2048),
        (1, 1, 512, 512),
        *((5, 5, *depths[i : i + 2]) for i in range(6)),
    ]
    assert decoder.output_shape == (None, 64, 64, 3)


def test_reused_and_resumed_models_train_exactly_like_new_ones():
    rng = np.random.default_rng(0)
    data = rng.random((20, 2, 2, 32), dtype="float32"), rng.integers(2, size=20)

    def fit(seed, checkpoint=NO_CHECKPOINT):
        stopping = training.EarlyStopping(
            lambda: training.mean_scores(model, whole(*data), False), 9
        )
        batches = partial(shuffled, *data, 8, seed)
        with training.initialised(head.build, (SMALL, 2, 1.5e-3), seed) as model:
            training.train(model, batches, 4, checkpoint, stopping, anneal=True)
            return training.flat_weights(model)

    new, checkpoint = fit(0), Interrupting(after=2)
    with pytest.raises(Interrupted):
        fit(0, checkpoint)
    assert not np.array_equal(fit(1), new)
    np.testing.assert_array_equal(fit(0, checkpoint), new)
    np.testing.assert_array_equal(fit(0), new)


def test_two_fitted_networks_of_one_architecture_keep_their_own_weights():
    x, architecture = np.ones((2, 2, 2, 32), "float32"), (SMALL, 2, 1e-3)
    models = [training.built(head.build, architecture, seed) for seed in (1, 2)]
    expected = [training.apply(model, x) for model in models]
    first, second = (
        training.Trained(head.build, architecture, training.flat_weights(model)) for model in models
    )
    assert not np.allclose(*expected)
    with first.model() as lent, training.initialised(head.build, architecture, 3):
        np.testing.assert_array_equal(second.apply(x), expected[1])
        np.testing.assert_array_equal(training.apply(lent, x), expected[0])
    with training.initialised(head.build, architecture, 4):
        pass
    for _ in range(2):
        np.testing.assert_array_equal([first.apply(x), second.apply(x)], expected)


def test_imagenet_features_tell_carrots_from_the_rest(real_data):
    """Weights that were loaded the wrong way round would be no better than random ones."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_score

    weights.fetch("vgg16", "imagenet")
    data = pb.load_dataset(real_data / "carrot")
    pixels = np.array([model_pixels(image, 57, "excess_green") for image in data.images[::3]])
    encoded = blocks.trunk_output(
        Backbone(Weights.of("vgg16", "imagenet"), 1.0, 64), network_input(pixels, 64)
    )
    scores = cross_val_score(
        LogisticRegression(max_iter=500), encoded.mean((1, 2)), data.labels[::3]
    )
    assert scores.mean() > 0.92


def test_a_file_that_is_not_vgg16_is_refused(tmp_path):
    (tmp_path / "weights").write_text("no")
    with pytest.raises(pb.InputError, match="isn't a copy of timm/vgg16"):
        weights.fetch("vgg16", str(tmp_path / "weights"))


def test_early_stopping_ends_after_its_patience_with_the_best_epochs_weights():
    x = np.random.default_rng(0).random((16, 2, 2, 32), dtype="float32")
    y = np.arange(16) % 2
    model = training.built(head.build, (SMALL, 2, 1.5e-3), 0)
    contrary = training.EarlyStopping(
        lambda: training.mean_scores(model, whole(x, 1 - y), False), patience=3
    )
    history = training.train(model, lambda _: whole(x, y) * 5, 50, NO_CHECKPOINT, contrary)
    assert len(history) == history[:, 2].argmin() + 4 < 50
    model.reset_metrics()
    assert model.test_on_batch(x, 1 - y)[0] == pytest.approx(history[:, 2].min())


@pytest.mark.parametrize(
    ("name", "cut"), [("classifier", None), ("partly_frozen", (128,)), ("augmenting", None)]
)
def test_only_layers_that_are_frozen_and_not_random_become_the_trunk(name, cut):
    factory = UserFactory((16, 16), f"tiny_models:{name}", "{}", code_hash("tiny_models", []), ())
    images = np.ones((1, 16, 16, 3), "float32")
    trunk = finetune.trunk(factory, 3)
    assert (trunk and trunk.output_shape[1:]) == cut
    keras.utils.set_random_seed(0)
    whole = factory.build(3)
    joined = finetune.joined(trunk, training.built(finetune.head, (factory, 3, 0.1), 0))
    np.testing.assert_allclose(joined(images), whole(images), atol=1e-6)


def test_our_densenet_has_the_stock_ones_weights():
    assert zoo.densenet121((32, 32, 3), 1000).count_params() == 8_062_504


@pytest.mark.parametrize(
    ("network", "expected"),
    json.loads(Path(__file__).with_name("pretrained_features.json").read_text()).items(),
)
@full_precision()
def test_pretrained_features_are_those_of_timm_and_transformers(real_data, network, expected):
    """Recorded from timm 1.0.32 and transformers 5.27.1, on this image."""
    weights.fetch(network, "imagenet")
    image = np.random.default_rng(0).random((1, 70, 98, 3)).astype("float32")
    if "dino" in network:
        found = dinov2.features((70, 98, 3), network, "imagenet")(image)[0, ::32]
    else:
        model = getattr(zoo, network)((64, 96, 3), 2, "imagenet")
        found = keras.Model(model.input, model.layers[-2].output)(image[:, :64, :96])[0, ::64]
    np.testing.assert_allclose(found, expected, atol=1e-3)
