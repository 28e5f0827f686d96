"""Time and memory to read exports: joined tables, a selection from a huge one, and many files."""

import os
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from processes import measure_process, measure_process_medians
from timing import print_header, print_row

STAY_COUNT = 50_000
# (rows, codes) of each table of measurements
TABLE_SIZES = {"labs": (5_000_000, 100), "vitals": (4_000_000, 8), "outputs": (1_000_000, 12)}
EPOCH_SECONDS, STAY_HOURS = 1_700_000_000, 96
UNEVEN_JOIN = """
uneven.read(
    [f"{{root}}/{{name}}.csv" for name in {names}], id="stay_id", time="charttime",
    channel="itemid", value="value", static_table=f"{{root}}/admissions.csv", origin="admittime",
    horizon={horizon}, static=["age", "sex"], label="died",
)
"""
# It neither checks nor merges repeats, and leaves the rows in a table.
POLARS_JOIN = """
def scan(name, time):
    table = pl.scan_csv(f"{{root}}/{{name}}.csv")
    return table.with_columns(pl.col(time).str.to_datetime("%Y-%m-%d %H:%M:%S", cache=False))

stays = scan("admissions", "admittime")
rows = pl.concat(scan(name, "charttime") for name in {names})
hours = (pl.col("charttime") - pl.col("admittime")).dt.total_seconds() / 3600
rows = rows.join(stays.select("stay_id", "admittime"), "stay_id")
rows = rows.select("stay_id", "itemid", "value", time=hours).filter(pl.col("time") <= {horizon})
pl.collect_all([rows.sort("stay_id", "time", "itemid"), stays])
"""
PANDAS_LOOP = """
pd.concat({path.stem: pd.read_csv(path, sep="|") for path in sorted(Path(root).glob("*.psv"))})
"""


def generate_measurements(rng, row_count, code_count, first_code=0):
    stays, codes = (
        rng.integers(STAY_COUNT, size=row_count),
        rng.integers(code_count, size=row_count),
    )
    seconds = EPOCH_SECONDS + 600 * stays + rng.integers(STAY_HOURS * 3600, size=row_count)
    return pl.DataFrame(
        {
            "subject_id": 10_000_000 + stays // 2,
            "stay_id": 30_000_000 + stays,
            "charttime": pl.from_epoch(pl.Series(seconds)),
            "itemid": first_code + codes,
            "value": rng.normal(100, 20, row_count).round(2),
            "valueuom": pl.Series(["mg/dL", "mmol/L", "%"]).gather(codes % 3),
        }
    )


def write_csv(table, file, **options):
    table.write_csv(file, datetime_format="%Y-%m-%d %H:%M:%S", **options)


def write_export(root, is_sorted):
    rng, stays = np.random.default_rng(0), np.arange(STAY_COUNT)
    admissions = {
        "subject_id": 10_000_000 + stays // 2,
        "stay_id": 30_000_000 + stays,
        "admittime": pl.from_epoch(pl.Series(EPOCH_SECONDS + 600 * stays)),
        "age": rng.integers(18, 90, STAY_COUNT),
        "sex": rng.choice(["F", "M"], STAY_COUNT),
        "died": rng.integers(2, size=STAY_COUNT),
    }
    write_csv(pl.DataFrame(admissions), root / "admissions.csv")
    for index, (name, size) in enumerate(TABLE_SIZES.items(), 1):
        table = generate_measurements(rng, *size, first_code=1000 * index)
        write_csv(table.sort("stay_id", "charttime") if is_sorted else table, root / f"{name}.csv")


def benchmark_join(root):
    print_header("Rows", "Hours kept", "Polars, seconds", "uneven, seconds", "Ratio", "Peak memory")
    for order, is_sorted in (("By stay and time", True), ("Shuffled", False)):
        write_export(root, is_sorted)
        for horizon in (24, STAY_HOURS):
            codes = [
                code.format(names=[*TABLE_SIZES], horizon=horizon)
                for code in (UNEVEN_JOIN, POLARS_JOIN)
            ]
            (seconds, gigabytes), (peer_seconds, _) = measure_process_medians(
                codes, f"root = {str(root)!r}"
            )
            ratio = f"{seconds / peer_seconds:.2f}"
            print_row(
                order,
                horizon,
                f"{peer_seconds:.1f}",
                f"{seconds:.1f}",
                ratio,
                f"{gigabytes:.2f} GB",
            )


def benchmark_selection(root):
    """Keep one code of a growing file. Only the first ten million rows have it."""
    print_header("Rows in the file", "Keyword", "Seconds", "Peak memory")
    rng, path = np.random.default_rng(0), root / "chart.csv"
    for block in range(1, 11):
        with path.open("ab") as file:
            table = generate_measurements(rng, 10_000_000, 10, first_code=int(block > 1))
            write_csv(table, file, include_header=block == 1)
        for keyword in ("where={'itemid': 0}", "channels=['0']") if block in (1, 10) else ():
            roles = "id='stay_id', time='charttime', channel='itemid', value='value'"
            seconds, gigabytes = measure_process(f"uneven.read({str(path)!r}, {roles}, {keyword})")
            print_row(
                f"{block * 10} million", f"`{keyword}`", f"{seconds:.0f}", f"{gigabytes:.2f} GB"
            )


def benchmark_files(root):
    archive = Path(os.environ["UNEVEN_DATA"], "physionet2019", "training_setA.tar.gz")
    with tarfile.open(archive) as members:
        members.extractall(root)
    setup = f"import pandas as pd; from pathlib import Path; root = {str(root / 'training_setA')!r}"
    codes = [PANDAS_LOOP, "uneven.read(root)", f"uneven.read({str(archive)!r})"]
    (peer_seconds, _), *results = measure_process_medians(codes, setup)
    print_header("Source", "pandas, seconds", "uneven, seconds", "Speed-up", "Peak memory")
    for name, (seconds, gigabytes) in zip(("Directory", "Archive"), results, strict=True):
        print_row(
            name,
            f"{peer_seconds:.1f}",
            f"{seconds:.1f}",
            f"{peer_seconds / seconds:.1f}×",
            f"{gigabytes:.2f} GB",
        )


BENCHMARKS = {"join": benchmark_join, "selection": benchmark_selection, "files": benchmark_files}
if __name__ == "__main__":
    for name in sys.argv[1:] or BENCHMARKS:
        with TemporaryDirectory() as directory:
            BENCHMARKS[name](Path(directory))
