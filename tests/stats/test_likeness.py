import numpy as np
import pytest

from plantbench.stats.likeness import Familiar, look_alikes, side_by_side


def plants(rng, count, shots=1):
    """Features that vary in a few directions, and a little in all."""
    axes = np.random.default_rng(0).normal(size=(8, 60))
    own = rng.normal(size=(count, 8)) @ axes + rng.normal(size=(count, 60))
    return np.repeat(own, shots, axis=0) + rng.normal(0, 0.2, (count * shots, 60))


@pytest.mark.parametrize(("count", "shots"), [(40, 1), (300, 1), (150, 2), (80, 5)])
def test_few_new_plants_are_strange_and_nearly_all_other_things(count, shots):
    """Second shots are in no common group here."""
    alarms = []
    for rng in map(np.random.default_rng, range(10)):
        familiar = Familiar.fit(plants(rng, count, shots), np.arange(count * shots), shots == 1)
        alarms.append(familiar.is_strange(plants(rng, 200)).mean())
        assert familiar.is_strange(rng.normal(0, 6, (100, 60))).mean() >= 0.95
    assert 0 < np.mean(alarms) <= 0.05


def test_look_alikes_keep_shots_and_groups_together_in_small_sets():
    group = np.r_[np.arange(599), 0]
    found = look_alikes(
        side_by_side([plants(np.random.default_rng(1), 200, 3)]), group, np.where(group < 570, 6, 1)
    )
    assert np.mean(np.ptp(found[:570].reshape(-1, 3), axis=1) == 0) > 0.95
    assert found[0] == found[-1]
    assert np.bincount(found).max() <= 7
    assert (found[570:-1] == group[570:-1]).all()
