"""Copies are joined, and different plants are not."""

import numpy as np
import pytest
from copied import before_a_rig, changed, copied
from PIL import Image, ImageDraw
from scenarios import plain
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist

import plantbench as pb
from plantbench.data.copies.names import kept_together, with_named_copies
from plantbench.data.copies.search import described, first_alike, first_copies
from plantbench.data.dataset import Dataset, Sample
from plantbench.data.neighbours import neighbours
from plantbench.plumbing import shelf


def texture(seed, colour=(70, 130, 60), side=128):
    noise = np.random.default_rng(seed).normal(size=(side, side, 1))
    grain = 130 * gaussian_filter(noise, (1.5, 1.5, 0)) + 300 * gaussian_filter(noise, (5, 5, 0))
    return Image.fromarray((grain + colour).clip(0, 255).astype("uint8"))


def sets_of(images):
    return first_alike(described(np.asarray(image)) for image in images).likely.tolist()


@pytest.mark.parametrize("colour", [(70, 130, 60), (130, 70, 130)])
def test_copies_are_found_however_they_were_changed(colour, monkeypatch):
    monkeypatch.setattr(shelf, "IN_MEMORY", 10_000)
    rng, originals = np.random.default_rng(0), [texture(seed, colour) for seed in range(12)]
    assert sets_of([changed(image, rng) for image in originals * 3]) == [*range(12)] * 3


def test_many_close_copies_do_not_hide_the_others():
    versions = [[lit, *map(lit.transpose, Image.Transpose)] for lit in map(texture, range(3))]
    images = [x for poses in versions for each in poses for x in (each, each.rotate(20))]
    assert sets_of(images) == [0] * 16 + [16] * 16 + [32] * 16


def test_a_copy_may_be_stretched_any_amount():
    assert sets_of([texture(0), texture(1), texture(0).resize((60, 200))]) == [0, 1, 0]


@pytest.mark.parametrize("shake", [0, 8])
def test_plants_before_one_rig_stay_apart_but_their_copies_do_not(shake):
    rng, plant = np.random.default_rng(0), Image.new("L", (128, 128))
    ImageDraw.Draw(plant).ellipse((48, 48, 80, 80), 255)
    shots = [Image.composite(texture(i), texture(99, (110, 90, 70)), plant) for i in range(10)]
    shots = [shot.rotate(rng.normal(0, shake), Image.Resampling.BICUBIC) for shot in shots]
    assert sets_of([*shots, shots[3].rotate(70, Image.Resampling.BICUBIC)]) == [*range(10), 3]


def test_images_with_nothing_in_them_are_no_copies():
    plain_ones = [Image.new("RGB", size, grey) for size, grey in [((1, 1), 0), ((900, 2), 200)]]
    assert sets_of(plain_ones) == [0, 1]
    assert sets_of([*plain_ones, texture(0)]) == [0, 1, 2]


def test_roboflows_names_join_copies_of_one_label(tmp_path):
    names = [("7_jpg", "a"), ("8_jpg", "a"), ("7_jpg", "a"), ("7_jpg", "b")] + [("image", "a")] * 11
    samples = [Sample(f"{i}/{x}.rf.{i:032x}.jpg", label, "") for i, (x, label) in enumerate(names)]
    found = with_named_copies(Dataset(tmp_path, samples), np.arange(len(names)))
    assert found.tolist() == [0, 1, 0, *range(3, 15)]
    by_fives = [Sample(f"{i % 3}.rf.{i:032x}.jpg", "a", "") for i in range(15)]
    assert with_named_copies(Dataset(tmp_path, by_fives), np.arange(15)).tolist() == [0, 1, 2] * 5


def test_neighbours_are_exact_in_one_cell_and_find_near_twins_in_many():
    points = np.random.default_rng(0).normal(size=(1500, 16))
    points = np.vstack([points, points + 0.01 * points[::-1]])
    places, distances = neighbours(points, 3, cell=3000)
    np.testing.assert_allclose(distances, np.sort(cdist(points, points))[:, 1:4], atol=1e-3)
    assert np.mean(neighbours(points, 3, cell=100)[0][:, 0] == places[:, 0]) > 0.95
    assert np.isfinite(neighbours(np.zeros((500, 2)), 3, cell=100)[1]).all()
    assert np.isinf(neighbours(points[:2], 3, cell=100)[1][:, 1:]).all()


@pytest.mark.parametrize("make", [copied(plain("tomato", 20)), before_a_rig(60, "green", 3)])
def test_on_real_leaves(real_data, make):
    leaves = list(make(real_data, np.random.default_rng(5)))[:60]
    sources = [leaf.source for leaf in leaves]
    assert sets_of(leaf.image for leaf in leaves) == [sources.index(each) for each in sources]


def test_some_second_shots_are_joined_and_no_two_leaves(real_data):
    data = pb.load_dataset(real_data / "tomato").subset(range(120))
    sure, first = first_copies(data)
    assert (data.groups[first] == data.groups).all()
    assert 120 - len(set(first)) >= 0.15 * 60
    ungrouped = Dataset(data.root, [each._replace(group=each.file) for each in data.samples])
    assert kept_together(ungrouped, sure, first).tolist() == first.tolist()
    assert kept_together(data, sure, first).tolist() == sure.tolist() != first.tolist()
