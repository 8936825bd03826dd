"""A whole run: check the input, compute what isn't stored, write the results."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from plantbench.commands.report import outline_of
from plantbench.core.settings import JobSettings
from plantbench.core.words import as_name
from plantbench.data.dataset import SYNTHETIC_MARK, Dataset
from plantbench.data.layouts.load import load_dataset
from plantbench.data.synthetic import write_field
from plantbench.engine.clusters import mpi
from plantbench.engine.clusters.base import Cluster
from plantbench.engine.clusters.local import LocalCluster
from plantbench.engine.clusters.site import read_site
from plantbench.engine.clusters.slurm import SlurmCluster
from plantbench.engine.folder import RunFolder
from plantbench.engine.ledger import Ledger
from plantbench.engine.progress import Progress, duration, failures
from plantbench.engine.run import compute
from plantbench.engine.store import Store
from plantbench.errors import InputError, TasksFailed
from plantbench.plumbing.outputs import REPORT, Output
from plantbench.report.publish import publish
from plantbench.studies.colour import in_full_colour_unless_published
from plantbench.studies.effect import refuse_idle_settings
from plantbench.studies.job import load_job
from plantbench.studies.plan import Plan

Paths = str | PathLike | Sequence[str | PathLike]


class Run(NamedTuple):
    out: Path
    computed: int  # tasks
    reused: int

    @property
    def report(self) -> Path:
        return self.out / "report.html"


def run(
    job: str | PathLike,
    data: Paths = (),
    out: str | PathLike | None = None,
    quick: bool = False,
    settings: Mapping[str, Any] | None = None,
    cluster: str | PathLike = "local",
    workers: int | None = None,
    dry_run: bool = False,
    test: Paths = (),
    hold_out: str | Sequence[str] = (),
) -> Run | None:
    """Run `job`: "demo", a study's name, or a job file. The same call again resumes.

    `settings` overrides by dotted key, like {"cv.repeats": 2}. Raises InputError before any work
    starts, or TasksFailed after all that could run has run and the report is written. Returns
    None from a dry run, and on MPI's worker ranks.
    """
    if cluster == "mpi" and mpi.world().rank > 0:
        mpi.work_for_rank_zero()
        return None
    folder = RunFolder(Path(out or f"results/runs/{Path(job).stem}").expanduser().resolve())
    progress = Progress()
    with closing(cluster_named(str(cluster), workers, folder, progress)) as chosen:
        given = {"test": list(map(str, _listed(test))), "hold_out": _listed(hold_out)}
        overrides = {**(settings or {}), **{key: given[key] for key in given if given[key]}}
        spec = load_job(str(job), quick, overrides)
        folder.check()
        Output(folder.path, "run").check(*REPORT)
        paths = _listed(data) or spec.data
        if not paths and job == "demo":
            paths = [_demo_images(folder)]
        if not paths:
            raise InputError("There is no data: give --data PATH, or list `data` in the job file.")
        datasets, sources = _datasets(paths, spec.settings)
        tests, _ = _datasets(spec.settings.test, spec.settings)
        _refuse_other_data(folder, datasets, sources)
        spec = in_full_colour_unless_published(spec, datasets.values())
        plan = Plan(spec, datasets, tests)
        refuse_idle_settings(spec.given, plan.models)
        ledger = Ledger(plan.tasks, Store(folder.store))
        if dry_run:
            print(_costs(ledger), chosen.describe(), sep="\n\n")
            return None
        if has_work := bool(ledger.ready):
            plan.prepare()
            chosen.check()
        for name, each in [*datasets.items(), *tests.items()]:
            for line in each.account.omissions():
                progress.say(f"Passed over in {name}. {line}")
        about = {"run": plan.description(), "sources": sources}
        with folder.locked() as lease:
            status = compute(ledger, chosen, folder, progress, about, lease)
            if has_work:
                progress.say("Writing the report.")
            publish(folder, status, outline_of(spec))
    counts = Counter(task["state"] for task in status["tasks"])
    if lines := failures(status):
        ending = f"{counts['blocked']} tasks that need these didn't run. The report has the rest: "
        raise TasksFailed("\n".join([*lines, ending + str(folder.path / "report.html")]))
    return Run(folder.path, counts["done"], counts["stored"])


def _listed(given: Paths) -> list[str | PathLike]:
    return [given] if isinstance(given, str | PathLike) else list(given)


def cluster_named(name: str, workers: int | None, folder: RunFolder, progress: Progress) -> Cluster:
    if name == "mpi":
        return mpi.MPICluster(progress.say, folder)
    if workers is not None and workers < 1:
        raise InputError(f"--workers must be at least 1, not {workers}.")
    if name == "local":
        return LocalCluster(progress.say, workers)
    if not Path(name).is_file():
        raise InputError(f"--cluster takes local, mpi or a cluster file, and there is no {name}.")
    return SlurmCluster(progress.say, read_site(Path(name), workers), folder)


def _refuse_other_data(
    folder: RunFolder, datasets: dict[str, Dataset], sources: dict[str, str]
) -> None:
    """A set is the same while it has its place, or any of its images."""
    if not (folder.status.exists() and (folder.path / "results.zarr").exists()):
        return
    earlier = folder.read_status()
    then, now = set(earlier["sources"].values()), set(sources.values())
    for about in earlier["run"]["datasets"].values():
        then |= {about["image_hash"], *about.get("some_files", ())}
    for data in datasets.values():
        now |= {data.image_hash, *data.file_hashes("file")}
    if not then & now:
        raise InputError(
            f"{folder.path} holds the results of other data, "
            f"{', '.join(earlier['sources'].values())}. Choose another --out."
        )


def _demo_images(folder: RunFolder) -> Path:
    images = folder.path / "synthetic-field"
    if not (images / SYNTHETIC_MARK).exists():
        folder.check()
        (output := Output(folder.path, "store")).claim(images.name)
        with folder.locked(), output.draft() as draft:
            write_field(draft / images.name).rename(images)
    return images


def _datasets(
    paths: Sequence[str | PathLike], settings: JobSettings
) -> tuple[dict[str, Dataset], dict[str, str]]:
    """Each by its name, and where it came from."""
    datasets, sources = dict[str, Dataset](), dict[str, str]()
    for path in paths:
        data = load_dataset(path, settings.image_types, settings.ignore)
        name = as_name(data.name)
        for other in (each for each in datasets if each.casefold() == name.casefold()):
            raise InputError(f"{sources[other]} and {path} have the same name.")
        datasets[name], sources[name] = data, str(Path(path).expanduser().resolve())
    return datasets, sources


def _costs(ledger: Ledger) -> str:
    states = ledger.states()
    lines = [f"{'step':18}{'pool':>5}{'tasks':>7}{'stored':>8}{'core time':>11}"]
    for step in dict.fromkeys(task.step for task in ledger.tasks):
        tasks = [task for task in ledger.tasks if task.step is step]
        left = [task.seconds for task in tasks if states[task] != "stored"]
        stored = len(tasks) - len(left)
        lines.append(
            f"{step.name:18}{step.pool:>5}{len(tasks):7}{stored:8}{duration(sum(left)):>11}"
        )
    left = [task.seconds for task, state in states.items() if state != "stored"]
    lines.append(
        f"\n{len(states)} tasks, {len(states) - len(left)} stored. The rest take very roughly "
        f"{duration(sum(left))} on one CPU core; a GPU is far faster for the gpu pool's."
    )
    return "\n".join(lines)
