import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plantbench.r import bridge
from plantbench.stats import svm
from plantbench.stats.tuning import maximise, tune_svm


def blobs(seed, classes, n=90):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(n) % classes * 3 + 1
    return rng.normal(size=(n, 3)) * [1, 10, 100] + np.outer(labels, [0.4, 2, 0]), labels


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.integers(0, 999),
    st.integers(2, 4),
    st.floats(1e-5, 0.5),
    st.floats(1e-3, 0.6),
    st.booleans(),
)
def test_decisions_and_labels_are_e1071s(live_r, seed, classes, gamma, nu, constant_column):
    x, labels = blobs(seed, classes)
    if constant_column:
        x[:, 2] = 5
    ours, theirs = (
        engine.predict(x[:70], labels[:70], x[70:], gamma, nu) for engine in (svm, bridge)
    )
    np.testing.assert_allclose(ours.decisions, theirs.decisions, atol=1e-6, rtol=0)
    np.testing.assert_array_equal(ours.labels, theirs.labels)


@pytest.mark.parametrize("engine", [svm, bridge])
def test_an_infeasible_nu_is_degenerate(engine, request):
    if engine is bridge:
        request.getfixturevalue("live_r")
    x = blobs(0, 2)[0]
    with pytest.raises(svm.Degenerate):
        engine.predict(x, np.arange(90) < 5, x, 0.1, 0.5)


def test_probabilities_follow_their_classes():
    x, labels = blobs(0, 3, n=300)
    fitted = svm.predict(x[:200], labels[:200], x[200:], 0.1, 0.6, probability_seed=0)
    np.testing.assert_allclose(fitted.probability.sum(1), 1)
    assert np.mean(fitted.classes[fitted.probability.argmax(1)] == fitted.labels) > 0.9


def test_guided_trials_beat_as_many_random_ones():
    def score(point):
        return np.nan if point[0] > 0.9 else -np.sum((point - [0.3, 0.7]) ** 2)

    guided, random = (
        [np.nanmax(maximise(score, *t, seed)[1]) for seed in range(5)] for t in [(10, 10), (20, 0)]
    )
    assert np.mean(guided) > np.mean(random) / 4


def test_tuning_stays_feasible_with_a_rare_class():
    x, labels = blobs(0, 2)[0], np.arange(90) % 30 == 0
    held_out = [np.arange(90) // 30 == each for each in range(3)]
    for published in (True, False):
        tried = tune_svm(svm.predict, x, labels, held_out, published, (5, 2), 0)
        fitted = labels if published else labels[svm.with_rare_repeated(labels)]
        assert max(nu for _, nu in tried) < svm.largest_nu(fitted)


@pytest.mark.parametrize("as_published", [False, True])
def test_tuning_cares_for_a_rare_class_except_as_published(as_published):
    """A wide kernel knows nothing, and names the common class. A narrow one errs on some."""
    labels = (np.arange(200) % 10 == 0).astype(int)
    middle = 0.25 if as_published else 0.5

    def predict(_, __, test, gamma, nu):
        rows = test[:, 0].astype(int)
        found = (labels[rows] | (rows % 5 == 1)) * (gamma > middle)
        return svm.Prediction(np.arange(2), found, 1 - 2.0 * found[:, None], None)

    halves = [np.arange(200) < 100, np.arange(200) >= 100]
    tried = tune_svm(predict, np.arange(200.0)[:, None], labels, halves, as_published, (12, 0), 0)
    assert (tried[0][0] > middle) != as_published
