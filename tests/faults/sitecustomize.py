"""Faults for the tests to strike with, so that the product needs no hook for them."""

import ctypes
import os
import sys
import time
from pathlib import Path


def install(folder):
    from plantbench.engine import execute

    current = {}

    def strikes(fault):
        try:
            armed = (folder / fault).read_text() in current["name"]
            return armed and (folder / fault).unlink() is None
        except FileNotFoundError:
            return False

    def hold():
        (folder / "held").write_text(current["worker"])
        while (folder / "held").exists():
            time.sleep(0.1)

    def before(owner, name, action):
        original = getattr(owner, name)
        setattr(owner, name, lambda *args: (action(*args), original(*args))[1])

    def at_start(*_):
        if strikes("raise"):
            raise RuntimeError("a planted fault")
        if strikes("segfault"):
            ctypes.string_at(0)

    def mid_fit(checkpoint, _):
        if checkpoint._store.path(checkpoint._key).exists() and strikes("hold mid-fit"):
            hold()

    before(
        execute, "execute", lambda order, _, worker: current.update(name=order.name, worker=worker)
    )
    before(execute, "load_step", at_start)
    before(execute.StoredCheckpoint, "offer", mid_fit)
    before(os, "fsync", lambda _: strikes("hold mid-write") and hold())


if "plantbench.plumbing.child" in sys.orig_argv and "R_HOME" not in os.environ:
    install(Path(os.environ["FAULTS"]))
