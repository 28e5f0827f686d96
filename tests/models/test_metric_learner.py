import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import oracles
import pytest
import torch
from samples import irregular
from torch import nn

import uneven
from uneven import (
    ISEA,
    ExpectedAlignment,
    InputError,
    MetricLearner,
    NeighborsClassifier,
    SeriesSet,
)
from uneven.models.neighbors.classifier import compute_vote_fractions
from uneven.nn import LargeMarginLoss, NeighborhoodLoss, PerFrame
from uneven.tasks.splits import sample_validation_mask


def make_weak_signal_data(count, seed):
    """Return (values, labels), where only channel 1 minus channel 0 depends on the label."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 2
    values = 0.1 * rng.normal(size=(count, 10, 8)) + 3 * rng.normal(size=(count, 1, 8))
    values[..., 1] = values[..., 0] + labels[:, None] + 0.1 * rng.normal(size=(count, 10))
    return values, labels


class RecurrentEncoder(nn.Module):
    def __init__(self, width=6):
        super().__init__()
        self.gru = nn.GRU(7, width, batch_first=True, bidirectional=True)

    def forward(self, batch):
        return self.gru(
            batch.pad(torch.cat([batch.values, batch.observed, batch.times[:, None]], 1))
        )[0]


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"loss": "margin"},
        {"distance": "expected-alignment"},
        {"distance": "isea", "loss": "margin"},
        {"distance": ISEA(method="sampled", debias=False, n_paths=4, rounds=1)},
        {"encoder": "paper", "learning_rate": 0.03},
        {
            "encoder": PerFrame(nn.LazyLinear(8)),
            "learning_rate": 0.2,
            "patience": 30,
            "loss": NeighborhoodLoss(2),
        },
    ],
    ids=repr,
)
def test_learned_distance_outperforms_fixed_distance(parameters):
    train, test = make_weak_signal_data(200, 0), make_weak_signal_data(100, 1)
    assert NeighborsClassifier().fit(*train).score(*test) < 0.7
    assert MetricLearner(max_epochs=30, **parameters).fit(*train).score(*test) >= 0.95


def test_embedding_distances_match_pairwise():
    data = irregular()
    model = MetricLearner(max_epochs=2).fit(data, data.labels)
    vectors = model.transform(data)
    np.testing.assert_allclose(
        oracles.local_costs(vectors, vectors), model.pairwise(data), rtol=1e-4
    )
    assert len(model.get_feature_names_out()) == vectors.shape[1]


def test_custom_encoder_is_copied_trained_and_required_to_load(tmp_path):
    data, encoder = irregular(), RecurrentEncoder()
    initial_weights = encoder.gru.weight_ih_l0.clone()
    model = MetricLearner(encoder=encoder, max_epochs=2).fit(data, data.labels)
    assert torch.equal(encoder.gru.weight_ih_l0, initial_weights)
    assert not torch.equal(model.distance_.encoder_.gru.weight_ih_l0, initial_weights)
    np.testing.assert_allclose(model.transform(data[3]), model.transform(data)[3:4], atol=1e-6)
    model.save(path := tmp_path / "model.uneven")
    np.testing.assert_array_equal(
        uneven.load(path, encoder=RecurrentEncoder()).transform(data), model.transform(data)
    )
    with pytest.raises(InputError, match=r"load\(path, encoder="):
        uneven.load(path)
    with pytest.raises(InputError, match="does not match"):
        uneven.load(path, encoder=RecurrentEncoder(width=5))


@pytest.mark.parametrize(
    "feature_values", [np.array([1.0, 9, np.nan]), np.array(["f", "m", None])], ids=str
)
def test_static_features_are_used(feature_values, tmp_path):
    labels = np.arange(90) % 3
    noise = SeriesSet.from_arrays(np.random.default_rng(0).normal(size=(90, 6)))
    data = replace(noise, static_features={"trait": feature_values[labels]})
    MetricLearner().fit(data[:60], labels[:60]).save(tmp_path / "model.uneven")
    model = uneven.load(tmp_path / "model.uneven")
    assert model.score(data[60:], labels[60:]) >= 0.9
    with pytest.warns(uneven.Notice, match="lacks the static features 'trait'"):
        model.predict(noise)
    if feature_values.dtype == object:
        with pytest.warns(uneven.Notice, match="'trait' has the categories 'x'"):
            queries = replace(noise[:2], static_features={"trait": np.array(["M", "x"])})
            assert model.predict(queries)[0] == 1


def test_mostly_unique_integer_labels_raise_input_error():
    with pytest.raises(InputError, match="look continuous"):
        MetricLearner().fit(make_weak_signal_data(60, 0)[0], np.arange(60) * 13)


def test_kneighbors_excludes_query_and_its_group():
    data = irregular(groups=np.arange(24) // 3)
    model = MetricLearner(max_epochs=1).fit(data, data.labels)
    assert (model.ids_[model.kneighbors(data, 1, return_distance=False)[:, 0]] == data.ids).all()
    np.testing.assert_array_equal(model.kneighbors(None, 3)[1], model.kneighbors(data, 4)[1][:, 1:])
    for queries in (data, None):
        indices = model.kneighbors(queries, 21, exclude_own_group=True)[1]
        assert (data.groups[indices] != data.groups[:, None]).all()


def test_validation_split_holds_out_whole_groups_but_no_whole_class():
    groups = np.arange(100) // 4
    classes = np.where(groups < 20, groups % 2, groups)
    for seed in range(10):
        is_validation = sample_validation_mask(classes, groups, 0.2, seed)
        assert 8 <= is_validation.sum() <= 24
        assert not set(groups[is_validation]) & set(groups[~is_validation])
        assert set(classes[~is_validation]) == set(classes)


def test_validation_split_excludes_majority_group():
    groups = np.maximum(np.arange(200) // 20, 6)
    assert all(
        sample_validation_mask(np.arange(200) % 2, groups, 0.2, seed).sum() == 20
        for seed in range(5)
    )


@pytest.mark.parametrize("n_groups", [1, 2, 20])
def test_trains_with_any_group_count(n_groups):
    values, labels = make_weak_signal_data(200, 0)
    data = SeriesSet.from_arrays(values, groups=np.arange(200) * n_groups // 200)
    model = MetricLearner(encoder="paper", learning_rate=0.03, max_epochs=30).fit(data, labels)
    assert model.score(*make_weak_signal_data(100, 1)) >= 0.95


def test_loading_does_not_require_loss_or_device(tmp_path):
    model = MetricLearner(loss=LargeMarginLoss(2), device=torch.device("cpu"), max_epochs=1)
    model.fit(*make_weak_signal_data(10, 0)).save(tmp_path / "model")
    assert uneven.load(tmp_path / "model").score(*make_weak_signal_data(10, 1)) == model.score(
        *make_weak_signal_data(10, 1)
    )


def test_label_noise_increases_selected_n_neighbors():
    values, labels = make_weak_signal_data(600, 0)
    noisy_labels = labels ^ (np.random.default_rng(1).random(600) < 0.3)
    neighbor_counts = [
        MetricLearner(max_epochs=8).fit(values, y).n_neighbors_ for y in (labels, noisy_labels)
    ]
    assert neighbor_counts[0] <= 5 < neighbor_counts[1]


def test_vote_tie_is_broken_by_nearest_neighbor():
    assert compute_vote_fractions(np.array([[2, 0, 0, 2], [1, 0, 0, 2]]), 3).argmax(
        axis=1
    ).tolist() == [2, 0]


def test_large_margin_loss_matches_equation_7():
    rng = np.random.default_rng(0)
    distances, labels = rng.random((12, 12)), np.array([0] * 6 + [1] * 5 + [2])
    expected = 0
    for i, row in enumerate(distances):
        targets = np.sort(row[(labels == labels[i]) & (np.arange(12) != i)])[:3]
        imposters = np.sort(row[labels != labels[i]])[:4]
        expected += sum(
            target + 2 * sum(max(0.3 + target - imposter, 0) for imposter in imposters)
            for target in targets
        )
    loss = LargeMarginLoss(margin=0.3, push=2, n_imposters=4)
    assert loss(
        torch.tensor(distances), torch.tensor(labels[:, None] == labels)
    ).item() == pytest.approx(expected / 12)


def test_neighborhood_loss_equals_soft_vote_log_loss():
    distances = torch.tensor([[0.0, 1, 2], [1, 0, 3], [2, 3, 0]], requires_grad=True)
    labels = torch.tensor([0, 0, 1])
    loss = NeighborhoodLoss(sharpness=2)(distances, labels[:, None] == labels)
    assert loss.item() == pytest.approx(-np.log([1 / (1 + 1 / 4), 1 / (1 + 1 / 9)]).mean(), 1e-2)
    loss.backward()
    assert distances.grad.isfinite().all()


@pytest.mark.parametrize("distance", [None, ExpectedAlignment(), ISEA()], ids=repr)
def test_peak_memory_is_below_length_squared_times_channels(distance):
    values, model = (
        np.random.default_rng(0).normal(size=(4, 1000, 80)),
        MetricLearner(distance, max_epochs=1),
    )
    model.fit(values[:, :5], [0, 1, 0, 1])
    tracemalloc.start()
    with torch.profiler.profile(profile_memory=True, acc_events=True) as profile:
        model.fit(values, [0, 1, 0, 1])
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (
        max(peak_bytes, *(event.cpu_memory_usage for event in profile.events())) < 1000 * 1000 * 80
    )


@pytest.mark.parametrize(
    "parameters",
    [
        {"encoder": "lstm"},
        {"loss": "hinge"},
        {"distance": "dwt"},
        {"n_neighbors": 0},
        {"max_epochs": 0},
        {"learning_rate": -1},
        {"validation_fraction": 1},
        {"device": "abacus"},
        {"batch_size": 1},
    ],
)
def test_invalid_parameter_is_named_in_error(parameters):
    with pytest.raises(InputError, match=next(iter(parameters))):
        MetricLearner(**parameters).fit(*make_weak_signal_data(10, 0))


def test_invalid_encoder_output_shape_raises_input_error():
    with pytest.raises(InputError, match=r"`encoder=` returned .*expected a tensor of shape"):
        MetricLearner(encoder=PerFrame(nn.Sequential(nn.Linear(8, 1), nn.Flatten(0)))).fit(
            *make_weak_signal_data(10, 0)
        )


def test_default_encoder_is_selected_from_data():
    def get_selected_encoder_name(data, labels):
        return type(MetricLearner(max_epochs=8).fit(data, labels).encoder_).__name__

    rng, labels = np.random.default_rng(0), np.arange(120) % 2
    levels = rng.normal(size=(120, 20, 9)) + 0.15 * labels[:, None, None]
    # The classes differ only in frequency, which per-frame features do not capture.
    square_waves = (-1.0) ** (
        np.arange(80) // (1 + labels[:, None]) + rng.integers(2, size=(120, 1))
    )
    # On pure noise the two candidate encoders tie, so the first is selected.
    sparse, masked_waves = (
        np.where(rng.random(values.shape) < fraction, np.nan, values)
        for values, fraction in ((rng.normal(size=levels.shape), 0.6), (square_waves, 0.15))
    )
    actual = [
        get_selected_encoder_name(data, labels)
        for data in (levels, square_waves, sparse, masked_waves)
    ]
    assert actual == ["FrameNetwork", "ShapeNetwork", "ContinuousNetwork", "ShapeNetwork"]


def test_parallel_chunked_encoding_matches_serial_encoding(monkeypatch):
    values, labels = make_weak_signal_data(60, 0)
    model, original_thread_count = (
        MetricLearner(max_epochs=1).fit(values, labels),
        torch.get_num_threads(),
    )
    expected = model.transform(values)
    monkeypatch.setattr("uneven.models.neighbors.learned_distance.ENCODED_FRAMES_PER_CHUNK", 50)
    torch.set_num_threads(3)
    try:
        assert model.set_params(n_jobs=2).transform(values) == pytest.approx(expected, abs=1e-4)
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(torch.get_num_threads).result() == torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(original_thread_count)
