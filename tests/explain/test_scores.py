import numpy as np
import pytest

from plantbench.explain import scores
from plantbench.explain.occlusion import occlusion
from plantbench.explain.patterns import patterns

REGION = np.zeros((64, 64), dtype=bool)
REGION[:16, :32] = True


@pytest.mark.parametrize("score", [scores.share_inside, scores.points_inside])
def test_a_map_without_information_scores_chance_and_a_perfect_one_all(score):
    noise = np.random.default_rng(0).random((2000, 64, 64), dtype="float32")
    assert np.mean([score(heat, REGION) for heat in noise]) == pytest.approx(1 / 8, abs=0.02)
    assert [
        score(heat, REGION) for heat in (0 * noise[0], 1 + 0 * noise[0], REGION * noise[0])
    ] == [1 / 8, 1 / 8, 1]


def test_deletion_takes_the_hottest_blocks_first():
    image = np.where(REGION, 200, 50)[..., None].repeat(3, -1).astype(np.uint8)
    copies = scores.deleted(image, np.ones_like(REGION), 1.0 * REGION, np.random.default_rng(0))
    assert [np.mean(copy != image) for copy in copies] == pytest.approx(
        [0.02, 0.05, 0.1, 0.125], abs=0.001
    )


def test_occlusion_finds_what_a_classifier_reads():
    def probability(images):
        p = np.array([0.1 + 0.8 * image[:10, -10:].mean() / 255 for image in images])
        return np.c_[1 - p, p]

    image = np.zeros((60, 60, 3), np.uint8)
    image[:10, -10:] = 255
    (fall,) = occlusion(probability, [image], np.array([1]))
    assert np.unravel_index(fall.argmax(), fall.shape) == (0, 5)
    assert not fall[2:].any()


def test_maps_cluster_by_where_their_relevance_lies():
    rng, kind = np.random.default_rng(0), np.arange(120) % 4
    maps = rng.random((120, 8, 8))
    maps[range(120), 2 * kind, 2 * kind] += 30
    found = patterns(maps * rng.uniform(0.1, 10, (120, 1, 1)), 0)
    assert len(set(zip(kind, found, strict=True))) == len(set(found)) == 4
