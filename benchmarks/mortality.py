"""ICU mortality prediction. Sections: accuracy (optionally with model names), speed, rules."""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import datasets
import numpy as np
from sklearn.metrics import roc_auc_score
from timing import format_mean_std, measure_median_seconds, measure_seconds, print_header, print_row

import uneven

SEEDS = range(3)
MODELS = (
    "Classifier",
    "MetricLearner",
    "GRUD",
    "LatentODE",
    "ContinuousConvClassifier",
    "PVAE",
    "PBiGAN",
)
BATCH_SIZE, GRU_WIDTH = 64, 64


def fit_and_score(name, seed):
    train, model = datasets.load_icu("a"), getattr(uneven, name)(random_state=seed)
    fit_seconds = measure_seconds(partial(model.fit, train, train.labels))
    scores = uneven.evaluate(model, datasets.load_icu("b"), n_resamples=1)["scores"]
    peak_memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    metric_values = (scores[name]["value"] for name in ("auroc", "auprc", "calibration_error"))
    return *metric_values, fit_seconds, getattr(model, "n_parameters_", 0), peak_memory


def benchmark_accuracy():
    print_header("Model", "AUROC", "AUPRC", "Calibration error", "Seconds", "Parameters", "Peak GB")
    for name in sys.argv[2:] or MODELS:
        # Use one process per model to isolate its peak memory.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            results = np.array(list(pool.map(partial(fit_and_score, name), SEEDS)))
        means = results.mean(0)
        print_row(
            f"`{name}`",
            *map(format_mean_std, results.T[:3]),
            f"{means[3]:.0f}",
            f"{means[4]:,.0f}" if means[4] else "",
            f"{results[:, 5].max():.1f}",
        )


def benchmark_speed():
    """Time an epoch over set A, from the difference between a longer fit and a one-epoch fit."""
    from pypots.classification import GRUD
    from pypots.imputation import SAITS

    stays = datasets.load_icu("a")
    hourly = stays.resample("1h").to_array()[:, :48]
    hourly = (hourly - np.nanmean(hourly, (0, 1))) / np.maximum(np.nanstd(hourly, (0, 1)), 1e-9)
    pypots_parameters = {
        "n_steps": 48,
        "n_features": hourly.shape[2],
        "batch_size": BATCH_SIZE,
        "verbose": False,
    }
    saits_parameters = {
        "n_layers": 2,
        "d_model": 256,
        "n_heads": 4,
        "d_k": 64,
        "d_v": 64,
        "d_ffn": 128,
    }

    def fit_model(model_class, data, epochs, **parameters):
        model = model_class(
            max_epochs=epochs, batch_size=BATCH_SIZE, validation_fraction=0, **parameters
        )
        model.fit(data, stays.labels)

    def compare_epoch_times(peer, peer_fit, fit_functions, extra_epochs):
        jobs = {peer: peer_fit, **fit_functions}
        timed_jobs = {
            (name, epoch_count): partial(fit, epoch_count)
            for name, fit in jobs.items()
            for epoch_count in (1, 1 + extra_epochs)
        }
        times = measure_median_seconds(timed_jobs, repeats=3)
        epoch_seconds = {
            name: (times[name, 1 + extra_epochs] - times[name, 1]) / extra_epochs for name in jobs
        }
        for name in fit_functions:
            print_row(
                name,
                f"{epoch_seconds[name]:.2f}",
                f"{peer}, {epoch_seconds[peer]:.2f}",
                f"{epoch_seconds[peer] / epoch_seconds[name]:.1f}×",
            )

    print_header("Model", "Seconds an epoch", "PyPOTS", "Ratio")
    compare_epoch_times(
        "SAITS",
        lambda epochs: SAITS(epochs=epochs, **saits_parameters, **pypots_parameters).fit(
            {"X": hourly}
        ),
        {
            f"`{name}`": partial(fit_model, getattr(uneven, name), stays)
            for name in ("PVAE", "PBiGAN")
        },
        extra_epochs=1,
    )
    compare_epoch_times(
        "GRU-D",
        lambda epochs: GRUD(
            n_classes=2, rnn_hidden_size=GRU_WIDTH, epochs=epochs, **pypots_parameters
        ).fit({"X": hourly, "y": stays.labels}),
        {"`GRUD`, hourly": partial(fit_model, uneven.GRUD, hourly, width=GRU_WIDTH)},
        extra_epochs=4,
    )


def compare_decision_rules():
    """Compare P-VAE's two classification rules by 3-fold cross-validation on set A."""
    stays, scores = datasets.load_icu("a"), []
    stays = stays[stays.counts > 0]
    for train, test in uneven.folds(stays, 3):
        model = uneven.PVAE().fit(stays[train], stays.labels[train])
        rule_probabilities = (
            model.predict_proba(stays[test]),
            model._map_batches(stays[test], partial(predict_weighted_proba, model)),
        )
        scores.append(
            [
                roc_auc_score(stays.labels[test], probabilities[:, 1])
                for probabilities in rule_probabilities
            ]
        )
    print_header("Rule", "AUROC")
    for name, score in zip(("The slides'", "Importance-weighted"), np.mean(scores, 0), strict=True):
        print_row(name, f"{score:.3f}")


def predict_weighted_proba(model, batch):
    network = model.network_
    importance_weights = network.reconstruct_batch(batch, model._latent_noise)[1].softmax(0)
    return (
        importance_weights[..., None]
        * network.compute_class_log_probs(network.encode_batch(batch, model._latent_noise)).exp()
    ).sum(0)


if __name__ == "__main__":
    SECTIONS = {
        "accuracy": benchmark_accuracy,
        "speed": benchmark_speed,
        "rules": compare_decision_rules,
    }
    for section in sys.argv[1:2] or SECTIONS:
        SECTIONS[section]()
