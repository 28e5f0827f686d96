import io
import json
from dataclasses import replace
from itertools import permutations

import matplotlib.pyplot as plt
import numpy as np
import pytest
from samples import irregular, walks
from scipy.spatial.distance import pdist, squareform

import uneven
from uneven import DTW, InputError, NeighborsClassifier, SeriesSet, SoftDTW

DATA = irregular(45)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_accuracy_at_each_k_matches_neighbors_classifier():
    values = np.array(walks([6] * 60))
    values[[3, 8]] = np.nan
    data = SeriesSet.from_arrays(
        values, labels=[None, *np.arange(59) % 4 % 3], groups=np.arange(60) // 2
    )
    results = uneven.compare([DTW()], data, n_folds=3, neighbors=[1, 5, 99]).to_dict()
    assert list(results["methods"]["DTW()"]["accuracy"]) == [1, 5]
    for neighbor_count, scores in results["methods"]["DTW()"]["accuracy"].items():
        expected = uneven.cross_validate(
            NeighborsClassifier(DTW(), neighbor_count), data, n_folds=3
        )
        assert scores.items() < expected["scores"]["accuracy"].items()


@pytest.mark.parametrize("name", uneven.BASELINES)
def test_every_baseline_learns_separable_classes(name):
    data = irregular(100)
    series, labels = data.resample(4).to_array(), data.labels
    model = uneven.baseline(name)
    if "max_epochs" in model.get_params():
        model.set_params(max_epochs=8)
    assert model.fit(series[:60], labels[:60]).score(series[60:], labels[60:]) >= 0.75
    assert (
        not hasattr(model, "history_") or model.history_[-1]["metric"] < model.history_[0]["metric"]
    )


def test_sampled_violation_rate_converges_to_exact_rate():
    matrix = squareform(np.random.default_rng(0).random(15) ** 3)
    is_violated = [
        matrix[i, j] > matrix[i, k] + matrix[k, j] for i, j, k in permutations(range(6), 3)
    ]
    assert uneven.triangle_violations(matrix, 200_000) == pytest.approx(
        np.mean(is_violated), abs=0.004
    )


def test_rounding_error_is_not_a_triangle_violation():
    collinear_distances = squareform(pdist(np.random.default_rng(0).random((50, 1)))).astype(
        np.float32
    )
    assert uneven.triangle_violations(collinear_distances) == 0


def test_mds_preserves_planar_distances():
    distances = pdist(np.random.default_rng(0).normal(size=(30, 2)) * 1e5)
    np.testing.assert_allclose(pdist(uneven.mds(squareform(distances))), distances, rtol=1e-6)


@pytest.mark.parametrize(
    "matrix", [np.zeros((4, 4)), -np.ones((4, 4)), 1 - np.eye(2), 1 - np.eye(9)]
)
def test_mds_of_degenerate_distances_is_finite(matrix):
    assert np.isfinite(uneven.mds(matrix)).all()


@pytest.mark.parametrize("function", [uneven.mds, uneven.triangle_violations])
@pytest.mark.parametrize("matrix", [np.ones((3, 4)), np.ones(3), [[0]], np.full((3, 3), np.nan)])
def test_invalid_distance_matrix_raises_input_error(function, matrix):
    with pytest.raises(InputError, match="square matrix"):
        function(matrix)


def test_only_soft_dtw_violates_triangle_inequality():
    results = uneven.compare(["expected-alignment", "gak", "msa", "soft-dtw"], DATA).to_dict()
    violation_rates = [method["violations"]["train"] for method in results["methods"].values()]
    assert violation_rates[:3] == [0, 0, 0]
    assert violation_rates[3] > 0.01


def test_small_folds_and_special_characters_print_and_plot():
    data = replace(DATA[:6], labels=np.array(["$\\oops$", "_b"] * 3))
    comparison = uneven.compare({"$a_{$": SoftDTW(debias=False), "_c": "dtw"}, data, n_folds=3)
    assert (
        json.loads(json.dumps(comparison.to_dict()))["methods"]["_c"]["violations"]["test"] is None
    )
    assert "$a_{$" in str(comparison)
    for figure in (
        comparison.plot_accuracy(),
        comparison.plot_violations(),
        comparison.plot_maps(),
    ):
        figure.savefig(io.BytesIO())
    assert "_b" in [text.get_text() for text in figure.legends[0].texts]


def test_plots_show_computed_results():
    comparison = uneven.compare(["dtw", "gak"], DATA, neighbors=[1, 3])
    method = comparison.methods["dtw"]
    curve = comparison.plot_accuracy().axes[0].lines[0]
    np.testing.assert_allclose(curve.get_ydata(), 1 - method.accuracy.mean(axis=0))
    bar = comparison.plot_violations().axes[0].patches[0]
    assert bar.get_width() == pytest.approx(method.violation_rates[:, 0].mean())
    test_markers = comparison.plot_maps().axes[0].collections[1]
    np.testing.assert_array_equal(
        test_markers.get_offsets(), method.projection.points[method.projection.is_test]
    )


@pytest.mark.parametrize(
    ("models", "keywords"),
    [
        ([], {}),
        (["nonsense"], {}),
        ([object()], {}),
        ("dtw", {"neighbors": [0]}),
        ("dtw", {"neighbors": [99]}),
    ],
)
def test_invalid_compare_arguments_raise_input_error(models, keywords):
    with pytest.raises(InputError):
        uneven.compare(models, DATA, **keywords)


def test_plot_alignment_shows_warping_path():
    x, y = walks([9, 14])
    mesh = uneven.plot_alignment(x, y, "dtw").axes[3].collections[0]
    np.testing.assert_array_equal(np.argwhere(mesh.get_array()), DTW().path(x, y))


@pytest.mark.parametrize(
    "distance", ["expected-alignment", "isea", "soft-dtw", "msa", "neighbors", "metric"]
)
def test_plot_alignment_accepts_irregular_series_and_models(distance):
    if distance in ("neighbors", "metric"):
        model = (
            NeighborsClassifier() if distance == "neighbors" else uneven.MetricLearner(max_epochs=1)
        )
        distance = model.fit(DATA, DATA.labels)
    figure = uneven.plot_alignment(DATA[0], DATA[1], distance, channels=["pulse"])
    figure.savefig(io.BytesIO(), dpi=30)
    assert figure.axes[3].collections[0].get_array().max() == 1
    with pytest.raises(InputError, match="channels"):
        uneven.plot_alignment(DATA[0], DATA[1], distance, channels=["mood"])


def test_mds_of_equidistant_series_is_finite():
    assert np.isfinite(uneven.mds(1 - np.eye(27))).all()
