"""A .pt2 file, as `torch.export.save` writes it."""

import json
import os
import zipfile
from functools import lru_cache
from pathlib import Path
from unittest.mock import patch

import torch
from torch import nn
from torch.export.passes import move_to_device_pass

from plantbench.backends import conventions
from plantbench.backends.conventions import Layout, Signature
from plantbench.backends.torch.wrappers import DEVICE, FeatureMap, grid_of, scores_in
from plantbench.backends.weights import hash_of
from plantbench.errors import InputError


def _without_unpickling(file: str) -> torch.export.ExportedProgram:
    with zipfile.ZipFile(file) as archive:
        names = archive.namelist()
        configs = [json.loads(archive.read(x)) for x in names if x.endswith("_config.json")]
    if not any(name.endswith("/archive_format") for name in names):
        raise InputError(f"{file} wasn't written by torch.export.save of a current PyTorch.")
    is_pickled = any(part["use_pickle"] for each in configs for part in each["config"].values())
    if is_pickled or any("/aotinductor/" in name for name in names):
        raise InputError(
            f"{file} holds pickled objects or compiled code, which are never loaded. Export a "
            'network of plain tensors, or use predict = "module:function".'
        )
    with patch.dict(os.environ, TORCH_FORCE_WEIGHTS_ONLY_LOAD="1"):
        return torch.export.load(file)


def _tap_last_feature_map(graph: torch.fx.GraphModule) -> None:
    """Grad-CAM needs a module to hook, and an exported graph has only functions."""
    calls = [node for node in graph.graph.nodes if node.op == "call_function"]
    grids = {node: grid_of(node.meta.get("val")) for node in calls}
    convolved = {grids[node] for node in calls if "conv" in str(node.target)} - {None}
    if maps := [node for node in calls if grids[node] in convolved]:
        graph.add_submodule("last_feature_map", FeatureMap())
        with graph.graph.inserting_after(maps[-1]):
            tap = graph.graph.call_module("last_feature_map", (maps[-1],))
        maps[-1].replace_all_uses_with(tap, lambda user: user is not tap)
        graph.recompile()


class Exported(nn.Module):
    """It takes any number of images, with their channels first."""

    def __init__(self, file: str) -> None:
        super().__init__()
        self.sha256 = hash_of(Path(file))
        program = move_to_device_pass(_without_unpickling(file), DEVICE)
        taken = program.graph_signature.user_inputs
        if len(taken) != 1:
            raise InputError(f"{file} must take just a batch of images, but takes {len(taken)}.")
        example = next(node for node in program.graph.nodes if node.name in taken).meta["val"]
        self.layout = Layout.of([x if isinstance(x, int) else None for x in example.shape], file)
        self.dtype, self.graph = example.dtype, program.module()
        self.batch = self.layout.batch or 0
        if not self.batch:
            allowed = program.range_constraints[example.shape[0].node.expr]
            self.batch = int(min(max(conventions.BATCH, allowed.lower), allowed.upper))
        self.by_name = program.call_spec.in_spec.child(1).context
        _tap_last_feature_map(self.graph)

    def signature(self) -> Signature:
        shape = self.layout.shape
        return Signature(self.sha256, shape, bool(shape), takes_bytes=self.dtype == torch.uint8)

    def _run(self, batch: torch.Tensor) -> torch.Tensor:
        batch = batch if self.layout.channels_first else batch.movedim(1, -1)
        batch = batch if self.dtype.is_floating_point else batch.round().clip(0, 255)
        batch = batch.to(self.dtype).contiguous()
        outputs = self.graph(**{self.by_name[0]: batch}) if self.by_name else self.graph(batch)
        return conventions.as_rows(scores_in(outputs), len(batch))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return conventions.in_batches(self._run, images, self.batch, True, torch)

    def train(self, mode: bool = True) -> "Exported":
        """Its mode was settled when it was exported."""
        return self


@lru_cache(maxsize=2)
def opened(file: str, sha256: str) -> Exported:
    if (network := Exported(file)).sha256 != sha256:
        raise InputError(f"{file} has changed since the run began.")
    return network
