"""Whether two images, laid over each other, are one photograph.

Plants before one rig agree nearly everywhere too, so it is the worst place that decides.
"""

import cv2
import numpy as np

LEAST_CORRELATION, LEAST_SHARED = 0.8, 0.1  # of the fine detail; of the coarser image
WORTH_REFINING = 0.3
WINDOW = 3  # pixels
STRAIGHT = 0.05  # radians
# The share of the detail that may differ in any place, beyond a multiple of what usually does.
# Resampling changes some. An unmoved frame has no such excuse, and is what a rig gives.
MOST_DIFFERENT, MOST_IF_UNMOVED = 0.27, 0.06
TIMES_USUAL, MOST_USUAL = 3, 0.15


def _smooth(values: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(values, (0, 0), sigma)


def grey(rgb: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)


def _detail(image: np.ndarray, shared: np.ndarray) -> np.ndarray:
    values = image.astype(np.float32)
    detail = _smooth(values, 1) - _smooth(values, 2)
    detail[~shared] = 0
    return detail


def _over(image: np.ndarray, matrix: np.ndarray, shape: tuple, border: int) -> np.ndarray:
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    return cv2.warpAffine(image, matrix, shape[::-1], flags=flags, borderMode=border)


def _middle(shape: tuple) -> np.ndarray:
    """A disc. Turning a photograph may fill all around it with something else."""
    height, width = shape
    disc = np.zeros(shape, np.uint8)
    return cv2.circle(disc, (width // 2, height // 2), round(0.48 * min(shape)), 1, -1)


def _shared(a: tuple, b: tuple, matrix: np.ndarray) -> np.ndarray:
    """The pixels to compare, in the first of two images of these shapes."""
    inside = _over(np.ones(b, np.uint8), matrix, a, cv2.BORDER_CONSTANT)
    along_axes = np.abs(matrix[0, :2]).min() < STRAIGHT * _zoom(matrix)
    if not along_axes:
        inside = _middle(a) & _over(_middle(b), matrix, a, cv2.BORDER_CONSTANT)
    return cv2.erode(inside, np.ones((5, 5), np.uint8), borderValue=0) > 0


def _zoom(matrix: np.ndarray) -> float:
    return float(np.sqrt(abs(np.linalg.det(matrix[:, :2]))))


def _refined(a: np.ndarray, b: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """By all the pixels, which a few keypoints can't match."""
    limits = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 1e-3)
    start, middle = matrix.astype(np.float32), _middle(b.shape[:2])
    try:
        found = cv2.findTransformECC(grey(a), grey(b), start, cv2.MOTION_AFFINE, limits, middle, 3)
    except cv2.error:  # it led nowhere
        return matrix
    return found[1]


def _worst_place(ours: np.ndarray, theirs: np.ndarray, shared: np.ndarray) -> float:
    """Of (H, W, channels) detail. Theirs is recoloured to fit ours as well as it can."""
    x, y = (each.reshape(shared.size, -1) for each in (theirs, ours))
    gram = x.T @ x
    mixing = np.linalg.solve(gram + (1e-3 * gram.trace() + 1) * np.eye(len(gram)), x.T @ y)
    fitted = x @ mixing.astype(np.float32)

    def around(values: np.ndarray) -> np.ndarray:
        means = values @ np.full(len(gram), 1 / len(gram), np.float32)
        return _smooth(means.reshape(shared.shape), WINDOW)[shared]

    different, present = around((y - fitted) ** 2), around(y**2 + fitted**2)
    share = different / (present + 4 * np.median(different) + 2)
    usual = np.median(share[present >= np.median(present)])
    return float(share.max() - min(TIMES_USUAL * usual, MOST_USUAL))


def _compared(a: np.ndarray, b: np.ndarray, matrix: np.ndarray) -> tuple[float, bool]:
    """The correlation of their fine detail, and whether it holds in every place."""
    shared = _shared(a.shape[:2], b.shape[:2], matrix)
    if shared.mean() < LEAST_SHARED:
        return 0, False
    b = _over(b, matrix, shared.shape, cv2.BORDER_REPLICATE)
    ours, theirs = _detail(grey(a), shared), _detail(grey(b), shared)
    correlation = np.vdot(ours, theirs) / (np.linalg.norm(ours) * np.linalg.norm(theirs) + 1)
    is_unmoved = np.allclose(matrix, np.eye(2, 3), atol=[0.01, 0.01, 2])
    allowed = MOST_IF_UNMOVED if is_unmoved else MOST_DIFFERENT
    if correlation < LEAST_CORRELATION or _worst_place(ours, theirs, shared) > allowed:
        return float(correlation), False
    # A lesion may be as bright as its leaf. A copy may have lost its colour, but not gained any.
    ours, theirs = _detail(a, shared), _detail(b, shared)
    worst = min(_worst_place(ours, theirs, shared), _worst_place(theirs, ours, shared))
    return float(correlation), worst <= allowed


def is_copy(a: np.ndarray, b: np.ndarray, matrix: np.ndarray, is_rough: bool = False) -> bool:
    """The `matrix` takes the x and y of `a` to those of `b`."""
    if _zoom(matrix) < 1:
        a, b, matrix = b, a, cv2.invertAffineTransform(matrix)
    if _zoom(matrix) > 1.2:
        b = _smooth(b, np.sqrt(_zoom(matrix) ** 2 - 1) / 2)
    correlation, agree = _compared(a, b, matrix)
    if is_rough and not agree and correlation > WORTH_REFINING:
        _, agree = _compared(a, b, _refined(a, b, matrix))
    return agree
