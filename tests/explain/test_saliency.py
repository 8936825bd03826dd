import sys
from collections import namedtuple
from importlib import import_module
from itertools import permutations, product
from runpy import run_module
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

import plantbench as pb
from plantbench.explain import saliency, saliency_cpu
from plantbench.plumbing.devices import array_library, gpu_available, to_host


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
    keys = np.random.default_rng(0).bit_generator.random_raw(60_000)
    _, counts = np.unique(saliency_cpu.shuffles(keys, 5), axis=0, return_counts=True)
    assert len(counts) == 120
    assert chisquare(counts).pvalue > 0.001


@pytest.fixture(scope="module", params=["cpu", "gpu", "gpu's code in Python"])
def kernels(request):
    """A module of inner loops, and the array library that it takes."""
    if request.param == "cpu":
        return saliency_cpu, np
    if request.param != "gpu":
        return interpreted_gpu_kernels(), np
    if not gpu_available():
        pytest.skip("no GPU")
    return import_module("plantbench.explain.saliency_gpu"), array_library("gpu")


def interpreted_gpu_kernels():
    """No thread waits for another, so Python can run them in turn."""

    def kernel(function):
        def launch(grid, block, arguments):
            for place, thread in product(*(np.ndindex(*(*n, 1, 1)[:3]) for n in (grid, block))):
                jit.blockIdx, jit.threadIdx = Index(*place), Index(*thread)
                with np.errstate(over="ignore"):
                    function(*arguments)

        return launch

    Index = namedtuple("Index", "x y z")
    jit = SimpleNamespace(atomic_add=np.add.at, atomic_max=np.maximum.at)
    jit.rawkernel = lambda device=False: (lambda function: function) if device else kernel
    with patch.dict(sys.modules, cupy=np, cupyx=SimpleNamespace(jit=jit)):
        return SimpleNamespace(**run_module("plantbench.explain.saliency_gpu"))


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.integers(3, 20), st.integers(3, 20), st.sampled_from([2, 2**23]), st.integers(33, 48))
def test_the_inner_loops_equal_plain_array_code(kernels, height, width, levels, cells):
    (module, xp), rng = kernels, np.random.default_rng(height * width)
    keys = rng.bit_generator.random_raw(3)
    shuffles = to_host(module.shuffles(keys, height * width))
    np.testing.assert_array_equal(shuffles, saliency_cpu.shuffles(keys, height * width))

    copies = rng.integers(levels, size=(2, height * width, 16), dtype=np.int32)
    null = saliency.smooth(np.moveaxis(copies[:, shuffles], 1, 2).reshape(2, height, width, 48))
    observed, edges = null[..., 0].copy(), map(saliency._mirrored, (height, width))
    counts, maxima = module.tally(*map(xp.asarray, (copies, shuffles, *edges, observed)), cells)
    null = null[..., :cells]
    np.testing.assert_array_equal(to_host(counts), (null >= observed[..., None]).sum(-1))
    np.testing.assert_array_equal(to_host(maxima).reshape(2, 48)[:, :cells], null.max((1, 2)))


def test_the_size_of_the_blocks_changes_nothing(monkeypatch):
    maps = np.random.default_rng(0).normal(size=(5, 12, 13))
    whole = pb.saliency_test(maps, 333, device="cpu")
    monkeypatch.setattr(saliency_cpu, "SHUFFLED_PIXELS", 1000)
    monkeypatch.setattr(saliency_cpu, "MAP_PIXELS", 400)
    np.testing.assert_array_equal(pb.saliency_test(maps, 333, device="cpu"), whole)


def test_a_maps_result_does_not_depend_on_its_batch():
    maps = np.random.default_rng(0).normal(size=(3, 9, 14)) * [[[1]], [[1e-30]], [[1e30]]]
    np.testing.assert_array_equal(
        pb.saliency_test(maps, 333).p[1], pb.saliency_test(maps[1], 333).p
    )


@pytest.mark.parametrize(
    "maps", [np.zeros(9), np.zeros((0, 5, 5)), np.zeros((2, 9)), np.full((5, 5), np.nan)]
)
def test_bad_maps_are_refused(maps):
    with pytest.raises(pb.InputError, match="maps must be"):
        pb.saliency_test(maps)


@pytest.mark.skipif(not gpu_available(), reason="no GPU")
@pytest.mark.parametrize("shape", [(5, 57, 57), (3, 3), (1, 300, 401), (1100, 64, 64)])
def test_the_gpu_gives_exactly_the_cpus_result(shape):
    maps = np.random.default_rng(0).normal(size=shape)
    np.testing.assert_array_equal(*(pb.saliency_test(maps, device=d) for d in ("cpu", "gpu")))


@pytest.mark.skipif(gpu_available(), reason="there is a GPU")
def test_a_missing_gpu_is_not_replaced_by_the_cpu():
    with pytest.raises(pb.InputError, match="GPU"):
        pb.saliency_test(np.eye(4), device="gpu")
