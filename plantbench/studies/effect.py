"""A setting for a model that runs takes effect, or is an error."""

from collections.abc import Sequence

from plantbench.errors import InputError
from plantbench.strict_settings import known_keys
from plantbench.studies.recipes.recipe import Recipe
from plantbench.studies.settings import JobSettings


def _is_among(key: str, names: Sequence[str]) -> bool:
    return any(f"{key}.".startswith(f"{name}.") for name in names)


def refuse_idle_settings(given: Sequence[str], recipes: Sequence[Recipe]) -> None:
    """Of the keys that the user has `given`. One for a model that doesn't run may stay in a job."""
    for key in given:
        if any(_is_among(key, recipe.follows()) for recipe in recipes):
            continue
        for recipe in (recipe for recipe in recipes if _is_among(key, recipe.seems_to_follow())):
            known = known_keys(JobSettings, recipe.s.model_dump())
            own = [each for each in known if "." in each and _is_among(each, recipe.follows())]
            alike = [each for each in own if each.rpartition(".")[2] == key.rpartition(".")[2]]
            if key == "networks.weights" and "training.start" in own:
                alike = ["training.start"]
            advice = f"Did you mean {alike[0]!r}?" if alike else "Leave it out."
            raise InputError(
                f"{key!r} has no effect on {recipe.model}, nor on any other model of this run. "
                + advice
            )
