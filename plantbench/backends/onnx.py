"""A trained .onnx file. This runs in ONNX's own process."""

import ast
import math
from functools import lru_cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from plantbench.backends import conventions, processes
from plantbench.backends.conventions import Layout, Signature
from plantbench.backends.weights import hash_of
from plantbench.errors import InputError

INPUTS = {
    "tensor(float)": "float32",
    "tensor(float16)": "float16",
    "tensor(double)": "float64",
    "tensor(uint8)": "uint8",
}
SCORES = ("logits", "probabilities", "probs")
PROVIDERS = ("CUDAExecutionProvider", "CPUExecutionProvider")


def _session(file: str) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = processes.threads(), 4
    offered = onnxruntime.get_available_providers()
    return onnxruntime.InferenceSession(file, options, [x for x in PROVIDERS if x in offered])


def _scores_among(outputs: list, file: str) -> str:
    """Some exports give the class's number too, or features."""
    names = [each.name for each in outputs if each.type in INPUTS and "int" not in each.type]
    chosen = names if len(names) == 1 else [name for name in names if name.lower() in SCORES]
    if not chosen:
        raise InputError(
            f"Which output of {file} has the classes' scores? It has "
            f"{', '.join(each.name for each in outputs)}. Export it with one, or name that logits."
        )
    return chosen[0]


class OnnxNetwork:
    def __init__(self, file: str) -> None:
        tensors = onnx.load(file, load_external_data=False).graph.initializer
        beside = {ExternalDataInfo(each).location for each in tensors if uses_external_data(each)}
        files = [Path(file), *(Path(file).parent / name for name in sorted(beside))]
        for missing in (each for each in files if not each.is_file()):
            raise InputError(f"{file} keeps its weights in {missing}, which isn't there.")
        self.sha256 = hash_of(*files)
        self.n_weights = sum(math.prod(each.dims) for each in tensors)

        self._session = _session(file)
        match self._session.get_inputs():
            case [only] if only.type in INPUTS:
                self._input, self._dtype = only.name, INPUTS[only.type]
            case inputs:
                names = ", ".join(f"{each.name} ({each.type})" for each in inputs)
                raise InputError(f"{file} must take just a batch of images, but takes {names}.")
        sides = [side if isinstance(side, int) and side > 0 else None for side in only.shape]
        self._layout = Layout.of(sides, file)
        self._output = _scores_among(self._session.get_outputs(), file)

    def signature(self) -> Signature:
        shape = self._layout.shape
        found = Signature(self.sha256, shape, shape is not None, takes_bytes=self._dtype == "uint8")
        stated = self._session.get_modelmeta().custom_metadata_map
        if not {"task", "names", "imgsz"} <= stated.keys():
            return found
        # Ultralytics, which shows its classifiers the largest square in the middle.
        if stated["task"] != "classify":
            raise InputError(f"Its task is to {stated['task']}, and it must be to classify.")
        names, (height, width) = (ast.literal_eval(stated[key]) for key in ("names", "imgsz"))
        classes = [str(names[number]) for number in range(len(names))]
        return found._replace(shape=shape or (height, width), classes=classes, crop=1.0)

    def _run(self, batch: np.ndarray) -> np.ndarray:
        batch = np.moveaxis(batch, -1, 1) if self._layout.channels_first else batch
        batch = batch.round().clip(0, 255) if self._dtype == "uint8" else batch
        given = {self._input: np.ascontiguousarray(batch, self._dtype)}
        return conventions.as_rows(self._session.run([self._output], given)[0], len(batch))

    def forward(self, images: np.ndarray) -> np.ndarray:
        fixed = self._layout.batch
        return conventions.in_batches(self._run, images, fixed or conventions.BATCH, bool(fixed))


@lru_cache(maxsize=2)
def opened(file: str, sha256: str) -> OnnxNetwork:
    if (network := OnnxNetwork(file)).sha256 != sha256:
        raise InputError(f"{file} has changed since the run began.")
    return network
