"""`pb.attribute`, which loads only the library that the model is from."""

import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def attribute(
    model: Any, images: ArrayLike, method: str, target: ArrayLike | None = None, **options: Any
) -> np.ndarray:
    """Signed maps of what each pixel did for a logit of a Keras model or a PyTorch module.

    `images` are as the model takes them, and the maps have their shape. `target` is a class number,
    or one for each image; by default it is each image's largest logit. A map doesn't depend on the
    other images.
    """
    if "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module):
        from plantbench.backends.torch.attribution import attribute as by_captum

        return by_captum(model, images, method, target, **options)
    from plantbench.explain.attribution.attribute import attribute as by_our_rules

    return by_our_rules(model, images, method, target, **options)
