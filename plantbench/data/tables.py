"""CSV and Excel files as people save them. Every cell stays text."""

import csv
import io
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from plantbench.data.account import Account
from plantbench.errors import InputError

SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm")
SEPARATORS = ",;\t|"
NOTHING = ("", "na", "n/a", "nan", "none", "null", "-")  # in a column that may be left empty
# For a column that no header names: the first of these lists that has a match counts.
OTHER_NAMES = {
    "file": ["filename file_name image path", "filepath file_path image_path image_name image_id"],
    "label": ["class", "class_name label_name labels"],
}
SPREADSHEET_ERROR = re.compile(r"#(N/A|NV|REF!|VALUE!|NAME\?|DIV/0!|NULL!|NUM!|SPILL!)")
CONTROL = re.compile(r"[\0-\x08\x0e-\x1f]")
SWALLOWED_ROW = re.compile(r"(?i)\n.*\.(jpe?g|png|tiff?|heic)\b.*[,;\t|]")
Row = tuple[int, list[str]]  # line number, cells


class Record(NamedTuple):
    place: str  # for messages
    cells: dict[str, str]  # by lower-case column name


class Table(NamedTuple):
    spelled: dict[str, str]  # each column's name, as the file has it
    records: list[Record]


def _split(text: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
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


def _tidy(readings: list[list[Row]]) -> list[list[Row]]:
    def strip(cell: str) -> str:
        return cell if SWALLOWED_ROW.search(cell) else cell.strip()

    stripped = [[(n, list(map(strip, cells))) for n, cells in rows] for rows in readings]
    return [[(line, cells) for line, cells in rows if any(cells)] for rows in stripped]


def _readings(path: Path) -> list[list[Row]]:
    """The rows that aren't empty: of each sheet, or by each separator."""
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _tidy(_sheets(path))
    try:
        text = path.read_text(encoding="utf-8-sig")
        return _tidy([_split(text, separator) for separator in SEPARATORS])
    except UnicodeDecodeError:
        raise InputError(f'{path} isn\'t in UTF-8. Save it as "CSV UTF-8", or as .xlsx.') from None
    except (OSError, csv.Error) as error:
        raise InputError(f"Can't read {path} as a table: {error}") from None


def glance(path: Path, separators: str = SEPARATORS, count: int = -1) -> list[list[Row]]:
    """The readings of its first `count` bytes, whatever their encoding: to see what it is about."""
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _readings(path)
    try:
        with path.open("rb") as stream:
            text = stream.read(count).decode("utf-8-sig", "ignore").replace("\0", "")
        return _tidy([_split(text, separator) for separator in separators])
    except (OSError, csv.Error) as error:
        raise InputError(f"Can't read {path} as a table: {error}") from None


def _header(cells: list[str], required: list[str]) -> list[str] | None:
    header = [cell.lower() for cell in cells]
    for name in required:
        for others in OTHER_NAMES.get(name, ()):
            if name not in header:
                header = [name if c.replace(" ", "_") in others.split() else c for c in header]
    return header if set(required) <= set(header) else None


def _from_header_on(rows: list[Row], required: list[str]) -> list[Row]:
    return next((rows[i:] for i, (_, cells) in enumerate(rows) if _header(cells, required)), [])


def has_columns(path: Path, required: list[str]) -> bool:
    """A table in another encoding still counts, so that it is refused and not overlooked."""
    with suppress(InputError):
        return any(_from_header_on(rows, required) for rows in glance(path, count=2**16))
    return False


def read_table(
    path: Path, required: list[str], account: Account, header_optional: bool = False
) -> Table:
    """Without its faulty rows, which go into the account.

    The header is the first row that names the required columns; that also settles the separator
    or the sheet. With `header_optional`, a table that has none holds just those columns, in order.
    """
    readings = _readings(path)
    found = list(filter(None, (_from_header_on(rows, required) for rows in readings)))
    if len(found) > 1:
        raise InputError(f"{path} has more than one sheet or table with {', '.join(required)}.")
    if found:
        (_, spelled), *rows = found[0]
    elif header_optional:
        spelled = required
        rows = max(readings, key=lambda rows: sum(len(cells) >= len(required) for _, cells in rows))
    else:
        raise InputError(
            f"{path} needs a header row with the columns {', '.join(required)}, in UTF-8."
        )
    header = _header(spelled, required) or []
    if repeated := [name for name in header if name and header.count(name) > 1]:
        both = " and ".join(
            repr(s) for s, n in zip(spelled, header, strict=True) if n == repeated[0]
        )
        raise InputError(f"{path} has more than one column named {repeated[0]!r}: {both}.")
    records = []
    for line, cells in rows:
        with account.trying():
            records.append(_record(f"{path}, line {line}", header, required, cells))
    return Table({n: s for n, s in zip(header, spelled, strict=True) if n}, records)


def _record(place: str, header: list[str], required: list[str], cells: list[str]) -> Record:
    if any(cells[len(header) :]):
        raise InputError(f"{place} has {len(cells)} cells, but there are {len(header)} columns.")
    if CONTROL.search("".join(cells)):
        raise InputError(f"{place} holds a control character: {cells}.")
    if any(SWALLOWED_ROW.search(cell) for cell in cells):
        raise InputError(f'{place} ends a cell that holds other rows. Is there a stray " above it?')
    row = dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))
    if empty := [name for name in required if not row[name]]:
        raise InputError(f"{place} has no value for {', '.join(empty)}.")
    return Record(place, row)
