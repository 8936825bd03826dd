"""The columns in which a table gives its boxes."""

import re
from pathlib import Path

from plantbench.data.tables import NOTHING, Record, Table
from plantbench.errors import InputError

CORNERS = ["xmin ymin xmax ymax", "x1 y1 x2 y2", "x0 y0 x1 y1", "left top right bottom"]
CORNERS += ["xtl ytl xbr ybr", "minx miny maxx maxy"]
ORIGINS, CENTRES = (
    ["bx by", "x y", "xmin ymin", "x0 y0", "x1 y1", "left top"],
    ["xcenter ycenter", "cx cy", "xc yc"],
)
CENTRES += ["xcentre ycentre", "centerx centery", "centrex centrey"]
FORMS = [
    *((form.split(), "corners") for form in CORNERS),
    *((f"{at} {size}".split(), "origin") for size in ("w h", "width height") for at in ORIGINS),
    *((f"{at} {size}".split(), "centre") for size in ("w h", "width height") for at in CENTRES),
]
EDGE = re.compile(r"[xy](min|max|tl|br)")
WHOLE_BOX = re.compile(r"(bounding|bnd|b)box(es)?|boxes|regionshape\w*")
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
THOUSANDS = re.compile(r"[1-9]\d?[.,]\d{3}")
Drawn = tuple[tuple[float, ...], tuple[int, ...]]  # the corners, and the size that they are on


def _plain(column: str) -> str:
    return re.sub(r"^(bounding|bnd|b)?box(?=.)(?!es$)", "", re.sub(r"[\W_]", "", column))


class BoxColumns:
    """Without all four, x and y are something else, like a place in the field."""

    def __init__(self, path: Path, table: Table) -> None:
        named = {_plain(column): column for column in table.spelled}
        form, self._kind = next(((f, k) for f, k in FORMS if set(f) <= named.keys()), ([], ""))
        self.columns = [named[name] for name in form]
        edges, whole = (
            [named[n] for n in named if each.fullmatch(n)] for each in (EDGE, WHOLE_BOX)
        )
        if not form and (stray := whole or edges[2:]):
            raise InputError(
                f"{path} has a column {table.spelled[stray[0]]!r}, but not the four of a box. Name "
                "them xmin, ymin, xmax and ymax, or x, y, w and h."
            )
        # Beside corners, as TensorFlow's tables have them, these are the photograph's.
        sizes = [("imagewidth", "imageheight"), ("imgwidth", "imgheight")]
        sizes += [("width", "height")] if self._kind == "corners" else []
        size = next((each for each in sizes if form and set(each) <= named.keys()), ())
        self.columns += [named[name] for name in size]
        cells = [record.cells[column] for record in table.records for column in self.columns[:4]]
        numbers = list(filter(NUMBER.fullmatch, cells))
        fractions = [cell for cell in numbers if re.search("[.,]", cell)]
        self._has_fractions = any(not THOUSANDS.fullmatch(cell) for cell in fractions)
        if fractions and all(float(cell.replace(",", ".")) <= 1.01 for cell in numbers):
            raise InputError(f"{path} gives its boxes as shares of the image. Give them in pixels.")

    def _number(self, record: Record, column: str) -> float:
        text = record.cells[column]
        if not NUMBER.fullmatch(text):
            raise InputError(f"{record.place}: {column} is {text!r}, not a number.")
        if THOUSANDS.fullmatch(text) and not self._has_fractions:
            raise InputError(
                f"{record.place}: {column} is {text!r}, which could be a fraction or thousands. "
                "Write it as a whole number."
            )
        return float(text.replace(",", "."))

    def of(self, record: Record) -> Drawn | None:
        if all(record.cells[column].lower() in NOTHING for column in self.columns[:4]):
            return None
        x, y, w, h = (self._number(record, column) for column in self.columns[:4])
        if self._kind == "corners":
            w, h = w - x, h - y
        elif self._kind == "centre":
            x, y = x - w / 2, y - h / 2
        size = [self._number(record, c) if record.cells[c] else 0 for c in self.columns[4:]]
        is_the_boxs = size and abs(size[0] - w) <= 1 and abs(size[1] - h) <= 1
        drawn_on = (0, 0) if is_the_boxs or not size else tuple(map(round, size))
        return (x, y, x + w, y + h), drawn_on
