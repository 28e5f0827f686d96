"""`Keyword`: the metadata and value normalization of one keyword of `read`.

The command line imports this module for `--help`, so it must not import NumPy or Polars.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from numbers import Real
from typing import Any, NamedTuple

from uneven.core.exceptions import InputError, check_choice

Names = tuple[str, ...]

TABLE_FORMATS = ("table", "rows")
SERIES_FORMATS = ("table", "ts", "ucr", "physionet2012", "uci-eeg", "npz", "mimic3", "meds")
IMAGE_FORMATS = ("idx", "images")
FORMATS = (*SERIES_FORMATS, "rows", *IMAGE_FORMATS)
CHANNEL_FORMATS = (*SERIES_FORMATS, "rows")
JOINABLE_FORMATS = tuple(name for name in SERIES_FORMATS if name != "meds")
# Each is a TOML file in exports/specifications, and is read as the format "table".
SPECIFICATION_FORMATS = ("mimic4", "eicu", "omop", "physionet2019")
DURATION_TYPE = "float, str or timedelta"
WILDCARD = "*"  # in `channels=`, every channel; in `missing=`, any text


class Keyword(NamedTuple):
    """Metadata of a `ReadOptions` field that is a keyword of `read` and a command-line option."""

    help: str
    formats: Names = FORMATS  # Any other format rejects the keyword.
    type_name: str = "str"  # as documented; for a list, the type of one item
    choices: Names = ()
    is_list: bool = False
    is_layout: bool = False  # It describes a file's layout, so only the same format inherits it.
    is_persistent: bool = True  # It is stored in `SeriesSet.roles`, from which `like=` inherits.
    # For a keyword that takes a mapping: the function that normalizes one of its values.
    normalize_entry: Callable[[Any], object] | None = None
    accepts_table: bool = False  # The value may be a path, a DataFrame or a `Table`.

    def normalize_value(self, name: str, value: object) -> object:
        """Validate `value`, and convert a list to a tuple and a timedelta to a string."""
        if self.normalize_entry and (isinstance(value, Mapping) or not self.accepts_table):
            return self._normalize_mapping(name, value, self.normalize_entry)
        if self.accepts_table:
            is_several = isinstance(value, list | tuple) and not is_record_list(value)
            if is_several and not self.is_list:
                raise InputError(f"`{name}=` must be a single table, not a list of tables.")
            return tuple(value if is_several else [value]) if self.is_list else value  # type: ignore[arg-type]
        if isinstance(value, Mapping) or (isinstance(value, list | tuple) and not self.is_list):
            expected = "a list that applies to all columns" if self.is_list else "a single value"
            raise InputError(f"`{name}=` must be {expected}, not {value!r}.")
        if self.choices:
            check_choice(name, value, self.choices)
        is_name = self.type_name == "str"  # A column or a code may be given as a number.
        if self.is_list:
            return tuple(str(item) if is_name else item for item in convert_to_tuple(value))
        if is_name:
            return str(value)
        if self.type_name == DURATION_TYPE:
            return normalize_duration(value)
        return value

    def _normalize_mapping(
        self, name: str, value: object, normalize_entry: Callable[[Any], object]
    ) -> dict[str, object]:
        if isinstance(value, Mapping):
            try:
                return {str(key): normalize_entry(entry) for key, entry in value.items()}
            except AttributeError, TypeError, ValueError:
                pass
        raise InputError(f"`{name}=` must be a {self.type_name}, not {value!r:.200}.")


def is_record_list(source: object) -> bool:
    """Return whether `source` is one table given as a list of dicts."""
    return isinstance(source, list | tuple) and bool(source) and isinstance(source[0], Mapping)


def convert_to_tuple(value: object) -> tuple[Any, ...]:
    return tuple(value if isinstance(value, Iterable) and not isinstance(value, str) else [value])


def normalize_duration(value: object) -> object:
    """Convert a timedelta, which is not serializable, to a string."""
    return f"{value.total_seconds()}s" if isinstance(value, timedelta) else value


def normalize_allowed_values(values: object) -> Names:
    """Return the values of one `where=` column as strings. "" stands for an empty cell."""
    if isinstance(values, Mapping):
        raise TypeError
    return tuple("" if value is None else str(value) for value in convert_to_tuple(values))


def normalize_unit_scales(scales: Mapping[object, Any]) -> dict[str, tuple[float, float]]:
    """Return {unit: (factor, offset)} for one channel of `unit_scales=`."""
    pairs = {
        str(unit): (scale, 0) if isinstance(scale, Real) else scale
        for unit, scale in scales.items()
    }
    if any(isinstance(pair, str) for pair in pairs.values()):
        raise TypeError
    numbers = {unit: (float(factor), float(offset)) for unit, (factor, offset) in pairs.items()}
    if not all(factor and math.isfinite(factor + offset) for factor, offset in numbers.values()):
        raise ValueError
    return numbers


def get_keyword_specs(options_class: type) -> dict[str, Keyword]:
    """Return the `Keyword` of each annotated field that `options_class` itself declares."""
    return {
        name: spec
        for name, annotation in options_class.__annotations__.items()
        for spec in getattr(annotation, "__metadata__", ())
    }
