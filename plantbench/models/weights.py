"""VGG16's ImageNet weights, in timm's layout."""

import hashlib
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from plantbench.errors import InputError

REPOSITORY, FILE = "timm/vgg16.tv_in1k", "model.safetensors"
CONVOLUTIONS = (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)  # their places in `features`
MEAN, DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], dtype=np.float32)


def locate(source: str, download: bool = False) -> Path:
    """The file for "imagenet", or for a path. Only `download` ever touches the network."""
    if source != "imagenet":
        if not Path(source).is_file():
            raise InputError(f"There is no weights file at {source}.")
        return Path(source)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(REPOSITORY, FILE), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(REPOSITORY, FILE, local_files_only=not download))
    except Exception as error:  # the client's errors have no common base
        raise InputError(
            f"Can't get the ImageNet weights {REPOSITORY} ({type(error).__name__}). Run "
            "`plantbench fetch weights` where there is internet, or set networks.weights to a file."
        ) from None


def identity(source: str) -> str:
    """What a result depends on: the published weights' name, or a file's content."""
    if source in ("imagenet", "random"):
        return source
    with locate(source).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def read_convolutions(path: Path) -> list[list[np.ndarray]]:
    """Kernel and bias of the 13 convolutions, in Keras's layout."""
    try:
        with safe_open(path, "numpy") as file:
            names = [f"features.{place}" for place in CONVOLUTIONS]
            pairs = [[file.get_tensor(f"{n}.{part}") for part in ("weight", "bias")] for n in names]
    except SafetensorError as error:
        raise InputError(f"{path} isn't VGG16 in timm's safetensors layout: {error}") from None
    return [[kernel.transpose(2, 3, 1, 0), bias] for kernel, bias in pairs]
