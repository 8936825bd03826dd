"""`pb.find_plant`."""

from collections.abc import Iterable, Iterator
from itertools import batched

import numpy as np

from plantbench.backends.weights import Weights, fetch
from plantbench.data.masks import segment, telling
from plantbench.data.plant_finding import SIDE, patch_shares, refined
from plantbench.data.preprocess import framed
from plantbench.errors import InputError

NETWORK = "dinov2-small"
AT_ONCE = 32


def find_plant_by(
    images: Iterable[np.ndarray], weights: Weights | None
) -> Iterator[np.ndarray | None]:
    """With no `weights`, by colour alone."""
    if weights is None:
        yield from (telling(segment(image)) for image in images)
        return
    for batch in batched(images, AT_ONCE):
        from plantbench.backends.keras.dinov2 import patch_tokens

        tokens = patch_tokens(np.array([framed(x, (SIDE, SIDE)) for x in batch]), weights.source)
        for image, shares in zip(batch, patch_shares(tokens), strict=True):
            yield telling(refined(image, shares))


def _as_rgb(image: object) -> np.ndarray:
    pixels = np.asarray(image)
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[-1] != 3 or not pixels.size:
        raise InputError(
            f"find_plant takes a list of uint8 RGB images (H, W, 3), and one is {pixels.dtype} "
            f"{pixels.shape}."
        )
    return pixels


def find_plant(images: Iterable[np.ndarray], weights: str = "imagenet") -> list[np.ndarray | None]:
    """A boolean mask for each uint8 RGB image, or None if it shows no plant, or no background.

    `weights` are DINOv2-small's, as the setting `networks.weights` names them.
    """
    from plantbench.plumbing.quiet import without_greetings

    fetch(NETWORK, weights)
    chosen = None if weights == "random" else Weights.of(NETWORK, weights)
    with without_greetings():
        return list(find_plant_by(map(_as_rgb, images), chosen))
