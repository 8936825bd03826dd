"""Scores of one set of predictions. Labels are class numbers; probabilities are (N, classes)."""

import numpy as np
from scipy.special import rel_entr

LEAST_PROBABILITY = 1e-15
CALIBRATION_BINS = 10


def balanced_accuracy(truth: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Over the classes that occur. Both may have more axes after the first."""
    members = [truth == each for each in np.unique(truth)]
    return np.mean([(right & member).sum(0) / member.sum(0) for member in members], axis=0)


def ranks(truth: np.ndarray, predicted: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """The true class's place, from 1.

    Ties count against it, and with no probability it has none.
    """
    of_truth = probability[range(len(truth)), truth]
    place = np.where(of_truth > 0, np.maximum(2, (probability >= of_truth[:, None]).sum(1)), np.inf)
    return np.where(predicted == truth, 1, place)


def official_score(right: np.ndarray, plant: np.ndarray, author: np.ndarray) -> float:
    """ImageCLEF 2011's: the mean over a plant's pictures, then an author's plants, then authors."""
    by_author = [
        np.mean(
            [
                right[(author == name) & (plant == p)].mean()
                for p in np.unique(plant[author == name])
            ]
        )
        for name in np.unique(author)
    ]
    return float(np.mean(by_author))


def auroc(positive: np.ndarray, score: np.ndarray) -> float:
    """The chance that a positive outscores a negative. NaN if either is missing."""
    from scipy.stats import rankdata  # slow to import

    if positive.all() or not positive.any():
        return np.nan
    return float((rankdata(score)[positive].mean() - (positive.sum() + 1) / 2) / (~positive).sum())


def scores(truth: np.ndarray, predicted: np.ndarray, probability: np.ndarray) -> dict[str, float]:
    right, counts = truth == predicted, np.bincount(truth, minlength=probability.shape[1])
    of_truth = probability[range(len(truth)), truth]
    confidence = probability[range(len(truth)), predicted]
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return {
        "accuracy": right.mean(),
        "balanced_accuracy": float(balanced_accuracy(truth, right)),
        **({"top5": np.mean(ranks(truth, predicted, probability) <= 5)} if len(counts) > 5 else {}),
        # In bits, as the paper defines it. It never looks at the true label.
        "mutual_information": rel_entr(probability, np.maximum(counts, 1) / len(truth))
        .sum(1)
        .mean()
        / np.log(2),
        "log_loss": -np.log(np.maximum(of_truth, LEAST_PROBABILITY)).mean(),
        "calibration_error": np.abs(np.bincount(bins, confidence - right)).sum() / len(truth),
    }
