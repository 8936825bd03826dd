"""The GP-LVM against GPy, resizing and smoothing against OpenCV, and the GPU against the CPU."""

from collections.abc import Iterator

import numpy as np
from sklearn.preprocessing import StandardScaler

from plantbench.data.preprocess import excess_green, model_pixels
from plantbench.explain.saliency import saliency_test, smooth
from plantbench.models.gplvm.algorithm import gpy
from plantbench.models.gplvm.algorithm.bound import Observations, Parameters, bound
from plantbench.models.gplvm.algorithm.estimator import BayesianGPLVM
from plantbench.parity.check import Check, largest_difference
from plantbench.parity.problems import Problem
from plantbench.plumbing.devices import array_library, gpu_available, to_host

Q, M = 5, 15


def _standard_pixels(problem: Problem) -> tuple[np.ndarray, Parameters]:
    """With well-conditioned parameters for them: GPy's own start."""
    Y = StandardScaler().fit_transform(problem.pixels)
    return Y, gpy.from_gpy(gpy.default_model(Y, Q, M, seed=0))


def _worst(ours: Parameters, theirs: Parameters) -> float:
    return max(largest_difference(to_host(a), b, True) for a, b in zip(ours, theirs, strict=True))


def against_gpy(problem: Problem) -> Iterator[Check]:
    where = f"GPy {gpy.GPy.__version__}", problem.name
    Y, p = _standard_pixels(problem)
    (value, gradient), theirs = bound(p, Observations(Y)), gpy.to_gpy(p, Y)
    yield Check(
        "GP-LVM bound",
        *where,
        largest_difference(value, theirs.log_likelihood(), True),
        1e-8,
        "relative",
    )
    yield Check(
        "GP-LVM gradients", *where, _worst(gradient, gpy.gpy_gradient(theirs)), 1e-6, "relative"
    )

    new = np.arange(len(Y)) % 10 == 0
    model = BayesianGPLVM(Q, M, device="cpu", random_state=0).fit(Y[~new])
    theirs, latent = model.to_gpy(), model.transform(Y[new])
    decoded = largest_difference(model.inverse_transform(latent), theirs.predict(latent)[0], True)
    yield Check("GP-LVM decoding", *where, decoded, 1e-5, "relative, on a fitted model")
    inferred = theirs.infer_newX(Y[new], optimize=False)[1]
    inferred.X.mean[:] = latent
    inferred.optimize()
    moved = largest_difference(latent, inferred.X.mean)
    yield Check("GP-LVM embedding", *where, moved, 1e-2, "how far infer_newX moves ours")


def against_opencv(problem: Problem) -> Iterator[Check]:
    import cv2

    where = f"OpenCV {cv2.__version__}", problem.name
    ours = np.array([model_pixels(image, 57, "excess_green")[..., 0] for image in problem.images])
    resized = [cv2.resize(excess_green(image), (57, 57)) for image in problem.images]
    yield Check("resize", *where, largest_difference(ours, resized, True), 1e-12, "relative")
    blurred = [cv2.GaussianBlur(each, (5, 5), 0) for each in ours]
    yield Check(
        "blur", *where, largest_difference(smooth(ours) / 256, blurred, True), 1e-12, "relative"
    )


def gpu_against_cpu(problem: Problem) -> Iterator[Check]:
    where = "CuPy", problem.name
    if not gpu_available():
        yield Check("GP-LVM, permutation test", *where, None, 0, "needs a GPU")
        return
    (Y, p), place = _standard_pixels(problem), array_library("gpu").asarray
    value, gradient = bound(p, Observations(Y))
    on_gpu = bound(Parameters(*map(place, p)), Observations(place(Y)))
    yield Check(
        "GP-LVM bound", *where, largest_difference(on_gpu[0], value, True), 1e-8, "relative"
    )
    yield Check("GP-LVM gradients", *where, _worst(on_gpu[1], gradient), 1e-6, "relative")
    maps = [model_pixels(image, 64, "excess_green")[..., 0] for image in problem.images[:8]]
    gpu, cpu = (saliency_test(maps, device=device) for device in ("gpu", "cpu"))
    yield Check("permutation test", *where, largest_difference(gpu, cpu), 0)
