"""PCA of stored vectors, which reduces the dimension that searches work in."""

import numpy as np

from uneven.core.types import Array

PCA_SAMPLE_SIZE, PROJECTED_VECTORS_PER_CHUNK = 20_000, 20_000
MAX_DISCARDED_VARIANCE, PCA_OUTLIER_FRACTION = 2e-3, 0.01
# Even if a few components hold nearly all the variance, neighbours differ along the others.
MIN_PCA_COMPONENTS = 16


class PCAProjection:
    """An orthogonal projection to float32. Projected distances are lower bounds of the true ones.

    Unlike scikit-learn's PCA, it centres on the median and ignores outliers.
    """

    def __init__(self, stored: Array) -> None:
        sample = stored[:: -(-len(stored) // PCA_SAMPLE_SIZE)].astype(float)
        self.center = np.median(sample, 0)
        deviations = np.abs(sample - self.center).max(1)
        sample = (sample - self.center)[
            deviations <= np.quantile(deviations, 1 - PCA_OUTLIER_FRACTION)
        ]
        self.max_abs_value = float(np.abs(sample).max() or 1)
        eigenvalues, eigenvectors = np.linalg.eigh(
            (sample / self.max_abs_value).T @ (sample / self.max_abs_value)
        )
        n_components = max(
            MIN_PCA_COMPONENTS,
            (eigenvalues.cumsum() > MAX_DISCARDED_VARIANCE * eigenvalues.sum()).sum(),
        )
        self.components = eigenvectors[:, ::-1][:, :n_components].copy()  # by descending variance
        self.projected_vectors = self.transform(stored)

    def transform(self, vectors: Array) -> Array:
        projected = np.empty((len(vectors), self.components.shape[1]), np.float32)
        with np.errstate(over="ignore"):
            for start in range(0, len(vectors), PROJECTED_VECTORS_PER_CHUNK):
                chunk = slice(start, start + PROJECTED_VECTORS_PER_CHUNK)
                projected[chunk] = (vectors[chunk] - self.center) @ self.components
        return projected
