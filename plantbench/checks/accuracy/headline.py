"""Which model is the best, whether any beats chance, and how sure that is."""

from collections.abc import Iterator

import numpy as np

from plantbench.checks import look_alikes
from plantbench.checks.preprocessing import unless_set_up_wrongly
from plantbench.core.results import DatasetResults
from plantbench.core.verdict import EFFECT, Answer, Verdict
from plantbench.core.words import ALPHA, interval, listed
from plantbench.models.own.trained import Trained
from plantbench.stats.heads import RARE
from plantbench.stats.outcomes import optimism

BEATS_CHANCE = "beats_chance"
SURE = 0.01  # the chance of a wrong "yes"
FEW, MOST_NAMED = 10, 4  # test images of a class; classes


def beats_chance(data: DatasetResults, protocol: str, model: str) -> Verdict:
    outcomes, title = data.outcomes(protocol, model, balanced=True), data.title(model)
    score, chance = outcomes.score, outcomes.chance
    (at_least, _), (_, at_most) = score.bounds(SURE), score.bounds(ALPHA)
    evidence = (
        f"its balanced accuracy is {score.value:.1%} ({interval(*score.bounds())}), and chance is "
        f"{chance:.1%}"
    )

    is_fair, more = outcomes.tries_every_class, "More images, from more groups,"
    if protocol in data.transfers:  # which score only classes that were learned
        title = f"{title}, {data.conditions(protocol)},"
        is_fair = len(set(outcomes.label[outcomes.fold[0] >= 0])) == len(data.classes)
        about = data.about["transfers"][protocol]
        more = f"More values of {about['name']}" if about["is_column"] else more

    def verdict(answer: Answer, summary: str) -> Verdict:
        return Verdict(BEATS_CHANCE, answer, summary, model, protocol)

    unknown = f"It is unknown whether {title} beats chance: {evidence}"
    if at_least > chance and data.leaks(protocol):
        return verdict("unknown", f"{unknown}, but “{protocol}” leaks. `strict` would tell.")
    if at_least > chance and (doubt := look_alikes.doubt(data, protocol, model)):
        return verdict("unknown", f"{unknown}, but {doubt}. A `group` column would tell.")
    if at_least > chance:
        if together := look_alikes.scores(data, protocol).get(model):
            evidence += (
                f". With look-alikes kept together it has {together[look_alikes.METRIC]:.1%}"
            )
        return verdict("yes", f"{title} beats chance: {evidence}.")
    if at_most < chance + EFFECT and is_fair:
        useless = verdict("no", f"{title} is no use, or hardly any: {evidence}.")
        return unless_set_up_wrongly(data, useless)
    return verdict("unknown", f"{unknown}. {more} would tell.")


def best(data: DatasetResults, protocol: str, models: list[str], what: str) -> str:
    """Of these, which are ranked by `what`."""
    title, score = data.title(models[0]), data.score(protocol, models[0])
    leaks = data.leaks(protocol)
    sentence = f"{title} has {score.value:.1%} {what} ({interval(*score.bounds())})."
    if len(models) > 1:
        luck = optimism([data.outcomes(protocol, model) for model in models])
        fair = score._replace(value=max(0, score.value - luck))
        (low, _), (_, high) = fair.bounds(), score.bounds()
        sentence = (
            f"{title} scored highest of {len(models)}, with {score.value:.1%} {what}. Allowing for "
            f"its having been picked as the best, expect {fair.value:.1%} ({interval(low, high)})."
        )
    return f"{sentence} This is optimistic, because {listed(leaks)}." if leaks else sentence


def _rare_classes(data: DatasetResults, protocol: str, model: str) -> Iterator[str]:
    """Each counts as much in a balanced score as a class of thousands."""
    outcomes = data.outcomes(protocol, model)
    tested = (outcomes.fold >= 0).any(axis=0)
    counts = np.bincount(outcomes.label[tested])
    rare = np.flatnonzero((counts > 0) & (counts < FEW) & (counts < RARE * counts.max()))
    if outcomes.balanced and len(rare):
        named = [f"{data.classes[each]} ({counts[each]})" for each in rare[:MOST_NAMED]]
        if len(rare) > MOST_NAMED:
            named.append(f"{len(rare) - MOST_NAMED} more")
        yield (
            f"{len(rare) / np.count_nonzero(counts):.0%} of the best score rests on classes with "
            f"very few test images: {listed(named)}. How well those are recognised is hardly known."
        )


def _leads(data: DatasetResults, protocol: str, best: str) -> Iterator[str]:
    beaten, level = list[str](), list[str]()
    for (better, worse), lead in data.leads(protocol).items():
        if better == best and worse not in data.run["baselines"]:
            rival = f"{data.title(worse)} ({data.score(protocol, worse).value:.1%})"
            (beaten if lead.p < ALPHA else level).append(rival)
    if beaten:
        yield f"It is clearly better than {listed(beaten)}."
    if level:
        yield f"Its lead over {listed(level)} could be chance, with this much testing."


def headline(data: DatasetResults, protocol: str) -> Iterator[str]:
    """A baseline is never the best, and nor is a model among others that all may be guessing."""
    models = data.contenders(protocol)
    doubtful = []
    if not data.leaks(protocol):
        verdicts = [beats_chance(data, protocol, model) for model in models]
        doubtful = [each.summary for each in verdicts if each.answer != "yes"]
    if len(doubtful) < len(models):
        images = "test images" if data.leaks(protocol) else "images it had never seen"
        if issubclass(data.kinds[models[0]], Trained):
            images = "images that it may have seen when it was trained elsewhere"
        yield best(data, protocol, models, f"{data.criterion(protocol)} on {images}")
        yield from _leads(data, protocol, models[0])
        yield from _rare_classes(data, protocol, models[0])
    elif len(models) > 1:
        yield "No model is clearly better than chance, so none can be called the best."
    yield from doubtful
