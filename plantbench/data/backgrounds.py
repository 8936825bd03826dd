"""What lies around the plant: describing it and exchanging it."""

from typing import NamedTuple, Self

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial import ConvexHull

from plantbench.data.masks import widened
from plantbench.data.preprocess import framed

SIDE = 64  # at which a background is described
MARGIN = 0.03  # of the side: kept clear of the plant, for what its mask misses
QUANTILES = (0.005, 0.1, 0.5, 0.9, 0.995)
POLISHES, LEAST_SEEN = 6, 0.01
FAINTEST = 0.5  # levels of 255. Noise of this size hides what no camera could tell apart


def around(plant: np.ndarray) -> np.ndarray:
    """Outside the plant's convex hull, so that even its outline and its lost edges stay unseen."""
    near = widened(plant, MARGIN)
    if not near.any():
        return ~near
    points = np.argwhere(near)[:, ::-1]
    hull = Image.new("1", near.shape[::-1])
    ImageDraw.Draw(hull).polygon(points[ConvexHull(points).vertices].ravel().tolist(), 1)
    return ~(np.asarray(hull) | near)


def seen(rgb: np.ndarray, plant: np.ndarray) -> np.ndarray:
    """(SIDE, SIDE, 4): the background's light, two colours and grain, and NaN near the plant."""
    small = Image.fromarray(rgb).resize((SIDE, SIDE), Image.Resampling.BOX)
    touched = Image.fromarray(plant.astype(np.float32)).resize((SIDE, SIDE), Image.Resampling.BOX)
    red, green, blue = np.moveaxis(np.asarray(small, dtype=np.float32), -1, 0)
    light = (red + green + blue) / 3
    channels = np.stack([light, red - green, green - blue, np.abs(ndimage.laplace(light))], axis=-1)
    channels[~ndimage.binary_erosion(around(np.asarray(touched) > 0), border_value=1)] = np.nan
    return channels


class Common(NamedTuple):
    """What a data set's backgrounds share. With it, one says nothing about the plant before it."""

    pattern: np.ndarray  # like a vignette or a rig, of which a larger plant would hide more
    order: np.ndarray  # of the pixels, those that are most often seen first
    area: np.ndarray  # so many of them nearly every image shows

    @classmethod
    def of(cls, backgrounds: np.ndarray) -> Self:
        """From some that were `seen`. The pattern is by median polish."""
        values = np.ma.masked_invalid(backgrounds.reshape(-1, SIDE, SIDE, 4))
        pattern = np.zeros((SIDE, SIDE, 4), dtype=np.float32)
        for _ in range(POLISHES if len(values) else 0):
            levels = np.ma.median(values - pattern, axis=(1, 2), keepdims=True)
            pattern = np.ma.median(values - levels, axis=0).filled(np.nan)
        is_seen = ~np.ma.getmaskarray(values)[..., 0]
        from_centre = np.hypot(*(np.indices((SIDE, SIDE)) - (SIDE - 1) / 2))
        order = np.lexsort((-from_centre.ravel(), -is_seen.sum(axis=0).ravel()))
        areas = is_seen.sum(axis=(1, 2))
        areas = areas[areas >= LEAST_SEEN * SIDE**2]
        return cls(
            pattern, order, np.array(np.quantile(areas, 0.1) if len(areas) else 0, dtype=int)
        )

    def removed_from(self, background: np.ndarray) -> np.ndarray:
        """All keep the same area, since a larger one has wider extremes."""
        pixels = (background - self.pattern).reshape(SIDE * SIDE, -1)
        shown = self.order[~np.isnan(pixels[self.order]).any(axis=1)]
        pixels[shown[self.area :]] = np.nan
        return pixels.reshape(self.pattern.shape)


def describe(background: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Of a `seen` one: over all of it, and at eight places on the border. Zeros if too little."""
    is_seen = ~np.isnan(background).any(axis=-1)
    if is_seen.mean() < LEAST_SEEN:
        return np.zeros((len(QUANTILES) + 8) * background.shape[-1])
    everywhere, local = background[is_seen], []
    thirds = [slice(0, 6), slice(SIDE // 2 - 3, SIDE // 2 + 3), slice(-6, None)]
    for place in ((thirds[i], thirds[j]) for i, j in np.ndindex(3, 3) if (i, j) != (1, 1)):
        there = background[place][is_seen[place]]
        local.append(there.mean(axis=0) if len(there) else everywhere.mean(axis=0))
    values = np.vstack([np.quantile(everywhere, QUANTILES, axis=0), local]).ravel()
    return values + rng.normal(0, FAINTEST, len(values))


def levels(described: np.ndarray) -> np.ndarray:
    """Of many `describe`d: their median and local colours, which no resizing shifts."""
    places = described.reshape(len(described), -1, 4)
    return np.hstack(
        [places[:, [QUANTILES.index(0.5)], :3], places[:, len(QUANTILES) :, :3]]
    ).reshape(len(described), -1)


def between_leaves(rgb: np.ndarray, plant: np.ndarray) -> np.ndarray:
    """The extremes of light and two colours in all of the background, inside the hull too."""
    clear = ~widened(plant, MARGIN)
    red, green, blue = rgb[clear if clear.any() else ~plant].T.astype(np.float32)
    if not len(red):
        return np.zeros(6)
    channels = [(red + green + blue) / 3, red - green, green - blue]
    return np.quantile(channels, [QUANTILES[0], QUANTILES[-1]], axis=1).ravel()


def without_plant(rgb: np.ndarray, plant: np.ndarray) -> np.ndarray:
    """The background, mirrored into the plant's place."""
    if (hole := widened(plant, MARGIN)).all():
        return blank(rgb)
    nearest = ndimage.distance_transform_edt(hole, return_distances=False, return_indices=True)
    last = np.array(hole.shape)[:, None, None] - 1
    mirrored = np.clip(2 * nearest - np.indices(hole.shape), 0, last)
    return rgb[*np.where(hole[*mirrored], nearest, mirrored)]


def blank(rgb: np.ndarray) -> np.ndarray:
    return np.full_like(rgb, 128)


def pasted(rgb: np.ndarray, plant: np.ndarray, background: np.ndarray) -> np.ndarray:
    """The edge is softened inwards, so that no rim of the old background comes along."""
    share = (plant * ndimage.gaussian_filter(plant.astype(np.float32), 0.6))[..., None]
    return np.rint(share * rgb + (1 - share) * framed(background, rgb.shape[:2])).astype(np.uint8)
