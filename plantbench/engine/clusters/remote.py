"""A worker that reaches the driver over TLS. `python -m` runs one, as SLURM's jobs do."""

import argparse
import asyncio
import logging
import os
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask
import psutil
from distributed import Security

from plantbench.engine.clusters.base import DASK_SETTINGS
from plantbench.engine.worker import NoGPU, TaskWorker
from plantbench.errors import InputError

CONNECT_SECONDS = 60


@contextmanager
def keys_for_this_run(parent: Path) -> Iterator[Path]:
    """A new key and certificate, in a folder that only this user can enter."""
    made = Security.temporary()
    with tempfile.TemporaryDirectory(prefix="keys-", dir=parent) as folder:
        for name, text in (("key.pem", made.tls_worker_key), ("cert.pem", made.tls_worker_cert)):
            Path(folder, name).touch(mode=0o600)
            Path(folder, name).write_text(text)
        yield Path(folder)


def security(keys: Path) -> Security:
    """Each end must show the run's certificate, and hold its key."""
    roles = ("client", "scheduler", "worker")
    files = {
        f"tls_{r}_{part}": str(keys / f"{part}.pem") for r in roles for part in ("key", "cert")
    }
    return Security(require_encryption=True, tls_ca_file=str(keys / "cert.pem"), **files)


def check_interface(interface: str | None) -> None:
    known = sorted(psutil.net_if_addrs())
    if interface is not None and interface not in known:
        raise InputError(f"This node has no interface {interface!r}, only {', '.join(known)}.")


def listen_on(interface: str | None) -> dict[str, Any]:
    """The scheduler's options: a free port on that interface, or else on the host name's."""
    place = {"interface": interface} if interface else {"host": socket.gethostname()}
    return {"protocol": "tls", "port": 0, **place}


def serve(
    address: str, keys: Path, name: str, pool: str, gpu: str | None, interface: str | None
) -> None:
    """Work until the driver is done or gone. Raises NoGPU before taking any task."""

    async def work() -> None:
        worker = TaskWorker(
            address,
            name=name,
            pool=pool,
            gpu=gpu,
            security=security(keys),
            interface=interface,
            protocol="tls",
            death_timeout=CONNECT_SECONDS,
        )
        worker.child()
        async with worker:
            await worker.finished()

    with dask.config.set(DASK_SETTINGS):
        asyncio.run(work())


def main() -> None:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("address")
    for option in ("--keys", "--pool", "--device", "--interface"):
        parser.add_argument(option)
    args, _ = parser.parse_known_args()  # dask-jobqueue adds options for Dask's own worker
    # One GPU, even where the site hands out a whole node's.
    gpu = (
        os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0] if args.device == "gpu" else None
    )
    name = f"{args.pool}-job-{os.environ.get('SLURM_JOB_ID', os.getpid())}"
    logging.getLogger("distributed").setLevel(logging.WARNING)
    try:
        serve(args.address, Path(args.keys), name, args.pool, gpu, args.interface)
    except NoGPU as error:
        sys.exit(str(error))
    except TimeoutError:
        sys.exit(
            f"Couldn't reach the driver at {args.address}. Check the cluster file's interfaces."
        )


if __name__ == "__main__":
    main()
