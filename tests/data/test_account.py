"""Every file of a folder is used, or named; and what could change the labels stops a run."""

import json
import os
import threading
import tracemalloc

import numpy as np
import pytest
from PIL import Image

import plantbench as pb
from plantbench.data import images

FILES = [f"day{i // 2}/p{i}.jpg" for i in range(4)]
TABLE = "file,label\n" + "".join(f"{file},{'aé'[i % 2]}\n" for i, file in enumerate(FILES))
BOX = "<bndbox><xmin>10</xmin><ymin>10</ymin><xmax>49</xmax><ymax>49</ymax></bndbox>"
VOC = f"<annotation><object><name>{{}}</name>{BOX}</object></annotation>"


def build(root, files):
    """A photograph for each name that has None, and else that text or those bytes."""
    for name, content in files.items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            pixels = np.random.default_rng(list(name.encode(errors="replace"))).integers(
                256, size=(16, 20, 3)
            )
            Image.fromarray(pixels.astype("uint8")).resize((100, 80)).save(path, "JPEG")
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


@pytest.fixture
def days(tmp_path):
    return build(tmp_path / "set", dict.fromkeys(FILES))


def coco(files=FILES, names="ab", box=(9, 9, 40, 40), **more):
    return json.dumps(
        {
            "categories": [{"id": i, "name": name} for i, name in enumerate(names)],
            "images": [{"id": i, "file_name": file} for i, file in enumerate(files)],
            "annotations": [
                {"image_id": i, "category_id": i % 2, "bbox": box, **more}
                for i in range(len(files))
            ],
        }
    )


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"samples.csv": TABLE.encode("utf-16")}, r"samples\.csv isn't in UTF-8\. Save it as"),
        ({"samples.csv": TABLE.encode("cp1252")}, r"samples\.csv isn't in UTF-8"),
        ({"labels.xls": b"\xd0\xcf"}, r"labels\.xls is in a format .* Save it as"),
        ({"sheets/2024.ods": b"PK"}, r"2024\.ods is in a format"),
        ({"scores.xlsx": b"PK"}, r"scores\.xlsx can't be read"),
        ({"labels.txt": TABLE[11:].replace(",", " ")}, r"labels\.txt lists images, but has no"),
        ({"s.csv": TABLE.replace("label", "disease")}, r"s\.csv lists images, but has no"),
        ({"s.csv": "id;Art\np0;a\np1;b\np2;a\np3;b"}, r"s\.csv lists images"),
        ({"s.csv": "file,folder,kind\np0,day0,a\np1,day0,b\np2,day1,a\np3,day1,b"}, "lists images"),
        ({"s.csv": "file,group\np0,1\np1,2\np2,3\np3,4"}, r"s\.csv lists images"),
        ({"fixes.csv": "id,now\np0,day1"}, r"fixes\.csv lists images"),
        ({"s.csv": TABLE.replace("label", "disease_day7")}, r"s\.csv lists images"),
        ({"labels.json": '{"p0": "a"}'}, r"labels\.json names images"),
        (
            {"a.json": coco(box=(50, 9, 40, 40))}
            | {f[:-3] + "xml": VOC.format("ab"[i % 2]) for i, f in enumerate(FILES)},
            "they differ",
        ),
        ({"labels.csv": 'file,label,note\nday0/p0.jpg,a,"\nday0/p1.jpg,b,"\n'}, "a stray"),
        ({"export.json": ""}, r"export\.json is empty"),
        ({"via.json": json.dumps(dict.fromkeys(FILES, "a"))}, r"via\.json names images"),
        ({"day0/p0.json": '{"shapes": []}'}, r"p0\.json is named after an image"),
        ({"a.json": coco()[:-30]}, r"a\.json as COCO"),
        ({"a.json": coco(iscrowd=1)}, "all its boxes are crowds"),
        ({"a.json": coco(), "a_old.json": coco(names="ba")}, r"a\.json and a_old\.json differ"),
        ({"a.json": coco([*FILES[:3], "day1/p0.jpg"])}, "'day1/p0.jpg', which is missing"),
        ({"a.json": coco(["D:/day0/p0.jpg", "D:/day5/p1.jpg"])}, "p1.jpg', which is missing"),
        ({"a.json": coco(names=["Rust", "rust"])}, "others spell it 'Rust'"),
        ({"a.json": coco(names=["leaf spot", "leaf_spot"])}, "others spell it"),
        ({"a.json": coco(box=(70, 60, 90, 90))}, "lies outside its photograph"),
        ({"a.json": coco(box=(0.1, 0.1, 0.4, 0.4))}, "Are they in pixels"),
        ({"day0/p0.xml": VOC.format("a")}, "seems to have a folder for each class"),
        ({"a.json": coco()} | {f[:-3] + "xml": VOC.format("c") for f in FILES}, "they differ"),
        ({"a.csv": TABLE, "b.csv": TABLE.replace("é", "c")}, "has two tables"),
        ({"labels.csv": TABLE.replace("é", "#N/A")}, "line 3 has a spreadsheet's error"),
        ({"labels.csv": TABLE.replace("label", "label,bbox")}, "not the four of a box"),
        ({"masks/p0.png": None}, "masks isn't named like a class"),
        ({"day0/p0_mask.png": None}, r"p0_mask\.png seems to be a mask"),
        ({"train.txt": "p0\np1\np2", "test.txt": "p2\np3"}, "for training by train.txt, and for"),
        ({"train.txt": "p0\np1", "test.txt": "p2"}, r"p3\.jpg is in no split"),
        ({os.fsdecode(b"day0/bl\xe4tt.jpg"): None}, r"bl\\xe4tt\.jpg isn't in UTF-8"),
    ],
)
def test_what_could_change_the_labels_stops_a_run_and_is_listed(days, tmp_path, files, message):
    build(days, files)
    with pytest.raises(pb.InputError, match=message):
        pb.load_dataset(days)
    try:
        said = str(pb.inspect(days, tmp_path / "out"))
    except pb.InputError as refusal:
        said = str(refusal)
    with pytest.raises(pb.InputError, match=message):
        raise pb.InputError(said)
    assert set(pb.load_dataset(days, ignore=list(files)).labels) == {"day0", "day1"}


@pytest.mark.parametrize(
    "files",
    [
        {"notes.csv": "Fläche;Ertrag\n1;2".encode("utf-16")},
        {"notes.txt": "day0/p0.jpg is blurred."},
        {"sizes.csv": "file,area\n" + "".join(f"{f},{i}.5\n" for i, f in enumerate(FILES))},
        {
            "index.csv": "image,day,site\n"
            + "".join(f"{f},{f[3]},{i % 2}\n" for i, f in enumerate(FILES))
        },
        {"spad.csv": "file,spad\np0,41.2\np1,41.2\np2,40\np3,39.5", "analysis.RData": b"RD"},
        {"config.json": '{"epochs": 3}', "paper.pdf": "%PDF", "day0/p0.xmp": "<x/>"},
        {"day0/p0.CR2": b"raw", "day0/p1.HEIC": b"beside its JPEG", "cover.jpg": None},
    ],
)
def test_what_cannot_change_them_is_only_named(days, tmp_path, files):
    data = pb.load_dataset(build(days, files))
    assert data.labels.tolist() == ["day0", "day0", "day1", "day1"]
    page = pb.inspect(days, tmp_path / "out").page.read_text()
    assert [name for name in files if name not in page] == []


def test_a_table_called_labels_wins_and_the_account_says_what_it_used(days):
    table = (
        TABLE.replace("label", "Class,mask,site").replace(",a", ",a,NA,1").replace(",é", ",é,,2")
    )
    data = pb.load_dataset(build(days, {"labels.csv": table, "labels.xls": b"", "a.json": coco()}))
    assert (data.labels.tolist(), data.column("mask")) == (["a", "é"] * 2, [None] * 4)
    assert data.account.read == [
        "Read as a table, from labels.csv.",
        "labels.csv: the columns file, Class, mask were used. Others, which no model sees: site.",
        "Its images were found in day0/, day1/.",
    ]
    assert data.account.passed_over == {
        "Tables and annotations that weren't used": ["a.json", "labels.xls"]
    }


def test_formats_that_agree_count_once(days):
    build(
        days,
        {"a.json": coco()} | {f[:-3] + "xml": VOC.format("ab"[i % 2]) for i, f in enumerate(FILES)},
    )
    assert pb.load_dataset(days).column("box") == [(9, 9, 40, 40)] * 4


@pytest.mark.parametrize(
    "files",
    [
        {"test.txt": "p1\np3"},
        {"leaf_train.txt": "day0/p0.jpg day0\nday1/p2.jpg day1", "leaf_test.txt": "p1\np3"},
        {"labels.csv": TABLE, "train.csv": "n,id\n1,p0.jpg\n2,p2.jpg", "val.csv": "p1\np3"},
    ],
)
def test_a_split_in_lists(days, files):
    assert pb.load_dataset(build(days, files)).column("split") == ["train", "test"] * 2


def test_neither_a_mask_nor_a_prediction_nor_a_namesake_takes_anothers_place(tmp_path):
    files = {"images/p0.jpg": None, "images/p1.jpg": None, "labels/p0.png": None}
    files |= {
        "labels/p0.txt": "0 .5 .5 .4 .5",
        "runs/detect/predict/labels/p1.txt": "1 .5 .5 .4 .5",
    }
    assert pb.load_dataset(build(tmp_path / "a", files)).column("file") == ["images/p0.jpg"]
    build(tmp_path / "a", {"labels.csv": "image_id,label\np0,x"})
    assert pb.load_dataset(tmp_path / "a/labels.csv").account.omissions() == [
        "Images that nothing labels (1): images/p1.jpg."
    ]
    assert len(pb.load_dataset(build(tmp_path / "b", {"x/a.jpg": None, "x/a.jfif": None}))) == 2


def test_links_that_are_dead_or_loop(days):
    (days / "day0/up").symlink_to(days)
    assert len(pb.load_dataset(days)) == 4
    (days / "rust").symlink_to(days / "gone")
    with pytest.raises(pb.InputError, match="rust is a link that leads nowhere"):
        pb.load_dataset(days)


def test_boxes_are_rounded_and_clipped_and_slivers_are_counted(days):
    rows = ["9.6,10.2,30.4,40", "-3,60,20,83", "10,10,10.4,50", "NA,NA,NA,NA"]
    table = "".join(f"{file},a,{row}\n" for file, row in zip(FILES, rows, strict=True))
    data = pb.load_dataset(
        build(days, {"labels.csv": "file,label,x_min,y_min,x_max,y_max\n" + table})
    )
    assert data.column("box") == [(10, 10, 20, 30), (0, 60, 20, 20), None]
    assert data.account.passed_over["Boxes under a pixel wide"] == ["a in day1/p2.jpg"]


LINES = {f[:-3] + "txt": "0 .5 .5 .4 .5" for f in FILES}


@pytest.mark.parametrize(
    ("files", "given", "outcome"),
    [
        ({"day0/classes.txt": "mildew", "day1/classes.txt": "rust"}, "", {"mildew", "rust"}),
        ({"day0/classes.txt": "mildew"}, "", "day1 has no list of classes"),
        ({"_darknet.labels": "weed"}, "", {"weed"}),
        ({"data.yaml": "names: [weed]", "coco8.yaml": "names: [person]"}, "", "'person' by coco8"),
        ({"data.yaml": "names: [weed]", "coco8.yaml": "names: [person]"}, "data.yaml", {"weed"}),
        (
            {"a.yaml": "names: [weed]\ntrain: [day0, day1]", "b.yaml": "names: [cat]\ntrain: x/y"},
            "",
            {"weed"},
        ),
        (dict.fromkeys(LINES, "0 .5 .5 .4 .5 .45 .45 .55 .55"), "", "Give their kpt_shape"),
    ],
)
def test_yolo_names(days, files, given, outcome):
    build(days, LINES | files)
    if isinstance(outcome, str):
        with pytest.raises(pb.InputError, match=outcome):
            pb.load_dataset(days / given)
    else:
        assert set(pb.load_dataset(days / given).labels) == outcome


def test_inspect_lists_all_faults_at_once(days, tmp_path):
    files = {
        "day0/p0.xml": "<annotation><obj",
        "day0/p1.xml": VOC.format(" "),
        "day1/gone.xml": VOC.format("a"),
    }
    files |= {"day1/p2.xml": VOC.format("a"), "day1/p3.xml": VOC.format("b")}
    build(days, files | {"day1/p3.jpg": (days / FILES[3]).read_bytes()[:900]})
    found = pb.inspect(days, tmp_path / "out")
    faults = found.faults["Unreadable or faulty files"]
    assert [any(name in f for f in faults) for name in ("p0.xml", "p1.xml", "gone", "p3.jpg")] == [
        True
    ] * 4
    assert "No run can start" in str(found)


def test_a_resized_mirrored_copy_is_listed_with_the_box_whose_label_differs(days, tmp_path):
    lines = "0 .2 .3 .2 .3\n1 .6 .5 .3 .3"
    build(days, dict.fromkeys(LINES, lines) | {"day1/copy.txt": "0 .8 .3 .2 .3\n0 .4 .5 .3 .3"})
    copy = Image.open(days / FILES[0]).resize((200, 160)).transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    copy.save(days / "day1/copy.jpg")
    faults = pb.inspect(days, tmp_path / "out").faults
    assert faults["Near duplicates"] == ["day0/p0.jpg, day1/copy.jpg"]
    assert faults["Duplicates with conflicting labels"] == ["day0/p0.jpg (1), day1/copy.jpg (0)"]


def test_inspect_needs_little_memory_for_many_classes_and_prints_short_lines(days, tmp_path):
    content = (days / FILES[0]).read_bytes()
    build(tmp_path / "many", {f"class {i}/{k}.jpg": content for i in range(150) for k in range(3)})
    tracemalloc.start()
    found = pb.inspect(tmp_path / "many", tmp_path / "out")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert max(map(len, str(found).splitlines())) < 500


def test_large_images_are_decoded_one_at_a_time(days, monkeypatch):
    def threads():
        return set(images.for_each_image(lambda _: threading.current_thread(), days, FILES))

    assert threading.current_thread() not in threads()
    monkeypatch.setattr(images, "MOST_SIDE_BY_SIDE", 100 * 80 - 1)
    assert threads() == {threading.current_thread()}
