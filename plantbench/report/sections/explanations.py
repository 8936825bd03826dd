"""Which explanation methods to trust on this data, and the second paper's galleries."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from plantbench.explain.scores import saliency
from plantbench.report.drawing import grid, heat_map, matrix, outline, panels
from plantbench.report.results import DatasetResults
from plantbench.report.words import Table, listed, percent

TITLES = {
    "gradient": "Gradient",
    "input_x_gradient": "Input × gradient",
    "guided_backprop": "Guided backprop",
    "smoothgrad": "SmoothGrad",
    "integrated_gradients": "Integrated gradients",
    "deep_taylor": "Deep Taylor",
    "lrp_z": "LRP-z",
    "lrp_epsilon": "LRP-ε",
    "lrp_alpha1_beta0": "LRP-α1β0",
    "grad_cam": "Grad-CAM",
    "edges": "Edge detector",
    "chance": "Chance",
}
GALLERIES = ("right-well-explained", "right-poorly-explained", "wrong-well-explained")
MOST_RANDOMISED_CORRELATION = 0.5
TWINS = {"lrp_z", "input_x_gradient"}  # one quantity on a ReLU network


def _located(node: xr.Dataset) -> str:
    return "lesion_share" if node.images.sel(score="lesion_share") else "leaf_share"


def ranking(node: xr.Dataset) -> dict[str, list[str]]:
    """Each method with the checks that it fails: fewest first, then by where its relevance lies."""
    located = _located(node)
    mean: Any = node["mean"].to_pandas()
    clear: Any = (node["mean"] - node.margin > node.chance).to_pandas()
    # A model may truly use the background, so without lesions a map is judged by deletion alone.
    by, failed = "deletion" if located == "leaf_share" else located, {}
    for method in mean.columns[:-1][mean.loc["leaf_share"].notna()[:-1]]:
        checks = {
            "no better than chance": by == located and not clear.loc[by, method],
            "no better than edges": mean.loc[by, method] <= mean.loc[by, "edges"],
            "fails deletion": not clear.loc["deletion", method],
            "ignores the weights": (randomised := mean.loc["randomised_correlation", method])
            > MOST_RANDOMISED_CORRELATION,
            "empty when randomised": np.isnan(randomised),
        }
        failed[method] = [words for words, failing in checks.items() if failing]
    return dict(sorted(failed.items(), key=lambda item: (len(item[1]), -mean.loc[by, item[0]])))


def findings(data: DatasetResults) -> Iterator[str]:
    for model, node in data.main("explanations").items():
        order, located = ranking(node), _located(node)
        if trusted := [TITLES[method] for method, failed in order.items() if not failed]:
            yield (
                f"To explain {data.title(model)} here, trust {listed(trusted)}: "
                "no other method passes every check."
            )
        else:
            yield (
                f"No method passes every check for {data.title(model)}: "
                "take its maps as hypotheses."
            )
        row = node.sel(score=located)
        if order:
            best = max(order, key=lambda method: float(row["mean"].sel({"method": method})))
            share, chance = float(row["mean"].sel({"method": best})), float(row.chance)
            yield (
                f"{TITLES[best]} puts the most relevance on the {located.partition('_')[0]}: "
                f"{share:.0%}, which is {share / max(chance, 1e-9):.1f} times "
                f"chance, over {int(row.images)} "
                f"held-out images. An edge detector puts {float(row['mean'][-1]):.0%} there."
                + " There are no lesion masks to score against."
                * (located == "leaf_share")
            )


def scores(node: xr.Dataset) -> Table:
    titles = {
        "lesion_share": "On lesion",
        "leaf_share": "On leaf",
        "pointing": "Pointing",
        "deletion": "Deletion",
        "randomised_correlation": "Randomised",
    }
    shown = node.sel(score=[score for score in titles if node.images.sel(score=score)])

    def cells(values: xr.DataArray) -> list[str]:
        pairs = zip(shown.score.values, values.values, strict=True)
        return [f"{v:.2f}" if score.endswith("correlation") else percent(v) for score, v in pairs]

    verdicts = {method: ", ".join(failed) or "trust" for method, failed in ranking(node).items()}
    refused = [method for method in node.method.values[:-1] if method not in verdicts]
    verdicts |= dict.fromkeys(refused, "has no rule for a layer") | {"edges": ""}
    rows = [
        [TITLES[m], *cells(shown["mean"].sel({"method": m})), verdict]
        for m, verdict in verdicts.items()
    ]
    rows += [["Chance", *cells(shown.chance), ""], ["Images", *map(str, shown.images.values), ""]]
    return Table(["Method", *(titles[score] for score in shown.score.values), "Verdict"], rows)


def agreement(node: xr.Dataset) -> Figure:
    methods, values = node.method.values.tolist(), node.agreement.values.copy()
    twins = np.isin(methods, list(TWINS))
    values[np.outer(twins, twins) | np.eye(len(methods), dtype=bool)] = np.nan
    figure, (panel,) = panels(1, 4.4)
    titles = [TITLES[method] for method in methods]
    matrix(panel, values, titles, titles, "{:.2f}")
    return figure


def gallery(data: DatasetResults, node: xr.Dataset, number: int) -> Figure | None:
    if not len(examples := np.flatnonzero(node.gallery.values == number)):
        return None
    methods, (height, width) = node.method.values.tolist(), node.plant.shape[1:]
    columns = min(6, len(methods) + 1)
    each = -(-(len(methods) + 1) // columns)
    figure, axes = grid(each * len(examples), columns, 0.22, height / width)
    for example, (photograph, *heats) in zip(
        examples, axes.reshape(len(examples), -1), strict=True
    ):
        one = node.isel(example=example)
        true, named = data.labels.label.values[one["index"]], int(one.predicted)
        photograph.imshow(one.picture)
        title = data.short(true, 13) + f" → {data.short(named, 13)}" * bool(named != true)
        photograph.set_title(title, size=7, weight="bold")
        outline(photograph, one.lesion.values, "cyan")
        for panel, method, signed in zip(heats, methods, one.maps.values, strict=False):
            heat_map(panel, np.nan_to_num(saliency(signed, method)))
            outline(panel, one.plant.values)
            panel.set_title(TITLES[method], size=7)
    return figure
