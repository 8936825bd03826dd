"""A methods paragraph for the user's paper: what was really run, with versions and citations."""

import re
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined

from plantbench.report.results import Results
from plantbench.report.words import listed
from plantbench.strict_settings import read_toml

LIBRARY_NAMES = {"sklearn": "scikit-learn", "PIL": "Pillow"}


def _versions(results: Results) -> dict[str, list[str]]:
    """Of a resumed run, there may be several for one library."""
    found: dict[str, set[str]] = {}
    for line in (line for each in set(results.tasks.versions) for line in each.splitlines()):
        library, _, version = line.partition(" ")
        found.setdefault(LIBRARY_NAMES.get(library, library), set()).add(version)
    return {library: sorted(found[library]) for library in sorted(found, key=str.lower)}


def paragraph(results: Results) -> str:
    """With its references. Only the models that finished are described."""
    folder: Any = files(__package__) / "templates"
    known, cited = read_toml(folder / "references.toml"), dict[str, str]()

    def cite(key: str) -> str:
        cited[key] = known[key]["reference"]
        return known[key]["name"]

    template = Environment(undefined=StrictUndefined).from_string(
        (folder / "methods.txt").read_text("utf-8")
    )
    finished = [data for data in results.datasets if data.protocols]
    text = template.render(
        run=results.run,
        s=results.run["settings"],
        datasets=finished,
        versions=_versions(results),
        cite=cite,
        listed=listed,
    )
    text = re.sub(r" (?=[.,;])", "", " ".join(text.split()))
    return "\n\n".join([text, *sorted(cited.values())]) + "\n"
