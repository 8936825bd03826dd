"""Each attribution method on DenseNet-121 at 128 px, against Captum on the same network.

Captum's LRP has no rule for this network's concatenations, so the relevance methods stand alone.
"""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from plantbench.bench.case import Case, Implementation, Trial, Work, close, on_gpu
from plantbench.bench.cases.networks import densenet_weights

SIDE, CAPTUM_STEPS, SAMPLES, TORCH_BATCH = 128, 32, 16, 8
HEAD = np.random.default_rng(0).normal(0.01, 0.03, (1024, 1)).astype("float32")


def _images(trial: Trial) -> np.ndarray:
    from plantbench import load_dataset
    from plantbench.data.preprocess import framed
    from plantbench.data.synthetic import write_field

    data = load_dataset(write_field(trial.scratch / "field", plots=2))
    return np.array(
        [framed(image, (SIDE, SIDE)) for image in data.images[: trial.size]]
    ) / np.float32(255)


@cache
def _keras_network(scratch: Path) -> Any:
    from plantbench.models.fine_tuned.algorithm import densenet121

    model = densenet121((SIDE, SIDE, 3), 1, densenet_weights(scratch))
    model.layers[-1].set_weights([HEAD, np.zeros(1)])
    return model


@cache
def _torch_network(scratch: Path) -> Any:
    """Channels last and with no gradients for the weights, which is PyTorch's fastest."""
    import torch
    from safetensors.torch import load_file
    from torch import nn
    from torch.nn import functional

    from plantbench.backends.weights import DEVIATION, MEAN
    from plantbench.plumbing.child import Child

    helper = Child({})  # TensorFlow and PyTorch don't get on in one process
    file = helper.call("plantbench.bench.cases.networks:densenet_weights", scratch)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.set_default_device(device)
    torch.backends.cudnn.allow_tf32 = False  # as in ours
    w = load_file(file, device)
    helper.close()
    w = {
        k: v.contiguous(memory_format=torch.channels_last) if v.ndim == 4 else v
        for k, v in w.items()
    }

    class DenseNet(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.relus = nn.ModuleList(nn.ReLU() for _ in range(121))  # Captum hooks each

        def forward(self, x: Any) -> Any:
            relus = iter(self.relus)

            def norm(x: Any, name: str) -> Any:
                parts = (
                    w[f"features.{name}.{p}"]
                    for p in ("running_mean", "running_var", "weight", "bias")
                )
                return next(relus)(functional.batch_norm(x, *parts))

            def conv(x: Any, name: str, stride: int = 1) -> Any:
                kernel = w[f"features.{name}.weight"]
                return functional.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2)

            x = (x - torch.tensor(MEAN)[:, None, None]) / torch.tensor(DEVIATION)[:, None, None]
            x = conv(x.contiguous(memory_format=torch.channels_last), "conv0", 2)
            x = functional.max_pool2d(norm(x, "norm0"), 3, 2, 1)
            for block, count in enumerate((6, 12, 24, 16), 1):
                for name in (f"denseblock{block}.denselayer{n + 1}" for n in range(count)):
                    y = conv(norm(x, f"{name}.norm1"), f"{name}.conv1")
                    x = torch.cat([x, conv(norm(y, f"{name}.norm2"), f"{name}.conv2")], 1)
                if block < 4:
                    name = f"transition{block}"
                    x = functional.avg_pool2d(conv(norm(x, f"{name}.norm"), f"{name}.conv"), 2)
            return norm(x, "norm5").mean((2, 3)) @ torch.tensor(HEAD)

    torch.set_num_threads(1)
    return DenseNet().eval()


def _ours(method: str, **options: Any) -> Implementation:
    def prepare(trial: Trial) -> Work:
        from plantbench import attribute

        return partial(
            attribute, _keras_network(trial.scratch), _images(trial), method, 0, **options
        )

    return Implementation(prepare)


def _captum(explain: Callable[[Any, Any, Any], Any]) -> dict[str, Implementation]:
    """`explain` takes Captum's module of methods, the network and the images."""

    def prepare(trial: Trial) -> Work:
        import torch
        from captum import attr

        network = _torch_network(trial.scratch)
        images = torch.tensor(_images(trial)).permute(0, 3, 1, 2)
        return lambda: np.moveaxis(explain(attr, network, images).numpy(force=True), 1, -1)

    return {"captum": Implementation(prepare, needs=["captum"])}


def _captum_errors(attr: Any, network: Any, images: Any) -> Any:
    options = {
        "n_steps": CAPTUM_STEPS,
        "internal_batch_size": CAPTUM_STEPS * len(images) if images.is_cuda else TORCH_BATCH,
        "return_convergence_delta": True,
    }
    _, missing = attr.IntegratedGradients(network).attribute(images, target=0, **options)
    return missing[:, None]


def _captum_cam(attr: Any, network: Any, images: Any) -> Any:
    coarse = attr.LayerGradCam(network, network.relus[-1]).attribute(
        images, 0, relu_attributions=True
    )
    return (
        attr.LayerAttribution.interpolate(coarse, (SIDE, SIDE), "bilinear").expand(-1, 3, -1, -1)
        / 3
    )


def _integrated(choices: tuple[int, ...]) -> Implementation:
    """With the fewest steps that are as complete as the baseline's. Answers with its errors."""

    def prepare(trial: Trial) -> Work:
        from plantbench.explain.attribution.attribute import attribute, logits

        model, images = _keras_network(trial.scratch), _images(trial)
        rise = (logits(model, images) - logits(model, 0 * images[:1]))[:, 0]

        def errors(steps: int) -> np.ndarray:
            return (
                attribute(model, images, "integrated_gradients", 0, steps=steps).sum((1, 2, 3))
                - rise
            )

        known = trial.baseline_answer is not None
        enough = (n for n in choices if known and _as_complete(errors(n), trial.baseline_answer))
        steps = next(enough, choices[-1])
        print(
            f"Integrated gradients: {steps} steps, errors {errors(steps)}, "
            f"Captum's {trial.baseline_answer}"
        )
        return partial(errors, steps)

    return Implementation(prepare, warm_up=False)


def _as_complete(ours: np.ndarray, theirs: np.ndarray) -> bool:
    return bool(np.abs(ours).mean() <= np.abs(theirs).mean())


def _case(
    method: str, baseline: Callable | None = None, tolerance: float = 0.02, **options: Any
) -> Case:
    about = f"{method}{f' with {SAMPLES} samples' if options else ''}, on DenseNet-121 at {SIDE} px"
    ours, theirs = {"plantbench": _ours(method, **options)}, _captum(baseline) if baseline else {}
    return Case(
        f"attribution.{method}",
        about,
        "images",
        (1,) if options else (1, 8),
        ours,
        theirs,
        close(tolerance),
    )


_INTEGRATED = Case(
    "attribution.integrated_gradients",
    f"With the fewest steps that are as complete as Captum's {CAPTUM_STEPS}",
    "images",
    (3,),
    {"plantbench": _integrated((8, 16, 32, 64))},
    _captum(_captum_errors),
    _as_complete,
    floor=1.2,
    goal=2,
)
CASES = [
    _case("gradient", lambda attr, net, x: attr.Saliency(net).attribute(x, 0, abs=False)),
    _case("input_x_gradient", lambda attr, net, x: attr.InputXGradient(net).attribute(x, 0)),
    _case("guided_backprop", lambda attr, net, x: attr.GuidedBackprop(net).attribute(x, 0)),
    _case("grad_cam", _captum_cam),
    _case(
        "smoothgrad",
        lambda attr, net, x: attr.NoiseTunnel(attr.Saliency(net)).attribute(
            x,
            nt_samples=SAMPLES,
            nt_samples_batch_size=TORCH_BATCH // len(x),
            stdevs=0.0,
            target=0,
            abs=False,
        ),
        samples=SAMPLES,
        noise=0.0,  # the two can't share their draws, and noise costs nothing
    ),
    _INTEGRATED,
    on_gpu(_INTEGRATED, (3,)),
    *map(_case, ("deep_taylor", "lrp_z", "lrp_epsilon", "lrp_alpha1_beta0")),
]
