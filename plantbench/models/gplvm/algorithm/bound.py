"""The variational bound and its gradients, equal to GPy's. NumPy or CuPy.

Y (N, D) holds the images as rows; kernel.py has the other symbols. "Whitened" means
multiplied by L⁻¹, where LLᵀ = K is the kernel matrix of the inducing points.
"""

import math
from typing import NamedTuple

import numpy as np

from plantbench.models.gplvm.algorithm.kernel import Expectations, rbf
from plantbench.plumbing.devices import Array, library_of

JITTER = 1e-8  # GPy's, so that both evaluate one function
LEAST_RELATIVE_JITTER = 1e-13  # beside a kernel variance above 1e5, GPy's is lost in rounding


class Parameters(NamedTuple):
    """Also the shape of a gradient, whose last four fields are then for the logarithms."""

    mean: Array  # (N, Q)
    inducing: Array  # (M, Q)
    variance: Array  # (N, Q), or (1, Q) if shared
    lengthscale: Array  # (Q,)
    signal: Array  # () the kernel's variance
    noise: Array  # () variance


class Observations:
    """Y as the bound needs it: through YYᵀ, kept as whichever of that and Y is smaller."""

    def __init__(self, Y: Array) -> None:
        self.Y = Y
        self.n, self.d = Y.shape
        self.gram = Y @ Y.T if self.n < 2 * self.d else None
        self.sum_of_squares = float(library_of(Y).vdot(Y, Y))

    def times_gram(self, left: Array) -> Array:
        return (left @ self.Y) @ self.Y.T if self.gram is None else left @ self.gram


class Posterior(NamedTuple):
    """The optimal q(U), whitened: all that is needed to embed and to decode."""

    whiten: Array  # (M, M) L⁻¹
    weights: Array  # (M, D) mean
    covariance: Array  # (M, M)


def inverse_cholesky(matrix: Array) -> Array:
    """L⁻¹. Raises LinAlgError, or on a GPU gives NaN, unless `matrix` is positive definite."""
    xp = library_of(matrix)
    factor = xp.linalg.cholesky(matrix)
    if xp is np:
        from scipy.linalg.lapack import dtrtri

        return dtrtri(factor, lower=True)[0]
    return xp.linalg.inv(factor)


class _Whitened:
    """The kernel's expectations at `p`, whitened, and the way back to the parameters."""

    def __init__(self, p: Parameters, whiten: Array) -> None:
        self.p, self.whiten = p, whiten * p.signal
        scale = p.lengthscale
        self.kernel = Expectations(p.mean / scale, p.variance / scale**2, p.inducing / scale)
        self.a = self.whiten @ self.kernel.psi.T  # (M, N) whitened Ψ₁ᵀ
        self.w = self.a @ self.a.T + self.whiten @ self.kernel.cov @ self.whiten.T  # whitened Ψ₂

    def gradients(self, d_a: Array, d_w: Array) -> tuple[Array, Array, Array]:
        """For the scaled means, variances and inducing points, given those for `a` and `w`."""
        d_psi = (d_a + 2 * d_w @ self.a).T @ self.whiten
        d_cov = self.whiten.T @ d_w @ self.whiten
        return self.kernel.gradients(d_psi, (d_cov + d_cov.T) / 2)

    def minus_divergence(self, d_mu: Array, d_s: Array) -> tuple[float, Array, Array]:
        """−KL(q(X) ‖ N(0, I)), and the whole gradients for means and log variances."""
        mean, variance = self.p.mean, self.p.variance
        copies = len(mean) / len(variance)
        spread = copies * (variance - library_of(mean).log(variance) - 1).sum()
        return (
            -float((mean * mean).sum() + spread) / 2,
            d_mu / self.p.lengthscale - mean,
            d_s * self.kernel.s - copies * (variance - 1) / 2,
        )


def _inducing_kernel(p: Parameters) -> tuple[Array, Array]:
    """K without its jitter, and L⁻¹."""
    z = p.inducing / p.lengthscale
    k = p.signal * rbf(z, z)
    jitter = max(JITTER, LEAST_RELATIVE_JITTER * float(p.signal))
    return k, inverse_cholesky(k + jitter * library_of(z).eye(len(z)))


def _jitter_gradient(p: Parameters, whiten: Array, d_white_k: Array) -> Array:
    """For the logarithm of the jitter, where that doesn't grow with the kernel's variance."""
    fixed = LEAST_RELATIVE_JITTER * p.signal < JITTER
    return fixed * JITTER * ((d_white_k @ whiten) * whiten).sum()


def _kernel_gradient(z: Array, k: Array, whiten: Array, d_white_k: Array) -> Array:
    """For the scaled inducing points, given the whitened gradient for K."""
    through_k = (whiten.T @ d_white_k @ whiten) * k
    through_k = through_k + through_k.T
    return through_k @ z - through_k.sum(1)[:, None] * z


def bound(p: Parameters, data: Observations) -> tuple[float, Parameters]:
    """The lower bound on log p(Y), and its gradient."""
    xp, n, d, beta = library_of(p.mean), data.n, data.d, 1 / p.noise
    k, whiten = _inducing_kernel(p)
    stats = _Whitened(p, whiten)
    a, w, eye = stats.a, stats.w, xp.eye(len(k))
    root = inverse_cholesky(eye + beta * w)
    covariance = root.T @ root
    projected = root @ a
    echo = data.times_gram(projected)
    fit = beta**2 * echo @ projected.T
    outer = root.T @ fit @ root  # the whitened weights times their transpose
    lost = n * p.signal - xp.trace(w)  # prior variance that the inducing points don't span

    value = (
        -n * d / 2 * xp.log(2 * math.pi * p.noise)
        - beta / 2 * (data.sum_of_squares + d * lost)
        + d * xp.log(xp.diag(root)).sum()
        + xp.trace(fit) / 2
    )
    d_w = beta / 2 * (d * (eye - covariance) - outer)
    d_mu, d_s, d_z = stats.gradients(beta**2 * root.T @ echo, d_w)
    divergence, d_mean, d_variance = stats.minus_divergence(d_mu, d_s)

    d_white_k = d_w / beta - d * beta / 2 * w
    z = stats.kernel.z
    d_z += _kernel_gradient(z, k, whiten, d_white_k)
    stretch = (d_mu * stats.kernel.mu).sum(0) + 2 * (d_s * stats.kernel.s).sum(0) + (d_z * z).sum(0)
    # Scaling K, jitter included, and the Ψs together scales only a and w.
    explained = xp.trace(fit) / 2 + (d_w * w).sum()
    d_jitter = _jitter_gradient(p, whiten, d_white_k)
    d_signal = explained - beta * d * n * p.signal / 2 - d_jitter
    d_noise = beta / 2 * data.sum_of_squares - n * d / 2 - xp.trace(fit) / 2 - d_signal - d_jitter
    gradient = Parameters(d_mean, d_z / p.lengthscale, d_variance, -stretch, d_signal, d_noise)
    return float(value) + divergence, gradient


def fragility(p: Parameters, data: Observations) -> tuple[float, Parameters]:
    """A generous estimate of the bound's rounding error when it is computed from Ψ₂ itself.

    GPy computes it so. `bound` stays exact where K is far worse conditioned, and would lead the
    fit to models that no other software can evaluate unless this were charged for.
    """
    k, whiten = _inducing_kernel(p)
    inverse_trace = (whiten * whiten).sum()
    rate = 10 * np.finfo(float).eps * data.n * data.d * p.signal**2 / p.noise
    value, z = rate * inverse_trace, p.inducing / p.lengthscale
    d_white_k = -rate * whiten @ whiten.T
    d_z = _kernel_gradient(z, k, whiten, d_white_k)
    d_signal = value - _jitter_gradient(p, whiten, d_white_k)
    return float(value), Parameters(0, d_z / p.lengthscale, 0, -(d_z * z).sum(0), d_signal, -value)


def posterior(p: Parameters, Y: Array) -> tuple[Posterior, Array]:
    """q(U), and the whitened Ψ₁ᵀ (M, N) of the images that it was fitted to."""
    _, whiten = _inducing_kernel(p)
    stats = _Whitened(p, whiten)
    root = inverse_cholesky(library_of(Y).eye(len(whiten)) + stats.w / p.noise)
    covariance = root.T @ root
    return Posterior(whiten, root.T @ (root @ stats.a / p.noise) @ Y, covariance), stats.a


class EmbeddingBound:
    """The terms of the bound that depend on q(X) of new images, with q(U) held fixed."""

    def __init__(self, p: Parameters, fitted: Posterior, Y_new: Array) -> None:
        whiten, weights, covariance = fitted
        d, eye = Y_new.shape[1], library_of(Y_new).eye(len(whiten))
        self.whiten = whiten
        self.d_a = weights @ Y_new.T / p.noise
        self.d_w = (d * (eye - covariance) - weights @ weights.T) / (2 * p.noise)

    def __call__(self, p: Parameters) -> tuple[float, Array, Array]:
        """Its value up to a constant, and the gradients for means and log variances."""
        stats = _Whitened(p, self.whiten)
        d_mu, d_s, _ = stats.gradients(self.d_a, self.d_w)
        divergence, d_mean, d_variance = stats.minus_divergence(d_mu, d_s)
        value = float((self.d_a * stats.a).sum() + (self.d_w * stats.w).sum())
        return value + divergence, d_mean, d_variance
