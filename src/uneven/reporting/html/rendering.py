"""The report as one HTML page, and its figures and tables as SVG and CSV files."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined

from uneven.core.display import escape_control_characters, escape_formulas
from uneven.core.exceptions import InputError
from uneven.core.persistence.atomic import open_atomic
from uneven.core.types import PathLike
from uneven.reporting.html.document import Figure, Section, Table

_NON_XML_CHARACTERS = re.compile("[\ud800-\udfff\ufffe\uffff]")


def render_page(**variables: object) -> bytes:
    return _encode_text(_create_environment().get_template("page.html").render(variables))


def check_export_directory(directory: PathLike) -> None:
    existing = next(path for path in (Path(directory), *Path(directory).parents) if path.exists())
    if not existing.is_dir():
        raise InputError(
            f"`export=` is {directory}, but {existing} is a file; expected a directory."
        )


def export_files(sections: Sequence[Section], directory: PathLike) -> None:
    """Write each figure and table to `directory`, numbered as on the page."""
    try:
        Path(directory).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create `export=` {directory}: {error.strerror}.") from error
    for name, text in _iter_files(sections):
        with open_atomic(Path(directory, name)) as file:
            file.write(_encode_text(text))


def _iter_files(sections: Sequence[Section]) -> Iterator[tuple[str, str]]:
    macros = _create_environment().get_template("figures.svg").module
    figures: list[Figure] = [figure for section in sections for figure in section.figures]
    for number, figure in enumerate(figures, 1):
        text = getattr(macros, figure.kind)(figure.title, figure.layout, True)
        yield f"figure-{number:02}-{figure.name}.svg", str(text).strip() + "\n"
    for number, table in enumerate((table for own in sections for table in own.tables), 1):
        yield f"table-{number:02}-{table.name}.csv", _format_csv(table)


def _format_csv(table: Table) -> str:
    """The header is written as a row, since its names may repeat."""
    width = len(table.header)
    rows = [
        [_escape_text(cell) or None for cell in row] + [None] * (width - len(row))
        for row in (table.header, *table.rows)
    ]
    frame = pl.DataFrame(rows, {str(index): pl.String for index in range(width)}, orient="row")
    # Without a byte order mark, Excel assumes a legacy encoding.
    return escape_formulas(frame).write_csv(include_header=False, include_bom=True)


def _create_environment() -> Environment:
    return Environment(
        loader=PackageLoader(str(__package__)),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _encode_text(text: str) -> bytes:
    return _escape_text(text).encode()


def _escape_text(text: str) -> str:
    """Replace the characters that XML forbids, or that reorder text, with their escapes."""
    return _NON_XML_CHARACTERS.sub("\ufffd", escape_control_characters(text))
