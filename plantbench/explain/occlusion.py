"""Maps for any classifier: how much its decision weakens as each part is covered."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

CELLS = 6  # on each axis; a cover is two cells wide


def log_odds(probability: np.ndarray, target: np.ndarray) -> np.ndarray:
    chosen = np.arange(probability.shape[1]) == target[:, None]
    own, rest = ((probability * side).sum(1) + 1e-300 for side in (chosen, ~chosen))
    return np.log(own) - np.log(rest)


def occlusion(
    probability: Callable[[Iterator[np.ndarray]], np.ndarray],
    images: Sequence[np.ndarray],
    targets: np.ndarray,
) -> np.ndarray:
    """(N, CELLS, CELLS): the fall in the target's log odds.

    A cover has the image's median colour.
    """
    covers = np.zeros((1 + (CELLS - 1) ** 2, CELLS, CELLS), dtype=bool)  # the first is none
    for cover, (row, column) in zip(covers[1:], np.ndindex(CELLS - 1, CELLS - 1), strict=True):
        cover[row : row + 2, column : column + 2] = True

    def covered() -> Iterator[np.ndarray]:
        for image in images:
            rows, columns = (np.arange(CELLS + 1) * side // CELLS for side in image.shape[:2])
            colour = np.median(image[::4, ::4], axis=(0, 1))
            yield image
            for row, column in np.ndindex(CELLS - 1, CELLS - 1):
                copy = image.copy()
                copy[rows[row] : rows[row + 2], columns[column] : columns[column + 2]] = colour
                yield copy

    odds = log_odds(probability(covered()), np.repeat(targets, len(covers))).reshape(
        -1, len(covers)
    )
    return np.tensordot(odds[:, :1] - odds, covers, 1) / covers.sum(0)
