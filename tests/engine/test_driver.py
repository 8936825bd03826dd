from dataclasses import replace

import psutil
import pytest
from toy_steps import Note, delete, die, network_fit, total, total_backwards

from plantbench.engine import driver
from plantbench.engine.clusters import local
from plantbench.engine.clusters.local import LocalCluster
from plantbench.engine.folder import RunFolder
from plantbench.engine.ledger import Ledger
from plantbench.engine.progress import Progress
from plantbench.engine.run import compute
from plantbench.engine.store import Store
from plantbench.plumbing.devices import gpu_available

NO_NOTE = Note()


@pytest.fixture
def run(tmp_path):
    def run(*tasks):
        folder = RunFolder(tmp_path)
        with folder.locked() as lease:
            ledger = Ledger(tasks, Store(folder.store))
            status = compute(ledger, LocalCluster(print, 1), folder, Progress(), {}, lease)
        run.results = {
            t.name: ledger.store.open(key)
            for t, key in ledger.keys.items()
            if ledger.store.find(key)
        }
        run.causes = {task["name"]: task.get("cause") for task in status["tasks"]}
        return {task["name"]: task["state"] for task in status["tasks"]}

    return run


def chain(parts, note=NO_NOTE, first_step=total):
    first = first_step.task("first")(parts=parts, note=note)
    return total.task("second")(parts=[first.result.sum, 10])


def test_only_what_depends_on_a_change_is_computed_again(run):
    assert run(chain([1, 2])) == {"first": "done", "second": "done"}
    assert run.results["second"]["sum"] == [13]
    assert run(chain([1, 2], Note(place="elsewhere"))) == {"first": "stored", "second": "stored"}
    assert run(chain([2, 1], Note("the same sum"))) == {"first": "done", "second": "stored"}
    assert run(chain([1, 2], Note(), total_backwards)) == {
        "first": "done",
        "second": "stored",
    }
    assert run(chain([1, 3])) == {"first": "done", "second": "done"}


def test_a_dicts_order_is_part_of_the_key(run):
    tasks = [total.task(f"{i}")([1], Note(dict.fromkeys(k))) for i, k in enumerate(["ab", "ba"])]
    run(*tasks)
    assert run.results["0"].key != run.results["1"].key


def test_a_crash_fails_alone_and_a_task_that_is_always_killed_is_given_up(run, monkeypatch):
    monkeypatch.setattr(driver, "MOST_INTERRUPTIONS", 2)
    crash, killed = (die.task(name, 9)(signal_name=name) for name in ("SIGSEGV", "SIGKILL"))
    states = run(total.task("after")(parts=[crash.result.sum]), killed, chain([1]))
    assert states == {
        "SIGSEGV": "failed",
        "after": "blocked",
        "SIGKILL": "failed",
        "first": "done",
        "second": "done",
    }
    assert "died with SIGSEGV" in run.causes["SIGSEGV"]
    assert "stopped 2 times" in run.causes["SIGKILL"]


def test_a_result_lost_during_the_run_is_computed_again(run, tmp_path):
    first = total.task("first")(parts=[5])
    loss = delete.task("loss")(store=str(tmp_path / "store"), after=first.result.sum)
    assert set(run(total.task("last")(parts=[first.result.sum, loss.result.sum])).values()) == {
        "done"
    }
    assert run.results["last"]["sum"] == [5]


@pytest.mark.skipif(gpu_available(), reason="there is a GPU")
def test_a_local_gpu_that_cannot_be_used_fails_its_tasks_alone(run, monkeypatch, capfd):
    monkeypatch.setattr(local, "find_spec", lambda name: True)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    states = run(
        replace(total, pool="gpu").task("on gpu")(parts=[7]), total.task("on cpu")(parts=[8])
    )
    assert states == {"on gpu": "failed", "on cpu": "done"}
    assert "promised a GPU and can't use it" in capfd.readouterr().err


def test_a_local_cluster_opens_no_port():
    before = set(psutil.Process().net_connections())
    with LocalCluster(print, 2) as cluster:
        assert cluster.workers() == {"cpu": 2}
        assert not [
            c for c in set(psutil.Process().net_connections()) - before if c.status == "LISTEN"
        ]


@pytest.mark.cluster
def test_a_workers_memory_stays_flat_over_50_network_fits(run):
    run(*(network_fit.task(str(number), 100 - number)(number=number) for number in range(50)))
    megabytes = [run.results[str(number)]["sum"].item() for number in range(50)]
    print("resident MB:", [round(each) for each in megabytes])
    assert max(megabytes[10:]) < 1.1 * max(megabytes[:10])


def test_a_local_worker_is_not_given_up_after_a_long_sleep():
    with LocalCluster(print, 1) as cluster:

        async def wake():
            for worker in cluster.scheduler.workers.values():
                worker.last_seen -= 3600
            if check := cluster.scheduler.periodic_callbacks.get("worker-ttl"):
                await check.callback()

        cluster.client.sync(wake)
        assert cluster.workers()["cpu"] == 1
