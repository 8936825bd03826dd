"""A PyTorch module, as it labels and explains uint8 images."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import nn

from plantbench.backends import conventions
from plantbench.backends.conventions import Preprocessing
from plantbench.backends.torch.wrappers import BATCH, DEVICE, Logits, Preprocessed, as_batch


class Classifier:
    def __init__(
        self,
        network: nn.Module,
        shape: tuple[int, int],
        preprocessing: Preprocessing,
        trains_here: bool = False,
    ) -> None:
        self.whole = Preprocessed(network, preprocessing).eval()
        trial = torch.tensor(conventions.trial_images(shape), device=DEVICE).movedim(-1, 1)
        self.module = Logits(self.whole, trial, trains_here)
        self._learned: list[torch.Tensor] = []

    def centred(self, images: torch.Tensor) -> torch.Tensor:
        """Logits that sum to zero, so that a map shows what sets a class apart."""
        logits = self.module(images)
        return logits - logits.mean(1, keepdim=True)

    @torch.no_grad()
    def logits(self, images: np.ndarray) -> np.ndarray:
        found = conventions.in_batches(
            lambda x: self.centred(as_batch(x)), images, BATCH, False, torch
        )
        return found.double().numpy(force=True)

    def n_weights(self) -> int:
        return self.whole.n_weights()

    def signed_maps(
        self, images: np.ndarray, targets: np.ndarray, method: str, options: Mapping[str, float]
    ) -> np.ndarray:
        from plantbench.backends.torch.attribution import maps_by

        found = maps_by(method, self.centred, self.module, as_batch(images), targets, options)
        return found.sum(axis=1)

    def _kernels(self) -> list[torch.Tensor]:
        return [each.data for each in self.module.parameters() if each.ndim > 1]

    def shuffle(self, seed: int) -> None:
        """Each kernel has then learned nothing, but keeps its scale."""
        self._learned, rng = [x.clone() for x in self._kernels()], np.random.default_rng(seed)
        for kernel in self._kernels():
            kernel.copy_(kernel.flatten()[rng.permutation(kernel.numel())].view(kernel.shape))

    def unshuffle(self) -> None:
        for kernel, learned in zip(self._kernels(), self._learned, strict=True):
            kernel.copy_(learned)
