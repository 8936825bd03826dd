"""A step's version follows its code, and nothing else."""

import sys
from importlib import import_module
from itertools import count

import pytest

from plantbench.engine import code

FILES = {
    "__init__.py": "",
    "main.py": '''
from . import maths
from PACKAGE.shapes import Square

def work(x):
    """Says what it does."""
    from .late import finish
    return finish(maths.double(Square(x).area()))

def other():
    return maths.triple(1)
''',
    "maths.py": """
from math import floor
FACTOR, UNUSED = 2, 7
TABLE = {}
TABLE["offset"] = 0

def double(x):
    return floor(FACTOR * x) + TABLE["offset"]

def triple(x):
    return 3 * x
""",
    "shapes.py": """
class Shape:
    def area(self):
        return self.side ** 2

class Square(Shape):
    def __init__(self, side):
        self.side = side
""",
    "late.py": "def finish(x, digits=1):\n    return round(x, digits)\n",
}
NUMBERS = count()


@pytest.fixture
def version(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def version(*edits):
        """Of `work`, in a new package with these replacements in its files and their names."""
        package = tmp_path / f"package{next(NUMBERS)}"
        package.mkdir()
        for name, text in FILES.items():
            for old, new in [*edits, ("PACKAGE", package.name)]:
                name, text = name.replace(old, new), text.replace(old, new)
            (package / name).write_text(text)
        sys.path_importer_cache.clear()
        return code.version(import_module(f"{package.name}.main").__name__, "work")

    return version


@pytest.mark.parametrize(
    "edit",
    [
        ("return finish(", "return -finish("),
        ("FACTOR, UNUSED = 2", "FACTOR, UNUSED = 2.0"),
        ('TABLE["offset"] = 0', 'TABLE["offset"] = 1'),
        ("from math import floor", "from numpy import floor"),
        ("** 2", "** 3"),
        ("self.side = side", "self.side = abs(side)"),
        ("digits=1", "digits=2"),
        ("maths.double", "maths.triple"),
    ],
)
def test_any_edit_that_it_can_reach_changes_the_version(version, edit):
    assert version(edit) != version()


@pytest.mark.parametrize(
    "edit",
    [
        ("Says what it does.", "Says it better."),
        ("def double(x):", "def double(\n    x,\n):  # twice"),
        ('"offset"', "'offset'"),
        ("3 * x", "4 * x"),
        ("maths.triple(1)", "0"),
        ("shapes", "geometry"),
        ("late", "later"),
    ],
)
def test_words_layout_moved_files_and_other_code_do_not(version, edit):
    assert version(edit) == version()


@pytest.mark.parametrize(
    ("module", "name", "reached", "apart"),
    [
        ("models.latent.classifier", "svm", "nu_svm <- function", "def curves"),
        ("checks.saliency.steps", "significance", "rawkernel", "densenet"),
        ("models.fine_tuned.model", "BuiltInFactory", "denselayer", "GPy"),
    ],
)
def test_it_reaches_r_scripts_gpu_kernels_and_networks(module, name, reached, apart):
    text = " ".join(code.reach(import_module(f"plantbench.{module}").__name__, name).texts)
    assert reached in text
    assert apart not in text
