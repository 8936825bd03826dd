"""The sentences about a transfer."""

from collections.abc import Iterator

import numpy as np

from plantbench.checks.accuracy.headline import best
from plantbench.checks.transfer.steps import SCORE_FALLS, Fall, worst_of
from plantbench.core.results import DatasetResults
from plantbench.core.target import COPY, NEW_CLASS, NO_VALUE
from plantbench.core.verdict import EFFECT, Verdict
from plantbench.core.words import interval, listed, points_within
from plantbench.data.account import some_of

FEW_SITES = 5


def sites_in(data: DatasetResults, protocol: str) -> int:
    target = data.target(protocol)
    return len(set(target.site[target.unscored == ""]))


def verdict(data: DatasetResults, protocol: str, model: str, found: Fall) -> Verdict:
    about, outcomes = data.about["transfers"][protocol], data.outcomes(protocol, model)
    title, figures, where = data.title(model), found.measures, data.conditions(protocol)
    start = f"{where[0].upper()}{where[1:]}, "
    score = f"{outcomes.score.value:.1%} ({interval(*outcomes.score.bounds())})"
    if "fall" not in figures:
        summary = f"{title} has {score}. A usual test of the same classes would tell if that falls."
        return Verdict(SCORE_FALLS, "unknown", start + summary, model, protocol)

    usual = f"{figures['usual_balanced_accuracy']:.1%}"
    if len(found.compared) < len(data.classes):
        usual += " on the same classes"
    remedy = "More images in both tests would tell."
    if untried := np.setdiff1d(found.class_, found.compared).tolist():
        names = some_of([data.classes[each] for each in untried], 6)
        there = figures["usual_balanced_accuracy"] - figures["fall"]
        score = f"{there:.1%}, or {score} with {names}, which the usual test can't score"
        remedy = "A usual test of every class would tell."
    if data.leaks(data.protocols[0]):
        usual += ", which is optimistic,"
    by = f"{points_within(figures['fall'], figures['fall_low'], figures['fall_high'])} points"
    by += f" at these {sites_in(data, protocol)} values" if about["is_column"] else ""
    what, chance = "balanced accuracy", f" Chance is {outcomes.chance:.1%}."
    if len(found.class_) == 1:
        what, chance = f"recall of {data.classes[found.class_[0]]}", ""
    summary = f"{title}'s {what} goes from its usual {usual} to {score}. "
    if found.answer == "yes":
        summary = f"{title}'s {what} falls from its usual {usual} to {score}: by {by}.{chance}"
    elif found.answer == "no":
        summary += f"Any fall is under {100 * EFFECT:.0f} points: it is put at {by}."
    else:
        summary += f"A fall can be neither shown nor ruled out: it is put at {by}. {remedy}"
    if found.answer != "yes" and about["is_column"] and not about["has_groups"]:
        summary += (
            f" This assumes that no plant comes back with another {about['name']}. If any does, "
            "add a `group` column."
        )
    return Verdict(SCORE_FALLS, found.answer, start + summary, model, protocol)


def worst(data: DatasetResults, protocol: str, found: Fall) -> Iterator[str]:
    about, classes, parts = data.about["transfers"][protocol], data.target(protocol).class_, []
    for kind, names, table in [
        (about["name"], found.site, found.by_site),
        ("class", classes[found.class_], found.by_class),
    ]:
        if (row := worst_of(table)) is not None and table[row, 1] < table[:, 1].max():
            images, score, *_ = table[row]
            parts.append(f"lowest {kind} is {names[row]}, with {score:.1%} on {images:.0f} images")
    if parts:
        yield f"Its {', and its '.join(parts)}."


def best_there(data: DatasetResults, protocol: str) -> Iterator[str]:
    """With one class, a model that names nothing else would win."""
    if (
        len(models := data.contenders(protocol)) > 1
        and data.outcomes(protocol, models[0]).chance < 0.99
    ):
        yield best(data, protocol, models, f"balanced accuracy {data.conditions(protocol)}")


def limits(data: DatasetResults, protocol: str) -> Iterator[str]:
    """What was left out, and what else the reader must know."""
    about, target = data.about["transfers"][protocol], data.target(protocol)
    name, label = about["name"], target.class_[target.label]
    if count := np.sum(is_copy := target.unscored == COPY):
        yield (
            f"What seem to be copies of training images were left out of {name} ({count}): "
            f"{some_of(target.file[is_copy].tolist())}."
        )
    if count := np.sum(target.unscored == NO_VALUE):
        yield f"Images with no {name} ({count}) were neither trained on nor tested for that."
    if count := np.sum(is_new := target.unscored == NEW_CLASS):
        classes = some_of(sorted(set(label[is_new].tolist())), 6)
        why = f"no other {name} could teach" if about["is_column"] else "the training images lack"
        yield (
            f"Some images ({count}) aren't scored {data.conditions(protocol)}, since {why} their "
            f"class: {classes}."
        )
    scored = set(label[target.unscored == ""])
    if not about["is_column"] and (absent := [x for x in data.classes if x not in scored]):
        yield f"{name} has no new image of {some_of(absent, 6)}, so it says nothing of those."
    if about["shared_groups"]:
        yield (
            f"Some groups ({about['shared_groups']}) have the same name in {name} and in "
            f"{data.name}. If they are the same plants, the scores there are too high."
        )
    if about["is_column"] and sites_in(data, protocol) < FEW_SITES:
        values = listed(sorted(set(target.site[target.unscored == ""].tolist())))
        yield (
            f"Only {values} were tested, so the interval for a new {name} is wide. Each fit also "
            "had fewer images than usual, which may cost a few points by itself."
        )
