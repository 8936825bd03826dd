"""The two permutation tests, and the SVM's tuning."""

from dataclasses import replace

import numpy as np

from plantbench.bench.case import Case, Implementation, Trial, Work, close

SHUFFLES, MAPS, REFITS, FOLDS = 10_000, 32, 99, 3


def _maps(count: int, side: int) -> np.ndarray:
    return np.random.default_rng(side).exponential(size=(count, side, side)).astype(np.float32)


def _test(count: int, device: str = "cpu") -> Implementation:
    def prepare(trial: Trial) -> Work:
        from plantbench import saliency_test

        maps = _maps(count, trial.size)
        return lambda: saliency_test(maps, SHUFFLES, 0, device).p

    return Implementation(prepare, device=device)


def _loop(count: int) -> Implementation:
    def prepare(trial: Trial) -> Work:
        import cv2

        cv2.setNumThreads(1)

        def p_of(saliency: np.ndarray) -> np.ndarray:
            rng, shuffled = np.random.default_rng(0), saliency.copy()
            observed = cv2.GaussianBlur(saliency, (5, 5), 0)
            reached = np.ones(saliency.shape, np.int32)
            for _ in range(SHUFFLES):
                rng.shuffle(shuffled.reshape(-1))
                reached += cv2.GaussianBlur(shuffled, (5, 5), 0) >= observed
            return reached / (SHUFFLES + 1)

        maps = _maps(count, trial.size)
        p_of(maps[0, :5, :5].copy())
        return lambda: np.array(list(map(p_of, maps)))

    return Implementation(prepare, needs=["cv2"], warm_up=False)


def _same_p(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Within six standard errors of the difference between two estimates of p = ½."""
    return bool(np.abs(ours - theirs).max() < 6 * np.sqrt(0.5 / SHUFFLES))


def _problem(count: int, classes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng, label = np.random.default_rng(0), np.arange(count) % classes
    x = rng.normal(size=(count, 16)) + 0.4 * rng.normal(size=(classes, 16))[label]
    return x, label, np.arange(count) * FOLDS // count


def _tuning(engine: str) -> Implementation:
    def prepare(trial: Trial) -> Work:
        from plantbench.r.languages import LANGUAGES
        from plantbench.stats.tuning import tune_svm

        x, label, fold = _problem(trial.size, 2)
        held = [fold == each for each in range(FOLDS)]
        return lambda: tune_svm(LANGUAGES[engine].svm, x, label, held, False, (10, 10), 0)[0]

    return Implementation(prepare, needs=["R"] * (engine == "r"))


def _shortcut(trial: Trial) -> Work:
    from plantbench.stats.shortcut import permutation_test

    x, label, fold = _problem(trial.size, 5)
    return lambda: permutation_test(x, label, np.arange(len(x)), REFITS, 0, fold).shuffled


def _shortcut_by_refitting(trial: Trial) -> Work:
    from plantbench.stats.heads import KernelRidge
    from plantbench.stats.metrics import balanced_accuracy
    from plantbench.stats.shortcut import shuffles

    x, label, fold = _problem(trial.size, 5)
    labels = shuffles(label, np.arange(len(x)), REFITS, np.random.default_rng(0))

    def accuracy(y: np.ndarray) -> np.ndarray:
        fits = [KernelRidge.fit(x[fold != k], y[fold != k], y, 5, 0) for k in range(FOLDS)]
        predicted = np.concatenate(
            [fit.logits(x[fold == k]).argmax(1) for k, fit in enumerate(fits)]
        )
        return balanced_accuracy(y, predicted == y)

    accuracy(label)
    return lambda: np.array([accuracy(y) for y in labels.T])


_ONE = Case(
    "permutation.one",
    f"The saliency test of one map, with {SHUFFLES:,} shuffles",
    "pixels on a side",
    (32, 64, 128),
    {"plantbench": _test(1)},
    {"numpy_opencv": _loop(1)},
    _same_p,
    floor=6,
    goal=15,
)
_MANY = replace(
    _ONE,
    name="permutation.many",
    about=f"The same for {MAPS} maps",
    sizes=(64,),
    ours={"plantbench": _test(MAPS)},
    baselines={"numpy_opencv": _loop(MAPS)},
    floor=25,
    goal=60,
)
CASES = [
    _ONE,
    _MANY,
    replace(
        _MANY,
        name="permutation.gpu",
        about="The same on a GPU",
        ours={"plantbench_gpu": _test(MAPS, "gpu")},
        floor=500,
        goal=3000,
    ),
    Case(
        "svm",
        f"Tuning γ and ν in 20 trials of {FOLDS} inner folds",
        "images",
        (200, 1000),
        {"plantbench": _tuning("python")},
        {"r": _tuning("r")},
        close(1e-6),
    ),
    Case(
        "audit.shortcut",
        f"The background's test against {REFITS} shuffles",
        "images",
        (150, 450),
        {"plantbench": Implementation(_shortcut)},
        {"refitting": Implementation(_shortcut_by_refitting, warm_up=False)},
        close(0.01),
    ),
]
