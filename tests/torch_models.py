"""PyTorch models as users have them. As a script, it trains one and exports it in many ways.

The tests' own process has TensorFlow, so they never import this.
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import nn

SIDE, MEAN, STD = 32, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def classifier(shape, n_classes):
    return nn.Sequential(
        *[nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.AvgPool2d(2)],
        *[nn.Conv2d(8, 16, 3, padding=1), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()],
        *[nn.Dropout(0.1), nn.LazyLinear(n_classes) if shape else nn.Linear(16, n_classes)],
    )


def silent(shape, n_classes):
    """Its logits start at zero, and it always hands out the same module."""
    return _silent(n_classes)


@cache
def _silent(n_classes):
    network = classifier(None, n_classes)
    for each in network[-1].parameters():
        nn.init.zeros_(each)
    return network


def extractor(shape):
    return classifier(shape, 2)[:6]


@cache
def trained():
    network = classifier(None, 3).eval()
    network.load_state_dict(torch.load(Path(__file__).with_name("weights.pt")))
    return network


def predict(images):
    return trained()(torch.tensor(images).permute(0, 3, 1, 2))


class LastAndProbable(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, images):
        return self.network(images.permute(0, 3, 1, 2)).softmax(1)


class WithAnother(LastAndProbable):
    def forward(self, images):
        return -self.network(images), self.network(images)


def _normalised(images, transform):
    from PIL import Image
    from torchvision import transforms

    steps = transforms.Compose([transform, transforms.ToTensor(), transforms.Normalize(MEAN, STD)])
    return torch.stack([steps(Image.fromarray(each)) for each in images])


def _export(network, folder):
    import onnx

    def onnx_of(module, example, name, **options):
        torch.onnx.export(module, (example,), folder / name, verbose=False, **options)

    def pt2_of(module, example, name, **options):
        torch.export.save(torch.export.export(module, (example,), **options), folder / name)

    first, last = torch.zeros(5, 3, SIDE, SIDE), torch.zeros(2, SIDE, SIDE, 3)
    any_batch = {"dynamic_shapes": ({0: torch.export.Dim("batch")},)}
    onnx_of(network, first, "fixed.onnx")  # with its weights in a file beside it
    onnx_of(LastAndProbable(network).eval(), last, "last.onnx", external_data=False, **any_batch)
    pt2_of(network, first[:1], "fixed.pt2")
    pt2_of(LastAndProbable(network).eval(), last, "last.pt2", **any_batch)
    named = onnx.load(folder / "last.onnx")
    names = {number: f"kind {number:02}" for number in range(3)}
    stated = {"task": "classify", "names": str(names), "imgsz": str([SIDE, SIDE])}
    onnx.helper.set_model_props(named, stated)
    onnx.save(named, folder / "ultralytics.onnx")
    for name, second in {"named.onnx": "logits", "unnamed.onnx": "second"}.items():
        onnx_of(
            WithAnother(network).eval(), first, name, output_names=["first", second], dynamo=False
        )
    pt2_of(network.train(), first, "training.pt2")


def main(data, folder):
    from torchvision import transforms

    import plantbench as pb

    torch.manual_seed(0)
    data, bicubic = pb.load_dataset(data), transforms.InterpolationMode.BICUBIC
    images = _normalised(data.images, transforms.Resize((SIDE, SIDE), bicubic))
    label = torch.tensor(np.unique(data.labels, return_inverse=True)[1])
    network = classifier(None, 3)
    optimiser = torch.optim.Adam(network.parameters(), 0.02)
    for _ in range(100):
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(images), label, label_smoothing=0.1).backward()
        optimiser.step()
    torch.save(network.eval().state_dict(), folder / "weights.pt")
    wide = [np.hstack([each, each[:, ::-1][:, :21]]) for each in data.images[::9]]
    crop = transforms.Compose([transforms.Resize(SIDE, bicubic), transforms.CenterCrop(SIDE)])
    with torch.no_grad():
        own, of_wide = (network(x).softmax(1) for x in (images, _normalised(wide, crop)))
    np.savez(folder / "expected.npz", own=own, wide=wide, of_wide=of_wide)
    _export(network, folder)


def maps(folder):
    """Of the trained network, by both methods, for the images that are saved there."""
    import plantbench as pb

    network, images = trained().train(), np.load(folder / "images.npy").transpose(0, 3, 1, 2)
    options = {"integrated_gradients": {"steps": 256}, "grad_cam": {}, "input_x_gradient": {}}
    found = {name: pb.attribute(network, images, name, **options[name]) for name in options}
    assert network.training and "tensorflow" not in sys.modules
    weights = [each.numpy() for each in network.state_dict().values() if each.ndim]
    np.savez(folder / "maps.npz", *weights, **found)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:])) if sys.argv[2:] else maps(Path(sys.argv[1]))
