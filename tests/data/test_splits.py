import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from plantbench.data.splits import grouped_folds, held_out, shuffled_folds


@settings(derandomize=True, deadline=None)
@given(st.integers(2, 6), st.integers(0, 30), st.integers(2, 5), st.integers(0, 2**20))
def test_groups_stay_whole_and_no_fold_is_empty(folds, spare_groups, classes, seed):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(folds + spare_groups), rng.integers(1, 9, folds + spare_groups))
    fold = grouped_folds(rng.integers(classes, size=len(groups)), groups, folds, seed)
    assert set(fold) == set(range(folds))
    assert all(len(set(fold[groups == group])) == 1 for group in groups)


def test_folds_are_stratified_and_repeats_differ():
    rng = np.random.default_rng(0)
    groups, labels = rng.integers(64, size=700), rng.random(700) < 0.25
    first, second = (grouped_folds(labels, groups, 5, seed) for seed in (0, 1))
    assert np.ptp(np.bincount(first, labels) / np.bincount(first)) < 0.06
    assert adjusted_rand_score(first, second) < 0.2


def test_shuffled_folds_are_even():
    assert sorted(np.bincount(shuffled_folds(329, 5, 0))) == [65, 66, 66, 66, 66]


@given(st.integers(0, 2**31), st.booleans())
@settings(deadline=None, derandomize=True, max_examples=50)
def test_a_held_out_part_has_whole_groups_and_leaves_half_of_each_class(seed, mixed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(30, size=150)
    labels = rng.integers(4, size=150) if mixed else groups % 4
    held = held_out(labels, groups, 0.25, seed)
    assert not set(groups[held]) & set(groups[~held])
    assert all(0 < held[labels == each].mean() <= 0.5 for each in range(4))


def test_a_class_of_one_plant_is_validated_on_other_scans_and_moves_no_other_class():
    labels, groups = np.repeat([0, 1], [20, 2]), np.r_[np.arange(20) // 2, 99, 99]
    assert not held_out(labels, groups, 0.2, 0)[20:].any()
    held = held_out(labels, groups, 0.2, 0, split_lone=True)
    assert held[20:].sum() == 1
    np.testing.assert_array_equal(held[:20], held_out(labels[:20], groups[:20], 0.2, 0))
