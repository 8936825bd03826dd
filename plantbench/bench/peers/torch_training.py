"""The papers' networks in PyTorch, and its fastest way to train them on a GPU."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from plantbench.backends.weights import DEVIATION, MEAN

WARM_STEPS = 3  # before a CUDA graph is captured


def _block5() -> list[nn.Module]:
    layers: list[nn.Module] = []
    for _ in range(3):
        layers += [nn.Conv2d(512, 512, 3, padding=1), nn.ReLU()]
    return [*layers, nn.MaxPool2d(2), _Flatten()]


class _Flatten(nn.Module):
    """In Keras's order, which is also the order in memory."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.permute(0, 2, 3, 1).flatten(1)


class _Unflatten(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.reshape(-1, 2, 2, 512).permute(0, 3, 1, 2)


def _with_weights(network: nn.Module, weights: Sequence[np.ndarray]) -> nn.Module:
    """Keras's come in the same order."""
    tensors = [each for each in network.state_dict().values() if each.ndim]
    for tensor, values in zip(tensors, weights, strict=True):
        turned = values.transpose(3, 2, 0, 1) if values.ndim == 4 else values.T
        tensor.copy_(torch.tensor(turned))
    return network


def vgg16_head(weights: Sequence[np.ndarray]) -> nn.Module:
    head = [nn.Linear(2048, 1024), nn.ReLU(), nn.Dropout(0.5), nn.Linear(1024, 2)]
    return _with_weights(nn.Sequential(*_block5(), *head), weights)


def autoencoder(weights: Sequence[np.ndarray]) -> nn.Module:
    """It ends in logits."""
    code_size = weights[6].shape[1]  # of the first kernel after block 5
    layers = [*_block5(), nn.Linear(2048, code_size), nn.Linear(code_size, 2048), nn.ReLU()]
    layers += [_Unflatten(), nn.Conv2d(512, 512, 1), nn.ReLU(), nn.BatchNorm2d(512, 1e-3)]
    for depth, filters in [(512, 512), (512, 512), (512, 256), (256, 128), (128, 64)]:
        layers += [nn.Upsample(scale_factor=2), nn.Conv2d(depth, filters, 5, padding=2)]
        layers += [nn.ReLU(), nn.BatchNorm2d(filters, 1e-3)]
    return _with_weights(nn.Sequential(*layers, nn.Conv2d(64, 3, 5, padding=2)), weights)


class _Normalise(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(MEAN)[:, None, None], persistent=False)
        self.register_buffer("deviation", torch.tensor(DEVIATION)[:, None, None], persistent=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (x - self.mean) / self.deviation


def densenet121(weights: Sequence[np.ndarray]) -> nn.Module:
    import timm

    network = timm.create_model("densenet121", num_classes=2)
    return _with_weights(nn.Sequential(_Normalise(), network), weights)


NETWORKS = {"vgg16": vgg16_head, "autoencoder": autoencoder, "densenet121": densenet121}
Update = Callable[[], object]


def adam(parameters: Iterable[nn.Parameter], rate: float) -> Update:
    return torch.optim.Adam(parameters, rate, eps=1e-7, fused=True, capturable=True).step


def rmsprop(parameters: Iterable[nn.Parameter], rate: float) -> Update:
    """It has no fused kernel, so it is compiled."""
    return torch.compile(torch.optim.RMSprop(parameters, rate, 0.9, 1e-7, capturable=True).step)


class Trainer:
    """The data stay on the card, the loss is compiled, and a whole step is one CUDA graph."""

    def __init__(
        self,
        network: nn.Module,
        examples: tuple[np.ndarray, np.ndarray],
        batch_size: int,
        in_bfloat16: bool,
        device: str = "cuda",
    ) -> None:
        torch.backends.cudnn.benchmark = True
        torch.set_float32_matmul_precision("high")  # TF32, as in TensorFlow and JAX
        self.network = network.to(device, memory_format=torch.channels_last)
        self.inputs, self.targets = (torch.tensor(each, device=device) for each in examples)
        self.rows = torch.arange(batch_size, device=device)
        self.total = torch.zeros((), device=device)
        self.device, self.in_bfloat16 = device, in_bfloat16

    def _logits(self) -> torch.Tensor:
        """With channels last, as the targets have them."""
        with torch.autocast(self.device, torch.bfloat16, self.in_bfloat16, cache_enabled=False):
            return self.network(self.inputs[self.rows].movedim(-1, 1)).float().movedim(1, -1)

    def _loss(self) -> torch.Tensor:
        if self.targets.ndim == 1:
            return functional.cross_entropy(self._logits(), self.targets[self.rows])
        return functional.binary_cross_entropy_with_logits(self._logits(), self.targets[self.rows])

    def first_logits(self) -> np.ndarray:
        self.network.eval()
        return np.array(self._logits().numpy(force=True))

    def capture(self, optimiser: Callable[..., Update], rate: float) -> None:
        self.network.train()
        # Kept, since the graph holds only the addresses of the optimiser's state.
        self.update = optimiser(self.network.parameters(), rate)
        loss = torch.compile(self._loss)

        def step() -> None:
            self.network.zero_grad()
            (found := loss()).backward()
            self.update()
            self.total.add_(found.detach())

        torch.cuda.synchronize()
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            for _ in range(WARM_STEPS):
                step()
        torch.cuda.synchronize()
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph, stream=stream):
            step()

    def epoch(self) -> float:
        """The sum of its batches' losses."""
        self.total.zero_()
        for rows in torch.randperm(len(self.inputs), device=self.device).split(len(self.rows)):
            self.rows.copy_(rows)
            self.graph.replay()
        return float(self.total)
