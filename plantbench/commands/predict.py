"""Labels, probabilities and maps for new images."""

from collections.abc import Collection, Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from plantbench.checks.accuracy.headline import BEATS_CHANCE
from plantbench.checks.transfer.steps import SCORE_FALLS
from plantbench.commands.refit import Refitted, choose, refitted, run_depth
from plantbench.core.predictor import NOVEL, Predictions, Predictor
from plantbench.data.account import Account
from plantbench.data.dataset import SYNTHETIC_MARK, Dataset, Sample
from plantbench.data.depth import depth_of
from plantbench.data.layouts.tree import Tree
from plantbench.data.preprocess import framed, shape_like
from plantbench.engine.folder import RunFolder
from plantbench.errors import InputError, printable
from plantbench.plumbing.outputs import MARKS, Output, first_unused, own_names
from plantbench.plumbing.quiet import without_greetings
from plantbench.report.tables import write_csv

PICTURE_SIZE, AT_ONCE = 256, 64
PRODUCTS = ("predictions.csv", "maps")


def _is_output(path: Path) -> bool:
    """The demo's images are ours too, but they are there to be labelled."""
    path = path.absolute()
    if any((each / SYNTHETIC_MARK).exists() for each in (path, path.parent)):
        return False
    return path.name in MARKS or any(
        each.name in own_names(each.parent) for each in (path, path.parent)
    )


def _new_images(given: Sequence[str | PathLike], depth: int | None) -> Dataset:
    """`depth` is the training images', if those had 16 bits."""
    files, faults = list[str](), list[str]()
    for path in (Path(each).expanduser() for each in given):
        if not path.exists():
            raise InputError(f"There is no image or folder at {path}.")
        if path.is_dir() and not _is_output(path):
            tree = Tree(path)
            files += [str(path / file) for file in tree.images]
            faults += [f"{path / link} is a link that leads nowhere." for link in tree.dead_links]
            faults += [
                f"Can't read the format of {path / file}. Save it as JPEG or PNG."
                for file in tree.unreadable_pictures
            ]
        elif not _is_output(path):
            files.append(str(path))
    faults += [f"The name of {f} isn't in UTF-8. Rename it." for f in files if printable(f) != f]
    depth = depth or depth_of(Path(), files, Account())
    data = Dataset(Path(), [Sample(file, "", "") for file in files], depth).reduced()
    if faults := faults + [str(fault) for _, fault in data.faults()]:
        raise InputError(printable("\n".join(faults)))
    if not files:
        raise InputError(f"There are no images in {', '.join(map(str, given))}.")
    return data


def _beside_its_map(image: np.ndarray, heat: np.ndarray) -> Image.Image:
    from matplotlib import colormaps

    level = np.clip(heat / max(np.quantile(heat, 0.995), 1e-30), 0, 1)
    colours = framed(colormaps["inferno"](level, bytes=True)[..., :3], image.shape[:2])
    return Image.fromarray(np.hstack([image, (0.75 * colours + 0.25 * image).astype(np.uint8)]))


def _table(
    new: Dataset, model: str, fit: Refitted, found: Predictions, grey: Collection[str]
) -> pd.DataFrame:
    """The `grey` files are all alike to a model that needs colour."""
    (predicted, probability, novelty), classes = found, fit.classes
    table = pd.DataFrame(
        {"file": new.column("file"), "model": model, "predicted": np.array(classes)[predicted]}
    )
    table["probability"] = probability[range(len(new)), predicted]
    flags = [] if novelty is None else [novelty > NOVEL]
    flags += [fit.strangers.among(new.images)] if fit.strangers else []
    flags += [table.file.isin(grey).to_numpy()] if grey else []
    if flags:
        table["unknown"] = np.any(flags, axis=0).astype(int)
    return table.join(pd.DataFrame(probability, columns=[f"p_{name}" for name in classes]))


def _draw_maps(
    new: Dataset, predictor: Predictor, predicted: np.ndarray, folder: Path
) -> list[str]:
    """Returns their paths within the folder."""
    (folder / "maps").mkdir()
    names = [f"maps/{i + 1}-{Path(file).stem}.png" for i, file in enumerate(new.column("file"))]
    for part in (slice(start, start + AT_ONCE) for start in range(0, len(new), AT_ONCE)):
        photos = new.images[part]
        heats = predictor.maps(photos, predicted[part])
        for name, photo, heat in zip(names[part], photos, heats, strict=True):
            small = framed(photo, shape_like(photo.shape[1] / photo.shape[0], PICTURE_SIZE, 1))
            _beside_its_map(small, heat).save(folder / name, compress_level=1)
    return names


def _bad_verdicts(folder: Path, dataset: str, model: str) -> list[str]:
    """The run's, on this model: that it may not beat chance, uses a shortcut or falls elsewhere."""
    if not (folder / "verdicts.csv").exists():
        return []
    rows = pd.read_csv(folder / "verdicts.csv", dtype=str, keep_default_na=False)
    rows = rows[(rows.dataset == dataset) & (rows.model == model)]
    of_transfers = rows.protocol.isin(rows.protocol[rows.check == SCORE_FALLS])
    rows = pd.concat(
        [rows[~of_transfers].drop_duplicates("check"), rows[rows.check == SCORE_FALLS]]
    )
    is_bad = (rows.verdict == "yes") != (rows.check == BEATS_CHANCE)
    return rows.summary[is_bad].tolist()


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

    Writes predictions.csv and maps/ into `out`, which is also the table's `attrs["out"]`. The
    run's bad verdicts on the model are in `attrs["warnings"]`.
    """
    folder = RunFolder(Path(directory).expanduser().resolve())
    status = folder.read_status()
    target = Path(out).expanduser() if out else first_unused(folder.path / "predicted")
    if taken := [name for name in PRODUCTS if (target / name).exists()]:
        raise InputError(f"{target / taken[0]} would be overwritten. Choose another --out.")
    dataset, model = choose(folder, status, dataset, model)
    given = [images] if isinstance(images, str | PathLike) else images
    new = _new_images(given, run_depth(status, dataset))
    grey = dict(new.faults(need_colour=True)) if model in status["run"]["need_colour"] else {}
    if grey.keys() == set(new.column("file")):
        raise next(iter(grey.values()))
    fit = refitted(folder, status, dataset, model, data, cluster)
    with without_greetings():
        found = fit.predictor.predict(new.images)
        table = _table(new, model, fit, found, grey)
        Output(target, "predict").claim(*(PRODUCTS if maps else PRODUCTS[:1]))
        if maps:
            table["map"] = _draw_maps(new, fit.predictor, found.predicted, target)
    write_csv(table, target / "predictions.csv")
    table.attrs |= {"out": target, "warnings": _bad_verdicts(folder.path, dataset, model)}
    return table
