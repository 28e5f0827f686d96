"""Imputation of ICU stays. Sections: hourly (compared with SAITS), gaps, figure."""

import sys
from functools import partial
from pathlib import Path

import datasets
import numpy as np
from timing import format_mean_std, measure_seconds, print_header, print_row

import uneven
from uneven.data.observations import Observations, drop_observations
from uneven.data.synthetic.ward import synthetic_ward

SEEDS = range(3)
SAITS_PARAMETERS = {"n_layers": 2, "d_model": 256, "n_heads": 4, "d_k": 64, "d_v": 64, "d_ffn": 128}


def interpolate_linearly(values, fill_values):
    imputed = np.broadcast_to(fill_values, values.shape).copy()
    steps = np.arange(values.shape[1])
    for series, channel in np.argwhere(~np.isnan(values).all(1)):
        is_observed = ~np.isnan(channel_values := values[series, :, channel])
        imputed[series, :, channel] = np.interp(
            steps, steps[is_observed], channel_values[is_observed]
        )
    return imputed


def compute_channel_stds(values):
    """Return each channel's std, before and after clipping to its 0.1% and 99.9% quantiles."""
    clipped = values.clip(*np.nanquantile(values, [0.001, 0.999], axis=(0, 1)))
    stds = np.nanstd([values, clipped], axis=(1, 2))
    return np.where(stds > 0, stds, 1)


def mask_values(values, seed):
    is_masked = (np.random.default_rng(seed).random(values.shape) < 0.1) & ~np.isnan(values)
    return np.where(is_masked, np.nan, values), is_masked


def benchmark_hourly():
    from pypots.imputation import SAITS

    train, test = (datasets.load_icu(split).resample("1h").to_array()[:, :48] for split in "ab")
    channel_names, (masked_input, is_masked) = (
        np.array(datasets.load_icu("a").channels),
        mask_values(test, 0),
    )
    means, scales = np.nanmean(train, (0, 1)), compute_channel_stds(train)
    channels, target = is_masked.nonzero()[2], test[is_masked]

    def compute_maes(imputed):
        return (np.abs(imputed[is_masked] - target) / scales[:, channels]).mean(1)

    print_header(
        "Method", "MAE", "MAE, clipped deviations", "Seconds to fit", "90% intervals cover"
    )
    for name, imputed in {
        "Channel mean": 0 * test + means,
        "Interpolation": interpolate_linearly(masked_input, means),
    }.items():
        print_row(name, *(f"{score:.3f}" for score in compute_maes(imputed)), "", "")
    results, coverages = [], []
    for seed in SEEDS:
        fit_seconds = measure_seconds(
            partial((model := uneven.Imputer(random_state=seed)).fit, train)
        )
        table = model.impute(masked_input).to_frame()
        value, lower, upper = table["value", "lower", "upper"].to_numpy().T.reshape(3, *test.shape)
        is_covered = ((lower <= test) & (test <= upper))[is_masked]
        results.append([*compute_maes(value), fit_seconds, is_covered.mean()])
        coverages.append(np.bincount(channels, is_covered) / np.bincount(channels))
    mae, clipped_mae, fit_seconds, coverage = np.transpose(results)
    print_row(
        "`Imputer`",
        format_mean_std(mae),
        format_mean_std(clipped_mae),
        f"{fit_seconds.mean():.0f}",
        format_mean_std(coverage),
    )

    # SAITS uses standardized input and the same validation fraction as `Imputer`.
    scaled, validation_count = (train - means) / scales[0], len(train) // 10
    validation = {
        "X": mask_values(scaled[:validation_count], 1)[0],
        "X_ori": scaled[:validation_count],
    }
    peer = SAITS(
        n_steps=48,
        n_features=len(channel_names),
        epochs=300,
        patience=10,
        verbose=False,
        **SAITS_PARAMETERS,
    )
    fit_seconds = measure_seconds(partial(peer.fit, {"X": scaled[validation_count:]}, validation))
    imputed = peer.impute({"X": (masked_input - means) / scales[0]}) * scales[0] + means
    print_row(
        f"SAITS, best at epoch {peer.best_epoch}",
        *(f"{score:.3f}" for score in compute_maes(imputed)),
        f"{fit_seconds:.0f}",
        "",
    )

    print_header("Channel with 500 hidden cells or more", "Least coverage", "Most")
    for channel in np.flatnonzero(np.bincount(channels) >= 500):
        channel_coverages = np.transpose(coverages)[channel]
        print_row(
            channel_names[channel],
            f"{channel_coverages.min():.3f}",
            f"{channel_coverages.max():.3f}",
        )


def benchmark_missing_patterns():
    """Evaluate three missingness patterns at the original timestamps, with static features."""
    train, test, rng = datasets.load_icu("a"), datasets.load_icu("b"), np.random.default_rng(0)
    model, observations = uneven.Imputer().fit(train), Observations.from_series_set(test)
    values_by_channel = [
        train.values[train.value_channels == channel] for channel in range(len(train.channels))
    ]
    means, scales = np.transpose(
        [(values.mean(), values.std() or 1) for values in values_by_channel]
    )
    window_starts, group_ids = (
        rng.uniform(0, 42, len(test))[observations.series],
        observations.series * len(means) + observations.channels,
    )
    patterns = {
        "10% of the values": rng.random(len(group_ids)) < 0.1,
        "Six hours of each stay": (observations.times >= window_starts)
        & (observations.times < window_starts + 6),
        "10% of each stay's channels": (rng.random(group_ids.max() + 1) < 0.1)[group_ids],
    }
    print_header("Hidden", "`Imputer`", "Interpolation", "Channel mean", "90% intervals cover")
    for name, is_masked in patterns.items():
        held_out, query_points = (
            observations.select_observations(is_masked),
            test.to_frame().filter(is_masked).drop("value"),
        )
        table = model.impute(drop_observations(test, is_masked), at=query_points).to_frame()
        value, lower, upper = table["value", "lower", "upper"].to_numpy().T
        interpolated, order = means[observations.channels], np.argsort(group_ids, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(group_ids[order])) + 1):
            if len(observed_rows := rows[~is_masked[rows]]):
                interpolated[rows] = np.interp(
                    observations.times[rows],
                    observations.times[observed_rows],
                    observations.values[observed_rows],
                )
        estimates = np.array([value, interpolated[is_masked], means[held_out.channels]])
        errors = (np.abs(estimates - held_out.values) / scales[held_out.channels]).mean(1)
        coverage = ((lower <= held_out.values) & (held_out.values <= upper)).mean()
        print_row(name, *(f"{score:.3f}" for score in (*errors, coverage)))


def save_docs_figure():
    model = uneven.Imputer().fit(uneven.read(synthetic_ward(1000), time_unit="h"))
    figure = uneven.plot_imputation(model, uneven.read(synthetic_ward(1, seed=9), like=model))
    figure.savefig(Path(__file__).parent.parent / "docs/figures/imputer.png", dpi=80)


SECTIONS = {
    "hourly": benchmark_hourly,
    "gaps": benchmark_missing_patterns,
    "figure": save_docs_figure,
}
for section in sys.argv[1:] or SECTIONS:
    SECTIONS[section]()
