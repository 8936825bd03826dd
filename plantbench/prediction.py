"""Labels, probabilities and maps for new images."""

from collections.abc import Sequence
from itertools import count
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from plantbench.data.dataset import Dataset, Sample
from plantbench.data.layouts.tree import Tree
from plantbench.data.preprocess import framed, shape_like
from plantbench.engine.folder import RunFolder
from plantbench.errors import InputError
from plantbench.refit import choose, refitted
from plantbench.report.tables import write_csv
from plantbench.steps.fitted import NOVEL

PICTURE_SIZE, AT_ONCE = 256, 64


def _new_images(given: Sequence[str | PathLike]) -> Dataset:
    files = []
    for path in (Path(each).expanduser() for each in given):
        if not path.exists():
            raise InputError(f"There is no image or folder at {path}.")
        files += [path / file for file in Tree(path).images] if path.is_dir() else [path]
    if not files:
        raise InputError(f"There are no images in {', '.join(map(str, given))}.")
    data = Dataset(Path(), [Sample(str(file), "", "") for file in files]).reduced()
    for _, fault in data.faults():
        raise fault
    return data


def _beside_its_map(image: np.ndarray, heat: np.ndarray) -> Image.Image:
    from matplotlib import colormaps

    level = np.clip(heat / max(np.quantile(heat, 0.995), 1e-30), 0, 1)
    colours = framed(colormaps["inferno"](level, bytes=True)[..., :3], image.shape[:2])
    return Image.fromarray(np.hstack([image, (0.75 * colours + 0.25 * image).astype(np.uint8)]))


def predict(
    directory: str | PathLike,
    images: str | PathLike | Sequence[str | PathLike],
    model: str | None = None,
    out: str | PathLike | None = None,
    maps: bool = True,
    dataset: str | None = None,
    data: str | PathLike | None = None,
    cluster: str = "local",
) -> pd.DataFrame:
    """Label `images` (files or folders) with the model of the run in `directory`.

    Writes predictions.csv and maps/ into `out`, which is also the table's `attrs["out"]`.
    """
    folder = RunFolder(Path(directory).expanduser().resolve())
    status = folder.read_status()
    new = _new_images([images] if isinstance(images, str | PathLike) else images)
    unused = (path for n in count(1) if not (path := folder.path / "predicted" / str(n)).exists())
    target = Path(out).expanduser() if out else next(unused)
    if taken := [name for name in ("predictions.csv", "maps") if (target / name).exists()]:
        raise InputError(f"{target / taken[0]} would be overwritten. Choose another --out.")
    dataset, model = choose(folder, status, dataset, model)
    if model in status["run"]["need_colour"]:
        for _, fault in new.faults(need_colour=True):
            raise fault
    classifier, classes = refitted(folder, status, dataset, model, data, cluster)

    predicted, probability, novelty = classifier.classify(new.images)
    table = pd.DataFrame(
        {"file": new.column("file"), "model": model, "predicted": np.array(classes)[predicted]}
    )
    table["probability"] = probability[range(len(new)), predicted]
    if novelty is not None:
        table["unknown"] = (novelty > NOVEL).astype(int)
    table = table.join(pd.DataFrame(probability, columns=[f"p_{name}" for name in classes]))
    (target / "maps" if maps else target).mkdir(parents=True, exist_ok=True)
    if maps:
        table["map"] = names = [
            f"maps/{i + 1}-{Path(f).stem}.png" for i, f in enumerate(table.file)
        ]
        for part in (slice(start, start + AT_ONCE) for start in range(0, len(new), AT_ONCE)):
            photos = new.images[part]
            for name, photo, heat in zip(
                names[part], photos, classifier.maps(photos, predicted[part]), strict=True
            ):
                small = framed(photo, shape_like(photo.shape[1] / photo.shape[0], PICTURE_SIZE, 1))
                _beside_its_map(small, heat).save(target / name, compress_level=1)
    write_csv(table, target / "predictions.csv")
    table.attrs["out"] = target
    return table
