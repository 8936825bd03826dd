"""metrics.csv and predictions.csv."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from plantbench.report.results import DatasetResults, Results

PLACE = ["dataset", "model", "protocol", "repeat"]


def _evaluations(results: Results) -> Iterator[tuple[DatasetResults, list, xr.Dataset]]:
    for data in results.datasets:
        for protocol in data.protocols:
            for model, scores in data.of(protocol, "evaluation").items():
                for repeat in range(scores.sizes["repeat"]):
                    yield data, [data.name, model, protocol, repeat], scores.isel(repeat=repeat)


def metrics(results: Results) -> pd.DataFrame:
    rows = [
        [*place, metric, float(scores[metric])]
        for _, place, scores in _evaluations(results)
        for metric in scores.attrs["metrics"]
    ]
    return pd.DataFrame(rows, columns=[*PLACE, "metric", "value"])


def predictions(results: Results) -> pd.DataFrame:
    columns = [*PLACE, "fold", "image", "file", "group", "label", "predicted"]
    frames = [pd.DataFrame(columns=columns)]
    for data, place, scores in _evaluations(results):
        classes, files, groups = (
            np.array(data.labels[c].values.tolist()) for c in ("class", "file", "group")
        )
        values = [*place, scores.fold_of.values, np.arange(len(files)), files, groups]
        values += [classes[data.labels.label.values], classes[scores.predicted.values]]
        probabilities = {
            f"p_{c}": p for c, p in zip(classes, scores.probability.values.T, strict=True)
        }
        frames.append(pd.DataFrame(dict(zip(columns, values, strict=True)) | probabilities))
    return pd.concat(frames[1:] or frames)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = table.select_dtypes(exclude="number").astype(str)
    safe = {
        str(name): text[name].str.replace(r"^([=+\-@\t\r])", r"'\1", regex=True) for name in text
    }
    table.assign(**safe).to_csv(path, index=False)
