"""The two continuous-time layers, compared with dense reference implementations."""

import numpy as np
import pytest
import torch
from samples import irregular

from uneven import InputError
from uneven.nn import ContinuousConv, KernelSmoother, ObservationBatch
from uneven.nn.layers.continuous import LinearInterpolation


def make_random_batch(counts=(7, 0, 40, 1), dtype=torch.float64, seed=0):
    rng, total = np.random.default_rng(seed), sum(counts)
    values = torch.tensor(rng.normal(size=total), dtype=dtype, requires_grad=True)
    times = np.concatenate([np.sort(rng.random(length)) for length in counts])
    times[0], times[-1] = 0, 1
    channels = torch.tensor(rng.integers(3, size=total))
    return ObservationBatch(
        values, torch.tensor(times, dtype=dtype), channels, torch.tensor(counts)
    )


def compute_dense_convolution(layer, batch):
    n_centers, overlap, (_, n_channels, n_knots) = (
        layer.n_centers,
        layer.overlap,
        layer.weight.shape,
    )
    width = 1 / (n_centers - (n_centers - 1) * overlap)
    centers = torch.linspace(width / 2, 1 - width / 2, n_centers, dtype=torch.float64)
    relative_times = (batch.times.double()[:, None] - centers) / width + 0.5
    in_support = ((relative_times >= -1e-12) & (relative_times <= 1 + 1e-12)).double()
    hat_basis = (
        1 - (relative_times[..., None] * (n_knots - 1) - torch.arange(n_knots)).abs()
    ).relu()
    series = torch.eye(len(batch)).double()[batch.series]
    channels = torch.eye(n_channels).double()[batch.channels]
    observation_counts = torch.einsum("is,ic,il->scl", series, channels, in_support)

    def compute_mean_response(weight, values):
        terms = series, channels, in_support, hat_basis, weight.double(), values.double()
        return (
            torch.einsum("is,ic,il,ilj,ocj,i->socl", *terms)
            / observation_counts.clamp(min=1)[:, None]
        )

    total = compute_mean_response(layer.weight, batch.values)
    if layer.presence_weight is not None:
        total = (
            total
            + compute_mean_response(layer.presence_weight, torch.ones_like(batch.values))
            * observation_counts.log1p()[:, None]
        )
    return total.sum(2) + layer.bias[:, None]


def assert_values_and_gradients_close(actual, expected, inputs):
    torch.testing.assert_close(
        actual.double(), expected, rtol=1e-5, atol=1e-5 * expected.std().item()
    )
    weights = torch.linspace(-1, 2, actual.numel()).view(actual.shape)
    actual_gradients, expected_gradients = (
        torch.autograd.grad((output * weights).sum(), inputs) for output in (actual, expected)
    )
    for actual_gradient, expected_gradient in zip(
        actual_gradients, expected_gradients, strict=True
    ):
        torch.testing.assert_close(
            actual_gradient,
            expected_gradient,
            rtol=1e-5,
            atol=1e-5 * expected_gradient.abs().max().item(),
        )


@pytest.mark.parametrize("sees_presence", [False, True])
@pytest.mark.parametrize(
    ("n_centers", "n_knots", "overlap", "dtype"),
    [
        (98, 7, 0.5, torch.float64),
        (8, 5, 0.5, torch.float32),
        (1, 2, 0.5, torch.float64),
        (5, 3, 0, torch.float64),
        (11, 4, 0.7, torch.float64),
    ],
)
def test_convolution_matches_dense_formula(n_centers, n_knots, overlap, dtype, sees_presence):
    layer = ContinuousConv(3, 4, n_centers, n_knots, overlap, sees_presence).to(dtype)
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter, generator=torch.Generator().manual_seed(1))
    batch = make_random_batch(dtype=dtype)
    inputs = [batch.values, *layer.parameters()]
    assert_values_and_gradients_close(layer(batch), compute_dense_convolution(layer, batch), inputs)


def test_times_on_filter_boundary_are_included_in_float32():
    layer, times = ContinuousConv(1, 2), torch.arange(100, dtype=torch.float64) / 99
    batch = ObservationBatch(times.sin(), times, torch.zeros(100, dtype=int), torch.tensor([100]))
    float32_batch = ObservationBatch(
        batch.values.float(), times.float(), batch.channels, batch.counts
    )
    torch.testing.assert_close(
        layer(float32_batch).double(), compute_dense_convolution(layer, batch), atol=1e-4, rtol=0
    )


def test_observed_zero_differs_from_missing_value():
    layer = ContinuousConv(1, 2, 4)
    torch.nn.init.ones_(layer.presence_weight)
    zero = torch.zeros(1)
    observed, absent = layer(ObservationBatch(zero, zero + 0.3, zero.long(), torch.tensor([1, 0])))
    assert not absent.any()
    assert observed.any()


@pytest.mark.parametrize(("n_points", "bandwidth"), [(128, None), (16, 0.05), (9, 0.9)])
def test_smoother_matches_dense_formula(n_points, bandwidth):
    batch = make_random_batch()
    grid = torch.tensor(
        np.random.default_rng(0).normal(size=(2, 4, 3, n_points)), requires_grad=True
    )
    time_differences = batch.times[:, None] - torch.linspace(0, 1, n_points, dtype=torch.float64)
    kernel = 0.75 * (1 - (time_differences / (bandwidth or 3 / n_points)) ** 2).relu()
    expected = (grid[:, batch.series, batch.channels] * kernel).sum(-1) / kernel.sum(-1)
    assert_values_and_gradients_close(
        KernelSmoother(n_points, bandwidth)(grid, batch), expected, [grid]
    )


def test_linear_interpolation_and_quadrature_match_numpy():
    batch, values = make_random_batch([30]), np.array([1.0, 4, 2, -3, 0])
    readout = LinearInterpolation(5)
    actual = readout(torch.tensor(values).expand(1, 3, 5), batch)
    np.testing.assert_allclose(actual, np.interp(batch.times, np.linspace(0, 1, 5), values))
    assert readout.compute_quadrature_weights().numpy() @ values == pytest.approx(
        np.trapezoid(values, dx=0.25), 1e-5
    )


def test_times_outside_window_are_clamped():
    inside = make_random_batch([2])
    outside = ObservationBatch(inside.values, inside.times * 9 - 4, inside.channels, inside.counts)
    layer, grid = ContinuousConv(3).double(), torch.arange(384.0).double().view(1, 3, 128)
    torch.testing.assert_close(layer(outside), layer(inside))
    torch.testing.assert_close(KernelSmoother()(grid, outside), KernelSmoother()(grid, inside))


def test_batch_take_and_where_match_series_set():
    data = irregular(6)
    batch = ObservationBatch.of(data, window=(0, 50), dtype=torch.float64).take(np.array([4, 1]))
    table = data[[4, 1]].to_frame()
    np.testing.assert_array_equal(batch.values, table["value"])
    np.testing.assert_allclose(batch.times * 50, table["time"])
    positive = batch.where(batch.values > 0)
    assert positive.counts.tolist() == [(data[index].values > 0).sum() for index in (4, 1)]


def test_invalid_shapes_and_parameters_raise_input_error():
    with pytest.raises(InputError, match="4 series, channels, 128 points"):
        KernelSmoother()(torch.zeros(4, 128, 3), make_random_batch())
    with pytest.raises(InputError, match="bandwidth"):
        KernelSmoother(10, 0.01)
    with pytest.raises(InputError, match="overlap"):
        ContinuousConv(3, overlap=1)
    with pytest.raises(InputError, match="only 2 channels"):
        ContinuousConv(2).double()(make_random_batch())
    with pytest.raises(InputError, match="only 2 channels"):
        KernelSmoother()(torch.zeros(4, 2, 128), make_random_batch())
