"""Attributions. Sections: planted, faithfulness, speed, and shap, which needs that package."""

import sys
from dataclasses import replace
from functools import cache, partial

import datasets
import numpy as np
import polars as pl
from scipy.special import logit
from timing import (
    measure_median_seconds,
    measure_seconds,
    print_header,
    print_row,
)

import uneven
from uneven.data.buffers import get_series_indices
from uneven.data.observations import drop_observations
from uneven.data.schema import drop_steps

SEEDS = range(3)
CHANNEL_COUNT, PLANTED_CHANNEL, PLANTED_PERIOD = 20, 7, (30, 42)
# The model, the shift in standard deviations, and the fraction of the hours that are observed.
PLANTED_CASES = (
    ("Classifier", 4, 1.0),
    ("Classifier", 4, 0.3),
    ("Regressor", 4, 0.3),
    ("Classifier", 2, 1.0),
    ("Classifier", 2, 0.3),
)
REPLACED_SERIES_COUNT, DONOR_COUNT = 20, 8
TRAINING_COUNT, TEST_COUNT, SHAP_STAY_COUNT = 500, 200, 10


def simulate_planted_cause(count, seed, shift, observed_fraction, is_numeric):
    """Return 48 hours of autocorrelated noise of unit variance, with a shift in one channel."""
    rng, times = np.random.default_rng(seed), np.arange(0.5, 48)
    values = rng.normal(size=(count, len(times), CHANNEL_COUNT))
    for step in range(1, len(times)):
        values[:, step] = 0.7 * values[:, step - 1] + 0.51**0.5 * values[:, step]
    labels = rng.normal(size=count) if is_numeric else rng.integers(2, size=count)
    is_planted = (PLANTED_PERIOD[0] < times) & (times < PLANTED_PERIOD[1])
    values[:, is_planted, PLANTED_CHANNEL] += shift * labels[:, None]
    values[rng.random(values.shape) > observed_fraction] = np.nan
    return uneven.SeriesSet.from_arrays(values, times, labels=labels)


def sum_by_channel(table, channels):
    totals = table.pivot("channel", index="id", values="contribution", aggregate_function="sum")
    return totals.select(channels).fill_null(0).to_numpy()


def compute_planted_share(totals):
    return np.abs(totals[:, PLANTED_CHANNEL]).sum() / np.abs(totals).sum()


def measure_planted_shares(model, test):
    """Return the channel's share of all magnitudes, by three sums; and the period's share in it."""
    merged, cells = (uneven.compute_attributions(model, test, merge_below=f) for f in (0.1, 0))
    name, magnitude = test.channels[PLANTED_CHANNEL], pl.col("contribution").abs()
    is_in_period = ((pl.col("start") + pl.col("end")) / 2).is_between(*PLANTED_PERIOD)

    def compute_share(table, condition):
        return table.select(magnitude.filter(condition).sum() / magnitude.sum()).item()

    return (
        compute_planted_share(sum_by_channel(merged, test.channels)),
        *(compute_share(table, pl.col("channel") == name) for table in (merged, cells)),
        compute_share(cells.filter(channel=name), is_in_period),
    )


def compute_replacement_effects(model, test, train):
    """Return the (series, channels) mean change in score when a training series supplies one."""

    def predict_scores(values):
        data = uneven.SeriesSet.from_arrays(values, test[0].times)
        is_classifier = hasattr(model, "classes_")
        return logit(model.predict_proba(data)[:, 1]) if is_classifier else model.predict(data)

    values, donors, rng = test.to_array(), train.to_array(), np.random.default_rng(0)
    scores, effects = predict_scores(values), []
    for channel in range(CHANNEL_COUNT):
        copies = np.tile(values, (DONOR_COUNT, 1, 1))
        copies[..., channel] = donors[rng.integers(len(donors), size=len(copies)), :, channel]
        effects.append(scores - predict_scores(copies).reshape(DONOR_COUNT, -1).mean(0))
    return np.transpose(effects)


def benchmark_planted_cause():
    print_header(
        *("Model", "Shift", "Hours observed", "Share of channel totals", "Of rows"),
        *("Of unmerged rows", "Of that, in the period", "Share by replacement", "Correlation"),
    )
    for name, shift, fraction in PLANTED_CASES:
        runs = []
        for seed in SEEDS:
            train, test = (
                simulate_planted_cause(count, [seed, count], shift, fraction, name == "Regressor")
                for count in (TRAINING_COUNT, TEST_COUNT)
            )
            model = getattr(uneven, name)(random_state=seed).fit(train, train.labels)
            sample = test[:REPLACED_SERIES_COUNT]
            effects = compute_replacement_effects(model, sample, train)
            totals = sum_by_channel(uneven.compute_attributions(model, sample), test.channels)
            correlation = np.corrcoef(effects.ravel(), totals.ravel())[0, 1]
            shares = measure_planted_shares(model, test)
            runs.append((*shares, compute_planted_share(effects), correlation))
        cells = (
            f"{mean:.2f} ± {std:.2f}"
            for mean, std in zip(np.mean(runs, 0), np.std(runs, 0, ddof=1), strict=True)
        )
        print_row(f"`{name}`", shift, f"{fraction:.0%}", *cells)


@cache
def fit_icu_model():
    train = datasets.load_icu("a")
    return uneven.Classifier().fit(train, train.labels)


@cache
def load_test_stays():
    stays = datasets.load_icu("b")
    return stays[stays.counts > 0]


def hide_channels(stays, is_hidden):
    """Remove the channels that the (series, channels) mask selects, and the steps left empty."""
    stays = drop_observations(stays, is_hidden[get_series_indices(stays), stays.value_channels])
    return drop_steps(stays, np.diff(stays.value_offsets) == 0)


def benchmark_faithfulness():
    model, stays = fit_icu_model(), load_test_stays()
    table = uneven.compute_attributions(model, stays, with_scores=True)
    risks = model.predict_proba(stays)[:, 1]
    sums = table.group_by("id", maintain_order=True).agg(
        total=pl.col("contribution").sum() + pl.col("baseline").first()
    )
    print(f"\nLargest error of a sum: {np.abs(sums['total'].to_numpy() - logit(risks)).max():.1e}")
    magnitudes = np.abs(sum_by_channel(table, stays.channels))
    is_observed = np.zeros(magnitudes.shape, bool)
    is_observed[get_series_indices(stays), stays.value_channels] = True
    ranks = np.argsort(np.argsort(np.where(is_observed, -magnitudes, np.inf)))
    keys = np.where(is_observed & (ranks >= 3), np.random.default_rng(0).random(ranks.shape), 2)
    masks = ranks < 3, (np.argsort(np.argsort(keys)) < 3) & (keys < 2)
    hidden = np.array([model.predict_proba(hide_channels(stays, mask))[:, 1] for mask in masks])
    print_header("Mean absolute change", "Three leading hidden", "Three others hidden", "Ratio")
    for name, link in (("Risk", np.asarray), ("Log odds", logit)):
        leading, other = np.abs(link(hidden) - link(risks)).mean(axis=1)
        print_row(name, f"{leading:.3f}", f"{other:.3f}", f"{leading / other:.1f}×")


def benchmark_speed():
    model, stays = fit_icu_model(), load_test_stays()[:1000]
    jobs = {
        "predict": partial(model.predict_proba, stays),
        "explain": partial(uneven.compute_attributions, model, stays),
    }
    predict, explain = measure_median_seconds(jobs, repeats=5).values()
    print_header("Predict 1,000 stays", "Explain them", "Ratio")
    print_row(f"{predict:.2f} s", f"{explain:.2f} s", f"{explain / predict:.1f}×")


def benchmark_shap():
    """SHAP's features are flags that keep or hide each channel, so its background is one row."""
    import shap

    model, stays = fit_icu_model(), load_test_stays()[:1000]
    channel_count = len(stays.channels)

    def explain_with_shap(index, max_evals):
        def predict_log_odds(is_kept):
            copies = replace(stays[[index] * len(is_kept)], ids=np.arange(len(is_kept)))
            return logit(model.predict_proba(hide_channels(copies, is_kept == 0))[:, 1])

        masker = shap.maskers.Independent(np.zeros((1, channel_count)))
        explainer = shap.PermutationExplainer(predict_log_odds, masker, seed=0)
        flags = np.ones((1, channel_count))
        return explainer(flags, max_evals=max_evals, batch_size=1000, silent=True).values[0]

    def explain_stays_with_shap(max_evals):
        return [explain_with_shap(index, max_evals) for index in range(SHAP_STAY_COUNT)]

    explain = partial(uneven.compute_attributions, model, stays)
    explain_with_shap(0, 500), measure_seconds(explain)  # Both compile on the first call.
    budgets = {"500, the default": 500, "One permutation, the minimum": 2 * channel_count + 1}
    jobs = {name: partial(explain_stays_with_shap, budget) for name, budget in budgets.items()}
    seconds = measure_median_seconds(jobs | {"ours": explain}, repeats=3)
    print_header("SHAP's evaluations for a stay", "SHAP, 1,000 stays", "Ours", "Ratio")
    for name in budgets:
        scaled = seconds[name] * len(stays) / SHAP_STAY_COUNT
        print_row(
            name, f"{scaled:.0f} s", f"{seconds['ours']:.1f} s", f"{scaled / seconds['ours']:.0f}×"
        )


if __name__ == "__main__":
    SECTIONS = {
        "planted": benchmark_planted_cause,
        "faithfulness": benchmark_faithfulness,
        "speed": benchmark_speed,
        "shap": benchmark_shap,
    }
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
