"""Drift detection and recalibration. Sections: selection, power, null, risks, intervals, cost.

`selection` uses set A alone. The others compare set B with a model of set A.
"""

import sys
from dataclasses import replace
from functools import cache

import datasets
import numpy as np
import polars as pl
from regression import load_stays
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from timing import measure_median_seconds, print_header, print_row

import uneven
from uneven.data.observations import drop_observations
from uneven.data.outcome_times import remove_later_steps
from uneven.models.drift_reference import DriftReference

BATCH_SIZE, POWER_REPEATS, NULL_REPEATS = 300, 10, 200
LABEL_COUNTS, RECALIBRATION_REPEATS = (30, 100, 300), 20
COMMON_PREVALENCE = 0.25


def fit_cheap_model(data):
    """Every model has the same summaries, and this one fits fastest."""
    return uneven.NeighborsClassifier(uneven.LockStep(), n_neighbors=1).fit(data, data.labels)


@cache
def fit_icu_classifier():
    train = datasets.load_icu()
    return uneven.Classifier().fit(train, train.labels)


def sample_series(data, count, rng):
    return data[rng.choice(len(data), count, replace=False)]


def truncate_stays(data, rng, max_hours=48):
    return remove_later_steps(data, rng.uniform(1, max_hours, len(data)))


def perturb_channel(data, channel, quantity, scale, rng):
    is_channel = data.value_channels == channel
    if quantity == "value":
        return replace(data, values=data.values + 0.5 * scale * is_channel)
    return drop_observations(data, is_channel & (rng.random(len(is_channel)) < 0.5))


def iter_perturbed_rows(model, train, pool, quantity, rng):
    """Yield (channel, its row, other flags) for batches in which one channel is changed."""
    pool = model.schema_.conform_series(pool)
    for channel, name in enumerate(pool.channels):
        values = train.values[train.value_channels == train.channels.index(name)]
        # Artefacts inflate the plain standard deviation, which would make a shift easier to find.
        scale = values.clip(*np.quantile(values, [0.005, 0.995])).std()
        for _ in range(POWER_REPEATS * (scale > 0 or quantity == "rate")):
            batch = sample_series(pool, BATCH_SIZE, rng)
            drift = uneven.compute_drift(
                model, perturb_channel(batch, channel, quantity, scale, rng)
            )
            row = drift.row(channel, named=True)
            yield name, row, drift["flag"].sum() - row["flag"]


def benchmark_selection():
    """Vary the thresholds, with 3,000 stays of set A for training and the others as batches."""
    rng, data = np.random.default_rng(0), datasets.load_icu()
    order = rng.permutation(len(data))
    train, pool = data[order[:3000]], data[order[3000:]]
    model = fit_cheap_model(train)
    nulls = []
    for _ in range(NULL_REPEATS // 10):
        order = rng.permutation(len(data))
        null_model = fit_cheap_model(data[order[:1000]])
        batches = np.array_split(order[1000:], 10)
        nulls += [uneven.compute_drift(null_model, data[rows]) for rows in batches]
    perturbed = {
        quantity: pl.DataFrame(
            [row for _, row, _ in iter_perturbed_rows(model, train, pool, quantity, rng)]
        )
        for quantity in ("value", "rate")
    }
    print_header("Level", "Shift", "Rate factor", "False alarms", "Values found", "Rates found")
    for level in (0.01, 0.05):
        for shift, factor in ((0, 1), (0.2, 1.25), (0.25, 4 / 3), (0.35, 1.5)):
            flags = {
                "value": (pl.col("value_p") < level) & (pl.col("value_shift").abs() >= shift),
                "rate": (pl.col("rate_p") < level)
                & (pl.col("rate_ratio").log().abs() >= np.log(factor)),
            }
            false_rate = np.mean([len(t.filter(flags["value"] | flags["rate"])) > 0 for t in nulls])
            powers = (len(t.filter(flags[name])) / len(t) for name, t in perturbed.items())
            print_row(level, shift, f"{factor:.2f}", *(f"{p:.1%}" for p in (false_rate, *powers)))


def benchmark_power():
    rng, train, pool = np.random.default_rng(1), datasets.load_icu(), datasets.load_icu("b")
    model = fit_cheap_model(train)
    counts = dict(uneven.compute_drift(model, train).select("channel", "series").iter_rows())
    print_header("Change", "Flagged", "Common channels", "Another is flagged", "Missed at times")
    for quantity in ("value", "rate"):
        rows = iter_perturbed_rows(model, train, pool, quantity, rng)
        trials = pl.DataFrame(
            [
                (name, row[f"{quantity}_flag"], others > 0, counts[name] / len(train))
                for name, row, others in rows
            ],
            ["channel", "flag", "other", "prevalence"],
            orient="row",
        )
        common = trials.filter(pl.col("prevalence") >= COMMON_PREVALENCE)
        missed = trials.group_by("channel").mean().filter(pl.col("flag") < 1).sort("flag")
        print_row(
            quantity,
            *(f"{t['flag'].mean():.1%} of {t['channel'].n_unique()}" for t in (trials, common)),
            f"{trials['other'].mean():.1%}",
            ", ".join(f"{c} {flag:.0%} (in {p:.0%})" for c, flag, _, p in missed.iter_rows()),
        )


def benchmark_null():
    rng, pool = np.random.default_rng(2), datasets.load_icu("b")
    model = fit_cheap_model(datasets.load_icu())
    print_header("All of set B", "Flags", "Rows", "Largest shift", "Rate ratios")
    for name, data in (("Whole stays", pool), ("Cut at 1-48 h", truncate_stays(pool, rng))):
        drift = uneven.compute_drift(model, data)
        ratios = f"{drift['rate_ratio'].min():.2f} to {drift['rate_ratio'].max():.2f}"
        shift = f"{drift['value_shift'].abs().max():.2f}"
        print_row(name, drift["flag"].sum(), len(drift), shift, ratios)
    print_header("Batches of set B", "Stays", "With any flag")
    for max_hours, size in ((None, 30), (None, BATCH_SIZE), (48, BATCH_SIZE), (12, BATCH_SIZE)):
        batches = (sample_series(pool, size, rng) for _ in range(NULL_REPEATS))
        if max_hours:
            batches = (truncate_stays(batch, rng, max_hours) for batch in batches)
        rate = np.mean([uneven.compute_drift(model, batch)["flag"].any() for batch in batches])
        print_row(f"Cut at 1-{max_hours} h" if max_hours else "Whole stays", size, f"{rate:.1%}")


def benchmark_risks():
    """Draw the labelled stays from one half of a simulated site, and score the other half."""
    rng, model, test = np.random.default_rng(3), fit_icu_classifier(), datasets.load_icu("b")
    test = test[test.counts > 0]
    is_kept = (test.labels == 1) | (rng.random(len(test)) < 1 / 3)
    print_header("Site", "Labels", "Log loss before", "Recalibrated", "Platt scaling")
    for name, site in (("Set B", test), ("A third of its survivors", test[is_kept])):
        pool, held_out = site[::2], site[1::2]
        pool_scores, scores = (logit(model.predict_proba(part)[:, 1:]) for part in (pool, held_out))
        for count in LABEL_COUNTS:
            losses = []
            for _ in range(RECALIBRATION_REPEATS):
                rows = rng.choice(len(pool), count, replace=False)
                if not pool.labels[rows].any():  # Platt scaling needs both classes.
                    continue
                # Two stays identify the linear map, which saves predicting the others again.
                ends = [scores.argmin(), scores.argmax()]
                risks = model.recalibrate(pool[rows]).predict_proba(held_out[ends])[:, 1]
                ours = expit(np.interp(scores[:, 0], scores[ends, 0], logit(risks)))
                platt = LogisticRegression(alpha=0).fit(pool_scores[rows], pool.labels[rows])
                candidates = expit(scores), ours, platt.predict_proba(scores)
                losses.append([log_loss(held_out.labels, risks) for risks in candidates])
            print_row(name, count, *(f"{loss:.3f}" for loss in np.mean(losses, axis=0)))


def benchmark_intervals():
    rng, train, test = np.random.default_rng(4), load_stays("a"), load_stays("b")
    model, test = uneven.Regressor().fit(train, train.labels), test[test.counts > 0]
    print_header("Site", "Labels", "Bias in days", "MAE", "Coverage of 90%", "Width")
    for name, factor in (("Set B", 1), ("Stays half as long again", 1.5)):
        site = replace(test, labels=factor * test.labels)
        pool, held_out = site[1000:], site[:1000]
        for count in (0, *LABEL_COUNTS):
            runs = []
            for _ in range(RECALIBRATION_REPEATS // 2 if count else 1):
                own = model.recalibrate(sample_series(pool, count, rng)) if count else model
                days, lower, upper = own.task_.collect_predictions(own, held_out).T
                errors = days - held_out.labels
                is_covered = (lower <= held_out.labels) & (held_out.labels <= upper)
                runs.append(np.mean([errors, np.abs(errors), is_covered, upper - lower], axis=1))
            print_row(name, count, *(f"{mean:.3f}" for mean in np.mean(runs, axis=0)))


def benchmark_cost():
    train, test, model = datasets.load_icu(), datasets.load_icu("b"), fit_icu_classifier()
    seconds = measure_median_seconds(
        {
            "Classifier.predict_proba": lambda: model.predict_proba(test),
            "The summaries in fit": lambda: DriftReference.fit(train),
            "compute_drift": lambda: uneven.compute_drift(model, test),
            "recalibrate": lambda: model.recalibrate(test),
        },
        repeats=3,
    )
    print_header("4,000 stays", "Seconds", "Ratio to prediction")
    for name, value in seconds.items():
        print_row(name, f"{value:.2f}", f"{value / seconds['Classifier.predict_proba']:.2f}")


if __name__ == "__main__":
    for section in sys.argv[1:] or ("selection", "power", "null", "risks", "intervals", "cost"):
        globals()[f"benchmark_{section}"]()
