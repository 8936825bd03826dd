"""Scores of one set of predictions. Labels are class numbers; probabilities are (N, classes)."""

import numpy as np
from scipy.special import rel_entr

LEAST_PROBABILITY = 1e-15
CALIBRATION_BINS = 10


def scores(truth: np.ndarray, predicted: np.ndarray, probability: np.ndarray) -> dict[str, float]:
    right, counts = truth == predicted, np.bincount(truth)
    of_truth = probability[range(len(truth)), truth]
    confidence = probability[range(len(truth)), predicted]
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return {
        "accuracy": right.mean(),
        "balanced_accuracy": np.mean(np.bincount(truth, right) / counts),
        # In bits, as the paper defines it. It never looks at the true label.
        "mutual_information": rel_entr(probability, counts / len(truth)).sum(1).mean() / np.log(2),
        "log_loss": -np.log(np.maximum(of_truth, LEAST_PROBABILITY)).mean(),
        "calibration_error": np.abs(np.bincount(bins, confidence - right)).sum() / len(truth),
    }
