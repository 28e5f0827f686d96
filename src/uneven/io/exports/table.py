"""`Table`: one source of a data set, with its own keywords."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from uneven.core.exceptions import InputError, format_items
from uneven.io.options import READ_OPTION_SPECS, normalize_keywords
from uneven.io.table_options import TABLE_OPTION_SPECS

GENERIC_TABLE_NAME = "table"


class Table:
    """A source with its own keywords, for `read`'s list of tables and for the tables it joins.

    Parameters
    ----------
    source : path, DataFrame or list of dicts
        The table, in any form that `read` accepts.
    **keywords
        The keywords of `read` that describe one table, such as `id`, `time`, `channel`, `value`,
        `where` and `sheet`. They take precedence over those given to `read`.

    Examples
    --------
    >>> labs = uneven.Table("labs.csv", time="drawn", channel="test", value="result")
    >>> data = uneven.read([labs, "vitals.csv"], id="stay")  # doctest: +SKIP
    """

    def __init__(self, source: object, **keywords: object) -> None:
        check_keys(keywords, TABLE_OPTION_SPECS)
        self.source = source
        self.keywords = {name: value for name, value in keywords.items() if value is not None}
        normalize_keywords(self.keywords)

    def __repr__(self) -> str:
        is_path = isinstance(self.source, str | os.PathLike)
        source = repr(str(self.source)) if is_path else f"<{type(self.source).__name__}>"
        keywords = "".join(f", {name}={value!r}" for name, value in self.keywords.items())
        return f"Table({source}{keywords})"


def check_keys(keys: Iterable[str], expected: Collection[str]) -> None:
    """Raise InputError for the first of `keys` that is not `expected`."""
    for key in keys:
        if key in expected:
            continue
        if key in READ_OPTION_SPECS:
            raise InputError(f"{key!r} applies to the whole data set, not to one table. Move it.")
        suggestions = get_close_matches(key.lower().replace("-", "_"), expected, 1)
        remedy = (
            f"Did you mean {suggestions[0]!r}?"
            if suggestions
            else f"Expected one of {format_items(expected, 50)}."
        )
        raise InputError(f"unknown keyword {key!r}. {remedy}")


def remove_name_numbers(name: str) -> str:
    """Return `name` without its numbers, which are dates, parts or patients: labs_2024 is labs."""
    return re.sub(r"[\W_]*\d[\d\W_]*", " ", name).strip() or GENERIC_TABLE_NAME


def get_table_stem(path: str | os.PathLike[str]) -> str:
    """Return the file name of `path` without its extensions."""
    return re.sub(r"(?i)(\.[a-z]\w*)?(\.gz)?$", "", Path(path).name, count=1)


@dataclass(frozen=True)
class TableEntry:
    """A table of a data set that is about to be read."""

    source: object
    name: str  # for messages, and to find the same table in another export
    fields: Mapping[str, Any]  # its own keywords, as fields of `ReadOptions`
    inherited: Mapping[str, Any] = field(default_factory=dict)  # the fields of a fitted model
    is_label_table: bool = False
    is_fitted_label_table: bool = False  # It may repeat rows, but need not have the label.

    @classmethod
    def from_source(cls, source: object, default_name: str) -> TableEntry:
        table = source if isinstance(source, Table) else Table(source)
        is_path = isinstance(table.source, str | os.PathLike)
        name = get_table_stem(table.source) if is_path else default_name  # type: ignore[arg-type]
        fields = normalize_keywords(table.keywords)
        return cls(table.source, str(fields.get("sheet", name)), fields)

    @property
    def frame_name(self) -> str:
        """What errors call the table if it has no path."""
        return f"The {self.name}" if self.name.endswith("table") else self.name.capitalize()
