"""A study, as its TOML file in this folder has it."""

from pathlib import Path
from typing import Any

from pydantic import Field

from plantbench.plumbing.strict_settings import Settings, read_toml, validated

STUDIES = {file.stem: file for file in sorted(Path(__file__).parent.glob("*.toml"))}


class Paper(Settings):
    name: str
    reference: str


class Study(Settings):
    name: str
    question: str
    subject: str
    paper: Paper | None = None
    checks: list[str]  # in the order of the report
    reference_model: str  # which the others are tested against
    aliases: dict[str, str] = Field(default_factory=dict)  # its own names for some models
    budgets: list[str] = Field(default_factory=list)  # the settings to show beside the models' own
    settings: dict[str, Any]
    quick: dict[str, Any]


def study_named(name: str) -> Study:
    return validated(Study, {"name": name, **read_toml(STUDIES[name])}, f" in {STUDIES[name]}")
