"""CSV files as people save them. Every cell stays text."""

import csv
import io
import re
from pathlib import Path

from plantbench.errors import InputError

SEPARATORS = ",;\t|"
Row = tuple[int, list[str]]  # line number, cells


def _split(text: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    return [(line, cells) for line, cells in rows if any(cells)]


def read_table(
    path: Path, required: list[str], header_optional: bool = False
) -> list[tuple[str, dict[str, str]]]:
    """Each row's place, for messages, and its cells by lower-case column name.

    The header is the first row that names the required columns; that also settles the separator.
    With `header_optional`, a table that has none holds just those columns, in order.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
        readings = [_split(text, separator) for separator in SEPARATORS]
    except (OSError, UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"Can't read {path} as a UTF-8 CSV file: {error}") from None
    for rows in readings:
        for i, (_, cells) in enumerate(rows):
            header = [cell.lower() for cell in cells]
            if set(required) <= set(header):
                return _records(path, header, required, rows[i + 1 :])
    if not header_optional:
        raise InputError(f"{path} needs a header row with the columns {', '.join(required)}.")
    rows = max(readings, key=lambda rows: sum(len(cells) >= len(required) for _, cells in rows))
    return _records(path, required, required, rows)


def _records(
    path: Path, header: list[str], required: list[str], rows: list[Row]
) -> list[tuple[str, dict[str, str]]]:
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"{path} has more than one column named {repeated[0]!r}.")
    records = []
    for line, cells in rows:
        place = f"{path}, line {line}"
        if any(cells[len(header) :]):
            raise InputError(
                f"{place} has {len(cells)} cells, but there are {len(header)} columns."
            )
        if re.search(r"[\0-\x08\x0e-\x1f]", "".join(cells)):
            raise InputError(f"{place} holds a control character: {cells}.")
        record = dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))
        if empty := [name for name in required if not record[name]]:
            raise InputError(f"{place} has no value for {', '.join(empty)}.")
        records.append((place, record))
    return records
