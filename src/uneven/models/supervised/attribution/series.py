"""The decomposition of the raw scores of `SeriesEnsemble` and `RegressionEnsemble`.

Each learner's score, less that of a reference input, is split among the cells. Subtracting each
cell's mean term in training then makes the baseline the mean score of the training series.
"""

from functools import cached_property

import numpy as np

from uneven.core.types import Array
from uneven.data.ragged import split_into_chunks
from uneven.data.schema import trim_empty_steps
from uneven.data.series import SeriesSet
from uneven.features.extraction import resample_to_grid, split_feature_chunks
from uneven.features.summary_statistics import N_STATISTICS, STATISTIC_NAMES
from uneven.models.supervised.attribution.cells import (
    PERIOD_COUNT,
    CellGrid,
    assign_periods,
    build_term_table,
    get_allocation_rule,
    match_totals,
    normalize_shares,
)
from uneven.models.supervised.attribution.convolutions import (
    compute_reference_features,
    decompose_convolutions,
)
from uneven.models.supervised.regression_ensemble import STATIC_REPEATS, RegressionEnsemble
from uneven.models.supervised.series_ensemble import SeriesEnsemble
from uneven.nn.layers.profiles import N_REFERENCE_TIMES
from uneven.preprocessing.interpolation import FrameInterpolator
from uneven.preprocessing.scaling import MIN_CONTRIBUTING_SERIES
from uneven.tasks.base import Targets

MAX_SERIES_PER_CHUNK, VALUES_PER_CHUNK = 500, 2_000_000
MIN_CENTERING_SERIES, MAX_CENTERING_SERIES = 16, 256


class DecomposableEnsemble(SeriesEnsemble):
    """An ensemble whose fit also records the mean terms of the training series."""

    # (learners after the trees, outputs, rows, periods). Without it, as in an older file, their
    # baseline is a series that is constant at the medians.
    mean_terms_: Array | None = None

    def _fit_learners(self, data: SeriesSet, targets: Targets, folds: Array, seed: int) -> None:
        super()._fit_learners(data, targets, folds, seed)
        # Each output takes a pass over the sample, so the sample shrinks with their number.
        size = 2 * len(data) // len(self.stacking_model_.biases)
        size = min(max(size, MIN_CENTERING_SERIES), MAX_CENTERING_SERIES)
        rows = np.random.default_rng(seed).permutation(len(data))[:size]
        self.mean_terms_ = self._compute_mean_terms(data[rows])

    def _compute_mean_terms(self, sample: SeriesSet) -> Array:
        learner_count = len(self.stacking_model_.weights) - 1
        output_count = len(self.stacking_model_.biases)
        sums, series_counts = 0.0, np.zeros(len(sample.channels))
        for chunk in split_attribution_chunks(sample):
            decomposition = create_decomposition(self, sample[chunk])
            shape = learner_count, len(decomposition.data), output_count
            tables = (
                decomposition.decompose_uncentered(np.broadcast_to(weights, shape)).sum(axis=1)
                for weights in np.eye(output_count)
            )
            sums = sums + np.stack(list(tables), axis=1)
            series_counts += decomposition.grid.counts.any(axis=2).sum(axis=0)
        means = np.asarray(sums / len(sample), np.float32)
        # The mean of a channel that few series have would describe those series.
        means[:, :, np.flatnonzero(series_counts < MIN_CONTRIBUTING_SERIES)] = 0
        return means


def split_attribution_chunks(data: SeriesSet) -> list[slice]:
    """Return slices of series whose observations and cells fit in bounded memory."""
    costs = data.counts + 4 * PERIOD_COUNT * len(data.channels)
    return split_into_chunks(costs, VALUES_PER_CHUNK, MAX_SERIES_PER_CHUNK)


def build_cell_grid(data: SeriesSet, interpolator: FrameInterpolator) -> CellGrid:
    """Divide the window of the features: the fitted one, or each regular series' own steps."""
    data, fractions = trim_empty_steps(data), np.linspace(0, 1, PERIOD_COUNT + 1)
    rows = np.flatnonzero(data.lengths)
    first_steps, last_steps = data.step_offsets[rows], data.step_offsets[rows + 1] - 1
    edges = np.tile(np.interp(fractions, (0, 1), interpolator.window), (len(data), 1))
    if not len(rows):
        return CellGrid(data, np.zeros(0, int), edges)
    if interpolator.clock == "index":
        steps = first_steps[:, None] + data.lengths[rows, None] * fractions - 0.5
        steps = steps.clip(first_steps[:, None], last_steps[:, None])
        edges[rows] = np.interp(steps, np.arange(len(data.times)), data.times)
    edges[rows, 0] = np.minimum(edges[rows, 0], data.times[first_steps])
    edges[rows, -1] = np.maximum(edges[rows, -1], data.times[last_steps])
    return CellGrid(data, assign_periods(interpolator.normalize_step_times(data[rows])), edges)


class SeriesDecomposition:
    """The terms of validated series that have observations, in tables of `build_term_table`.

    `output_weights` has the shape (series, outputs), and selects the sum of scores that is split.
    """

    def __init__(self, model: DecomposableEnsemble, data: SeriesSet) -> None:
        self.model, self.data, self.extractor = model, data, model.feature_extractor_
        self.encoder = model.preprocessor_.static_encoder
        self.grid = build_cell_grid(model._scale_series(data), self.extractor.interpolator)

    def predict_outputs(self) -> Array:
        return self.model._predict_scores(self.data)

    def compute_baseline_scores(self) -> Array:
        """Return the (outputs,) raw scores from which the terms count."""
        model = self.model
        scores = np.array(
            [
                model.trees_.compute_expected_scores(),
                *self._compute_ridge_references(),
                model.networks_.compute_reference_scores(),
            ]
        )
        if model.mean_terms_ is not None:
            scores[1:] += model.mean_terms_.sum((2, 3), float)
        baseline: Array = model.stacking_model_.combine_scores(scores[:, None])[0]
        return baseline

    def decompose_scores(self, output_weights: Array) -> Array:
        """Return the terms of the ensemble's scores, less `compute_baseline_scores`."""
        stacking_weights = self.model.stacking_model_.weights
        weights = stacking_weights.reshape(len(stacking_weights), 1, -1) * output_weights
        table = self._decompose_trees(weights[0])
        table += self.decompose_uncentered(weights[1:]).sum(axis=0)
        if self.model.mean_terms_ is not None:
            table -= np.tensordot(weights[1:], self.model.mean_terms_, ((0, 2), (0, 1)))
        return table

    def decompose_uncentered(self, learner_weights: Array) -> Array:
        """Return the terms of each learner after the trees, whose terms already have mean 0."""
        ridge_tables = self._decompose_ridges(learner_weights[:-1])
        return np.array([*ridge_tables, self._decompose_networks(learner_weights[-1])])

    @cached_property
    def _convolutions(self) -> Array:
        return self.model._compute_convolutions(self.grid.data)

    @cached_property
    def _convolution_reference(self) -> Array:
        banks = self.extractor.grid_convolutions, self.extractor.step_convolutions
        return np.concatenate([compute_reference_features(bank) for bank in banks], dtype=float)

    def _compute_ridge_references(self) -> list[Array]:
        return [self.model.ridge_.predict_raw_scores(self._convolution_reference[None])[0]]

    def _decompose_ridges(self, learner_weights: Array) -> list[Array]:
        features, reference = self._convolutions, self._convolution_reference
        multipliers = self.model.ridge_.compute_multipliers(features, reference, learner_weights[0])
        return [self._allocate_convolutions(self.grid.data, features, multipliers)]

    def _decompose_trees(self, output_weights: Array) -> Array:
        features = self.model._compute_summaries(self.grid.data)
        terms = self.model.trees_.decompose_scores(features, output_weights, self.model.n_jobs)
        return self._allocate_summaries(terms)[0]

    def _decompose_networks(self, output_weights: Array) -> Array:
        preprocessor, (start, end) = self.model.preprocessor_, self.model.preprocessor_.time_range
        terms, static = self.model.networks_.decompose_scores(
            preprocessor, self.data, output_weights
        )
        times = start + (end - start) * np.arange(0.5, N_REFERENCE_TIMES) / N_REFERENCE_TIMES
        periods = (times[:, None] > self.grid.edges[:, None, 1:-1]).sum(2)
        return build_term_table(self.encoder, terms @ np.eye(PERIOD_COUNT)[periods], static)

    def _allocate_summaries(self, terms: Array) -> tuple[Array, Array]:
        """Return the table of the summary features' terms, and the columns that follow them."""
        statistics, duration, components, static, rest = self.extractor.split_summary_columns(
            terms, self.encoder.feature_count
        )
        rules, indices = np.unique(
            list(map(get_allocation_rule, STATISTIC_NAMES)), return_inverse=True
        )
        statistics = statistics.reshape(len(terms), -1, N_STATISTICS) @ np.eye(len(rules))[indices]
        channels, starts, ends = self.extractor.channel_statistics.list_intervals()
        cells = np.zeros(self.grid.shape)
        for start, end in np.unique([starts, ends], axis=1).T:
            periods = slice(int(start * PERIOD_COUNT), int(np.ceil(end * PERIOD_COUNT)))
            rows = (starts == start) & (ends == end)
            for rule, column in zip(rules, statistics[:, rows].T, strict=True):
                shares = self.grid.compute_shares(rule, periods)[:, channels[rows]]
                cells[:, channels[rows], periods] += column.T[..., None] * shares
        if components.size:  # A cell's share is that of its variance in the component.
            loadings, squares = np.square(self.extractor.principal_axes), self.grid.squares
            totals = components.reshape(len(terms), -1, N_STATISTICS).sum(2)
            for total, loading in zip(totals.T, loadings.T, strict=True):
                weights = (squares * loading[:, None]).reshape(len(terms), -1)
                cells += (total[:, None] * normalize_shares(weights)).reshape(cells.shape)
        return build_term_table(self.encoder, cells, static, duration), rest

    def _allocate_convolutions(
        self, scaled: SeriesSet, features: Array, multipliers: Array
    ) -> Array:
        extractor, length = self.extractor, self.extractor.resampled_length
        grid_periods = assign_periods(np.arange(0.5, length) / length)
        cells = np.zeros(self.grid.shape)
        for chunk in split_feature_chunks(scaled, length):
            frames = extractor.interpolator.interpolate_at_steps(part := scaled[chunk])
            step_periods = self.grid.step_periods[
                slice(*scaled.step_offsets[[chunk.start, chunk.stop]])
            ]
            grid, grid_offsets = resample_to_grid(part, frames, extractor.interpolator, length)
            inputs = (
                (extractor.grid_convolutions, grid, grid_offsets, np.tile(grid_periods, len(part))),
                (extractor.step_convolutions, frames.values, frames.offsets, step_periods),
            )
            halves = np.hsplit(features[chunk], 2), np.hsplit(multipliers[chunk], 2)
            for arguments, own_features, own_multipliers in zip(inputs, *halves, strict=True):
                cells[chunk] += decompose_convolutions(
                    *arguments, own_features, own_multipliers, self.model.n_jobs
                )
        # The reference features are those of a long series, and the slopes are regularized.
        totals = (multipliers * (features - self._convolution_reference)).sum(1)
        static = np.zeros((len(cells), self.encoder.feature_count))
        return build_term_table(self.encoder, match_totals(cells, totals), static)


class RegressionDecomposition(SeriesDecomposition):
    """Also allocates the moving averages, which all learners but the networks read."""

    def __init__(self, model: DecomposableEnsemble, data: SeriesSet) -> None:
        super().__init__(model, data)
        assert isinstance(model, RegressionEnsemble)
        self.regressor: RegressionEnsemble = model
        self._wide = model._scale_series_widely(data)
        self._averages = model._compute_moving_averages(self._wide)
        self._blocks = model._compute_ridge_features(self._wide, self._averages)
        self._mean_averages = model.ridges_[0].feature_means[len(self._convolution_reference) :]
        self._references = (
            np.concatenate([self._convolution_reference, self._mean_averages]),
            model.fourier_features_.transform(self._mean_averages[None])[0],
        )

    def _compute_ridge_references(self) -> list[Array]:
        pairs = zip(self.regressor.ridges_, self._references, strict=True)
        return [ridge.predict_raw_scores(reference[None])[0] for ridge, reference in pairs]

    def _decompose_trees(self, output_weights: Array) -> Array:
        features = self.regressor._compute_tree_features(self.data, self._averages)
        terms = self.model.trees_.decompose_scores(features, output_weights, self.model.n_jobs)
        table, average_terms = self._allocate_summaries(terms)
        combined: Array = table + self._allocate_averages(average_terms)
        return combined

    def _decompose_ridges(self, learner_weights: Array) -> list[Array]:
        model, averages, mean_averages = self.regressor, self._averages, self._mean_averages
        blocks = self._blocks
        linear, fourier = (
            ridge.compute_multipliers(np.hstack(own_blocks), reference, weights)
            for ridge, own_blocks, reference, weights in zip(
                model.ridges_, blocks, self._references, learner_weights, strict=True
            )
        )
        convolutions, linear = np.hsplit(linear, [blocks[0][0].shape[1]])
        fourier = model.fourier_features_.backpropagate_multipliers(
            averages, mean_averages, fourier
        )
        return [
            self._allocate_convolutions(self._wide, blocks[0][0], convolutions)
            + self._allocate_averages(linear * (averages - mean_averages)),
            self._allocate_averages(fourier * (averages - mean_averages)),
        ]

    def _allocate_averages(self, terms: Array) -> Array:
        static_count, (series_count, channel_count, _) = self.encoder.feature_count, self.grid.shape
        channels, static = np.hsplit(terms, [terms.shape[1] - STATIC_REPEATS * static_count])
        totals = channels.reshape(series_count, -1, channel_count).sum(1)
        return build_term_table(
            self.encoder,
            totals[..., None] * self.grid.compute_shares("squares"),
            static.reshape(series_count, static_count, STATIC_REPEATS).sum(2),
        )


def create_decomposition(model: DecomposableEnsemble, data: SeriesSet) -> SeriesDecomposition:
    is_regression = isinstance(model, RegressionEnsemble)
    return (RegressionDecomposition if is_regression else SeriesDecomposition)(model, data)
