"""A run's model, fitted to all its data once, and from then on read from the store."""

import json
from dataclasses import replace
from os import PathLike
from typing import Any

from plantbench.data.dataset import Dataset
from plantbench.data.layouts.load import read_dataset
from plantbench.engine.folder import RunFolder
from plantbench.engine.store import Store
from plantbench.engine.task import Stored, Task, bind, digest, step, substitute
from plantbench.errors import InputError, TasksFailed
from plantbench.strict_settings import suggestion


def _one_of(kind: str, given: str | None, known: list[str]) -> str:
    if given is None and len(known) == 1:
        return known[0]
    if given not in known:
        raise InputError(
            f"Choose --{kind} from {', '.join(known)}.{suggestion(given or '', known)}"
        )
    return given


def choose(
    folder: RunFolder, status: dict[str, Any], dataset: str | None, model: str | None
) -> tuple[str, str]:
    """By default the most accurate model, under the protocol with the fewest shortcuts."""
    run = status["run"]
    dataset = _one_of("dataset", dataset, list(run["datasets"]))
    models = [name for name in run["models"] if name not in run["baselines"]]
    if run["settings"]["shuffle_labels"]:
        raise InputError("This run's labels were shuffled, so its models know nothing.")
    if not models:
        raise InputError("This run has only baselines, which can't label new images.")
    if model is not None:
        return dataset, _one_of("model", model, models)
    protocol = min(run["protocols"], key=lambda name: len(run["protocols"][name]["shortcuts"]))
    keys = {t["name"]: t["key"] for t in status["tasks"] if t["state"] in ("done", "stored")}
    scored = {
        m: key
        for m in models
        if (key := keys.get(f"{dataset}/protocols/{protocol}/{m}/evaluation"))
    }
    if not (found := {m: key for m, key in scored.items() if Store(folder.store).find(key)}):
        raise InputError(
            "No model of this run has its scores yet. Finish the run, or name a --model."
        )
    return dataset, max(found, key=lambda m: Store(folder.store).open(found[m])["accuracy"].mean())


def run_depth(status: dict[str, Any], dataset: str) -> int | None:
    """By which the run scaled its 16-bit images. In format 1 that may be unsaid, and is then 16."""
    return status["run"]["datasets"][dataset].get("depth", 16)


@step(version=1)
def final_model(**_: Any) -> dict:
    """Never run. Its task only lists what a model is made of."""
    return {}


def _training_data(path: str | PathLike, settings: Any, about: dict[str, Any]) -> Dataset:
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


def _fit(
    folder: RunFolder, status: dict[str, Any], name: str, model: str, path: Any, cluster: str
) -> dict[str, Any]:
    from contextlib import closing

    from plantbench.engine.ledger import Ledger
    from plantbench.engine.progress import Progress, failures
    from plantbench.engine.run import compute
    from plantbench.runner import cluster_named
    from plantbench.strict_settings import validated
    from plantbench.studies.job import STUDIES
    from plantbench.studies.settings import JobSettings

    run, progress = status["run"], Progress()
    settings = validated(JobSettings, run["settings"] | {"models": [model]})
    data = _training_data(path or status["sources"][name], settings, run["datasets"][name])
    study = STUDIES[run["study"]](settings, {name: replace(data, depth=run_depth(status, name))})
    graph = study.graphs[name]
    made_of = graph.recipe(model).made_of()
    if run.get("made_of", {}).get(model, made_of) != made_of:
        raise InputError(
            f"The code or the weights of {model} have changed since the run, which scored another "
            "model. Run it again."
        )
    whole: Task = final_model.task("model", **graph.recipe(model).classifier(graph.everything))
    ledger, own = Ledger(whole.needs, Store(folder.store)), RunFolder(folder.path, "refit")
    with closing(cluster_named(cluster, None, own, progress)) as chosen:
        if ledger.ready:
            progress.say(f"Fitting {model} to all of {name}. This is done once.")
            study.prepare()
            chosen.check()
        with own.locked() as lease:
            if lines := failures(compute(ledger, chosen, own, progress, {}, lease)):
                raise TasksFailed("\n".join(lines))
    keys = [ledger.keys[task] for task in whole.needs]
    written = substitute(
        bind(whole, ledger.ref),
        lambda x: {"stored": [x.key, x.field]} if isinstance(x, Stored) else x,
    )
    return {"classes": graph.classes, "keys": keys, "classifier": json.dumps(written)}


def refitted(
    folder: RunFolder,
    status: dict[str, Any],
    dataset: str,
    model: str,
    data: str | PathLike | None,
    cluster: str,
) -> tuple[dict[str, Any], list[str]]:
    """What `restore` makes the classifier from, and its classes' names."""
    store, run = Store(folder.store), status["run"]
    # The tasks' keys stand for all that the model depends on: data, settings and users' code.
    stamp = digest([dataset, model, run["settings"], [task["key"] for task in status["tasks"]]])
    key = f"final_model-{stamp[:24]}"
    if not (store.find(key) and all(map(store.find, store.open(key)["keys"]))):
        store.save(key, _fit(folder, status, dataset, model, data, cluster), {})

    def loaded(value: dict[str, Any]) -> Any:
        if value.keys() != {"stored"}:
            return value
        result, field = store.open(value["stored"][0]), value["stored"][1]
        return result if field is None else result[field]

    saved = store.open(key)
    return json.loads(saved["classifier"], object_hook=loaded), saved["classes"]
