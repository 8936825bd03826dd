"""A model and a check from outside the package: the examples in docs/architecture.md."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from support import ROOT, cli, computed, metrics_of

import plantbench as pb
from plantbench.data.synthetic import write_leaves
from plantbench.extend import Folds

pytestmark = pytest.mark.xdist_group("plugins")
PAGE = (ROOT / "docs/architecture.md").read_text()
EXAMPLES = dict(re.findall(r"```python\n# (\w+\.py)\n(.*?)```", PAGE, re.DOTALL))
JOB = """
study = "audit"
data = {data!r}
plugins = ["nearest_colour.py", "blur.py"]
models = ["nearest_colour"]
cv.folds = 2
look_with = "colour"
duplicates = "exact"
audit = {{ permutations = 99, swapped = 8, ranked = 8 }}
planted.artefacts = []
"""


def write_project(home, data):
    for name, code in EXAMPLES.items():
        (home / name).write_text(code)
    (home / "job.toml").write_text(JOB.format(data=str(data)))
    return home / "job.toml"


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.fixture
def job(leaves, tmp_path):
    return write_project(tmp_path, leaves)


def test_a_model_and_a_check_each_take_one_file(job, leaves):
    run = pb.run(job, out=job.parent / "out", settings={"blur.pixels": 0}, workers=1)
    data, rows = pb.load_dataset(leaves), pd.read_csv(run.out / "predictions.csv")
    rows = rows.query("model == 'nearest_colour'")
    colour = pd.DataFrame([image.mean((0, 1)) for image in data.images])
    for fold, tested in rows.groupby("fold"):
        trained = rows.image[rows.fold != fold]
        means = colour.loc[trained].groupby(data.labels[trained]).mean()
        distance = np.linalg.norm(colour.to_numpy()[tested.image, None] - means.to_numpy(), axis=2)
        assert tested.predicted.tolist() == means.index[distance.argmin(1)].tolist()

    scores = metrics_of(run.out)["nearest_colour"]
    assert scores["blurred_accuracy"] == scores["accuracy"] > 0.5
    assert {"swap_loss", "relevance_off_plant"} <= set(scores.index)
    page, methods = run.report.read_text(), (run.out / "methods.txt").read_text()
    assert f"Nearest colour labels {scores['accuracy']:.1%} of blurred images correctly." in page
    assert "<h3>Does blur change the answer?</h3>" in page
    assert len(pd.read_csv(run.out / "tables/leaves-blur.csv")) == 1
    assert "nearest mean colour" in methods
    assert "blurred by 0" in methods
    assert cli("report", run.out).returncode == 0
    labelled = cli("predict", run.out, leaves / "images/00-0.png")
    assert "By nearest_colour" in labelled.stdout, labelled.stderr

    # Words change the page alone, and numbers only the tasks that can reach them.
    edit(job.parent / "blur.py", "Does blur change", "Does haze change")
    edit(job.parent / "nearest_colour.py", "    label, mean", "    # A comment.\n    label, mean")
    assert pb.run(job, out=run.out, settings={"blur.pixels": 0}).computed == 0
    assert "Does haze change" in run.report.read_text()
    edit(job.parent / "blur.py", "gaussian_filter(photo.image,", "gaussian_filter(0 * photo.image,")
    pb.run(job, out=run.out, settings={"blur.pixels": 0}, workers=1)
    assert {name.rpartition("/")[2] for name in computed(run.out)} == {"blurred"}
    assert metrics_of(run.out)["nearest_colour", "blurred_accuracy"] < 0.5

    edit(job.parent / "nearest_colour.py", "-np.linalg.norm", "np.linalg.norm")
    with pytest.raises(pb.InputError, match="have changed since the run"):
        pb.predict(run.out, leaves / "images/00-0.png")


def test_a_plugins_words_and_names_cannot_spoil_the_rest_of_the_report(job):
    edit(job, '"audit"', '"stress"')
    edit(job.parent / "blur.py", '{"blurred_accuracy":', '{"accuracy":')
    edit(job.parent / "blur.py", "found.measures['blurred_accuracy']", "0")
    edit(job.parent / "blur.py", 'NamedTable("blur"', 'NamedTable("scores-strict"')
    edit(job.parent / "nearest_colour.py", 'yield "Each', 'return "Each')
    faults = r"(?s)NearestColour .* must yield.*KeyError.*blur\.py, line.*'scores-strict' is taken"
    with pytest.raises(pb.TasksFailed, match=faults):
        pb.run(job, out=(out := job.parent / "out"), workers=1)
    assert metrics_of(out).index.is_unique
    assert ("nearest_colour", "blurred.accuracy") in metrics_of(out)
    assert "Balanced accuracy" in (out / "tables/leaves-scores-strict.csv").read_text()


HELPED = """
from pathlib import Path
import helper
from plantbench.extend import *

class Found(Measured):
    place = "found"

@step
def first(count) -> Found:
    if (order := Path(__file__).with_name("edit me")).exists():
        order.replace(helper.__file__)
    return Found(measures={"count": count})

@step
def second(after) -> Found:
    return Found(measures={"value": helper.value(), "undefined": float("nan")})

class Helped(Check):
    name = "helped"

    def tasks(self, experiment):
        before = experiment.graph.task(first, "first")(experiment.graph.n_images)
        yield experiment.graph.finding(second)(before.result)
"""


def test_no_edit_to_a_helper_leaves_old_numbers_under_a_new_key(field, tmp_path):
    def value(home, *more):
        settings = {
            "models": ["majority"],
            "check_data": False,
            "cv.repeats": 1,
            "plugins": [str(home / "helped.py"), *more],
        }
        out = pb.run("factors", field, tmp_path / "out", settings=settings, workers=1).out
        return pd.read_csv(out / "metrics.csv").query("model.isna()").value.tolist()

    for name, number in [("a", 1), ("b", 300)]:
        (tmp_path / name).mkdir()
        (tmp_path / name / "helped.py").write_text(HELPED)
        (tmp_path / name / "helper.py").write_text(f"def value(): return {number}")
    (tmp_path / "a/edit me").write_text("def value(): return 20")
    with pytest.raises(pb.TasksFailed, match="code has changed since the run began"):
        value(tmp_path / "a")
    assert (value(tmp_path / "a"), value(tmp_path / "b")) == ([20], [300])

    (tmp_path / "a/other.py").write_text(
        HELPED.replace('"helped"', '"other"').replace("first", "one").replace('"found"', '"more"')
    )
    with pytest.raises(pb.InputError, match=r"only one of .*helper\.py"):
        value(tmp_path / "b", str(tmp_path / "a/other.py"))

    (tmp_path / "b").rename(tmp_path / "moved")
    assert "copy it into" in cli("report", tmp_path / "out").stderr
    shutil.copytree(tmp_path / "moved", tmp_path / "out", dirs_exist_ok=True)
    assert cli("report", tmp_path / "out").returncode == 0


@pytest.mark.parametrize(
    ("train", "test"), [([[1, 1]], [[0, 1]]), ([[1, 0], [1, 0]], [[0, 1], [0, 1]])]
)
def test_folds_that_leak_or_test_twice_are_refused(train, test):
    with pytest.raises(ValueError, match="an image"):
        Folds(train=np.array(train, bool), test=np.array(test, bool))


ELSEWHERE = """
import numpy as np
import plantbench as pb
from plantbench.extend import *

@step
def by_site(site) -> Folds:
    return Folds.testing(*(site == each for each in np.unique(site)))

class Elsewhere(Measured):
    place = "elsewhere"

@step
def elsewhere(at_sites, splits, truth, on_other, others_label) -> Elsewhere:
    right = [fit.predicted == truth.label[split.test] for fit, split in zip(at_sites, splits)]
    other = np.mean(on_other.predicted == others_label)
    return Elsewhere(measures={{"worst_site": min(map(np.mean, right)), "other": other}})

class Transfer(Check):
    name = "transfer"

    def tasks(self, experiment):
        graph, other = experiment.graph, pb.load_dataset({other!r})
        folds = graph.folds_of(graph.task(by_site, "sites")(graph.labels.result.author), 2, "sites")
        for model in experiment.classifiers:
            test = graph.task(predictions, f"other/{{model.name}}")
            yield model.finding(elsewhere)(
                [model.fit(fold).result for fold in folds],
                [fold.split for fold in folds],
                graph.truth,
                test(model.predictor(graph.everything), View.of(other)).result,
                [graph.classes.index(label) for label in other.labels],
            )
"""


@pytest.mark.parametrize("agree", [True, False])
def test_a_held_out_site_and_a_second_data_set_need_nothing_new(leaves, tmp_path, agree):
    """Where the second site and the other set name the classes otherwise, the model fails."""
    data, other = (
        shutil.copytree(leaves, tmp_path / "data"),
        write_leaves(tmp_path / "other", seed=1),
    )
    renamed = {} if agree else {f"kind 0{i}": f"kind 0{(i + 1) % 3}" for i in range(3)}
    table = pd.read_csv(data / "labels.csv")
    table["author"] = np.where(table.groupby("group").ngroup() % 3, "north", "south")
    table.loc[table.author == "south", "label"] = table.label.replace(renamed)
    table.to_csv(data / "labels.csv", index=False)
    pd.read_csv(other / "labels.csv").replace(renamed).to_csv(other / "labels.csv", index=False)
    (tmp_path / "transfer.py").write_text(ELSEWHERE.format(other=str(other)))
    settings = {
        "plugins": [str(tmp_path / "transfer.py")],
        "check_data": False,
        "models": ["colours"],
        "model.colours": {"factory": "tiny_models:extremes", "kind": "extractor", "size": 32},
    }
    scores = metrics_of(pb.run("stress", data, tmp_path / "out", settings=settings, workers=1).out)
    for figure in ("worst_site", "other"):
        assert scores["colours", figure] > 0.8 if agree else scores["colours", figure] < 0.4


MISTAKES = {
    "colours.result.mean)": "colours.result.means)",
    "self.graph.view, self.graph.truth": "self.graph.truth, self.graph.view",
    "Colours(mean=mean)": "Colours(average=mean)",
}


def test_mypy_passes_the_examples_and_finds_each_wrong_wire(job):
    for number, (right, wrong) in enumerate(MISTAKES.items()):
        code = EXAMPLES["nearest_colour.py"].replace(right, wrong)
        (job.parent / f"wrong{number}.py").write_text(code)
    mypy = [sys.executable, "-m", "mypy", *job.parent.glob("*.py")]
    said = subprocess.run(mypy, capture_output=True, text=True, cwd=ROOT).stdout
    assert set(re.findall(r"(\w+)\.py:\d+: error", said)) == {"wrong0", "wrong1", "wrong2"}, said


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (
            "nearest_colour.py",
            "result.mean)",
            "result.means)",
            r"'means'. Did you mean 'mean'\?.*line \d+",
        ),
        ("nearest_colour.py", "fold.split.train)", "training=fold.split.train)", "argument"),
        ("nearest_colour.py", "(colours.result.mean)", "(colours.result.mean.T)", "no value yet"),
        ("nearest_colour.py", "fold.split.train)", "np.ones(3))", "can't take a ndarray"),
        (
            "nearest_colour.py",
            'fold.path(self.name, "colours")',
            '"colours"',
            "two different tasks",
        ),
        ("nearest_colour.py", '= "nearest_colour",', '= "pca",', "already is a model 'pca'"),
        ("nearest_colour.py", "import numpy", "import nonesuch", r"nearest_colour\.py, line 4"),
        ("job.toml", '"blur.py"', '"blur.py", "other/blur.py"', "Two plugins are called"),
        ("blur.py", 'key = "blur"', 'key = "svm"', "already is a setting 'svm'"),
        ("blur.py", '    name = "blur"\n', "", "has no Model or Check"),
        ("blur.py", '    place = "blurred"', "    pass", "Blurred needs a `place`"),
        ("blur.py", "pixels: float = 3.0", "pixels: float", "a default for each"),
        ("blur.py", "    tables = (BlurSettings,)", "", "among the `tables`"),
        ("blur.py", "@step", "", "needs @step"),
        ("blur.py", "graph.truth)", "graph.truth).result", "not their results"),
        ("nearest_colour.py", "def predictor", "def predicter", "no method `predictor`"),
        ("job.toml", '"blur.py"', '"blurr.py"', "no plugin at"),
    ],
)
def test_a_mistake_in_a_plugin_is_named_before_any_work(job, file, old, new, message):
    edit(job.parent / file, old, new)
    with pytest.raises(pb.InputError, match=message):
        pb.run(job, out=job.parent / "out")
    assert not (job.parent / "out").exists()
