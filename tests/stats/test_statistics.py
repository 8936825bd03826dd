import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

import plantbench as pb
from plantbench.r import bridge
from plantbench.stats import comparison, selection
from plantbench.stats.metrics import scores


@settings(derandomize=True, deadline=None, max_examples=1500)
@given(
    st.integers(2, 12) | st.integers(2, 3000),
    st.sampled_from([2, 4, 10**6]),
    st.floats(0, 3),
    st.integers(0, 999),
)
def test_spearman_against_labels_is_pspearman(live_r, n, levels, strength, seed):
    rng = np.random.default_rng(seed)
    label = rng.integers(2, size=n)
    x = rng.integers(levels, size=n) + label * round(strength * levels) * rng.choice([-1, 1])
    np.testing.assert_allclose(
        pb.spearman_test(x, label), bridge.spearman_test(x, label), atol=1e-12, rtol=0
    )


def test_spearman_is_close_to_scipy():
    x, y = np.random.default_rng(0).normal(size=(2, 200))
    np.testing.assert_allclose(pb.spearman_test(x, y > 0), stats.spearmanr(x, y > 0), atol=1e-3)


def test_mcnemar_by_hand():
    truth, a, b = np.ones(30), np.arange(30) >= 2, np.arange(30) < 20  # 10 for a alone, 2 for b
    assert pb.mcnemar_test(truth, a, b) == pytest.approx((49 / 12, stats.chi2.sf(49 / 12, 1)))
    assert np.isnan(pb.mcnemar_test(truth, a, a).pvalue)


def test_holm():
    np.testing.assert_allclose(
        comparison.holm(np.array([0.04, 0.01, 0.03, 0.6])), [0.09, 0.04, 0.09, 0.6]
    )


def test_metrics_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    truth, probability = rng.choice(3, 200, p=[0.6, 0.3, 0.1]), rng.dirichlet(np.ones(3), 200)
    ours = scores(truth, predicted := probability.argmax(1), probability)
    assert ours["accuracy"] == metrics.accuracy_score(truth, predicted)
    assert ours["balanced_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(truth, predicted)
    )
    assert ours["log_loss"] == pytest.approx(metrics.log_loss(truth, probability))


def test_mutual_information_runs_from_zero_to_the_entropy():
    truth = np.array([0, 0, 0, 1])
    sure = scores(truth, truth, np.eye(2)[truth])
    guess = scores(truth, 0 * truth, np.tile([0.75, 0.25], (4, 1)))
    assert sure["mutual_information"] == pytest.approx(stats.entropy([3, 1], base=2))
    assert guess["mutual_information"] == guess["calibration_error"] == 0
    assert scores(truth, 0 * truth, np.eye(2)[0 * truth])["calibration_error"] == 0.25


def test_the_relevance_cut_ends_at_the_first_small_drop():
    assert selection.relevance_cut(np.array([1.0, 10, 4, 3.9, 7, 0.8, 0.9])).tolist() == [1, 2, 4]
    assert selection.relevance_cut(np.array([2.0])).tolist() == [0]


def test_the_first_good_enough_score_is_judged_on_the_grids_range():
    assert selection.first_good_enough([-1100, -1010, -1004, -1000], 0.95) == 2
    assert selection.first_good_enough([-5, -5], 0.95) == 0


def test_selection_sees_a_middle_class_and_keeps_the_strongest_if_none_passes():
    rng, labels = np.random.default_rng(1), np.arange(150) % 3
    features = rng.normal(size=(150, 3)) + np.outer(labels == 1, [0, 2, 0])
    assert selection.spearman_selection(features, labels, 0.01, pb.spearman_test).kept.tolist() == [
        1
    ]
    chosen = selection.spearman_selection(features[:, [0, 2]], labels, 1e-6, pb.spearman_test)
    assert chosen.none_passed
    assert chosen.kept.tolist() == [np.abs(chosen.rho).argmax()]
