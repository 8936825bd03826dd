"""A setting for a model that runs takes effect, or is an error."""

from collections.abc import Sequence

from plantbench.core.model import Model
from plantbench.errors import InputError
from plantbench.plumbing.strict_settings import known_keys


def _is_among(key: str, names: Sequence[str]) -> bool:
    return any(f"{key}.".startswith(f"{name}.") for name in names)


def _advice(key: str, model: Model) -> str:
    known = known_keys(type(model.job), model.job.model_dump())
    own = [each for each in known if "." in each and _is_among(each, model.follows())]
    alike = [each for each in own if each.rpartition(".")[2] == key.rpartition(".")[2]]
    if key == "networks.weights" and "training.start" in own:
        alike = ["training.start"]
    return f"Did you mean {alike[0]!r}?" if alike else "Leave it out."


def refuse_idle_settings(given: Sequence[str], models: Sequence[Model]) -> None:
    """Of the keys that the user has `given`. One for a model that doesn't run may stay in a job."""
    for key in given:
        if any(_is_among(key, model.follows()) for model in models):
            continue
        for model in models:
            if _is_among(key, model.seems_to_follow()):
                raise InputError(
                    f"{key!r} has no effect on {model.name}, nor on any other model of this run. "
                    f"{_advice(key, model)}"
                )
