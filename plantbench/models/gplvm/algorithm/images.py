"""The GP-LVM of images (N, H, W, C), from their standardised pixels."""

from collections.abc import Callable

import numpy as np
from sklearn.preprocessing import StandardScaler

from plantbench.data.preprocess import as_rows
from plantbench.models.gplvm.algorithm.bound import Observations
from plantbench.models.gplvm.algorithm.estimator import BayesianGPLVM
from plantbench.models.gplvm.algorithm.start import principal_scores


def dimensions_by_pca(images: np.ndarray, share: float) -> int:
    """The zero-based index at which explained variance passes `share`, as the authors took it."""
    data = Observations(StandardScaler().fit_transform(as_rows(images)))
    _, explained = principal_scores(data, min(data.n, data.d))
    return max(1, int(np.argmax(np.cumsum(explained) > share * explained.sum())))


class PixelGPLVM:
    def __init__(self, images: np.ndarray, fit: Callable[[np.ndarray], BayesianGPLVM]) -> None:
        self._scaler, self._shape = StandardScaler(), images.shape[1:]
        self.model = fit(self._scaler.fit_transform(as_rows(images)))
        self.embedding = self.model.embedding_

    def transform(self, images: np.ndarray) -> np.ndarray:
        return self.model.transform(self._scaler.transform(as_rows(images)))

    def decoded_variance(self, codes: np.ndarray) -> np.ndarray:
        return self.model.decoded_variance(codes).reshape(self._shape)
