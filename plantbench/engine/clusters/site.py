"""The cluster file: all that is particular to a site, and nothing that changes a result."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from plantbench.plumbing.strict_settings import Settings, read_toml, validated

Word = Annotated[str, Field(pattern=r"^[\w.,:=+@/-]+$")]


class Pool(Settings):
    """One kind of worker job. Each job is one worker."""

    max_jobs: PositiveInt = 4
    partition: Word | None = None
    gres: Word | None = None
    device: Literal["cpu", "gpu"] | None = None  # what it computes on; by default the pool's name
    cores: PositiveInt = 1
    memory: Annotated[str, Field(pattern=r"^\d+[MGT]$")] = "8G"
    walltime: Annotated[str, Field(pattern=r"^(\d+-)?\d+(:\d+){0,2}$")] = "04:00:00"
    setup: list[str] = Field(default_factory=list)
    directives: list[str] = Field(default_factory=list)
    drop_directives: list[str] = Field(default_factory=list)


class Site(Settings):
    account: Word | None = None
    driver_interface: Word | None = None
    worker_interface: Word | None = None
    setup: list[str] = Field(default_factory=list)
    directives: list[str] = Field(default_factory=list)
    drop_directives: list[str] = Field(default_factory=list)
    checkpoint_seconds: PositiveFloat = 120
    idle_seconds: PositiveFloat = 60
    poll_seconds: PositiveFloat = 10
    cpu: Pool | None = None
    gpu: Pool | None = None

    @property
    def pools(self) -> dict[str, Pool]:
        return {name: pool for name, pool in (("cpu", self.cpu), ("gpu", self.gpu)) if pool}

    @model_validator(mode="after")
    def _has_a_pool(self) -> Self:
        if not self.pools:
            raise ValueError("there must be a [cpu] or a [gpu] table.")
        return self


def read_site(path: Path, max_jobs: int | None = None) -> Site:
    """`max_jobs` replaces each pool's own."""
    site = validated(Site, read_toml(path), f" in {path}")
    limit = {"max_jobs": max_jobs} if max_jobs else {}
    return site.model_copy(update={n: p.model_copy(update=limit) for n, p in site.pools.items()})
