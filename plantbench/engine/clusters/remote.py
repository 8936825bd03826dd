"""A worker that reaches the driver over TLS. `python -m` runs one, as SLURM's jobs do."""

import argparse
import asyncio
import logging
import os
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import dask
import psutil
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from distributed import Security

from plantbench.engine.clusters.base import DASK_SETTINGS
from plantbench.engine.worker import NoGPU, TaskWorker
from plantbench.errors import InputError

CONNECT_SECONDS = 60
AWAIT_DRIVER_SECONDS = 600  # for a job that starts while its driver is being requeued


def _key_and_certificate() -> dict[str, bytes]:
    """Dask's own would be valid from this second on, which a node with a slower clock refuses."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "plantbench")])
    valid = now - timedelta(days=365), now + timedelta(days=365)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
    certificate = builder.not_valid_before(valid[0]).not_valid_after(valid[1]).sign(key, SHA256())
    return {
        "key.pem": key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()),
        "cert.pem": certificate.public_bytes(Encoding.PEM),
    }


@contextmanager
def keys_for_this_run(store: Path) -> Iterator[Path]:
    """A new key and certificate, in a folder that only this user can enter."""
    for stale in store.glob("keys-*/cert.pem"):
        shutil.rmtree(stale.parent)
    with tempfile.TemporaryDirectory(prefix="keys-", dir=store, ignore_cleanup_errors=True) as keys:
        for name, content in _key_and_certificate().items():
            Path(keys, name).touch(mode=0o600)
            Path(keys, name).write_bytes(content)
        yield Path(keys)


def invite(keys: Path, address: str) -> None:
    """Tell the jobs where the driver is."""
    (partial := keys / "address.partial").touch(mode=0o600)
    partial.write_text(address)
    partial.replace(keys / "address")


def _await_invitation(store: Path) -> tuple[str, Path]:
    """The driver's address, and the folder of its keys."""
    if not store.is_dir():
        sys.exit(f"This node doesn't see {store}.")
    deadline = time.monotonic() + AWAIT_DRIVER_SECONDS
    while time.monotonic() < deadline:
        with suppress(OSError):
            for file in store.glob("keys-*/address"):
                return file.read_text(), file.parent
        time.sleep(1)
    sys.exit(f"No driver came to {store.parent} within {AWAIT_DRIVER_SECONDS} seconds.")


def worker_name(pool: str, job: str) -> str:
    return f"{pool}-job-{job}"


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
    parser.add_argument("store", type=Path)
    for option in ("--pool", "--device", "--interface"):
        parser.add_argument(option)
    args = parser.parse_args()
    # One GPU, even where the site hands out a whole node's.
    gpu = (
        os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0] if args.device == "gpu" else None
    )
    name = worker_name(args.pool, os.environ["SLURM_JOB_ID"])
    logging.getLogger("distributed").setLevel(logging.WARNING)
    while True:
        address, keys = _await_invitation(args.store)
        try:
            return serve(address, keys, name, args.pool, gpu, args.interface)
        except NoGPU as error:
            sys.exit(str(error))
        except (TimeoutError, FileNotFoundError):
            if keys.exists():  # and else a killed driver's successor has come
                sys.exit(
                    f"Couldn't reach the driver at {address}. If it is running, check the cluster "
                    "file's interfaces."
                )


if __name__ == "__main__":
    main()
