import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from support import Interrupted, Interrupting

import plantbench as pb
from plantbench.explain.latent import variance_maps
from plantbench.models.gplvm.algorithm import estimator, gpy
from plantbench.models.gplvm.algorithm.bound import Observations, Parameters, bound, fragility
from plantbench.models.gplvm.algorithm.lbfgs import Ascent
from plantbench.plumbing.devices import gpu_available


def random_problem(n, q, m, d, seed, shared=False):
    rng = np.random.default_rng(seed)
    p = Parameters(
        mean=rng.normal(size=(n, q)),
        inducing=rng.normal(size=(m, q)) / 4 + np.linspace(-m, m, m)[:, None] / 2,
        variance=rng.uniform(0.01, 1, (1 if shared else n, q)),
        lengthscale=rng.uniform(0.7, 1.5, q),
        signal=np.float64(rng.uniform(0.5, 3)),
        noise=np.float64(rng.uniform(0.05, 1)),
    )
    return p, rng.normal(size=(n, d))


@pytest.fixture(scope="module")
def curved():
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(120, 2))
    Y = np.sin(latent @ rng.normal(size=(2, 25)) * 0.7) + rng.normal(0, 0.1, (120, 25))
    return scale(Y), latent


@pytest.fixture(scope="module")
def model(curved):
    return pb.BayesianGPLVM(4, 15, random_state=0).fit(curved[0][:100])


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.integers(5, 40),
    st.integers(1, 5),
    st.integers(2, 6),
    st.integers(1, 50),
    st.integers(0, 999),
    st.booleans(),
)
def test_bound_and_gradients_are_gpys(n, q, m, d, seed, shared):
    p, Y = random_problem(n, q, m, d, seed, shared)
    (value, gradient), theirs = bound(p, Observations(Y)), gpy.to_gpy(p, Y)
    assert value == pytest.approx(theirs.log_likelihood().item(), rel=1e-8)
    expected = gpy.gpy_gradient(theirs)
    if shared:
        expected = expected._replace(variance=expected.variance.sum(0))
    for ours, reference in zip(gradient, expected, strict=True):
        assert np.abs(ours - reference).max() <= 1e-6 * np.abs(reference).max()


def test_the_gradient_of_the_rounding_charge():
    p, Y = random_problem(10, 2, 4, 3, 0)
    data, step = Observations(Y), 1e-6
    value, gradient = fragility(p, data)
    for field in ("inducing", "lengthscale", "signal", "noise"):
        old = getattr(p, field)
        direction = np.random.default_rng(0).normal(size=old.shape)
        moved = old + step * direction if field == "inducing" else old * np.exp(step * direction)
        slope = (fragility(p._replace(**{field: moved}), data)[0] - value) / step
        assert slope / np.sum(getattr(gradient, field) * direction) == pytest.approx(1, abs=1e-4)


def test_the_fit_is_as_good_as_gpys_and_gpy_agrees(curved, model):
    theirs = pb.BayesianGPLVM(4, 15, fitter="gpy", max_iter=1000, random_state=0).fit(
        curved[0][:100]
    )
    assert model.bound_ >= theirs.bound_ - 1e-3 * abs(theirs.bound_)
    assert model.to_gpy().log_likelihood().item() == pytest.approx(model.bound_, rel=1e-6)


def test_relevance_finds_the_two_true_dimensions(model):
    assert model.relevance_[:2].min() > 3 * model.relevance_[2:].max()


def test_new_samples_are_embedded_and_decoded(curved, model):
    Y, before = curved[0], model.embedding_.copy()
    assert np.mean((model.inverse_transform(model.transform(Y[100:])) - Y[100:]) ** 2) < 0.15
    np.testing.assert_allclose(model.transform(Y[:100])[:, :2], before[:, :2], atol=0.02)
    np.testing.assert_allclose(model.transform(Y[100:101]), model.transform(Y[100:])[:1], atol=0.02)
    np.testing.assert_array_equal(model.embedding_, before)


def test_variance_maps_equal_decoding_every_sample(model):
    maps = variance_maps(model.embedding_, lambda codes: model.decoded_variance(codes)[:, None])
    sweep = np.tile(model.embedding_.mean(0), (100, 1))
    sweep[:, 1] = model.embedding_[:, 1]
    np.testing.assert_allclose(maps[1], model.to_gpy().predict(sweep)[0].var(0), rtol=1e-4)


def test_it_works_in_a_pipeline(curved):
    Y, label = curved[0], curved[1][:, 0] > 0
    pipeline = make_pipeline(
        StandardScaler(), pb.BayesianGPLVM(2, 12, random_state=0), LogisticRegression()
    )
    assert clone(pipeline).fit(Y[:80], label[:80]).score(Y[80:], label[80:]) > 0.85


@pytest.mark.parametrize("from_the_end", [40, 1])  # with shared variances, and with free ones
def test_an_interrupted_fit_ends_exactly_where_a_whole_one_does(curved, model, from_the_end):
    checkpoint = Interrupting(after=model.n_iter_ - from_the_end)
    with pytest.raises(Interrupted):
        clone(model).fit(curved[0][:100], checkpoint=checkpoint)
    resumed = clone(model).fit(curved[0][:100], checkpoint=checkpoint)
    np.testing.assert_array_equal(resumed.embedding_, model.embedding_)
    assert checkpoint.offers == model.n_iter_


def test_the_optimiser_steps_back_from_failed_factorisations():
    failures = []

    def objective(x):
        if x[0] > 1.05:
            failures.append(x)
            raise np.linalg.LinAlgError
        return -50 * float((x - 1) @ (x - 1)), -100 * (x - 1)

    ascent = Ascent.start(objective, np.zeros(2))
    while ascent.step(objective):
        pass
    assert failures
    np.testing.assert_allclose(ascent.x, 1)


@pytest.mark.parametrize(
    "Y",
    [
        np.tile(np.random.default_rng(0).normal(size=(3, 8)), (10, 1)),  # three distinct samples
        np.outer(np.linspace(-1, 1, 30), np.arange(6.0)),  # rank one, and no noise
        np.random.default_rng(0).normal(size=(4, 30)),  # fewer samples than points or dimensions
        np.random.default_rng(0).normal(size=(30, 1)) * 1e5,
    ],
)
def test_degenerate_data_gives_a_finite_model(Y):
    model = pb.BayesianGPLVM(5, 20, max_iter=300, random_state=0).fit(Y)
    assert np.isfinite(model.bound_)
    assert np.isfinite(model.inverse_transform(model.transform(Y))).all()


def test_memory_is_far_below_n_times_m_squared():
    n, m = 8000, 60
    p, Y = random_problem(n, 5, m, 10, 0)
    tracemalloc.start()
    bound(p._replace(inducing=np.random.default_rng(0).normal(size=(m, 5))), Observations(Y))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * n * m * 8


@pytest.mark.parametrize(
    ("points", "device", "asked"), [(20, "auto", "cpu"), (20, "gpu", "gpu"), (150, "auto", "auto")]
)
def test_a_small_model_stays_on_the_cpu_unless_told(monkeypatch, points, device, asked):
    seen, Y = set(), np.random.default_rng(0).normal(size=(300, 8))
    monkeypatch.setattr(estimator, "array_library", lambda name: seen.add(name) or np)
    pb.BayesianGPLVM(2, points, max_iter=1, device=device).fit(Y).transform(Y[:1])
    assert seen == {asked}


@pytest.mark.skipif(not gpu_available(), reason="no GPU")
def test_the_gpu_fits_and_embeds_as_the_cpu_does(curved):
    cpu, gpu = (
        pb.BayesianGPLVM(4, 15, device=d, random_state=0).fit(curved[0]) for d in ("cpu", "gpu")
    )
    assert gpu.bound_ == pytest.approx(cpu.bound_, rel=1e-3)
    on_gpu = gpu.transform(curved[0])
    np.testing.assert_allclose(on_gpu, gpu.set_params(device="cpu").transform(curved[0]), atol=0.02)


@pytest.mark.parametrize("unit", [1e-12, 1e-5, 0.011, 0.11, 900, 1e9])
def test_the_fit_does_not_depend_on_the_datas_unit(unit):
    rng = np.random.default_rng(0)
    Y = np.tanh(rng.normal(size=(60, 2)) @ rng.normal(size=(2, 30)) * 0.7)
    Y += 0.05 * rng.normal(size=Y.shape)
    Y = (Y - Y.mean(0)) / Y.std(0)
    plain, scaled = (pb.BayesianGPLVM(3, 12, random_state=0).fit(Y * each) for each in (1, unit))
    again = scaled.inverse_transform(scaled.transform(Y * unit)) / unit
    assert 1 - ((again - Y) ** 2).mean() > 0.98
    assert scaled.bound_ + Y.size * np.log(unit) == pytest.approx(plain.bound_, abs=0.02 * Y.size)
