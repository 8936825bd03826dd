"""What the results say, in plain words."""

from collections.abc import Iterator

import numpy as np

from plantbench.report.charts import ALPHA
from plantbench.report.galleries import Decisions
from plantbench.report.results import DatasetResults


def listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def p_text(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def findings(data: DatasetResults) -> list[str]:
    if not data.protocols:
        return ["No model has finished all its folds, so there is nothing to compare yet."]
    protocol = data.protocols[0]
    parts = (_ranking, _against_pca, _optimism, _network_attention, _factors)
    return [sentence for part in parts for sentence in part(data, protocol)]


def _accuracy(data: DatasetResults, protocol: str, model: str) -> float:
    return float(data.of(protocol, "evaluation")[model].accuracy.mean())


def _ranking(data: DatasetResults, protocol: str) -> Iterator[str]:
    best, *others = data.ranking(protocol)
    node, pairs = data.of(protocol, "evaluation")[best], data.comparisons(protocol)
    mean, margin = _accuracy(data, protocol, best), node.attrs["accuracy_margin"]
    leaky = data.run["protocols"][protocol]["shortcuts"]
    yield (
        f"{data.title(best)} {'scored highest: it ' if others else ''}labelled {mean:.1%} of "
        f"{'test images' if leaky else 'images it had never seen'} correctly (95% interval "
        f"{max(0, mean - margin):.1%} to {min(1, mean + margin):.1%}; balanced accuracy "
        f"{float(node.balanced_accuracy.mean()):.1%})."
        + (f" This is optimistic, because {listed(leaky)}." if leaky else "")
    )
    tested = {
        m: f"{data.title(m)} ({_accuracy(data, protocol, m):.1%})"
        for m in others
        if (best, m) in pairs
    }
    if beaten := [text for m, text in tested.items() if pairs[best, m]["p"] < ALPHA]:
        yield f"It is clearly better than {listed(beaten)}."
    if level := [text for m, text in tested.items() if pairs[best, m]["p"] >= ALPHA]:
        yield f"Its lead over {listed(level)} could be chance, with this much testing."
    guess = data.run["chance_model"]
    if guess in (best, *others) and not any(
        b == guess and row["p"] < ALPHA for (_, b), row in pairs.items()
    ):
        yield "No model is clearly better than always naming the commonest class."


def _against_pca(data: DatasetResults, protocol: str) -> Iterator[str]:
    linear = data.run["linear_model"]
    for pair, row in data.comparisons(protocol).items():
        if linear in pair and set(pair) & data.searches("n_components").keys():
            better, worse = map(data.title, pair)
            if row["p"] < ALPHA:
                yield f"{better} features beat {worse}'s by {100 * row['difference']:.1f} points."
            else:
                yield (
                    f"{better} and {worse} features can't be told apart here: they differ by "
                    f"{100 * row['difference']:.1f} ± {100 * row['margin']:.1f} points."
                )


def _optimism(data: DatasetResults, protocol: str) -> Iterator[str]:
    if data.run["protocols"][protocol]["shortcuts"]:
        return
    for other in data.protocols[1:]:
        both = [
            m
            for m in data.ranking(protocol)
            if m in data.ranking(other) and m != data.run["chance_model"]
        ]
        if both and (shortcuts := data.run["protocols"][other]["shortcuts"]):
            gains = {
                data.title(m): _accuracy(data, other, m) - _accuracy(data, protocol, m)
                for m in both
            }
            changes = listed([f"{100 * gain:+.1f} for {title}" for title, gain in gains.items()])
            yield (
                f"Under the optimistic protocol “{other}”, where {listed(shortcuts)}, accuracy "
                f"changes, in points, by {changes}."
            )


def _network_attention(data: DatasetResults, _: str) -> Iterator[str]:
    if (found := Decisions.find(data)) is None or not len(found.judged):
        return
    share, chance = (
        found.images[name].values[found.judged].mean()
        for name in ("on_plant", "on_plant_by_chance")
    )
    count = f"{len(found.judged)} rightly labelled images that show a plant"
    yield (
        f"In its best fold, {data.title(found.model)} put {share:.0%} of its relevance on or "
        f"beside the plants, where chance would put {chance:.0%}. "
        + (
            f"In {len(found.suspicious)} of {count} it did no better than chance: look at those."
            if len(found.suspicious)
            else f"It did better than chance in all {count}."
        )
    )


def _factors(data: DatasetResults, protocol: str) -> Iterator[str]:
    for model, node in data.of(protocol, "evaluation").items():
        folds = [fit for repeat in node.attrs["fitted"] for fit in repeat]
        if empty := sum("no_solution" in fit for fit in folds):
            yield (
                f"In {empty} of {len(folds)} folds, the {data.title(model)} features were too "
                "alike for the SVM to have a solution, and the commonest class was named."
            )
        fits = [fit for fit in folds if "selected" in fit]
        if weak := sum(fit["none_passed"] for fit in fits):
            yield (
                f"In {weak} of {len(fits)} folds, no {data.title(model)} feature was related to "
                "the label, and the strongest one was used alone."
            )
        elif fits and model in data.of(protocol, "factors"):
            count = np.median([len(fit["selected"]) for fit in fits])
            yield (
                f"The {data.title(model)} classifier typically rests on {count:.0f} learned "
                "features; the maps below show the regions that such features describe."
            )
