"""CSV and Excel files as people save them. Every cell stays text."""

import csv
import io
import re
from pathlib import Path

from plantbench.errors import InputError

SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm")
SEPARATORS = ",;\t|"
OTHER_NAMES = {"file": ("filename", "file_name", "file name", "image", "path"), "label": ("class",)}
CONTROL = re.compile(r"[\0-\x08\x0e-\x1f]")
Row = tuple[int, list[str]]  # line number, cells


def _split(text: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    return [(reader.line_num, cells) for cells in reader]


def _sheets(path: Path) -> list[list[Row]]:
    from openpyxl import load_workbook

    def text(cell: object) -> str:
        value, shown_as = getattr(cell, "value", None), getattr(cell, "number_format", "")
        if isinstance(value, int) and re.fullmatch("0+", shown_as or ""):
            return str(value).zfill(len(shown_as))  # the 01 that its author sees
        return "" if value is None else str(value)

    try:
        sheets = load_workbook(path, data_only=True).worksheets
    except Exception as error:  # the library's errors have no common base
        raise InputError(f"Can't read {path} as an Excel workbook: {error}") from None
    return [list(enumerate(([*map(text, row)] for row in sheet.rows), 1)) for sheet in sheets]


def _readings(path: Path, errors: str = "strict") -> list[list[Row]]:
    """The rows that aren't empty: of each sheet, or by each separator."""
    if path.suffix.lower().startswith(".xls"):
        readings = _sheets(path)
    else:
        try:
            text = path.read_text(encoding="utf-8-sig", errors=errors)
            readings = [_split(text, separator) for separator in SEPARATORS]
        except (OSError, UnicodeDecodeError, csv.Error) as error:
            raise InputError(f"Can't read {path} as a UTF-8 CSV file: {error}") from None
    stripped = [[(n, [cell.strip() for cell in cells]) for n, cells in rows] for rows in readings]
    return [[(line, cells) for line, cells in rows if any(cells)] for rows in stripped]


def _under_header(rows: list[Row], required: list[str]) -> tuple[list[str], list[Row]] | None:
    for i, (_, cells) in enumerate(rows):
        header = [cell.lower() for cell in cells]
        for name in (name for name in required if name not in header):
            header = [name if cell in OTHER_NAMES.get(name, ()) else cell for cell in header]
        if set(required) <= set(header):
            return header, rows[i + 1 :]
    return None


def has_columns(path: Path, required: list[str]) -> bool:
    """A table in another encoding still counts, so that it is refused and not overlooked."""
    return any(_under_header(rows, required) for rows in _readings(path, "replace"))


def read_table(
    path: Path, required: list[str], header_optional: bool = False
) -> list[tuple[str, dict[str, str]]]:
    """Each row's place, for messages, and its cells by lower-case column name.

    The header is the first row that names the required columns; that also settles the separator
    or the sheet. With `header_optional`, a table that has none holds just those columns, in order.
    """
    readings = _readings(path)
    found = list(filter(None, (_under_header(rows, required) for rows in readings)))
    if len(found) > 1:
        raise InputError(f"{path} has more than one sheet or table with {', '.join(required)}.")
    if found:
        return _records(path, found[0][0], required, found[0][1])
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
        if CONTROL.search("".join(cells)):
            raise InputError(f"{place} holds a control character: {cells}.")
        record = dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))
        if empty := [name for name in required if not record[name]]:
            raise InputError(f"{place} has no value for {', '.join(empty)}.")
        records.append((place, record))
    return records
