"""`Imputer`'s network, which corrects linear interpolation and predicts its own error.

A query's inputs are its neighbours in its channel, the other channels at its time, and the states
of two LSTMs at the adjacent steps. None contains the query's own value.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from uneven.nn.layers.observation_lookup import (
    ChannelNeighbors,
    ObservationLookup,
    SearchBounds,
    gather_rows,
)
from uneven.nn.observation_batch import ObservationBatch, UniqueSteps

NEIGHBORS_PER_SIDE = 4
LOCAL_MEAN_RADII = (6, 48)  # observations on each side
N_CANDIDATES = 2 * NEIGHBORS_PER_SIDE + len(LOCAL_MEAN_RADII)
N_COVARIATES = 8  # per channel: learned projections of all inputs at a time
EXTRAPOLATION_MARGIN = 3.0  # in scaled units: how far an estimate may exceed its neighbours


class EncodedSteps(NamedTuple):
    """Per-step features, with a final padding row of zeros."""

    lookup: ObservationLookup
    channel_features: Tensor  # per channel: value, differences from both neighbours, mask
    forward_states: Tensor  # forward LSTM state after the step
    backward_states: Tensor  # backward LSTM state after the step


class ImputationNetwork(nn.Module):
    """Values are float32. Times are float64, to resolve close times in long series."""

    median_gaps: Tensor  # (channels,), as fractions of the window
    min_gaps: Tensor  # in units of `median_gaps`
    change_scales: Tensor  # from one observation to the next
    cross_channel_mask: Tensor

    def __init__(self, n_channels: int, n_descriptors: int, width: int) -> None:
        super().__init__()
        for name in ("median_gaps", "min_gaps", "change_scales"):
            self.register_buffer(name, torch.ones(n_channels))
        n_inputs, n_state, n_hidden = (
            2 * n_channels + n_descriptors + 2,
            2 * width + 3,
            width * 3 // 2,
        )
        self.forward_lstm, self.backward_lstm = (
            nn.LSTM(n_inputs, width, batch_first=True) for _ in range(2)
        )
        covariate_channels = torch.arange(n_channels * N_COVARIATES) // N_COVARIATES
        is_other_channel = torch.arange(4 * n_channels)[:, None] % n_channels != covariate_channels
        self.register_buffer("cross_channel_mask", is_other_channel, persistent=False)
        self.cross_channel_weight = nn.Parameter(torch.zeros(is_other_channel.shape))
        self.covariate_projection = nn.Linear(n_state, len(covariate_channels))
        self.context_projection = nn.Linear(n_state, n_hidden)
        self.query_projection = nn.Linear(4 * NEIGHBORS_PER_SIDE + 10 + N_COVARIATES, n_hidden)
        self.channel_embeddings = nn.Parameter(0.1 * torch.randn(n_channels, n_hidden))
        self.layers = nn.Sequential(nn.ReLU(True), nn.Linear(n_hidden, n_hidden), nn.ReLU(True))
        # Zero initialization, so that an untrained network predicts the interpolation error.
        self.output_layer = nn.Linear(n_hidden, 2 + N_CANDIDATES + N_COVARIATES)
        for parameter in self.output_layer.parameters():
            nn.init.zeros_(parameter)

    def fit_channel_statistics(self, batch: ObservationBatch) -> None:
        order = batch.channels.argsort(stable=True)
        sizes = batch.channels.bincount(minlength=len(self.median_gaps)).tolist()
        columns = (
            tensor[order].split_with_sizes(sizes)
            for tensor in (batch.series, batch.times, batch.values)
        )
        for channel, (series, times, values) in enumerate(zip(*columns, strict=True)):
            if (is_same_series := series.diff() == 0).any():
                gaps, changes = times.diff()[is_same_series], values.diff()[is_same_series].abs()
                self.median_gaps[channel] = gaps.median()
                self.min_gaps[channel] = gaps.kthvalue(1 + len(gaps) // 100)[0] / gaps.median()
                self.change_scales[channel] = (1.5 * changes.clamp(max=3).mean()).clamp(min=1e-3)

    def forward(
        self, masked_input: ObservationBatch, queries: ObservationBatch
    ) -> tuple[Tensor, Tensor]:
        return self.predict_queries(self.encode_steps(masked_input), queries)

    def encode_steps(self, batch: ObservationBatch) -> EncodedSteps:
        lookup = ObservationLookup(batch, self.median_gaps)
        series, times, _ = lookup.steps
        steps, step_offsets = torch.arange(len(times), device=times.device), lookup.step_offsets
        step_bounds = SearchBounds(step_offsets[series], steps, steps + 1, step_offsets[series + 1])
        start, before, after, end = lookup.get_all_channel_bounds(step_bounds)
        is_observed = after > before
        last_values = gather_rows(lookup.values, (after - 1).relu()) * (after > start)
        next_values = gather_rows(lookup.values, before) * (before < end)
        changes = (
            (last_values - gather_rows(lookup.values, neighbor_indices))
            * (is_observed & exists)
            / self.change_scales
            for neighbor_indices, exists in (
                ((before - 1).relu(), before > start),
                (after, after < end),
            )
        )
        channel_features = torch.cat(
            [*map(_apply_symlog, (last_values * is_observed, *changes)), is_observed], 1
        )
        shared_inputs = torch.cat(
            [is_observed, _to_float_column(times.clamp(0, 1)), batch.static[series]], 1
        )

        def compute_states(lstm: nn.LSTM, filled_values: Tensor, ranks: Tensor, lag: int) -> Tensor:
            proximity = self._compute_proximity(times - times.roll(lag)) * _to_float_column(
                ranks > 0
            )
            rows = torch.cat([_apply_symlog(filled_values), proximity, shared_inputs], 1)
            return _run_lstm(lstm, rows, series, ranks, len(batch))

        forward_states = compute_states(
            self.forward_lstm, last_values, steps - step_bounds.series_start, 1
        )
        backward_states = compute_states(
            self.backward_lstm, next_values, step_bounds.series_end - 1 - steps, -1
        )
        tables = (
            nn.functional.pad(table, (0, 0, 0, 1))
            for table in (channel_features, forward_states, backward_states)
        )
        return EncodedSteps(lookup, *tables)

    def predict_queries(
        self, encoded: EncodedSteps, queries: ObservationBatch
    ) -> tuple[Tensor, Tensor]:
        """Return each query's median and the logarithm of its expected absolute error."""
        lookup, query_steps = encoded.lookup, UniqueSteps.from_batch(queries)
        step_bounds = lookup.search_steps(query_steps)
        covariates, context = self._compute_context(encoded, query_steps, step_bounds)
        covariates = gather_rows(
            covariates, query_steps.step_indices * len(self.median_gaps) + queries.channels
        )
        bounds = lookup.get_query_channel_bounds(step_bounds, query_steps, queries.channels)
        neighbors = lookup.find_neighbors(bounds, queries, NEIGHBORS_PER_SIDE)
        change_scales, min_gaps = (
            gather_rows(statistic, queries.channels)
            for statistic in (self.change_scales, self.min_gaps)
        )
        candidate_offsets, features = _compute_neighbor_features(
            lookup, bounds, neighbors, change_scales, min_gaps
        )
        hidden = self.query_projection(torch.cat([features.T, covariates], 1))
        hidden += gather_rows(self.channel_embeddings, queries.channels)
        hidden += gather_rows(context, query_steps.step_indices)
        outputs = self.output_layer(self.layers(hidden)).T
        shift, log_factor, candidate_weights, covariate_weights = outputs.split(
            [1, 1, N_CANDIDATES, N_COVARIATES]
        )
        effective_gap = 1 / neighbors.gaps[:, 0].reciprocal().sum(0)
        error_scale = (change_scales * (0.5 + effective_gap).sqrt()).clamp(max=1)
        shift = shift[0] + covariates[:, 0] + 0.3 * (covariate_weights * covariates.T).sum(0)
        correction = error_scale * shift + 0.3 * (candidate_weights * candidate_offsets).sum(0)
        # Attenuate the correction for gaps shorter than those seen in training.
        medians = neighbors.interpolated + correction * (2 * effective_gap / min_gaps).clamp(max=1)
        limit = neighbors.values.abs().amax((0, 1)) + EXTRAPOLATION_MARGIN
        return medians.clamp(-limit, limit), log_factor[0].clamp(-7, 3) + error_scale.log()

    def _compute_context(
        self, encoded: EncodedSteps, query_steps: UniqueSteps, step_bounds: SearchBounds
    ) -> tuple[Tensor, Tensor]:
        """Return covariates (steps × channels, N_COVARIATES) and a context vector per step."""
        padding_index = len(encoded.channel_features) - 1
        previous = torch.where(
            step_bounds.left > step_bounds.series_start, step_bounds.left - 1, padding_index
        )
        following = torch.where(
            step_bounds.right < step_bounds.series_end, step_bounds.right, padding_index
        )
        current = torch.where(step_bounds.right > step_bounds.left, step_bounds.left, padding_index)
        times = nn.functional.pad(encoded.lookup.steps.times, (0, 1), value=torch.inf)
        state = torch.cat(
            [
                gather_rows(encoded.forward_states, previous),
                gather_rows(encoded.backward_states, following),
                *(
                    self._compute_proximity(times[indices] - query_steps.times)
                    for indices in (previous, following)
                ),
                _to_float_column(query_steps.times.clamp(0, 1)),
            ],
            1,
        )
        weights = self.cross_channel_weight * self.cross_channel_mask
        covariates = self.covariate_projection(state).addmm(
            gather_rows(encoded.channel_features, current), weights
        )
        return covariates.view(-1, N_COVARIATES), self.context_projection(state)

    def _compute_proximity(self, gaps: Tensor) -> Tensor:
        return _to_float_column(1 / (1 + gaps.abs() / self.median_gaps.min()))


def _compute_neighbor_features(
    lookup: ObservationLookup,
    bounds: SearchBounds,
    neighbors: ChannelNeighbors,
    change_scales: Tensor,
    min_gaps: Tensor,
) -> tuple[Tensor, Tensor]:
    """Return candidate − interpolated as (candidates, queries), and (features, queries)."""
    values, gaps, interpolated = neighbors
    (narrow_means, _), (wide_means, wide_counts) = (
        lookup.compute_local_means(bounds, radius) for radius in LOCAL_MEAN_RADII
    )
    candidate_offsets = (
        torch.cat([values.flatten(0, 1), narrow_means[None], wide_means[None]]) - interpolated
    )
    variability = candidate_offsets[: 2 * NEIGHBORS_PER_SIDE].abs().mean(0) / change_scales
    neighbor_difference = (values[1, 0] - values[0, 0]).abs() / change_scales
    gaps, ranks = gaps.maximum(min_gaps), torch.arange(1, NEIGHBORS_PER_SIDE + 1).to(gaps)[:, None]
    features = [
        _apply_symlog(candidate_offsets / change_scales),
        (2 / (1 + gaps / ranks) - 1).flatten(0, 1),
        gaps[:, 0].log().clamp(-4, 4) / 2,
        _apply_symlog(torch.stack([interpolated, wide_means, variability])),
        torch.stack([wide_counts + 1, variability + 0.02, neighbor_difference + 0.02]).log() / 2,
    ]
    return candidate_offsets, torch.cat(features)


def _run_lstm(lstm: nn.LSTM, rows: Tensor, series: Tensor, ranks: Tensor, n_series: int) -> Tensor:
    """Return the LSTM state at each row, processing each series in the order of `ranks`."""
    max_length = int(ranks.max()) + 1 if len(ranks) else 1
    padded_indices = series * max_length + ranks
    padded = rows.new_zeros(n_series * max_length, rows.shape[1]).index_copy_(
        0, padded_indices, rows
    )
    return gather_rows(lstm(padded.view(n_series, max_length, -1))[0].flatten(0, 1), padded_indices)


def _apply_symlog(values: Tensor) -> Tensor:
    """Apply a signed map that is nearly linear for abs(x) < 1 and logarithmic beyond."""
    return values.abs().mul_(0.5).log1p_().mul_(2).copysign(values)


def _to_float_column(tensor: Tensor) -> Tensor:
    return tensor.float()[:, None]
