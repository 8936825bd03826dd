"""A step's version follows its code, and nothing else."""

import sys
from importlib import import_module
from itertools import count

import pytest

from plantbench.engine.code import Code
from plantbench.plumbing import plugins

FILES = {
    "__init__.py": "",
    "main.py": '''
from . import effects, maths
from .maths import double as first, triple as second
from PACKAGE.shapes import Square

def work(x):
    """Says what it does."""
    from .late import finish
    return finish(maths.double(Square(x).area())) + first(x) - second(x)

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

def unused(x):
    return 5 * x

def listed(function):
    TABLE["more"] = function

@listed
def _more():
    return 11
""",
    "shapes.py": """
class Shape:
    def area(self):
        return self.side ** 2

class Square(Shape):
    def __init__(self, side):
        self.side = side
""",
    "effects.py": "import random\nrandom.seed(13)\n",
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
        return Code().version(import_module(f"{package.name}.main").__name__, "work")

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
        ("double as first, triple as second", "double as second, triple as first"),
        ("return 11", "return 12"),
        ("seed(13)", "seed(14)"),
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
        ("5 * x", "4 * x"),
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
        ("models.latent.classifier", "svm", "evalr", "def curves"),
        ("checks.saliency.steps", "significance", "rawkernel", "densenet"),
        ("models.fine_tuned.model", "BuiltInFactory", "denselayer", "GPy"),
    ],
)
def test_it_reaches_r_scripts_gpu_kernels_and_networks(module, name, reached, apart):
    text = " ".join(Code().reach(import_module(f"plantbench.{module}").__name__, name).values())
    assert reached in text
    assert apart not in text


@pytest.mark.parametrize(
    ("code", "reached"),
    [
        ("from plantbench.extend import *\ndef work(): return Predictions", "from_logits"),
        ("import plantbench as pb\ndef work(): return pb.saliency_test", "_quantise"),
        ("import helper\ndef work(): return getattr(helper, 'f')", "marked"),
    ],
)
def test_it_follows_a_plugins_other_ways_to_import(tmp_path, code, reached):
    (tmp_path / "__init__.py").touch()
    (tmp_path / "helper.py").write_text("from deeper import f")
    (tmp_path / "deeper.py").write_text("def f(): return 'marked'")
    (plugin := tmp_path / "plugin.py").write_text(code)
    plugins.use([plugin])
    module = plugins.load(plugins.module_of(plugin))
    assert reached in " ".join(Code().reach(module.__name__, "work").values())
