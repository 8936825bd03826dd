"""Maximising the bound in two stages, in coordinates where all curvatures are alike.

All images share their variances in the first stage, which is far cheaper and, on images,
nearly optimal. The second frees them.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from plantbench.models.gplvm.algorithm.bound import (
    EmbeddingBound,
    Observations,
    Parameters,
    Posterior,
    bound,
    fragility,
)
from plantbench.models.gplvm.algorithm.lbfgs import Ascent
from plantbench.models.gplvm.algorithm.start import initial_parameters
from plantbench.plumbing.checkpoint import Checkpoint, State
from plantbench.plumbing.devices import Array, library_of, to_host

SHARED_WINDOW, FREE_WINDOW = 20, 2  # steps over which a stage's progress is judged
Target = Callable[[Parameters], tuple[float, Parameters]]


class Chart:
    """A flat vector of moves from `origin`, each in units of its expected curvature^(−½).

    A move of the kernel's variance takes the length scales along, so that the linear part of
    the map stays as it is: that is the direction of the bound's long, flat valley.
    """

    def __init__(self, origin: Parameters, d: int) -> None:
        self.origin, self.xp = origin, library_of(origin.mean)
        n, m = len(origin.mean), len(origin.inducing)
        self.units = Parameters(
            mean=self.xp.sqrt(origin.variance),
            inducing=self.xp.sqrt(origin.variance.mean(0) * m / n),
            variance=math.sqrt(2 * len(origin.variance) / n),
            lengthscale=0.2 / math.sqrt(d),
            signal=0.1 / math.sqrt(d),
            noise=math.sqrt(2 / (n * d)),
        )
        self.ends = np.cumsum([field.size for field in origin]).tolist()

    def parameters(self, x: Array) -> Parameters:
        exp, origin = self.xp.exp, self.origin
        parts = zip(self.xp.split(x, self.ends[:-1]), origin, self.units, strict=True)
        move = Parameters(*(part.reshape(like.shape) * unit for part, like, unit in parts))
        return Parameters(
            origin.mean + move.mean,
            origin.inducing + move.inducing,
            origin.variance * exp(move.variance),
            origin.lengthscale * exp(move.lengthscale + move.signal / 2),
            origin.signal * exp(move.signal),
            origin.noise * exp(move.noise),
        )

    def evaluate(self, target: Target, x: Array) -> tuple[float, Array]:
        value, gradient = target(self.parameters(x))
        gradient = gradient._replace(signal=gradient.signal + gradient.lengthscale.sum() / 2)
        scaled = [(part * unit).ravel() for part, unit in zip(gradient, self.units, strict=True)]
        return value, self.xp.concatenate(scaled)


def _climb(
    target: Target,
    origin: Parameters,
    d: int,
    min_gain: float,
    max_iter: int,
    checkpoint: Checkpoint,
) -> tuple[Parameters, int]:
    """Both stages, from shared variances. Returns the summit and the number of steps."""
    xp, steps, saved = library_of(origin.mean), 0, checkpoint.restore()
    if saved:
        origin = Parameters(*(xp.asarray(saved[name]) for name in Parameters._fields))
        steps = int(saved["steps"])

    def state() -> State:
        fields = {name: to_host(value) for name, value in origin._asdict().items()}
        return {**fields, **ascent.state(), "steps": np.array(steps)}

    while True:
        shared = len(origin.variance) < len(origin.mean)
        chart = Chart(origin, d)
        objective = partial(chart.evaluate, target)
        if saved:
            ascent, saved = Ascent.resume(saved, origin.mean), None
        else:
            ascent = Ascent.start(objective, xp.zeros(chart.ends[-1]))
        window = SHARED_WINDOW if shared else FREE_WINDOW
        while steps < max_iter and ascent.gain(window) > min_gain and ascent.step(objective):
            steps += 1
            checkpoint.offer(state)
        summit = chart.parameters(ascent.x)
        if not shared:
            return summit, steps
        origin = summit._replace(variance=xp.repeat(summit.variance, len(summit.mean), axis=0))


def fit(
    Y: Array,
    n_components: int,
    n_inducing: int,
    rng: np.random.Generator,
    tol: float,
    max_iter: int,
    checkpoint: Checkpoint,
) -> tuple[Parameters, float, int]:
    """The parameters, their bound and the number of steps taken."""
    data = Observations(Y)

    def target(p: Parameters) -> tuple[float, Parameters]:
        value, gradient = bound(p, data)
        charge, d_charge = fragility(p, data)
        return value - charge, Parameters(*(a - b for a, b in zip(gradient, d_charge, strict=True)))

    start = initial_parameters(data, n_components, n_inducing, rng)
    summit, steps = _climb(target, start, data.d, tol * Y.size, max_iter, checkpoint)
    summit = _rescaled(summit)
    return summit, bound(summit, data)[0], steps


def _rescaled(p: Parameters) -> Parameters:
    """The best scale for each latent axis, which only the prior sees and the climb finds last.

    It hardly moves the bound, but the relevances are in proportion to it.
    """
    scale = (p.mean**2 + p.variance).mean(0) ** -0.5
    return p._replace(
        mean=p.mean * scale,
        inducing=p.inducing * scale,
        variance=p.variance * scale**2,
        lengthscale=p.lengthscale * scale,
    )


def embed(p: Parameters, fitted: Posterior, features: Array, Y_new: Array) -> Array:
    """Means of q(X) for new images, with the model fixed: what GPy's `infer_newX` optimises.

    Each starts at the training image whose reconstruction is nearest. `features` (M, N) is the
    whitened Ψ₁ᵀ of those.
    """
    xp, weights = library_of(Y_new), fitted.weights
    squares = ((weights @ weights.T) @ features * features).sum(0)
    nearest = (Y_new @ weights.T @ features - squares / 2).argmax(1)
    new_bound = EmbeddingBound(p, fitted, Y_new)
    fixed = Parameters(*map(xp.zeros_like, p))

    def target(q: Parameters) -> tuple[float, Parameters]:
        value, d_mean, d_variance = new_bound(q)
        return value, fixed._replace(mean=d_mean, variance=d_variance)

    start = p._replace(mean=p.mean[nearest], variance=p.variance.mean(0)[None])
    # In nats for each image: means then lie within a few thousandths of the optimum.
    return _climb(target, start, Y_new.shape[1], 1e-6 * len(Y_new), 1000, Checkpoint())[0].mean
