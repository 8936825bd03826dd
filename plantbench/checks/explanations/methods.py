"""All the attribution methods side by side, and an edge detector as their rival."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from plantbench.core.predictor import Attributable
from plantbench.core.settings import MethodOptions
from plantbench.errors import InputError
from plantbench.explain import scores

EDGES, INTEGRATED = "edges", "integrated_gradients"
TITLES = {
    "gradient": "Gradient",
    "input_x_gradient": "Input × gradient",
    "guided_backprop": "Guided backprop",
    "smoothgrad": "SmoothGrad",
    "integrated_gradients": "Integrated gradients",
    "deep_taylor": "Deep Taylor",
    "lrp_z": "LRP-z",
    "lrp_epsilon": "LRP-ε",
    "lrp_alpha1_beta0": "LRP-α1β0",
    "grad_cam": "Grad-CAM",
    "edges": "Edge detector",
    "chance": "Chance",
}


def with_steps(methods: MethodOptions, steps: int) -> MethodOptions:
    """Integrated gradients then take so many steps, however complete they are."""
    return {name: {"steps": steps} if name == INTEGRATED else methods[name] for name in methods}


def method_maps(
    predictor: Attributable, inputs: np.ndarray, targets: np.ndarray, methods: MethodOptions
) -> np.ndarray:
    """(N, methods + 1, H, W), signed; NaN for a method that has no rule for one of the layers.

    The last is the edge detector's.
    """
    count, height, width, _ = inputs.shape
    maps = np.full((count, len(methods) + 1, height, width), np.nan, np.float32)
    for place, (method, options) in enumerate(methods.items()):
        with suppress(InputError):
            maps[:, place] = predictor.signed_maps(inputs, targets, method, options)
    maps[:, -1] = [scores.edges(image) for image in inputs]
    return maps


def heats_of(maps: np.ndarray, methods: Iterable[str]) -> np.ndarray:
    """From one image's signed maps."""
    each = zip(maps, [*methods, EDGES], strict=True)
    return np.array([scores.saliency(signed, method) for signed, method in each])
