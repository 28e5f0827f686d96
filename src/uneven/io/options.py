"""`ReadOptions`: the declaration, validation and inheritance of the keywords of `read`.

The command line imports this module for `--help`, so it must not import NumPy or Polars.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Annotated, Any

from uneven.core.exceptions import InputError
from uneven.io.keywords import (
    DURATION_TYPE,
    IMAGE_FORMATS,
    JOINABLE_FORMATS,
    SERIES_FORMATS,
    Keyword,
    Names,
    convert_to_tuple,
    get_keyword_specs,
)
from uneven.io.table_options import TABLE_OPTION_SPECS, TableOptions
lazy from uneven.data.schema import Schema
lazy from uneven.data.series import SeriesSet

# The keywords that name columns with one value per series, which a joined table may supply.
ATTRIBUTE_KEYWORDS = ("label", "group", "origin", "duration", "static")
# An explicit first keyword cancels a second one from a specification or a fitted model.
OUTCOME_ALTERNATIVES = (
    ("label", "dynamic_label"),
    ("dynamic_label", "label"),
    ("dynamic_label", "duration"),
)


@dataclass(frozen=True)
class ReadOptions(TableOptions):
    """The normalized keywords of `read`, passed to every reader.

    To add a keyword, annotate a field here or in `TableOptions` with `Keyword`, and add it to the
    signature of `read`. Validation, the docstring of `read` and the command-line options
    derive from the annotation.
    """

    format: Annotated[
        str | None,
        Keyword(
            "The file format: table, ts, ucr, physionet2012, uci-eeg, npz, mimic3, meds, idx, "
            "images; rows, for a table without time that has one sample per row; mimic4, eicu, "
            "omop or physionet2019; or the path of a TOML specification. Default: detected.",
            is_persistent=False,
        ),
    ] = None
    start: Annotated[
        float | str | None,
        Keyword(
            "Drop observations earlier than this duration after the origin, such as -6h.",
            SERIES_FORMATS,
            DURATION_TYPE,
        ),
    ] = None
    horizon: Annotated[
        float | str | None,
        Keyword(
            "Drop observations later than this duration after the origin, such as 48h.",
            SERIES_FORMATS,
            DURATION_TYPE,
        ),
    ] = None
    static_table: Annotated[
        tuple[object, ...] | None,
        Keyword(
            "Tables with one row per series or per group. They supply the columns named in "
            "`static=`, `origin=`, `group=`, `label=` and `duration=`.",
            JOINABLE_FORMATS,
            "path, DataFrame or Table",
            is_list=True,
            is_persistent=False,
            accepts_table=True,
        ),
    ] = None
    label_table: Annotated[
        object,
        Keyword(
            "A table of labels, joined on id. It may supply the same columns as `static_table=`.",
            type_name="path, DataFrame or Table",
            is_persistent=False,
        ),
    ] = None
    label_type: Annotated[
        str | None,
        Keyword(
            "'class' or 'number', for integer labels that could be either.",
            choices=("class", "number"),
        ),
    ] = None
    censored: Annotated[
        tuple[object, ...] | None,
        Keyword(
            "The event values that mean censored; '' is an empty cell. Default: 0 and False.",
            SERIES_FORMATS,
            "float or str",
            is_list=True,
        ),
    ] = None
    split: Annotated[
        str | None,
        Keyword(
            "The split of npz, idx or MEDS data: train, val or test.",
            ("npz", "idx", "meds"),
            is_persistent=False,
        ),
    ] = None
    window: Annotated[
        float | str | None,
        Keyword(
            "Split each recording into windows of this duration, such as 10min, which share "
            "a group. In MEDS, the lookback before each prediction time.",
            SERIES_FORMATS,
            DURATION_TYPE,
        ),
    ] = None
    stride: Annotated[
        float | str | None,
        Keyword(
            "The step between window starts. Default: `window=`.",
            JOINABLE_FORMATS,
            DURATION_TYPE,
        ),
    ] = None
    crop: Annotated[
        int | None,
        Keyword(
            "The side, in pixels, of the central square to keep of each image.",
            IMAGE_FORMATS,
            "int",
        ),
    ] = None
    size: Annotated[
        int | None, Keyword("The side, in pixels, to resize each image to.", IMAGE_FORMATS, "int")
    ] = None
    protocol: Annotated[
        str | None,
        Keyword(
            "'paper' applies Li and Marlin's filter to MIMIC-III values.",
            ("mimic3",),
            choices=("paper",),
        ),
    ] = None
    allow_shift: Annotated[
        bool | None,
        Keyword(
            "Let a model accept these series even if most have values or durations far outside its "
            "training range.",
            type_name="bool",
            is_persistent=False,
        ),
    ] = None
    # The remaining fields are derived, or come from `like=`.
    time_parts: Names | None = None  # `time=`, if it lists several columns; `time` is then None
    date_order: str | None = None
    date_column: str | None = None  # the column that was merged with the time of day
    categories: Mapping[str, Names] | None = None
    # The channel that each unit of a long table's channel was read into.
    unit_channels: Mapping[str, Mapping[str, str]] | None = None
    has_intervals: bool | None = None  # whether `duration=` is the stop time of each row
    numeric_static: Names | None = None  # the static features that are numbers
    # The persistent fields of each table, with its name and its columns.
    tables: tuple[Mapping[str, Any], ...] | None = None
    static_tables: tuple[Mapping[str, Any], ...] | None = None
    specification: str | None = None  # the shipped specification, such as "mimic4"
    fitted_channels: Names = ()
    fitted_shape: tuple[int, ...] = ()
    inherited: frozenset[str] = frozenset()  # the fields that were copied from `like.roles`
    shared: frozenset[str] = frozenset()  # the fields whose names may belong to another table

    @classmethod
    def from_keywords(
        cls, keywords: Mapping[str, object], like: Schema | SeriesSet | None
    ) -> ReadOptions:
        """Normalize `keywords`, and fill those that are None from `like.roles`."""
        explicit = normalize_keywords(keywords)
        if like is None:
            return cls(**explicit)
        inherited = {
            name: value
            for name, value in like.roles.items()
            if name not in explicit
            if name != "label_columns"  # It describes `like.labels`, and is not an option.
            if name not in LAYOUT_FIELDS or like.roles["format"] == explicit["format"]
        }
        for name, alternative in OUTCOME_ALTERNATIVES:
            if name in explicit:
                inherited.pop(alternative, None)
        return cls(
            **explicit,
            **inherited,
            fitted_channels=like.channels,
            fitted_shape=() if isinstance(like.domain, str) else like.domain,
            inherited=frozenset(inherited),
        )

    def check_keywords(self) -> None:
        """Raise `InputError` for an explicit keyword that does not apply to `self.format`."""
        for name, spec in READ_OPTION_SPECS.items():
            is_explicit = getattr(self, name) is not None and name not in self.inherited
            has_joined_table = self.label_table is not None or self.static_table is not None
            is_joined = has_joined_table and (
                name == "label" or (name in ATTRIBUTE_KEYWORDS and self.format in JOINABLE_FORMATS)
            )
            if is_explicit and self.format not in spec.formats and not is_joined:
                remedy = "Add `label_table=`" if name == "label" else "Remove it"
                raise InputError(f"`{name}=` does not apply to format {self.format!r}. {remedy}.")
        if self.stride is not None and self.window is None:
            raise InputError(
                f"`stride=` is {self.stride!r}, but it is the step between windows. Add `window=`."
            )

    def is_optional(self, keyword: str) -> bool:
        """Return whether the columns or channels that `keyword` names may be absent."""
        return keyword in self.inherited or keyword in self.shared

    @property
    def label_names(self) -> Names:
        return convert_to_tuple(self.label or ())

    @property
    def has_label_list(self) -> bool:
        return not isinstance(self.label, str | None)

    @property
    def explicit_decimal(self) -> str | None:
        return None if "decimal" in self.inherited else self.decimal

    def get_persistent_options(self) -> dict[str, object]:
        """Return the fields to store in `SeriesSet.roles`."""
        return {
            name: value
            for name, value in vars(self).items()
            if value is not None and name not in _TRANSIENT_FIELDS
        }


def normalize_keywords(keywords: Mapping[str, object]) -> dict[str, Any]:
    """Return the `ReadOptions` fields for the `keywords` that are not None."""
    fields: dict[str, Any] = {
        name: READ_OPTION_SPECS[name].normalize_value(name, value)
        for name, value in keywords.items()
        if value is not None
    }
    if fields.get("missing") == ("",):
        fields["missing"] = ()
    if not isinstance(fields.get("origin", 0), Real):
        fields["origin"] = str(fields["origin"])
    if (parts := fields.get("time")) is not None:
        is_split = len(parts) > 1
        fields["time"] = None if is_split else str(next(iter(parts), ""))
        fields["time_parts"] = parts if is_split else None
    if (labels := fields.get("label")) is not None and len(labels) < 2:
        fields["label"] = next(iter(labels), "")
    return fields


READ_OPTION_SPECS = TABLE_OPTION_SPECS | get_keyword_specs(ReadOptions)
LAYOUT_FIELDS = {
    "tables",
    "unit_channels",
    "date_column",
    "time_parts",
    *(name for name, spec in READ_OPTION_SPECS.items() if spec.is_layout),
}
_TRANSIENT_FIELDS = {
    "fitted_channels",
    "fitted_shape",
    "inherited",
    "shared",
    *(name for name, spec in READ_OPTION_SPECS.items() if not spec.is_persistent),
}
