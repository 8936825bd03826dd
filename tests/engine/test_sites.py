"""Clusters as they really are. Each trouble is caused on a real SLURM, and must be waited out."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import private_slurm
import pytest
import xarray as xr
from support import ROOT, Faults, cli, command, need, set_options, wait_for

pytestmark = pytest.mark.cluster
QUICK = {
    "models": ["majority"],
    "protocols": ["strict"],
    "cv.repeats": 1,
    "cv.folds": 2,
    "check_data": False,
}
A_TASK = "majority/repeat0/fold0"


@pytest.fixture(scope="session")
def started():
    need(private_slurm.can_run(), f"needs root and {', '.join(private_slurm.PROGRAMS)}")
    slurm = private_slurm.PrivateSlurm()
    try:
        slurm.start()
        yield slurm
    finally:
        slurm.stop()


@pytest.fixture
def slurm(started):
    yield started
    started.reset()


@pytest.fixture(scope="session")
def expected(field, tmp_path_factory):
    out = tmp_path_factory.mktemp("local")
    assert cli("run", "factors", "--data", field, "--out", out, *set_options(QUICK)).returncode == 0
    return (out / "predictions.csv").read_text()


class Run:
    def __init__(self, slurm, field, folder, expected):
        self.slurm, self.expected, self.process = slurm, expected, None
        self.out, self.log, self.cluster = folder / "out", folder / "log", folder / "cluster.toml"
        self.faults = Faults(folder / "faults")
        self.env = self.faults.env | {"SLURM_CONF": slurm.env["SLURM_CONF"]}
        self.options = ["--data", field, "--out", self.out, "--cluster", self.cluster]
        self.options += set_options(QUICK)

    def configure(self, **pool):
        lines = ['driver_interface = "cable"', "poll_seconds = 0.5", "[cpu]"]
        lines += [f"{k} = {json.dumps(v)}" for k, v in ({"max_jobs": 1} | pool).items()]
        self.cluster.write_text("\n".join(lines))

    def start(self, *more, **pool):
        self.configure(**pool)
        with self.log.open("w") as log:
            run = self.slurm.inside(*command("run", "factors", *self.options, *more))
            self.process = subprocess.Popen(run, env=self.env, stdout=log, stderr=log)

    def hold(self, **pool):
        """Start, and return the job whose worker is held in a task."""
        self.faults.arm("hold mid-write", A_TASK)
        self.start(**pool)
        return self.faults.held().rpartition("-")[2]

    def shows(self, reason):
        """In `status`, while the driver goes on."""
        status = self.out / "store/status.json"
        wait_for(lambda: status.exists() and reason in status.read_text(), 90)
        said = cli("status", self.out).stdout
        assert said.startswith("Running"), self.log.read_text()

    def ends_well(self):
        if self.process:
            assert self.process.wait(200) == 0, self.log.read_text()
        assert (self.out / "predictions.csv").read_text() == self.expected
        wait_for(lambda: not (self.slurm.workers() or self.slurm.workers("away")), 40)

    def jobs_that_worked(self):
        workers = xr.open_zarr(self.out / "results.zarr", group="_tasks").worker.values.tolist()
        return {name.rpartition("-")[2] for name in workers}

    def nodes(self):
        return {
            self.slurm("squeue", "-ht", "all", "-j", j, "-o", "%N") for j in self.jobs_that_worked()
        }


@pytest.fixture
def run(slurm, field, tmp_path, expected):
    yield (run := Run(slurm, field, tmp_path, expected))
    if run.process:
        run.process.kill()


def fill_the_limit(slurm, limit):
    slurm("sacctmgr", "-i", "modify", "user", "root", "set", f"MaxSubmitJobs={limit}")
    while slurm("sbatch", "--hold", "--job-name=other", "--wrap=true", check=False):
        assert len(slurm.jobs()) < 50


def test_a_submit_limit_that_other_jobs_fill(slurm, run):
    fill_the_limit(slurm, 2)
    run.start(max_jobs=3)
    run.shows("AssocMaxSubmitJobLimit")
    with pytest.raises(subprocess.TimeoutExpired):
        run.process.wait(20)  # through more refusals than a pool's failures may be
    slurm("scancel", "--name=other")
    run.ends_well()


def test_a_limit_that_no_waiting_lifts_is_bad_input(slurm, run):
    slurm("sacctmgr", "-i", "add", "qos", "short", "MaxWall=1", "Flags=DenyOnLimit")
    slurm("sacctmgr", "-i", "modify", "user", "root", "set", "qos+=short")
    wait_for(lambda: "short" in slurm("scontrol", "show", "assoc_mgr", "flags=qos"))
    run.start(directives=["--qos=short"])
    assert run.process.wait(60) == 2
    assert "QOSMaxWallDurationPerJobLimit" in run.log.read_text()


def test_a_controller_that_stops_answering_at_the_start_and_later(slurm, run):
    controller = slurm.daemons["home"]
    controller.send_signal(signal.SIGSTOP)
    run.faults.arm("hold mid-write", A_TASK)
    run.start()
    run.shows("squeue fails")
    controller.send_signal(signal.SIGCONT)
    job = run.faults.held().rpartition("-")[2]
    controller.send_signal(signal.SIGSTOP)
    run.shows("squeue fails")
    controller.send_signal(signal.SIGCONT)
    run.faults.release()
    run.ends_well()
    assert run.jobs_that_worked() == {job}


def test_an_sbatch_that_times_out_though_it_submitted(slurm, run, tmp_path):
    """A stand-in gives the answer, since a real controller can't be stopped at that moment."""
    (wrapper := tmp_path / "sbatch").write_text(
        f'#!/bin/bash\n[[ $1 == --parsable ]] || exec /usr/bin/sbatch "$@"\n'
        f'/usr/bin/sbatch "$@" >>{tmp_path}/submitted\n'
        "echo 'Batch job submission failed: Socket timed out on send/recv operation' >&2; exit 1\n"
    )
    wrapper.chmod(0o755)
    run.env["PATH"] = f"{tmp_path}:{run.env['PATH']}"
    run.start()
    run.ends_well()
    assert run.jobs_that_worked() == set((tmp_path / "submitted").read_text().split())


def test_a_bad_node_is_avoided_and_workers_in_another_network_do_the_work(slurm, run):
    """n1 takes jobs first, and kills each. n2 is busy meanwhile, and has a namespace of its own."""
    slurm(
        "sbatch",
        "--job-name=other",
        "--nodelist=n2",
        "--exclusive",
        "-o/dev/null",
        "--wrap=sleep 300",
    )
    setup = [
        '[ "$SLURMD_NODENAME" != n1 ] || { echo no mounts here; exit 1; }',
        "readlink /proc/self/ns/net",
    ]
    run.start(max_jobs=8, cores=4, setup=setup)
    run.shows("on n1 brought no worker: no mounts here")
    run.shows("pending (Resources)")
    slurm("scancel", "--name=other")
    run.ends_well()
    assert run.nodes() == {"n2"}
    log = (run.out / f"logs/cpu-job-{min(run.jobs_that_worked())}.log").read_text()
    assert log.startswith("net:[")
    assert not log.startswith(slurm("readlink", "/proc/self/ns/net"))


def test_a_node_that_has_lost_the_datas_mount(slurm, run, field, tmp_path):
    (blind := tmp_path / "blind").write_text(f'mount -t tmpfs none {field}; exec bash "$1" again')
    hide = f'[ "$SLURMD_NODENAME$1" != n1 ] || exec unshare --mount bash {blind} "$0"'
    run.start(setup=[hide])
    run.ends_well()
    assert "n1 is avoided for now, since on that node InputError: Can't read" in run.log.read_text()


def test_nodes_that_are_drained_are_waited_for_and_ones_that_do_not_exist_are_not(slurm, run):
    slurm("scontrol", "update", "NodeName=n1,n2", "State=DRAIN", "Reason=test")
    run.start(memory="500G")
    assert run.process.wait(60) == 2
    run.start()
    run.shows("cpu job(s) pending (")
    slurm("scontrol", "update", "NodeName=n1,n2", "State=RESUME")
    run.ends_well()


def test_the_only_node_fails_four_jobs_in_a_row(slurm, run, tmp_path):
    count = f"echo >>{tmp_path}/starts; [ $(wc -l <{tmp_path}/starts) -gt 4 ]"
    run.start(partition="drivers", setup=[count])
    run.ends_well()
    assert run.log.read_text().count("A cpu job on n1 brought no worker: It left no output.\n") >= 4


def test_a_profiles_variables_change_nothing(slurm, run):
    run.env |= {f"{each}_PARTITION": "nowhere" for each in ("SBATCH", "SQUEUE", "SCANCEL")}
    run.env |= {"SBATCH_TIMELIMIT": "1", "SBATCH_JOB_NAME": "mine", "SQUEUE_STATES": "PD"}
    run.env |= {"SBATCH_ACCOUNT": "root", "SBATCH_EXPORT": "NONE", "SCANCEL_STATE": "SUSPENDED"}
    run.start("--dry-run", walltime="02:00:00")
    assert run.process.wait(60) == 0
    promised = [line for line in run.log.read_text().splitlines() if line.startswith("#SBATCH")]
    job = run.hold(walltime="02:00:00")
    assert set(promised) <= set(slurm("scontrol", "write", "batch_script", job, "-").splitlines())
    assert slurm("squeue", "-hj", job, "-o", "%l %P %a") == "2:00:00 work root"
    run.faults.release()
    run.ends_well()
    assert "brought no worker" not in run.log.read_text()


@pytest.mark.parametrize("directive", ["--clusters=away", "-M away"])
def test_jobs_on_another_cluster_are_followed_and_given_back(slurm, run, directive):
    job = run.hold(directives=[directive])
    assert (slurm.workers(), slurm.workers("away")) == ({}, {job: "RUNNING"})
    run.faults.release()
    run.ends_well()
    assert "brought no worker" not in run.log.read_text()


def test_a_job_that_a_federations_sibling_runs(slurm, run):
    slurm("sacctmgr", "-i", "add", "federation", "both", "clusters=home,away")
    try:
        wait_for(lambda: "Yes/Yes" in slurm("scontrol", "show", "federation"), 60)
        slurm("scontrol", "update", "NodeName=n1,n2", "State=DRAIN", "Reason=test")
        job = run.hold()
        run.shows("revoked")
        assert slurm.workers() == {job: "REVOKED"}
        run.faults.release()
        run.ends_well()
        assert run.jobs_that_worked() == {job}
    finally:
        slurm("sacctmgr", "-i", "delete", "federation", "both")


def test_jobs_that_are_stopped_or_requeued_and_held_are_followed(slurm, run):
    job = run.hold(directives=["--requeue"])
    slurm("scancel", "--signal=STOP", job)
    run.shows("stopped")
    slurm("scancel", "--signal=CONT", job)
    slurm("scontrol", "requeuehold", job)
    run.shows("held")
    assert list(slurm.workers()) == [job]
    slurm("scontrol", "release", job)
    run.ends_well()
    assert run.jobs_that_worked() == {job}


def test_queued_jobs_keep_their_places_when_the_driver_is_requeued_at_the_limit(slurm, run):
    slurm("scontrol", "update", "PartitionName=work", "State=DOWN")
    run.configure()
    sbatch = "sbatch", "--parsable", "-p", "drivers", "-o", run.log, "slurm/full_sweep.sh"
    driver = slurm(*sbatch, *run.options, cwd=ROOT)
    run.shows("PartitionDown")
    (queued,) = slurm.workers()
    fill_the_limit(slurm, 3)
    slurm("scancel", "--batch", "--signal=USR1", driver)
    wait_for(lambda: "Restarts=1" in slurm("scontrol", "show", "job", driver))
    slurm("scontrol", "update", "PartitionName=work", "State=UP")  # it starts before the driver
    wait_for(lambda: "JobState=COMPLETED" in slurm("scontrol", "show", "job", driver))
    run.ends_well()
    assert run.jobs_that_worked() == {queued}


@pytest.mark.parametrize("offset", [-300, 7200])
def test_a_node_whose_clock_is_off(run, offset):
    need(library := next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None), "faketime")
    clock = f"export LD_PRELOAD={library} FAKETIME={offset:+} FAKETIME_DONT_FAKE_MONOTONIC=1"
    run.start(setup=[clock, "export NO_FAKE_STAT=1", "date +%s"], directives=["--nodelist=n2"])
    run.ends_well()
    assert "brought no worker" not in run.log.read_text()
    (log,) = run.out.glob("logs/cpu-job-*")
    assert int(log.read_text().split()[0]) - time.time() == pytest.approx(offset, abs=200)


def test_the_real_cupy_loads_where_no_home_can_be_written(run):
    need((cupy := Path(sys.prefix, "cupy")).is_dir(), "no CuPy beside the environment: make cupy")
    homeless = f"export HOME=/proc/nowhere PYTHONPATH={cupy}"
    fails = f"! {sys.executable} -c 'import cupy' 2>/dev/null || exit 1"
    works = f"{sys.executable} -c 'import plantbench, cupy, plantbench.explain.saliency_cpu'"
    run.start(setup=[homeless, fails, works])
    run.ends_well()
    assert "brought no worker" not in run.log.read_text()
