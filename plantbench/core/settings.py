"""The settings of every job. Models and checks add tables of their own."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from plantbench.errors import suggestion
from plantbench.plumbing.strict_settings import Settings

Share = Annotated[float, Field(gt=0, lt=1)]
Width = Annotated[float, Field(gt=0, le=1)]
Side = Annotated[int, Field(ge=32, le=512)]
Grid = Annotated[list[PositiveInt], Field(min_length=1), AfterValidator(lambda v: sorted(set(v)))]
Names = Annotated[list[str], Field(min_length=1), AfterValidator(lambda v: list(dict.fromkeys(v)))]
Name = Annotated[str, Field(pattern=r"^[A-Za-z][\w-]*$")]
Some = Annotated[
    list[str],
    BeforeValidator(lambda v: [v] if isinstance(v, str) else v),
    AfterValidator(lambda v: list(dict.fromkeys(v))),
]
Columns = Annotated[
    Some, AfterValidator(lambda v: list({x.strip().lower(): x for x in v}.values()))
]
Language = Literal["python", "r"]
MethodOptions = dict[str, dict[str, float]]  # by attribution method

REMEDIED = "_remedied"  # ends a remedied model's name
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


class SettingsTable(Settings):
    """The table that a job file calls `key`. Every setting in it needs a default."""

    key: ClassVar[str]


def refuse_unknown(kind: str, names: list[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            hint = suggestion(name, known) or f" There are {', '.join(known)}."
            raise ValueError(f"there is no {kind} {name!r}.{hint}")


def original_name(model: str) -> str:
    return model.removesuffix(REMEDIED)


class Protocol(Settings):
    """Strict, but for the leaks that are switched on."""

    ungrouped_folds: bool = False
    extract_on_all: bool = False
    select_on_all: bool = False
    tune_on_test: bool = False
    published_choices: bool = False
    engine: Language | None = None

    @property
    def language(self) -> Language:
        return self.engine or "python"

    @property
    def is_balanced(self) -> bool:
        """Whether models are judged by balanced accuracy. The first paper counts images."""
        return not self.published_choices

    def leaks(self, with_factors: bool = True) -> list[str]:
        """All but the first touch only the models that learn factors."""
        described = {"images of one group fall on both sides of a split": self.ungrouped_folds}
        if with_factors:
            described |= {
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
    usual_folds: Annotated[int, Field(ge=2)] = 5  # if neither the job nor the data say how to split
    test_share: Annotated[float, Field(gt=0, le=0.5)] | None = None


class ImageSettings(Settings):
    colour: Literal["excess_green", "rgb"] = "excess_green"
    size: Annotated[int, Field(ge=3, le=512)] | None = None
    pad: bool = False


class NetworkSettings(SettingsTable):
    key = "networks"

    weights: str = "imagenet"
    width: Width = 1.0
    size: Annotated[int, Field(ge=32, le=512, multiple_of=32)] = 64
    batch_size: PositiveInt = 8

    @model_validator(mode="after")
    def _fits_its_weights(self) -> Self:
        if self.width < 1 and self.weights != "random":
            raise ValueError('networks.width below 1 needs networks.weights = "random".')
        return self


class ExplainSettings(Settings):
    methods: Names = Field(default_factory=lambda: list(METHODS))
    method: str = "deep_taylor"
    images: PositiveInt = 400
    randomised: PositiveInt = 40
    samples: PositiveInt = 64
    tolerance: Share = 0.02

    @model_validator(mode="after")
    def _known_methods(self) -> Self:
        refuse_unknown("method", [*self.methods, self.method], list(METHODS))
        return self

    def options(self) -> MethodOptions:
        """Each of the `methods`, with what it is given."""
        given: MethodOptions = {
            "smoothgrad": {"samples": self.samples},
            "integrated_gradients": {"tolerance": self.tolerance},
        }
        return {method: given.get(method, {}) for method in self.methods}


class JobSettings(Settings):
    seed: NonNegativeInt = 0
    models: Names
    plugins: list[str] = Field(default_factory=list)
    protocols: Names = Field(default_factory=lambda: ["strict"])
    protocol: dict[Name, Protocol] = Field(default_factory=dict)
    test: Some = Field(default_factory=list)
    hold_out: Columns = Field(default_factory=list)
    remedy: Some = Field(default_factory=list)
    balance: str | None = None
    engine: Language | None = None
    shuffle_labels: bool = False
    duplicates: Literal["near", "exact"] = "near"
    check_data: bool = True
    look_with: Literal["backbone", "colour"] = "backbone"
    image_types: Names = Field(default_factory=lambda: ["scan"])
    ignore: list[str] = Field(default_factory=list)
    cv: CrossValidation = CrossValidation()
    images: ImageSettings = ImageSettings()
    networks: NetworkSettings = NetworkSettings()
    explain: ExplainSettings = ExplainSettings()

    @model_validator(mode="after")
    def _known_protocols(self) -> Self:
        refuse_unknown("protocol", self.protocols, list(PROTOCOLS | self.protocol))
        for name in self.protocol:
            if (self.test or self.hold_out) and name.startswith(("test_", "hold_out_")):
                raise ValueError(f"the name {name!r} may be needed for a test set or a hold-out.")
        for name in PROTOCOLS.keys() & self.protocol.keys():
            if self.protocol[name].model_fields_set - {"engine"}:
                raise ValueError(f"only the engine of {name!r} can be set. Name a new protocol.")
        return self

    def table[T: SettingsTable](self, kind: type[T]) -> T:
        if not hasattr(self, kind.key):
            raise TypeError(f"{kind.__name__} must be among the `tables` of a model or a check")
        return getattr(self, kind.key)

    @property
    def balanced_column(self) -> str | None:
        """Whose values a remedy makes count the same."""
        return next(iter(self.hold_out), None) if self.balance is None else self.balance

    @property
    def chosen_protocols(self) -> dict[str, Protocol]:
        """Each with its engine: the whole run's if that is set, else its own."""
        chosen = {}
        for name in self.protocols:
            rules = PROTOCOLS[name] if name in PROTOCOLS else self.protocol[name]
            engine = self.engine or self.protocol.get(name, rules).engine
            chosen[name] = rules.model_copy(update={"engine": engine})
        return chosen

    @property
    def main_protocol(self) -> str:
        """The most trustworthy, which gets a closer look."""
        chosen = self.chosen_protocols
        return min(chosen, key=lambda name: len(chosen[name].leaks()))
