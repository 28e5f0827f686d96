"""Static features of MEDS data sets, and the column names and codes that MEDS defines."""

import polars as pl

from uneven.core.notices import emit_warning
from uneven.core.types import Array
from uneven.io.options import ReadOptions
from uneven.io.parsing import cells
from uneven.io.parsing.columns import resolve_option_columns
from uneven.preprocessing.static_features import MAX_STATIC_CATEGORIES

SUBJECT_COLUMN, PREDICTION_TIME_COLUMN = "subject_id", "prediction_time"
AGE_FEATURE, MICROSECONDS_PER_YEAR = "age", 365.25 * 86_400e6
IS_BIRTH, IS_DEATH = (
    pl.col("code").str.contains(f"^MEDS_{event}(//|$)") for event in ("BIRTH", "DEATH")
)


def extract_meds_static_features(
    events: pl.DataFrame, samples: pl.DataFrame, options: ReadOptions
) -> dict[str, Array]:
    """Return the age and the codes without a time, with one value per row of `samples`.

    The age is in years at the prediction time. The code GENDER//F gives the feature GENDER the
    value "F".
    """
    code_parts = (
        pl.col("code").str.splitn("//", 2).struct.rename_fields(["name", "text"]).struct.unnest()
    )
    static_events = (
        events.drop("text")
        .filter(pl.col("time").is_null(), ~IS_BIRTH, ~IS_DEATH)
        .with_columns(code_parts)
        .with_columns(name=pl.when(pl.col("value").is_null()).then("name").otherwise("code"))
    )

    def get_sample_values(rows: pl.DataFrame, column: pl.Expr) -> pl.Series:
        minimums = rows.group_by(SUBJECT_COLUMN).agg(minimum=column.min())
        return samples.join(minimums, SUBJECT_COLUMN, how="left", maintain_order="left")["minimum"]

    features = {}
    if (birth_times := get_sample_values(events.filter(IS_BIRTH), pl.col("time"))).count():
        features[AGE_FEATURE] = (
            (samples[PREDICTION_TIME_COLUMN] - birth_times) / MICROSECONDS_PER_YEAR
        ).to_numpy()
    for (name,), rows in sorted(static_events.partition_by("name", as_dict=True).items()):
        if rows["value"].count():
            features[name] = get_sample_values(rows, pl.col("value")).to_numpy()
        elif rows["text"].n_unique() > MAX_STATIC_CATEGORIES:
            emit_warning(
                f"The static feature {name!r} was not used: it has {rows['text'].n_unique():,} "
                f"distinct values, and a categorical feature has at most {MAX_STATIC_CATEGORIES}."
            )
        elif (
            rows.n_unique([SUBJECT_COLUMN, "text"]) > rows[SUBJECT_COLUMN].n_unique()
        ):  # A subject has several values, so use one indicator per code.
            for (code,), code_rows in sorted(rows.partition_by("code", as_dict=True).items()):
                features[code] = (
                    samples[SUBJECT_COLUMN]
                    .is_in(code_rows[SUBJECT_COLUMN].implode())
                    .cast(float)
                    .to_numpy()
                )
        else:
            features[name] = cells.convert_column_to_array(
                get_sample_values(rows, pl.col("text").fill_null("present"))
            )
    selected = (
        features
        if options.static is None
        else resolve_option_columns(options, "static", list(features), "static feature")
    )
    return {name: features[name] for name in selected}
