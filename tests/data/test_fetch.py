import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import cli

from plantbench import InputError
from plantbench.data.fetch import download, git_hash, listing

HELLO = "ce013625030ba8dba906f756967f9e9ca394464a"  # git hash-object of "hello\n"


@pytest.fixture
def server(tmp_path):
    (served := tmp_path / "served").mkdir()
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)
    ) as httpd:
        threading.Thread(target=httpd.serve_forever, daemon=True).start()
        yield served, f"http://127.0.0.1:{httpd.server_port}"
        httpd.shutdown()


def test_files_are_fetched_once_and_never_overwritten(server, tmp_path):
    served, url = server
    (served / "a.png").write_bytes(b"hello\n")
    assert [download({"a.png": HELLO}, tmp_path / "to", url) for _ in range(2)] == [1, 0]
    assert (tmp_path / "to/a.png").read_bytes() == b"hello\n"
    (tmp_path / "to/a.png").write_text("edited")
    with pytest.raises(InputError, match="Move it away"):
        download({"a.png": HELLO}, tmp_path / "to", url)
    assert (tmp_path / "to/a.png").read_text() == "edited"


def test_a_wrong_or_missing_file_is_refused_and_not_kept(server, tmp_path):
    served, url = server
    assert "Can't download" in cli("fetch", "beet", "--to", tmp_path, "--mirror", url).stderr
    for path in listing("carrot"):
        (served / path).parent.mkdir(parents=True, exist_ok=True)
        (served / path).write_text("an error page")
    result = cli("fetch", "carrot", "--to", tmp_path, "--mirror", url)
    assert (result.returncode, "hash differs" in result.stderr) == (2, True)
    assert not list((tmp_path / "carrot").iterdir())


def test_the_listing_knows_the_real_annotations(real_data):
    content = (real_data / "carrot/annotation.csv").read_bytes()
    assert listing("carrot")["data/rawImages/carrot/annotation.csv"] == git_hash(content)
    assert len(listing("carrot")) + len(listing("beet")) == 197
