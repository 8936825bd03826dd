"""Pretrained weights: where they are, and what a result depends on."""

import hashlib
from collections.abc import Iterable
from dataclasses import field
from pathlib import Path
from typing import Self

import numpy as np
from safetensors import SafetensorError, safe_open

from plantbench.errors import InputError
from plantbench.plumbing.record import Record

REPOSITORIES = {
    "vgg16": "timm/vgg16.tv_in1k",
    "densenet121": "timm/densenet121.tv_in1k",
    "resnet50": "timm/resnet50.tv_in1k",
    "mobilenetv2": "timm/mobilenetv2_100.ra_in1k",
    "dinov2-small": "facebook/dinov2-small",
    "dinov2-base": "facebook/dinov2-base",
}
# Commits, so that a change on the hub can't change a result.
REVISIONS = {
    "vgg16": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    "densenet121": "f0d0f2698a02cb133b09d48396db6e1e46fe9f3b",
    "resnet50": "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
    "mobilenetv2": "5afa12513b048c79b9147a5d210e9bdc50035481",
    "dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
}
OF_DEFAULT_MODELS = ("vgg16", "densenet121", "dinov2-small", "dinov2-base")
FILE = "model.safetensors"
NAMED_SOURCES = ("imagenet", "random")  # any other is a path
MEAN, DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], dtype=np.float32)


def locate(network: str, source: str, download: bool = False) -> Path:
    """`source` is "imagenet" for the published weights, a file, or a folder of NETWORK.safetensors.

    Only `download` ever touches the network.
    """
    if source != "imagenet":
        file = Path(source, f"{network}.safetensors") if Path(source).is_dir() else Path(source)
        if not file.is_file():
            raise InputError(f"There is no weights file at {file}.")
        return file
    return from_hub(network, REPOSITORIES[network], REVISIONS[network], download)


def from_hub(network: str, repository: str, revision: str | None, download: bool) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(repository, FILE, revision=revision), str):
        return Path(cached)
    try:
        return Path(
            hf_hub_download(repository, FILE, revision=revision, local_files_only=not download)
        )
    except Exception as error:  # the client's errors have no common base
        raise InputError(
            f"Can't get the weights {repository} ({type(error).__name__}). Run `plantbench fetch "
            f"{network}` where there is internet, or set networks.weights to a copy."
        ) from None


def hash_of(*files: str | Path) -> str:
    digest = hashlib.sha256()
    for file in files:
        with Path(file).open("rb") as stream:
            hashlib.file_digest(stream, lambda: digest)
    return digest.hexdigest()


def is_offered(network: str, source: str) -> bool:
    """Whether the source is meant to have this network. A single file is some model's."""
    return source == "imagenet" or Path(source, f"{network}.safetensors").is_file()


def identity(network: str, source: str) -> str:
    """What a result depends on: the published weights' revision, or a file's content."""
    if source == "imagenet":
        return f"{REPOSITORIES[network]}@{REVISIONS[network]}"
    if source == "random":
        return source
    return hash_of(locate(network, source))


class Weights(Record):
    """Where one network's weights come from."""

    network: str
    identity: str
    source: str = field(compare=False)

    @classmethod
    def of(cls, network: str, source: str) -> Self:
        return cls(network, identity(network, source), source)


def read(network: str, source: str, names: Iterable[str]) -> list[np.ndarray]:
    """These tensors, with kernels turned from PyTorch's layout into Keras's."""
    path = locate(network, source)
    try:
        with safe_open(path, "numpy") as file:
            tensors = [file.get_tensor(name) for name in names]
    except SafetensorError as error:
        raise InputError(f"{path} isn't a copy of {REPOSITORIES[network]}: {error}") from None
    return [t.transpose(2, 3, 1, 0) if t.ndim == 4 else t.T if t.ndim == 2 else t for t in tensors]


def fetch(network: str, source: str) -> None:
    """Download the weights if need be, and see that they are this network's."""
    telling = {
        "vgg16": "features.28.weight",
        "densenet121": "features.norm5.weight",
        "resnet50": "layer4.2.conv3.weight",
        "mobilenetv2": "conv_head.weight",
    }
    if source != "random":
        locate(network, source, download=True)
        read(network, source, [telling.get(network, "embeddings.cls_token")])
