import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score, top_k_accuracy_score

from plantbench.stats import metrics
from plantbench.stats.comparison import mean_over_groups
from plantbench.stats.shortcut import permutation_test


def test_ranks_and_auroc_are_scikit_learns():
    rng = np.random.default_rng(0)
    probability, truth = rng.dirichlet(np.ones(8), 200), rng.integers(8, size=200)
    ranks = metrics.ranks(truth, probability.argmax(1), probability)
    assert [np.mean(ranks <= k) for k in (1, 3, 5)] == [
        top_k_accuracy_score(truth, probability, k=k) for k in (1, 3, 5)
    ]
    score = probability[:, 0].round(1)
    assert metrics.auroc(truth < 2, score) == pytest.approx(roc_auc_score(truth < 2, score))


def test_a_class_with_no_probability_is_a_miss_at_any_rank():
    assert metrics.ranks(np.array([2]), np.array([0]), np.array([[0.9, 0.1, 0]])) == np.inf


def test_the_official_score_averages_pictures_then_plants_then_authors():
    right = np.array([1, 0, 0, 0, 1, 1])
    plant = np.array([*"aaaabc"])
    author = np.array([*"xxxxxy"])
    assert metrics.official_score(right, plant, author) == ((1 / 4 + 1) / 2 + 1) / 2


def test_copies_of_an_image_do_not_narrow_its_interval():
    values = np.random.default_rng(0).normal(0.3, 1, 20)
    copied = mean_over_groups(values.repeat(5), np.arange(20).repeat(5))
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    assert copied.margin == pytest.approx((high - low) / 2)


def test_the_shortcut_test_holds_its_level_when_groups_share_background_and_label():
    def p(seed, signal):
        rng, group = np.random.default_rng(seed), np.arange(96) // 4
        label = group % 2
        x = rng.normal(size=(24, 5))[group] + rng.normal(0, 0.1, (96, 5)) + signal * label[:, None]
        return permutation_test(x, label, group, 99, seed).p

    null = np.array([p(seed, 0) for seed in range(300)])
    for alpha in (0.01, 0.1):
        assert np.mean(null <= alpha) <= alpha + 2.5 * np.sqrt(alpha * (1 - alpha) / 300)
    assert all(p(seed, 2.5) == 0.01 for seed in range(5))
