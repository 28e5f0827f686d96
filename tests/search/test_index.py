import copy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from samples import irregular, walks
from scipy.spatial.distance import cdist

import uneven
from uneven import ExpectedAlignment, Index, InputError, MetricLearner
from uneven.search.exact import NeighborFilter, find_nearest_vectors
from uneven.search.projection import PCAProjection


@pytest.mark.parametrize("cost", ["euclidean", "squared"])
def test_distance_is_frozen_at_first_add_and_preserved_by_save(cost, tmp_path):
    data, queries, distance = irregular(30), irregular(5, seed=1), ExpectedAlignment(cost=cost)
    index = Index(distance).add(data[:10])
    index.search(queries, 1)
    distance.set_params(cost="manhattan")
    index.add(data[10:20]).save(tmp_path / "index.uneven")
    distances, ids = uneven.load(tmp_path / "index.uneven").add(data[20:]).search(queries, 4)
    expected = uneven.nearest(
        queries, data, 4, distance=ExpectedAlignment(cost=cost).fit(data[:10])
    )
    np.testing.assert_allclose(distances, expected[0], rtol=1e-5)
    np.testing.assert_array_equal(ids, data.ids[expected[1]])


def test_arrays_get_consecutive_ids():
    series = walks([5] * 6)
    assert Index().add(series[:3]).add(series[3:]).search(series)[1].ravel().tolist() == list(
        range(6)
    )


def test_generated_ids_continue_and_subsets_keep_their_ids():
    data = uneven.SeriesSet.from_arrays(walks([5] * 4))
    assert Index().add(data[2:]).add(data[:2]).add(data).ids_.tolist() == [2, 3, 0, 1, 4, 5, 6, 7]


@pytest.mark.parametrize("ids", [None, [1, 2, 3, 4], list("abcd")])
def test_generated_ids_do_not_collide_with_stored_ids(ids):
    series = walks([5] * 4)
    without_ids, first = (
        uneven.SeriesSet.from_arrays(series, ids=series_ids) for series_ids in (None, ids)
    )
    index = (
        Index()
        .add(first)
        .add(series)
        .add(without_ids[:2])
        .add(without_ids[2:])
        .add(without_ids[[3, 0]])
    )
    assert len(set(index.ids_.tolist())) == 14


def test_add_to_shallow_copy_does_not_modify_original():
    series = walks([5] * 8)
    index = Index(ExpectedAlignment(cost="squared")).add(series[:5]).add(series[5:6])
    index_copy = copy.copy(index)
    index.add(series[6:7]), index_copy.add(series[7:])
    assert index.search(series[6:7])[0] == 0


def test_approximate_recall_is_high_when_large_own_group_is_excluded(monkeypatch):
    monkeypatch.setattr("uneven.search.index.MIN_VECTORS_FOR_PROJECTION", 1_000)
    groups, rng = np.arange(3_000) // 30, np.random.default_rng(0)
    values = rng.normal(size=(100, 6, 4))[groups] + 0.2 * rng.normal(size=(3_000, 6, 4))
    data = uneven.SeriesSet.from_arrays(values, groups=groups)
    index = Index(ExpectedAlignment(cost="squared")).add(data)
    neighbor_ids = (
        index.search(data[::30], 10, exact, exclude_own_group=True)[1] for exact in (False, True)
    )
    assert compute_recall(*neighbor_ids) > 0.95


def test_exclude_own_group_excludes_group_or_id():
    groups = np.arange(24) // 4
    data = irregular(groups=groups)
    matrix = uneven.pairwise(data)
    matrix[groups[:, None] == groups] = np.inf
    ids = Index().add(data).search(data, 3, exclude_own_group=True)[1]
    np.testing.assert_array_equal(ids, data.ids[matrix.argsort()[:, :3]])
    with pytest.raises(InputError, match="expected at most 20, the number of stored series"):
        Index().add(data).search(data, 21, exclude_own_group=True)
    ungrouped = irregular()
    with pytest.raises(InputError, match="group="):
        Index().add(data).search(ungrouped, exclude_own_group=True)
    assert (
        Index().add(ungrouped).search(ungrouped, 23, exclude_own_group=True)[1]
        != ungrouped.ids[:, None]
    ).all()


def test_index_built_from_model_stores_no_training_ids(tmp_path):
    train = irregular(seed=7)
    Index(MetricLearner(max_epochs=1).fit(train, train.labels)).add(irregular()).save(
        tmp_path / "index"
    )
    content = (tmp_path / "index").read_bytes()
    assert b"s0-" in content  # Stored ids are searchable as plain bytes.
    assert b"s7-" not in content


def test_exclude_own_group_without_groups_or_ids_raises_input_error():
    with pytest.raises(InputError, match="needs queries with groups or ids"):
        Index().add(walks([3, 3])).search(walks([3]), exclude_own_group=True)


def test_search_on_empty_index_raises_input_error():
    with pytest.raises(InputError, match="Index is empty"):
        Index().search(walks([3]))


def make_allow_all_filter(queries, stored):
    return NeighborFilter(
        np.zeros(len(queries), int), np.ones(len(stored), int), np.ones(len(stored), bool)
    )


@pytest.mark.parametrize(("center", "scale"), [(0, 1), (1e4, 1e-3), (0, 1e30), (0, 1e-30)])
def test_exact_vector_search_matches_brute_force(center, scale, monkeypatch):
    monkeypatch.setattr("uneven.search.exact.STORED_VECTORS_PER_CHUNK", 150)
    monkeypatch.setattr("uneven.search.exact.SEARCH_QUERIES_PER_CHUNK", 7)
    stored = np.random.default_rng(0).normal(center, scale, (500, 30)) * 0.8 ** np.arange(30)
    stored[400:420], queries = stored[:20], stored[::25] * (1 + 1e-9)
    matrix = cdist(queries, stored)
    for projection in (None, PCAProjection(stored)):
        distances, indices = find_nearest_vectors(
            queries, stored, 6, make_allow_all_filter(queries, stored), projection
        )
        np.testing.assert_array_equal(indices, matrix.argsort(kind="stable")[:, :6])
        np.testing.assert_allclose(distances, np.sort(matrix)[:, :6], rtol=1e-9)


@pytest.fixture(scope="module")
def ward_series():
    return uneven.read(uneven.synthetic_ward(3_000).drop("outcome"))


def compute_recall(actual, expected):
    return (actual[:, :, None] == expected[:, None]).any(2).mean()


def test_approximate_search_is_thread_safe_with_high_recall(ward_series, monkeypatch):
    monkeypatch.setattr("uneven.search.index.MIN_VECTORS_FOR_PROJECTION", 1_000)
    index, queries = Index(ExpectedAlignment(cost="squared")).add(ward_series), ward_series[:200]

    def search_index(exact):
        return index.search(queries, 10, exact, exclude_own_group=True)

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(search_index, [False, True] * 3))
    assert "lists" in index._cache
    for call_index, result in enumerate(results):
        np.testing.assert_array_equal(result, search_index(bool(call_index % 2)))
    assert compute_recall(results[0][1], results[1][1]) > 0.93
    assert (results[0][1] != queries.ids[:, None]).all()


@pytest.mark.parametrize("distance", ["expected-alignment", "dtw", "lock-step"])
def test_shortlist_is_reranked_by_exact_distance(ward_series, distance):
    index, queries = Index(distance).add(ward_series[:300]), ward_series[300:320]
    expected = index.search(queries, 5)
    with ThreadPoolExecutor(3) as pool:
        for result in pool.map(lambda _: index.search(queries, 5), range(3)):
            np.testing.assert_array_equal(result, expected)
    np.testing.assert_allclose(index.search(queries, 5, False, shortlist=300), expected, rtol=1e-5)
    assert compute_recall(index.search(queries, 5, exact=False)[1], expected[1]) > 0.85


def test_large_file_is_memory_mapped_verified_and_unmodified(ward_series, tmp_path, monkeypatch):
    monkeypatch.setattr("uneven.core.persistence.tensors.MIN_MEMMAP_BYTES", 1_000)
    monkeypatch.setattr("uneven.search.storage.INDEX_OBSERVATIONS_PER_CHUNK", 2_000)
    index = Index(ExpectedAlignment(cost="squared")).add(ward_series[:100])
    index.save(path := tmp_path / "index.uneven")
    content, loaded = path.read_bytes(), uneven.load(path)
    assert not loaded.representation_.flags.owndata
    for batch in (ward_series[100:110], ward_series[110:120], ward_series[120:400]):
        np.testing.assert_array_equal(
            *(variant.add(batch).search(ward_series[:9], 4) for variant in (index, loaded))
        )
    np.testing.assert_allclose(index.representation_, index.distance_.transform(ward_series[:400]))
    assert path.read_bytes() == content
    (tmp_path / "corrupt").write_bytes(
        content[:-5000] + bytes([content[-5000] ^ 1]) + content[-4999:]
    )
    with pytest.raises(InputError, match="damaged"):
        uneven.load(tmp_path / "corrupt")


def test_sigkill_during_save_preserves_existing_file(tmp_path):
    Index().add(walks([5] * 3)).save(path := tmp_path / "index.uneven")
    code = f"""
import os, signal, uneven, uneven.core.persistence.archive as archive
def write_and_kill(file, tensors):
    file.writestr("partial", bytes(99_999))
    os.kill(os.getpid(), signal.SIGKILL)
archive.write_tensors = write_and_kill
uneven.load({str(path)!r}).add([[[1, 2, 3]]]).save({str(path)!r})
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == -9
    assert len(uneven.load(path)) == 3


def test_duplicate_id_raises_input_error():
    data = irregular()
    index = Index().add(data[:15])
    for batch in (data[14:], data[[20, 20]]):
        with pytest.raises(InputError, match="repeated in X or already in this index"):
            index.add(batch)
    assert len(index.add(data[15:])) == 24


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda table: table.filter(pl.col("hour") < 12), "spans the times"),
        (
            lambda table: table.filter(pl.col("channel") != "lactate"),
            "first batch lacks: 'lactate'",
        ),
        (lambda table: table.with_columns(pl.col("value") / 10), "differs from it in scale"),
    ],
)
def test_batch_incompatible_with_first_batch_raises_input_error(convert, message, tmp_path):
    first = uneven.read(convert(uneven.synthetic_ward(20)))
    later = uneven.read(uneven.synthetic_ward(20, seed=1))
    Index().add(first).save(tmp_path / "index")
    with pytest.raises(InputError, match=message):
        uneven.load(tmp_path / "index").add(later)
    assert len(Index(ExpectedAlignment().fit(later)).add(first).add(later)) == 40
