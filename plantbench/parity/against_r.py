"""Python against R. `python -m plantbench.parity.against_r` records R's answers anew."""

import json
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from plantbench.parity.check import Check, largest_difference
from plantbench.parity.problems import Problem, generated
from plantbench.r import bridge
from plantbench.r.languages import LANGUAGES, Language
from plantbench.stats.selection import spearman_selection
from plantbench.stats.svm import largest_nu

RECORDED = Path(__file__).with_name("recorded_from_r.json")
SVM_SETTINGS = list(product([1e-5, 0.003, 0.03, 0.3], [0.001, 0.02, 0.1, 0.3]))  # γ, ν
SEEDS = 10
Answers = dict[str, list[Any]]


def answers(language: Language, problem: Problem) -> Answers:
    """Everything that is compared, computed in one language."""
    found: Answers = {
        key: [] for key in ("p", "kept", "decisions", "labels", "probability", "mcnemar")
    }
    for features, labels in problem.tasks:
        for n in [*range(2, 26), len(labels)]:
            # Every class in turn, so that even the smallest samples have two.
            rows = np.argsort(
                [np.sum(labels[:i] == c) for i, c in enumerate(labels)], kind="stable"
            )[:n]
            for column in (*features[rows].T, *features[rows, :2].round().T):  # the last have ties
                found["p"].append(language.spearman(column, labels[rows] == labels[rows[0]]).pvalue)
        kept = spearman_selection(features, labels, 0.1, language.spearman).kept
        found["kept"] += np.isin(np.arange(features.shape[1]), kept).tolist()

        test = np.arange(len(labels)) % 5 == 0
        parts = features[~test][:, kept], labels[~test], features[test][:, kept]
        limit = 0.9 * largest_nu(labels[~test])
        fits = [language.svm(*parts, gamma, min(nu, limit)) for gamma, nu in SVM_SETTINGS]
        found["decisions"] += [fit.decisions.ravel().round(10).tolist() for fit in fits]
        found["labels"] += [fit.labels.tolist() for fit in fits]
        seeded = [language.svm(*parts, 0.05, min(0.3, limit), seed) for seed in range(SEEDS)]
        found["probability"].append(
            [np.array(fit.probability).round(6).ravel().tolist() for fit in seeded]
        )
    for only_a, only_b in [*product(range(6), repeat=2), (45, 3), (120, 151)]:
        a = np.repeat([1, 0, 1], [only_a, only_b, 5])
        b = np.repeat([0, 1, 1], [only_a, only_b, 5])
        found["mcnemar"].append(language.mcnemar(np.ones_like(a), a, b).pvalue)
    return found


def checks(problem: Problem, live: bool) -> Iterator[Check]:
    if live:
        theirs, against = answers(LANGUAGES["r"], problem), f"R {bridge.versions()['R']}"
    elif problem.name == "generated":
        record = json.loads(RECORDED.read_text())
        theirs, against = record["answers"], f"R {record['versions']['R']}, recorded"
    else:
        yield Check(
            "Spearman, SVM, McNemar", "R", problem.name, None, 0, "needs a live R: `make r`"
        )
        return
    ours = answers(LANGUAGES["python"], problem)

    def compare(name: str, key: str, tolerance: float, note: str = "") -> Check:
        a, b = (np.hstack(each[key]) for each in (ours, theirs))
        return Check(name, against, problem.name, largest_difference(a, b), tolerance, note)

    yield compare("Spearman's p", "p", 1e-12, f"{len(ours['p'])} tests, from n = 2")
    yield compare("selected features", "kept", 0)
    yield compare("SVM decision values", "decisions", 1e-6, f"{len(ours['labels'])} fits")
    yield compare("SVM labels", "labels", 0)
    for a, b in zip(ours["probability"], theirs["probability"], strict=True):
        difference, spread = np.abs(a - np.mean(b, axis=0)).max(), np.ptp(b, axis=0).max()
        note = f"from R's mean; tolerance is R's spread over {SEEDS} seeds"
        yield Check("SVM probabilities", against, problem.name, difference, spread, note)
    yield compare("McNemar's p", "mcnemar", 1e-12)


if __name__ == "__main__":
    record = {"versions": bridge.versions(), "answers": answers(LANGUAGES["r"], generated())}
    RECORDED.write_text(json.dumps(record) + "\n")
