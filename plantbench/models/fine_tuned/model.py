"""The built-in networks. Each one's name is also that of its function in `algorithm.py`."""

from collections.abc import Callable, Iterator
from functools import cached_property

from plantbench.backends.factories import Factory
from plantbench.backends.weights import Weights
from plantbench.core.results import DatasetResults
from plantbench.core.words import Citation
from plantbench.models.fine_tuned.base import FineTuned, how_trained
from plantbench.models.fine_tuned.training import TrainingSettings
from plantbench.models.vgg16_paper.model import SIMONYAN

HUANG = Citation(
    "Huang et al. 2017", "Huang G, et al. (2017). Densely connected convolutional networks. CVPR."
)
SANDLER = Citation(
    "Sandler et al. 2018",
    "Sandler M, et al. (2018). MobileNetV2: inverted residuals and linear bottlenecks. CVPR.",
)
HE = Citation(
    "He et al. 2016", "He K, et al. (2016). Deep residual learning for image recognition. CVPR."
)
ZOPH = Citation(
    "Zoph et al. 2018",
    "Zoph B, et al. (2018). Learning transferable architectures for scalable image recognition. "
    "CVPR.",
)


class BuiltInFactory(Factory):
    network: str
    weights: Weights | None = None
    train_all: bool = False

    def build(self, *n_classes: int) -> Callable:
        from plantbench.models.fine_tuned import algorithm

        start = (self.weights.source, self.train_all) if self.weights else ()
        return getattr(algorithm, self.network)((*self.shape, 3), *n_classes, *start)


class BuiltInNetwork(FineTuned):
    has_published_weights = True

    def pretrained(self) -> list[str]:
        wanted = self.training.start == "pretrained" and self.job.networks.weights != "random"
        return [self.name] if wanted and self.has_published_weights else []

    @cached_property
    def factory(self) -> BuiltInFactory:
        shape = self.graph.shape(self.training.size)
        if not self.pretrained():
            return BuiltInFactory(shape, self.name)
        weights = Weights.of(self.name, self.job.networks.weights)
        return BuiltInFactory(shape, self.name, weights, self.training.train_all)

    @classmethod
    def methods(cls, data: DatasetResults, name: str) -> Iterator[str]:
        training, is_pretrained = data.job.table(TrainingSettings), data.run["pretrained"][name]
        start = "ImageNet weights" if is_pretrained else "random weights"
        what = "its last stage" if is_pretrained and not training.train_all else "it"
        yield (
            f"{data.title(name)} ({cls.citations[0]}) started from {start}; {what} was "
            f"{how_trained(training)}."
        )


class DenseNet121(BuiltInNetwork):
    name, title, citations = "densenet121", "DenseNet-121", (HUANG,)


class MobileNetV2(BuiltInNetwork):
    name, title, citations = "mobilenetv2", "MobileNetV2", (SANDLER,)


class ResNet50(BuiltInNetwork):
    name, title, citations = "resnet50", "ResNet50", (HE,)


class VGG16(BuiltInNetwork):
    name, title, citations = "vgg16", "VGG16", (SIMONYAN,)


class NASNet(BuiltInNetwork):
    name, title, citations = "nasnet", "NASNet", (ZOPH,)
    has_published_weights = False
