"""Load a TOML specification: the keywords of `read`, and of each table, in a file."""

import os
import tomllib
from collections.abc import Mapping
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from uneven.core.exceptions import InputError, format_items
from uneven.io.exports.locating import DirectoryIndex, try_read_column_names
from uneven.io.exports.table import Table, check_keys
from uneven.io.keywords import SPECIFICATION_FORMATS, convert_to_tuple
from uneven.io.options import OUTCOME_ALTERNATIVES, READ_OPTION_SPECS, normalize_keywords
from uneven.io.parsing.columns import match_column
from uneven.io.parsing.opening import STANDARD_INPUT, open_source
from uneven.io.parsing.sources import FileGroup, decode_text, expand_glob, iter_streams
from uneven.io.table_options import TABLE_OPTION_SPECS

type Keywords = dict[str, Any]

SPECIFICATION_DIRECTORY = Path(__file__).with_name("specifications")
_MAX_HEADER_BYTES = 4_096
_TABLE_KEYS = ("static_table", "label_table", "channel_names")  # whose values can be tables


def is_specification_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".toml"


def expand_specifications(source: object, keywords: Keywords) -> tuple[object, Keywords]:
    """Replace a `source` or a `format=` that is a specification with its tables and keywords.

    `keywords` has no None values, and takes precedence.
    """
    if is_specification_path(source):
        with open_source(source, "") as path:
            source, defaults = _Specification(path, path.parent, False).resolve_sources(None)
        keywords = _override_keywords(defaults, keywords)
    format = keywords.get("format")
    if format in SPECIFICATION_FORMATS or is_specification_path(format):
        with open_source(_get_specification_path(format), "") as path:
            specification = _Specification(path, source, True)
        with open_source(source, "The table"):
            source, defaults = specification.resolve_sources(source)
        keywords = _override_keywords(defaults, keywords) | {
            "format": defaults.get("format", "table")
        }
    return source, keywords


def list_input_paths(source: object, keywords: Keywords) -> list[Path]:
    """Return every path that `read(source, **keywords)` opens or searches."""
    keywords = {name: value for name, value in keywords.items() if value is not None}
    tables, expanded = expand_specifications(source, keywords)
    pending = [source, keywords.get("format"), tables, *map(expanded.get, _TABLE_KEYS)]
    paths = []
    while pending:
        match pending.pop():
            case Table() as table:
                pending += [table.source, table.keywords.get("channel_names")]
            case list() | tuple() as items:
                pending += items
            case str() | Path() as path:
                paths.append(Path(path))
    return paths


def _get_specification_path(format: Any) -> Path:
    return (
        SPECIFICATION_DIRECTORY / f"{format}.toml"
        if format in SPECIFICATION_FORMATS
        else Path(format)
    )


def _override_keywords(defaults: Keywords, overrides: Keywords) -> Keywords:
    cancelled = {alternative for name, alternative in OUTCOME_ALTERNATIVES if name in overrides}
    return {name: value for name, value in defaults.items() if name not in cancelled} | overrides


def detect_specification(path: Path) -> str | None:
    """Return the shipped specification whose required tables and columns `path` has."""
    index = DirectoryIndex(path) if path.is_dir() else None
    for format in SPECIFICATION_FORMATS:
        content = _load_toml(_get_specification_path(format))
        if "tables" not in content:
            names = [content["time"], *content["channels"]]
            heads = (stream.read(_MAX_HEADER_BYTES) for _, stream in islice(iter_streams(path), 3))
            if any(all(name.encode() in head for name in names) for head in heads):
                return format
        elif index and all(
            _has_named_columns(index, {"id": content["id"]} | table)
            for table in (*content["tables"], *content["static_table"])
            if not table.get("optional")
        ):
            return format
    return None


def _has_named_columns(index: DirectoryIndex, table: Keywords) -> bool:
    names = [table[key] for key in ("id", "time", "channel", "value") if key in table]
    headers = (try_read_column_names(path, {}) for path in index.list_tables(table["source"]))
    return any(all(match_column(name, header) for name in names) for header in headers)


def _load_toml(path: Path) -> Keywords:
    try:
        return tomllib.loads(decode_text(path.read_bytes()).removeprefix("\ufeff"))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"the file is not valid TOML: {error}.") from error


class _Specification:
    """A parsed specification, and the directory in which its sources are looked up.

    If `is_template`, a source is found by name, in any subdirectory and with any extension.
    """

    def __init__(self, path: Path, root: object, is_template: bool) -> None:
        self.content, self.root, self.is_template = _load_toml(path), root, is_template
        check_keys(self.content, ["source", "tables", *READ_OPTION_SPECS])
        normalize_keywords(
            {
                name: value
                for name, value in self.content.items()
                if name not in ("source", "tables", *_TABLE_KEYS)
            }
        )

    def resolve_sources(self, default_source: object) -> tuple[object, Keywords]:
        """Return the source and the keywords to pass to `read`."""
        keywords = self._resolve_table_keywords(self.content)
        source, tables = keywords.pop("source", None), keywords.pop("tables", None)
        if source is not None and tables is not None:
            raise InputError("it has both 'source' and [[tables]]; expected one of them.")
        if is_specification_path(keywords.get("format")):
            keywords["format"] = self._get_root_directory() / keywords["format"]
        if isinstance(source, list) or tables is not None:
            if resolved := self._resolve_tables(source or tables):
                return resolved, keywords
            raise InputError("found none of the tables that the specification lists.")
        if default_source is not None:
            return default_source, keywords
        if source is None:
            raise InputError(
                "it names no table. Add 'source' or [[tables]]; or pass the data as the source, "
                "and this file as `format=`."
            )
        return self._locate_source(source, False), keywords

    def _resolve_table_keywords(self, keywords: Mapping[str, Any]) -> Keywords:
        resolved = dict(keywords)
        if "static_table" in keywords:
            resolved["static_table"] = self._resolve_tables(keywords["static_table"]) or None
        if "label_table" in keywords:
            resolved["label_table"] = self._resolve_table(keywords["label_table"])
        if not isinstance(names := keywords.get("channel_names", {}), Mapping) or "source" in names:
            resolved["channel_names"] = self._resolve_table(names)
        return {name: value for name, value in resolved.items() if value is not None}

    def _resolve_tables(self, items: object) -> list[Table]:
        items = [items] if isinstance(items, Mapping) else convert_to_tuple(items)
        return list(filter(None, map(self._resolve_table, items)))

    def _resolve_table(self, item: object) -> Table | None:
        keywords = dict(item) if isinstance(item, Mapping) else {"source": item}
        try:
            check_keys(keywords, ["source", "optional", *TABLE_OPTION_SPECS])
            if "source" not in keywords:
                raise InputError("it lacks the key 'source'.")
            source, is_optional = keywords.pop("source"), keywords.pop("optional", False)
            if not isinstance(is_optional, bool):
                raise InputError(f"'optional' must be true or false, not {is_optional!r}.")
            sources = source if isinstance(source, list) and source else [source]
            paths = list(filter(None, (self._locate_source(item, is_optional) for item in sources)))
            path = FileGroup.from_files(paths) if len(paths) > 1 else next(iter(paths), None)
            return None if path is None else Table(path, **self._resolve_table_keywords(keywords))
        except InputError as error:
            name = item.get("source", "") if isinstance(item, Mapping) else item
            raise InputError(f"table {name!r}: {error}") from error

    def _get_root_directory(self) -> Path:
        if not (isinstance(self.root, str | os.PathLike) and Path(self.root).expanduser().is_dir()):
            raise InputError(
                "`format=` lists several tables, so the source must be their directory. Extract "
                "an archive first."
            )
        return Path(self.root).expanduser()

    @cached_property
    def _index(self) -> DirectoryIndex:
        return DirectoryIndex(self._get_root_directory())

    def _locate_source(self, source: object, is_optional: bool) -> Path | None:
        if not isinstance(source, str):
            raise InputError(f"'source' must be a path, not {source!r}.")
        if source == STANDARD_INPUT:
            return Path(source)
        path = self._get_root_directory() / Path(source).expanduser()
        if path.exists() or expand_glob(path):
            return path
        if (self.is_template or not path.suffix) and (match := self._index.find_table(source)):
            return match
        if is_optional:
            return None
        names = format_items(file.name for file in self._index.list_files())
        raise InputError(f"no such file or directory{f'; found {names}' * bool(names)}.")
