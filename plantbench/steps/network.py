"""A Keras classifier from any factory: its frozen trunk's output, and one fold's training."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from plantbench.checkpoint import Checkpoint
from plantbench.data.preprocess import content_of, framed, posed
from plantbench.data.splits import held_out, sides
from plantbench.engine.task import Output, step
from plantbench.errors import InputError
from plantbench.explain.scores import saliency
from plantbench.models.factories import Factory
from plantbench.models.heads import unseen
from plantbench.steps.fitted import Classifier, Decisions, stretched
from plantbench.steps.shards import Shards, batches, gathered


@step(version=1, gpu=True)
def encode(images: Mapping[str, Any], factory: dict, n_classes: int, pose: int) -> Output:
    """What the head trains on, for one shard in one pose.

    None if that is the images as they are.
    """
    from plantbench.models.networks import finetune, training

    trunk = finetune.trunk(Factory.described(factory), n_classes)
    if trunk is None and pose == 0:
        return {"index": None}
    values = posed(images["values"], pose)
    values = values if trunk is None else training.apply(trunk, values)
    dimensions = " ".join(["image", *(f"axis{i}" for i in range(1, values.ndim))])
    return {"index": ("image", images["index"]), "values": (dimensions, values)}


def _logits(model: Any, probabilities: bool, inputs: np.ndarray) -> np.ndarray:
    from plantbench.models.networks.training import apply

    outputs = apply(model, inputs).astype(np.float64)
    return np.log(np.maximum(outputs, 1e-45)) if probabilities else outputs


@step(version=3, gpu=True)
def network(
    images: Shards,
    encoded: list[Shards],
    factory: dict,
    options: dict,
    label: np.ndarray,
    group: np.ndarray,
    fold: np.ndarray,
    test_fold: int,
    seed: int,
    checkpoint: Checkpoint,
) -> Output:
    """`encoded` has the shards for each pose. Each shard takes the next pose in each epoch."""
    from plantbench.models.networks import finetune, training

    (train, test), n_classes = sides(fold, test_fold), int(label.max()) + 1
    poses = [images if shards[0]["index"] is None else shards for shards in encoded]
    held = np.zeros_like(train)
    held[train] = held_out(label[train], group[train], options["validation_share"], seed, True)
    stream = partial(batches, label=label, size=options["batch_size"])

    def epoch_batches(epoch: int) -> Iterator[training.Batch]:
        shards = [poses[(epoch + i) % len(poses)][i] for i in range(len(images))]
        return stream(shards, train & ~held, rng=np.random.default_rng([seed, epoch]))

    def validation() -> Iterator[training.Batch]:
        return stream(poses[0], held, rng=np.random.default_rng(0))

    architecture = Factory.described(factory), n_classes, options["learning_rate"]
    model = training.initialised(finetune.head, architecture, seed)
    stopping = training.EarlyStopping(validation, options["patience"], True) if held.any() else None
    history = training.train(
        model, epoch_batches, options["epochs"], checkpoint, stopping, options["anneal"]
    )
    logits = gathered(poses[0], test, partial(_logits, model, finetune.gives_probabilities(model)))
    offset = unseen(label[train], n_classes)
    return {
        **Decisions.from_logits(logits + offset).output(),
        "weights": ("weight", training.flat_weights(model)),
        "offset": ("class", offset),
        "fitted": {
            "history": history.tolist(),
            "best_epoch": stopping.best(list(history)) if stopping else len(history) - 1,
        },
    }


class Network(Classifier):
    """A Keras model of RGB in [0, 1], which every attribution method can explain."""

    def __init__(self, factory: dict, pad: bool, method: str) -> None:
        self.factory, self.pad, self.method = Factory.described(factory), pad, method

    model: Any
    outputs: np.ndarray  # for each class, its place among the model's outputs

    def prepare(self, rgb: np.ndarray) -> np.ndarray:
        return framed(rgb, self.factory.shape, self.pad)

    def signed_maps(
        self,
        inputs: np.ndarray,
        targets: np.ndarray,
        method: str,
        **options: Any,
    ) -> np.ndarray:
        """(N, H, W), summed over the channels, for prepared images."""
        from plantbench.explain.attribution.attribute import attribute

        options |= {"bounds": (0, 1)} if method == "deep_taylor" else {}
        scaled, chosen = inputs / np.float32(255), self.outputs[targets]
        return attribute(self.model, scaled, method, chosen, **options).sum(-1)

    def maps(self, images: Sequence[np.ndarray], targets: np.ndarray) -> np.ndarray:
        inputs = np.array(list(map(self.prepare, images)))
        try:
            signed = self.signed_maps(inputs, targets, self.method)
        except InputError:  # it has a layer that the method has no rule for
            return super().maps(images, targets)
        parts = [content_of(image.shape, self.factory.shape, self.pad) for image in images]
        heats = saliency(signed, self.method)
        return np.array([stretched(heat[part]) for heat, part in zip(heats, parts, strict=True)])


class Trained(Network):
    def __init__(self, fit: Mapping[str, Any], learning_rate: float, **common: Any) -> None:
        from plantbench.models.networks import finetune, training

        super().__init__(**common)
        self.offset = fit["offset"]
        self.outputs = np.arange(n_classes := len(self.offset))
        self.trunk = finetune.trunk(self.factory, n_classes)
        architecture = self.factory, n_classes, learning_rate
        self.head = training.restored(finetune.head, architecture, fit["weights"])
        finetune.centre_logits(self.head)
        self.probabilities = finetune.gives_probabilities(self.head)

    @cached_property
    def model(self) -> Any:
        from plantbench.models.networks.finetune import joined

        return joined(self.trunk, self.head)

    def decide(self, inputs: np.ndarray) -> Decisions:
        from plantbench.models.networks.training import apply

        encoded = inputs if self.trunk is None else apply(self.trunk, inputs)
        logits = _logits(self.head, self.probabilities, encoded)
        return Decisions.from_logits(logits + self.offset)


class Saved(Network):
    def __init__(self, outputs: list[int], **common: Any) -> None:
        from plantbench.models.networks.finetune import centre_logits, gives_probabilities

        super().__init__(**common)
        self.model, self.outputs = self.factory(len(outputs)), np.array(outputs)
        centre_logits(self.model)
        self.probabilities = gives_probabilities(self.model)

    def decide(self, inputs: np.ndarray) -> Decisions:
        from plantbench.explain.attribution.attribute import logits

        if self.model.output.shape[1] == 1:  # its logit is the difference between the two classes'
            found = logits(self.model, inputs / np.float32(255)) / 2
        else:
            found = _logits(self.model, self.probabilities, inputs)
        return Decisions.from_logits(found[:, self.outputs])


@step(version=2, gpu=True)
def saved_network(saved: dict, images: Shards, fold: np.ndarray, test_fold: int) -> Output:
    """Nothing is trained."""
    classifier, test = Saved(**saved), fold == test_fold
    probability = gathered(images, test, lambda inputs: classifier.decide(inputs).probability)
    return Decisions(probability.argmax(1), probability).output()
