"""The I-SEA paper's ten methods on its three data sets: tables, and figures in docs/figures."""

import time
from pathlib import Path

import datasets
import numpy as np
from timing import print_header, print_row

import uneven
from uneven.data.synthetic.ward import synthetic_ward

FIGURE_DIRECTORY = Path(__file__).parent.parent / "docs/figures"
PATH_COUNTS = (4, 16, 64, 256)
# 1-NN accuracies recorded in the authors' code. The first three are maxima over ten test runs.
PUBLISHED_ACCURACIES = {
    "EEG-32": (0.955, 0.950, 0.946, 0.916, 0.905, 0.913, 0.723, 0.717, 0.680, 0.677),
    "ICU-balanced": (0.659, 0.652, 0.653, 0.622, 0.642, 0.641, 0.621, 0.613, 0.622, 0.632),
}


def report_comparison(name, comparison):
    published = dict(zip(uneven.BASELINES, PUBLISHED_ACCURACIES.get(name, ()), strict=False))
    print_header(
        name,
        "Authors",
        "k = 1",
        "k = 9",
        "k = 19",
        "Range over k",
        "Spread",
        "Broken, training",
        "Broken, held out",
        "Seconds",
    )
    for key, method in comparison.methods.items():
        means, stds = method.accuracy.mean(axis=0), method.accuracy.std(axis=0, ddof=1)
        print_row(
            f"`{key}`",
            f"{published[key]:.3f}" if key in published else "",
            *(f"{means[index]:.3f} ± {stds[index]:.3f}" for index in (0, 4, 9)),
            f"{np.ptp(means):.3f}",
            f"{stds.mean():.3f}",
            *(f"{rate:.2%}" for rate in method.violation_rates.mean(axis=0)),
            f"{method.seconds:.0f}",
        )
    for plot_name in ("accuracy", "maps", "violations"):
        figure = getattr(comparison, f"plot_{plot_name}")()
        figure.savefig(FIGURE_DIRECTORY / f"{name.lower()}-{plot_name}.png", dpi=80)


def measure_convergence(name, data):
    """Print Algorithm 1's relative error for each path count. Lemma 3 bounds this error."""
    subset, pair_indices = data[:: len(data) // 12], np.triu_indices(12, 1)

    def compute_costs(**parameters):
        distance = uneven.ISEA(debias=False, rounds=0, clock="index", **parameters).fit(data)
        return uneven.pairwise(subset, distance=distance, dtype="float64")[pair_indices]

    reference_costs = np.mean(
        [compute_costs(n_paths=1000, random_state=100 + seed) for seed in range(10)], axis=0
    )
    errors = []
    for path_count in PATH_COUNTS:
        estimates = [
            compute_costs(method="sampled", n_paths=path_count, random_state=seed)
            for seed in range(10)
        ]
        errors.append(np.sqrt(np.mean((estimates / reference_costs - 1) ** 2)))
    slope = np.polyfit(np.log(PATH_COUNTS), np.log(errors), 1)[0]
    print_row(name, *(f"{error:.2%}" for error in errors), f"{slope:.2f}")


start_time = time.perf_counter()
FIGURE_DIRECTORY.mkdir(exist_ok=True)
data_by_name = {
    "EEG-32": datasets.drop_groups(datasets.load_eeg(32)),
    "EEG-64": datasets.drop_groups(datasets.load_eeg(64)),
    "ICU-balanced": datasets.load_balanced_hourly_icu(),
}
methods = {name: uneven.baseline(name) for name in uneven.BASELINES}
methods["metric"] = uneven.MetricLearner(encoder="frames")
for name, data in data_by_name.items():
    report_comparison(name, uneven.compare(methods, data))
stays = uneven.read(synthetic_ward(50))
figure = uneven.plot_alignment(stays[0], stays[1], uneven.ExpectedAlignment().fit(stays))
figure.savefig(FIGURE_DIRECTORY / "alignment.png", dpi=80)
print_header(
    "Error of Algorithm 1", *(f"{path_count} paths" for path_count in PATH_COUNTS), "Exponent"
)
for name, data in data_by_name.items():
    measure_convergence(name, data)
print(f"\n{(time.perf_counter() - start_time) / 60:.1f} minutes in all")
