"""MiniRocket and 1-NN DTW baselines, which require complete, regularly sampled series."""

import numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier
from sklearn.base import BaseEstimator, clone

import uneven

MIN_LENGTH = 16  # MiniRocket requires at least 9 time steps.


def make_minirocket(seed):
    return MiniRocketClassifier(random_state=seed, n_jobs=2)


class DTWNearestNeighbor(BaseEstimator):
    """1-NN with uneven's DTW. The peers' DTW is equal but takes 30 minutes on the light curves."""

    def fit(self, arrays, labels):
        self.classes_, self.class_indices_ = np.unique(labels, return_inverse=True)
        self.index_ = uneven.Index(uneven.DTW()).add([array.T for array in arrays])
        return self

    def predict_proba(self, arrays):
        nearest_indices = self.index_.search([array.T for array in arrays], 1)[1][:, 0]
        return np.eye(len(self.classes_))[self.class_indices_[nearest_indices]]


class InterpolatingClassifier(BaseEstimator):
    """Apply `peer` to standardized channels, interpolated on a uniform grid of the maximum length.

    If `preserve_lengths` is true, a series without timestamps keeps its original steps.
    """

    def __init__(self, peer, preserve_lengths=False):
        self.peer, self.preserve_lengths = peer, preserve_lengths

    def fit(self, data, labels):
        values = data.to_array()
        self.means_, self.stds_ = np.nanmean(values, (0, 1)), np.nanstd(values, (0, 1))
        self.n_points_ = max(MIN_LENGTH, values.shape[1])
        self.estimator_ = clone(self.peer).fit(self._interpolate_series(data), labels)
        self.classes_ = self.estimator_.classes_
        return self

    def predict_proba(self, data):
        return self.estimator_.predict_proba(self._interpolate_series(data))

    def _interpolate_series(self, data):
        arrays = []
        for sample in data:
            use_original_times = self.preserve_lengths and not data.has_times
            grid = (
                sample.times
                if use_original_times
                else np.linspace(*sample.times[[0, -1]], self.n_points_)
            )
            channel_values = ((sample.to_array()[0] - self.means_) / self.stds_).T
            arrays.append(
                np.array(
                    [
                        np.interp(grid, sample.times[is_observed], values[is_observed])
                        if is_observed.any()
                        else 0 * grid
                        for values, is_observed in zip(
                            channel_values, ~np.isnan(channel_values), strict=True
                        )
                    ]
                )
            )
        return np.array(arrays) if len({array.shape for array in arrays}) == 1 else arrays
