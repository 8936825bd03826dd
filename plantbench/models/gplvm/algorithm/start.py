"""A start near the answer: probabilistic PCA, written as a nearly linear GP-LVM."""

import numpy as np
from scipy.linalg import eigh

from plantbench.models.gplvm.algorithm.bound import Observations, Parameters, bound
from plantbench.plumbing.devices import library_of, to_host

SIGNALS = 5.0 * 4.0 ** np.arange(6)  # kernel variances to try, as multiples of the data's
AFFORDABLE = 0.1  # what a curved start may cost against a linear one, in nats for each value


def principal_scores(data: Observations, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Scores (N, count) of unit mean square, and the variance that each explains."""
    square = to_host(data.Y.T @ data.Y if data.gram is None else data.gram)
    size = len(square)
    values, vectors = eigh(square, subset_by_index=(max(0, size - count), size - 1))
    values, vectors = np.maximum(values[::-1], 0), vectors[:, ::-1]
    if data.gram is None:
        vectors = to_host(data.Y) @ vectors / np.sqrt(np.where(values > 0, values, np.inf))
    vectors = vectors * np.sign(vectors[np.abs(vectors).argmax(0), range(len(values))])
    beyond_rank = (0, count - len(values))
    scores = np.pad(vectors, [(0, 0), beyond_rank]) * np.sqrt(data.n)
    return scores, np.pad(values, beyond_rank) / data.n


def initial_parameters(data: Observations, q: int, m: int, rng: np.random.Generator) -> Parameters:
    """With shared variances. The kernel is as curved as is affordable: linear is a saddle."""
    xp, n, d = library_of(data.Y), data.n, data.d
    scores, explained = principal_scores(data, q)
    total = data.sum_of_squares / n
    # M kernel functions span a constant and at most M − 1 directions.
    spanned = max(1, min(q, m - 1, n - 1, d - 1))
    residual = (total - explained[:spanned].sum()) / (max(d - spanned, 1) * (1 - spanned / n))
    noise = max(residual, 1e-2 * total / d)
    strength = np.where(np.arange(q) < spanned, np.maximum(explained - noise, 0), 0) + 1e-4 * noise
    variance = noise / (noise + strength)
    mean = scores * np.sqrt(1 - variance)
    # Centred, orthogonal columns span those directions as evenly as possible.
    frame = np.linalg.qr(np.c_[np.ones(m), rng.normal(size=(m, spanned))])[0][:, 1:]
    inducing = np.pad(frame, [(0, 0), (0, q - frame.shape[1])]) * np.sqrt(m) / 4

    starts, values = [], []
    for signal in SIGNALS * total / d:
        fields = mean, inducing, variance[None], np.sqrt(signal * d / strength), signal, noise
        start = Parameters(*map(xp.asarray, fields))
        try:
            value = bound(start, data)[0]
        except np.linalg.LinAlgError:
            break  # a larger variance is only worse conditioned
        starts.append(start)
        values.append(value)
    if not starts:
        raise np.linalg.LinAlgError("the inducing points' kernel matrix is singular at the start")
    return starts[int(np.argmax(values >= np.nanmax(values) - AFFORDABLE * n * d))]
