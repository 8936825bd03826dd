import numpy as np
import pytest

import plantbench as pb
from plantbench.checks.planted.steps import Artefact, Reduced
from plantbench.core.view import View
from plantbench.data import artefacts, backgrounds, masks


def test_the_description_of_a_background_has_nothing_of_the_plant(leaves):
    data = pb.load_dataset(leaves)
    for image, mask in zip(data.images[::9], data.masks[::9], strict=True):
        repainted = np.where(mask[..., None] > 0, 255 - image, image)
        np.testing.assert_array_equal(
            *(backgrounds.seen(each, mask > 0) for each in (image, repainted))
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
        marked = artefacts.painted(image, kind, artefacts.region(kind, mask > 0, seed))
        changed = (marked != image).any(-1)
        assert changed.sum() >= 100
        assert not changed[mask > 0].any()


def test_only_a_mask_with_two_levels_has_lesions():
    assert masks.lesions(np.array([0, 1, 2, 2])).tolist() == [False, False, True, True]
    assert not masks.lesions(np.array([0, 255])).any()
    assert not masks.lesions(np.array([0, 40, 200, 255])).any()


@pytest.mark.parametrize(("name", "least"), [("coffee", 0.97), ("wheat", 0.55)])
def test_automatic_masks_match_real_ones(real_data, name, least):
    data = pb.load_dataset(real_data / name)
    masked = [i for i, sample in enumerate(data.samples) if sample.mask]
    masked = masked[1 :: len(masked) // 20]
    found = zip(pb.find_plant([data.images[i] for i in masked]), masked, strict=True)
    overlaps = [0 if own is None else masks.overlap(own, data.masks[i] > 0) for own, i in found]
    assert np.mean(overlaps) > least


def test_a_label_is_not_the_plant_and_a_close_up_or_a_blank_has_no_mask(real_data):
    leaf = pb.load_dataset(real_data / "coffee").images[0]
    labelled = leaf.copy()
    labelled[:24, :28] = (200, 220, 40)
    with_label, *others = pb.find_plant([labelled, leaf[40:88, 100:148], np.full_like(leaf, 200)])
    assert (with_label[:20, :24].any(), with_label[64, 128], others) == (False, True, [None, None])
    with pytest.raises(pb.InputError, match="list of uint8 RGB"):
        pb.find_plant(leaf)


def test_a_shared_vignette_does_not_show_the_plants_size():
    y, x = np.indices((96, 96)) - 48
    backdrop = np.uint8(230 - (x**2 + y**2) / 40)[..., None].repeat(3, -1)
    seen = np.array([backgrounds.seen(backdrop, x**2 + y**2 < r**2) for r in (15, 35) * 4])
    rng, common = np.random.default_rng(0), backgrounds.Common.of(seen)
    assert np.ptp([backgrounds.describe(each, rng) for each in seen], axis=0).max() > 20
    assert (
        np.ptp(
            [backgrounds.describe(common.removed_from(each), rng) for each in seen], axis=0
        ).max()
        < 4
    )


def test_a_large_photograph_is_reduced_whether_or_not_it_gets_the_artefact(leaves):
    data = pb.load_dataset(leaves).subset([0, 1])
    marked, plain = View.of(data).transformed(Reduced(40), Artefact("tag", [True, False], [0, 0]))
    assert marked.shape == plain.shape == (40, 40, 3)
    tagged = [(image == artefacts.TAGS["tag"]).all(-1).any() for image in (marked, plain)]
    assert tagged == [True, False]
