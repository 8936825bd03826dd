"""The rules of docs/architecture.md that import-linter and mypy don't hold."""

import json
import re
import sys
from dataclasses import fields
from inspect import signature

from support import ROOT

from plantbench.core.frozen import Extractor, Head
from plantbench.core.network import Trainable
from plantbench.core.predictor import Predictor
from plantbench.engine.result import Result
from plantbench.engine.task import Step
from plantbench.plumbing.record import Record, is_ours, kind_named
from plantbench.studies.catalogue import built_in
from plantbench.studies.study import STUDIES, study_named

CATALOGUE = built_in()  # which imports every step


def descendants(kind):
    return {each for child in kind.__subclasses__() for each in {child, *descendants(child)}}


def test_every_step_says_what_it_takes_and_gives():
    modules = [module for name, module in sys.modules.items() if name.startswith("plantbench.")]
    steps = {each for module in modules for each in vars(module).values() if isinstance(each, Step)}
    assert len({each.name for each in steps}) == len(steps) > 40
    said = [
        str(each.type)
        for kind in filter(is_ours, descendants(Record) | descendants(Result))
        for each in fields(kind)
    ]
    for each in steps:
        assert issubclass(each.returns, Result)
        for parameter in signature(each.function).parameters.values():
            assert parameter.annotation not in (parameter.empty, dict, list, tuple), each.name
            assert parameter.kind is parameter.POSITIONAL_OR_KEYWORD, each.name
            said.append(str(parameter.annotation))
    assert [each for each in said if re.search(r"\bAny\b", each)] == []


def test_the_report_and_the_engine_name_no_model_and_no_study():
    names = [*CATALOGUE.models, *STUDIES, *(model.title for model in CATALOGUE.models.values())]
    pattern = re.compile(rf"(?<!axes\.)\b({'|'.join(map(re.escape, names))})\b", re.IGNORECASE)
    for package in ("report", "engine"):
        for kind in ("py", "html"):
            for file in (ROOT / "plantbench" / package).rglob(f"*.{kind}"):
                assert pattern.findall(file.read_text()) == [], file


def test_every_check_is_in_a_study_and_every_study_lists_what_there_is():
    studies = [study_named(name) for name in STUDIES]
    assert {name for study in studies for name in study.checks} == set(CATALOGUE.checks)
    assert {name for study in studies for name in study.settings["models"]} <= set(CATALOGUE.models)


def test_stored_models_and_published_results_keep_their_names_and_fields():
    """A new kind is added to the file. A change to one that is there needs a migration."""
    stored = json.loads((ROOT / "tests/stored_names.json").read_text())
    assert {name: [each.name for each in fields(kind_named(name))] for name in stored} == stored
    published = {kind.__name__ for kind in descendants(Result) if is_ours(kind) and kind.place}
    assert published <= stored.keys()
    for base in (Predictor, Extractor, Head, Trainable):
        assert {kind.__name__ for kind in descendants(base) if is_ours(kind)} <= stored.keys()
