"""Test sets, hold-outs and labels that are numbers, on generated images whose truth is known."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import ExifTags, Image
from support import QUICK, ROOT, cli, result, set_options, tasks_of

import plantbench as pb
from plantbench.checks.columns import advice, column_scores
from plantbench.checks.ordered_labels import nearness
from plantbench.checks.transfer.steps import fall
from plantbench.core.evaluation import Evaluation
from plantbench.core.labels import Truth
from plantbench.core.target import Target
from plantbench.data.classes import are_alike, in_order
from plantbench.data.columns import column_named
from plantbench.data.dataset import Dataset, Sample
from plantbench.data.site_folds import site_folds

SETTINGS = QUICK | {
    "models": ["colours", "majority"],
    "plugins": [str(ROOT / "tests/plugins/simple_models.py")],
    "cv.repeats": 1,
    "cv.folds": 3,
}
GREENS = {"a": 70, "b": 120, "c": 170, "d": 220}


def write(folder, rows, seed=0):
    """Each row has a label, any other columns, and perhaps a `shift` of its green."""
    rng, table = np.random.default_rng(seed), pd.DataFrame(rows)
    folder.mkdir(parents=True)
    table["file"] = [f"{number}.png" for number in table.index]
    for row in table.to_dict("records"):
        shift, green = row.get("shift", 0), row.get("green", GREENS.get(row["label"]))
        colour = rng.normal((60, green + shift, 60 + 3 * shift), (10, 5, 15))
        pixels = rng.normal(colour, 4, (16, 16, 3)).clip(0, 255)
        Image.fromarray(np.uint8(pixels)).save(folder / row["file"])
    table.drop(columns=["shift", "green"], errors="ignore").to_csv(
        folder / "labels.csv", index=False
    )
    return folder


def of(labels, count, **columns):
    return [{"label": label, **columns} for label in labels for _ in range(count)]


def read(out, protocol, model="colours"):
    """Its metrics, its verdicts and its predictions."""
    files = [pd.read_csv(out / f"{name}.csv") for name in ("metrics", "verdicts", "predictions")]
    metrics, verdicts, rows = (x[(x.protocol == protocol) & (x.model == model)] for x in files)
    return metrics.set_index("metric").value, verdicts.set_index("check").verdict, rows


def findings(out):
    return (out / "report.html").read_text().split("<ul><li>")[1].split("</ul>")[0].split("<li>")


@pytest.fixture(scope="module")
def tested(tmp_path_factory):
    """In `far`, each class looks like the next one did. `near` lacks c, has d, and has a copy."""
    folder = tmp_path_factory.mktemp("sets")
    lab, far = (
        write(folder / "lab", of("abc", 40)),
        write(folder / "far", of("abc", 30, shift=50), 1),
    )
    near = write(folder / "near", of("ab", 40) + of("d", 7), 2)
    shutil.copy(lab / "0.png", near / "0.png")
    options = ["--data", lab, "--test", far, "--test", near, "--out", folder / "out"]
    done = cli("run", "species", *options, *set_options(SETTINGS))
    assert done.returncode == 0, done.stderr
    return folder / "out"


@pytest.mark.xdist_group("transfer")
class TestTestSets:
    def test_a_fall_is_the_first_finding(self, tested):
        metrics, verdicts, rows = read(tested, "test_far")
        assert (verdicts.score_falls, verdicts.beats_chance) == ("yes", "no")
        assert metrics.balanced_accuracy == (rows.label == rows.predicted).mean() < 0.4
        assert metrics.fall_low < metrics.fall < metrics.fall_high
        assert metrics.fall == pytest.approx(2 / 3)
        assert (metrics.worst_class, len(rows)) == (0, 90)
        assert findings(tested)[0].startswith("On far, colours&#39;s balanced accuracy falls")
        assert read(tested, "test_far", "majority")[0].balanced_accuracy == pytest.approx(1 / 3)

    def test_a_score_that_holds_is_said_to(self, tested):
        metrics, verdicts, _ = read(tested, "test_near")
        assert (verdicts.score_falls, verdicts.beats_chance, metrics.accuracy) == ("no", "yes", 1)

    def test_copies_and_classes_that_one_side_lacks_are_left_out_and_named(self, tested):
        rows, said = read(tested, "test_near")[2], " ".join(findings(tested))
        assert rows.image.tolist() == list(range(1, 80))
        assert "copies of training images were left out of near (1): 0.png" in said
        assert "Some images (7) aren&#39;t scored on near" in said
        assert "near has no new image of c" in said

    def test_labelled_images_raise_a_score_that_fell(self, tested):
        metrics = read(tested, "test_far")[0]
        curve = [metrics[f"balanced_accuracy_with_{count}_labels"] for count in (0, 5, 10, 20)]
        assert curve[0] == pytest.approx(metrics.balanced_accuracy)
        assert curve[0] < 0.4 < 0.9 < curve[-1]
        taught = result(tested, "protocols/test_far/colours/fit/taught/10")
        assert ((taught["predicted"] < 0).sum(axis=1) == 30).all()

    def test_predict_repeats_the_fall_and_needs_no_test_set(self, tested):
        shutil.move(tested.parent / "near", tested.parent / "gone")
        table = pb.predict(tested, tested.parent / "far/0.png", maps=False)
        assert [each[:40] for each in table.attrs["warnings"]] == [
            "On far, colours's balanced accuracy fall"
        ]


@pytest.mark.parametrize(("wrong", "answer"), [(3, "unknown"), (2, "yes"), (-1, "unknown")])
@pytest.mark.parametrize("fold_of_last", [-1, 0])
def test_a_class_that_the_usual_test_cannot_score_hides_no_fall(fold_of_last, wrong, answer):
    """Usually the last class is untested, or lies in one fold. Elsewhere, one may be `wrong`."""
    image, label = np.arange(800), np.arange(800) // 200
    usual = {
        "fold_of": np.where(label == 3, fold_of_last, image % 5)[None],
        "predicted": np.where(label == 3, 0, label)[None],
    }
    there = {"fold_of": 0 * image[None], "predicted": np.where(label == wrong, 0, label)[None]}
    target = Target.stored_in({"label": label, "group": image, "site": np.full(800, "")})
    found = fall(
        target, Evaluation.stored_in(there), Truth(label, image), Evaluation.stored_in(usual)
    )
    assert (found.answer, found.compared) == (answer, [0, 1, 2])


def test_kappa_counts_grades_that_a_test_set_lacks():
    label = np.repeat([0, 1, 4], 20)
    scores = Evaluation.stored_in({"predicted": np.where(np.arange(60) // 10 == 2, 4, label)[None]})
    found = nearness(list("01234"), Truth(label, np.arange(60)), scores)
    assert found.measures["weighted_kappa"] == pytest.approx(0.773, abs=1e-3)


@pytest.mark.usefixtures("undrawn")
def test_a_changed_copy_is_left_out_of_a_test_set(field, tmp_path):
    data = pb.load_dataset(field)
    for i, label in enumerate(data.labels[:2]):
        (tmp_path / "new" / label).mkdir(parents=True, exist_ok=True)
        noise = np.random.default_rng(i).integers(255, size=(64, 64, 3), dtype="uint8")
        Image.fromarray(noise).save(tmp_path / "new" / label / f"{i}.png")
    Image.fromarray(data.images[1][::-1]).save(tmp_path / "new" / label / "copy.jpg", quality=95)
    settings = SETTINGS | {"models": ["majority"], "duplicates": "near"}
    out = pb.run("species", field, tmp_path / "out", settings=settings, test=tmp_path / "new").out
    assert [file[-5:] for file in read(out, "test_new", "majority")[2].file] in (
        ["0.png", "1.png"],
        ["1.png", "0.png"],
    )


@pytest.mark.usefixtures("undrawn")
def test_held_out_sites_show_what_random_folds_hide(tmp_path):
    """Each site has its own green for each class, and `batch` means nothing."""
    rows = [
        {"label": label, "site": f"site {site}", "green": 40 + 25 * site, "batch": number % 3}
        for site, labels in enumerate(["a" * 28 + "bb", "aa" + "b" * 28] * 3 + ["c" * 9])
        for number, label in enumerate(labels)
    ]
    data = write(tmp_path / "data", [*rows, {"label": "a", "site": "NA", "green": 9, "batch": 0}])
    settings = SETTINGS | {"models": ["remembers"]}
    out = pb.run(
        "species", data, tmp_path / "out", settings=settings, hold_out=["site", "batch", "Batch"]
    ).out
    metrics, verdicts, tested = read(out, "hold_out_site", "remembers")
    assert (verdicts.score_falls, len(tested), tested.fold.nunique()) == ("yes", 180, 6)
    assert metrics.worst_site <= metrics.balanced_accuracy < 0.5 < metrics.usual_balanced_accuracy
    assert read(out, "hold_out_Batch", "remembers")[1].score_falls != "yes"
    said = " ".join(findings(out))
    assert "no other site could teach their class: c" in said
    assert "Images with no site (1)" in said
    assert "data/protocols/hold_out_site/remembers/label_curve" in tasks_of(out)


@pytest.mark.parametrize("seed", range(20))
def test_no_fold_shares_a_site_or_a_group_with_its_training_images(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(60, 300)
    site = rng.integers(rng.choice([2, 5, 30]), size=count).astype(str)
    group = rng.integers(rng.choice([12, 10**6]), size=count)
    site[:3], label = "", group % 3
    found = site_folds(label, group, site, 4, seed)
    assert np.mean(found.fold[3:] >= 0) > 0.95
    for train, test in (found.sides(number, group) for number in range(found.fold.max() + 1)):
        assert not set(site[train]) & {"", *site[test]}
        assert not set(group[train]) & set(group[test])
        assert train.mean() > 0.15


def test_the_day_and_the_camera_come_from_exif(tmp_path):
    for number in range(12):
        exif = Image.Exif()
        exif[ExifTags.Base.Model] = f"camera {number % 2}"
        taken = f"2024:06:0{1 + number % 3} {8 + number}:59:00"
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
        (tmp_path / "a").mkdir(exist_ok=True)
        Image.new("RGB", (8, 8), (number, 99, 0)).save(tmp_path / f"a/{number:02}.jpg", exif=exif)
    data = pb.load_dataset(tmp_path)
    for name in ("day", "Date"):
        assert column_named(data, name).tolist() == [f"2024-06-0{day}" for day in (1, 2, 3)] * 4
    assert column_named(data, "camera").tolist() == ["camera 0", "camera 1"] * 6


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"hold_out": "sight"}, "no column 'sight'.*Did you mean 'site'"),
        ({"hold_out": "day"}, "known for only 0 of 24"),
        ({"hold_out": "crop"}, "is always 'maize'"),
        ({"hold_out": "plot"}, "both 'North' and 'north'"),
        ({"hold_out": "kind"}, "fewer than two classes can be learned"),
        ({"test": ["A", "b"]}, "has the class 'A', and .* has 'a'"),
        ({"test": ["x", "y"]}, "no class that the training images have"),
        ({"test": None}, "no image to test"),
        ({"balance": "site"}, "'balance' has no effect"),
        ({"remedy": "majority"}, "can't be remedied"),
        ({"remedy": "colors"}, "Did you mean 'colours'"),
    ],
)
def test_what_cannot_be_tested_is_refused_before_any_work(tmp_path, given, message):
    rows = [
        {"label": label, "kind": label, "site": site, "crop": "maize", "plot": plot}
        for label in "ab"
        for site in range(6)
        for plot in ("North", "north")
    ]
    data = write(tmp_path / "data", rows)
    if "test" in given:
        new = given["test"] and write(tmp_path / "new", of(given["test"], 2, green=9))
        given = {"test": str(new or data)}
    with pytest.raises(pb.InputError, match=message):
        pb.run("species", data, tmp_path / "out", settings=SETTINGS | given)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("first", "second", "alike"),
    [
        ("gray_leaf_spot", "Grey Leaf Spot", True),
        ("leaf mould", "LeafMold", True),
        ("2", "2,0", True),
        ("early_blight", "late_blight", False),
        ("variety 11", "variety 12", False),
        ("1.5", "15", False),
        ("Potato___Early_blight", "Tomato___Early_blight", False),
        ("leaf healthy", "leaf unhealthy", False),
    ],
)
def test_two_spellings_of_a_class_are_told_from_two_classes(first, second, alike):
    assert are_alike(first, second) == alike


def scores_of(leaves, label, **columns):
    """The files only stand in, and have no EXIF."""
    file = pb.load_dataset(leaves).samples[0].file
    cells = zip(
        *([(name, str(x)) for x in values] for name, values in columns.items()), strict=True
    )
    samples = [Sample(file, str(y), file, others=x) for x, y in zip(cells, label, strict=True)]
    found = column_scores(Dataset(leaves, samples), label, np.arange(len(label)))
    return {each["name"]: each for each in found}


def test_a_column_that_predicts_the_label_is_found_and_its_hold_out_suggested(leaves):
    rng, label = np.random.default_rng(0), np.arange(300) % 3
    plot = np.where(rng.random(300) < 0.7, label, rng.integers(3, size=300))
    area, note = (label + rng.normal(size=300)).round(3), [f"note {i}" for i in range(300)]
    found = scores_of(leaves, label, code=label, **{"my plot": plot}, area=area, note=note)
    assert {name: each["tells"] for name, each in found.items()} == dict.fromkeys(
        ["code", "my plot", "area"], True
    )
    code, plot, area = advice(list(found.values()))
    assert ("another name" in code, "--hold-out 'my plot'" in plot) == (True, True)
    assert "--hold-out" not in code + area


def test_a_class_of_one_site_and_a_column_of_plants_are_pointed_out(leaves):
    label = np.arange(120) // 40
    found = scores_of(
        leaves, label, site=np.where(label, np.arange(120) % 2, 0), id=np.arange(120) // 4
    )
    plants, site = advice(list(found.values()))
    assert ("call it `group`" in plants, "only one “site” for 0" in site) == (True, True)


@pytest.mark.parametrize(
    "form",
    ["2024-06-0{}T0{}:30:00+02:00", "{}/6/24 {}:30 PM", "0{}.06.2024, 1{}:30:15", "4544{}.{}5"],
)
def test_a_moment_counts_as_its_day(form):
    cells = [form.format(day, hour) for day in (1, 2) for hour in (1, 2, 3)]
    days = column_named(Dataset(ROOT, [Sample("", "", "", others=[("t", x)]) for x in cells]), "t")
    assert np.unique(days, return_inverse=True)[1].tolist() == [0, 0, 0, 1, 1, 1]


@pytest.mark.usefixtures("undrawn")
def test_one_class_in_a_place_teaches_nothing_and_ranks_no_model(tmp_path):
    lab, one = (
        write(tmp_path / "lab", of("ab", 9)),
        write(tmp_path / "one", of("a", 30, shift=50), 1),
    )
    settings = SETTINGS | {"models": ["colours", "remembers"]}
    out = pb.run("species", lab, tmp_path / "out", settings=settings, test=one, workers=1).out
    assert "balanced_accuracy_with_5_labels" not in read(out, "test_one")[0]
    assert "recall of a falls" in findings(out)[0]
    assert "accuracy on one" not in " ".join(findings(out))


def test_columns_of_noise_are_not_said_to_tell(leaves):
    rng, told = np.random.default_rng(0), 0
    for _ in range(40):
        columns = {f"c{count}": rng.integers(count, size=120) for count in (2, 6, 30)}
        found = scores_of(leaves, rng.integers(3, size=120), **columns)
        told += any(each["tells"] for each in found.values())
    assert told <= 1


def test_inspect_suggests_the_hold_out(tmp_path):
    rows = (
        of("a", 30, site="x") + of("b", 30, site="y") + of("a", 2, site="y") + of("b", 2, site="x")
    )
    found = pb.inspect(write(tmp_path / "data", rows), tmp_path / "out")
    assert "--hold-out site" in str(found)
    assert found.columns.rows[0][0] == "site"


@pytest.mark.usefixtures("undrawn")
def test_grades_keep_their_order_and_get_an_error_and_a_kappa(tmp_path):
    from sklearn.metrics import cohen_kappa_score

    rows = [
        {"label": n, "green": 90 + 2 * n, "site": i % 2} for n in (0, 2, 5, 10) for i in range(20)
    ]
    data = write(tmp_path / "data", rows)
    out = pb.run("species", data, tmp_path / "out", settings=SETTINGS, hold_out="site").out
    for protocol in ("strict", "hold_out_site"):
        metrics, _, rows = read(out, protocol)
        assert list(rows)[-4:] == ["p_0", "p_2", "p_5", "p_10"]
        kappa = cohen_kappa_score(rows.label, rows.predicted, weights="quadratic")
        assert 0.3 < metrics.weighted_kappa == pytest.approx(kappa)
        error = (rows.label - rows.predicted).abs().mean()
        assert 0 < metrics.mean_absolute_error == pytest.approx(error)
    assert in_order(["10%", "2,5", "-1", "3"]) == ["-1", "2,5", "3", "10%"]


def test_labels_that_are_nearly_all_different_get_a_message(tmp_path):
    data = write(tmp_path / "data", [{"label": n // 1.2 / 8, "green": 99} for n in range(40)])
    with pytest.raises(pb.InputError, match="round it to a few grades"):
        pb.run("species", data, tmp_path / "out", settings=SETTINGS)
    assert "round it to a few grades" in str(pb.inspect(data, tmp_path / "seen"))
