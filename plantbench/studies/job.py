"""From what the user typed to a study's settings and the paths of its data."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from plantbench.errors import InputError
from plantbench.strict_settings import read_toml, suggestion, validated
from plantbench.studies.factors.settings import FactorsSettings

PRESETS = Path(__file__).parent / "presets"
STUDIES = {"factors": FactorsSettings}


class Job(NamedTuple):
    name: str
    settings: FactorsSettings
    data: list[Path]


def _merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in over.items():
        both_tables = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = _merged(result[key], value) if both_tables else value
    return result


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Each KEY=VALUE, with a TOML value. A bare word is text, since shells eat quotes."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        try:
            overrides[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            if not equals or not text or text[0] in "[{\"'":
                raise InputError(
                    f"Can't read --set {assignment!r}. It takes KEY=VALUE with a TOML value, "
                    """like cv.repeats=2 or 'models=["gplvm","pca"]'."""
                ) from None
            overrides[key] = text
    return overrides


def _with_weights_from(folder: Path, values: dict[str, Any]) -> dict[str, Any]:
    """Workers start elsewhere, so a weights file needs its whole path."""
    networks = values.get("networks")
    source = networks.get("weights") if isinstance(networks, dict) else None
    if not isinstance(source, str) or source in ("imagenet", "random"):
        return values
    return _merged(values, {"networks": {"weights": str(folder / Path(source).expanduser())}})


def load_job(job: str, quick: bool, overrides: Mapping[str, Any]) -> Job:
    """Later wins: the study's defaults, the job file, `quick`, the overrides."""
    file = PRESETS / "demo.toml" if job == "demo" else Path(job).absolute()
    if job in STUDIES:
        values: dict[str, Any] = {"study": job}
    elif file.is_file():
        values = _with_weights_from(file.parent, read_toml(file))
    else:
        names = ["demo", *STUDIES]
        raise InputError(f"{job!r} isn't {', '.join(names)} or a job file.{suggestion(job, names)}")

    study, data = values.pop("study", None), values.pop("data", [])
    if not isinstance(study, str) or study not in STUDIES:
        raise InputError(f'{file} must name its study, like study = "{next(iter(STUDIES))}".')
    data = data if isinstance(data, list) else [data]
    if not all(isinstance(path, str) for path in data):
        raise InputError(f"In {file}, data must be a path or a list of paths.")
    if quick and job != "demo":  # which is smaller still
        values = _merged(values, read_toml(PRESETS / f"{study}_quick.toml"))
    for key, value in overrides.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        values = _merged(values, _with_weights_from(Path.cwd(), value))
    paths = [file.parent / Path(path).expanduser() for path in data]
    return Job(file.stem, validated(STUDIES[study], values), paths)
