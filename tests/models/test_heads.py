import numpy as np
import pytest
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier

from plantbench.models.concepts import algorithm as concepts
from plantbench.models.contour import algorithm as contour
from plantbench.models.oneclass.algorithm import hierarchy
from plantbench.models.oneclass.algorithm.subspaces import Subspaces
from plantbench.stats import heads


def problem(count, features=12, classes=4, seed=0, spread=1.0):
    centres, y = np.random.default_rng(9).normal(size=(9, features)), np.arange(count) % classes
    return spread * centres[y] + np.random.default_rng(seed).normal(size=(count, features)), y


@pytest.mark.parametrize("features", [12, 90])
def test_the_discriminant_is_scikit_learns_at_the_same_shrinkage(features):
    x, y = problem(60, features)
    z = (x - x.mean(0)) / x.std(0)
    shrinkage = heads.SHRINKAGES[2]
    theirs = LinearDiscriminantAnalysis("lsqr", shrinkage / (1 + shrinkage)).fit(z, y)
    ours = heads.Discriminant._path(x, y, 4)[2].logits(x) * (1 + shrinkage)
    np.testing.assert_allclose(softmax(ours, 1), theirs.predict_proba(z), atol=1e-8)


@pytest.mark.parametrize("kind", [heads.Discriminant, heads.Logistic, heads.KernelRidge])
def test_a_head_learns_and_never_names_a_class_that_it_has_not_seen(kind):
    (x, y), (new, truth) = problem(200, spread=0.7), problem(2000, seed=1, spread=0.7)
    probability = softmax(kind.fit(x, y, np.arange(200), 5, 0).logits(new), 1)
    right = probability.argmax(1) == truth
    assert right.mean() > 0.7
    assert not probability[:, 4].any()
    if kind is not heads.KernelRidge:  # the others are calibrated
        assert probability.max(1).mean() == pytest.approx(right.mean(), abs=0.06)


def test_the_nearest_neighbour_is_scikit_learns():
    (x, y), (new, _) = problem(200), problem(300, seed=1)
    ours = heads.Nearest.fit(x, y, np.arange(200), 5, 0).logits(new).argmax(1)
    np.testing.assert_array_equal(ours, KNeighborsClassifier(1).fit(x, y).predict(new))


def test_subspaces_refuse_an_unknown_class_and_few_known_images():
    (x, y), (new, truth) = problem(300, 30, 6, spread=1.5), problem(1400, 30, 7, 1, 1.5)
    model = Subspaces.fit(x, y, np.arange(300), 7, 0, code_size=2, classes_each=2, routes=2)
    refused, known = model.novelty(new) > 0.95, truth < 6
    assert np.mean(model.logits(new).argmax(1)[known] == truth[known]) > 0.98
    assert refused[~known].mean() > 0.9
    assert refused[known].mean() < 0.08
    assert np.isinf(model.logits(new)[:, :6]).any(1).all()  # some classes aren't asked


def test_each_class_is_routed_to_its_own_cluster():
    means = np.random.default_rng(0).normal(size=(50, 5))
    cluster, centroids = hierarchy.cluster_classes(means, 17)
    assert len(centroids) == 3
    np.testing.assert_array_equal(
        hierarchy.routed(means, centroids, cluster), cluster[:, None] == cluster
    )


def test_the_distance_matrix_ignores_pose_and_size_but_not_shape():
    leaf = np.hypot(*(np.indices((90, 90)) - 45) * np.array([1, 2])[:, None, None]) < 40
    same, turned, larger, other = (
        contour.distance_matrix(contour.outline(each))
        for each in (leaf, leaf.T, leaf.repeat(2, 0).repeat(2, 1), leaf.repeat(2, 1))
    )
    assert (
        max(np.abs(same - turned).mean(), np.abs(same - larger).mean())
        < np.abs(same - other).mean() / 5
    )


def test_a_patchs_concepts_do_not_depend_on_other_patches():
    maps = np.random.default_rng(0).random((6, 3, 3, 20), dtype="float32")
    learned = concepts.learn(maps.reshape(-1, 20), 4, 0)
    np.testing.assert_allclose(
        concepts.firing(maps[:1], learned), concepts.firing(maps, learned)[:1], atol=1e-5
    )


@pytest.mark.parametrize("kind", [heads.Discriminant, heads.Logistic, Subspaces])
def test_probabilities_of_a_rare_class_are_calibrated(kind):
    """Of the images that are given some chance of it, that share are it."""
    sizes = {"code_size": 2, "classes_each": 2, "routes": 1} if kind is Subspaces else {}
    given, truth = [], []
    for rng in map(np.random.default_rng, range(6)):
        y = (np.arange(4600) % 20 == 0).astype(int)
        x = rng.normal(size=(len(y), 20)) + 0.5 * y[:, None]
        model = kind.fit(x[:600], y[:600], np.arange(600), 2, 0, **sizes)
        given.append(softmax(model.logits(x[600:]), axis=1)[:, 1])
        truth.append(y[600:])
    given, truth = np.concatenate(given), np.concatenate(truth)
    for low, high in [(0, 0.1), (0.1, 0.4), (0.4, 1)]:
        chosen = (low <= given) & (given < high)
        assert given[chosen].mean() == pytest.approx(truth[chosen].mean(), abs=0.08)
