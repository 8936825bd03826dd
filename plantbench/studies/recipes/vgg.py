"""The first paper's VGG16, on its small images."""

from functools import cached_property
from typing import Any

from plantbench.engine.task import Task, Unkeyed
from plantbench.models import weights
from plantbench.steps import cnn
from plantbench.steps.fitted import restorable
from plantbench.studies.recipes.recipe import Part, Recipe

TRUNK_SECONDS, BLOCK5_SECONDS = 0.02, 0.008  # roughly, on one core for one image at 64 px


class OnTrunk(Recipe):
    """A model that starts with VGG16's frozen blocks."""

    uses_pixels = trains_a_network = True

    def pretrained(self) -> list[str]:
        return ["vgg16"]

    @cached_property
    def backbone(self) -> dict[str, Any]:
        net = self.s.networks
        identity = weights.identity("vgg16", net.weights)
        return {
            "source": Unkeyed(net.weights),
            "identity": identity,
            "width": net.width,
            "size": net.size,
        }

    def seconds(self, for_each_image: float) -> float:
        return 1 + self.graph.n * for_each_image * (self.s.networks.size / 64) ** 2

    def trunk(self, name: str, view_seed: int | None) -> Task:
        return self.graph.task(
            cnn.trunk,
            f"trunk/{name}",
            self.seconds(TRUNK_SECONDS * self.s.networks.width**2),
            pixels=self.graph.pixels["pixels"],
            backbone=self.backbone,
            view_seed=view_seed,
        )


class VGG16(OnTrunk):
    budgets = (
        "vgg16.epochs",
        "vgg16.plain_epochs",
        "vgg16.learning_rate",
        "networks.width",
        "networks.weights",
    )
    tables = ("vgg16", "networks")

    @cached_property
    def views(self) -> list[Task]:
        """What it trains on in each epoch."""
        epochs, plain = self.s.vgg16.epochs, self.s.vgg16.plain_epochs
        augmented = [
            self.trunk(f"view{e}", self.graph.seed("view", e)) for e in range(epochs - plain)
        ]
        return augmented + [self.trunk("plain", None)] * min(plain, epochs)

    def fit(self, part: Part) -> Task:
        s = self.s
        return self.graph.task(
            cnn.vgg16,
            self.name(part),
            self.seconds(s.vgg16.epochs * (BLOCK5_SECONDS * s.networks.width**2 + 5e-4)),
            encoded=self.trunk("plain", None)["encoded"],
            views=self.views,
            label=self.graph.label,
            **part.sides,
            backbone=self.backbone,
            learning_rate=s.vgg16.learning_rate,
            batch_size=s.networks.batch_size,
            seed=self.seed(part),
        )

    def classifier(self, part: Part) -> dict[str, Any]:
        side, colour = self.graph.pixels["side"], self.s.images.colour
        return restorable(
            cnn.VGG16, side=side, colour=colour, backbone=self.backbone, fit=self.fit(part)
        )
