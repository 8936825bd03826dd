"""A job's table `oneclass`."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveInt

from plantbench.core.settings import SettingsTable, Share


class OneClassSettings(SettingsTable):
    key = "oneclass"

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
