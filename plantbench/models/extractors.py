"""Label-free features of images (N, H, W, C) from their standardised pixels."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from plantbench.models.gplvm.bound import Observations
from plantbench.models.gplvm.estimator import BayesianGPLVM
from plantbench.models.gplvm.start import principal_scores


class Extractor(Protocol):
    """A fitted model that turns images into features."""

    embedding: np.ndarray  # (N, features) of the images that it was fitted to

    def transform(self, images: np.ndarray) -> np.ndarray: ...


def _rows(images: np.ndarray) -> np.ndarray:
    return images.reshape(len(images), -1).astype(np.float64)


def pca_guess(images: np.ndarray, share: float) -> int:
    """The zero-based index at which explained variance passes `share`, as the authors took it."""
    data = Observations(StandardScaler().fit_transform(_rows(images)))
    _, explained = principal_scores(data, min(data.n, data.d))
    return max(1, int(np.argmax(np.cumsum(explained) > share * explained.sum())))


class PixelPCA:
    def __init__(self, images: np.ndarray, n_components: int) -> None:
        self._scaler = StandardScaler()
        Y = self._scaler.fit_transform(_rows(images))
        self._pca = PCA(min(n_components, len(Y) - 1, Y.shape[1]), svd_solver="full")
        self.embedding = self._pca.fit_transform(Y)
        # What the GP-LVM's relevance tends to as its map becomes linear.
        self.relevance = np.sqrt(self._pca.explained_variance_)

    def transform(self, images: np.ndarray) -> np.ndarray:
        return self._pca.transform(self._scaler.transform(_rows(images)))


class PixelGPLVM:
    def __init__(self, images: np.ndarray, fit: Callable[[np.ndarray], BayesianGPLVM]) -> None:
        self._scaler, self._shape = StandardScaler(), images.shape[1:]
        self.model = fit(self._scaler.fit_transform(_rows(images)))
        self.embedding = self.model.embedding_

    def transform(self, images: np.ndarray) -> np.ndarray:
        return self.model.transform(self._scaler.transform(_rows(images)))

    def decoded_variance(self, codes: np.ndarray) -> np.ndarray:
        return self.model.decoded_variance(codes).reshape(self._shape)
