"""The tables of settings for the models. docs/settings.md explains each key."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from plantbench.strict_settings import Settings

Share = Annotated[float, Field(gt=0, lt=1)]
Width = Annotated[float, Field(gt=0, le=1)]
Side = Annotated[int, Field(ge=32, le=512)]
Grid = Annotated[list[PositiveInt], Field(min_length=1), AfterValidator(lambda v: sorted(set(v)))]


class Images(Settings):
    colour: Literal["excess_green", "rgb"] = "excess_green"
    size: Annotated[int, Field(ge=3, le=512)] | None = None
    pad: bool = False


class GPLVM(Settings):
    fitter: Literal["fast", "gpy"] = "fast"
    pca_share: Share = 0.75
    inducing: Grid = Field(default_factory=lambda: [50, 75, 100, 125, 150])
    inducing_share: Share = 0.95
    dimensions: Grid = Field(default_factory=lambda: [10, 25, 50, 75, 100, 150])
    max_iter: PositiveInt = 10_000


class PCA(Settings):
    components: PositiveInt = 150


class Networks(Settings):
    weights: str = "imagenet"
    width: Width = 1.0
    size: Annotated[int, Field(ge=32, le=512, multiple_of=32)] = 64
    batch_size: PositiveInt = 8


class Autoencoder(Settings):
    code_sizes: Grid = Field(default_factory=lambda: [10, 20, 50, 75, 100])
    runs: PositiveInt = 10
    epochs: PositiveInt = 1000
    decoder_width: Width = 1.0
    learning_rate: PositiveFloat = 1e-3


class VGG16(Settings):
    epochs: PositiveInt = 50
    plain_epochs: NonNegativeInt = 0
    learning_rate: PositiveFloat = 1e-4


class Selection(Settings):
    alpha: Share = 0.1


class SVM(Settings):
    random_trials: PositiveInt = 10
    guided_trials: NonNegativeInt = 10
    inner_folds: Annotated[int, Field(ge=2)] = 5


class Training(Settings):
    start: Literal["random", "pretrained"] = "random"
    train_all: bool = False
    size: Side = 256
    epochs: PositiveInt = 200
    patience: PositiveInt = 20
    batch_size: PositiveInt = 32
    learning_rate: PositiveFloat = 1e-3
    anneal: bool = False
    poses: Annotated[int, Field(ge=1, le=4)] = 1
    validation_share: Share = 0.1


class Probe(Settings):
    backbone: Literal["dinov2-small", "dinov2-base"] = "dinov2-base"
    size: Side = 224


class Concepts(Settings):
    count: PositiveInt = 48
    size: Side = 128


class OneClass(Settings):
    size: Annotated[int, Field(ge=32, le=512, multiple_of=16)] = 128
    classes_per_cluster: PositiveInt = 17
    epochs: PositiveInt = 100
    siamese_epochs: PositiveInt = 50
    least_steps: PositiveInt = 20
    patience: PositiveInt = 5
    batch_size: PositiveInt = 16
    negatives: PositiveInt = 400
    softmax: Annotated[list[bool], Field(min_length=1)] = Field(
        default_factory=lambda: [False, True]
    )
    validation_share: Share = 0.2
    routes: PositiveInt = 3
    code_size: NonNegativeInt = 8


class OwnModel(Settings):
    factory: Annotated[str, Field(pattern=r"^\w+(\.\w+)*:\w+(\.\w+)*$")] | None = None
    kind: Literal["classifier", "extractor"] = "classifier"
    options: dict[str, Any] = Field(default_factory=dict)
    size: Annotated[int, Field(ge=8, le=512)] | None = None
    epochs: PositiveInt | None = None
    learning_rate: PositiveFloat | None = None
    file: str | None = None
    white: Literal[1, 255] | None = None
    classes: list[str] | None = None
    folder: str = ""  # the job file's

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.factory is None) == (self.file is None):
            raise ValueError(
                'a model needs either factory = "module:function" or file = "x.keras".'
            )
        if self.file and not self.white:
            raise ValueError(
                f"say what {self.file} takes for a white pixel: white = 1 or white = 255."
            )
        return self
