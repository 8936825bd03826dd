"""A methods paragraph for the user's paper: what was really run, with versions and citations."""

from collections.abc import Iterator
from functools import partial

from plantbench.core.evaluation import Evaluation
from plantbench.core.results import DatasetResults
from plantbench.core.words import listed
from plantbench.report.contents import Contents

LIBRARY_NAMES = {"sklearn": "scikit-learn", "PIL": "Pillow"}


def _software(versions: dict[str, str]) -> str:
    each = [f"{LIBRARY_NAMES.get(library, library)} {versions[library]}" for library in versions]
    return f"Software: {', '.join(sorted(each, key=str.lower))}."


def _data_set(data: DatasetResults) -> str:
    kind = "synthetic data set" if data.about["synthetic"] else "data set"
    return (
        f"The {kind} {data.name} has {data.n_images} images in {len(data.classes)} classes and "
        f"{data.n_groups} groups, and was tested by {data.splitting}."
    )


def _protocols(data: DatasetResults) -> Iterator[str]:
    for name in data.protocols:
        if leaks := data.leaks(name):
            yield f'Under the protocol "{name}", {listed(leaks)}, so its scores are optimistic.'
        else:
            yield (
                f'Under the protocol "{name}", images of one group and {data.job.duplicates} '
                "duplicates stayed on one side of each split, and models were fitted to the "
                "training images alone."
            )
        if data.run["protocols"][name]["engine"] == "r":
            yield "Its tests and SVMs ran in R."


def _models(data: DatasetResults, contents: Contents) -> list[str]:
    """Those that finished. A sentence that several share comes once, after the last of them."""
    sentences: list[str] = []
    for name in data.main(Evaluation):
        model = contents.outline.models[name]
        own = contents.guard.taken(model, partial(model.methods, data, name))
        sentences = [each for each in sentences if each not in own] + own
    return sentences


def _sentences(contents: Contents) -> Iterator[str]:
    outline, run, versions = contents.outline, contents.run, contents.library_versions()
    follows = f", which follows {outline.paper}" if outline.paper else ""
    yield (
        f"We ran the {run['study']} study of plantbench {versions['plantbench']}{follows}, "
        f"with seed {outline.settings.seed}."
    )
    if outline.settings.shuffle_labels:
        yield "The labels were shuffled, as a control."
    finished = [data for data in contents.datasets if data.protocols]
    yield from map(_data_set, finished)
    if finished:
        yield from _protocols(finished[0])
        yield from _models(finished[0], contents)
        for check in outline.checks:
            yield from contents.guard.taken(type(check), partial(check.methods, finished[0]))
    yield _software(versions)


def paragraph(contents: Contents) -> str:
    """With the references of all that it cites."""
    outline, text = contents.outline, " ".join(_sentences(contents))
    known = [outline.paper] if outline.paper else []
    known += [each for model in outline.models.values() for each in model.citations]
    known += [each for check in outline.checks for each in check.citations]
    references = sorted({each.reference for each in known if each.name in text})
    return "\n\n".join([text, *references]) + "\n"
