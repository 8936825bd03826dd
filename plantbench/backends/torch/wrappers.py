"""What goes around a PyTorch module, so that all take images and give logits alike."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from plantbench.backends import conventions
from plantbench.backends.conventions import Preprocessing

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BATCH = 64 if DEVICE == "cuda" else conventions.BATCH


class FeatureMap(nn.Identity):
    """Marks one, in a graph that has no modules of its own."""


def grid_of(value: object) -> tuple[str, ...] | None:
    """The rows and columns of what may be a feature map. They are text, as some are symbols."""
    if not isinstance(value, torch.Tensor) or value.ndim != 4:
        return None
    grid = tuple(map(str, value.shape[2:]))
    return None if grid == ("1", "1") else grid


def scores_in(outputs: Any) -> torch.Tensor:
    """Some networks give them first among several things, or as "logits"."""
    if isinstance(outputs, Mapping):
        return outputs["logits"] if "logits" in outputs else next(iter(outputs.values()))
    return outputs[0] if isinstance(outputs, tuple | list) else outputs


def as_batch(images: np.ndarray) -> torch.Tensor:
    """From uint8 with the channels last, to [0, 1] with the channels first."""
    return torch.tensor(np.ascontiguousarray(images), device=DEVICE).movedim(-1, 1) / 255


class Preprocessed(nn.Module):
    """A network, from RGB in [0, 1] to its plain outputs."""

    def __init__(self, network: nn.Module, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.network, self.channels = network.to(DEVICE), preprocessing.channels
        self.factor, self.offset = (
            torch.tensor(each, device=DEVICE)[:, None, None] for each in preprocessing.affine()
        )

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        inputs = images[:, self.channels] * self.factor + self.offset
        return scores_in(self.network(inputs.contiguous())).float()

    @torch.no_grad()
    def outputs(self, images: np.ndarray) -> np.ndarray:
        """For uint8 images."""
        found = conventions.in_batches(lambda x: self(as_batch(x)), images, BATCH, False, torch)
        return found.numpy(force=True)

    def n_weights(self) -> int:
        return sum(each.numel() for each in self.parameters())


class Logits(nn.Module):
    """Of a network that may give probabilities, or one unit."""

    def __init__(self, network: nn.Module, trial: torch.Tensor, trains_here: bool = False) -> None:
        super().__init__()
        self.network = network

        @torch.no_grad()
        def outputs(images: np.ndarray) -> np.ndarray:
            return self._rows(torch.tensor(images).to(trial)).numpy(force=True)

        images = trial.numpy(force=True)
        self.are_probabilities = conventions.gives_probabilities(outputs, images, trains_here)

    def _rows(self, images: torch.Tensor) -> torch.Tensor:
        return conventions.as_rows(scores_in(self.network(images)), len(images)).float()

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return conventions.as_logits(self._rows(images), self.are_probabilities, torch)

    def uncentred(self, images: torch.Tensor) -> torch.Tensor:
        """As the network computes them, as far as its outputs tell."""
        rows = self._rows(images)
        if not self.are_probabilities:
            return rows
        logits = conventions.as_logits(rows, True, torch)
        return 2 * logits if rows.shape[1] == 1 else logits
