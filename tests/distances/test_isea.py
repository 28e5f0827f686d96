from collections import Counter

import numpy as np
import oracles
import pytest
from samples import irregular, walks
from scipy import stats

from uneven import ISEA, ExpectedAlignment, InputError, SeriesSet, pairwise
from uneven.distances.isea import paths, weights
from uneven.preprocessing.interpolation import PackedFrames

METHODS = ["controlled", "sampled"]
X, Y = walks([3, 4], channels=2, seed=1)


def compute_mean_products(xs, ys):
    return (xs * ys).mean(axis=(1, 2))


def compute_mean_squared_differences(xs, ys):
    return ((xs - ys) ** 2).mean(axis=(1, 2))


SCORES = {
    "cosine": oracles.cosine_scores,
    "linear": lambda xs, ys: np.maximum(compute_mean_products(xs, ys), 0),
    "polynomial": lambda xs, ys: (1 + compute_mean_products(xs, ys)) ** 2,
    "sigmoid": lambda xs, ys: 1 + np.tanh(compute_mean_products(xs, ys)),
    "softmax": lambda xs, ys: np.exp(compute_mean_products(xs, ys)),
    "rbf": lambda xs, ys: np.exp(-compute_mean_squared_differences(xs, ys)),
    "laplacian": lambda xs, ys: np.exp(-np.sqrt(compute_mean_squared_differences(xs, ys))),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("weight", list(weights.PATH_SCORE_FUNCTIONS))
def test_converges_to_enumerated_weighted_mean(method, weight):
    expected = oracles.enumerated(X, Y, (2, 4), score=SCORES[weight])
    distance = ISEA((2, 4), debias=False, n_paths=200_000, rounds=0, weight=weight, method=method)
    # The error must be below 10% of the difference between the weighted and unweighted means.
    assert abs(distance(X, Y) - expected) < 0.1 * abs(oracles.enumerated(X, Y, (2, 4)) - expected)


@pytest.mark.parametrize(("method", "n_paths"), [("controlled", 100_000), ("sampled", 4_000)])
def test_kde_rounds_favor_high_scoring_path_lengths(method, n_paths):
    x, y = np.array([[0.0], [3], [6]]), np.array([[0.0], [3], [6]])
    tilted, untilted = (
        oracles.enumerated(x, y, (1, 4), score=SCORES["rbf"], rounds=r) for r in (3, 0)
    )
    distance = ISEA((1, 4), debias=False, n_paths=n_paths, rounds=3, weight="rbf", method=method)
    assert abs(distance(x, y) - tilted) < 0.3 * abs(untilted - tilted)


def test_control_variate_reduces_rmse():
    x, y = (walk + 2 for walk in walks([5, 5], seed=2))
    expected = oracles.enumerated(x, y, (4, 5), score=oracles.cosine_scores)

    def compute_rmse(method):
        estimates = [
            ISEA((4, 5), debias=False, rounds=0, method=method, random_state=s)(x, y)
            for s in range(40)
        ]
        return np.sqrt(np.mean((np.array(estimates) - expected) ** 2))

    assert compute_rmse("controlled") < compute_rmse("sampled") / 6
    assert compute_rmse("controlled") < abs(oracles.enumerated(x, y, (4, 5)) - expected)


@pytest.mark.parametrize("method", METHODS)
def test_uniform_weights_on_time_clock_match_expected_alignment(method):
    data = irregular(2)
    uniform = ISEA(
        (3, 5), debias=False, n_paths=50_000, rounds=0, weight=lambda path: 1.0, method=method
    )
    exact = ExpectedAlignment((3, 5), debias=False)(data[0], data[1])
    assert uniform(data[0], data[1]) == pytest.approx(
        exact, rel=1e-12 if method == "controlled" else 5e-3
    )


def test_callable_weight_matches_builtin_cosine_weight():
    data = irregular()
    custom = ISEA(weight=lambda path: (1 + path.dot / (path.x_square * path.y_square) ** 0.5) / 2)
    np.testing.assert_allclose(
        pairwise(data, distance=custom), pairwise(data, distance=ISEA()), rtol=1e-4
    )


@pytest.mark.parametrize("weight", [lambda path: -path.cost, lambda path: path.cost * np.nan])
@pytest.mark.parametrize("debias", [False, True])
def test_negative_or_nan_weight_raises_input_error(weight, debias):
    with pytest.raises(InputError, match="`weight=` returned"):
        pairwise(irregular(), distance=ISEA(weight=weight, debias=debias))


@pytest.mark.parametrize("cost", list(oracles.METRICS))
@pytest.mark.parametrize("clock", ["index", "time"])
@pytest.mark.parametrize("scale_ratio", [1, 1e4])
def test_pairwise_matches_alignment_weighted_local_costs(cost, clock, scale_ratio):
    lengths = [5, 9, 9, 30]
    series = [walk * scale_ratio**index for index, walk in enumerate(walks(lengths))]
    data = SeriesSet.from_arrays(series, [np.linspace(0, 1, n) ** 2 for n in lengths])
    distance = ISEA(cost=cost, clock=clock, debias=False).fit(data)
    frames = [distance.interpolator_.compute_frames(item).values for item in data]
    expected = [
        [
            (distance.alignment(data[i], data[j]) * oracles.local_costs(x, y, cost)).sum()
            for j, y in enumerate(frames)
        ]
        for i, x in enumerate(frames)
    ]
    np.testing.assert_allclose(
        pairwise(data, distance=distance, dtype="float64"), expected, rtol=1e-9
    )
    np.testing.assert_allclose(pairwise(data, distance=distance), expected, rtol=1e-4)


def test_index_sequences_are_sampled_uniformly():
    frames = PackedFrames(np.zeros((3, 1)), np.array([0, 3]), np.arange(3) / 3, True)
    steps, counts = np.empty(3, np.int64), Counter()
    for seed in np.arange(5000, dtype=np.uint64):
        paths.sample_path_steps(frames, 0, seed, steps)
        counts[tuple(steps)] += 1
    assert len(counts) == 10
    assert stats.chisquare(list(counts.values())).pvalue > 1e-3


def test_rejection_sampling_matches_weighted_kde():
    lengths, length_weights = np.array([12, 13, 18, 19]), np.array([0.1, 0.2, 0.3, 0.4])
    bandwidth = 0.9 * min(lengths.std(ddof=1), stats.iqr(lengths) / 1.34) * 4**-0.2
    assert weights.compute_silverman_bandwidth(lengths) == pytest.approx(bandwidth)
    repeated = [np.repeat(array[:, None], 3000, axis=1) for array in (lengths, length_weights)]
    sampled_lengths = paths.sample_path_lengths(
        np.arange(3000, dtype=np.uint64), 10, 20, *repeated, np.full(3000, bandwidth)
    )
    density = stats.norm.pdf(np.arange(10, 21)[:, None], lengths, bandwidth) @ length_weights
    counts = np.bincount(sampled_lengths.ravel() - 10)
    assert stats.chisquare(counts, density / density.sum() * sampled_lengths.size).pvalue > 1e-3


def test_cosine_weights_violate_triangle_inequality():
    x, y, z = np.array([[-5.0, -5]]).T, np.array([[4.0, -5]]).T, np.array([[5.0, 4]]).T
    distance = ISEA((2, 2), debias=False, n_paths=20_000, rounds=0)
    assert distance(x, z) > 2 * (distance(x, y) + distance(y, z))
    assert not distance.is_metric


def test_random_state_determines_result():
    data = irregular()
    first, same_seed, other_seed = (
        pairwise(data, distance=ISEA(random_state=seed)) for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, same_seed)
    assert not np.array_equal(first, other_seed)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "parameters", [{"n_paths": 1}, {"n_paths": 5}, {"rounds": 60}, {"weight": "linear"}]
)
def test_boundary_parameters_and_zero_series_give_finite_distances(method, parameters):
    series = [*walks([4, 9]), np.zeros((5, 3))]
    assert np.isfinite(pairwise(series, distance=ISEA(method=method, **parameters))).all()


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_paths": 0},
        {"n_paths": 10**9},
        {"rounds": -1},
        {"method": "x"},
        {"weight": "x"},
        {"random_state": "x"},
    ],
)
def test_invalid_parameter_is_named_in_input_error(parameters):
    with pytest.raises(InputError, match=next(iter(parameters))):
        ISEA(**parameters).fit(walks([3, 3]))
