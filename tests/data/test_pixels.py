"""Images and masks are read as they were taken and drawn, or refused by the cause."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import plantbench as pb
from plantbench.data.masks import lesions

RGB = np.random.default_rng(0).integers(256, size=(20, 40, 3), dtype=np.uint8)
DRAWN = np.zeros((96, 96), np.uint8)
DRAWN[20:80, 20:80], DRAWN[40:52, 40:52] = 1, 2
BLACK, WHITE, GREEN, RED, BLUE = (0, 0, 0), (255,) * 3, (0, 200, 0), (220, 0, 0), (0, 0, 220)


@pytest.fixture
def home(tmp_path):
    (tmp_path / "x").mkdir()
    return tmp_path / "x"


def save_deep(path, pixels, **options):
    if path.suffix == ".png":
        path.write_bytes(imagecodecs.png_encode(pixels))
    else:
        tifffile.imwrite(path, pixels, **options)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("grey", [False, True])
def test_deep_images_are_scaled_by_the_sets_depth(home, bits, suffix, grey):
    pixels = RGB[..., 0] if grey else RGB
    for name, each in {"bright": pixels, "dark": pixels // 8}.items():
        save_deep(home / f"{name}.{suffix}", each.astype(np.uint16) << (bits - 8))
    data = pb.load_dataset(home.parent)
    expected = np.broadcast_to(RGB[..., :1] if grey else RGB, RGB.shape)
    np.testing.assert_array_equal(data.images[0], expected)
    np.testing.assert_array_equal(data.subset([1]).images[0], expected // 8)


@pytest.mark.parametrize("deep", [False, True])
def test_a_turned_tiff_is_upright(home, deep):
    pixels = RGB[..., 0].astype(np.uint16) * 257 if deep else RGB[..., 0]
    tifffile.imwrite(home / "a.tif", pixels, extratags=[(274, "H", 1, 6)])
    data = pb.load_dataset(home.parent)
    np.testing.assert_array_equal(data.images[0][..., 0], np.rot90(RGB[..., 0], -1))
    assert data.sizes([0]).tolist() == [[20, 40]]


@pytest.mark.parametrize("name", ["a.jfif", "a.HEIC", "a.avif", "a.gif", "IMG_1", "a.jpg_large"])
def test_photographs_as_phones_and_browsers_save_them(home, name):
    kind = {"C": "HEIF", "vif": "AVIF", "gif": "GIF"}
    kind = next((each for end, each in kind.items() if name.endswith(end)), "JPEG")
    Image.new("RGB", (64, 64), (51, 153, 102)).save(home / name, kind)
    np.testing.assert_allclose(pb.load_dataset(home.parent).images[0][8, 8], (51, 153, 102), atol=4)


def test_a_turned_heic_is_upright(home):
    exif = Image.Exif()
    exif[274] = 6
    Image.new("RGB", (96, 64)).save(home / "a.heic", exif=exif.tobytes())
    data = pb.load_dataset(home.parent)
    assert (data.images[0].shape, data.sizes([0]).tolist()) == ((96, 64, 3), [[64, 96]])


def test_transparency_is_white_and_a_tiffs_preview_is_no_page(home):
    Image.fromarray(np.dstack([RGB, (RGB[..., 0] > 99) * np.uint8(255)])).save(home / "a.png")
    Image.fromarray(RGB).save(
        home / "b.tif", save_all=True, append_images=[Image.new("RGB", (8, 4))]
    )
    cut_out, plain = pb.load_dataset(home.parent).images[:]
    np.testing.assert_array_equal(cut_out, np.where(RGB[..., :1] > 99, RGB, 255))
    np.testing.assert_array_equal(plain, RGB)


FOUR = np.dstack([RGB, RGB[::-1, :, 0]])


@pytest.mark.parametrize(
    ("name", "save", "message"),
    [
        ("a.png", lambda path: Image.fromarray(FOUR).save(path), "fourth band"),
        ("a.tif", lambda path: save_deep(path, FOUR.astype(np.uint16) * 16), "fourth band"),
        ("a.tif", lambda p: save_deep(p, FOUR, photometric="rgb", extrasamples=[0]), "4 bands"),
        ("a.tif", lambda p: save_deep(p, np.dstack([RGB] * 2), planarconfig="contig"), "6 bands"),
        ("a.tif", lambda path: save_deep(path, np.stack([RGB, RGB])), "2 pages"),
        ("a.tif", lambda path: save_deep(path, RGB[..., 0] / np.float32(255)), "32-bit"),
    ],
)
def test_other_bands_and_pages_are_refused(home, name, save, message):
    save(home / name)
    with pytest.raises(pb.InputError, match=message):
        pb.load_dataset(home.parent).images[0]


def test_a_box_after_its_whole_photograph_has_its_own_pixels(tmp_path):
    pixels = np.full((2400, 2400, 3), BLUE, "uint8")
    pixels[100:200, 100:200] = RED
    Image.fromarray(pixels).save(tmp_path / "a.jpg")
    (tmp_path / "labels.csv").write_text("file,label,x,y,w,h\na.jpg,a,,,,\na.jpg,b,110,110,80,80")
    whole, box = pb.load_dataset(tmp_path).reduced().images[:]
    assert len(whole) < 2400
    np.testing.assert_allclose(box.mean((0, 1)), RED, atol=3)


def painted(*colours, drawn=DRAWN, dtype=np.uint8):
    return Image.fromarray(np.array(colours, dtype)[drawn])


def palette(*colours, numbers=(0, 1, 2)):
    image = painted(*numbers)
    image.putpalette(np.ravel(colours).tolist())
    return image


def soft(image):
    return image.resize((192, 192), Image.Resampling.BILINEAR)


def mask_of(folder, name, image):
    Image.new("RGB", (96, 96)).save(folder / "photo.png")
    image.save(folder / name)
    (folder / "labels.csv").write_text(f"file,label,mask\nphoto.png,a,{name}")
    return pb.load_dataset(folder).masks[0]


MASKS = {
    "levels.png": painted(0, 1, 2),
    "16-bit.png": painted(0, 32768, 65535, dtype=np.uint16),
    "16-bit-low.png": painted(0, 1, 2, dtype=np.uint16),
    "float.tif": painted(0, 0.5, 1, dtype=np.float32),
    "colours.png": painted(BLACK, GREEN, RED),
    "on-white.png": painted(WHITE, GREEN, RED),
    "no-green.png": painted(BLACK, BLUE, RED),
    "on-clear.png": painted((9, 9, 9, 0), (*BLACK, 255), (*RED, 255)),
    "overlay.png": painted((*BLACK, 0), (*GREEN, 100), (*RED, 255)),
    "alpha-levels.png": painted((*RED, 0), (*RED, 128), (*RED, 255)),
    "red-numbers.png": painted(BLACK, (1, 0, 0), (2, 0, 0)),
    "lossy.webp": painted(0, 128, 255),
    "voc.png": palette(BLACK, (128, 0, 0), (0, 128, 0)),
    "viridis.png": palette((68, 1, 84), (33, 145, 140), (253, 231, 37)),
    "dealt-anew.png": palette(RED, BLACK, GREEN, numbers=(1, 2, 0)),
    "grey.jpg": painted(0, 128, 255),
    "colours.jpg": painted(BLACK, GREEN, RED),
    "soft.png": soft(painted(0, 128, 255)).rotate(0.3, Image.Resampling.BILINEAR),
}


@pytest.mark.parametrize("name", MASKS)
def test_a_mask_has_its_levels_as_drawn(tmp_path, name):
    mask, slack = (
        mask_of(tmp_path, name, MASKS[name]),
        name.startswith("soft") or name.endswith(("jpg", "webp")),
    )
    assert np.sum((mask > 0) != (DRAWN > 0)) <= 120 * slack
    assert np.sum(lesions(mask) != (DRAWN == 2)) <= 30 * slack


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("alpha.png", painted((*BLACK, 0), (*BLACK, 255), (*BLACK, 255))),
        ("white-alpha.png", painted((*WHITE, 0), (*WHITE, 255), (*WHITE, 255))),
        ("plain.jpg", painted(0, 255, 255)),
    ],
)
def test_a_mask_with_no_lesion_has_none(tmp_path, name, image):
    mask = mask_of(tmp_path, name, image)
    np.testing.assert_array_equal(mask > 0, DRAWN > 0)
    assert not lesions(mask).any()


@pytest.mark.parametrize(
    ("name", "image", "message"),
    [
        ("a.png", painted(BLACK, RED, GREEN), "colours and its shapes disagree"),
        ("a.png", palette(BLACK, RED, GREEN, numbers=(0, 2, 1)), "disagree"),
        ("a.png", painted(255, 0, 0), "black on the plant"),
        ("a.png", painted(255, 0, 0, drawn=np.roll(DRAWN, 16, 0)), "black on the plant"),
        ("a.png", painted(255, 128, 0), "highest level seems to be leaf or background"),
        ("a.png", painted(BLACK, (90, 140, 70), RED).convert("P"), "dithered"),
        ("a.png", painted(BLUE, GREEN, RED), "3 colours"),
        ("a.png", Image.fromarray(RGB).resize((96, 96)), "flat colours"),
        ("a.jpg", painted(0, 1, 2), "JPEG has blurred"),
    ],
)
def test_an_ambiguous_mask_is_refused(tmp_path, name, image, message):
    with pytest.raises(pb.InputError, match=message):
        mask_of(tmp_path, name, image)


def test_a_hot_pixel_does_not_darken_a_set(home):
    pixels = np.tile(RGB, (3, 3, 1)).astype(np.uint16) << 4
    pixels[0, 0] = 65535
    save_deep(home / "a.png", pixels)
    np.testing.assert_array_equal(pb.load_dataset(home.parent).images[0][20:40, :40], RGB)


@pytest.mark.parametrize("name", ["coffee", "wheat"])
def test_real_masks_are_taken_as_they_are_and_inverted_ones_stop_the_set(real_data, tmp_path, name):
    data = pb.load_dataset(real_data / name)
    data = data.subset([i for i, sample in enumerate(data.samples) if sample.mask][::6])
    rows = ["file,label,mask"]
    for i, (sample, mask) in enumerate(zip(data.samples, data.masks, strict=True)):
        np.testing.assert_array_equal(mask, Image.open(data.root / sample.mask).convert("L"))
        Image.fromarray(mask == 0).save(tmp_path / f"{i}.png")
        rows.append(f"{data.root / sample.file},a,{i}.png")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    assert len(list(pb.load_dataset(tmp_path).faults())) > len(data) / 2
