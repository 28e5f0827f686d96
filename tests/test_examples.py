"""Every example runs, and its results are numerically correct."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score, roc_auc_score

import uneven

EXAMPLES_DIRECTORY = Path(__file__).parent.parent / "examples"


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES_DIRECTORY)
    yield
    plt.close("all")


def test_images_example_writes_both_figures(tmp_path):
    runpy.run_module("images")["main"](max_epochs=1, width=4)
    assert {path.name for path in tmp_path.iterdir()} == {"completions.png", "posteriors.png"}
    assert all(plt.imread(path)[..., :3].std() > 0.05 for path in tmp_path.iterdir())


def test_images_example_completions_keep_observed_pixels_and_beat_the_mean():
    example = runpy.run_module("images")
    pixels, image_count = load_digits().images / 16, example["IMAGE_COUNT"]
    incomplete = uneven.hide(uneven.SeriesSet.from_arrays(pixels, layout="images"), 0.6, "dropout")
    model = uneven.PVAE(max_epochs=3, width=8).fit(incomplete[image_count:])
    completions = example["compute_completions"](model, incomplete)
    expected, is_missing = pixels[:image_count], np.isnan(incomplete[:image_count].to_array())
    for name in ("estimate", "draw 1", "draw 2", "draw 3"):
        np.testing.assert_allclose(completions[name][~is_missing], expected[~is_missing], atol=1e-6)
    assert not np.allclose(completions["draw 1"], completions["draw 2"])
    assert completions["samples"].shape == expected.shape
    error = np.abs(completions["estimate"] - expected)[is_missing].mean()
    assert error < 0.8 * np.abs(pixels.mean() - expected)[is_missing].mean()


def test_mortality_example_predicts_above_chance(capsys):
    example = runpy.run_module("mortality")
    assert "closeness" in capsys.readouterr().out
    outcomes = uneven.read(uneven.synthetic_ward(5, seed=1), label="outcome").labels
    has_died = outcomes == "shock"
    assert roc_auc_score(has_died, example["risks"]) > 0.8
    neighbor_labels = example["train_data"].labels[example["neighbor_indices"]]
    assert (neighbor_labels == has_died[:, None]).mean() > 0.7


def test_sensors_example_recovers_the_daily_cycle(capsys):
    example = runpy.run_module("sensors")
    assert "Humidity" in capsys.readouterr().out
    for channel, mean, amplitude in (("Temperature", 18, 6), ("Humidity", 70, -15)):
        rows = example["hourly"].filter(pl.col("channel") == channel)
        assert len(rows) >= 4 * 24 - 2
        minutes = (rows["timestamp"] - example["start"]).dt.total_minutes().to_numpy()
        expected = mean + amplitude * np.sin(2 * np.pi * minutes / (24 * 60))
        actual, lower, upper = rows["value", "lower", "upper"].to_numpy().T
        assert np.abs(actual - expected).mean() < 0.5  # The noise has a standard deviation of 0.3.
        assert ((lower <= expected) & (expected <= upper)).mean() > 0.8


def test_clustering_example_scores_above_chance(capsys):
    scores = runpy.run_module("clustering")["scores"]
    assert f"on embeddings: {scores['embeddings']:.2f}" in capsys.readouterr().out
    # The adjusted Rand index of random clusters is 0.
    assert scores["distances"] > 0.1
    assert scores["embeddings"] > 0.1


def test_own_network_example_reduces_the_loss(capsys):
    losses = runpy.run_module("own_network")["losses"]
    assert "Step 40: loss 0" in capsys.readouterr().out
    assert losses[-1] < 0.5 * losses[0]


@pytest.mark.filterwarnings("ignore:h5py not installed")
def test_tslearn_example_recovers_the_three_blobs(capsys):
    example = runpy.run_module("tslearn_distances")
    assert "3 clusters" in capsys.readouterr().out
    assert adjusted_rand_score(example["labels"], example["clusters"]) > 0.9
    assert example["score"] > 0.5
