"""Which tests each attribution method fails."""

import numpy as np

from plantbench.checks.explanations.scoring import DELETION, LEAF, LESION, RANDOMISED
from plantbench.checks.explanations.summary import MethodScores

MOST_RANDOMISED_CORRELATION = 0.5


def region_of(found: MethodScores) -> int:
    """The score of where relevance should lie: on the lesions if any are known, else the leaf."""
    return LESION if found.images[LESION] else LEAF


def failures(found: MethodScores) -> dict[str, list[str]]:
    """For each method that has rules for the network: fewest first, then by its score."""
    mean, beats_chance = found.mean, found.mean - found.margin > found.chance[:, None]
    # A model may truly use the background, so without lesions a map is judged by deletion alone.
    score = LESION if region_of(found) == LESION else DELETION
    *methods, _ = found.method.tolist()
    beats_edges, ranked = found.beats_edges, []
    for place, method in enumerate(methods):
        tests = {
            "not clearly above chance": score == LESION and not beats_chance[LESION, place],
            "not clearly above edges": beats_edges is not None and not beats_edges[score, place],
            "not tested against edges": beats_edges is None,
            "fails deletion": not beats_chance[DELETION, place],
            "ignores the weights": mean[RANDOMISED, place] > MOST_RANDOMISED_CORRELATION,
            "empty when randomised": np.isnan(mean[RANDOMISED, place]),
        }
        failed = [words for words, fails in tests.items() if fails]
        if not np.isnan(mean[LEAF, place]):
            ranked.append((len(failed), -mean[score, place], place, method, failed))
    return {method: failed for *_, method, failed in sorted(ranked)}
