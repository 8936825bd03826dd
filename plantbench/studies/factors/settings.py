"""The study's settings. The defaults are the paper's; docs/settings.md explains each."""

from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from plantbench.strict_settings import Settings, suggestion

Share = Annotated[float, Field(gt=0, lt=1)]
Width = Annotated[float, Field(gt=0, le=1)]
Grid = Annotated[list[PositiveInt], Field(min_length=1), AfterValidator(lambda v: sorted(set(v)))]
Names = Annotated[list[str], Field(min_length=1), AfterValidator(lambda v: list(dict.fromkeys(v)))]
EngineName = Literal["python", "r"]

MODELS = {
    "vgg16": "VGG16",
    "gplvm": "GP-LVM",
    "cae": "Autoencoder",
    "pca": "PCA",
    "majority": "Majority class",
}


class Protocol(Settings):
    """Strict, but for the shortcuts that are switched on."""

    ungrouped_folds: bool = False
    extract_on_all: bool = False
    select_on_all: bool = False
    tune_on_test: bool = False
    published_choices: bool = False
    engine: EngineName | None = None

    @property
    def shortcuts(self) -> list[str]:
        described = {
            "images of one group fall on both sides of a split": self.ungrouped_folds,
            "the extractor is fitted to all images": self.extract_on_all,
            "features are selected on all images": self.select_on_all,
            "the SVM is tuned on the test fold": self.tune_on_test,
        }
        return [words for words, taken in described.items() if taken]


PROTOCOLS = {
    "strict": Protocol(),
    "paper": Protocol(
        ungrouped_folds=True,
        extract_on_all=True,
        select_on_all=True,
        tune_on_test=True,
        published_choices=True,
    ),
}


class CrossValidation(Settings):
    repeats: PositiveInt = 10
    folds: Annotated[int, Field(ge=2)] = 5


class Images(Settings):
    colour: Literal["excess_green", "rgb"] = "excess_green"
    size: Annotated[int, Field(ge=3, le=512)] | None = None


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


class Saliency(Settings):
    permutations: PositiveInt = 10_000
    alpha_lrp: Share = 0.005
    alpha_latent: Share = 0.001


class FactorsSettings(Settings):
    seed: NonNegativeInt = 0
    models: Names = Field(default_factory=lambda: list(MODELS))
    protocols: Names = Field(default_factory=lambda: ["strict"])
    protocol: dict[Annotated[str, Field(pattern=r"^[a-z]\w*$")], Protocol] = Field(
        default_factory=dict
    )
    engine: EngineName | None = None
    shuffle_labels: bool = False
    cv: CrossValidation = CrossValidation()
    images: Images = Images()
    gplvm: GPLVM = GPLVM()
    pca: PCA = PCA()
    networks: Networks = Networks()
    cae: Autoencoder = Autoencoder()
    vgg16: VGG16 = VGG16()
    selection: Selection = Selection()
    svm: SVM = SVM()
    saliency: Saliency = Saliency()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        known = {"model": list(MODELS), "protocol": list({**PROTOCOLS, **self.protocol})}
        for kind, names in (("model", self.models), ("protocol", self.protocols)):
            if unknown := [name for name in names if name not in known[kind]]:
                hint = (
                    suggestion(unknown[0], known[kind]) or f" There are {', '.join(known[kind])}."
                )
                raise ValueError(f"there is no {kind} {unknown[0]!r}.{hint}")
        for name in PROTOCOLS.keys() & self.protocol.keys():
            if self.protocol[name].model_fields_set - {"engine"}:
                raise ValueError(f"only the engine of {name!r} can be set. Name a new protocol.")
        if self.networks.width < 1 and self.networks.weights != "random":
            raise ValueError('networks.width below 1 needs networks.weights = "random".')
        return self

    @property
    def chosen_protocols(self) -> dict[str, Protocol]:
        """Each with its engine: the whole run's if that is set, else its own, else Python."""
        return {
            name: (self.protocol | PROTOCOLS)[name].model_copy(
                update={
                    "engine": self.engine or self.protocol.get(name, Protocol()).engine or "python"
                }
            )
            for name in self.protocols
        }

    @property
    def uses_networks(self) -> bool:
        return bool({"vgg16", "cae"} & set(self.models))
