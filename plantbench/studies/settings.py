"""A job's settings. Each study's preset lays its paper's values over these defaults."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, model_validator

from plantbench.strict_settings import Settings, suggestion
from plantbench.studies import model_settings as tables
from plantbench.studies.model_settings import Share

Names = Annotated[list[str], Field(min_length=1), AfterValidator(lambda v: list(dict.fromkeys(v)))]
Name = Annotated[str, Field(pattern=r"^[A-Za-z][\w-]*$")]
EngineName = Literal["python", "r"]

MODELS = {
    "vgg16": "VGG16",
    "gplvm": "GP-LVM",
    "cae": "Autoencoder",
    "combined": "GP-LVM with autoencoder",
    "concepts": "Concepts",
    "pca": "PCA",
    "densenet121": "DenseNet-121",
    "mobilenetv2": "MobileNetV2",
    "resnet50": "ResNet50",
    "nasnet": "NASNet",
    "oneclass": "One-class",
    "oneclass_flat": "One-class, no hierarchy",
    "oneclass_error": "One-class, no Siamese",
    "oneclass_pretrained": "One-class, pretrained",
    "probe": "DINOv2 probe",
    "contour": "Contour (MDM)",
    "background": "Background alone",
    "majority": "Majority class",
}
METHODS = (
    "gradient",
    "input_x_gradient",
    "guided_backprop",
    "smoothgrad",
    "integrated_gradients",
    "deep_taylor",
    "lrp_z",
    "lrp_epsilon",
    "lrp_alpha1_beta0",
    "grad_cam",
)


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
    repeats: PositiveInt = 1
    folds: Annotated[int, Field(ge=2)] | None = None
    test_share: Annotated[float, Field(gt=0, le=0.5)] | None = None


class Saliency(Settings):
    permutations: PositiveInt = 10_000
    alpha_lrp: Share = 0.005
    alpha_latent: Share = 0.001


class Explain(Settings):
    methods: Names = Field(default_factory=lambda: list(METHODS))
    method: str = "deep_taylor"
    images: PositiveInt = 400
    randomised: PositiveInt = 40
    samples: PositiveInt = 64
    tolerance: Share = 0.02

    def options(self) -> dict[str, dict]:
        """Each of the `methods`, with what it is given."""
        given: dict[str, dict] = {
            "smoothgrad": {"samples": self.samples},
            "integrated_gradients": {"tolerance": self.tolerance},
        }
        return {method: given.get(method, {}) for method in self.methods}


class Audit(Settings):
    alpha: Share = 0.01
    permutations: PositiveInt = 1999
    swapped: PositiveInt = 2000
    ranked: PositiveInt = 5000


class Planted(Settings):
    artefacts: list[Literal["tag", "tint"]] = Field(default_factory=lambda: ["tag", "tint"])  # type: ignore[arg-type]
    rates: list[tables.Width] = Field(default_factory=lambda: [0.1, 0.25, 0.5, 0.75, 1.0])
    label: str | None = None
    images: Annotated[int, Field(ge=20)] = 2000
    explained: PositiveInt = 16


class JobSettings(Settings):
    seed: NonNegativeInt = 0
    models: Names
    model: dict[Name, tables.OwnModel] = Field(default_factory=dict)
    protocols: Names = Field(default_factory=lambda: ["strict"])
    protocol: dict[Name, Protocol] = Field(default_factory=dict)
    engine: EngineName | None = None
    shuffle_labels: bool = False
    duplicates: Literal["near", "exact"] = "near"
    image_types: Names = Field(default_factory=lambda: ["scan"])
    ignore: list[str] = Field(default_factory=list)
    cv: CrossValidation = CrossValidation()
    images: tables.Images = tables.Images()
    gplvm: tables.GPLVM = tables.GPLVM()
    pca: tables.PCA = tables.PCA()
    networks: tables.Networks = tables.Networks()
    cae: tables.Autoencoder = tables.Autoencoder()
    vgg16: tables.VGG16 = tables.VGG16()
    selection: tables.Selection = tables.Selection()
    svm: tables.SVM = tables.SVM()
    training: tables.Training = tables.Training()
    probe: tables.Probe = tables.Probe()
    concepts: tables.Concepts = tables.Concepts()
    oneclass: tables.OneClass = tables.OneClass()
    saliency: Saliency = Saliency()
    explain: Explain = Explain()
    audit: Audit = Audit()
    planted: Planted = Planted()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for kind, names, known in [
            ("model", self.models, [*MODELS, *self.model]),
            ("protocol", self.protocols, list({**PROTOCOLS, **self.protocol})),
            ("method", [*self.explain.methods, self.explain.method], list(METHODS)),
        ]:
            if unknown := [name for name in names if name not in known]:
                hint = suggestion(unknown[0], known) or f" There are {', '.join(known)}."
                raise ValueError(f"there is no {kind} {unknown[0]!r}.{hint}")
        for name in MODELS.keys() & self.model.keys():
            raise ValueError(f"{name!r} is a built-in model. Give yours another name.")
        for name in PROTOCOLS.keys() & self.protocol.keys():
            if self.protocol[name].model_fields_set - {"engine"}:
                raise ValueError(f"only the engine of {name!r} can be set. Name a new protocol.")
        if self.networks.width < 1 and self.networks.weights != "random":
            raise ValueError('networks.width below 1 needs networks.weights = "random".')
        if 1 / (self.audit.permutations + 1) > self.audit.alpha:
            raise ValueError("audit.permutations are too few for any p to reach audit.alpha.")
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
