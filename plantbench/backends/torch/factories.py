"""What builds a PyTorch module. These are handed about, so they import nothing of PyTorch."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import field
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self

from plantbench.backends import weights
from plantbench.backends.conventions import Preprocessing
from plantbench.backends.factories import Factory, UserFactory
from plantbench.backends.processes import TORCH, BackendError, hosted, kept
from plantbench.errors import InputError

if TYPE_CHECKING:
    from torch import nn

    from plantbench.backends.torch.backbones import Card
    from plantbench.backends.torch.wrappers import Preprocessed

PACKAGES = {"torch", "torchvision", "timm", "transformers", "lightning", "pytorch_lightning"}


class TorchFactory(Factory):
    preprocessing: Preprocessing

    @property
    def folders(self) -> tuple[str, ...]:
        """Of its code, if that is a user's."""
        return ()

    def new_layers(self, network: "nn.Module") -> "Sequence[nn.Module]":
        """Those that have learned nothing yet, and so train at the full rate."""
        return [network]

    def seeded(self, seed: int, *n_classes: int) -> "nn.Module":
        import torch

        torch.manual_seed(seed)
        return self.build(*n_classes)

    def _extractor(self) -> "Preprocessed":
        from plantbench.backends.torch.wrappers import Preprocessed

        return Preprocessed(self.seeded(0), self.preprocessing).eval()


def running_extractor(factory: TorchFactory) -> "Preprocessed":
    return kept(TORCH, factory, lambda: hosted(TORCH, factory._extractor, folders=factory.folders))


class UserModule(TorchFactory):
    code: UserFactory

    @property
    def folders(self) -> tuple[str, ...]:
        return self.code.folders

    def build(self, *n_classes: int) -> Any:
        """A copy, or a module that their code keeps would carry training from fold to fold."""
        import torch

        network: Any = deepcopy(self.code.build(*n_classes))
        if any(map(torch.nn.parameter.is_lazy, network.parameters())):
            network.eval()(torch.zeros(1, 3, *self.shape))  # which gives those their shapes
        return network


class _Trial:
    def builds_a_module(self, factory: UserFactory, *n_classes: int) -> bool:
        from torch import nn

        return isinstance(factory.build(*n_classes), nn.Module)


@lru_cache
def builds_a_module(factory: UserFactory, *n_classes: int) -> bool:
    """Only code that imports PyTorch, or a library made of it, is tried."""
    if not factory.imports() & PACKAGES:
        return False
    return hosted(TORCH, _Trial, folders=factory.folders).builds_a_module(factory, *n_classes)


def _catalogue() -> Any:
    from plantbench.backends.torch.backbones import Catalogue

    return Catalogue()


@lru_cache
def card_of(name: str) -> "Card":
    try:
        return hosted(TORCH, _catalogue).card(name)
    except BackendError as error:
        raise InputError(f"timm can't load {name!r}. {error}") from None


def weights_of(name: str, source: str) -> str | None:
    """The file, which is downloaded if need be. Only safetensors are read."""
    if source == "random":
        return None
    if source != "imagenet":
        return str(weights.locate(name.rpartition("/")[2], source))
    if not (repository := card_of(name).repository):
        raise InputError(f"timm has no published weights for {name!r}.")
    return str(weights.from_hub(name, repository, None, download=True))


class TimmFactory(TorchFactory):
    recipe: str  # JSON
    identity: str  # of its weights
    train_all: bool
    file: str | None = field(compare=False)

    @classmethod
    def named(cls, name: str, shape: tuple[int, int], source: str, train_all: bool) -> Self:
        card, file = card_of(name), weights_of(name, source)
        identity = weights.hash_of(file) if file else source
        return cls(
            shape, Preprocessing(1, card.mean, card.std), card.recipe, identity, train_all, file
        )

    def new_layers(self, network: Any) -> "Sequence[nn.Module]":
        heads = network.get_classifier() if self.file else network
        return heads if isinstance(heads, tuple) else [heads]  # a distilled network has two

    def build(self, *n_classes: int) -> Any:
        from plantbench.backends.torch import backbones

        if self.file and weights.hash_of(self.file) != self.identity:
            raise InputError(f"{self.file} has changed since the run began.")
        network = backbones.build(self.recipe, self.shape, self.file, sum(n_classes))
        if self.file and n_classes and not self.train_all:
            backbones.freeze_early_stages(network)
        return network
