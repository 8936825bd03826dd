"""A run's model, fitted to all its data once, and from then on read from the store."""

from contextlib import closing
from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple, cast

from plantbench.commands import format1
from plantbench.core.appearance import Strangers, strangers_to
from plantbench.core.description import AboutDataset, AboutRun
from plantbench.core.evaluation import Evaluation
from plantbench.core.predictor import Predictor
from plantbench.core.results import path_of
from plantbench.core.settings import JobSettings
from plantbench.data.dataset import Dataset
from plantbench.data.layouts.load import read_dataset
from plantbench.engine.arguments import read_back, written
from plantbench.engine.digest import digest
from plantbench.engine.folder import RunFolder
from plantbench.engine.ledger import Ledger
from plantbench.engine.progress import Progress, failures
from plantbench.engine.result import Output
from plantbench.engine.store import Store
from plantbench.engine.task import needed_by, parts_of
from plantbench.errors import InputError, TasksFailed, suggestion
from plantbench.models.latent.embedding import pick
from plantbench.models.majority import Majority
from plantbench.remedies.by_views import ByViews, sites_hash
from plantbench.studies.job import Job, stored_job
from plantbench.studies.plan import Plan, plugin_versions


class Refitted(NamedTuple):
    predictor: Predictor
    classes: list[str]
    strangers: Strangers | None  # format 1 kept nothing of how the training images look


def _one_of(kind: str, given: str | None, known: list[str]) -> str:
    if given is None and len(known) == 1:
        return known[0]
    if given not in known:
        raise InputError(
            f"Choose --{kind} from {', '.join(known)}.{suggestion(given or '', known)}"
        )
    return given


def _searches(store: Store, status: dict[str, Any]) -> dict[str, str]:
    """The keys of the run's finished choices of a model's size, by task."""
    keys = {task["name"]: task["key"] for task in status["tasks"] if task["step"] == pick.name}
    return {name: key for name, key in keys.items() if key and store.find(key, thorough=True)}


def choose(
    folder: RunFolder, status: dict[str, Any], dataset: str | None, model: str | None
) -> tuple[str, str]:
    """By default the best model, under the protocol with the fewest leaks."""
    run: AboutRun = status["run"]
    dataset = _one_of("dataset", dataset, list(run["datasets"]))
    models = [name for name in run["models"] if name not in run["baselines"]]
    if run["settings"]["shuffle_labels"]:
        raise InputError("This run's labels were shuffled, so its models know nothing.")
    if not models:
        raise InputError("This run has only baselines, which can't label new images.")
    if model is not None:
        return dataset, _one_of("model", model, models)

    protocol = min(run["protocols"], key=lambda name: len(run["protocols"][name]["shortcuts"]))
    rules = stored_job(run, folder.path, Majority.name).settings.chosen_protocols[protocol]
    criterion = "balanced_accuracy" if rules.is_balanced else "accuracy"
    store, keys, accuracy = Store(folder.store), {t["name"]: t["key"] for t in status["tasks"]}, {}
    for name in models:
        key = keys.get(f"{dataset}/{path_of(protocol, name, Evaluation.place)}")
        if key and store.find(key):
            accuracy[name] = Evaluation.stored_in(store.open(key)).mean(criterion)
    if not accuracy:
        raise InputError(
            "No model of this run has its scores yet. Finish the run, or name a --model."
        )
    return dataset, max(accuracy, key=lambda name: accuracy[name])


def run_depth(status: dict[str, Any], dataset: str) -> int | None:
    """By which the run scaled its 16-bit images. In format 1 that may be unsaid, and is then 16."""
    return status["run"]["datasets"][dataset].get("depth", 16)


def _training_data(path: str | PathLike, settings: JobSettings, about: AboutDataset) -> Dataset:
    """Its hashes show that it is the run's, whatever else has come into its folder since."""
    try:
        data = read_dataset(path, settings.image_types, settings.ignore)
    except InputError as error:
        raise InputError(
            f"{error} The first prediction needs the training images: give --data."
        ) from None
    # A fit to all the images needs no split, and the run may have read none.
    unsplit = replace(data, samples=[sample._replace(split="") for sample in data.samples])
    for each in (data, unsplit) if len(data) else ():
        if (each.image_hash, each.label_hash) == (about["image_hash"], about["label_hash"]):
            return each
    fault = f" {data.account.faults[0]}" if data.account.faults else ""
    raise InputError(
        f"{data.root} isn't the data that this run was made with. Run it again.{fault}"
    )


def _changed(model: str) -> InputError:
    return InputError(
        f"The code or the weights of {model} have changed since the run, which scored another "
        "model. Run it again."
    )


def _fit(
    folder: RunFolder, status: dict[str, Any], job: Job, data: Dataset, name: str, cluster: str
) -> Output:
    """Of the job's one model."""
    from plantbench.commands.run import cluster_named
    from plantbench.engine.run import compute

    plan, store, progress = Plan(job, {name: data}), Store(folder.store), Progress()
    (model,) = plan.models
    if status["run"].get("made_of", {}).get(model.name, model.made_of()) != model.made_of():
        raise _changed(model.name)
    predictor = model.predictor(model.graph.everything)
    strangers = strangers_to(model.graph)
    needs = needed_by(parts_of([predictor, strangers]))
    # The size that the run chose holds, whichever plantbench chose it.
    ledger, own = Ledger(needs, store, _searches(store, status)), RunFolder(folder.path, "refit")
    with closing(cluster_named(cluster, None, own, progress)) as chosen:
        if ledger.ready:
            progress.say(f"Fitting {model.name} to all of {name}. This is done once.")
            plan.prepare()
            chosen.check()
        with own.locked() as lease:
            if lines := failures(compute(ledger, chosen, own, progress, {}, lease)):
                raise TasksFailed("\n".join(lines))
    return {
        "classes": model.graph.classes,
        "keys": [ledger.keys[task] for task in needs],
        "predictor": written(predictor, ledger.ref),
        "strangers": written(strangers, ledger.ref),
    }


def refitted(
    folder: RunFolder,
    status: dict[str, Any],
    dataset: str,
    model: str,
    path: str | PathLike | None,
    cluster: str,
) -> Refitted:
    """`path` is where the training images are, if they have moved."""
    store, run, job = (
        Store(folder.store),
        status["run"],
        stored_job(status["run"], folder.path, model),
    )
    if plugin_versions(job).get(model) != run.get("plugin_versions", {}).get(model):
        raise _changed(model)
    # The tasks' keys stand for all that the model depends on: data, settings and users' code.
    stamp = digest([dataset, model, run["settings"], [task["key"] for task in status["tasks"]]])
    key = f"final_model-{stamp[:24]}"
    if not (store.find(key) and all(map(store.find, store.open(key)["keys"]))):
        source, about = path or status["sources"][dataset], run["datasets"][dataset]
        data = replace(
            _training_data(source, job.settings, about), depth=run_depth(status, dataset)
        )
        only: dict[str, object] = {"models": [model], "hold_out": [], "balance": None}
        if issubclass(job.kind(model), ByViews):
            only["balance"] = column = job.settings.balanced_column
            if sites_hash(data, job.settings) != about["sites_hash"]:
                raise InputError(f"{column!r} has changed in {data.root}. Run it again.")
        alone = replace(job, settings=job.settings.model_copy(update=only))
        store.save(key, _fit(folder, status, alone, data, dataset, cluster), {})

    saved = store.open(key)
    if "classifier" in saved:
        return Refitted(format1.predictor(saved["classifier"], store), saved["classes"], None)
    predictor, strangers = (read_back(saved[x], store.open) for x in ("predictor", "strangers"))
    return Refitted(cast(Predictor, predictor), saved["classes"], cast(Strangers, strangers))
