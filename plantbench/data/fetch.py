"""Downloading the first paper's field images, checked against their git hashes.

They are the authors' (Wöber et al. 2021, GPL-3.0), and not part of plantbench.
"""

import csv
import hashlib
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path, PurePosixPath

from plantbench.errors import InputError

SOURCE = (
    "https://raw.githubusercontent.com/TW-Robotics/Plant_Unsupervised/"
    "df0efb52cea905a9eb914f36b93c84cc2bfa90f9"
)
FOLDERS = {"carrot": "carrot", "beet": "ruebe"}


def git_hash(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def listing(crop: str) -> dict[str, str]:
    """Each file's path in the authors' repository, and its hash."""
    with files(__package__).joinpath("field-images-git-blobs.csv").open() as stream:
        return {path: sha for path, sha in csv.reader(stream) if f"/{FOLDERS[crop]}/" in path}


def download(wanted: dict[str, str], folder: Path, source: str = SOURCE) -> int:
    """Fetch the files that `folder` lacks, and return how many. Nothing is ever overwritten."""
    import requests

    def fetch(path: str) -> bool:
        target, url = folder / PurePosixPath(path).name, f"{source.rstrip('/')}/{path}"
        if target.exists():
            if git_hash(target.read_bytes()) == wanted[path]:
                return False
            raise InputError(f"{target} differs from the published file. Move it away to fetch it.")
        try:
            response = requests.get(url, timeout=60)
            response.raise_for_status()
        except requests.RequestException as error:
            raise InputError(f"Can't download {url}: {error}") from None
        if git_hash(response.content) != wanted[path]:
            raise InputError(f"{url} isn't the published file: its hash differs.")
        partial = target.with_name(f".{target.name}.partial")
        partial.write_bytes(response.content)
        partial.replace(target)
        return True

    folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(4) as pool:
        return sum(pool.map(fetch, wanted))
