"""A data set's published results, as the report reads them. What a run didn't finish is absent."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, SupportsIndex

import numpy as np

from plantbench.core.description import AboutDataset, AboutRun
from plantbench.core.evaluation import Comparison, Evaluation, mcnemar_by_repeat
from plantbench.core.labels import Labels, Truth
from plantbench.core.settings import PROTOCOLS, JobSettings, Protocol
from plantbench.core.target import Target, target_path
from plantbench.data.splits import UNUSED
from plantbench.engine.result import Result
from plantbench.stats.comparison import holm
from plantbench.stats.intervals import Share
from plantbench.stats.outcomes import Outcomes, difference


def path_of(protocol: str, model: str, place: str) -> str:
    """Of a result about one model, below its data set."""
    return f"protocols/{protocol}/{model}/{place}"


class Lead(NamedTuple):
    """Of a better model over a worse one."""

    difference: float
    margin: float
    p: float  # Holm-adjusted over all of a protocol's pairs
    mcnemar_p: np.ndarray  # for each repeat


class TaskCost(NamedTuple):
    seconds: float
    needs: list[str]  # tasks


@dataclass(frozen=True)
class DatasetResults:
    name: str
    run: AboutRun
    job: JobSettings
    kinds: Mapping[str, type]  # each model's class
    nodes: Mapping[str, Mapping[str, object]]  # by path below the data set
    costs: Mapping[str, TaskCost]  # of all the run's tasks, by name
    _outcomes: dict[tuple[str, str, bool], Outcomes] = field(default_factory=dict)

    # Results, by their type

    def one[R: Result](self, kind: type[R], path: str | None = None) -> R | None:
        node = self.nodes.get(path or kind.place)
        return None if node is None else kind.stored_in(node)

    def of[R: Result](self, kind: type[R], protocol: str, place: str | None = None) -> dict[str, R]:
        """Each model's result of this kind."""
        paths = {model: path_of(protocol, model, place or kind.place) for model in self.job.models}
        found = {model: self.one(kind, path) for model, path in paths.items()}
        return {model: result for model, result in found.items() if result is not None}

    def main[R: Result](self, kind: type[R], place: str | None = None) -> dict[str, R]:
        """The same, under the most trustworthy protocol that has any."""
        for protocol in self.protocols:
            if found := self.of(kind, protocol, place):
                return found
        return {}

    def seconds_behind(self, path: str) -> float:
        """The time of all the tasks that this one needs, directly or not."""
        waiting, found = list(self.costs[f"{self.name}/{path}"].needs), set[str]()
        while waiting:
            name = waiting.pop()
            if name not in found:
                found.add(name)
                waiting += self.costs[name].needs
        return sum(self.costs[name].seconds for name in found)

    # The data set

    @property
    def about(self) -> AboutDataset:
        return self.run["datasets"][self.name]

    @cached_property
    def labels(self) -> Labels:
        return Labels.stored_in(self.nodes[Labels.place])

    @cached_property
    def classes(self) -> list[str]:
        return self.labels.class_.tolist()

    @property
    def n_images(self) -> int:
        return len(self.labels.label)

    @property
    def n_groups(self) -> int:
        return int(self._group_numbers.max()) + 1

    @cached_property
    def _group_numbers(self) -> np.ndarray:
        return np.unique(self.labels.group, return_inverse=True)[1]

    def short(self, number: SupportsIndex, most: int = 22) -> str:
        """A class's name, to fit a figure."""
        name = self.classes[number]
        return name if len(name) <= most else f"{name[: most - 6]}…{name[-5:]}"

    # Protocols

    @cached_property
    def _rules(self) -> dict[str, Protocol]:
        return self.job.chosen_protocols | dict.fromkeys(self.transfers, PROTOCOLS["strict"])

    @cached_property
    def protocols(self) -> list[str]:
        """Those with any score, the most trustworthy first."""
        scored = [name for name in self.job.protocols if self.of(Evaluation, name)]
        return sorted(scored, key=lambda name: len(self.leaks(name)))

    def leaks(self, protocol: str) -> list[str]:
        return [] if protocol in self.transfers else self.run["protocols"][protocol]["shortcuts"]

    def protocol_title(self, protocol: str) -> str:
        return f"{protocol} (optimistic)" if self.leaks(protocol) else protocol

    @property
    def splitting(self) -> str:
        cv, folds = self.job.cv, self.about["folds"]
        if folds > 1:
            return f"{cv.repeats} × {folds}-fold cross-validation"
        split = "its own split" if self.about["own_split"] else f"holding out {cv.test_share:.0%}"
        return f"{split}, {cv.repeats} times" if cv.repeats > 1 else split

    @property
    def unused(self) -> int:
        """Training images that the main protocol leaves out."""
        for scores in self.main(Evaluation).values():
            return int(np.sum(scores.fold_of[0] == UNUSED))
        return 0

    # Transfers, which are protocols too wherever one is asked for

    @cached_property
    def transfers(self) -> list[str]:
        """Those with any score."""
        return [name for name in self.about.get("transfers", ()) if self.of(Evaluation, name)]

    def target(self, transfer: str) -> Target:
        return Target.stored_in(self.nodes[target_path(transfer)])

    def labels_of(self, protocol: str) -> Labels:
        return self.target(protocol) if protocol in self.transfers else self.labels

    def conditions(self, transfer: str) -> str:
        about = self.about["transfers"][transfer]
        return f"with {about['name']} held out" if about["is_column"] else f"on {about['name']}"

    # Models

    def title(self, model: str) -> str:
        return self.run["models"][model]

    def criterion(self, protocol: str) -> str:
        return "balanced accuracy" if self._rules[protocol].is_balanced else "accuracy"

    def outcomes(self, protocol: str, model: str, balanced: bool | None = None) -> Outcomes:
        """By default for the protocol's criterion."""
        key = protocol, model, self._rules[protocol].is_balanced if balanced is None else balanced
        if key not in self._outcomes:
            truth = Truth(self.labels.label, self._group_numbers)
            if protocol in self.transfers:
                truth = Truth(self.target(protocol).label, self.target(protocol).unit)
            self._outcomes[key] = self.of(Evaluation, protocol)[model].outcomes(truth, key[-1])
        return self._outcomes[key]

    def score(self, protocol: str, model: str) -> Share:
        return self.outcomes(protocol, model).score

    def ranking(self, protocol: str) -> list[str]:
        scored = self.of(Evaluation, protocol)
        return sorted(scored, key=lambda model: -round(self.score(protocol, model).value, 12))

    def contenders(self, protocol: str) -> list[str]:
        """The ranking without the baselines."""
        return [model for model in self.ranking(protocol) if model not in self.run["baselines"]]

    @property
    def reference(self) -> str:
        """The model that the others are tested against: the study's choice, else the best."""
        ranking = self.ranking(self.protocols[0])
        return self.run["reference_model"] if self.run["reference_model"] in ranking else ranking[0]

    def leads(self, protocol: str) -> dict[tuple[str, str], Lead]:
        """By (better, worse), in the order of the ranking."""
        order, found = self.ranking(protocol), dict[tuple[str, str], Lead]()
        for better, worse in combinations(order, 2):
            places = [
                (better, f"{Comparison.place}/{worse}"),
                (worse, f"{Comparison.place}/{better}"),
            ]
            stored = (self.one(Comparison, path_of(protocol, *each)) for each in places)
            if compared := next(filter(None, stored), None):
                # From the predictions, so that a run of format 1 gets today's tests too.
                pair = self.outcomes(protocol, better), self.outcomes(protocol, worse)
                is_plain = self._rules[protocol].ungrouped_folds
                mcnemar_p = compared.mcnemar_p if is_plain else mcnemar_by_repeat(*pair)
                # It is NaN where two models err on the very same images, which is no difference.
                found[better, worse] = Lead(*difference(*pair), np.nan_to_num(mcnemar_p, nan=1))
        adjusted = holm(np.array([lead.p for lead in found.values()]))
        return {pair: found[pair]._replace(p=p) for pair, p in zip(found, adjusted, strict=True)}
