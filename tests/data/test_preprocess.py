import numpy as np
from PIL import Image

from plantbench.data.augment import augment
from plantbench.data.preprocess import model_pixels, network_input


def test_excess_green_does_not_wrap_around():
    assert (
        model_pixels(np.full((4, 4, 3), [200, 10, 100], np.uint8), 3, "excess_green").max() == -280
    )


def test_network_input_is_stretched_cut_and_resized_like_pillow():
    pixels = np.random.default_rng(0).normal(size=(2, 57, 57, 1))
    pixels[1] = 7
    inputs = network_input(pixels, 64)
    stretched = ((pixels[0, ..., 0] - pixels[0].min()) / np.ptp(pixels[0]) * 255).astype(np.uint8)
    expected = Image.fromarray(stretched).resize((64, 64), Image.Resampling.NEAREST).convert("RGB")
    np.testing.assert_allclose(inputs[0] * 255, expected, atol=1e-4)
    assert not inputs[1].any()


def test_views_shift_turn_and_flip_within_the_papers_ranges():
    images = np.zeros((300, 101, 101, 2), np.float32)
    images[:, 46:55, 46:55, 0] = images[:, 46:55, 66:75, 1] = (
        1  # the centre, and a mark to its right
    )
    views, plane = augment(images, 0), np.arange(-50, 51) + 1j * np.arange(-50, 51)[:, None]
    centre, mark = np.einsum("nyxc,yx->cn", views, plane) / views.sum(axis=(1, 2)).T
    assert 19 < np.abs([centre.real, centre.imag]).max() < 0.2 * 101 + 0.5
    assert set(np.unique(views)) == {0, 1}  # nothing is blurred
    flipped = (mark - centre).real < 0
    assert 0.4 < flipped.mean() < 0.6
    assert 18 < np.abs(np.angle((mark - centre) * np.where(flipped, -1, 1), deg=True)).max() < 21
