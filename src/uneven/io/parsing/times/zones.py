"""Infer a time zone from UTC offsets, and localize naive times."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

import polars as pl

from uneven.core.exceptions import InputError

UNKNOWN_ZONE = "Etc/UTC"  # for offsets that match no zone; "UTC" is for offsets of 0


def get_fixed_offset_zone(offset_minutes: int) -> str | None:
    """Return the zone of a constant offset, which exists for whole hours only."""
    hours, minutes = divmod(offset_minutes, 60)
    if minutes or not -12 <= hours <= 14:
        return None
    return f"Etc/GMT{-hours:+d}" if hours else "UTC"


def infer_time_zone(timestamps: pl.Series, offset_minutes: pl.Series) -> str:
    """Return a zone that has these offsets at these naive UTC `timestamps`."""
    table = (
        pl.DataFrame({"timestamp": timestamps, "offset": offset_minutes})
        .drop_nulls()
        .sort("timestamp")
    )
    offset = pl.col("offset")
    changes = table.filter(offset.ne_missing(offset.shift()) | offset.ne_missing(offset.shift(-1)))
    if changes["offset"].n_unique() == 1 and (zone := get_fixed_offset_zone(changes["offset"][0])):
        return zone

    def has_offset(zone: ZoneInfo, timestamp: datetime, minutes: int) -> bool:
        return timestamp.replace(tzinfo=UTC).astimezone(zone).utcoffset() == timedelta(
            minutes=minutes
        )

    rows = changes.rows()
    for name in sorted(name for name in available_timezones() if "/" in name):
        if all(has_offset(ZoneInfo(name), *row) for row in rows):
            return name
    return UNKNOWN_ZONE


def localize_times(local_times: pl.Series, zone: str) -> pl.Series:
    """Localize naive times to `zone`. An ambiguous time resolves to its first occurrence."""
    if zone == UNKNOWN_ZONE:
        raise InputError(
            f"{local_times.name!r} has no time zone, and the other times have offsets from "
            "several zones. Add a UTC offset, such as +01:00."
        )
    return local_times.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
