"""What a cluster's nodes may lack: a home to write to, a new GPU, a compiler that fits."""

import os
import subprocess
import sys
import tomllib

from packaging.requirements import Requirement
from support import ROOT

from plantbench.engine.clusters.controller import Listed


def test_without_a_home_caches_go_to_a_private_folder_that_is_removed():
    program = (
        "import os, plantbench; folder = os.path.dirname(os.environ['CUPY_CACHE_DIR']); "
        "print(folder, oct(os.stat(folder).st_mode)[-3:], os.environ['NUMBA_CACHE_DIR'])"
    )
    env = {"HOME": "/proc/nowhere", "NUMBA_CACHE_DIR": "mine"}
    folder, *rest = subprocess.check_output([sys.executable, "-c", program], env=env).split()
    assert (rest, os.access(folder, os.F_OK)) == ([b"700", b"mine"], False)


def test_the_gpu_extra_has_a_cudnn_for_the_v100_that_tensorflow_accepts():
    from importlib.metadata import requires

    ours = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    wanted = map(Requirement, [*ours["gpu"], *requires("tensorflow")])
    own, tensorflows = (each.specifier for each in wanted if each.name == "nvidia-cudnn-cu12")
    assert "9.10.2.21" in own & tensorflows
    assert "9.11.0.98" not in own


def test_a_workers_proof_compiles_with_xla(tmp_path):
    env = os.environ | {"XLA_FLAGS": f"--xla_dump_to={tmp_path}"}
    program = "from plantbench.plumbing.devices import prove_keras; prove_keras()"
    subprocess.run([sys.executable, "-c", program], env=env, check=True)
    assert any("convolution" in file.read_text() for file in tmp_path.glob("*.txt"))


def test_only_a_state_that_is_known_as_an_end_ends_a_job():
    """SIGNALING lasts too short a time to be caught on a real SLURM."""
    states = ["SIGNALING", "STAGE_OUT", "RESIZING", "ONE_OF_NEXT_YEAR", "NODE_FAIL", "TIMEOUT"]
    assert [Listed("1", s, "", "", "").has_ended for s in states] == [False] * 4 + [True] * 2
