"""A methods paragraph for the user's paper: what was really run, with versions and citations."""

from collections import defaultdict
from collections.abc import Iterator

from plantbench.core.evaluation import Evaluation
from plantbench.core.results import DatasetResults
from plantbench.core.words import listed
from plantbench.report.contents import Contents, Outline, TaskRow

LIBRARY_NAMES = {"sklearn": "scikit-learn", "PIL": "Pillow"}


def _software(tasks: list[TaskRow]) -> str:
    """A resumed run may have used several versions of one library."""
    found = defaultdict[str, set[str]](set)
    for line in {line for task in tasks for line in task.versions.splitlines()}:
        library, _, version = line.partition(" ")
        found[LIBRARY_NAMES.get(library, library)].add(version)
    each = [f"{name} {' and '.join(sorted(found[name]))}" for name in sorted(found, key=str.lower)]
    return f"Software: {', '.join(each)}."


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


def _models(data: DatasetResults, outline: Outline) -> list[str]:
    """Those that finished. A sentence that several share comes once, after the last of them."""
    sentences: list[str] = []
    for name in data.main(Evaluation):
        own = list(outline.models[name].methods(data, name))
        sentences = [each for each in sentences if each not in own] + own
    return sentences


def _sentences(contents: Contents) -> Iterator[str]:
    outline, run = contents.outline, contents.run
    follows = f", which follows {outline.paper}" if outline.paper else ""
    yield (
        f"We ran the {run['study']} study of plantbench {run['plantbench']}{follows}, with seed "
        f"{outline.settings.seed}."
    )
    if outline.settings.shuffle_labels:
        yield "The labels were shuffled, as a control."
    finished = [data for data in contents.datasets if data.protocols]
    yield from map(_data_set, finished)
    if finished:
        yield from _protocols(finished[0])
        yield from _models(finished[0], outline)
        for check in outline.checks:
            yield from check.methods(finished[0])
    yield _software(contents.tasks)


def paragraph(contents: Contents) -> str:
    """With the references of all that it cites."""
    outline, text = contents.outline, " ".join(_sentences(contents))
    known = [outline.paper] if outline.paper else []
    known += [each for model in outline.models.values() for each in model.citations]
    known += [each for check in outline.checks for each in check.citations]
    references = sorted({each.reference for each in known if each.name in text})
    return "\n\n".join([text, *references]) + "\n"
