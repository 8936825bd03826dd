from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

import plantbench as pb
from plantbench.devices import gpu_available
from plantbench.explain import saliency, saliency_cpu


@pytest.fixture(scope="module")
def noise():
    """400 tests of independent noise, each with shuffles of its own."""
    maps = np.random.default_rng(0).exponential(size=(400, 24, 24))
    tests = [pb.saliency_test(each, 1999, seed) for seed, each in enumerate(maps)]
    return saliency.SaliencyTest(*np.swapaxes(tests, 0, 1))


@pytest.mark.parametrize("alpha", [0.001, 0.005, 0.05, 0.5])
def test_about_alpha_of_noise_pixels_pass(noise, alpha):
    rates = (noise.p <= alpha).mean(axis=(1, 2))
    assert abs(rates.mean() - alpha) < 3.5 * rates.std() / 20


def test_adjusted_p_holds_the_family_wise_rate(noise):
    rate = (noise.p_adjusted <= 0.05).any(axis=(1, 2)).mean()
    assert abs(rate - 0.05) < 2.5 * np.sqrt(0.05 * 0.95 / 400)
    assert (noise.p_adjusted >= noise.p).all()


@pytest.mark.parametrize("value", [0, 0.1, -3e300])
def test_a_constant_map_has_no_significant_pixel(value):
    assert (np.array(pb.saliency_test(np.full((16, 16), value))) == 1).all()


def test_a_blob_is_found_and_p_is_never_zero():
    saliency_map = np.random.default_rng(0).random((32, 32))
    saliency_map[10:16, 10:16] += 3
    test = pb.saliency_test(saliency_map)
    assert test.p[12, 12] == test.p_adjusted[12, 12] == 1 / 10_001
    assert (test.p_adjusted[20:] > 0.05).all()


def test_p_is_that_of_all_permutations_ties_included_and_no_noisier_than_separate_shuffles():
    values = np.array([0, 1, 2, 2, 0, 0, 1, 3, 0])
    null = saliency.smooth(values[np.array(list(permutations(range(9))))].reshape(-1, 3, 3))
    exact = (null >= null[0]).mean(0)
    estimates = np.array(
        [pb.saliency_test(values.reshape(3, 3), 2000, seed).p for seed in range(300)]
    )
    deviation = np.sqrt(exact * (1 - exact) / 2000)
    assert (np.abs(estimates.mean(0) - exact) < 4 * deviation / np.sqrt(300) + 1 / 2000).all()
    np.testing.assert_allclose(estimates.std(0), deviation, rtol=0.15)


def test_shuffles_are_uniform():
    _, counts = np.unique(
        saliency_cpu.shuffles(np.random.default_rng(0), 60_000, 5), axis=0, return_counts=True
    )
    assert len(counts) == 120
    assert chisquare(counts).pvalue > 0.001


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(3, 20), st.integers(3, 20), st.sampled_from([2, 2**23]))
def test_the_compiled_kernel_equals_the_gpus_array_code(height, width, levels):
    rng = np.random.default_rng(height * width)
    copies = rng.integers(levels, size=(height * width, 16), dtype=np.int32)
    observed = np.ascontiguousarray(saliency.smooth(copies[:, 0].reshape(1, height, width))[0])
    arguments = copies, saliency_cpu.shuffles(rng, 7, height * width), observed
    for ours, plain in zip(
        saliency_cpu.tally(*arguments), saliency.tally_with_arrays(*arguments), strict=True
    ):
        np.testing.assert_array_equal(ours, plain)


def test_a_maps_result_does_not_depend_on_its_batch():
    maps = np.random.default_rng(0).normal(size=(3, 9, 14)) * [[[1]], [[1e-30]], [[1e30]]]
    np.testing.assert_array_equal(
        pb.saliency_test(maps, 333).p[1], pb.saliency_test(maps[1], 333).p
    )


@pytest.mark.parametrize("maps", [np.zeros(9), np.zeros((2, 9)), np.full((5, 5), np.nan)])
def test_bad_maps_are_refused(maps):
    with pytest.raises(pb.InputError, match="maps must be"):
        pb.saliency_test(maps)


@pytest.mark.skipif(not gpu_available(), reason="no GPU")
def test_the_gpu_gives_exactly_the_cpus_result():
    maps = np.random.default_rng(0).normal(size=(5, 57, 57))
    np.testing.assert_array_equal(*(pb.saliency_test(maps, device=d) for d in ("cpu", "gpu")))


@pytest.mark.skipif(gpu_available(), reason="there is a GPU")
def test_a_missing_gpu_is_not_replaced_by_the_cpu():
    with pytest.raises(pb.InputError, match="GPU"):
        pb.saliency_test(np.eye(4), device="gpu")
