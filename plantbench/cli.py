"""The command line. Each command imports what it needs, so that --help answers at once."""

import os
import shlex
import signal
import sys
import threading
from pathlib import Path
from types import FrameType
from typing import Annotated

import typer
from typer import Argument, Option

from plantbench import __version__
from plantbench.engine.patience import passing_trouble
from plantbench.errors import InputError, Stopped, TasksFailed, is_disk_full
from plantbench.plumbing.child import KERAS

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
RunDirectory = Annotated[Path, Argument(metavar="DIR", help="A run's output folder.")]


def _stop(number: int, _: FrameType | None) -> None:
    for each in (signal.SIGTERM, signal.SIGUSR1):
        signal.signal(each, signal.SIG_IGN)  # nothing may cut the clean-up short
    raise Stopped(number)


def _stop_again_if_swallowed(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops what is raised in a finaliser, and a signal can come during one."""
    if not isinstance(lost.exc_value, Stopped):
        return sys.__unraisablehook__(lost)
    _stop_on_signals()
    threading.Timer(0.05, os.kill, (os.getpid(), lost.exc_value.number)).start()


def _stop_on_signals() -> None:
    sys.unraisablehook = _stop_again_if_swallowed
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1):
        if each != signal.SIGHUP or signal.getsignal(each) != signal.SIG_IGN:  # as under nohup
            signal.signal(each, _stop)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"plantbench {__version__}")
        raise typer.Exit


@app.callback()
def _plantbench(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Print it.")
    ] = False,
) -> None:
    """Which plant image classifier is best, and is it right for the right reasons?"""


@app.command()
def run(
    job: Annotated[
        str, Argument(metavar="JOB", help="demo, factors, stress, species, audit, or a TOML file.")
    ],
    data: Annotated[
        list[Path] | None, Option(help="A data set, in place of the job's. May be repeated.")
    ] = None,
    test: Annotated[
        list[Path] | None, Option(help="Also test on this other data set. May be repeated.")
    ] = None,
    hold_out: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN",
            help="Also test with its values kept apart: a column, or EXIF's day or camera. May be "
            "repeated.",
        ),
    ] = None,
    out: Annotated[
        Path | None, Option(help="The output folder. [default: results/runs/JOB]")
    ] = None,
    quick: Annotated[bool, Option("--quick", help="Every stage, with a laptop's budgets.")] = False,
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="A setting. May be repeated.")
    ] = None,
    cluster: Annotated[str, Option(help="local, mpi, or a SLURM cluster file.")] = "local",
    workers: Annotated[
        int | None, Option(help="Local CPU workers, or the most jobs in each SLURM pool.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print the tasks, their cost and the job scripts.")
    ] = False,
) -> None:
    """Run a study. The same command again resumes it."""
    _stop_on_signals()
    from plantbench.commands.run import run
    from plantbench.studies.job import parse_overrides

    settings = parse_overrides(overrides or ())
    transfers = test or (), hold_out or ()
    if done := run(job, data or (), out, quick, settings, cluster, workers, dry_run, *transfers):
        print(
            f"{done.computed} tasks computed, {done.reused} already stored.\nReport: {done.report}"
        )


@app.command()
def status(directory: RunDirectory) -> None:
    """What is done, running and failed, and the time left."""
    from plantbench.engine.folder import RunFolder
    from plantbench.engine.progress import overview

    folder = RunFolder(directory)
    print(overview(folder.read_status(), folder.in_use()))


@app.command()
def report(directory: RunDirectory) -> None:
    """Write the report again, also from a run that isn't finished."""
    from plantbench.commands.report import report

    print(f"Report: {report(directory)}")


@app.command()
def inspect(
    path: Annotated[Path, Argument(metavar="PATH", help="A data set.")],
    out: Annotated[
        Path | None, Option(help="The folder for the page. [default: results/runs/inspect-NAME]")
    ] = None,
    image_type: Annotated[
        list[str] | None, Option(help="Of an ImageCLEF package. [default: scan]")
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="PATTERN", help="Files or folders to leave out.")
    ] = None,
) -> None:
    """What a data set holds, and what is wrong with it."""
    from plantbench.commands.inspect import inspect

    print(inspect(path, out, image_type or ["scan"], ignore or ()))


@app.command()
def predict(
    directory: RunDirectory,
    images: Annotated[list[Path], Argument(metavar="IMAGE...", help="Files, or folders of them.")],
    model: Annotated[str | None, Option(help="One of the run's. [default: its best]")] = None,
    out: Annotated[
        Path | None, Option(help="The output folder. [default: DIR/predicted/N]")
    ] = None,
    maps: Annotated[bool, Option(help="Draw what speaks for each label.")] = True,
    dataset: Annotated[str | None, Option(help="Which, if the run has several.")] = None,
    data: Annotated[Path | None, Option(help="The training images, if they have moved.")] = None,
    cluster: Annotated[str, Option(help="Where to fit: local, or a SLURM cluster file.")] = "local",
) -> None:
    """Label and explain new images with a run's model, refitted to all its data."""
    _stop_on_signals()
    os.environ.update(KERAS | dict(os.environ))
    from plantbench.commands.predict import predict

    table = predict(directory, images, model, out, maps, dataset, data, cluster)
    for row in table.to_dict("records"):
        answer = f"{row['predicted']}\t{row['probability']:.1%}"
        if any(row[name] > row["probability"] for name in row if str(name).startswith("p_")):
            answer += " (not the most probable, but a rare class is given the benefit of the doubt)"
        print(
            f"{row['file']}\t"
            + (f"none of the known; nearest: {answer}" if row.get("unknown") else answer)
        )
    for warning in table.attrs["warnings"]:
        print(f"The run found: {warning}", file=sys.stderr)
    print(f"By {table.model[0]}. Stored: {table.attrs['out'] / 'predictions.csv'}")


@app.command()
def init(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Where they go.")] = Path(),
    data: Annotated[Path | None, Option(help="The data set for the job to name.")] = None,
) -> None:
    """Write job, cluster and sbatch files to edit. Nothing is overwritten."""
    from plantbench.commands.init import write

    print("Wrote", ", ".join(map(str, write(folder, data))))
    job = shlex.quote(str(folder / "job.toml"))
    print(f"{'Next' if data else f'Name your data in {job}. Then'}: plantbench run {job} --quick")


@app.command()
def fetch(
    names: Annotated[
        list[str],
        Argument(metavar="NAME...", help="carrot, beet, weights, or a network of ours or timm's."),
    ],
    to: Annotated[Path, Option(help="Where data sets go, each in its own folder.")] = Path("data"),
    mirror: Annotated[
        str | None, Option(metavar="URL", help="A copy of the authors' repository.")
    ] = None,
) -> None:
    """Download beforehand, for nodes with no internet."""
    from plantbench.backends import weights
    from plantbench.backends.torch.factories import card_of, weights_of
    from plantbench.data.fetch import FOLDERS, SOURCE, download, listing

    known = [*FOLDERS, "weights", *weights.REPOSITORIES]
    for name in (name for name in names if name not in known):
        try:
            card_of(name)
        except InputError as error:
            raise InputError(
                f"Can't fetch {name!r}, only {', '.join(known)} and timm's models. {error}"
            ) from None
    for name in names:
        if name in FOLDERS:
            count = download(listing(name), to / name, mirror or SOURCE)
            print(
                f"{name}: {to / name}, checked, with {count} new files (Wöber et al. 2021, GPL-3.0)"
            )
        elif name not in known:
            print(f"{name}: {weights_of(name, 'imagenet')}")
        else:
            for network in weights.OF_DEFAULT_MODELS if name == "weights" else [name]:
                print(f"{network}: {weights.locate(network, 'imagenet', download=True)}")


@app.command()
def bench(
    names: Annotated[
        list[str] | None, Argument(metavar="[NAME]...", help="Cases. [default: all]")
    ] = None,
    out: Annotated[Path, Option(help="The output folder.")] = Path("results/runs/bench"),
    compare: Annotated[
        list[Path] | None,
        Option(
            metavar="DIR", help="Flag what is slower than there. Given twice, only compare those."
        ),
    ] = None,
    list_cases: Annotated[bool, Option("--list", help="Print the cases.")] = False,
) -> None:
    """Time each feature beside its baseline, and write the timing report."""
    from plantbench.bench import suite

    if list_cases:
        print(suite.listing())
    elif not suite.run(names or [], out, compare or []):
        raise typer.Exit(1)


@app.command()
def parity(
    data: Annotated[Path | None, Option(help="Also check on this data set's features.")] = None,
    out: Annotated[Path, Option(help="The folder for parity.csv.")] = Path("results/runs/parity"),
    require_r: Annotated[
        bool, Option("--require-r", help="Refuse to use values recorded from R.")
    ] = False,
) -> None:
    """Check plantbench against R, GPy, OpenCV and CuPy."""
    from plantbench.parity.table import run_checks, save, show
    from plantbench.plumbing.outputs import Output

    Output(out, "parity").check("parity.csv")
    checks = run_checks(data, require_r)
    show(checks)
    print(f"Stored: {save(checks, out)}")
    if any(check.verdict == "MISS" for check in checks):
        raise typer.Exit(1)


def _fail(message: object, status: int) -> None:
    print(message, file=sys.stderr)
    sys.exit(status)


def main() -> None:
    if os.name != "posix":
        _fail("plantbench needs Linux or macOS. On Windows, install it inside WSL.", 2)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except InputError as error:
        _fail(f"plantbench: {error}", 2)
    except TasksFailed as error:
        _fail(error, 1)
    except Stopped as stop:
        if stop.requeues:
            if os.environ.get("SLURM_PROCID", "0") != "0":
                return  # under MPI every rank is warned, and the first acts
            from plantbench.engine.clusters.controller import requeue_this_job

            sys.exit(requeue_this_job())
        _fail("Stopped. Finished tasks are kept: the same command resumes.", 128 + stop.number)
    except OSError as error:
        if isinstance(error, PermissionError | NotADirectoryError | FileExistsError):
            _fail(f"plantbench: Can't use {error.filename}: {error.strerror}.", 2)
        if passing_trouble(error):
            _fail(f"The file system has trouble ({error}). Nothing is lost: run this again.", 1)
        if not is_disk_full(error):
            raise
        _fail("The disk is full. Finished tasks are kept: free some space, and run this again.", 1)
