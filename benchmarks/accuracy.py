"""Accuracy of the default models and their peers. Sections: sets, papers, designs, figure."""

import sys
import time
from pathlib import Path

import datasets
import numpy as np
from peer_classifiers import DTWNearestNeighbor, InterpolatingClassifier, make_minirocket
from timing import format_mean_std, print_header, print_row

import uneven
from uneven import Classifier, MetricLearner, NeighborsClassifier
from uneven.data.synthetic.ward import synthetic_ward

SEEDS = range(3)
UEA_DATASETS = (
    "JapaneseVowels",
    "Epilepsy",
    "BasicMotions",
    "PickupGestureWiimoteZ",
    "DodgerLoopDay",
    "PLAID",
)
LOSSES = {"NCA (default)": {}, "Large margin": {"loss": "margin"}}
DESIGNS = {
    "Through Legendre vectors (default)": {},
    "The same, with the paper's network": {"encoder": "paper"},
    "Through `ExpectedAlignment()`": {"distance": "expected-alignment"},
    "Through `ISEA()`": {"distance": "isea"},
}


def make_cv_scorer(data, n_folds=5):
    def score_model(model, seed):
        result = uneven.cross_validate(model, data, n_folds=n_folds, random_state=seed)
        return result["scores"]["accuracy"]["mean"]

    return score_model


def make_holdout_scorer(train, test, metric="accuracy"):
    def score_model(model, seed):
        return uneven.evaluate(model.fit(train, train.labels), test, n_resamples=1)["scores"][
            metric
        ]["value"]

    return score_model


def time_scorer(scorer, model, seed=0):
    start_time = time.perf_counter()
    return scorer(model, seed), time.perf_counter() - start_time


def benchmark_datasets():
    tasks = {
        **{
            name: make_holdout_scorer(
                *(datasets.load_uea(name, split) for split in ("TRAIN", "TEST"))
            )
            for name in UEA_DATASETS
        },
        "Liver": make_cv_scorer(datasets.load_liver()),
        "Light curves": make_cv_scorer(datasets.load_light_curves()),
    }
    model_factories = {
        "`Classifier`": lambda seed: Classifier(random_state=seed),
        "MiniRocket": lambda seed: InterpolatingClassifier(make_minirocket(seed)),
        "`MetricLearner`": lambda seed: MetricLearner(random_state=seed),
        "1-NN DTW": lambda _: InterpolatingClassifier(DTWNearestNeighbor(), preserve_lengths=True),
    }
    print_header("Accuracy", *model_factories)
    results = []
    for name, scorer in tasks.items():
        results.append(
            [
                [time_scorer(scorer, make_model(seed), seed) for seed in SEEDS]
                for make_model in model_factories.values()
            ]
        )
        print_row(name, *map(format_mean_std, np.array(results[-1])[..., 0]))
    scores, times = np.moveaxis(results, 3, 0)
    print_row("**Mean**", *map(format_mean_std, scores.mean(0)))
    print_row(
        "Seconds, all eight",
        *(f"{total_seconds:.0f}" for total_seconds in np.median(times, 2).sum(0)),
    )


def benchmark_paper_tasks():
    tasks = {
        "EEG-32, by trial": datasets.drop_groups(datasets.load_eeg()),
        "EEG-32, by subject": datasets.load_eeg(),
        "ICU-balanced": datasets.load_balanced_hourly_icu(),
    }
    print_header("Five folds", "`MetricLearner()`", "Seconds", "`NeighborsClassifier()`")
    for name, data in tasks.items():
        scorer = make_cv_scorer(data)
        scores, times = np.transpose(
            [time_scorer(scorer, MetricLearner(random_state=seed), seed) for seed in SEEDS]
        )
        print_row(
            name,
            format_mean_std(scores),
            f"{np.median(times):.0f}",
            f"{scorer(NeighborsClassifier(), 0):.3f}",
        )


def compare_configs(configs, uea_names):
    """Compare `configs` by 3-fold cross-validation on training data only."""
    eeg = datasets.drop_groups(datasets.load_eeg())
    tasks = {
        "EEG-32": eeg[uneven.folds(eeg)[0][0]],
        "ICU": datasets.balance_classes(datasets.load_icu("a")),
        **{name: datasets.load_uea(name, "TRAIN") for name in uea_names},
    }
    print_header("Design", *tasks, "Mean", "Seconds")
    for name, parameters in configs.items():
        results = [
            [
                time_scorer(
                    make_cv_scorer(data, 3),
                    MetricLearner(random_state=seed, **{"encoder": "frames"} | parameters),
                    seed,
                )
                for data in tasks.values()
            ]
            for seed in SEEDS
        ]
        scores, times = np.moveaxis(results, 2, 0)
        mean_summary = f"{scores.mean():.3f} ± {scores.mean(1).std(ddof=1):.3f}"
        print_row(
            name,
            *(f"{score_mean:.3f}" for score_mean in scores.mean(0)),
            mean_summary,
            f"{times.sum(1).mean():.0f}",
        )


def benchmark_designs():
    compare_configs(LOSSES, UEA_DATASETS)
    compare_configs(DESIGNS, UEA_DATASETS[:2])


def save_docs_figure():
    data = uneven.read(synthetic_ward(600), label="outcome", time_unit="h")
    model = MetricLearner().fit(data, data.labels)
    shock_index = np.flatnonzero(data.labels == "shock")[0]
    figure = uneven.plot_explanation(
        model, data[shock_index], data[model.kneighbors(None, 1)[1][shock_index]]
    )
    figure.savefig(Path(__file__).parent.parent / "docs/figures/explanation.png", dpi=80)


SECTIONS = {
    "sets": benchmark_datasets,
    "papers": benchmark_paper_tasks,
    "designs": benchmark_designs,
    "figure": save_docs_figure,
}
for section in sys.argv[1:] or SECTIONS:
    SECTIONS[section]()
