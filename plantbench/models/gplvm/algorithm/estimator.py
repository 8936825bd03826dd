"""The scikit-learn face of the Bayesian GP-LVM."""

from numbers import Integral, Real
from types import ModuleType
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from plantbench.errors import InputError
from plantbench.models.gplvm.algorithm import fit as fast
from plantbench.models.gplvm.algorithm.bound import Parameters, Posterior, posterior
from plantbench.models.gplvm.algorithm.kernel import rbf
from plantbench.plumbing.checkpoint import NO_CHECKPOINT, Checkpoint
from plantbench.plumbing.devices import Array, array_library, to_host

BATCH = 1024  # images embedded at once
LEAST_ON_GPU = 5e6  # samples × points². An H100 lost to one core at 2e6, and won at 2e7
USUAL_SIZES = 0.1, 1000  # the fit's constants, like GPy's jitter, suit values of these sizes


def _unit_of(Y: np.ndarray) -> float:
    largest = np.abs(Y).max()
    size = largest * np.sqrt(np.mean((Y / largest) ** 2))
    return 1.0 if USUAL_SIZES[0] <= size <= USUAL_SIZES[1] else float(size)


class BayesianGPLVM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Bayesian Gaussian process latent variable model with the ARD RBF kernel.

    The prior mean is zero, as in GPy: centre or standardise Y first.

    Parameters
    ----------
    n_components : latent dimensions. They keep the order of the PCA that starts the fit.
    n_inducing : inducing (auxiliary) points, at most one for each sample.
    fitter : "fast", or "gpy" for GPy's own start and optimiser.
    max_iter : the most optimiser steps.
    tol : the fit ends when a step gains less than this many nats for each value in Y.
    device : "cpu", "gpu" (CuPy), or "auto" for a GPU if there is one and the model is large.
    random_state : seeds the inducing points.

    Attributes
    ----------
    bound_ : the variational lower bound on log p(Y).
    embedding_ : (N, n_components) means of the training samples' latent positions.
    relevance_ : (n_components,) inverse length scales.
    unit_ : 1, or for very small or large data their root mean square, by which they are divided.
    parameters_ : all that was fitted to Y / unit_, as a named tuple of arrays.
    n_iter_ : steps taken.
    """

    _parameter_constraints: ClassVar[dict[str, list]] = {
        "n_components": [Interval(Integral, 1, None, closed="left")],
        "n_inducing": [Interval(Integral, 1, None, closed="left")],
        "fitter": [StrOptions({"fast", "gpy"})],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left")],
        "device": [StrOptions({"auto", "cpu", "gpu"})],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_components: int = 2,
        n_inducing: int = 50,
        *,
        fitter: str = "fast",
        max_iter: int = 10_000,
        tol: float = 5e-6,
        device: str = "auto",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_inducing = n_inducing
        self.fitter = fitter
        self.max_iter = max_iter
        self.tol = tol
        self.device = device
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: Any = None, checkpoint: Checkpoint = NO_CHECKPOINT) -> Self:
        """Fit to X (N, D), the papers' Y. Labels are ignored."""
        self._validate_params()
        Y = validate_data(self, X, dtype=np.float64, order="C", ensure_min_samples=2)
        if not Y.any():
            raise InputError("The data are all zero, so there is nothing for a GP-LVM to fit.")
        Y = Y / (unit := _unit_of(Y))
        if self.fitter == "gpy":
            from plantbench.models.gplvm.algorithm.gpy import fit

            placed = Y
        else:
            fit, placed = fast.fit, self._library(len(Y)).asarray(Y)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        size = self.n_components, min(self.n_inducing, len(Y))
        p, self.bound_, self.n_iter_ = fit(placed, *size, rng, self.tol, self.max_iter, checkpoint)
        self.bound_ -= Y.size * np.log(unit).item()
        return self._adopt(p, Y, placed, unit)

    def _library(self, samples: int) -> ModuleType:
        small = samples * min(self.n_inducing, samples) ** 2 < LEAST_ON_GPU
        return array_library("cpu" if small and self.device == "auto" else self.device)

    @classmethod
    def from_parameters(cls, parameters: Parameters, Y: np.ndarray) -> Self:
        """The model whose fit to Y ended at these `parameters_`."""
        Y = Y / (unit := _unit_of(Y))
        return cls(*parameters.inducing.shape[::-1])._adopt(parameters, Y, Y, unit)

    def _adopt(self, p: Parameters, Y: np.ndarray, placed: Array, unit: float) -> Self:
        fitted, features = posterior(p, placed)
        self._posterior, self._features = Posterior(*map(to_host, fitted)), to_host(features)
        self._Y, self.unit_ = Y, unit
        self.parameters_ = Parameters(*map(to_host, p))
        self.embedding_ = self.parameters_.mean
        self.relevance_ = 1 / self.parameters_.lengthscale
        self._n_features_out = len(self.relevance_)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Latent means (N, n_components) of any samples. The model doesn't change."""
        check_is_fitted(self)
        Y = validate_data(self, X, dtype=np.float64, order="C", reset=False) / self.unit_
        place = self._library(len(self._Y)).asarray
        p = Parameters(*map(place, self.parameters_))
        fitted = Posterior(*map(place, self._posterior))
        batches = np.split(Y, range(BATCH, len(Y), BATCH))
        features = place(self._features)
        return np.concatenate([to_host(fast.embed(p, fitted, features, place(b))) for b in batches])

    def _whitened_kernel(self, X: np.ndarray) -> np.ndarray:
        p = self.parameters_
        return (
            p.signal * rbf(X / p.lengthscale, p.inducing / p.lengthscale) @ self._posterior.whiten.T
        )

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """The expected data (N, D) at latent points (N, n_components)."""
        check_is_fitted(self)
        columns = self._whitened_kernel(check_array(X, dtype=np.float64))
        return columns @ self._posterior.weights * self.unit_

    def decoded_variance(self, X: np.ndarray) -> np.ndarray:
        """`inverse_transform(X).var(0)`, from the covariance of the M kernel columns alone."""
        columns, weights = self._whitened_kernel(X), self._posterior.weights * self.unit_
        columns -= columns.mean(0)
        return np.maximum(((columns.T @ columns / len(X)) @ weights * weights).sum(0), 0)

    def to_gpy(self) -> Any:
        """The same model as a `GPy.models.BayesianGPLVM`, of Y / unit_."""
        from plantbench.models.gplvm.algorithm.gpy import to_gpy

        check_is_fitted(self)
        return to_gpy(self.parameters_, self._Y)
