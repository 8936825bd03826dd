"""Classifiers that were trained elsewhere, and run in a process of their own."""

from collections.abc import Callable
from dataclasses import field
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from plantbench.backends import conventions
from plantbench.backends.black_box import BlackBox
from plantbench.backends.conventions import Preprocessing, Signature
from plantbench.backends.factories import UserFactory
from plantbench.backends.processes import ONNX, TORCH, BackendError, hosted
from plantbench.errors import InputError
from plantbench.plumbing.record import Record

if TYPE_CHECKING:
    from plantbench.backends.torch.classifier import Classifier

AT_ONCE = 32  # images, for a function


class TrainedElsewhere(Record):
    shape: tuple[int, int]
    preprocessing: Preprocessing

    def running(self) -> "BlackBox | Classifier":
        raise NotImplementedError


class TrainedFile(TrainedElsewhere):
    backend: ClassVar[str]

    sha256: str
    file: str = field(compare=False)

    @staticmethod
    def _read(file: str) -> Any:
        raise NotImplementedError

    def _open(self) -> "BlackBox | Classifier":
        raise NotImplementedError

    def running(self) -> "BlackBox | Classifier":
        return hosted(self.backend, self._open)

    @classmethod
    def signature(cls, file: Path) -> Signature:
        if not file.is_file():
            raise InputError(f"There is no file at {file}.")
        # The weights may be in a file beside it.
        changes = tuple(x.stat().st_ctime_ns for x in file.parent.iterdir() if x.is_file())
        return _signature(cls.backend, cls._read, str(file), changes)


@lru_cache
def _signature(backend: str, read: Callable, file: str, changes: tuple[int, ...]) -> Signature:
    try:
        return hosted(backend, read, file).signature()
    except BackendError as error:
        raise InputError(f"Can't read {file} as a {Path(file).suffix} file. {error}") from None


class OnnxFile(TrainedFile):
    backend = ONNX

    @staticmethod
    def _read(file: str) -> Any:
        from plantbench.backends.onnx import OnnxNetwork

        return OnnxNetwork(file)

    def _open(self) -> BlackBox:
        from plantbench.backends.onnx import opened

        network = opened(self.file, self.sha256)
        return BlackBox(network.forward, self.shape, self.preprocessing, network.n_weights)


class ExportedFile(TrainedFile):
    backend = TORCH

    @staticmethod
    def _read(file: str) -> Any:
        from plantbench.backends.torch.exported import Exported

        return Exported(file)

    def _open(self) -> "Classifier":
        from plantbench.backends.torch.classifier import Classifier
        from plantbench.backends.torch.exported import opened

        return Classifier(opened(self.file, self.sha256), self.shape, self.preprocessing)


def _answers_of(function: Callable, images: np.ndarray) -> np.ndarray:
    outputs = function(np.ascontiguousarray(images))
    if hasattr(outputs, "detach"):  # a PyTorch tensor may carry gradients, or be on a GPU
        outputs = outputs.detach().cpu().double().numpy()
    return conventions.as_rows(np.asarray(outputs, np.float64), len(images))


class UserFunction(TrainedElsewhere):
    code: UserFactory

    def _open(self) -> BlackBox:
        with self.code.function() as function:
            forward = partial(_answers_of, function)
            batches = partial(conventions.in_batches, forward, size=AT_ONCE, is_fixed=False)
            return BlackBox(batches, self.shape, self.preprocessing)

    def running(self) -> BlackBox:
        """Each has its own process, since it may use any library."""
        return hosted(self.code.address, self._open, folders=self.code.folders)
