"""A job's table `model.NAME`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from plantbench.core.settings import JobSettings, Name
from plantbench.plumbing.strict_settings import Settings


class OwnSettings(Settings):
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


class JobWithOwnModels(JobSettings):
    model: dict[Name, OwnSettings] = Field(default_factory=dict)


def own_settings(job: JobSettings, name: str) -> OwnSettings:
    assert isinstance(job, JobWithOwnModels)
    return job.model[name]
