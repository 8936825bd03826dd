"""The product as users start it, on a real SLURM and a real MPI, through each fault."""

import contextlib
import shutil
import signal
import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest
import xarray as xr
from distributed import Client, Security
from support import (
    ALL_MODELS,
    PIXEL_MODELS,
    ROOT,
    Faults,
    cli,
    command,
    need,
    set_options,
    stored_files,
    tasks_of,
    wait_for,
)

from plantbench.data.synthetic import write_field
from plantbench.engine.clusters.remote import security
from plantbench.engine.store import Store
from plantbench.plumbing.devices import gpu_available

pytestmark = pytest.mark.cluster
SMALL = PIXEL_MODELS | {"protocols": ["strict"]}
A_FIT = "gplvm/repeat0/fold0/features"


def slurm(*arguments, **options):
    return subprocess.check_output(list(map(str, arguments)), text=True, **options).strip()


def local_run(field, out, settings):
    result = cli(
        "run",
        ROOT / "jobs/full_sweep.toml",
        "--quick",
        "--data",
        field,
        "--out",
        out,
        *set_options(settings),
    )
    assert result.returncode == 0, result.stderr
    return products(out)


def products(out):
    return [(out / name).read_text() for name in ("metrics.csv", "predictions.csv")]


def workers_of(out):
    return set(xr.open_zarr(out / "results.zarr", group="_tasks").worker.values.tolist())


@pytest.fixture(scope="module")
def expected(field, tmp_path_factory):
    return local_run(field, tmp_path_factory.mktemp("local"), SMALL)


class Sweep:
    """slurm/full_sweep.sh, with one output folder and a cluster file of its own."""

    def __init__(self, field, folder):
        self.field, self.settings = field, SMALL
        self.out = folder / "the $out; folder"
        self.faults = Faults(folder / "faults")
        self.finished_before, self.script = {}, ["slurm/full_sweep.sh"]
        self.log, self.cluster = folder / "driver.log", folder / "cluster.toml"
        shutil.copy(ROOT / "slurm/local.toml", self.cluster)
        self.edit("checkpoint_seconds = 20", "checkpoint_seconds = 0.01")

    def edit(self, old, new):
        text = self.cluster.read_text()
        assert old in text
        self.cluster.write_text(text.replace(old, new, 1))

    def submit(self):
        arguments = ["--cluster", self.cluster, "--quick", "--data", self.field, "--out", self.out]
        sbatch = ["sbatch", "--parsable", "--output", self.log, *self.script]
        return slurm(
            *sbatch, *arguments, *set_options(self.settings), cwd=ROOT, env=self.faults.env
        )

    def hold(self, fault="hold mid-fit"):
        """Start, and wait until a task is held. Returns the driver's job and that worker's."""
        self.faults.arm(fault, A_FIT)
        driver = self.submit()
        worker = self.faults.held().rpartition("-")[2]
        self.finished_before = stored_files(self.out)
        assert self.finished_before
        return driver, worker

    def exit_status(self, job):
        wait_for(lambda: job not in slurm("squeue", "-h", "-o", "%i").split(), 400)
        code, signal_number = (
            slurm("scontrol", "show", "job", job).split("ExitCode=")[1].split()[0].split(":")
        )
        return int(code) or -int(signal_number)

    def worker_jobs(self):
        rows = [line.split(" ", 1) for line in slurm("squeue", "-h", "-o", "%i %j").splitlines()]
        ours = [number for number, name in rows if name.startswith("plantbench-")]
        return [
            number
            for number in ours
            if f"{self.out}/logs" in slurm("scontrol", "show", "job", number)
        ]

    def ends_well(self, job, expected):
        assert self.exit_status(job) == 0, self.log.read_text()
        assert products(self.out) == expected
        assert self.finished_before.items() <= stored_files(self.out).items()
        wait_for(lambda: not self.worker_jobs(), 30)
        assert not list(self.out.glob("store/keys-*")) + list(self.out.glob("store/**/*.partial"))

    def resumed_the_fit(self):
        key = tasks_of(self.out)[f"field/protocols/strict/{A_FIT}"]["key"]
        return Store(self.out / "store").open(key).provenance["resumed"]

    def processes(self, marker):
        found = psutil.process_iter(["cmdline"])
        return [
            p
            for p in found
            if marker in (line := p.info["cmdline"] or []) and str(self.out) in " ".join(line)
        ]


@pytest.fixture
def sweep(field, tmp_path):
    running = (
        shutil.which("sinfo") and subprocess.run(["sinfo"], capture_output=True).returncode == 0
    )
    need(running, "no SLURM is running")
    sweep = Sweep(field, tmp_path)
    yield sweep
    for driver in sweep.processes("run"):
        driver.terminate()


def test_slurm_gives_a_local_runs_transfers_and_remedies(sweep, tmp_path):
    other = write_field(tmp_path / "other", plots=3, seed=1)
    transfers = {"test": str(other), "hold_out": "group", "remedy": "pca"}
    sweep.settings = SMALL | {"models": ["pca"]} | transfers
    local = local_run(sweep.field, tmp_path / "local", sweep.settings)
    assert all(f"pca_remedied,{name}," in local[0] for name in ("test_other", "hold_out_group"))
    sweep.ends_well(sweep.submit(), local)


def test_slurm_gives_a_local_runs_results_with_several_backends(sweep, tmp_path):
    need(find_spec("torch"), "`make torch` hasn't been run")
    sweep.settings = SMALL | {"models": ["pca", "in_keras", "in_torch"], "training.epochs": 2}
    for name, module in {"in_keras": "tiny_models", "in_torch": "torch_models"}.items():
        table = {"factory": f"{module}:classifier", "size": 16, "folder": str(ROOT / "tests")}
        sweep.settings |= {f"model.{name}.{key}": value for key, value in table.items()}
    local = local_run(sweep.field, tmp_path / "local", sweep.settings)
    assert "in_torch,strict," in local[0]
    sweep.ends_well(sweep.submit(), local)


def test_slurm_and_mpi_give_a_local_runs_results_with_every_model_and_r(sweep, live_r, tmp_path):
    local = local_run(sweep.field, tmp_path / "local", ALL_MODELS)
    options = ["--quick", "--data", sweep.field, *set_options(ALL_MODELS)]
    for name, script in {
        "slurm": ["slurm/full_sweep.sh", "--cluster", "slurm/local.toml"],
        "mpi": ["--nodes=1", "--ntasks-per-node=3", "slurm/full_sweep_mpi.sh"],
    }.items():
        slurm(
            "sbatch",
            "--wait",
            "--output",
            sweep.log,
            *script,
            *options,
            "--out",
            tmp_path / name,
            cwd=ROOT,
        )
        assert products(tmp_path / name) == local
        assert len(workers_of(tmp_path / name)) >= 2
    tasks = xr.open_zarr(tmp_path / "slurm/results.zarr", group="_tasks")
    pools = {
        (step, worker[:3])
        for step, worker in zip(tasks.step.values, tasks.worker.values, strict=True)
    }
    assert {("svm", "cpu"), ("network", "gpu")} <= pools
    assert not {("svm", "gpu"), ("network", "cpu")} & pools


@pytest.mark.parametrize("which", ["one", "every"])
def test_cancelled_workers_are_replaced(sweep, expected, which):
    driver, worker = sweep.hold()
    slurm("scancel", *([worker] if which == "one" else sweep.worker_jobs()))
    sweep.ends_well(driver, expected)
    assert sweep.resumed_the_fit()


def test_a_fit_outlasts_its_workers_walltime_and_idle_jobs_are_given_back(sweep, expected):
    sweep.edit('walltime = "01:00:00"', 'walltime = "00:01:00"')
    sweep.edit("idle_seconds = 20", "idle_seconds = 5")
    driver, worker = sweep.hold()
    wait_for(lambda: sweep.worker_jobs() == [worker], 50)
    status = cli("status", sweep.out).stdout
    assert status.startswith("Running")
    assert f"{A_FIT} is running" in status
    sweep.ends_well(driver, expected)
    assert "JobState=TIMEOUT" in slurm("scontrol", "show", "job", worker)
    assert sweep.resumed_the_fit()


def test_the_driver_is_killed_in_mid_write(sweep, expected):
    driver, _ = sweep.hold("hold mid-write")
    assert list(sweep.out.glob("store/**/*.partial"))
    sweep.processes("run")[0].send_signal(signal.SIGKILL)
    assert sweep.exit_status(driver) != 0
    wait_for(lambda: not sweep.worker_jobs(), 90)  # orphans end by themselves
    assert cli("status", sweep.out).stdout.startswith("Not running")
    sweep.ends_well(sweep.submit(), expected)


@pytest.mark.parametrize("mpi", [False, True])
def test_the_driver_requeues_itself_when_warned_of_its_walltime(sweep, expected, mpi):
    if mpi:
        sweep.script, sweep.cluster = ["--ntasks-per-node=2", "slurm/full_sweep_mpi.sh"], "mpi"
    driver, _ = sweep.hold("hold mid-write" if mpi else "hold mid-fit")
    slurm("scancel", *([] if mpi else ["--batch"]), "--signal=USR1", driver)  # as each script asks
    wait_for(lambda: "Restarts=1" in slurm("scontrol", "show", "job", driver))
    sweep.ends_well(driver, expected)
    assert mpi or sweep.resumed_the_fit()


def test_a_full_disk(sweep, expected):
    sweep.out.mkdir()
    mounted = (
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", sweep.out]).returncode
        == 0
    )
    need(mounted, "only root can mount a small disk")
    try:
        driver, _ = sweep.hold()
        with pytest.raises(OSError, match="No space"):
            (sweep.out / "ballast").write_bytes(bytes(41 * 2**20))
        sweep.faults.release()
        assert sweep.exit_status(driver) == 1
        assert "The disk is full" in sweep.log.read_text()
        assert "Traceback" not in sweep.log.read_text()
        (sweep.out / "ballast").unlink()
        sweep.ends_well(sweep.submit(), expected)
    finally:
        subprocess.run(["umount", "--lazy", sweep.out])


def test_a_second_driver_is_turned_away_and_only_the_runs_key_opens_its_ports(sweep, expected):
    driver, _ = sweep.hold()
    assert sweep.exit_status(sweep.submit()) == 2
    assert "Another plantbench is running" in sweep.log.read_text()

    (keys,) = sweep.out.glob("store/keys-*")
    assert all(path.stat().st_mode & 0o077 == 0 for path in (keys, *keys.iterdir()))
    ours = sweep.processes("run") + sweep.processes("plantbench.engine.clusters.remote")
    ports = [[c.laddr for c in p.net_connections() if c.status == "LISTEN"] for p in ours]
    assert len(ports) >= 2
    assert all(len(listening) <= 1 for listening in ports)  # Dask's own, and none for HTTP
    for host, port in (address for listening in ports for address in listening):
        assert host == "127.0.0.1"
        with socket.create_connection((host, port), timeout=5) as plain:
            plain.sendall(b"GET /health HTTP/1.0\r\n\r\n")
            with contextlib.suppress(ConnectionResetError):
                assert b"HTTP" not in plain.recv(100)
    scheduler = "tls://{}:{}".format(*ports[0][0])
    with Client(scheduler, security=security(keys), timeout=20) as client:
        assert client.scheduler_info()["workers"]
    # A client that trusts the run's certificate, but has a key of its own.
    stranger = Security.temporary()
    stranger.tls_ca_file = str(keys / "cert.pem")
    with pytest.raises(OSError):
        Client(scheduler, security=stranger, timeout=2)

    sweep.faults.release()
    sweep.ends_well(driver, expected)


def test_tasks_that_raise_and_segfault_fail_alone(sweep, expected):
    sweep.faults.arm("raise", "pca/repeat0/fold0/features")
    sweep.faults.arm("segfault", A_FIT)
    assert sweep.exit_status(sweep.submit()) == 1
    log, report = sweep.log.read_text(), (sweep.out / "report.html").read_text()
    for text in (log, report):
        assert "pca/repeat0/fold0/features failed: RuntimeError: a planted fault" in text
        assert f"{A_FIT} failed: the process died with SIGSEGV" in text
    logs = "".join(
        Path(line[7:]).read_text() for line in log.splitlines() if line.startswith("  Log: ")
    )
    assert "Segmentation fault" in logs
    assert "a planted fault" in logs
    assert "This report is partial" in report
    assert "strict/gplvm/evaluation" in report
    assert {
        task["name"] for task in tasks_of(sweep.out).values() if task["state"] == "waiting"
    } == set()
    assert "field,majority,strict" in products(sweep.out)[0]
    sweep.finished_before = stored_files(sweep.out)
    sweep.ends_well(sweep.submit(), expected)


@pytest.mark.skipif(gpu_available(), reason="there is a GPU")
def test_a_worker_that_cannot_use_its_gpu_says_so_and_stops(sweep):
    sweep.edit('device = "cpu"\n', "")
    assert sweep.exit_status(sweep.submit()) == 1
    assert "promised a GPU and can't use it" in sweep.log.read_text()
    metrics = products(sweep.out)[0]
    assert "field,pca," in metrics
    assert "field,gplvm," not in metrics


def test_a_job_that_slurm_refuses_is_bad_input(sweep):
    sweep.edit("[gpu]", '[gpu]\npartition = "nowhere"')
    assert sweep.exit_status(sweep.submit()) == 2
    assert "SLURM refuses the cluster file's [gpu] jobs" in sweep.log.read_text()


def test_separate_copies_of_rank_0_are_detected(sweep):
    run = command("run", "demo", "--cluster", "mpi", "--out", sweep.out)
    result = subprocess.run(["srun", "-n", "2", *run], capture_output=True, text=True, timeout=120)
    assert result.returncode == 2
    assert "2 separate copies of rank 0" in result.stderr
    assert not sweep.out.exists()


def test_under_mpi_a_segfault_fails_alone_and_bad_input_ends_every_rank(field, expected, tmp_path):
    launcher = Path(sys.executable).with_name("mpiexec.gforker")
    need(launcher.exists(), "no MPI: make mpi")
    faults, out = Faults(tmp_path / "faults"), tmp_path / "out"

    def launch(settings):
        run = command(
            "run",
            "factors",
            "--cluster",
            "mpi",
            "--data",
            field,
            "--out",
            out,
            *set_options(settings),
        )
        return subprocess.run([launcher, "-n", "3", *run], env=faults.env, timeout=200).returncode

    assert launch({"cv.fodls": 3}) == 2
    faults.arm("segfault", A_FIT)
    assert launch(SMALL) == 1
    assert "field,pca," in products(out)[0]
    assert launch(SMALL) == 0
    assert products(out) == expected
