"""The table of settings that the audit's checks share."""

from typing import Self

from pydantic import PositiveInt, model_validator

from plantbench.core.settings import SettingsTable, Share


class AuditSettings(SettingsTable):
    key = "audit"

    alpha: Share = 0.01
    permutations: PositiveInt = 1999
    swapped: PositiveInt = 2000
    ranked: PositiveInt = 5000

    @model_validator(mode="after")
    def _can_reach_alpha(self) -> Self:
        if 1 / (self.permutations + 1) > self.alpha:
            raise ValueError("audit.permutations are too few for any p to reach audit.alpha.")
        return self
