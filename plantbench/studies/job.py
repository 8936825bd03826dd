"""From what the user typed, or what a run has stored, to a study's settings, models and checks."""

import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plantbench.backends.weights import NAMED_SOURCES
from plantbench.core.check import Check
from plantbench.core.description import AboutRun
from plantbench.core.model import Model
from plantbench.core.settings import PROTOCOLS, REMEDIED, original_name, refuse_unknown
from plantbench.errors import InputError, suggestion
from plantbench.models.own.model import kind_of
from plantbench.models.own.settings import JobWithOwnModels
from plantbench.models.own.trained import Trained
from plantbench.plumbing.strict_settings import read_toml, validated
from plantbench.remedies.by_views import ByViews
from plantbench.remedies.kinds import remedied
from plantbench.studies.catalogue import Catalogue, built_in, with_plugins
from plantbench.studies.study import STUDIES, Study, study_named

DEMO = Path(__file__).parent / "demo" / "job.toml"


@dataclass(frozen=True)
class Job:
    study: Study
    settings: JobWithOwnModels
    catalogue: Catalogue
    data: Sequence[Path] = ()
    given: Sequence[str] = ()  # the dotted keys that the user has set

    @property
    def checks(self) -> list[Check]:
        """The study's, and then the plugins'."""
        extra = [name for name in self.catalogue.checks if name not in built_in().checks]
        for name in set(self.study.checks) - self.catalogue.checks.keys():
            hint = suggestion(name, list(self.catalogue.checks))
            raise InputError(f"{STUDIES[self.study.name]} lists no known check: {name!r}.{hint}")
        kinds = [self.catalogue.checks[name] for name in [*self.study.checks, *extra]]
        return [kind() for kind in kinds if self.settings.check_data or not kind.is_of_data]

    @property
    def models(self) -> dict[str, type[Model]]:
        return {name: self.kind(name) for name in self.settings.models}

    def is_remedied(self, model: str) -> bool:
        return model not in self.settings.model and model not in self.catalogue.models

    def kind(self, model: str) -> type[Model]:
        if self.is_remedied(model):
            return remedied(self.kind(original_name(model)))
        if model in self.settings.model:
            return kind_of(self.settings.model[model])
        return self.catalogue.models[self.study.aliases.get(model, model)]

    def title(self, model: str) -> str:
        if self.is_remedied(model):
            return f"{self.title(original_name(model))} with a remedy"
        return getattr(self.catalogue.models.get(model), "title", model)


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
    """Workers start elsewhere, so the files that settings name need their whole paths."""

    def whole(path: object) -> str:
        return str(folder / Path(str(path)).expanduser())

    networks, models = values.get("networks"), values.get("model")
    source = networks.get("weights") if isinstance(networks, dict) else None
    if isinstance(source, str) and source not in NAMED_SOURCES:
        values = _merged(values, {"networks": {"weights": whole(source)}})
    for name, table in models.items() if isinstance(models, dict) else ():
        if isinstance(table, dict) and table.keys() & {"factory", "file", "predict"}:
            values = _merged(values, {"model": {name: {"folder": whole(table.get("folder", ""))}}})
    if isinstance(tests := values.get("test"), str | list):
        paths = [tests] if isinstance(tests, str) else tests
        values = values | {"test": [whole(path) for path in paths]}
    if "plugins" in values:
        if not isinstance(values["plugins"], list):
            raise InputError('plugins must be a list of files, like ["my_check.py"].')
        values = values | {"plugins": [whole(file) for file in values["plugins"]]}
    return values


def _settled(study: Study, values: dict[str, Any]) -> Job:
    """With the study's defaults under these values."""
    catalogue, own = with_plugins(values.get("plugins", [])), values.get("model")
    # Users' models join the defaults, unless `models` is set.
    extra = [name for name in catalogue.models if name not in built_in().models]
    models = [*study.settings["models"], *extra, *(own if isinstance(own, dict) else ())]
    settings = validated(catalogue.settings, _merged(study.settings | {"models": models}, values))
    known, remedy = [*catalogue.models, *settings.model], settings.remedy
    if "remedy" not in values:  # the study's is only for models that run
        remedy = [name for name in remedy if name in settings.models]
    try:
        unknown = [name for name in settings.models if name not in known]
        remedy = list(dict.fromkeys([*remedy, *map(original_name, unknown)]))
        refuse_unknown("model", remedy, known)
    except ValueError as error:
        raise InputError(
            f"Bad settings: {error} To add one of timm's: --set model.mine.timm=efficientnet_b0"
        ) from None
    for name in catalogue.models.keys() & settings.model.keys():
        raise InputError(f"Bad settings: {name!r} is a built-in model. Give yours another name.")

    checks = Job(study, settings, catalogue).checks
    leaks = settings.chosen_protocols[settings.main_protocol].leaks()
    for check in checks:
        if leaks and check.needs_strict_protocol:
            raise InputError(
                f"The check {check.name!r} needs a protocol without leaks, like strict."
            )
    baselines = [name for check in checks for name in check.baselines]
    models = [
        *settings.models,
        *(x for name in remedy for x in (name, name + REMEDIED)),
        *baselines,
    ]
    chosen = {"models": list(dict.fromkeys(models)), "remedy": remedy}
    job = Job(study, settings.model_copy(update=chosen), catalogue)
    for name in (original_name(each) for each in models if job.is_remedied(each)):
        if job.kind(name).is_baseline or issubclass(job.kind(name), Trained):
            raise InputError(f"{name} can't be remedied, since it isn't trained here.")
    return job


def load_job(job: str, quick: bool, overrides: Mapping[str, Any]) -> Job:
    """Later wins: the study's defaults, the job file, `quick`, the overrides."""
    file = DEMO if job == "demo" else Path(job).absolute()
    if job in STUDIES:
        values: dict[str, Any] = {"study": job}
    elif file.is_file():
        values = _with_paths_from(file.parent, read_toml(file))
    else:
        names = ["demo", *STUDIES]
        raise InputError(f"{job!r} isn't {', '.join(names)} or a job file.{suggestion(job, names)}")

    name, data = values.pop("study", None), values.pop("data", [])
    if not isinstance(name, str) or name not in STUDIES:
        raise InputError(f'{file} must name its study, like study = "{next(iter(STUDIES))}".')
    data = data if isinstance(data, list) else [data]
    if not all(isinstance(path, str) for path in data):
        raise InputError(f"In {file}, data must be a path or a list of paths.")
    study, given = study_named(name), [*(() if job == "demo" else _keys(values)), *_keys(overrides)]
    if quick and job != "demo":  # which is smaller still
        values = _merged(values, study.quick)
    for key, value in overrides.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        values = _merged(values, _with_paths_from(Path.cwd(), value))
    found, paths = _settled(study, values), [file.parent / Path(path).expanduser() for path in data]
    if found.settings.balance and not any(issubclass(x, ByViews) for x in found.models.values()):
        raise InputError(
            "'balance' has no effect on any model of this run. It is for the remedy of a linear "
            'model of frozen features, like remedy = ["probe"].'
        )
    return Job(study, found.settings, found.catalogue, paths, given)


def _stored_plugin(file: Path, folder: Path) -> str:
    for place in (file, folder / file.name):
        if place.is_file():
            return str(place.absolute())
    raise InputError(
        f"This run needs the plugin {file}, which isn't there now. Put it back, or copy it into "
        f"{folder}."
    )


def stored_job(run: AboutRun, folder: Path, model: str | None = None) -> Job:
    """The one that made the run in this folder, or just enough of it for one model."""
    values: dict[str, Any] = {"plugins": [], **run["settings"], "remedy": []}  # `models` has them
    if model and model not in run.get("plugin_versions", {}):
        values = {key: values[key] for key in values if key in built_in().settings.model_fields}
        values["plugins"] = []
    values["plugins"] = [_stored_plugin(Path(file), folder) for file in values["plugins"]]
    # All of a table's keys are stored, but of a built-in protocol only the engine can be given.
    values["protocol"] = {
        name: {"engine": table["engine"]} if name in PROTOCOLS else table
        for name, table in values["protocol"].items()
    }
    return _settled(study_named(run["study"]), values | {"models": [model]} if model else values)
