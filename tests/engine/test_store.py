import zipfile

import numpy as np
import pytest
import xarray as xr
import zarr

from plantbench.engine import store as store_module
from plantbench.engine.store import Damaged, Store

OUTPUT = {
    "x": ("row column", np.random.default_rng(0).normal(size=(30, 4))),
    "names": ("row", [f"é{i}" for i in range(30)]),
    "flags": ("row", np.zeros(30, bool)),
    "size": {"n": 3},
    "nothing": None,
}


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path)
    store.save("key", OUTPUT, {})
    return store


def read_all(store):
    return {name: np.asarray(value).tolist() for name, value in store.open("key").items()}


def test_a_result_comes_back_whole_and_opens_in_xarray(store):
    expected = {
        k: np.asarray(v[1] if isinstance(v, tuple) else v).tolist() for k, v in OUTPUT.items()
    }
    assert read_all(store) == expected
    opened = xr.open_zarr(zarr.storage.ZipStore(store.path("key")), consolidated=False)
    assert opened.x.dims == ("row", "column")


def test_no_flipped_byte_or_truncation_is_ever_read_as_data(store):
    whole, expected = store.path("key").read_bytes(), read_all(store)
    for at in range(0, len(whole), 37):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :]):
            store.path("key").write_bytes(damaged)
            try:
                assert read_all(store) == expected  # the byte was a date, or the like
            except Damaged:
                assert store.find("key") is None


def test_a_lost_chunk_is_not_read_as_zeros(store):
    with zipfile.ZipFile(store.path("key")) as archive:
        members = {name: archive.read(name) for name in archive.namelist() if "x/c/" not in name}
    with zipfile.ZipFile(store.path("key"), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    assert store.find("key") is None
    with pytest.raises(Damaged):
        store.open("key")["x"]


def test_a_large_file_that_was_touched_is_checked_in_full(store, monkeypatch):
    monkeypatch.setattr(store_module, "ALWAYS_CHECKED", 0)
    content = bytearray(store.path("key").read_bytes())
    content[content.index(b"x/c/0/0") + 50] ^= 1
    store.path("key").write_bytes(content)
    assert store.find("key") is None
