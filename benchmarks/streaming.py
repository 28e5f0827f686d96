"""Peak memory of reading MIMIC-III at full size, simulated by copies of the demo with new ids."""

import gzip
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import datasets
import polars as pl
from timing import print_header, print_row

COPY_COUNT = int(sys.argv[1]) if sys.argv[1:] else 436  # 330 million chart events
READ_SCRIPT = """
import resource, sys, warnings, uneven
warnings.simplefilter("ignore")
data = uneven.read(sys.argv[1])
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
print(f"{len(data):,} {len(data.values):,} {peak:.1f}")
"""

with TemporaryDirectory() as directory:
    for name in ("ADMISSIONS", "OUTPUTEVENTS", "CHARTEVENTS"):
        table = pl.read_csv(datasets.get_path(f"mimic-iii-demo/{name}.csv.gz"), infer_schema=False)
        # Descending time order is the worst case for the number of buffered rows.
        table = table.sort("admittime" if name == "ADMISSIONS" else "charttime", descending=True)
        with gzip.open(Path(directory) / f"{name}.csv.gz", "wb", compresslevel=1) as file:
            for copy_index in range(COPY_COUNT):
                renumbered = table.with_columns(pl.col("hadm_id").cast(int) + copy_index * 10**6)
                file.write(renumbered.write_csv(include_header=not copy_index).encode())
    stdout = subprocess.check_output([sys.executable, "-c", READ_SCRIPT, directory], text=True)
print_header("Chart events", "Series", "Observations", "Peak GB")
print_row(f"{COPY_COUNT * len(table):,}", *stdout.split())
