"""Time to read a 10-million-row long CSV, against Polars' read and sort. One process per run."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from processes import measure_process_medians
from timing import print_header, print_row

ROW_COUNT, SERIES_COUNT, CHANNEL_COUNT = 10_000_000, 50_000, 20
JOBS = {
    "uneven": "uneven.read({!r})",
    "Polars": "pl.read_csv({!r}).sort('id', 'time', 'channel')",
}


def generate_tables():
    rng = np.random.default_rng(0)
    shuffled = pl.DataFrame(
        {
            "id": rng.integers(SERIES_COUNT, size=ROW_COUNT),
            "time": rng.uniform(0, 48, ROW_COUNT).round(4),
            "channel": pl.Series([f"channel_{index}" for index in range(CHANNEL_COUNT)]).gather(
                rng.integers(CHANNEL_COUNT, size=ROW_COUNT)
            ),
            "value": rng.normal(100, 20, ROW_COUNT).round(2),
        }
    )
    yield "Shuffled", shuffled
    yield "By id and time", shuffled.sort("id", "time")
    epoch_seconds = (1.7e9 + 600 * pl.col("id") + 3600 * pl.col("time")).cast(pl.Int64)
    timestamped = shuffled.with_columns(
        id=pl.format("p{}", "id"), time=pl.from_epoch(epoch_seconds)
    )
    yield "Text ids and dates, by time", timestamped.sort("time")


print_header("Rows", "Polars, seconds", "uneven, seconds", "Ratio", "uneven's peak memory")
with TemporaryDirectory() as directory:
    path = str(Path(directory, "long.csv"))
    for name, table in generate_tables():
        table.write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S")
        codes = [job.format(path) for job in JOBS.values()]
        (uneven_seconds, gigabytes), (polars_seconds, _) = measure_process_medians(codes)
        print_row(
            name,
            f"{polars_seconds:.1f}",
            f"{uneven_seconds:.1f}",
            f"{uneven_seconds / polars_seconds:.2f}",
            f"{gigabytes:.2f} GB",
        )
