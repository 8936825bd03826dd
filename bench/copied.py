"""Real photographs, copied as augmenters copy them, and different plants before one rig."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter
from scenarios import Leaf, Rng, Scenario, cut_outs, grainy, plain
from scipy import ndimage


def _turned(image: Image.Image, rng: Rng) -> Image.Image:
    mode = rng.choice(["constant", "nearest", "reflect"])
    fill = rng.choice([0, 255])
    angle = rng.uniform(0, 360)
    pixels = ndimage.rotate(np.array(image), angle, reshape=False, order=1, mode=mode, cval=fill)
    return Image.fromarray(pixels)


def _cropped(image: Image.Image, rng: Rng) -> Image.Image:
    left, top, right, bottom = rng.uniform(0, 0.2, 4) * (image.size * 2)
    return image.crop((left, top, image.width - right, image.height - bottom)).resize(image.size)


def _relit(image: Image.Image, rng: Rng) -> Image.Image:
    for kind in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        image = kind(image).enhance(rng.uniform(0.75, 1.25))
    return image


def _mirrored(image: Image.Image, rng: Rng) -> Image.Image:
    return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)


def _tinted(image: Image.Image, rng: Rng) -> Image.Image:
    hsv = np.array(image.convert("HSV"))
    hsv[..., 0] += np.uint8(rng.integers(-15, 16) % 256)
    return Image.frombytes("HSV", image.size, hsv.tobytes()).convert("RGB")


def _blurred(image: Image.Image, rng: Rng) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(rng.uniform(0.5, 1.5)))


def _resized(image: Image.Image, rng: Rng) -> Image.Image:
    return image.resize((rng.uniform(0.7, 1.4, 2) * image.size).astype(int).tolist())


def _recompressed(image: Image.Image, rng: Rng) -> Image.Image:
    image.save(stream := io.BytesIO(), "JPEG", quality=int(rng.integers(40, 90)))
    return Image.open(stream)


CHANGES = {  # with the chance of each
    _turned: 0.6,
    _cropped: 0.6,
    _relit: 0.6,
    _mirrored: 0.5,
    _tinted: 0.2,
    _blurred: 0.2,
    grainy: 0.2,
    _resized: 0.2,
    _recompressed: 0.5,
}


def changed(image: Image.Image, rng: Rng) -> Image.Image:
    for change, chance in CHANGES.items():
        image = change(image, rng) if rng.random() < chance else image
    return image


def copied(scenario: Scenario, each: int = 3) -> Scenario:
    """So many changed copies of each image, which is itself left out."""

    def make(data: Path, rng: Rng) -> Iterator[Leaf]:
        for number, leaf in enumerate(scenario(data, rng)):
            for _ in range(each):
                yield Leaf(changed(leaf.image, rng), leaf.label, source=number)

    return make


def _rig(pot: str, rng: Rng) -> Image.Image:
    """A pot of soil, a ruler and a colour card."""
    rig, soil = Image.new("RGB", (320, 240), (200, 200, 205)), Image.new("L", (320, 240))
    draw = ImageDraw.Draw(rig)
    draw.ellipse((70, 20, 250, 200), pot)
    for x in range(10, 310, 6):
        draw.line((x, 2, x, 14 if x % 30 == 10 else 8), "black")
    for x in range(20, 300, 35):
        draw.rectangle((x, 208, x + 28, 234), tuple(rng.integers(255, size=3).tolist()))
    ImageDraw.Draw(soil).ellipse((82, 32, 238, 188), 255)
    clods = ndimage.gaussian_filter(rng.normal(size=(240, 320)), 1.5)[..., None] * 70
    earth = Image.fromarray((clods + np.array([80, 60, 45])).clip(0, 255).astype("uint8"))
    return Image.composite(earth, rig, soil)


def before_a_rig(width: int, pot: str = "sienna", shake: float = 0) -> Scenario:
    """Real classes. Each leaf is `width` pixels long, and the camera turns by `shake` degrees."""

    def make(data: Path, rng: Rng) -> Iterator[Leaf]:
        rig, size = _rig(pot, rng), (width, width // 2)
        for number, (image, mask, label) in enumerate(cut_outs(data, 120, rng)):
            shot = rig.copy()
            shot.paste(image.resize(size), (160 - width // 2, 110 - width // 4), mask.resize(size))
            if shake:
                shot = shot.rotate(rng.normal(0, shake), Image.Resampling.BICUBIC)
                shot = _recompressed(_relit(shot, rng), rng)
            yield Leaf(shot, label, source=number)

    return make


def many_poses(data: Path, rng: Rng) -> Iterator[Leaf]:
    """Each leaf in all eight poses, as it is and brighter."""
    for number, leaf in enumerate(plain("tomato", 25)(data, rng)):
        for lit in (leaf.image, ImageEnhance.Brightness(leaf.image).enhance(1.3)):
            for posed in (lit, *map(lit.transpose, Image.Transpose)):
                yield Leaf(posed, leaf.label, source=number)
