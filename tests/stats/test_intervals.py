"""Intervals and comparisons against a known truth. bench/intervals.py has the designs."""

from dataclasses import replace

import numpy as np
import pytest
from intervals import DESIGNS, mean_of, simulated
from scipy.stats import binomtest

import plantbench as pb
from plantbench.stats.outcomes import Outcomes, difference, optimism


@pytest.mark.parametrize("design", DESIGNS)
def test_each_design_is_in_its_range(design):
    trial, (least, most) = DESIGNS[design]
    assert least <= mean_of(trial, 60 if "a class of 5%" in design else 300) <= most


@pytest.mark.parametrize("truth", [0, 0.3, 0.95, 1])
def test_independent_images_get_clopper_and_pearsons_interval(truth):
    score = simulated(np.random.default_rng(0), [1] * 400, truth).score
    exact = binomtest(round(400 * score.value), 400).proportion_ci()
    assert score.bounds() == pytest.approx(exact, abs=2e-4)


def test_neither_repeats_nor_copies_narrow_an_interval():
    once = simulated(np.random.default_rng(0), [1] * 60, 0.85, folds=5)
    again = replace(once, fold=once.fold.repeat(10, 0), predicted=once.predicted.repeat(10, 0))
    assert again.score == pytest.approx(once.score)
    arrays = once.label, once.group, once.fold, once.predicted
    copied = Outcomes(*(each.repeat(8, -1) for each in arrays), balanced=False)
    assert np.ptp(copied.score.bounds()) >= np.ptp(once.score.bounds())


def test_one_fold_that_failed_to_train_widens_the_interval():
    label, fold = np.arange(1000) % 2, np.arange(1000)[None] // 200
    widths = []
    for wrong in (np.arange(1000) < 100, np.arange(1000) % 20 < 2):
        outcomes = Outcomes(label, np.arange(1000), fold, (label ^ wrong)[None], True)
        widths.append(np.ptp(outcomes.score.bounds()))
    assert widths[0] > 5 * widths[1]


def test_a_rare_class_counts_as_much_and_is_as_unsure_as_its_few_images():
    label = np.repeat([0, 1], [300, 20])
    always_common = Outcomes(label, np.arange(320), np.zeros((1, 320), int), 0 * label[None], True)
    assert (always_common.score.value, always_common.chance) == pytest.approx((0.5, 0.5))
    assert replace(always_common, predicted=label[None]).score.bounds()[0] < 0.96


def test_single_images_on_one_test_set_give_the_plain_mcnemar_test():
    rng = np.random.default_rng(0)
    a, b = (simulated(rng, [1] * 200, truth) for truth in (0.9, 0.8))
    plain = pb.mcnemar_test(a.label, a.predicted[0], b.predicted[0]).pvalue
    assert difference(a, b).p == pytest.approx(plain)
    assert pb.mcnemar_test(a.label, a.predicted[0], b.predicted[0], a.group).pvalue == plain
    assert (difference(a, a).p, difference(a, a).margin > 0) == (1, True)


def test_a_clear_winner_is_not_marked_down():
    rng = np.random.default_rng(0)
    assert optimism([simulated(rng, [1] * 200, truth) for truth in (0.95, 0.6, 0.6)]) == 0
