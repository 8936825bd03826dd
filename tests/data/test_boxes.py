"""One photograph with two boxes, in each tool's format and in each orientation."""

import json

import numpy as np
import pytest
from PIL import Image

import plantbench as pb

UPRIGHT = np.random.default_rng(0).integers(256, size=(20, 40, 3), dtype=np.uint8)
BOXES = [("NA", 4, 2, 6, 6), ("01", 20, 10, 8, 8)]
# What EXIF's orientations undo.
STORED = {
    1: lambda a: a,
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: a[::-1, ::-1].swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


def save(path, orientation=1):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(STORED[orientation](UPRIGHT)).save(path, exif=exif)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def coco(root, boxes=BOXES, size=(40, 20), name="annotations/instances.json"):
    content = {
        "images": [{"id": 7, "file_name": "p é.png", "width": size[0], "height": size[1]}],
        "categories": [{"id": i + 3, "name": box[0]} for i, box in enumerate(boxes)],
        "annotations": [
            {"image_id": 7, "category_id": i + 3, "bbox": box[1:]} for i, box in enumerate(boxes)
        ],
    }
    write(root / name, json.dumps(content))


def voc(root, boxes=BOXES, size=(40, 20)):
    objects = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{x}</xmin><ymin>{y}</ymin><xmax>{x + w}.0</xmax>"
        f"<ymax>{y + h}</ymax></bndbox></object>"
        for name, x, y, w, h in boxes
    )
    header = (
        f"<filename>old.jpg</filename><size><width>{size[0]}</width>"
        f"<height>{size[1]}</height></size>"
    )
    write(root / "Annotations/p é.xml", f"<annotation>{header}{objects}</annotation>")


def yolo(root):
    lines = [
        f"{i} {(x + w / 2) / 40} {(y + h / 2) / 20} {w / 40} {h / 20}"
        for i, (_, x, y, w, h) in enumerate(BOXES)
    ]
    write(root / "labels/p é.txt", "\r\n".join(lines))
    write(root / "data.yaml", "names: [NA, 01]")
    write(root / "README.txt", "Boxes of 2026")


def table(root):
    rows = [f"images/p é.png,{name},{x},{y},{x + w},{y + h}" for name, x, y, w, h in BOXES]
    write(root / "boxes.csv", "\n".join(["filename,class,xmin,ymin,xmax,ymax", *rows]))


def assert_the_two_crops(data):
    assert data.labels.tolist() == ["NA", "01"]
    assert len(set(data.groups)) == 1
    for image, (_, x, y, w, h) in zip(data.images, BOXES, strict=True):
        np.testing.assert_array_equal(image, UPRIGHT[y : y + h, x : x + w])


@pytest.mark.parametrize("annotate", [coco, voc, yolo, table])
@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_boxes_on_the_upright_image(tmp_path, annotate, orientation):
    save(tmp_path / "images/p é.png", orientation)
    annotate(tmp_path)
    assert_the_two_crops(pb.load_dataset(tmp_path))


@pytest.mark.parametrize("annotate", [coco, voc])
@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_before_the_turn_follow_it(tmp_path, annotate, orientation):
    save(tmp_path / "images/p é.png", orientation)
    turned = []
    for name, x, y, w, h in BOXES:
        inside = np.zeros((20, 40), dtype=bool)
        inside[y : y + h, x : x + w] = True
        top, left = np.argwhere(STORED[orientation](inside)).min(0).tolist()
        turned.append((name, left, top, h, w))
    annotate(tmp_path, turned, (20, 40))
    assert_the_two_crops(pb.load_dataset(tmp_path))


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("drawn", [1, 6])
def test_a_mask_follows_the_turn_whichever_way_it_was_drawn(tmp_path, drawn, suffix):
    save(tmp_path / f"a.{suffix}", 6)
    Image.fromarray(STORED[drawn](UPRIGHT[..., 0])).save(tmp_path / "mask.png")
    write(tmp_path / "labels.csv", f"file,label,mask\na.{suffix},x,mask.png")
    data = pb.load_dataset(tmp_path)
    np.testing.assert_array_equal(data.masks[0], data.images[0][..., 0])


def test_images_of_one_name_go_with_their_own_splits_annotations(tmp_path):
    for split in ("train2017", "val2017"):
        save(tmp_path / split / "p é.png")
        coco(tmp_path, name=f"annotations/instances_{split}.json")
    found = {(sample.file, sample.split) for sample in pb.load_dataset(tmp_path).samples}
    assert found == {("train2017/p é.png", "train"), ("val2017/p é.png", "test")}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda root: coco(root, size=(80, 40)), r"for an image of \(80, 40\)"),
        (
            lambda root: write(root / "a.json", '{"annotations": [], "images": []}'),
            "'categories' is missing",
        ),
        (lambda root: write(root / "a.xml", "<annotation><object>"), r"a\.xml as XML"),
        (lambda root: write(root / "labels/p é.txt", "0 12 5 8 8"), "shares of the image's size"),
        (lambda root: write(root / "labels/q.txt", "0 .5 .5 .1 .1"), "which is missing"),
    ],
)
def test_bad_annotations_are_named(tmp_path, spoil, message):
    save(tmp_path / "images/p é.png")
    spoil(tmp_path)
    with pytest.raises(pb.InputError, match=message):
        pb.load_dataset(tmp_path)


def test_a_class_name_loses_its_outer_spaces_and_must_be_text(tmp_path):
    save(tmp_path / "images/p é.png")
    coco(tmp_path, [(" weed ", 4, 2, 6, 6)])
    assert pb.load_dataset(tmp_path).labels.tolist() == ["weed"]
    for name in (None, " ", "weed\0"):
        coco(tmp_path, [(name, 4, 2, 6, 6)])
        with pytest.raises(pb.InputError, match="for its class's name"):
            pb.load_dataset(tmp_path)
