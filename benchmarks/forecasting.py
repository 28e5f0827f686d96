"""Accuracy and speed of `Forecaster`. Sections: icu, sensors, growth, figure."""

import json
import os
import subprocess
import sys
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import datasets
import numpy as np
from processes import measure_process
from scipy.signal import lfilter
from timing import format_mean_std, measure_seconds, print_header, print_row

import uneven

PEER_PYTHON = os.environ.get("FORECASTING_PEER_PYTHON", ".venv-forecasting/bin/python")
SEEDS = range(3)
ICU_SPLITS = ((37, 40), (24, 48))  # the first hour that is forecast, and the end
SENSOR_KINDS = ("smooth", "office", "drifting", "trending", "spiky")
SENSOR_HOURS, SENSOR_HORIZON, SENSOR_COUNT = 8 * 168, 168, 8


def load_standardized_icu():
    """Return (values, stays) of sets A and B: hourly means, z-scored by A, up to 5."""
    sets = [datasets.load_icu(split).resample("1h") for split in "ab"]
    arrays = [stays.to_array()[:, :48] for stays in sets]
    means, stds = np.nanmean(arrays[0], (0, 1)), np.nanstd(arrays[0], (0, 1))
    scores = [(values - means) / np.where(stds > 0, stds, 1) for values in arrays]
    return [
        (np.where(np.abs(values) > 5, np.nan, values), stays)
        for values, stays in zip(scores, sets, strict=True)
    ]


def build_stays(values, stays):
    data = uneven.SeriesSet.from_arrays(values, np.arange(values.shape[1]), channels=stays.channels)
    return replace(data, static_features=stays.static_features)


def score_icu_forecast(model, values, stays, start, end):
    """Return the MSE, and the coverage at each hour."""
    result = model.forecast(build_stays(values[:, :start], stays), at=np.arange(start, end))
    targets = values[:, start:end]
    estimates, lower, upper = (
        result.to_frame()["value", "lower", "upper"].to_numpy().T.reshape(3, *targets.shape)
    )
    is_covered = (lower <= targets) & (targets <= upper)
    return np.nanmean((estimates - targets) ** 2), is_covered.sum((0, 2)) / np.isfinite(
        targets
    ).sum((0, 2))


def benchmark_icu():
    train, test = load_standardized_icu()
    models = [uneven.Forecaster(random_state=seed) for seed in SEEDS]
    seconds = [
        measure_seconds(lambda model=model: model.fit(build_stays(*train))) for model in models
    ]
    filters = uneven.Forecaster(max_epochs=0).fit(build_stays(*train))
    print_header("Hours", "MSE", "Coverage by hour", "MSE without the network")
    for start, end in ICU_SPLITS:
        errors, coverages = zip(
            *(score_icu_forecast(model, *test, start, end) for model in models), strict=True
        )
        print_row(
            f"{start}–{end - 1}",
            format_mean_std(errors),
            f"{np.min(coverages):.3f} to {np.max(coverages):.3f}",
            f"{score_icu_forecast(filters, *test, start, end)[0]:.3f}",
        )
    print(f"\nA fit takes {np.median(seconds):.0f} s.")


def simulate_sensor(kind, seed):
    """Return hourly readings with daily and weekly cycles, and correlated noise."""
    rng = np.random.default_rng([seed, SENSOR_KINDS.index(kind)])
    hours = np.arange(SENSOR_HOURS + SENSOR_HORIZON)
    daily, second, weekly = (
        np.sin(2 * np.pi * (hours / period + rng.random())) for period in (24, 12, 168)
    )
    cycles = 3 * daily + second + 1.5 * weekly
    noise = lfilter([0.3], [1, -0.8], rng.normal(size=len(hours))) + rng.normal(0, 0.4, len(hours))
    walk = rng.normal(size=len(hours)).cumsum()
    is_open = (np.abs(hours % 24 - 12.5) < 5) & (hours // 24 % 7 < 5)
    return (
        noise
        + {
            "smooth": cycles,
            "office": 5 * is_open + daily,
            "drifting": cycles * (1 + 0.3 * np.sin(hours / 400 + seed)) + 0.1 * walk,
            "trending": cycles + 0.01 * hours,
            "spiky": cycles + rng.standard_t(2.5, len(hours)),
        }[kind]
    )


def score_sensors(kind, seeds):
    """Yield the MSE of Forecaster, MSTL and both seasonal naive rules; coverage; two times."""
    readings = np.array([simulate_sensor(kind, seed) for seed in seeds])
    times, at = np.split(np.arange(readings.shape[1]), [SENSOR_HOURS])
    kept = [times[np.random.default_rng(seed).random(len(times)) > 0.3] for seed in seeds]
    filled = [
        np.interp(times, own, row[own]).tolist() for own, row in zip(kept, readings, strict=True)
    ]
    command = [PEER_PYTHON, Path(__file__).with_name("forecasting_peers.py")]
    peers = json.loads(
        subprocess.check_output(command, input=json.dumps([filled, len(at)]), text=True)
    )
    for hours, row, (forecasts, peer_seconds) in zip(kept, readings, peers, strict=True):
        data = uneven.SeriesSet.from_arrays([row[hours]], [hours], time_unit="h")
        model = uneven.Forecaster()
        seconds = measure_seconds(partial(model.fit, data))
        frame = model.forecast(data, at=at).to_frame()
        estimates, lower, upper = frame["value", "lower", "upper"].to_numpy().T
        errors = np.mean(([estimates, *forecasts] - row[at]) ** 2, axis=1)
        yield *errors, np.mean((lower <= row[at]) & (row[at] <= upper)), seconds, peer_seconds


def benchmark_sensors(first_seed=100):
    names = "`Forecaster`", "MSTL", "Naive, daily", "Naive, weekly"
    print_header("Sensor", *names, "Coverage", "Seconds", "The peers' seconds")
    for kind in SENSOR_KINDS:
        means = np.mean(list(score_sensors(kind, first_seed + np.arange(SENSOR_COUNT))), 0)
        print_row(kind, *(f"{value:.2f}" for value in (*np.sqrt(means[:4]), *means[4:])))


GROWTH_SETUP = """
import numpy as np
def simulate(count, length):
    values = np.random.default_rng(0).normal(size=(count, length + 1, 8))
    return uneven.SeriesSet.from_arrays(values[:, 1:] + np.roll(values[:, :-1], 1, 2))
def run(data):
    uneven.Forecaster().fit(data).forecast(data, 10)
run(simulate(20, 100))
data = simulate({count}, {length})
"""


def benchmark_growth():
    print_header("Series × length", "Seconds to fit and forecast", "Peak GB")
    for count, length in ((300, 100), (3_000, 100), (300, 1_000)):
        setup = GROWTH_SETUP.format(count=count, length=length)
        seconds, gigabytes = measure_process("run(data)", setup)
        print_row(f"{count:,} × {length:,}", f"{seconds:.1f}", f"{gigabytes:.2f}")


def save_docs_figure():
    readings = np.column_stack([simulate_sensor(kind, 0) for kind in ("drifting", "office")]) + 20
    readings[np.random.default_rng(0).random(readings.shape) < 0.3] = np.nan
    data = uneven.SeriesSet.from_arrays(
        [readings], np.arange(len(readings)), channels=["temperature", "load"], time_unit="h"
    )
    figure = uneven.plot_forecast(uneven.Forecaster().fit(data), data, "3d")
    figure.savefig(Path(__file__).parent.parent / "docs/figures/forecast.png", dpi=80)


SECTIONS = {
    "figure": save_docs_figure,
    "icu": benchmark_icu,
    "sensors": benchmark_sensors,
    "growth": benchmark_growth,
}
if __name__ == "__main__":
    warnings.simplefilter("ignore", uneven.Notice)
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
