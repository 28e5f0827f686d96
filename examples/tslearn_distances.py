"""Use uneven's distances in tslearn's code, on series in tslearn's own layout."""

import numpy as np
from tslearn.clustering import TimeSeriesDBSCAN, silhouette_score
from tslearn.generators import random_walk_blobs

import uneven

arrays, labels = random_walk_blobs(n_ts_per_blob=20, sz=60, d=2, n_blobs=3, random_state=0)
arrays[::3, 54:] = np.nan  # tslearn pads short series with NaN.

# For aeon's (series, channels, time), the layout is "aeon".
series = uneven.SeriesSet.from_arrays(arrays, layout="tslearn")
distance_matrix = uneven.pairwise(series, distance=uneven.DTW())

radius = float(np.quantile(distance_matrix, 0.3))
clusters = TimeSeriesDBSCAN(radius, metric="precomputed").fit(distance_matrix).labels_
score = silhouette_score(distance_matrix, clusters, metric="precomputed")
print(f"{clusters.max() + 1} clusters, with a silhouette of {score:.2f}")
