"""What is known of each image beside its label: a table's other columns, and its day and camera.

A column has a text for each image, which is empty where the value isn't known.
"""

import re

import numpy as np

from plantbench.data.acquisition import file_cues
from plantbench.data.classes import plain
from plantbench.data.dataset import Dataset
from plantbench.data.tables import NOTHING, SPREADSHEET_ERROR
from plantbench.errors import InputError, suggestion

DAY, CAMERA = "day", "camera"
DAYS = (DAY, "date")
TIME_OF_DAY = re.compile(
    r"(?i)(?<=\d)(T|,? +)\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([AP]M|Z|UTC|[-+][\d:]+)?$"
)
SERIAL_DAY = re.compile(r"([345]\d{4})([.,]\d+)?")  # as a spreadsheet counts them, from 1982
UNKNOWN = {*NOTHING, "?", "unknown"} - {"none"}  # which may be a treatment
LEAST_KNOWN = 0.5  # of the images


def _tidy(cells: list[str]) -> np.ndarray:
    """A moment counts as its day, however that is written."""
    cells = ["" if SPREADSHEET_ERROR.fullmatch(x) or x.lower() in UNKNOWN else x for x in cells]
    if all(SERIAL_DAY.fullmatch(cell) for cell in cells if cell):
        return np.array([cell[:5] for cell in cells])
    return np.array([TIME_OF_DAY.sub("", cell) for cell in cells])


def _of_table(data: Dataset) -> dict[str, np.ndarray]:
    rows = [dict(sample.others, author=sample.author) for sample in data.samples]
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: _tidy([row.get(name, "") for row in rows]) for name in names}
    return {name: values for name, values in columns.items() if (values != "").any()}


def _of_exif(data: Dataset) -> dict[str, np.ndarray]:
    files = data.column("file")
    cues = {file: file_cues(data.root / file) for file in dict.fromkeys(files)}
    days = np.array([cues[file].day for file in files])
    dates = np.floor(np.nan_to_num(days)).astype(int).astype("datetime64[D]").astype(str)
    return {
        DAY: np.where(np.isnan(days), "", dates),
        CAMERA: np.array([cues[file].camera for file in files]),
    }


def all_columns(data: Dataset) -> dict[str, np.ndarray]:
    """Those that are known for most images, and vary. The table's win over EXIF's."""
    return {
        name: values
        for name, values in (_of_exif(data) | _of_table(data)).items()
        if np.mean(values != "") >= LEAST_KNOWN and len(set(values) - {""}) > 1
    }


def values_of(data: Dataset, name: str) -> np.ndarray:
    table, key = _of_table(data), name.strip().lower()
    if data.has_groups:
        table["group"] = np.array(data.column("group"))
    for spelling in (key, *DAYS) if key in DAYS else (key,):
        if spelling in table:
            return table[spelling]
    if key in (*DAYS, CAMERA):
        return _of_exif(data)[CAMERA if key == CAMERA else DAY]
    known = [*dict.fromkeys([*table, DAY, CAMERA])]
    raise InputError(
        f"{data.root} has no column {name!r} to hold out or balance.{suggestion(key, known)} It "
        f"has {', '.join(known)}, where day and camera come from EXIF if no table has them. Any "
        "other belongs in the table that has the columns file and label."
    )


def column_named(data: Dataset, name: str) -> np.ndarray:
    """Raises InputError unless its values can stand for sites."""
    values = values_of(data, name)
    distinct = sorted(set(values.tolist()) - {""})
    if np.mean(values != "") < LEAST_KNOWN:
        raise InputError(
            f"In {data.root}, {name!r} is known for only {np.sum(values != '')} of {len(data)} "
            "images. Give it as a column of their table."
        )
    if len(distinct) < 2:
        raise InputError(
            f"In {data.root}, {name!r} is always {distinct[0]!r}. It needs two values."
        )
    if len(distinct) > 0.9 * len(data):
        raise InputError(
            f"In {data.root}, nearly every image has its own {name!r}, so keeping those apart "
            "would change nothing."
        )
    spellings: dict[str, str] = {}
    for value in distinct:
        spelling = re.sub(r"(?<=[^\W\d]) (?=\w)", "", plain(value))  # "plot 1" is "plot1"
        if (first := spellings.setdefault(spelling, value)) != value:
            raise InputError(
                f"In {data.root}, {name!r} is both {first!r} and {value!r}. Spell it one way."
            )
    return values
