"""Expectations of the RBF kernel under q(X), with their gradients. NumPy or CuPy.

Inputs are already divided by the length scales, and the kernel's variance is 1.

    N images, Q latent dimensions, M inducing (auxiliary) points
    mu (N, Q)   means of q(X)
    s  (N, Q)   variances of q(X); or (1, Q), shared by all images
    z  (M, Q)   inducing points
    psi (N, M)  Ψ₁ = E[k(x, z)]
    cov (M, M)  Ψ₂ − Ψ₁ᵀΨ₁, the covariance of k(x, z) summed over the images

On images the best fit is nearly linear, and Ψ₂ equals Ψ₁ᵀΨ₁ to many digits. Forming their
difference directly, with expm1, keeps the digits that the bound depends on:

    cov[m, m'] = Σₙ psi[n, m] psi[n, m'] expm1(g[n, m] + g[n, m'] + Σ_q u[n, q] z[m, q] z[m', q])

Only the last sum couples n, m and m'. Shared variances take n out of it, which cuts the cost
from N·M²·Q to N·M². Either way, memory is of order N·(M + Q), beside one block.
"""

from collections.abc import Iterator

from plantbench.plumbing.devices import Array, library_of

BLOCK = {"numpy": 2**15, "cupy": 2**24}  # terms at once: to stay in a cache, or to fill a GPU


def rbf(x: Array, z: Array) -> Array:
    squares = (x * x).sum(1)[:, None] + (z * z).sum(1)
    return library_of(x).exp(x @ z.T - squares / 2)


def _quadratic(weight: Array, mu: Array, z: Array) -> Array:
    """Σ_q weight[n, q] (mu[n, q] − z[m, q])² as (N, M)."""
    pull = weight * mu
    return (pull * mu).sum(1)[:, None] - 2 * pull @ z.T + weight @ (z * z).T


class Expectations:
    """`psi` and `cov`, and the way back from their gradients to those of mu, s and z."""

    def __init__(self, mu: Array, s: Array, z: Array) -> None:
        self.xp = xp = library_of(mu)
        self.mu, self.s, self.z = mu, s, z
        self.shared = len(s) == 1
        self.w = w = 1 / (1 + s)
        self.u = u = s / (1 + 2 * s)
        self.v = v = u * s * w / 2
        self.psi = psi = xp.exp(-(xp.log1p(s).sum(1)[:, None] + _quadratic(w, mu, z)) / 2)

        offset = xp.log1p(u * s).sum(1) / 4 + (u * mu * mu).sum(1) / 2
        g = offset[:, None] - (u * mu) @ z.T - _quadratic(v, mu, z)
        self.excess = psi * xp.expm1(g)
        self.lifted = psi + self.excess  # psi · exp(g)
        half = self.excess.T @ (psi + self.excess / 2)
        self.cov = half + half.T + self._coupled()

    def _blocks(self) -> Iterator[tuple[slice, slice, Array, Array]]:
        """Some rows m and the columns m' from there on; z[m] · z[m']; and the expm1 (m, m', N)."""
        z, u = self.z, self.u
        size = max(1, BLOCK[self.xp.__name__] // (len(z) * len(u)))
        for first in range(0, len(z), size):
            rows, rest = slice(first, first + size), slice(first, None)
            pairs = z[rows, None] * z[rest]
            exponent = (pairs.reshape(-1, z.shape[1]) @ u.T).reshape(*pairs.shape[:2], -1)
            yield rows, rest, pairs, self.xp.expm1(exponent, out=exponent)

    def _coupled(self) -> Array:
        """Σₙ lifted[n, m] lifted[n, m'] expm1(Σ_q u[n, q] z[m, q] z[m', q])."""
        xp, u, z = self.xp, self.u, self.z
        if self.shared:
            return (self.lifted.T @ self.lifted) * xp.expm1((u * z) @ z.T)
        lifted = xp.ascontiguousarray(self.lifted.T)
        upper = xp.zeros((len(z), len(z)))
        for rows, rest, _, growth in self._blocks():
            growth *= lifted[rest]
            upper[rows, rest] = (growth @ lifted[rows, :, None])[..., 0]
        return xp.triu(upper) + xp.triu(upper, 1).T

    def _coupled_gradients(self, d_cov: Array) -> tuple[Array, Array, Array]:
        """Gradients of `_coupled` with respect to lifted, u and z."""
        xp, u, z = self.xp, self.u, self.z
        if self.shared:
            growth = xp.expm1((u * z) @ z.T)
            pull = (d_cov * (self.lifted.T @ self.lifted) * (1 + growth)) @ z
            return 2 * self.lifted @ (d_cov * growth), (pull * z).sum(0)[None], 2 * u * pull
        lifted = xp.ascontiguousarray(self.lifted.T)
        d_upper = xp.triu(d_cov) + xp.triu(d_cov, 1)
        d_lifted, d_u, d_z = xp.zeros_like(lifted), xp.zeros_like(u), xp.zeros_like(z)
        for rows, rest, pairs, growth in self._blocks():
            weights = d_upper[rows, rest, None]
            growth *= weights
            d_lifted[rest] += (growth * lifted[rows, None]).sum(0)
            d_lifted[rows] += (growth * lifted[rest]).sum(1)
            d_exponent = ((growth + weights) * lifted[rest] * lifted[rows, None]).reshape(
                -1, len(u)
            )
            d_u += d_exponent.T @ pairs.reshape(len(d_exponent), -1)
            d_pairs = (d_exponent @ u).reshape(pairs.shape)
            d_z[rest] += (d_pairs * z[rows, None]).sum(0)
            d_z[rows] += (d_pairs * z[rest]).sum(1)
        return d_lifted.T, d_u, d_z

    def gradients(self, d_psi: Array, d_cov: Array) -> tuple[Array, Array, Array]:
        """Gradients for mu, s and z, given those for `psi` and (symmetric) for `cov`."""
        mu, s, z, u, v, w = self.mu, self.s, self.z, self.u, self.v, self.w
        d_lifted, d_u, d_z = self._coupled_gradients(d_cov)
        through_coupling = d_lifted * self.lifted
        d_g = 2 * self.lifted * (self.lifted @ d_cov) + through_coupling
        d_log_psi = (
            self.psi * (d_psi + 2 * self.excess @ d_cov)
            + 2 * self.excess * (self.lifted @ d_cov)
            + through_coupling
        )

        def moments(d: Array) -> tuple[Array, Array, Array]:
            """Σₘ d[n, m] times 1, mu − z and (mu − z)²."""
            total, towards = d.sum(1)[:, None], d @ z
            first = total * mu - towards
            return total, first, (first - towards) * mu + d @ (z * z)

        p0, p1, p2 = moments(d_log_psi)
        g0, g1, g2 = moments(d_g)
        d_mu = (u - 2 * v) * g1 - w * p1

        u_slope = 1 / (1 + 2 * s) ** 2
        d_s = (
            w * (w * p2 - p0) / 2
            + g0 * u * w / 2
            + u_slope * mu * (g1 - g0 * mu / 2)
            - g2 * u_slope * w * w * s * (2 + 3 * s) / 2
        )
        d_s = (d_s.sum(0)[None] if self.shared else d_s) + u_slope * d_u

        w, v = (self.xp.broadcast_to(each, mu.shape) for each in (w, v))
        d_z += d_log_psi.T @ (w * mu) + d_g.T @ ((2 * v - u) * mu)
        d_z -= z * (d_log_psi.T @ w + 2 * d_g.T @ v)
        return d_mu, d_s, d_z
