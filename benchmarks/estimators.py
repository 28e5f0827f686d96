"""The error of I-SEA's two estimators at ten paths, and of float32 arithmetic."""

import datasets
import numpy as np
from timing import compute_geometric_mean, print_header, print_row

import uneven
from uneven import ISEA, ExpectedAlignment

SERIES_COUNT, SEED_COUNT = 16, 20


def compare_estimators(name, series):
    subset = series[:: len(series) // SERIES_COUNT][:SERIES_COUNT]
    pair_indices = np.triu_indices(SERIES_COUNT, 1)

    def compute_costs(distance):
        fitted = distance.set_params(debias=False).fit(series)
        return uneven.pairwise(subset, distance=fitted, dtype="float64")[pair_indices]

    # There are too many paths to enumerate. The tests verify convergence to the exact value.
    reference_costs = np.mean(
        [
            compute_costs(ISEA(n_paths=1000, rounds=0, random_state=100 + seed))
            for seed in range(10)
        ],
        0,
    )

    def compute_relative_rmse(estimates):
        return np.sqrt(np.mean((np.array(estimates) / reference_costs - 1) ** 2))

    sampled_error, controlled_error = (
        compute_relative_rmse(
            [
                compute_costs(ISEA(rounds=0, method=method, random_state=seed))
                for seed in range(SEED_COUNT)
            ]
        )
        for method in ("sampled", "controlled")
    )
    unweighted_error = compute_relative_rmse(compute_costs(ExpectedAlignment()))
    rounding_error = 0
    for distance in (ExpectedAlignment(), ExpectedAlignment(cost="squared"), ISEA()):
        float32_distances, float64_distances = (
            uneven.pairwise(series, distance=distance, dtype=dtype) for dtype in ("f4", "f8")
        )
        rounding_error = max(
            rounding_error,
            (
                np.abs(float32_distances - float64_distances)
                / np.maximum(float64_distances, 1e-300)
            ).max(),
        )
    error_cells = (f"{error:.3%}" for error in (sampled_error, controlled_error, unweighted_error))
    print_row(
        name, *error_cells, f"{sampled_error / controlled_error:.1f}×", f"{rounding_error:.0e}"
    )
    return sampled_error / controlled_error


print_header(
    "Data", "Sampled", "Controlled", "Unweighted", "Sampled / controlled", "Float32, worst pair"
)
mean_ratio = compute_geometric_mean(
    [compare_estimators(name, series) for name, series in datasets.iter_speed_datasets()]
)
print_row("**Geometric mean**", "", "", "", f"**{mean_ratio:.1f}×**", "")
