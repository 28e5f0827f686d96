"""Loaders for the public datasets in the directory given by UNEVEN_DATA."""

import gzip
import os
import tarfile
import warnings
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

import uneven

warnings.simplefilter("ignore", uneven.Notice)


def get_path(name):
    if "UNEVEN_DATA" not in os.environ:
        raise SystemExit(
            "UNEVEN_DATA is not set; expected the dataset directory. See docs/benchmarks.md."
        )
    return Path(os.environ["UNEVEN_DATA"]) / name


@cache
def load_eeg(length=32):
    """Load the 600 trials, downsampled by a stride of 256 // length."""
    trials = uneven.read(get_path("uci-eeg/SMNI_CMI_TRAIN.tar.gz"))
    return uneven.SeriesSet.from_arrays(
        trials.to_array()[:, :: 256 // length],
        ids=trials.ids,
        channels=trials.channels,
        labels=trials.labels,
        groups=trials.groups,
    )


def drop_groups(data):
    """Remove the subject groups so that folds split by trial, as in the I-SEA paper."""
    return replace(data, groups=None)


@cache
def load_icu(split="a"):
    return uneven.read(
        get_path(f"physionet2012/set-{split}.tar.gz"),
        label_table=get_path(f"physionet2012/Outcomes-{split}.txt"),
    )


def balance_classes(data):
    """Undersample the survivors to the number of deaths, with a fixed seed."""
    deaths, survivors = np.flatnonzero(data.labels == 1), np.flatnonzero(data.labels == 0)
    sampled_survivors = np.random.default_rng(0).choice(survivors, len(deaths), replace=False)
    return data[np.sort([*deaths, *sampled_survivors])]


def load_balanced_hourly_icu():
    """Load 49 hourly bins, with NaNs and without static features, as in the I-SEA paper."""
    stays = balance_classes(load_icu()).resample("1h")
    return uneven.SeriesSet.from_arrays(
        stays.to_array(), channels=stays.channels, labels=stays.labels
    )


def load_imputed_hourly_icu():
    """Load set A as 48 standardized hourly bins, imputed with the stay's or the global mean."""
    bins = load_icu().resample("1h").to_array()[:, :48]
    counts = (~np.isnan(bins)).sum(axis=1, keepdims=True)
    global_means = np.nanmean(bins, axis=(0, 1))
    means = np.where(
        counts, np.nansum(bins, axis=1, keepdims=True) / np.maximum(counts, 1), global_means
    )
    imputed = np.where(np.isnan(bins), means, bins)
    return (imputed - global_means) / np.maximum(imputed.std(axis=(0, 1)), 1e-9)


def load_uea(name, split):
    return uneven.read(get_path(f"uea/{name}/{name}_{split}.ts"))


def load_liver():
    """Load visits up to day 730 of patients with longer follow-up. Label: death by day 2,922."""
    visits = pl.read_csv(get_path("pbcseq/pbcseq.csv"), infer_schema_length=None)
    died = (pl.col("status") == 2) & (pl.col("futime") <= 2922)
    visits = visits.filter(
        pl.col("day") <= 730, pl.col("futime") > 730, died | (pl.col("futime") >= 2922)
    )
    return uneven.read(
        visits.with_columns(died=died).drop("rownames", "futime", "status"),
        id="id",
        time="day",
        label="died",
        static=["age", "sex", "trt"],
    )


def load_light_curves():
    """Load five-band magnitudes in [10, 30] of RR Lyrae stars. Label: type ab or c."""
    with gzip.open(get_path("sdss-s82-rrlyrae/table2.dat.gz"), "rt") as file:
        star_types = dict(line.split()[:2] for line in file if not line.startswith("#"))
    tables = []
    with tarfile.open(get_path("sdss-s82-rrlyrae/table1.tar.gz")) as tar_file:
        for member in tar_file:
            if (star_id := Path(member.name).stem) in star_types:
                rows = np.loadtxt(tar_file.extractfile(member))[:, 2:].reshape(-1, 3)
                table = {
                    "id": star_id,
                    "time": rows[:, 0],
                    "value": rows[:, 1],
                    "type": star_types[star_id],
                }
                tables.append(pl.DataFrame(table | {"channel": [*"ugriz"] * (len(rows) // 5)}))
    return uneven.read(pl.concat(tables).filter(pl.col("value").is_between(10, 30)), label="type")


def iter_speed_datasets():
    """Yield (name, series): an array (series, time, channels), or a list if lengths differ.

    PhysioNet and PLAID are subsets, because the peers take minutes on the full datasets.
    """
    yield "EEG-32", load_eeg().to_array()
    yield "PhysioNet, hourly", load_imputed_hourly_icu()[:1000]
    for name in ("JapaneseVowels", "Epilepsy", "PLAID"):
        splits = ["TRAIN"] if name == "PLAID" else ["TRAIN", "TEST"]
        series = [sample.to_array()[0] for split in splits for sample in load_uea(name, split)]
        yield name, np.array(series) if len({len(sample) for sample in series}) == 1 else series
