"""MSA, LDMLT and LockStep, compared with reference implementations."""

import numpy as np
import oracles
import pytest
from samples import walks
from scipy.spatial.distance import cdist

from uneven import DTW, LDMLT, MSA, InputError, LockStep, NeighborsClassifier, nearest, pairwise


def warp_to_template(series, template, radius):
    path = oracles.dtw_path(series, template, radius)
    return np.array([series[path[path[:, 1] == j, 0]].mean(axis=0) for j in range(len(template))])


def compute_reference_template(series, radius):
    squared_distances = oracles.matrix(lambda x, y: oracles.dtw(x, y, radius), series) ** 2
    profiles = {(index,): values for index, values in enumerate(series)}
    while len(profiles) > 1:
        pairs = [(a, b) for a in profiles for b in profiles if len(profiles[a]) < len(profiles[b])]
        short, long = min(pairs, key=lambda pair: squared_distances[np.ix_(*pair)].mean())
        aligned_profiles = (
            warp_to_template(profiles.pop(short), profiles[long], radius),
            profiles.pop(long),
        )
        profiles[short + long] = np.average(
            aligned_profiles, axis=0, weights=[len(short), len(long)]
        )
    return profiles.popitem()[1]


@pytest.mark.parametrize("radius", [None, 1])
def test_msa_matches_reference_implementation(radius):
    train, queries = walks([9, 4, 12, 7, 15, 6, 10]), walks([3, 20, 11], seed=1)
    template = compute_reference_template(train, radius)
    points = [warp_to_template(values, template, radius).ravel() for values in queries + train]
    actual = pairwise(queries, train, distance=MSA(radius), dtype="float64")
    np.testing.assert_allclose(actual, cdist(points[:3], points[3:]), rtol=1e-9)


def compute_reference_matrix(series, labels, max_cycles, triplets_per_series, learning_rate):
    series_count, channels = len(series), series[0].shape[1]
    matrix, previous_violations = np.eye(channels) / channels, None

    def compute_path_differences(i, j):
        cholesky_factor = np.linalg.cholesky(matrix)
        steps = oracles.dtw_path(series[i] @ cholesky_factor, series[j] @ cholesky_factor)
        return (series[i][steps[:, 0]] - series[j][steps[:, 1]]).T

    def compute_distance(i, j):
        differences = compute_path_differences(i, j)
        return np.trace(differences.T @ matrix @ differences)

    for _ in range(max_cycles):
        candidates, violation_counts = [], []
        for i in range(series_count):
            row = {j: compute_distance(i, j) for j in range(series_count) if j != i}
            positives = sorted(
                (j for j in row if labels[j] == labels[i]), key=row.get, reverse=True
            )
            negatives = sorted((k for k in row if labels[k] != labels[i]), key=row.get)
            candidates.append((positives[3:], negatives[3:]))
            violation_counts.append(sum(row[k] < row[j] for j in positives for k in negatives))
        if sum(violation_counts) == previous_violations:
            break
        triplets_per_series, previous_violations = (
            triplets_per_series
            * sum(violation_counts)
            / (previous_violations or sum(violation_counts)),
            sum(violation_counts),
        )
        candidate_counts = [
            round(
                np.sqrt(triplets_per_series * series_count * violation_count / previous_violations)
            )
            for violation_count in violation_counts
        ]
        triplets = [
            (i, j, k)
            for i, (positives, negatives) in enumerate(candidates)
            for j in positives[: candidate_counts[i]]
            for k in negatives[: candidate_counts[i]]
        ]
        for i, j, k in triplets:
            if compute_distance(i, k) < compute_distance(i, j):
                p, q = compute_path_differences(i, j), compute_path_differences(i, k)
                normalizer = np.trace(np.linalg.inv(np.eye(channels) - matrix) @ matrix @ q @ q.T)
                update = learning_rate / len(triplets) / normalizer * (p @ p.T - q @ q.T)
                matrix = np.linalg.inv(np.linalg.inv(matrix) + update)
                matrix /= np.trace(matrix)
    return matrix * channels


def test_ldmlt_matches_reference_implementation():
    series, labels = walks([5, 7, 6] * 5), np.arange(15) % 2
    fitted = LDMLT(max_cycles=3, triplets_per_series=6, learning_rate=5).fit(series, labels)
    matrix = compute_reference_matrix(series, labels, 3, 6, 5)
    assert not np.allclose(matrix, np.eye(3), atol=0.05)
    np.testing.assert_allclose(fitted.matrix_, matrix, rtol=1e-8)
    x, y = (values @ np.linalg.cholesky(matrix) for values in series[:2])
    assert fitted(*series[:2]) == pytest.approx(oracles.dtw(x, y), 1e-8)
    np.testing.assert_array_equal(fitted.path(*series[:2]), oracles.dtw_path(x, y))


def make_noisy_bumps(series_count, seed):
    rng, labels = np.random.default_rng(seed), np.arange(series_count) % 2
    series = rng.normal(size=(series_count, 20, 6)).cumsum(axis=1) / 2
    bump = np.exp(-(((np.arange(20) - rng.uniform(5, 15, (series_count, 1))) / 2) ** 2))
    series[..., 0] = bump * (1 + labels[:, None]) + 0.1 * rng.normal(size=(series_count, 20))
    return series, labels


def test_ldmlt_outperforms_dtw_with_noise_channels():
    (train, labels), (queries, query_labels) = make_noisy_bumps(60, 0), make_noisy_bumps(200, 1)
    dtw_accuracy, ldmlt_accuracy = (
        (labels[nearest(queries, train, distance=distance)[1][:, 0]] == query_labels).mean()
        for distance in (DTW(), LDMLT().fit(train, labels))
    )
    assert dtw_accuracy < 0.7 < 0.9 < ldmlt_accuracy


def test_ldmlt_ignores_unlabeled_series():
    series, labels = make_noisy_bumps(30, 0)
    partially_labeled = LDMLT(max_cycles=2).fit(series, [*labels[:20], *[None] * 10])
    labeled_only = LDMLT(max_cycles=2).fit(series[:20], labels[:20])
    np.testing.assert_allclose(partially_labeled.matrix_, labeled_only.matrix_, atol=1e-9)
    with pytest.raises(InputError, match="LDMLT requires labels"):
        pairwise(series, distance="ldmlt")
    model = NeighborsClassifier("ldmlt").fit(series, [*labels[:20], *[None] * 10])
    assert model.distance_.inner_.matrix_.diagonal().argmax() == 0


@pytest.mark.parametrize(
    "series", [walks([6] * 12, 1), np.ones((12, 6, 2))], ids=["univariate", "constant"]
)
def test_ldmlt_matrix_is_identity_for_univariate_or_constant_series(series):
    fitted = LDMLT().fit(series, np.arange(12) % 2)
    np.testing.assert_allclose(fitted.matrix_, np.eye(len(fitted.matrix_)))


@pytest.mark.parametrize(("norm", "metric"), [("euclidean",) * 2, ("manhattan", "cityblock")])
def test_lock_step_upsamples_to_longest_series(norm, metric):
    series = walks([3000, 1500, 1000, 1, 3000])
    points = [np.repeat(values, 3000 // len(values), axis=0).ravel() for values in series]
    actual = pairwise(series, distance=LockStep(norm))
    np.testing.assert_allclose(actual, cdist(points, points, metric), rtol=1e-4)


def test_ldmlt_keeps_constant_channel_weight_and_learns_from_small_classes():
    rng, labels = np.random.default_rng(0), np.arange(48) % 16
    series = [np.c_[rng.normal(size=(9, 3)) * [0.3, 2, 2] + [k, 0, 0], np.ones(9)] for k in labels]
    weights = LDMLT().fit(series, labels).matrix_.diagonal()
    assert weights[3] == 1
    assert weights[0] > 1 > weights[1:3].max()


def test_lock_step_downsamples_longer_series_by_averaging():
    spike = np.zeros(100)
    spike[2] = 100
    assert pairwise([spike], [np.zeros(10)], distance=LockStep())[0, 0] == pytest.approx(10)
