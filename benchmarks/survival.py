"""Accuracy of `SurvivalModel` beside scikit-survival's Cox model and forest, by their metrics."""

import os
import subprocess
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import datasets
import numpy as np
from timing import format_mean_std, measure_seconds, print_header, print_row

import uneven

SEEDS, FOLD_COUNT, YEAR = range(3), 5, 365.25
PEER_PYTHON = os.environ.get("SURVIVAL_PEER_PYTHON", ".venv-survival/bin/python")
LIVER = {"id": "id", "time": "day", "label": "status", "duration": "futime"}
LIVER |= {"static": ["age", "sex", "trt"]}
AIDS = {"id": "patient", "time": "obstime", "label": "death", "duration": "Time"}
AIDS |= {"channels": ["CD4"], "static": ["drug", "gender", "prevOI", "AZT"]}
PROTHRO = {"id": "id", "time": "time", "label": "death", "duration": "Time"}
PROTHRO |= {"channels": ["pro"], "static": ["treat"]}
# The file, its keywords, the landmark and the scored times. Status 1 is a transplant.
PROTOCOLS = {
    "Liver-survival": (
        "pbcseq/pbcseq.csv",
        LIVER | {"censored": [0, 1]},
        2 * YEAR,
        YEAR * np.arange(3, 8),
    ),
    "Liver-5-to-8": ("pbcseq/pbcseq.csv", LIVER, 5 * YEAR, YEAR * np.r_[5.001, 5.5:8.1:0.5]),
    "AIDS": ("survival/aids.csv", AIDS, 6, np.arange(9.0, 17)),
    "Prothrombin": ("survival/prothro.csv", PROTHRO, 1, np.arange(2.0, 8)),
}


def compute_peer_features(data, landmark):
    """Return the last values; and those with means and changes. Both add the static columns."""
    table = np.full((len(data), len(data.channels), 3), np.nan)
    for index, series in enumerate(data):
        is_known = series.times.repeat(np.diff(series.value_offsets)) <= landmark
        for channel in np.unique(series.value_channels[is_known]):
            values = series.values[is_known & (series.value_channels == channel)]
            table[index, channel] = values[-1], values.mean(), values[-1] - values[0]
    static = [
        column if column.dtype.kind == "f" else np.unique(column, return_inverse=True)[1]
        for column in data.static_features.values()
    ]
    return {
        "last_values": np.column_stack([table[..., 0], *static]),
        "summaries": np.column_stack([table.reshape(len(data), -1), *static]),
    }


def run_protocol(path, keywords, landmark, times):
    """Return scikit-survival's (folds, models, metrics) scores, ours, and the seconds of a fit."""
    data = uneven.read(datasets.get_path(path), **keywords)
    is_at_risk = data.labels["duration"] > landmark
    cohort = data[is_at_risk]
    has_event = cohort.labels["event"] != 0
    job = {"is_test": [], "risks": [], "survival": []}
    own_scores, seconds = [], []
    for seed in SEEDS:
        for _, test in uneven.folds(cohort, FOLD_COUNT, y=has_event, random_state=seed):
            train = data[~np.isin(data.ids, cohort.ids[test])]
            model = uneven.SurvivalModel(random_state=seed)
            seconds.append(
                measure_seconds(lambda model=model, train=train: model.fit(train, train.labels))
            )
            job["is_test"].append(np.isin(np.arange(len(cohort)), test))
            job["risks"].append(model.predict(cohort, landmark))
            job["survival"].append(model.predict_survival(cohort, times, landmark))
            result = uneven.evaluate(
                model, cohort[test], landmark=landmark, times=times, n_resamples=1
            )
            names = ["c_index", "uno_c", "integrated_brier"]
            names += [f"{name}_at_{time:.10g}" for name in ("auc", "brier") for time in times]
            own_scores.append([result["scores"][name]["value"] for name in names])
    labels = np.rec.fromarrays([has_event, cohort.labels["duration"]], names="event,duration")
    with TemporaryDirectory() as directory:
        paths = Path(directory, "job.npz"), Path(directory, "scores.npy")
        np.savez(
            paths[0], labels=labels, times=times, **job, **compute_peer_features(cohort, landmark)
        )
        subprocess.run(
            [PEER_PYTHON, Path(__file__).with_name("survival_peers.py"), *paths], check=True
        )
        return np.load(paths[1]), np.array(own_scores, float), np.median(seconds)


if __name__ == "__main__":
    warnings.simplefilter("ignore", uneven.Notice)
    warnings.filterwarnings("ignore", "Mean of empty slice")  # a time before any event
    for protocol, (path, keywords, landmark, times) in PROTOCOLS.items():
        scores, own_scores, seconds = run_protocol(path, keywords, landmark, times)
        by_seed = np.nanmean(scores.reshape(len(SEEDS), FOLD_COUNT, *scores.shape[1:]), axis=1)
        print_header(
            protocol,
            "Harrell's C",
            "Uno's C",
            "Integrated Brier",
            "AUC at each time",
            "Brier at each time",
        )
        for index, name in enumerate(("`SurvivalModel`", "Cox on last values", "Survival forest")):
            timed = [
                " ".join(f"{x:.3f}" for x in part)
                for part in np.split(by_seed[:, index, 3:].mean(0), 2)
            ]
            print_row(name, *map(format_mean_std, by_seed[:, index, :3].T), *timed)
        difference = np.nanmax(np.abs(own_scores - scores[:, 0]))
        print(f"\nA fit takes {seconds:.2f} s. Our metrics differ by at most {difference:.1e}.")
