"""What a GPU runs, against the plain loop. `make test-backends` repeats these on JAX."""

from functools import partial

import keras
import numpy as np
import pytest
from keras import layers
from support import Interrupted, Interrupting

from plantbench.backends.keras import compiled_epochs, training
from plantbench.backends.keras.compiled_epochs import CompiledEpochs
from plantbench.backends.keras.lean import OnePassNorm, Recomputed, UpsampledConv
from plantbench.backends.weights import Weights
from plantbench.data.batches import shuffled
from plantbench.models.cae import algorithm as cae
from plantbench.models.oneclass.algorithm import networks as oneclass
from plantbench.models.vgg16_paper.algorithm import head
from plantbench.models.vgg16_paper.algorithm.backbone import Backbone
from plantbench.plumbing.checkpoint import NO_CHECKPOINT

RNG = np.random.default_rng(0)
IMAGES = RNG.integers(256, size=(45, 4, 4, 3), dtype=np.uint8)
LARGER, LABELS = IMAGES.repeat(2, 1).repeat(2, 2), RNG.integers(2, size=45)


def classifier(dropout=0):
    model = keras.Sequential([keras.Input((4, 4, 3)), layers.Flatten(), layers.Dense(8, "tanh")])
    model.add(layers.Dropout(dropout))
    model.add(layers.Dense(2, "softmax"))
    loss, metric = "sparse_categorical_crossentropy", "sparse_categorical_accuracy"
    model.compile(keras.optimizers.Adam(0.01), loss, metrics=[metric], jit_compile=True)
    return model


def decoder():
    last = layers.Conv2D(3, 1, activation="sigmoid")
    model = keras.Sequential([keras.Input((4, 4, 3)), UpsampledConv(4), OnePassNorm(), last])
    model.compile(keras.optimizers.SGD(0.1), "mse", metrics=["mae"], jit_compile=True)
    return model


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(training, "gpu_available", lambda: True)


@pytest.mark.parametrize(("build", "targets"), [(classifier, LABELS), (decoder, LARGER)])
def test_they_train_like_the_plain_loop(monkeypatch, build, targets):
    """Over two pools, each of more steps than a call takes, and with a smaller last batch."""
    monkeypatch.setattr(compiled_epochs, "MOST_STEPS", 2)

    def pools(epoch):
        for part in (slice(26), slice(26, None)):
            yield from shuffled(IMAGES[part], targets[part], 7, 0, epoch)

    def fit(on_gpu):
        monkeypatch.setattr(training, "gpu_available", lambda: on_gpu)
        model = training.built(build, (), 0)
        held = shuffled(IMAGES[:14], targets[:14], 7, 0, 0)
        stopping = training.EarlyStopping(lambda: training.mean_scores(model, held, False), 9)
        history = training.train(model, pools, 3, NO_CHECKPOINT, stopping, anneal=True)
        assert (model.train_function is None) == on_gpu
        return history, training.flat_weights(model)

    for plain, compiled in zip(fit(False), fit(True), strict=True):
        np.testing.assert_allclose(compiled, plain, rtol=1e-3, atol=1e-4)


def dense_layer():
    """As in DenseNet, on images large enough that it recomputes."""
    images = keras.Input((16, 16, 3))
    inner = Recomputed([OnePassNorm(), layers.ReLU(), layers.Conv2D(4, 1, use_bias=False)])
    pooled = layers.GlobalAveragePooling2D()(layers.Concatenate()([images, inner(images)]))
    model = keras.Model(images, layers.Dense(1, "sigmoid")(pooled))
    model.compile(keras.optimizers.Adam(0.01), "binary_crossentropy", metrics=["mse"])
    return model


def without_dropout(*architecture):
    """XLA draws other random numbers from a seed than TensorFlow does."""
    model = head.build(*architecture)
    model.layers[-2].rate = 0
    return model


NARROW = Backbone(Weights.of("vgg16", "random"), 1 / 32, 32)


@pytest.mark.backends
@pytest.mark.parametrize(
    ("build", "architecture"),
    [
        (without_dropout, (NARROW, 2, 1e-3)),
        (cae.build, (NARROW, 3, 1 / 32, 1e-4)),
        (oneclass.autoencoder, (16,)),
        (oneclass.siamese, (32, False)),
        (dense_layer, ()),
    ],
)
def test_the_papers_networks_train_like_the_plain_loop(monkeypatch, build, architecture):
    def losses(on_gpu):
        monkeypatch.setattr(training, "gpu_available", lambda: on_gpu)
        model, rng = training.built(build, architecture, 0), np.random.default_rng(0)
        model.jit_compile = on_gpu or model.jit_compile
        inputs = rng.random((16, *model.input_shape[1:]), "float32")
        targets = rng.random((16, *model.output_shape[1:]), "float32").round()
        targets = targets[:, 0].astype(int) if build is without_dropout else targets
        return training.train(model, partial(shuffled, inputs, targets, 8, 0), 4, NO_CHECKPOINT)[
            :, 0
        ]

    plain, compiled = losses(False), losses(True)
    learned = plain[0] - plain[-1]
    assert learned > 0
    np.testing.assert_allclose(compiled, plain, atol=0.05 * learned)


def test_reused_and_resumed_models_train_exactly_like_new_ones(as_on_a_gpu):
    def fit(seed, checkpoint=NO_CHECKPOINT):
        with training.initialised(classifier, (0.5,), seed) as model:
            pools = partial(shuffled, IMAGES, LABELS, 9, seed)
            training.train(model, pools, 4, checkpoint, anneal=True)
            return training.flat_weights(model)

    new, checkpoint = fit(0), Interrupting(after=2)
    with pytest.raises(Interrupted):
        fit(0, checkpoint)
    assert not np.array_equal(fit(1), new)
    np.testing.assert_array_equal(fit(0, checkpoint), new)
    np.testing.assert_array_equal(fit(0), new)


def test_an_epoch_is_one_call_and_the_examples_are_sent_once(as_on_a_gpu):
    model = training.built(classifier, (), 0)
    pools = partial(shuffled, IMAGES, LABELS, 5, 0)
    training.train(model, pools, 1, NO_CHECKPOINT)
    epochs, calls = CompiledEpochs.of(model, True), []
    program = epochs._program
    epochs._program = lambda *arguments: calls.append(arguments) or program(*arguments)
    training.train(model, pools, 3, NO_CHECKPOINT)
    assert [int(steps) for *_, steps in calls] == [9, 9, 9]
    assert len({id(inputs) for inputs, *_ in calls}) == 1


def test_the_card_keeps_no_examples_that_the_host_has_let_go(as_on_a_gpu):
    model, images = training.built(classifier, (), 0), IMAGES.copy()
    training.mean_scores(model, shuffled(images, LABELS, 45, 0, 0), True)
    resident = CompiledEpochs.of(model, True)._inputs
    assert len(resident._tensor) == 64
    del images
    assert resident._tensor is None


def test_a_model_that_cannot_be_compiled_takes_the_plain_loop(as_on_a_gpu):
    model = training.built(classifier, (), 0)
    model.jit_compile = False
    training.train(model, partial(shuffled, IMAGES, LABELS, 45, 0), 1, NO_CHECKPOINT)
    assert model.train_function is not None
