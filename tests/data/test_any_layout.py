"""Any data set, written in any layout as its tools write it, loads back equal."""

import csv
import json
from xml.sax.saxutils import escape, quoteattr

import numpy as np
import pytest
import yaml
from openpyxl import Workbook
from PIL import Image

import plantbench as pb

NAMES = ["rust", "NA", "01", "é & <b>", "leaf spot", "no", "健康", "a,b"]
STEMS = ["IMG_{}", "{}", "plot {}.rf.ab12", "blätter-{}"]


def drawn(rng, boxed):
    """(stem, split, size, [(label, box)]) for each photograph."""
    names = rng.choice(NAMES, rng.integers(2, 5), replace=False).tolist()
    stem, splits = rng.choice(STEMS), [["train", "test"], ["train", "val", "test"], [""]]
    splits, photos = splits[rng.integers(3)], []
    for i in range(rng.integers(6, 12)):
        width, height = rng.integers(40, 90, 2).tolist()
        boxes = [
            (3 * k, *rng.integers(0, 15, 1).tolist(), *rng.integers(8, 24, 2).tolist())
            for k in range(rng.integers(1, 4))
        ]
        things = [
            (names[(i + k) % len(names)], box) for k, box in enumerate(boxes if boxed else [None])
        ]
        photos.append((stem.format(i), splits[i % len(splits)], (width, height), things))
    return names, photos


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, tuple):
        Image.new("RGB", content).save(path)
    else:
        path.write_text(content, encoding="utf-8")


def by_split(photos):
    return {split: [p for p in photos if p[1] == split] for _, split, _, _ in photos}


def write_rows(path, rows, rng):
    path.parent.mkdir(parents=True, exist_ok=True)
    if rng.random() < 0.3:
        book = Workbook()
        for row in rows:
            book.active.append(row)
        return book.save(path.with_suffix(".xlsx"))
    with path.open("w", newline="", encoding=rng.choice(["utf-8", "utf-8-sig"])) as stream:
        csv.writer(stream, delimiter=str(rng.choice([",", ";", "\t"]))).writerows(rows)


def class_folders(root, names, photos, rng):
    for stem, split, size, ((label, _),) in photos:
        put(root / split / label / f"{stem}.jpg", size)


def folders_and_lists(root, names, photos, rng):
    for split, some in by_split(photos).items():
        class_folders(root, names, [(stem, "", *rest) for stem, _, *rest in some], rng)
        if split:
            put(root / f"meta/{split}.txt", "\n".join(f"{p[3][0][0]}/{p[0]}" for p in some))


def _cells(box, form):
    if box is None:
        return []
    x, y, w, h = box
    return {"x": box, "x_center": (x + w / 2, y + h / 2, w, h)}.get(form[0], (x, y, x + w, y + h))


def _form(photos, rng):
    forms = [
        "x y w h",
        "xmin ymin xmax ymax",
        "x1 y1 x2 y2",
        "X_min Y_min X_max Y_max",
        "x_center y_center width height",
    ]
    return rng.choice(forms).split() if photos[0][3][0][1] else []


def one_table(root, names, photos, rng):
    prefix, form = rng.choice(["images/", "", "C:\\Users\\lab\\set\\images\\"]), _form(photos, rng)
    rows = [["Filename", "Class", "split", *form]]
    for stem, split, size, things in photos:
        put(root / f"images/{stem}.JPG", size)
        rows += [[f"{prefix}{stem}.jpg", label, split, *_cells(box, form)] for label, box in things]
    write_rows(root / rng.choice(["labels.csv", "Season 2.csv"]), rows, rng)


def table_for_each_split(root, names, photos, rng):
    place, form = rng.choice(["{}/_annotations.csv", "./{}_labels.csv"]), _form(photos, rng)
    for split, some in by_split(photos).items():
        rows = [["filename", "class", *form]]
        for stem, _, size, things in some:
            put(root / (split or "all") / f"{stem}.png", size)
            rows += [[f"{stem}.png", label, *_cells(box, form)] for label, box in things]
        write_rows(root / place.format(split or "all"), rows, rng)


def coco(root, names, photos, rng):
    places = [("{}", "{}/_annotations.coco.json"), ("images/{}", "annotations/instances_{}.json")]
    folder, file = [*places, ("images", "{}-set.json")][rng.integers(3)]
    for split, some in by_split(photos).items():
        content = {"categories": [{"id": i + 1, "name": n} for i, n in enumerate(names)]}
        content |= {"images": [], "annotations": []}
        for i, (stem, _, size, things) in enumerate(some):
            put(root / folder.format(split or "default") / f"{stem}.jpg", size)
            content["images"].append(
                {"id": i, "file_name": f"{stem}.jpg", "width": size[0], "height": size[1]}
            )
            content["annotations"] += [
                {
                    "image_id": str(i),
                    "category_id": names.index(label) + 1,
                    "bbox": box,
                    "iscrowd": "0",
                }
                for label, box in things
            ]
        put(root / file.format(split or "default"), json.dumps(content))


def voc(root, names, photos, rng):
    for stem, _, size, things in photos:
        put(root / f"JPEGImages/{stem}.jpg", size)
        put(root / f"SegmentationClass/{stem}.png", size)
        objects = "".join(
            f"<object><name>{escape(label)}</name><bndbox><xmin>{x}</xmin><ymin>{y}</ymin>"
            f"<xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox></object>"
            for label, (x, y, w, h) in things
        )
        put(root / f"Annotations/{stem}.xml", f"<annotation>{objects}</annotation>")
    for split, some in by_split(photos).items():
        put(root / f"ImageSets/Main/{split or 'default'}.txt", "\n".join(p[0] for p in some))
    put(root / "ImageSets/Main/trainval.txt", "\n".join(p[0] for p in photos if p[1] != "test"))


def cvat(root, names, photos, rng):
    images = ""
    for stem, split, (width, height), things in photos:
        put(root / "images" / split.title() / f"{stem}.jpg", (width, height))
        images += (
            f'<image name="{stem}.jpg" subset="{split.title()}" width="{width}" height="{height}">'
        )
        for label, box in things:
            x, y, w, h = box or (0,) * 4
            shapes = [f'box xtl="{x}" ytl="{y}" xbr="{x + w}" ybr="{y + h}"']
            shapes += [f'polygon points="{x},{y};{x + w},{y + 1};{x + 2},{y + h}"']
            images += f"<{rng.choice(shapes) if box else 'tag'} label={quoteattr(label)}/>"
        images += "</image>"
    put(root / "annotations.xml", f"<annotations><version>1.1</version>{images}</annotations>")


def yolo(root, names, photos, rng):
    places = [("images/{}", "labels/{}"), ("{}/images", "{}/labels"), ("obj_{}_data",) * 2]
    (images, labels), kind = [*places, ("images", "labels")][rng.integers(4)], rng.integers(4)
    for stem, split, (width, height), things in photos:
        put(root / images.format(split or "all") / f"{stem}.jpg", (width, height))
        lines = []
        for label, box in things:
            x, y, w, h = np.divide(box, (width, height) * 2)
            centred, outline = (
                [x + w / 2, y + h / 2, w, h],
                [x, y, x + w, y, x + w, y + h, x, y + h],
            )
            values = [centred, [*centred, 0.9], [*outline, 0.9], [*centred, x, y, 2, 0, 0, 0]][kind]
            lines.append(" ".join(map(str, [names.index(label), *np.round(values, 6)])))
        put(root / labels.format(split or "all") / f"{stem}.txt", "\n".join(lines))
    description = {"names": names} | ({"kpt_shape": [2, 3]} if kind == 3 else {})
    for split, some in by_split(photos).items():
        description[split or "train"] = "../" + images.format(split or "all")
        if images == "images" and split:
            description[split] = f"lists/{len(description)}.txt"
            put(root / description[split], "\n".join(f"./images/{p[0]}.jpg" for p in some))
    put(root / "data.yaml", yaml.safe_dump(description))


WHOLE = [class_folders, folders_and_lists, one_table, table_for_each_split, cvat]
BOXED = [one_table, table_for_each_split, coco, voc, cvat, yolo]


@pytest.mark.parametrize(
    ("write", "boxed"), [*((each, False) for each in WHOLE), *((each, True) for each in BOXED)]
)
def test_any_set_in_any_layout_loads_back_equal_and_all_else_is_named(tmp_path, write, boxed):
    for seed in range(25):
        rng, root = np.random.default_rng(seed), tmp_path / str(seed)
        names, photos = drawn(rng, boxed)
        write(root, names, photos, rng)
        put(root / "README.txt", "Taken in 2026, like IMG_1.jpg.")
        put(root / "weather.csv", "day;rain\nMonday;3\nTuesday;3")
        data = pb.load_dataset(root)
        found = [(s.file.rpartition("/")[2][:-4], s.split, s.label, s.box) for s in data.samples]
        expected = [
            (stem, split.replace("val", "train"), *thing)
            for stem, split, _, things in photos
            for thing in things
        ]
        assert sorted(found) == sorted(expected), seed
        named = {file for files in data.account.passed_over.values() for file in files}
        assert {"README.txt", "weather.csv"} <= named
        assert not named & set(data.column("file"))
