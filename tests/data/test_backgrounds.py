import numpy as np
import pytest

import plantbench as pb
from plantbench.checks.planted.steps import Artefact, Reduced
from plantbench.core.view import View
from plantbench.data import backgrounds, masks


def test_the_description_of_a_background_has_nothing_of_the_plant(leaves):
    data = pb.load_dataset(leaves)
    for image, mask in zip(data.images[::9], data.masks[::9], strict=True):
        repainted = np.where(mask[..., None] > 0, 255 - image, image)
        np.testing.assert_array_equal(
            *(backgrounds.describe(each, mask > 0) for each in (image, repainted))
        )


def test_a_swap_keeps_the_plant_and_nothing_of_the_donors(leaves):
    data = pb.load_dataset(leaves)
    plant = data.masks[0] > 0
    swapped = backgrounds.pasted(
        data.images[0], plant, backgrounds.without_plant(data.images[30], data.masks[30] > 0)
    )
    inner = ~masks.widened(~plant, 0)
    np.testing.assert_allclose(swapped[inner], data.images[0][inner], atol=1)
    assert swapped[~plant].min() > 180  # paper
    assert swapped[~plant].mean() == pytest.approx(
        data.images[30][data.masks[30] == 0].mean(), abs=1
    )


@pytest.mark.parametrize("kind", ["tag", "tint"])
def test_an_artefact_leaves_the_plant_alone(leaves, kind):
    data = pb.load_dataset(leaves)
    for seed, (image, mask) in enumerate(zip(data.images[::9], data.masks[::9], strict=True)):
        marked = backgrounds.with_artefact(
            image, kind, backgrounds.artefact_region(kind, mask > 0, seed)
        )
        changed = (marked != image).any(-1)
        assert changed.sum() >= 100
        assert not changed[mask > 0].any()


def test_only_a_mask_with_two_levels_has_lesions():
    assert masks.lesions(np.array([0, 1, 2, 2])).tolist() == [False, False, True, True]
    assert not masks.lesions(np.array([0, 255])).any()
    assert not masks.lesions(np.array([0, 40, 200, 255])).any()


def test_automatic_masks_match_coffees(real_data):
    data = pb.load_dataset(real_data / "coffee")
    masked = [i for i, sample in enumerate(data.samples) if sample.mask][3::10]
    assert (
        np.mean([masks.overlap(masks.segment(data.images[i]), data.masks[i] > 0) for i in masked])
        > 0.95
    )


def test_a_large_photograph_is_reduced_whether_or_not_it_gets_the_artefact(leaves):
    data = pb.load_dataset(leaves).subset([0, 1])
    marked, plain = View.of(data).transformed(Reduced(40), Artefact("tag", [True, False], [0, 0]))
    assert marked.shape == plain.shape == (40, 40, 3)
    tagged = [(image == backgrounds.TAG_COLOUR).all(-1).any() for image in (marked, plain)]
    assert tagged == [True, False]
