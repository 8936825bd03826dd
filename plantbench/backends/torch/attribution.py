"""Maps of a PyTorch module, by Captum, under the names and options that Keras models have."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from captum import attr
from numpy.typing import ArrayLike
from torch import Tensor, nn

from plantbench.backends.torch.wrappers import BATCH, FeatureMap, Logits, grid_of
from plantbench.errors import InputError
from plantbench.explain.requests import PATH_STEPS, checked_method, checked_targets, incomplete


class Subject(NamedTuple):
    logits: Callable[[Tensor], Tensor]
    module: nn.Module  # that has its layers


def gradient(net: Subject, images: Tensor, targets: Tensor) -> Tensor:
    return attr.Saliency(net.logits).attribute(images, targets, abs=False)


def input_x_gradient(net: Subject, images: Tensor, targets: Tensor) -> Tensor:
    return attr.InputXGradient(net.logits).attribute(images, targets)


def smoothgrad(
    net: Subject,
    images: Tensor,
    targets: Tensor,
    *,
    samples: int = 64,
    noise: float = 0.1,
    seed: int = 0,
) -> Tensor:
    tunnel, maps = attr.NoiseTunnel(attr.Saliency(net.logits)), []
    for image, target in zip(images.split(1), targets.tolist(), strict=True):
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            deviation = noise * float((image.max() - image.min()).detach())
            options = {"nt_samples": samples, "nt_samples_batch_size": min(samples, BATCH)}
            maps.append(
                tunnel.attribute(image, stdevs=deviation, target=target, abs=False, **options)
            )
    return torch.cat(maps)


def integrated_gradients(
    net: Subject,
    images: Tensor,
    targets: Tensor,
    *,
    baseline: ArrayLike = 0,
    steps: int | None = None,
    tolerance: float = 0.01,
) -> Tensor:
    start = torch.tensor(np.asarray(baseline)).to(images).expand(images[:1].shape)

    def integral(image: Tensor, target: int) -> Tensor:
        rise = float((net.logits(image) - net.logits(start))[0, target].detach())
        for count in [steps] if steps else PATH_STEPS:
            shares = attr.IntegratedGradients(net.logits).attribute(
                image, start, target, n_steps=count, internal_batch_size=BATCH
            )
            error = abs(float(shares.sum().detach()) - rise)
            if error <= tolerance * abs(rise) or steps:
                return shares
        warnings.warn(incomplete(count, rise, error), stacklevel=1)
        return shares

    return torch.cat(list(map(integral, images.split(1), targets.tolist())))


def _last_feature_map(net: Subject, image: Tensor, name: str | None) -> nn.Module:
    """Among the modules that run just once. Attention has four axes too, but no convolution's."""
    ran: list[tuple[nn.Module, tuple | None]] = []
    hooks = [
        each.register_forward_hook(lambda m, _, output: ran.append((m, grid_of(output))))
        for each in net.module.modules()
    ]
    try:
        net.logits(image)
    finally:
        for hook in hooks:
            hook.remove()
    modules = [module for module, _ in ran]
    convolved = {
        grid for module, grid in ran if grid and isinstance(module, nn.Conv2d | FeatureMap)
    }
    named = dict(net.module.named_modules()).get(f"network.{name}")
    for module, grid in reversed(ran):
        if grid in convolved and modules.count(module) == 1 and (name is None or module is named):
            return module
    raise InputError(f"Grad-CAM finds no feature map{f' named {name!r}' if name else ''}.")


def grad_cam(net: Subject, images: Tensor, targets: Tensor, *, layer: str | None = None) -> Tensor:
    """One at a time, since a fixed batch is filled up inside, where the layer is."""
    cam = attr.LayerGradCam(net.logits, _last_feature_map(net, images[:1], layer))
    pairs = zip(images.split(1), targets.tolist(), strict=True)
    coarse = torch.cat([cam.attribute(*pair, relu_attributions=True)[:1] for pair in pairs])
    fine = attr.LayerAttribution.interpolate(coarse, images.shape[2:], "bilinear")
    return fine.expand(images.shape) / images.shape[1]


METHODS: dict[str, Callable[..., Tensor]] = {
    "gradient": gradient,
    "input_x_gradient": input_x_gradient,
    "smoothgrad": smoothgrad,
    "integrated_gradients": integrated_gradients,
    "grad_cam": grad_cam,
}


@contextmanager
def _in_full_precision() -> Iterator[None]:
    before = torch.backends.cudnn.conv.fp32_precision
    torch.backends.cudnn.conv.fp32_precision = "ieee"
    try:
        yield
    finally:
        torch.backends.cudnn.conv.fp32_precision = before


@_in_full_precision()
@torch.enable_grad()
def maps_by(
    method: str,
    logits: Callable[[Tensor], Tensor],
    module: nn.Module,
    images: Tensor,
    targets: np.ndarray,
    options: Mapping[str, Any],
) -> np.ndarray:
    explain = checked_method(METHODS, method, options, " for a PyTorch model")
    images = images.detach().requires_grad_()
    traced = logits(images[:1]).sum()
    if (
        not traced.requires_grad
        or torch.autograd.grad(traced, images, allow_unused=True)[0] is None
    ):
        raise InputError("No gradient reaches this model's images.")
    parts = zip(
        images.split(BATCH), torch.tensor(targets).to(images.device).split(BATCH), strict=True
    )
    maps = [
        explain(Subject(logits, module), batch.detach().requires_grad_(), chosen.long(), **options)
        for batch, chosen in parts
    ]
    return torch.cat(maps).float().numpy(force=True)


def attribute(
    model: nn.Module, images: ArrayLike, method: str, target: ArrayLike | None, **options: Any
) -> np.ndarray:
    """The module is left as it was."""
    like = next(model.parameters(), torch.empty(0))
    given = images if isinstance(images, Tensor) else torch.tensor(np.ascontiguousarray(images))
    batch = given.detach().to(like.device, like.dtype)
    if batch.ndim != 4 or not len(batch):
        raise InputError(
            f"It takes a batch of images, like (N, 3, H, W), not {tuple(batch.shape)}."
        )
    modes = {module: module.training for module in model.modules()}
    try:
        for module in modes:  # as `eval` does, which an exported module refuses
            module.training = False
        try:
            logits = Logits(model, batch[np.arange(3) % len(batch)])
        except RuntimeError as error:
            raise InputError(
                f"The module fails on images shaped {tuple(batch.shape)}. Most take "
                f"(N, 3, H, W). {error}"
            ) from error
        explained = logits.uncentred
        with torch.no_grad():
            values = torch.cat([explained(part) for part in batch.split(BATCH)])
        largest = values.argmax(1).numpy(force=True)
        targets = largest if target is None else checked_targets(target, *values.shape)
        return maps_by(method, explained, logits, batch, targets, options)
    finally:
        for module, mode in modes.items():
            module.training = mode
