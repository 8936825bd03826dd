"""Hamrouni et al.'s model, and the same without its hierarchy or without its Siamese networks."""

from typing import TYPE_CHECKING, Any

from plantbench.engine.task import Task
from plantbench.steps import oneclass
from plantbench.steps.fitted import restorable
from plantbench.studies.recipes.recipe import Part, Recipe

if TYPE_CHECKING:
    from plantbench.studies.graph import Graph

# Roughly, on one core, to train on one image or pair at 128 px.
AUTOENCODER_SECONDS, SIAMESE_SECONDS = 0.016, 0.04


class OneClass(Recipe):
    budgets = tuple(
        f"oneclass.{key}" for key in ("size", "epochs", "siamese_epochs", "batch_size", "softmax")
    )
    tables, trains_a_network = ("oneclass",), True

    def __init__(self, graph: "Graph", model: str) -> None:
        super().__init__(graph, model)
        self.own, self.images = self.s.oneclass, graph.images([self.s.oneclass.size] * 2)
        self.flat, self.judged = model == "oneclass_flat", model != "oneclass_error"

    def _for_each_class(
        self, step: Any, part: Part, owner: str, seconds: float, arguments: Any
    ) -> list[Task]:
        """Named for the `owner`, which the variants share.

        Seeds go by a class's name, not its place.
        """
        return [
            self.graph.task(
                step,
                f"{part.home.format(owner)}/{step.name}/{number}",
                seconds,
                **arguments(number),
                seed=self.graph.seed(step.name, *part.coordinates, name),
            )
            for number, name in enumerate(self.graph.classes)
        ]

    def _training(self, epochs: int, seconds_each: float) -> tuple[float, dict[str, int]]:
        options = self.own.model_dump(include={"least_steps", "batch_size", "patience"})
        images = min(epochs, 20) * self.own.least_steps * self.own.batch_size
        return images * seconds_each * (self.own.size / 128) ** 2, options | {"epochs": epochs}

    def classifier(self, part: Part) -> dict[str, Any]:
        own, owner = self.own, "oneclass_flat" if self.flat else "oneclass"
        common = {
            "images": self.images,
            "validation_share": own.validation_share,
            **self.labelled(part),
        }
        classes = self._for_each_class(
            oneclass.class_images, part, "oneclass", 0.2, lambda c: {"number": c, **common}
        )
        clusters = self.graph.task(
            oneclass.clusters,
            f"{part.home.format(owner)}/clusters",
            classes=classes,
            classes_each=None if self.flat else own.classes_per_cluster,
        )
        seconds, options = self._training(own.epochs, AUTOENCODER_SECONDS)
        autoencoders = self._for_each_class(
            oneclass.class_autoencoder,
            part,
            "oneclass",
            seconds,
            lambda c: {"own": classes[c], "options": options},
        )
        rivals = {"classes": classes, "cluster": clusters["cluster"], "count": own.negatives}
        negatives = self._for_each_class(
            oneclass.negatives, part, owner, 0.2, lambda c: {"number": c, **rivals}
        )
        seconds, judging = self._training(own.siamese_epochs, SIAMESE_SECONDS)
        siameses = [
            self._for_each_class(
                oneclass.class_siamese,
                part,
                f"{owner}/{'softmax' if softmax else 'no_softmax'}",
                seconds,
                lambda c, softmax=softmax: {
                    "own": classes[c],
                    "others": negatives[c],
                    "autoencoder": autoencoders[c]["weights"],
                    "softmax": softmax,
                    "options": judging,
                },
            )
            for softmax in dict.fromkeys(own.softmax)
        ]
        return restorable(
            oneclass.OneClass,
            side=own.size,
            pad=self.s.images.pad,
            clusters=clusters,
            autoencoders=autoencoders,
            siameses=siameses if self.judged else [],
        )

    def on_test_images(self, step: Any, name: str, part: Part, **more: Any) -> Task:
        asked = len(self.graph.classes) if self.flat else self.own.classes_per_cluster
        seconds = 2 + self.graph.n / 4 * asked * 0.014 * (self.own.size / 128) ** 2
        return self.graph.task(
            step,
            name,
            seconds,
            classifier=self.classifier(part),
            images=self.images,
            **part.sides,
            **more,
        )

    def fit(self, part: Part) -> Task:
        return self.on_test_images(oneclass.oneclass, self.name(part), part)
