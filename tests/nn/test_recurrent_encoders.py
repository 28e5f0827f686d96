"""The recurrent encoders, compared with a worked example and per-series reference loops."""

import numpy as np
import pytest
import torch
from samples import irregular

from uneven import SeriesSet
from uneven.nn import ObservationBatch
from uneven.nn.networks.gru_d import DenseSteps, GRUDEncoder, find_last_observations
from uneven.nn.networks.ode import MAX_EULER_STEP, ODERNNEncoder
from uneven.nn.training.trainer import use_torch_seed

nan = np.nan
DATA = irregular(7)
BATCH = ObservationBatch.of(DATA, window=(0, 50), dtype=torch.float64)


def test_time_since_last_observation_uses_elapsed_time():
    data = SeriesSet.from_arrays(
        [[[9, 9]], [[47, nan], [49, 15], [nan, 14], [40, nan], [43, 16]]],
        [[7], [1, 1.1, 1.6, 2.6, 5]],
    )
    steps = DenseSteps.from_batch(ObservationBatch.of(data, window=(0, 1), dtype=torch.float64), 2)
    elapsed, last_values = find_last_observations(steps)
    np.testing.assert_allclose(elapsed.T, [[0, 0, 0.1, 0.5, 1.5, 2.4], [0, 0, 0.1, 0.5, 1, 3.4]])
    np.testing.assert_array_equal(last_values.T, [[0, 0, 47, 49, 49, 40], [0, 0, 0, 15, 14, 14]])


def apply_reference_gru_cell(cell, state, inputs):
    width = len(state)
    projected = cell.input_projection(inputs)
    reset_gate, update_gate = torch.sigmoid(
        projected[: 2 * width] + state @ cell.recurrent_weight[:, : 2 * width]
    ).split(width)
    candidate = torch.tanh(
        projected[2 * width :] + reset_gate * (state @ cell.recurrent_weight[:, 2 * width :])
    )
    return update_gate * state + (1 - update_gate) * candidate


def run_reference_gru_d(encoder, times, rows):
    state, last_values, last_times = (
        torch.zeros(5).double(),
        torch.zeros(3).double(),
        times[:1].repeat(3),
    )
    for time, row in zip(times, rows, strict=True):
        elapsed, observed = time - last_times, ~row.isnan()
        decay = torch.exp(
            -torch.relu(encoder.input_decay_weight * elapsed + encoder.input_decay_bias)
        )
        inputs = torch.cat([torch.where(observed, row, decay * last_values), observed])
        decayed_state = torch.exp(-torch.relu(encoder.state_decay_layer(elapsed))) * state
        state = apply_reference_gru_cell(encoder.gru_cell, decayed_state, inputs)
        last_values, last_times = (
            torch.where(observed, row, last_values),
            torch.where(observed, time, last_times),
        )
    return state


def run_reference_ode_rnn(encoder, times, rows):
    state = torch.zeros(5).double()
    for index in reversed(range(len(times))):
        inputs = torch.cat([rows[index].nan_to_num(), ~rows[index].isnan()])
        state = apply_reference_gru_cell(encoder.gru_cell, state, inputs)
        remaining_time = times[index] - (times[index - 1] if index else 0)
        while remaining_time > 0:
            state = state + min(remaining_time, MAX_EULER_STEP) * encoder.vector_field(state)
            remaining_time = remaining_time - MAX_EULER_STEP
    return state


@pytest.mark.parametrize(
    ("encoder_class", "run_reference"),
    [(GRUDEncoder, run_reference_gru_d), (ODERNNEncoder, run_reference_ode_rnn)],
)
def test_ragged_batch_matches_per_series_reference(encoder_class, run_reference):
    with use_torch_seed(0):
        encoder = encoder_class(3, width=5).double()
    expected = [
        run_reference(encoder, torch.tensor(series.times / 50), torch.tensor(series.to_array()[0]))
        for series in DATA
    ]
    results = encoder(BATCH), torch.stack(expected)
    torch.testing.assert_close(*results)
    weights = torch.arange(35.0).view(7, 5).sin()
    torch.testing.assert_close(
        *(
            torch.autograd.grad((output * weights).sum(), list(encoder.parameters()))
            for output in results
        )
    )
    with torch.no_grad():
        torch.testing.assert_close(encoder(BATCH), results[1])
