"""Accuracy, coverage and speed of `Regressor`. Sections: archive, stay; on request, speed."""

import sys
import warnings

import datasets
import lightgbm
import numpy as np
from timing import (
    compute_geometric_mean,
    format_mean_std,
    measure_median_seconds,
    measure_seconds,
    print_header,
    print_row,
)

import uneven

SEEDS = range(3)
THREAD_COUNT = 2
# DrCIF's published RMSE on the archive's own splits (Guijo-Rubio et al., arXiv:2305.01429).
DRCIF_RMSE = {
    "BitcoinSentiment": 0.21981,
    "ChilledWaterPredictor": 835.49,
    "Covid3Month": 0.043009,
    "DailyOilGasPrices": 1.0464,
    "FloodModeling1": 0.006062,
    "HotwaterPredictor": 1205.2,
}
MIN_STAY_DAYS = 2


def load_archive_splits(name):
    paths = (datasets.get_path(f"tser/{name}/{name}_{split}.ts.gz") for split in ("TRAIN", "TEST"))
    return [uneven.read(path) for path in paths]


def load_stays(split):
    stays = uneven.read(
        datasets.get_path(f"physionet2012/set-{split}.tar.gz"),
        label_table=datasets.get_path(f"physionet2012/Outcomes-{split}.txt"),
        label="Length_of_stay",
    )
    return stays[stays.labels >= MIN_STAY_DAYS]


def create_regressor(seed):
    return uneven.Regressor(n_jobs=THREAD_COUNT, random_state=seed)


def compute_errors(predictions, test):
    """Return the MAE and the RMSE."""
    errors = predictions - test.labels
    return np.abs(errors).mean(), np.sqrt(np.square(errors).mean())


def compute_coverage_and_width(model, test):
    lower, upper = model.predict_interval(test).T
    return np.mean((lower <= test.labels) & (test.labels <= upper)), np.mean(upper - lower)


def score_archive_set(name, seed):
    """Return the RMSE over DrCIF's, the coverage, and the seconds to fit."""
    (train, test), model = load_archive_splits(name), create_regressor(seed)
    seconds = measure_seconds(lambda: model.fit(train, train.labels))
    ratio = compute_errors(model.predict(test), test)[1] / DRCIF_RMSE[name]
    return ratio, compute_coverage_and_width(model, test)[0], seconds


def benchmark_archive():
    print_header("Data set", "RMSE / DrCIF's", "Coverage of 90% intervals", "Seconds to fit")
    results = []
    for name in DRCIF_RMSE:
        results.append(np.transpose([score_archive_set(name, seed) for seed in SEEDS]))
        ratios, coverages, seconds = results[-1]
        print_row(name, *map(format_mean_std, (ratios, coverages)), f"{np.median(seconds):.1f}")
    ratios, coverages, seconds = np.moveaxis(results, 1, 0)
    print_row(
        "**Geometric mean, mean, total**",
        format_mean_std(compute_geometric_mean(ratios)),
        format_mean_std(coverages.mean(0)),
        f"{np.median(seconds, 1).sum():.1f}",
    )


def compute_peer_features(stays):
    """Return each channel's first, last, min, max, mean and count, and the static descriptors."""
    table = np.full((len(stays), len(stays.channels), 6), np.nan)
    for index, stay in enumerate(stays):
        for channel in np.unique(stay.value_channels):
            values = stay.values[stay.value_channels == channel]
            extremes = values.min(), values.max()
            table[index, channel] = values[0], values[-1], *extremes, values.mean(), len(values)
    table[..., -1] = np.nan_to_num(table[..., -1])
    static = [
        column
        if column.dtype.kind == "f"
        else np.unique(column.astype(str), return_inverse=True)[1]
        for column in stays.static_features.values()
    ]
    return np.column_stack([table.reshape(len(stays), -1), *static])


def predict_with_lightgbm(train_features, labels, test_features, objective, seed):
    """Choose the number of trees by five-fold cross-validation, and refit on every stay."""
    parameters = {
        "objective": objective,
        "learning_rate": 0.02,
        "num_leaves": 15,
        "min_data_in_leaf": 30,
        "feature_fraction": 0.3,
        "bagging_fraction": 0.8,
        "bagging_freq": 1,
        "seed": seed,
        "num_threads": THREAD_COUNT,
        "verbose": -1,
    }
    table = lightgbm.Dataset(train_features, labels.astype(float))
    callbacks = [lightgbm.early_stopping(100, verbose=False)]
    history = lightgbm.cv(parameters, table, 3000, stratified=False, seed=seed, callbacks=callbacks)
    tree_count = len(history[f"valid {objective}-mean"])
    return lightgbm.train(parameters, table, tree_count).predict(test_features)


def score_stay_models(train, test, peer_features, seed):
    """Return each model's MAE and RMSE, followed for `Regressor` by its coverage and width."""
    scores = {"The training median": compute_errors(np.median(train.labels), test)}
    for objective in ("l2", "l1"):
        predictions = predict_with_lightgbm(
            peer_features[0], train.labels, peer_features[1], objective, seed
        )
        scores[f"LightGBM, {objective.upper()} objective"] = compute_errors(predictions, test)
    model = create_regressor(seed).fit(train, train.labels)
    interval_scores = compute_coverage_and_width(model, test)
    for name, statistic in (("`Regressor()`", "mean"), ('`statistic="median"`', "median")):
        predictions = model.set_params(statistic=statistic).predict(test)
        scores[name] = (*compute_errors(predictions, test), *interval_scores)
    return scores


def benchmark_length_of_stay():
    train, test = load_stays("a"), load_stays("b")
    assert train.channels == test.channels
    peer_features = [compute_peer_features(stays) for stays in (train, test)]
    runs = [score_stay_models(train, test, peer_features, seed) for seed in SEEDS]
    print_header("Length of stay, days", "MAE", "RMSE", "Coverage", "Interval width")
    for name in runs[0]:
        cells = list(map(format_mean_std, np.transpose([run[name] for run in runs])))
        print_row(name, *cells, *[""] * (4 - len(cells)))


def time_archive_set(name):
    """Return the seconds that `Regressor` and DrCIF take to fit and predict."""
    from aeon.regression.interval_based import DrCIFRegressor

    warnings.filterwarnings("ignore", "Data seen by", UserWarning)
    train, test = load_archive_splits(name)
    train_array, test_array = (data.to_array().transpose(0, 2, 1).copy() for data in (train, test))
    peer = DrCIFRegressor(n_estimators=2, n_jobs=THREAD_COUNT, random_state=0)
    jobs = {
        "ours": lambda: create_regressor(0).fit(train, train.labels).predict(test),
        "peer": lambda: peer.fit(train_array, train.labels).predict(test_array),
    }
    for job in jobs.values():  # Both compile their kernels on the first call.
        job()
    peer.set_params(n_estimators=DrCIFRegressor().n_estimators)
    return list(measure_median_seconds(jobs, repeats=1).values())


def benchmark_speed():
    print_header("Seconds to fit and predict", "`Regressor`", "aeon's `DrCIFRegressor`", "Ratio")
    ratios = []
    for name in DRCIF_RMSE:
        own_seconds, peer_seconds = time_archive_set(name)
        ratios.append(own_seconds / peer_seconds)
        print_row(name, f"{own_seconds:.1f}", f"{peer_seconds:.1f}", f"{ratios[-1]:.3f}")
    print_row("**Geometric mean**", "", "", f"{compute_geometric_mean(ratios):.3f}")


SECTIONS = {
    "archive": benchmark_archive,
    "stay": benchmark_length_of_stay,
    "speed": benchmark_speed,
}
if __name__ == "__main__":
    for section in sys.argv[1:] or ("archive", "stay"):
        SECTIONS[section]()
