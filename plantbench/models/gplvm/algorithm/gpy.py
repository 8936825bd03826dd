"""GPy's Bayesian GP-LVM: the paper's own fitter, and our reference."""

from typing import Any

import GPy
import numpy as np

from plantbench.errors import InputError
from plantbench.models.gplvm.algorithm.bound import Parameters
from plantbench.plumbing.checkpoint import Checkpoint

LEG = 1000  # iterations between chances to save, and GPy's default for a whole fit


def to_gpy(p: Parameters, Y: np.ndarray) -> Any:
    q = p.mean.shape[1]
    return GPy.models.BayesianGPLVM(
        Y,
        q,
        X=p.mean.copy(),
        X_variance=np.broadcast_to(p.variance, p.mean.shape).copy(),
        Z=p.inducing.copy(),
        kernel=GPy.kern.RBF(q, float(p.signal), p.lengthscale.copy(), ARD=True),
        likelihood=GPy.likelihoods.Gaussian(variance=float(p.noise)),
    )


def from_gpy(model: Any) -> Parameters:
    arrays = model.X.mean, model.Z, model.X.variance, model.kern.lengthscale
    scalars = model.kern.variance[0], model.likelihood.variance[0]
    return Parameters(*(np.array(field) for field in (*arrays, *scalars)))


def gpy_gradient(model: Any) -> Parameters:
    """In the form that `bound` returns."""
    logged = (
        model.X.variance,
        model.kern.lengthscale,
        model.kern.variance,
        model.likelihood.variance,
    )
    return Parameters(
        model.X.mean.gradient, model.Z.gradient, *(f.gradient * f.values for f in logged)
    )


def default_model(Y: np.ndarray, n_components: int, n_inducing: int, seed: int) -> Any:
    """GPy's own start. It draws from NumPy's global generator, which is left as it was."""
    if n_components > min(Y.shape):
        raise InputError(f"GPy can't start {n_components} dimensions from data of shape {Y.shape}.")
    before = np.random.get_state()
    np.random.seed(seed)
    try:
        return GPy.models.BayesianGPLVM(Y, n_components, num_inducing=n_inducing)
    finally:
        np.random.set_state(before)


def fit(
    Y: np.ndarray,
    n_components: int,
    n_inducing: int,
    rng: np.random.Generator,
    tol: float,
    max_iter: int,
    checkpoint: Checkpoint,
) -> tuple[Parameters, float, int]:
    """GPy's defaults and L-BFGS-B, which starts again from where it is whenever it stalls."""
    model = default_model(Y, n_components, n_inducing, int(rng.integers(2**32)))
    state = checkpoint.restore() or {"steps": np.array(0), **from_gpy(model)._asdict()}
    while True:
        model = to_gpy(Parameters(*(state[name] for name in Parameters._fields)), Y)
        before = model.log_likelihood().item()
        run = model.optimize("lbfgsb", max_iters=min(LEG, max_iter - int(state["steps"])))
        p, after = from_gpy(model), model.log_likelihood().item()
        state = {"steps": np.array(state["steps"] + run.funct_eval), **p._asdict()}
        if run.status == "Converged" or state["steps"] >= max_iter or after - before < tol * Y.size:
            return p, after, int(state["steps"])
        checkpoint.offer(state.copy)
