"""On a real Dask cluster of two worker processes, results equal the local ones."""

import os
import signal
import sys

import joblib
import numpy as np
import pytest
from samples import irregular

import uneven
from uneven.cli.app import main
from uneven.core.cluster import map_on_cluster
from uneven.distances.engine import remote

DATA = irregular(60)


@pytest.fixture(scope="module")
def client():
    from distributed import Client

    settings = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with Client(n_workers=2, threads_per_worker=1, **settings) as client:
        yield client


@pytest.fixture(autouse=True)
def use_small_tasks(monkeypatch):
    monkeypatch.setattr(remote, "MIN_OPERATIONS_PER_TASK", 1)
    monkeypatch.setattr("uneven.models.batching.MIN_OBSERVATIONS_PER_TASK", 1)


def run_locally_and_on_cluster(client, job):
    """Return the result of `job` computed locally, and computed on the cluster."""
    from distributed import get_task_stream

    with joblib.parallel_config("dask"), get_task_stream(client) as tasks:
        cluster_result = job()
    assert len(tasks.data) > 2
    return job(), cluster_result


def test_cluster_results_match_local_results(client):
    model = uneven.NeighborsClassifier().fit(DATA, DATA.labels)
    for job in (
        lambda: uneven.pairwise(DATA, distance="gak"),
        lambda: uneven.pairwise(DATA[:3], DATA, distance=uneven.ExpectedAlignment(cost="squared")),
        lambda: uneven.nearest(DATA[:20], DATA[[*range(60)] * 2], 25, distance="dtw"),
        lambda: uneven.nearest(DATA, DATA, 3),
        lambda: model.predict_proba(irregular(30, seed=1)),
        lambda: uneven.cross_validate(model, DATA, n_folds=3)["scores"]["auroc"]["folds"],
    ):
        np.testing.assert_allclose(*run_locally_and_on_cluster(client, job), rtol=1e-5, atol=1e-6)


def test_worker_notices_reach_the_caller(client):
    model = uneven.NeighborsClassifier().fit(DATA, DATA.labels)
    with joblib.parallel_config("dask"), pytest.warns(uneven.Notice, match="outside the fitted"):
        model.predict(uneven.SeriesSet.from_arrays(np.ones((2, 2, 3)), [60, 90]))


def test_scheduler_option_matches_local_output(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.to_frame().write_csv("series.csv")
    for name, options in (
        ("local.csv", []),
        ("cluster.csv", ["--scheduler", client.scheduler.address]),
    ):
        monkeypatch.setattr(
            sys, "argv", ["uneven", "distances", "series.csv", "-o", name, *options]
        )
        with pytest.raises(SystemExit, match=r"^0$"):
            main()
    tables = (
        np.loadtxt(name, delimiter=",", skiprows=1, usecols=range(1, 61))
        for name in ("local.csv", "cluster.csv")
    )
    np.testing.assert_allclose(*tables, rtol=1e-5)


def test_result_is_unchanged_if_a_worker_is_killed(client, monkeypatch):
    killed_pids = []

    def map_and_kill_worker(job, tasks):
        for index, result in enumerate(map_on_cluster(job, tasks)):
            if index == 1:
                killed_pids.append(next(iter(client.run(os.getpid).values())))
                os.kill(killed_pids[-1], signal.SIGKILL)
            yield result

    monkeypatch.setattr(remote, "map_on_cluster", map_and_kill_worker)
    # Submit few tasks at a time, so that most are pending when the worker is killed.
    monkeypatch.setattr("uneven.core.cluster.get_cluster_task_count", lambda: 3)
    np.testing.assert_allclose(
        *run_locally_and_on_cluster(client, lambda: uneven.pairwise(DATA)), rtol=1e-5
    )
    assert len(killed_pids) == 1
