"""The decomposition of the raw scores of `CausalEnsemble`, at one time of each series."""

import numpy as np

from uneven.core.types import Array
from uneven.data.outcome_times import compute_observed_bounds
from uneven.data.ragged import get_segment_ids
from uneven.data.series import SeriesSet
from uneven.features.causal_statistics import (
    DECAYED_STATISTICS,
    STATISTIC_NAMES,
    STATISTICS,
    PredictionPoints,
)
from uneven.models.causal.ensemble import _RARE_COLUMNS, CausalEnsemble
from uneven.models.supervised.attribution.cells import (
    MIN_SQUARE,
    PERIOD_COUNT,
    CellGrid,
    assign_periods,
    build_term_table,
    get_allocation_rule,
    normalize_shares,
)

# The four contrasts that follow a channel's statistics are allocated like these decayed means.
_FAST_MEAN, _SLOW_MEAN = (len(STATISTICS) + index * len(DECAYED_STATISTICS) for index in range(2))
_CONTRAST_COLUMNS = [_FAST_MEAN, _FAST_MEAN, _FAST_MEAN, _SLOW_MEAN]


def build_causal_grid(data: SeriesSet, times: Array) -> CellGrid:
    """Divide each series into equal periods, from its first observation to its entry of `times`."""
    starts = np.fmin(compute_observed_bounds(data)[0], times)
    lengths, series = (
        np.where(times > starts, times - starts, 1),
        get_segment_ids(data.step_offsets),
    )
    periods = assign_periods((data.times - starts[series]) / lengths[series])
    return CellGrid(data, periods, np.linspace(starts, times, PERIOD_COUNT + 1, axis=1))


class CausalDecomposition:
    """The terms of validated series, each of which ends at or before its entry of `times`."""

    def __init__(self, model: CausalEnsemble, data: SeriesSet, times: Array) -> None:
        self.model, self.times = model, times
        self.grid = build_causal_grid(model.scaler_.transform(data), times)
        points = PredictionPoints(np.arange(len(data)), times)
        chunks = model._iter_features(self.grid.data, points)
        self.features = np.concatenate([features for _, features in chunks])

    def predict_outputs(self) -> Array:
        return self.model._predict_scores(self.features)

    def compute_baseline_scores(self) -> Array:
        """Return the (outputs,) raw scores from which the terms count."""
        scores = np.array([self.model.linear_.biases, self.model.trees_.compute_expected_scores()])
        baseline: Array = self.model.stacking_model_.combine_scores(scores[:, None])[0]
        return baseline

    def decompose_scores(self, output_weights: Array) -> Array:
        """Return a table of `build_term_table`, for the weighted sum of the raw scores."""
        model, is_detailed = self.model, self.model.is_detailed_
        weights = model.stacking_model_.weights.reshape(2, 1, -1) * output_weights
        terms = model.linear_.decompose_scores(self.features, weights[0])
        terms += model.trees_.decompose_scores(self.features, weights[1], model.n_jobs)
        statistics = np.zeros((len(terms), len(is_detailed), len(STATISTIC_NAMES)))
        layouts = (
            (is_detailed, [*range(len(STATISTIC_NAMES)), *_CONTRAST_COLUMNS]),
            (~is_detailed, _RARE_COLUMNS),
        )
        for is_selected, columns in layouts:
            own_terms, terms = np.hsplit(terms, [is_selected.sum() * len(columns)])
            own_terms = own_terms.reshape(len(terms), is_selected.sum(), len(columns))
            statistics[:, is_selected] = own_terms @ np.eye(len(STATISTIC_NAMES))[columns]
        cells = np.zeros(self.grid.shape)
        for index in range(len(STATISTIC_NAMES)):
            cells += statistics[..., [index]] * self._compute_shares(index)
        encoder = model.preprocessor_.static_encoder
        context = terms @ np.eye(encoder.feature_count + 1)[model._get_static_columns()]
        return build_term_table(encoder, cells, context[:, :-1], context[:, -1])

    def _compute_shares(self, index: int) -> Array:
        """Return each cell's share in its channel's statistic `STATISTIC_NAMES[index]`."""
        grid, name = self.grid, STATISTIC_NAMES[index]
        if name not in DECAYED_STATISTICS:
            return grid.compute_shares(get_allocation_rule(name))
        decay_times = self.model.causal_statistics_.decay_times
        decay_time = decay_times[(index - len(STATISTICS)) // len(DECAYED_STATISTICS)]
        ages = self.times[get_segment_ids(grid.data.step_offsets)] - grid.data.times
        weights = grid.repeat_steps(np.exp(-ages / decay_time))
        if name != "decayed_count":
            weights *= np.square(grid.data.values) + MIN_SQUARE
        return normalize_shares(grid.sum_by_cell(weights))
