import shutil
import unicodedata

import numpy as np
import pytest
from openpyxl import Workbook
from PIL import Image

import plantbench as pb

CLEAN = "file,label,group\nim/a.png,NA,1\nim/b.png,01,2\nim/c é.png,01,02\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "im").mkdir()
    for i, name in enumerate(["a", "b", "c é"]):
        pixels = np.random.default_rng(i).integers(256, size=(20, 30, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(tmp_path / "im" / f"{name}.png")
    return tmp_path


def load(folder, text, name="labels.csv"):
    (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return pb.load_dataset(folder)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "\ufeff" + CLEAN.replace("\n", "\r\n").replace("/", "\\"),
        CLEAN.replace("file,label", "File,LABEL"),
        "Trial of 2024, north field\n\n" + CLEAN.replace("\n", ",\n,,\n"),
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(folder, text):
    data = load(folder, text)
    assert data.labels.tolist() == ["NA", "01", "01"]
    assert data.groups.tolist() == ["1", "2", "02"]
    assert [image.shape for image in data.images] == [(20, 30, 3)] * 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("b.png", "z.png"), "line 3 names the image 'im/z.png', which is missing"),
        (CLEAN.replace("label", "kind"), "columns file, label"),
        (CLEAN.replace("NA", ""), "line 2 has no value for label"),
        (CLEAN.replace(",02", ","), "line 4 has no group"),
        (CLEAN.replace("b.png,01", "b.png,na"), "others spell it 'NA'"),
        (CLEAN.replace("b.png", "a.png"), "a second time"),
        (CLEAN.replace("NA", "N,A"), "line 2 has 4 cells"),
        (CLEAN.encode("latin-1"), "UTF-8"),
        (CLEAN.replace("NA", "NA\0"), "line 2 holds a control character"),
        ("file,label\n", "no labelled images"),
    ],
)
def test_a_bad_table_is_refused_by_cause(folder, text, message):
    with pytest.raises(pb.InputError, match=message):
        load(folder, text)


def test_boxes_become_squares_as_the_authors_cut_them(folder):
    text = "im/a.png;0;10;4;4;8\nim/a.png;1.0;0;0;2,0;10\nim/b.png;1;20;16;10;4\n"
    data = load(folder, text, "annotation.csv")
    a, b = (np.asarray(Image.open(folder / f"im/{name}.png")) for name in "ab")
    for image, expected in zip(data.images, [a[4:12, 8:16], a[:10, :10], b[13:, 20:]], strict=True):
        np.testing.assert_array_equal(image, expected)
    assert data.labels.tolist() == ["crop", "other", "other"]
    assert data.groups.tolist() == ["im/a.png", "im/a.png", "im/b.png"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("n/a;1;1;5;5", "not a whole number"),
        ("0;1.000;1;5;5", "a fraction or thousands"),
        ("0;1;1;5 px;5", "not a number"),
    ],
)
def test_boxes_and_their_classes_must_be_plain_numbers(folder, row, message):
    with pytest.raises(pb.InputError, match=f"line 1: .* {message}"):
        load(folder, f"im/a.png;{row}\n", "annotation.csv")


def test_class_folders_pass_over_hidden_files(field, tmp_path):
    for label, name in [
        ("b", "00-0.PNG"),
        ("a", "00-1.png"),
        ("a", ".00-2.png"),
        (".git", "00-3.png"),
    ]:
        (tmp_path / label).mkdir(exist_ok=True)
        shutil.copy(field / "images" / name.lower().lstrip("."), tmp_path / label / name)
    (tmp_path / "a/Thumbs.db").touch()
    (tmp_path / "notes.csv").write_bytes("Fläche;Ertrag".encode("latin-1"))
    pb.inspect(tmp_path, tmp_path / "results/look")
    assert pb.load_dataset(tmp_path).labels.tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("places", "outcome"),
    [
        (["Train/x", "valid/y", "test/x"], ["test", "train", "train"]),
        (["train/x", "val/x", "train/y"], ["test", "train", "train"]),
        (["x/plant 1", "x", "y"], "inside the class folder 'x'"),
        (["train/Rust", "test/rust", "test/y"], "both 'rust' and 'Rust'"),
        (["train/x", "test", "train/y"], "in no class's folder"),
    ],
)
def test_train_and_test_folders(folder, places, outcome):
    for place, image in zip(places, sorted(folder.glob("im/*")), strict=True):
        (folder / place).mkdir(parents=True, exist_ok=True)
        shutil.move(image, folder / place)
    if isinstance(outcome, str):
        with pytest.raises(pb.InputError, match=outcome):
            pb.load_dataset(folder)
    else:
        data = pb.load_dataset(folder)
        assert (sorted(data.column("split")), set(data.labels)) == (outcome, {"x", "y"})


def test_a_photograph_that_cannot_be_read_is_not_passed_over_unless_it_has_a_jpeg(folder):
    (folder / "im/a.CR2").touch()
    assert len(pb.load_dataset(folder)) == 3
    (folder / "im/d.NEF").touch()
    with pytest.raises(pb.InputError, match=r"d\.NEF"):
        pb.load_dataset(folder)


def test_an_excel_table_of_any_name_reads_like_the_csv(folder):
    book = Workbook()
    sheet = book.create_sheet("plants")
    for row in [
        ["Trial"],
        [],
        ["Filename", "Class", "Group"],
        ["im\\a.png", "NA", 1],
        ["im/b.png", 1, 2],
    ]:
        sheet.append(row)
    sheet.append([unicodedata.normalize("NFD", "im/c é.png"), "01", "02"])
    sheet["B5"].number_format = "00"
    book.save(folder / "Season 2.xlsx")
    from_excel = pb.load_dataset(folder).samples
    assert from_excel == load(folder, CLEAN).samples
    book.copy_worksheet(sheet)
    book.save(folder / "Season 2.xlsx")
    with pytest.raises(pb.InputError, match="more than one sheet"):
        pb.load_dataset(folder / "Season 2.xlsx")


def test_sets_and_images_beyond_the_limits_are_refused(folder, monkeypatch):
    Image.new("1", (14_000, 12_600)).save(folder / "im/b.png")
    assert ["limit of 175,000,000" in str(e) for _, e in pb.load_dataset(folder).faults()] == [True]
    monkeypatch.setattr("plantbench.data.layouts.tree.MOST_IMAGES", 2)
    with pytest.raises(pb.InputError, match="more than 2 images"):
        pb.load_dataset(folder)


@pytest.mark.parametrize(
    ("mode", "name"),
    [
        ("RGB", "a.BMP"),
        ("RGBA", "a.webp"),
        ("P", "a.Png"),
        ("CMYK", "a.TIF"),
        ("CMYK", "a.JPG"),
        ("LA", "a.png"),
    ],
)
def test_every_format_and_mode_gives_its_colour(tmp_path, mode, name):
    colour = [102] * 3 if mode == "LA" else [51, 153, 102]
    (tmp_path / "x").mkdir()
    Image.new("RGB", (16, 16), tuple(colour)).convert(mode).save(tmp_path / "x" / name)
    np.testing.assert_allclose(pb.load_dataset(tmp_path).images[0][8, 8], colour, atol=3)


def test_an_imageclef_package_as_it_is_shipped(real_data):
    package = real_data / "imageclef2011-layout"
    everything = pb.load_dataset(package, ["scan", "pseudoscan", "photograph"])
    assert everything.column("split") == ["test"] * 6 + ["train"] * 6
    first = next(
        sample for sample in pb.load_dataset(package).samples if sample.file == "Train/0.jpg"
    )
    assert (first.label, first.group, first.author) == (
        "Pittosporum tobira",
        "204",
        "Bonnet Pierre",
    )
    assert len(pb.load_dataset(package)) < len(everything)


def test_imageclef_2012_names_the_species_in_one_field(folder):
    for name, kind in [("a", "Scan"), ("b", "photograph")]:
        fields = (
            f"<FileName>{name}.png</FileName><Type>{kind}</Type><ClassId>Acer negundo</ClassId>"
        )
        (folder / f"im/{name}.xml").write_text(f"<Image>{fields}</Image>")
    assert pb.load_dataset(folder).labels.tolist() == ["Acer negundo"]
    with pytest.raises(pb.InputError, match="some of: photograph, scan"):
        pb.load_dataset(folder, ["pseudoscan"])


def test_copies_of_one_photograph_share_a_group(folder):
    shutil.copy(folder / "im/a.png", folder / "im/b.png")
    assert load(folder, CLEAN).groups.tolist() == ["1", "1", "02"]


def test_hashes_follow_content_and_not_location(field, tmp_path):
    original, copy = pb.load_dataset(field), shutil.copytree(field, tmp_path / "copy")
    assert pb.load_dataset(copy).image_hash == original.image_hash
    Image.new("RGB", (64, 64), "green").save(copy / "images/00-0.png")
    assert pb.load_dataset(copy).image_hash != original.image_hash
    assert pb.load_dataset(copy).label_hash == original.label_hash


def test_images_are_turned_upright_and_deep_ones_are_scaled(folder):
    exif = Image.Exif()
    exif[0x0112] = 6  # a quarter turn
    Image.new("RGB", (30, 20)).save(folder / "im/a.png", exif=exif)
    Image.fromarray(np.full((4, 4), 0x8000, np.uint16)).save(folder / "im/b.png")
    data = load(folder, CLEAN)
    assert data.images[0].shape == (30, 20, 3)
    assert (data.images[1] == 128).all()


@pytest.mark.parametrize(
    ("path", "images", "classes"),
    [("carrot", 700, 2), ("coffee", 1685, 5), ("tomato", 1890, 8), ("tomato/images", 1890, 8)],
)
def test_real_data_sets(real_data, path, images, classes):
    data = pb.load_dataset(real_data / path)
    assert (len(data), len(set(data.labels)), data.name) == (images, classes, path.split("/")[0])
    assert data.images[-1].dtype == np.uint8
