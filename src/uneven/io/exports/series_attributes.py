"""Combine the attributes that several tables supply, and store them in the data set."""

from collections.abc import Sequence

import polars as pl

from uneven.core.exceptions import InputError, format_items
from uneven.data.time_units import get_conversion_factor
from uneven.io.exports.merging import convert_raw_times
from uneven.io.keywords import Names
from uneven.io.options import ReadOptions
from uneven.io.parsing import cells
from uneven.io.parsing.columns import match_column, normalize_name
from uneven.io.parsing.times.timestamps import TimeEncoding
from uneven.io.raw_dataset import RawDataset, SurvivalOutcome
from uneven.io.tables.attributes import Attribute

_STATIC_ROLES = ("static", "static_time")


def combine_attributes(
    attributes: Sequence[Attribute], ids: pl.Series, encoding: TimeEncoding, label_columns: Names
) -> list[Attribute]:
    """Return one attribute per role, static feature or label column, with times in `encoding`."""
    combined: dict[tuple[str, str], Attribute] = {}
    for attribute in attributes:
        attribute = _convert_times(attribute, encoding)
        key = attribute.role, normalize_name(attribute.column) * (attribute.role in _STATIC_ROLES)
        if attribute.role == "label" and label_columns:
            if (name := match_column(attribute.column, label_columns)) is None:
                continue  # a fitted model's label, which an explicit list overrides
            key = attribute.role, name
        combined[key] = (
            _coalesce_attributes(combined[key], attribute, ids) if key in combined else attribute
        )
    return list(combined.values())


def _convert_times(attribute: Attribute, target: TimeEncoding) -> Attribute:
    if (source := attribute.encoding) is None or not attribute.values.count():
        return attribute
    if attribute.role == "duration" and not source.is_datetime:
        if target.unit and not source.unit:
            raise InputError(
                f"`duration=` {attribute.column!r} holds numbers of an unknown unit. Set "
                "`time_unit=` to it, for the data set or in the `Table` that has the column."
            )
        return attribute._replace(
            values=attribute.values * get_conversion_factor(source.unit, target.unit)
        )
    return attribute._replace(
        role="stop" if attribute.role == "duration" else attribute.role,
        values=convert_raw_times(attribute.values.alias(attribute.column), source, target),
    )


def _coalesce_attributes(first: Attribute, second: Attribute, ids: pl.Series) -> Attribute:
    """Fill the nulls of `first` from `second`, with which it must otherwise agree."""
    if first.role == "group" and normalize_name(first.column) != normalize_name(second.column):
        return first  # two inferred columns, which may code the subjects differently
    if not (first.values.count() and second.values.count()):
        return first if first.values.count() else second
    values, others = first.values, second.values
    if first.role == "static_time":
        return first._replace(
            values=pl.select(pl.max_horizontal(values.alias("a"), others.alias("b"))).to_series()
        )
    texts = [cells.format_as_text(column) for column in (values, others)]
    keys = [cells.strip_number_padding(text.str.to_lowercase()) for text in texts]
    if (differs := (keys[0] != keys[1]).fill_null(False)).any():
        raise InputError(
            f"The tables disagree on the {first.role} column {first.column!r} for the series "
            f"{format_items(ids.filter(differs))}. Correct it, or name it in one `Table` only."
        )
    if values.dtype != others.dtype:
        return first._replace(values=cells.cast_losslessly(texts[0].fill_null(texts[1])))
    return first._replace(values=values.fill_null(others))


def apply_attributes(
    dataset: RawDataset, attributes: Sequence[Attribute], options: ReadOptions
) -> dict[str, object]:
    """Store `attributes` in `dataset`, and return the fields of `ReadOptions` that name them."""
    by_role = {attribute.role: attribute for attribute in attributes}
    static_features, static_times = dict(dataset.static_features), {}
    for role, column, values, _ in attributes:
        if role == "static":
            static_features[column] = (
                values.to_numpy()
                if values.dtype.is_float()
                else cells.convert_column_to_array(values)
            )
        elif role == "static_time":
            static_times[column] = values.cast(pl.Float64).to_numpy()
    # The features are in the order of `static=`, whichever tables they come from.
    order = {normalize_name(name): index for index, name in enumerate(options.static or ())}
    names = sorted(static_features, key=lambda name: order.get(normalize_name(name), len(order)))
    dataset.static_features = {name: static_features[name] for name in names}
    dataset.static_feature_times = static_times
    if group := by_role.get("group"):
        dataset.groups = cells.convert_column_to_array(group.values)
    if origin := by_role.get("origin"):
        dataset.origins = origin.values.to_numpy()
    label, duration = by_role.get("label"), by_role.get("duration") or by_role.get("stop")
    if duration and label:
        dataset.survival_outcome = SurvivalOutcome(
            label.values, duration.values, duration.role == "stop"
        )
    elif options.duration is not None:
        if "duration" not in options.inherited:
            raise InputError("`duration=` requires `label=`, the column of events.")
    elif label:
        dataset.labels = cells.convert_column_to_array(label.values)
    fields: dict[str, object] = {
        keyword: attribute.column
        for keyword, attribute in (
            ("label", label),
            ("group", group),
            ("duration", duration),
            ("origin", origin),
        )
        if attribute
    }
    if "stop" in by_role and not (by_role["stop"].encoding or TimeEncoding()).is_datetime:
        fields["has_intervals"] = True
    if "static" in by_role and "numeric_static" not in options.inherited:
        fields["numeric_static"] = tuple(
            name for name in names if static_features[name].dtype.kind == "f"
        )
    return fields
