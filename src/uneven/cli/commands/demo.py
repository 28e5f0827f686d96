"""`uneven demo`: the main job, on generated ward records."""

from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import polars as pl

import uneven
from uneven.cli.commands import models
from uneven.cli.display import print_scores, print_table
from uneven.cli.output import write_table
from uneven.core.exceptions import InputError
from uneven.data.synthetic.ward import synthetic_ward
from uneven.tasks.base import EvaluationOptions

TRAIN_PATIENT_COUNT, TEST_PATIENT_COUNT = 600, 200
DEMO_FILE_NAMES = ("vitals.csv", "today.csv", "ward.uneven", "report.html")


def run_demo(output: Path | None) -> None:
    directory = output or Path(mkdtemp(prefix="uneven-demo-"))
    vitals, today, saved, page = (directory / name for name in DEMO_FILE_NAMES)
    if directory.is_file() or any(path.exists() for path in (vitals, today, saved, page)):
        raise InputError(
            f"The demo would overwrite files in {directory}. Give --output a new directory."
        )
    directory.mkdir(parents=True, exist_ok=True)
    write_table(synthetic_ward(TRAIN_PATIENT_COUNT, seed=0), vitals)
    write_table(synthetic_ward(TEST_PATIENT_COUNT, seed=3), today)

    print("1. Read a table of synthetic ward measurements, each channel at its own times.\n")
    print(*vitals.read_text().splitlines()[:4], "...", sep="\n")
    data = uneven.read(vitals, label="outcome")
    print(
        f"{data}\n\n2. Learn a metric, and score it on {TEST_PATIENT_COUNT} new patients.\n",
        flush=True,
    )
    model = uneven.MetricLearner().fit(data, data.labels)
    model.save(saved)
    new = uneven.read(today, like=model)
    print_scores({"learned metric": uneven.evaluate(model, new, n_resamples=200)})

    print("\n3. Classify new patients.\n")
    predictions = models.build_prediction_table(model, new[:3], EvaluationOptions()).drop("warning")
    print_table(
        predictions.columns,
        ([*row[:2], *(f"{p:.2f}" for p in row[2:])] for row in predictions.iter_rows()),
    )
    print("\n4. List each one's most similar past cases.\n")
    cases = models.build_neighbor_table(model, new[:3], 2, exclude_own_group=False)
    print_table(cases.columns, ([*row[:3], f"{row[3]:.3f}", row[4]] for row in cases.iter_rows()))
    _show_early_warning()
    _show_forecast(vitals, today)
    print("\n7. Write a report on the new patients, with a quick model's scores.\n", flush=True)
    uneven.report(new, page, uneven.NeighborsClassifier(), include_series=True)
    print(f"Open {page} in a browser. Next, try: uneven predict {saved} {today}")


def _show_early_warning() -> None:
    print("\n5. Warn, at any hour, of fever or shock in the next four hours.\n", flush=True)
    data = uneven.read(
        synthetic_ward(TRAIN_PATIENT_COUNT, with_onset=True),
        label="outcome",
        duration="onset",
        censored="stable",
    )
    model = uneven.DynamicClassifier(within=4).fit(data, data.labels)
    new = uneven.read(synthetic_ward(TEST_PATIENT_COUNT, seed=3, with_onset=True), like=model)
    assert new.labels is not None
    patient = new[new.labels["event"] == "shock"][0]
    assert patient.labels is not None
    onset = patient.labels["duration"][0]
    print(f"Patient {patient.ids[0]} goes into shock at hour {onset:.0f}.")
    hours = np.arange(round(onset) - 12, round(onset) + 1, 3)
    _print_frame(model.predict_over_time(patient, hours).select("time", "p_fever", "p_shock"))


def _show_forecast(vitals: Path, today: Path) -> None:
    print("\n6. Forecast a patient's heart rate, with 90% intervals.\n", flush=True)
    model = uneven.Forecaster().fit(uneven.read(vitals, label="outcome"))
    forecast = model.forecast(uneven.read(today, like=model)[0], [1, 3, 6], channels="heart_rate")
    _print_frame(forecast.to_frame().select("time", "value", "lower", "upper"))


def _print_frame(frame: pl.DataFrame) -> None:
    rows = ([f"{row[0]:.0f}", *(f"{item:.2f}" for item in row[1:])] for row in frame.iter_rows())
    print_table(["hour", *frame.columns[1:]], rows)
