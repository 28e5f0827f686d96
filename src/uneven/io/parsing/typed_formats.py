"""Parse the table formats that store column types: Parquet, JSON, SAS, SPSS and Stata.

Formats are recognized by content, because standard input has no file name.
"""

import io
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import polars as pl
lazy import pyreadstat

from uneven.core.exceptions import InputError
from uneven.core.memory import check_available_memory
from uneven.io.parsing.frames import cast_categoricals_to_string, convert_columns, convert_records
from uneven.io.parsing.sources import decode_text

PARQUET_MAGIC = b"PAR1"
_JSON_DETECTION_BYTES = 1 << 16
_JSON_START_PATTERN = re.compile(r'\[\s*\{\s*"|\{\s*"[^"\n]*"\s*:|\[\s*\[\s*[-\d"]')
_JSON_WHITESPACE_PATTERN = re.compile(r"[\s\ufeff]*")  # Concatenated files repeat the BOM.
_XPORT_RECORD_BYTES = 80
_BYTES_PER_PYTHON_CELL = 64.0  # pyreadstat builds lists of Python objects


class _ReadstatFormat(NamedTuple):
    name: str
    magic_pattern: bytes
    reader_name: str  # in pyreadstat


_XPORT = _ReadstatFormat("SAS transport", rb"HEADER RECORD\*{7}LIB", "read_xport")
_STATA = _ReadstatFormat("Stata", rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01", "read_dta")
_READSTAT_FORMATS = (
    _XPORT,
    _STATA,
    _ReadstatFormat("SAS", rb"\x00{12}\xc2\xea\x81\x60", "read_sas7bdat"),
    _ReadstatFormat("SPSS", rb"\$FL[23]", "read_sav"),
)


def is_typed_table(head: bytes) -> bool:
    """Return whether a file that starts with `head` is for `parse_typed_table`.

    `head` should extend past the first line, which may be the JSON title of a CSV file.
    """
    return head.startswith(PARQUET_MAGIC) or bool(_find_readstat_format(head)) or _is_json(head)


def parse_typed_table(content: bytes) -> pl.DataFrame:
    if content.startswith(PARQUET_MAGIC):
        return parse_parquet(content)
    if file_format := _find_readstat_format(content):
        return _parse_readstat_file(content, file_format)
    return _parse_json(content)


def parse_parquet(content: bytes) -> pl.DataFrame:
    table = pl.scan_parquet(content)
    estimated_bytes = 16.0 * table.select(pl.len()).collect().item() * len(table.collect_schema())
    check_available_memory(estimated_bytes, "this table", "Split it.")
    return cast_categoricals_to_string(table.collect())


def _is_json(head: bytes) -> bool:
    text = head[:_JSON_DETECTION_BYTES].decode(json.detect_encoding(head), "ignore").lstrip()
    if not text.startswith(("[", "{")):  # JSON lines after a comment are invalid JSON, not CSV.
        return 2 * text.count('\n{"') > text.count("\n")
    try:
        remainder = text[json.JSONDecoder().raw_decode(text)[1] :].strip()
    except ValueError, RecursionError:  # The first value is invalid, or longer than `text`.
        return bool(_JSON_START_PATTERN.match(text))
    # Otherwise, the first value is the title line of a delimited file.
    return remainder[:1] in ("", "{") or bool(re.search(r'(?m)^[\s\ufeff]?\{"', remainder))


def _parse_json(content: bytes) -> pl.DataFrame:
    """Parse an array of records, JSON lines, or an object of columns."""
    check_available_memory(12.0 * len(content), "this table", "Split it, or save it as Parquet.")
    try:
        values = list(_iter_json_values(decode_text(content)))
        if len(values) == 1 and isinstance(document := values[0], dict):
            member_types = {type(member) for member in document.values()}
            if member_types in ({list}, {dict}):
                return convert_columns(document)
            if list in member_types or not document:
                raise InputError(
                    "the JSON object is not a table; expected an array of records, one record per "
                    "line, or an object in which every member is a column."
                )
        return convert_records(
            values[0] if len(values) == 1 and isinstance(values[0], list) else values
        )
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"invalid JSON ({error}). Check whether the file is corrupt or truncated."
        ) from error


def _iter_json_values(text: str) -> Iterator[Any]:
    """Yield the top-level values. Unlike Polars, `json` accepts the NaN that Python writes."""
    decoder, index = json.JSONDecoder(), 0
    while (whitespace := _JSON_WHITESPACE_PATTERN.match(text, index)) and whitespace.end() < len(
        text
    ):
        value, index = decoder.raw_decode(text, whitespace.end())
        yield value


def _find_readstat_format(head: bytes) -> _ReadstatFormat | None:
    return next((item for item in _READSTAT_FORMATS if re.match(item.magic_pattern, head)), None)


def _parse_readstat_file(content: bytes, file_format: _ReadstatFormat) -> pl.DataFrame:
    """Parse a SAS, SPSS or Stata file. Value labels are not applied."""

    def call_reader(**keywords: object) -> tuple[pl.DataFrame, Any]:
        reader = getattr(pyreadstat, file_format.reader_name)
        if file_format is _XPORT:  # It declares no encoding. Latin-1 preserves the bytes.
            keywords["encoding"] = "ISO-8859-1"
        try:
            table, metadata = reader(io.BytesIO(content), output_format="polars", **keywords)
        except Exception as error:  # Corrupt bytes raise exceptions of many built-in types.
            cause = str(error).partition("\n")[0][:200]
            raise InputError(
                f"cannot be read as a {file_format.name} file ({cause}). Check whether it is "
                "corrupt or truncated."
            ) from error
        return table, metadata

    metadata = call_reader(metadataonly=True)[1]
    row_bytes = max(sum(metadata.variable_storage_width.values()), 1)
    row_count = metadata.number_rows or len(content) // row_bytes
    check_available_memory(
        _BYTES_PER_PYTHON_CELL * row_count * metadata.number_columns + len(content),
        f"this table of {row_count:,} rows",
        "Split it, or check whether it is corrupt.",
    )
    if file_format is _XPORT:
        _check_xport_records(content, row_bytes)
    if content.startswith(b"<stata_dta>") and b"</stata_dta>" not in content:
        raise InputError("the Stata file has no end tag. Check whether it is corrupt or truncated.")
    table = call_reader()[0]
    if file_format is _XPORT:
        table = table.with_columns(map(_decode_byte_strings, table.select(pl.col(pl.String))))
    if file_format is not _STATA and (names := table.select(pl.col(pl.Time)).columns):
        # A TIME column holds seconds, which pyreadstat wraps at 24 hours.
        seconds = call_reader(usecols=names, disable_datetime_conversion=True)[0]
        table = table.with_columns(
            (1e6 * column).round().cast(pl.Int64).cast(pl.Duration("us"))
            for column in seconds
            if not column.is_between(0, 86_400, closed="left").all()
        )
    # These formats store ids and labels as doubles.
    return table.with_columns(
        column.cast(pl.Int64)
        for column in table.select(pl.selectors.float())
        if ((column % 1 == 0) & (column.abs() <= 2**53)).all()
    )


def _decode_byte_strings(column: pl.Series) -> pl.Series:
    """Decode cells that were read as Latin-1 in the same way as a text file."""
    strings = column.filter(column.str.contains(r"[^\x00-\x7f]")).unique()
    return column.replace(strings, [decode_text(text.encode("latin-1")) for text in strings])


def _check_xport_records(content: bytes, row_bytes: int) -> None:
    """Detect truncation, and a second data set. The format stores no row count."""
    if (member_count := content.count(b"HEADER RECORD*******MEMB")) > 1:
        raise InputError(
            f"the SAS transport file holds {member_count} data sets; expected 1. Export each to "
            "its own file."
        )
    data_offset = content.find(b"HEADER RECORD*******OBS") + _XPORT_RECORD_BYTES
    padding = content[len(content) - (len(content) - data_offset) % row_bytes :]
    if len(content) % _XPORT_RECORD_BYTES or padding.strip(b" \0"):
        raise InputError(
            f"the SAS transport file ends inside a record, after {len(content):,} bytes. Check "
            "whether it is corrupt or truncated."
        )
