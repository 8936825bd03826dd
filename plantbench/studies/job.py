"""From what the user typed to a study's settings and the paths of its data."""

import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from plantbench.errors import InputError
from plantbench.models.weights import NAMED_SOURCES
from plantbench.strict_settings import read_toml, suggestion, validated
from plantbench.studies.audit import Audit
from plantbench.studies.factors import Factors
from plantbench.studies.settings import JobSettings
from plantbench.studies.species import Species
from plantbench.studies.stress import Stress
from plantbench.studies.study import PRESETS, Study

STUDIES: dict[str, type[Study]] = {each.name: each for each in (Factors, Stress, Species, Audit)}


class Job(NamedTuple):
    study: type[Study]
    settings: JobSettings
    data: list[Path]
    given: list[str]  # the dotted keys that the user has set


def _merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in over.items():
        both_tables = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = _merged(result[key], value) if both_tables else value
    return result


def _keys(values: Mapping[str, Any]) -> Iterator[str]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from (f"{key}.{inner}" for inner in _keys(value))
        else:
            yield key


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


def _with_paths_from(folder: Path, values: dict[str, Any]) -> dict[str, Any]:
    """Workers start elsewhere, so weights and users' models need their whole paths."""
    networks, models = values.get("networks"), values.get("model")
    source = networks.get("weights") if isinstance(networks, dict) else None
    if isinstance(source, str) and source not in NAMED_SOURCES:
        values = _merged(values, {"networks": {"weights": str(folder / Path(source).expanduser())}})
    for name, table in models.items() if isinstance(models, dict) else ():
        if isinstance(table, dict) and table.keys() & {"factory", "file"}:
            home = folder / Path(str(table.get("folder", ""))).expanduser()
            values = _merged(values, {"model": {name: {"folder": str(home)}}})
    return values


def load_job(job: str, quick: bool, overrides: Mapping[str, Any]) -> Job:
    """Later wins: the study's defaults, the job file, `quick`, the overrides."""
    file = PRESETS / "demo.toml" if job == "demo" else Path(job).absolute()
    if job in STUDIES:
        values: dict[str, Any] = {"study": job}
    elif file.is_file():
        values = _with_paths_from(file.parent, read_toml(file))
    else:
        names = ["demo", *STUDIES]
        raise InputError(f"{job!r} isn't {', '.join(names)} or a job file.{suggestion(job, names)}")

    study, data = values.pop("study", None), values.pop("data", [])
    if not isinstance(study, str) or study not in STUDIES:
        raise InputError(f'{file} must name its study, like study = "{next(iter(STUDIES))}".')
    data = data if isinstance(data, list) else [data]
    if not all(isinstance(path, str) for path in data):
        raise InputError(f"In {file}, data must be a path or a list of paths.")
    given = [*(() if job == "demo" else _keys(values)), *_keys(overrides)]
    preset = read_toml(PRESETS / f"{study}.toml")
    if quick and job != "demo":  # which is smaller still
        values = _merged(values, read_toml(PRESETS / f"{study}_quick.toml"))
    for key, value in overrides.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        values = _merged(values, _with_paths_from(Path.cwd(), value))
    paths = [file.parent / Path(path).expanduser() for path in data]
    # Users' models join the defaults, unless `models` is set.
    if isinstance(own := values.get("model"), dict):
        preset["models"] += [name for name in own if name not in preset["models"]]
    return Job(STUDIES[study], validated(JobSettings, _merged(preset, values)), paths, given)
