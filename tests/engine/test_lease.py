"""One driver in a folder, where the kernel's locks are local to a node or missing altogether."""

import errno
import fcntl
import signal
import subprocess
import sys

import pytest

from plantbench import InputError
from plantbench.engine import lease
from plantbench.engine.folder import RunFolder

DURATION = 2.0
ON_ANOTHER_NODE = f"""
import pathlib, socket, sys, time
socket.gethostname = lambda: "another-node"
from plantbench.engine import folder, lease
lease.HEARTBEAT, lease.DURATION = 0.2, {DURATION}
run = folder.RunFolder(pathlib.Path(sys.argv[1]))
with run.locked() as held:
    print("held", flush=True)
    while True:
        run.keep(held)
        time.sleep(0.1)
"""


@pytest.fixture(params=["GPFS", "Lustre"])
def other(request, tmp_path, monkeypatch):
    def flock(*_):
        if request.param == "Lustre":
            raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(lease, "HEARTBEAT", 0.2)
    monkeypatch.setattr(lease, "DURATION", DURATION)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    process = subprocess.Popen([sys.executable, "-c", ON_ANOTHER_NODE, tmp_path], **pipes)
    assert process.stdout.readline() == "held\n"
    assert "another-node" in (tmp_path / "store/driver").read_text()
    yield process
    process.kill()


def test_a_driver_on_another_node_is_seen_and_its_death_is_waited_out(other, tmp_path, capsys):
    folder = RunFolder(tmp_path)
    assert folder.in_use()
    with pytest.raises(InputError, match="Another plantbench is running"), folder.locked():
        pass
    other.kill()
    other.wait()
    assert not folder.in_use()
    with folder.locked():
        assert folder.in_use()
    assert "may have been killed" in capsys.readouterr().err
    assert not folder.in_use()


def test_a_driver_that_was_paused_gives_way_to_its_successor(other, tmp_path):
    other.send_signal(signal.SIGSTOP)
    with (folder := RunFolder(tmp_path)).locked() as held:
        other.send_signal(signal.SIGCONT)
        assert "Superseded" in other.communicate(timeout=30)[1]
        folder.keep(held)
        assert folder.in_use()
