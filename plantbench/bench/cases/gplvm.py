"""The GP-LVM against GPy."""

from functools import cache
from typing import Any

import numpy as np

from plantbench.bench.case import Case, Implementation, Trial, Work, close

Q, M, PIXELS, FITTED = 8, 25, 1024, 150


def _images(count: int, seed: int = 0) -> np.ndarray:
    """Standardised pixels that depend smoothly on a few factors of falling weight."""
    mixing = np.random.default_rng(0).normal(size=(24, PIXELS))
    rng = np.random.default_rng(seed + 1)
    Y = np.tanh(rng.normal(size=(count, 24)) / np.arange(1, 25) @ mixing) + rng.normal(
        0, 0.2, (count, PIXELS)
    )
    return (Y - Y.mean(0)) / Y.std(0)


def _fit_on(device: str) -> Implementation:
    def prepare(trial: Trial) -> Work:
        from plantbench import BayesianGPLVM

        Y = _images(trial.size)
        return lambda: BayesianGPLVM(Q, M, device=device, random_state=0).fit(Y)

    return Implementation(prepare, device=device)


def _fit_gpy(trial: Trial) -> Work:
    from plantbench.models.gplvm.algorithm.gpy import default_model

    Y = _images(trial.size)
    default_model(Y, Q, M, 0).optimize(max_iters=2)

    def work() -> float:
        (model := default_model(Y, Q, M, 0)).optimize()
        return model.log_likelihood().item()

    return work


def _as_high(ours: Any, their_bound: float) -> bool:
    """As GPy evaluates our parameters."""
    return ours.to_gpy().log_likelihood().item() >= their_bound - 1e-3 * abs(their_bound)


@cache
def _fitted() -> Any:
    from plantbench import BayesianGPLVM

    return BayesianGPLVM(Q, M, device="cpu", random_state=0).fit(_images(FITTED))


def _transform(trial: Trial) -> Work:
    model, Y = _fitted(), _images(trial.size, 1)
    return lambda: model.transform(Y)


def _transform_gpy(trial: Trial) -> Work:
    model, Y = _fitted().to_gpy(), _images(trial.size, 1)
    model.infer_newX(Y[:1], optimize=False)
    return lambda: np.array(model.infer_newX(Y)[0].mean)


def _codes(trial: Trial) -> np.ndarray:
    return np.random.default_rng(0).choice(_fitted().embedding_, trial.size)


def _maps(trial: Trial) -> Work:
    from plantbench.explain.latent import variance_maps

    model, codes = _fitted(), _codes(trial)
    return lambda: variance_maps(codes, lambda sweep: model.decoded_variance(sweep)[:, None])


def _maps_gpy(trial: Trial) -> Work:
    from plantbench.explain.latent import variance_maps

    model, codes = _fitted().to_gpy(), _codes(trial)
    return lambda: variance_maps(codes, lambda sweep: model.predict(sweep)[0].var(0)[:, None])


CASES = [
    Case(
        "gplvm.fit",
        f"{Q} dimensions and {M} points on {PIXELS} pixels, to a "
        "bound as high as GPy's default fit",
        "images",
        (60, 200),
        {"plantbench": _fit_on("cpu"), "plantbench_gpu": _fit_on("gpu")},
        {"gpy": Implementation(_fit_gpy, warm_up=False)},
        _as_high,
        floor=10,
        goal=30,
    ),
    Case(
        "gplvm.transform",
        "Embedding new images in that model",
        "images",
        (20, 200),
        {"plantbench": Implementation(_transform)},
        {"gpy": Implementation(_transform_gpy, warm_up=False)},
        close(0.02),
    ),
    Case(
        "gplvm.maps",
        "Each latent dimension's variance map",
        "images",
        (200, 2000),
        {"plantbench": Implementation(_maps)},
        {"gpy": Implementation(_maps_gpy)},
    ),
]
