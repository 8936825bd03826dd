"""Training a PyTorch classifier, and putting back what it learned."""

import numpy as np
import torch
from torch import nn

from plantbench.backends.torch.classifier import Classifier
from plantbench.backends.torch.factories import TorchFactory
from plantbench.backends.torch.wrappers import DEVICE, as_batch
from plantbench.data.batches import Pool
from plantbench.data.preprocess import posed
from plantbench.errors import InputError
from plantbench.plumbing.checkpoint import State

PRETRAINED_RATE = 0.2  # of the new layers'


def _learned(network: nn.Module) -> list[torch.Tensor]:
    """Frozen weights are built again, so they needn't be stored."""
    frozen = {name for name, each in network.named_parameters() if not each.requires_grad}
    return [each for name, each in network.state_dict().items() if name not in frozen]


def _flat(tensors: list[torch.Tensor]) -> np.ndarray:
    return torch.cat([each.flatten().float() for each in tensors]).numpy(force=True)


def _put(tensors: list[torch.Tensor], flat: np.ndarray) -> None:
    parts = torch.tensor(flat).split([each.numel() for each in tensors])
    for tensor, part in zip(tensors, parts, strict=True):
        tensor.copy_(part.view(tensor.shape))


def fitted(factory: TorchFactory, n_classes: int, weights: np.ndarray) -> Classifier:
    network = factory.seeded(0, n_classes)
    _put(_learned(network), weights)
    return Classifier(network, factory.shape, factory.preprocessing, trains_here=True)


class Trainer:
    def __init__(
        self, factory: TorchFactory, n_classes: int, rate: float, poses: int, seed: int
    ) -> None:
        start = _flat(_learned(factory.seeded(seed, n_classes)))
        self._classifier, self._poses, self._seed = fitted(factory, n_classes, start), poses, seed
        self._network = self._classifier.whole.network
        trained = [each for each in self._network.parameters() if each.requires_grad]
        if not trained:
            raise InputError('It has nothing to train. Is it a kind = "extractor"?')
        new = {x for layer in factory.new_layers(self._network) for x in layer.parameters()}
        groups = [
            {"params": [x for x in trained if (x in new) == is_new], "first_rate": first_rate}
            for is_new, first_rate in [(True, rate), (False, PRETRAINED_RATE * rate)]
        ]
        self._optimiser = torch.optim.Adam(groups, fused=True)
        self._rng = np.random.default_rng(seed)

    def start_epoch(self, number: int, rate_share: float) -> None:
        """Each has its own seed, so no random state needs saving."""
        self._rng = np.random.default_rng([self._seed, number])
        torch.manual_seed(int(self._rng.integers(2**31)))
        for group in self._optimiser.param_groups:
            group["lr"] = float(rate_share * group["first_rate"])

    def _set_training(self) -> None:
        """A frozen batch norm keeps its statistics too."""
        self._network.train()
        for module in self._network.modules():
            own = list(module.parameters())
            if own and not any(each.requires_grad for each in own):
                module.eval()

    def steps(self, pool: Pool) -> np.ndarray:
        """The sums of the losses, of the right answers and of the images."""
        totals = torch.zeros(3, device=DEVICE, dtype=torch.float64)
        self._set_training()
        for images, label in pool.batches():
            rows = [0, 0] if len(images) == 1 else slice(None)  # a batch norm refuses one alone
            batch = as_batch(posed(images[rows], int(self._rng.integers(self._poses))))
            logits = self._classifier.module(batch)
            targets = torch.tensor(label[rows], device=DEVICE).long()
            loss = nn.functional.cross_entropy(logits, targets)
            self._optimiser.zero_grad()
            loss.backward()
            self._optimiser.step()
            right = (logits.argmax(1) == targets).float().mean()
            totals += len(images) * torch.stack([loss.detach(), right, torch.ones_like(right)])
        self._network.eval()
        return totals.numpy(force=True)

    def state(self) -> State:
        moments = self._optimiser.state_dict()["state"]
        return {"weights": self.weights()} | {
            f"adam.{number}.{name}": values.numpy(force=True)
            for number, each in moments.items()
            for name, values in each.items()
        }

    def restore(self, state: State) -> None:
        self.set_weights(state["weights"])
        saved = self._optimiser.state_dict()
        for key in (key for key in state if key.startswith("adam.")):
            _, number, name = key.split(".")
            saved["state"].setdefault(int(number), {})[name] = torch.tensor(state[key])
        self._optimiser.load_state_dict(saved)

    def weights(self) -> np.ndarray:
        return _flat(_learned(self._network))

    def set_weights(self, flat: np.ndarray) -> None:
        _put(_learned(self._network), flat)

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        return self._classifier.logits(inputs)
