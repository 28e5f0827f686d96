"""Match the tables of a new export to those that a model was fitted on."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, NamedTuple

from uneven.core.exceptions import InputError, format_items
from uneven.core.notices import emit_warning
from uneven.io.exports.locating import (
    is_table_container,
    list_contained_tables,
    try_read_column_names,
)
from uneven.io.exports.table import TableEntry, remove_name_numbers
from uneven.io.keywords import Names
from uneven.io.options import ReadOptions
from uneven.io.parsing.columns import normalize_name
from uneven.io.parsing.loading import read_column_names
from uneven.io.parsing.opening import open_source

MIN_COLUMN_OVERLAP = 0.2  # the Jaccard index of two headers
_GENERIC_NAME_PATTERN = r"(static |label )?table"  # of a table without a name of its own


class Similarity(NamedTuple):
    """A sort key for how well a table matches a fitted one."""

    is_namesake: bool
    column_overlap: float
    name_similarity: float


class FittedTable(NamedTuple):
    name: str
    columns: Names  # its whole header
    required_columns: Names  # without which another table cannot be the same one
    fields: Mapping[str, Any]
    kind: str  # "measurements"; "features" or "outcomes", for a static table; or "labels"

    @property
    def is_static(self) -> bool:
        return self.kind != "measurements"

    def compute_similarity(self, entry: TableEntry) -> Similarity | None:
        """Return None if `entry` cannot be this table."""
        columns = try_read_column_names(entry.source, {**self.fields, **entry.fields})
        actual, fitted, required = (
            set(map(normalize_name, names))
            for names in (columns, self.columns, self.required_columns)
        )
        name, fitted_name = (
            remove_name_numbers(text).casefold() for text in (entry.name, self.name)
        )
        is_named = not re.fullmatch(_GENERIC_NAME_PATTERN, name)
        overlap, is_namesake = (
            len(actual & fitted) / len(actual | fitted),
            is_named and name == fitted_name,
        )
        if not (is_namesake or (required <= actual and overlap >= MIN_COLUMN_OVERLAP)):
            return None
        return Similarity(
            is_namesake, overlap, SequenceMatcher(None, name, fitted_name).ratio() * is_named
        )


def _assign_candidates(
    candidates: Sequence[TableEntry],
    fitted_tables: Sequence[FittedTable],
    is_allowed: Callable[[int, FittedTable], bool],
) -> dict[int, int]:
    """Return the index of the fitted table for each candidate that has one.

    Each fitted table first takes its best candidate. A candidate that is left over is another part
    of a table of measurements, if it matches that table as well as the best one does.
    """
    scores = sorted(
        (
            (similarity, -abs(index - fitted_index), index, fitted_index)
            for fitted_index, fitted in enumerate(fitted_tables)
            for index, candidate in enumerate(candidates)
            if is_allowed(index, fitted) and (similarity := fitted.compute_similarity(candidate))
        ),
        reverse=True,
    )
    matches: dict[int, int] = {}
    best_similarities: dict[int, Similarity] = {}
    for similarity, _, index, fitted_index in scores:
        if index not in matches and fitted_index not in best_similarities:
            matches[index], best_similarities[fitted_index] = fitted_index, similarity
    for similarity, _, index, fitted_index in scores:
        is_as_good = similarity[:2] >= best_similarities.get(fitted_index, similarity)[:2]
        if is_as_good and not fitted_tables[fitted_index].is_static:
            matches.setdefault(index, fitted_index)
    if skipped := {
        candidates[index].name
        for similarity, _, index, _ in scores
        if index not in matches and similarity.column_overlap == 1
    }:
        emit_warning(
            f"{format_items(sorted(skipped))} have the columns of a fitted table, which another "
            "table has matched. They are not read with its keywords."
        )
    return matches


def match_fitted_tables(
    tables: list[TableEntry], static_tables: list[TableEntry], options: ReadOptions, is_list: bool
) -> tuple[list[TableEntry], list[TableEntry]]:
    """Return the measurement tables and the static tables, each with its fitted fields.

    A directory or a workbook is searched for the fitted tables, and its other tables are ignored.
    """
    fitted_tables = [
        FittedTable(**table) for table in (*(options.tables or ()), *(options.static_tables or ()))
    ]
    source: Any = tables[0].source
    is_container = (
        not is_list
        and options.tables is not None
        and is_table_container(source)
        and not options.sheet
    )
    if is_container:
        static_names = [table.name.casefold() for table in fitted_tables if table.is_static]
        tables = list_contained_tables(Path(source).expanduser(), options, static_names)
    candidates = [*static_tables, *tables]

    def is_allowed(index: int, fitted: FittedTable) -> bool:
        return (
            fitted.is_static
            if index < len(static_tables)
            else is_container or is_list or not fitted.is_static
        )

    matches = _assign_candidates(candidates, fitted_tables, is_allowed)
    absent = [
        table.name
        for index, table in enumerate(fitted_tables)
        if index not in matches.values() and table.kind in ("measurements", "features")
    ]
    if absent:
        for index in range(len(candidates)):  # A damaged file may be the absent table.
            if index not in matches:
                _check_readable(candidates[index])
        emit_warning(f"The input lacks the fitted tables {format_items(absent)}.")
    matched_tables: tuple[list[TableEntry], list[TableEntry]] = [], []
    for index, candidate in enumerate(candidates):
        if index in matches:
            fitted = fitted_tables[matches[index]]
            entry = replace(
                candidate, inherited=fitted.fields, is_fitted_label_table=fitted.kind == "labels"
            )
            matched_tables[fitted.is_static].append(entry)
        elif index < len(static_tables) or not is_container:
            matched_tables[index < len(static_tables)].append(candidate)
    if not matched_tables[0]:
        names = (table.name for table in fitted_tables if not table.is_static)
        raise InputError(f"The input has none of the fitted tables {format_items(names)}.")
    return matched_tables


def _check_readable(entry: TableEntry) -> None:
    with open_source(entry.source, entry.frame_name) as source:
        if not (isinstance(source, Path) and source.suffix.lower() in (".txt", ".json")):  # notes
            read_column_names(source, ReadOptions(sheet=entry.fields.get("sheet")))
