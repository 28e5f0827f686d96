import numpy as np
import oracles
import pytest
import torch
from samples import walks

from uneven import (
    DTW,
    GAK,
    ISEA,
    ExpectedAlignment,
    InputError,
    LockStep,
    SeriesSet,
    SoftDTW,
    pairwise,
)
from uneven.distances.isea.weights import PATH_SCORE_FUNCTIONS
from uneven.nn import AlignmentDistances

WARPING_DISTANCES = [DTW(), DTW(2), SoftDTW(), SoftDTW(0.3, debias=False), GAK(2.0)]
DISTANCES = [
    *(ExpectedAlignment(cost=cost) for cost in ("euclidean", "squared", "manhattan", "chebyshev")),
    ExpectedAlignment(cost="squared", debias=False),
    *(ISEA(weight=weight, debias=False) for weight in PATH_SCORE_FUNCTIONS),
    ISEA(),
    ISEA(cost="manhattan", rounds=0),
    *WARPING_DISTANCES,
    LockStep(),
    LockStep("manhattan"),
    ISEA(method="sampled", debias=False),
]
REPRESENTATIVE_DISTANCES = [
    *DISTANCES[:2],
    ISEA(),
    DTW(),
    SoftDTW(),
    GAK(2.0),
    LockStep("manhattan"),
]
DISTANCE_CLOCK_PAIRS = [
    (distance, clock)
    for clock in ("time", "index")
    for distance in DISTANCES
    if clock == "index" or isinstance(distance, ExpectedAlignment)
]


def make_layer_and_inputs(distance, clock, lengths):
    rng = np.random.default_rng(0)
    data = SeriesSet.from_arrays(walks(lengths, 2), [np.sort(rng.random(n)) for n in lengths])
    parameters = {"clock": clock} if isinstance(distance, ExpectedAlignment) else {}
    fitted = distance.clone_unfitted().set_params(**parameters).fit(data)
    values = torch.tensor(data.values.reshape(-1, 2), requires_grad=True)
    return (
        AlignmentDistances(fitted).eval(),
        data,
        values,
        fitted.interpolator_.compute_step_starts(data),
    )


@pytest.mark.parametrize(("distance", "clock"), DISTANCE_CLOCK_PAIRS, ids=repr)
def test_gradients_match_finite_differences(distance, clock):
    layer, data, values, starts = make_layer_and_inputs(distance, clock, [1, 5, 5, 18])
    assert torch.autograd.gradcheck(lambda v: layer(v, data.lengths, starts), values)


@pytest.mark.parametrize(
    ("distance", "clock"),
    [pair for pair in DISTANCE_CLOCK_PAIRS if pair[0] is not DISTANCES[-1]],
    ids=repr,
)
def test_layer_matches_pairwise_in_both_precisions(distance, clock):
    layer, data, values, starts = make_layer_and_inputs(distance, clock, [3, 9, 9, 20] * 10)
    expected = pairwise(data, distance=layer.distance, dtype="float64")
    if isinstance(distance, GAK):
        negative_log_kernels = pairwise(
            data, distance=GAK(distance.sigma, debias=False), dtype="float64"
        )
        expected = oracles.divergences(negative_log_kernels)
    np.testing.assert_allclose(
        layer(values, data.lengths, starts).detach(), expected, rtol=1e-8, atol=1e-12
    )
    query_distances = layer(values, data.lengths, starts, n_queries=7).detach()
    np.testing.assert_allclose(query_distances, expected[:7, 7:], rtol=1e-8)
    np.testing.assert_allclose(
        layer(values.float(), data.lengths, starts).detach(), expected, rtol=1e-3, atol=1e-6
    )


@pytest.mark.parametrize("n_queries", [None, 18])
@pytest.mark.parametrize("distance", REPRESENTATIVE_DISTANCES, ids=repr)
def test_multithreaded_gradients_match_finite_differences(distance, n_queries, monkeypatch):
    monkeypatch.setattr("uneven.nn.alignment.warping_costs.MIN_OPERATIONS_FOR_THREADING", 0)
    layer, data, values, starts = make_layer_and_inputs(distance, "time", [3, 4] * 20)
    assert torch.autograd.gradcheck(
        lambda v: layer(v, data.lengths, starts, n_queries=n_queries), values, fast_mode=True
    )


def test_guide_determines_warping_paths():
    layer, data, values, _ = make_layer_and_inputs(DTW(), "index", [4, 9, 6])
    guides, series = walks([4, 9, 6], seed=1), walks([4, 9, 6], 2)

    def compute_guided_distances(frames):
        return layer(frames, data.lengths, guide=torch.tensor(np.concatenate(guides)))

    path = oracles.dtw_path(guides[0], guides[2])
    expected = np.linalg.norm(series[0][path[:, 0]] - series[2][path[:, 1]])
    assert compute_guided_distances(values)[2, 0].item() == pytest.approx(expected)
    assert torch.autograd.gradcheck(compute_guided_distances, values)


@pytest.mark.parametrize("distance", REPRESENTATIVE_DISTANCES, ids=repr)
def test_identical_and_zero_series_have_finite_gradients(distance):
    values = torch.tensor([[1.0], [2], [1], [2], [0], [0]], requires_grad=True)
    AlignmentDistances(distance.clone_unfitted().fit([[1, 2]]))(values, [2, 2, 2]).sum().backward()
    assert values.grad.isfinite().all()


def test_invalid_starts_raise_input_error():
    layer, data, values, starts = make_layer_and_inputs(DISTANCES[0], "time", [4, 4])
    assert torch.equal(*(layer(values, data.lengths, s) for s in (starts, torch.tensor(starts))))
    for invalid_starts in (starts[:4], np.r_[starts, 1], starts[::-1], starts * 9, starts * np.nan):
        with pytest.raises(InputError, match="`starts=` has shape"):
            layer(values, data.lengths, invalid_starts)
