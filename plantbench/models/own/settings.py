"""A job's table `model.NAME`."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    FiniteFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from plantbench.backends.conventions import Preprocessing
from plantbench.core.settings import JobSettings, Name
from plantbench.plumbing.strict_settings import Settings

Address = Annotated[str, Field(pattern=r"^\w+(\.\w+)*:\w+(\.\w+)*$")]
SOURCES = ("factory", "file", "timm", "predict")
PREPROCESSING = ("white", "mean", "std", "bgr")
SUFFIXES = (".keras", ".onnx", ".pt2")
PICKLES = (".pt", ".pth", ".ckpt", ".bin", ".pkl", ".pickle", ".tar", ".safetensors")
HOW_TO_EXPORT = """\
is never opened, since such a file needs code or may run some. Export it where you can load it:
  program = torch.export.export(model.eval(), (torch.zeros(1, 3, 224, 224),))
  torch.export.save(program, "model.pt2")
Or for Ultralytics: YOLO("best.pt").export(format="onnx")"""


def _for_each_channel(value: object) -> object:
    return [value] * 3 if isinstance(value, int | float) else value


ForEachChannel = Annotated[
    list[FiniteFloat], BeforeValidator(_for_each_channel), Field(min_length=3, max_length=3)
]


class OwnSettings(Settings):
    factory: Address | None = None
    timm: str | None = None
    kind: Literal["classifier", "extractor"] = "classifier"
    options: dict[str, Any] = Field(default_factory=dict)
    size: Annotated[int, Field(ge=8, le=512)] | None = None
    epochs: PositiveInt | None = None
    learning_rate: PositiveFloat | None = None
    file: str | None = None
    predict: Address | None = None
    white: Literal[1, 255] | None = None
    mean: ForEachChannel | None = None
    std: ForEachChannel | None = None
    bgr: bool = False
    crop: Annotated[float, Field(gt=0, le=1)] | None = None
    classes: list[str] | None = None
    folder: str = ""  # the job file's

    @property
    def source(self) -> str:
        return next(getattr(self, key) for key in SOURCES if getattr(self, key))

    @property
    def suffix(self) -> str:
        return Path(self.file or "").suffix.lower()

    def preprocessing(self, usual_white: int = 1) -> Preprocessing:
        mean, std = tuple(self.mean or (0, 0, 0)), tuple(self.std or (1, 1, 1))
        return Preprocessing(self.white or usual_white, mean, std, self.bgr)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(bool(getattr(self, key)) for key in SOURCES) != 1:
            raise ValueError(
                'a model needs one of factory = "module:function", file = "x.onnx", '
                'timm = "NAME" and predict = "module:function".'
            )
        if self.suffix in PICKLES:
            raise ValueError(f"{self.file} {HOW_TO_EXPORT}")
        if self.file and self.suffix not in SUFFIXES:
            raise ValueError(f"{self.file} must be a file of type {', '.join(SUFFIXES)}.")
        if self.suffix == ".keras" and not self.white:
            raise ValueError(
                f"say what {self.file} takes for a white pixel: white = 1 or white = 255."
            )
        if min(self.std or [1]) <= 0:
            raise ValueError("std must be above zero.")
        return self


class JobWithOwnModels(JobSettings):
    model: dict[Name, OwnSettings] = Field(default_factory=dict)


def own_settings(job: JobSettings, name: str) -> OwnSettings:
    assert isinstance(job, JobWithOwnModels)
    return job.model[name]
