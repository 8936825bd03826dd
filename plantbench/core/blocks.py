"""What a section of the report is made of. Text is escaped, unless it is `markupsafe.Markup`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


class Heading(NamedTuple):
    text: str
    minor: bool = False


class Paragraph(NamedTuple):
    text: str
    style: Literal["soft", "note"] = "soft"


class NamedTable(NamedTuple):
    """It is also saved under its name, as CSV and LaTeX."""

    name: str
    table: Table
    most_rows: int | None = None  # on the page


class Plot(NamedTuple):
    """It is also saved under its name, as PDF and PNG. With no `figure` it is left out."""

    name: str
    figure: "Figure | None"
    title: str
    caption: str
    number: int | None = None  # of the paper's figure that it follows


class Details(NamedTuple):
    """Folded away behind its summary."""

    summary: str
    blocks: Sequence[Paragraph | NamedTable]
    is_open: bool = False


Block = Heading | Paragraph | NamedTable | Plot | Details
