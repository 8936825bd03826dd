"""Principal components of images (N, H, W, C), from their standardised pixels."""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from plantbench.data.preprocess import as_rows


class PixelPCA:
    def __init__(self, images: np.ndarray, n_components: int) -> None:
        self._scaler = StandardScaler()
        Y = self._scaler.fit_transform(as_rows(images))
        self._pca = PCA(min(n_components, len(Y) - 1, Y.shape[1]), svd_solver="full")
        self.embedding = self._pca.fit_transform(Y)
        # What the GP-LVM's relevance tends to as its map becomes linear.
        self.relevance = np.sqrt(self._pca.explained_variance_)

    def transform(self, images: np.ndarray) -> np.ndarray:
        return self._pca.transform(self._scaler.transform(as_rows(images)))
