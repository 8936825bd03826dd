"""results.zarr, as the report reads it. Whatever a run didn't finish is simply absent."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self, SupportsIndex

import numpy as np
import pandas as pd
import xarray as xr

from plantbench.data.splits import UNUSED
from plantbench.stats.comparison import holm


@dataclass(frozen=True)
class DatasetResults:
    name: str
    run: dict[str, Any]
    nodes: dict[str, xr.Dataset]  # by path below the data set

    @property
    def about(self) -> dict[str, Any]:
        return self.run["datasets"][self.name]

    @property
    def labels(self) -> xr.Dataset:
        return self.nodes["labels"]

    @cached_property
    def classes(self) -> list[str]:
        return self.labels["class"].values.tolist()

    def short(self, number: SupportsIndex, most: int = 22) -> str:
        """A class's name, to fit a figure."""
        name = self.classes[number]
        return name if len(name) <= most else f"{name[: most - 6]}…{name[-5:]}"

    @property
    def group_count(self) -> int:
        return len(set(self.labels.group.values.tolist()))

    @property
    def splitting(self) -> str:
        cv, folds = self.run["settings"]["cv"], self.about["folds"]
        if folds > 1:
            return f"{cv['repeats']} × {folds}-fold cross-validation"
        split = (
            "its own split" if self.about["own_split"] else f"holding out {cv['test_share']:.0%}"
        )
        return split + f", {cv['repeats']} times" * (cv["repeats"] > 1)

    @property
    def unused(self) -> int:
        """Training images that the main protocol leaves out."""
        first = next(iter(self.main("evaluation").values()), None) if self.protocols else None
        return 0 if first is None else int((first.fold_of[0] == UNUSED).sum())

    @property
    def protocols(self) -> list[str]:
        """Those with any score, the most trustworthy first."""
        scored = [name for name in self.run["settings"]["protocols"] if self.of(name, "evaluation")]
        return sorted(scored, key=lambda name: len(self.run["protocols"][name]["shortcuts"]))

    def title(self, model: str) -> str:
        return self.run["models"][model]

    def protocol_title(self, protocol: str) -> str:
        return protocol + (" (optimistic)" if self.run["protocols"][protocol]["shortcuts"] else "")

    def of(self, protocol: str, kind: str) -> dict[str, xr.Dataset]:
        """Each model's result of this kind."""
        paths = {m: f"protocols/{protocol}/{m}/{kind}" for m in self.run["settings"]["models"]}
        return {model: self.nodes[path] for model, path in paths.items() if path in self.nodes}

    def main(self, kind: str) -> dict[str, xr.Dataset]:
        """The same, under the most trustworthy protocol that has any."""
        return next(filter(None, (self.of(protocol, kind) for protocol in self.protocols)), {})

    def measures(self, kind: str) -> dict[str, dict[str, float]]:
        return {model: node.attrs["measures"] for model, node in self.main(kind).items()}

    def accuracy(self, protocol: str, model: str) -> float:
        return float(self.of(protocol, "evaluation")[model].accuracy.values.mean())

    def ranking(self, protocol: str) -> list[str]:
        scores = self.of(protocol, "evaluation")
        return sorted(scores, key=lambda model: -self.accuracy(protocol, model))

    @property
    def reference(self) -> str:
        """The model that the others are tested against: the study's choice, else the best."""
        ranking = self.ranking(self.protocols[0])
        return self.run["reference_model"] if self.run["reference_model"] in ranking else ranking[0]

    def distinct_factors(self) -> list[tuple[str, str]]:
        """(protocol, model) for each selection of features that differs from those before it."""
        first: dict[str, tuple[str, str]] = {}
        for protocol in self.protocols:
            for model, test in self.of(protocol, "factors_test").items():
                if model in self.of(protocol, "factors"):
                    first.setdefault(test.attrs["key"], (protocol, model))
        return list(first.values())

    def searches(self, varied: str) -> dict[str, xr.Dataset]:
        paths = {model: f"models/{model}/{varied}" for model in self.run["settings"]["models"]}
        return {model: self.nodes[path] for model, path in paths.items() if path in self.nodes}

    def comparisons(self, protocol: str) -> dict[tuple[str, str], dict[str, Any]]:
        """By (better, worse), with the t-test's p Holm-adjusted over all the protocol's pairs."""
        order = self.ranking(protocol)
        found = {
            (a, b) if order.index(a) < order.index(b) else (b, a): node
            for b in order
            for a, node in self.of(protocol, f"against/{b}").items()
            if a in order
        }
        adjusted = holm(np.array([node.attrs["t_test_p"] for node in found.values()]))
        rows = {
            pair: {
                "difference": abs(node.attrs["difference"]),
                "margin": node.attrs["margin"],
                "p": p,
                # NaN where two models err on the very same images, which is no difference at all.
                "mcnemar_p": np.nan_to_num(node.mcnemar_p.to_numpy(), nan=1),
            }
            for (pair, node), p in zip(found.items(), adjusted, strict=True)
        }
        return dict(sorted(rows.items(), key=lambda item: [order.index(m) for m in item[0]]))


@dataclass(frozen=True)
class Results:
    run: dict[str, Any]
    datasets: list[DatasetResults]
    tasks: pd.DataFrame

    @classmethod
    def open(cls, path: Path) -> Self:
        groups = {name: group.load() for name, group in xr.open_groups(path, engine="zarr").items()}
        run, datasets = groups["/"].attrs, []
        for name in run["datasets"]:
            inside = [path for path in groups if path.startswith(f"/{name}/")]
            nodes = {path.removeprefix(f"/{name}/"): groups[path] for path in inside}
            if "labels" in nodes:
                datasets.append(DatasetResults(name, run, nodes))
        tasks = {name: column.to_numpy().tolist() for name, column in groups["/_tasks"].items()}
        return cls(run, datasets, pd.DataFrame(tasks))
