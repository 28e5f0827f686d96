"""Unoptimized float64 reference implementations that share no code with the package."""

from itertools import combinations_with_replacement

import numpy as np
from scipy import stats
from scipy.spatial.distance import cdist

METRICS = {
    "euclidean": "euclidean",
    "squared": "sqeuclidean",
    "manhattan": "cityblock",
    "chebyshev": "chebyshev",
}


def local_costs(x, y, cost="euclidean"):
    return cdist(x, y, METRICS[cost])


def all_paths(x, y, length):
    """Return x and y indexed by every path of `length` steps, each (paths, length, channels)."""
    alphas, betas = (
        np.array(list(combinations_with_replacement(range(len(s)), length))) for s in (x, y)
    )
    return x[np.repeat(alphas, len(betas), axis=0)], y[np.tile(betas, (len(alphas), 1))]


def path_costs(xs, ys, cost="euclidean"):
    order = {"euclidean": 2, "squared": 2, "manhattan": 1, "chebyshev": np.inf}[cost]
    return (np.linalg.norm(xs - ys, order, axis=2) ** (2 if cost == "squared" else 1)).mean(axis=1)


def cosine_scores(xs, ys):
    norms = np.sqrt((xs**2).sum(axis=(1, 2)) * (ys**2).sum(axis=(1, 2)))
    return (1 + (xs * ys).sum(axis=(1, 2)) / norms) / 2


def enumerated(x, y, path_lengths, cost="euclidean", score=None, rounds=0):
    """Return the mean cost over all paths; with `score`, I-SEA's limit after `rounds` rounds."""
    weighted, masses = [], []
    for length in range(path_lengths[0], path_lengths[1] + 1):
        xs, ys = all_paths(x, y, length)
        scores = np.ones(len(xs)) if score is None else score(xs, ys)
        length_weight = scores.mean() ** rounds
        weighted.append(length_weight * (scores * path_costs(xs, ys, cost)).mean())
        masses.append(length_weight * scores.mean())
    return sum(weighted) / sum(masses)


def on_index_clock(x, y, path_lengths, cost="euclidean"):
    """Return the expected cost from the beta-binomial marginals, without enumerating paths."""
    values = []
    for length in range(path_lengths[0], path_lengths[1] + 1):
        t = np.arange(1, length + 1)[:, None]
        px, py = (
            stats.betabinom.pmf(np.arange(len(s)), len(s) - 1, t, length - t + 1) for s in (x, y)
        )
        values.append((px.T @ py * local_costs(x, y, cost)).sum() / length)
    return np.mean(values)


def nearest_value_frames(times, values, window, fill):
    """Return the edges, on [0, 1], and values of a series' nearest-observation step function."""
    observed_masks = [~np.isnan(column) for column in values.T]
    midpoints = [(times[mask][1:] + times[mask][:-1]) / 2 for mask in observed_masks]
    edges = np.unique(np.clip(np.concatenate([window, *midpoints]), *window))
    centers = (edges[1:] + edges[:-1]) / 2
    columns = [
        column[mask][np.abs(centers[:, None] - times[mask]).argmin(axis=1)]
        if mask.any()
        else np.full(len(centers), fill_value)
        for column, mask, fill_value in zip(values.T, observed_masks, fill, strict=True)
    ]
    return (edges - window[0]) / (window[1] - window[0]), np.array(columns).T


def on_time_clock(x, y, path_lengths, cost="euclidean"):
    """Return the expected cost of step functions x and y, each given as (edges, values).

    The t-th order statistic of U uniform times is Beta(t, U − t + 1).
    """
    values = []
    for length in range(path_lengths[0], path_lengths[1] + 1):
        t = np.arange(1, length + 1)[:, None]
        px, py = (np.diff(stats.beta.cdf(edges, t, length - t + 1)) for edges, _ in (x, y))
        values.append((px.T @ py * local_costs(x[1], y[1], cost)).sum() / length)
    return np.mean(values)


def matrix(function, series, debias=False):
    costs = np.array([[function(x, y) for y in series] for x in series])
    self_costs = np.diag(costs)
    return np.sqrt(np.maximum(2 * costs - self_costs[:, None] - self_costs, 0)) if debias else costs


def warping_paths(n, m, i=0, j=0):
    """Yield every path of unit steps from (i, j) to (n − 1, m − 1)."""
    if (i, j) == (n - 1, m - 1):
        yield [(i, j)]
    for next_i, next_j in ((i + 1, j), (i, j + 1), (i + 1, j + 1)):
        if next_i < n and next_j < m:
            yield from ([(i, j), *rest] for rest in warping_paths(n, m, next_i, next_j))


def gak_costs(x, y, sigma):
    scaled = local_costs(x, y, "squared") / (2 * sigma**2)
    return scaled + np.log(2 - np.exp(-scaled))


def warping_table(costs, gamma=0, radius=None):
    """Return the minimum cumulative cost of each cell, or the soft minimum if `gamma` > 0."""
    n, m = costs.shape
    table = np.full((n + 1, m + 1), np.inf)
    table[0, 0] = 0
    for antidiagonal in range(n + m - 1):
        i = np.arange(max(0, antidiagonal - m + 1), min(n, antidiagonal + 1))
        if radius is not None:
            offsets = antidiagonal - 2 * i
            i = i[(min(0, m - n) - radius <= offsets) & (offsets <= max(0, m - n) + radius)]
        j = antidiagonal - i
        predecessors = np.array([table[i, j], table[i, j + 1], table[i + 1, j]])
        minimum = (
            -gamma * np.logaddexp.reduce(-predecessors / gamma)
            if gamma
            else predecessors.min(axis=0)
        )
        table[i + 1, j + 1] = costs[i, j] + minimum
    return table


def dtw(x, y, radius=None):
    return np.sqrt(warping_table(local_costs(x, y, "squared"), 0, radius)[-1, -1])


def dtw_path(x, y, radius=None):
    table, path = warping_table(local_costs(x, y, "squared"), 0, radius), [(len(x), len(y))]
    while path[-1] != (1, 1):
        i, j = path[-1]
        path.append(min((i - 1, j - 1), (i - 1, j), (i, j - 1), key=lambda cell: table[cell]))
    return np.array(path[::-1]) - 1


def soft_dtw(x, y, gamma):
    return warping_table(local_costs(x, y, "squared"), gamma)[-1, -1]


def log_gak(x, y, sigma):
    return -warping_table(gak_costs(x, y, sigma), 1)[-1, -1]


def divergences(costs):
    return costs - (np.diag(costs)[:, None] + np.diag(costs)) / 2
