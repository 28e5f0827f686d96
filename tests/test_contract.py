"""The contract of every registered distance and model."""

import copy
import pickle
import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from contract_helpers import (
    DISTANCES,
    MODELS,
    TEST_DATA,
    TRAIN_DATA,
    assert_close,
    compute_outputs,
    fit_clone,
)
from samples import CHANNELS, irregular, irregular_arrays, walks

import uneven
from uneven import (
    InputError,
    SeriesSet,
    pairwise,
)
from uneven.models.base import SeriesModel


def has_distance(fitted):
    return not isinstance(fitted, SeriesModel) or hasattr(fitted, "kneighbors")


def get_distance_or_skip(fitted):
    if not has_distance(fitted):
        pytest.skip("The estimator has no distance.")
    return getattr(fitted, "distance_", fitted)


def compute_outputs_with_threads(fitted, data, thread_count):
    model, original_count = copy.deepcopy(fitted), torch.get_num_threads()
    if "n_jobs" in model.get_params():
        model.set_params(n_jobs=thread_count)
    torch.set_num_threads(thread_count)
    try:
        return compute_outputs(model, data)
    finally:
        torch.set_num_threads(original_count)


@pytest.fixture(scope="module", params=DISTANCES + MODELS, ids=repr)
def estimator(request):
    return request.param


@pytest.fixture(scope="module")
def fitted(estimator):
    return fit_clone(estimator, TRAIN_DATA)


def test_class_is_exported(estimator):
    assert getattr(uneven, type(estimator).__name__) is type(estimator)


def test_fit_does_not_modify_parameters(estimator, fitted):
    assert repr(fitted.get_params()) == repr(estimator.get_params())


def test_output_is_independent_of_batch_and_order(fitted):
    batch_outputs = compute_outputs(fitted, TEST_DATA)
    assert np.isfinite(batch_outputs).all()
    assert_close(
        np.vstack([compute_outputs(fitted, series) for series in TEST_DATA]), batch_outputs
    )
    assert_close(compute_outputs(fitted, TEST_DATA[::-1])[::-1], batch_outputs)


def test_output_is_independent_of_thread_count(fitted):
    data = irregular(150, seed=2)
    if has_distance(fitted):
        distance = get_distance_or_skip(fitted)
        assert_close(*(pairwise(data, TRAIN_DATA, distance=distance, n_jobs=n) for n in (1, 3)))
    if isinstance(fitted, SeriesModel):
        assert_close(*(compute_outputs_with_threads(fitted, data, n) for n in (1, 3)))


def test_channels_are_matched_by_name(fitted):
    times, values, _ = irregular_arrays(8, seed=1)
    names = [name.upper() for name in CHANNELS[::-1]]
    reordered = SeriesSet.from_arrays([v[:, ::-1] for v in values], times, channels=names)
    assert_close(compute_outputs(fitted, reordered), compute_outputs(fitted, TEST_DATA))


def test_unknown_channel_is_ignored_with_notice(fitted):
    times, values, _ = irregular_arrays(8, seed=1)
    times = [np.r_[t, t[0] + 0.01] for t in times]
    values = [np.block([[v, np.ones((len(v), 1))], [np.full(3, np.nan), 1]]) for v in values]
    with_extra_channel = SeriesSet.from_arrays(values, times, channels=[*CHANNELS, "mood"])
    with pytest.warns(uneven.Notice, match="mood"):
        assert_close(
            compute_outputs(fitted, with_extra_channel), compute_outputs(fitted, TEST_DATA)
        )


def test_mismatched_channels_raise_input_error(fitted):
    with pytest.raises(InputError, match="not fitted: 'a', 'b'"):
        compute_outputs(fitted, replace(TEST_DATA, channels=("a", "b", "heat")))
    with pytest.raises(InputError, match="2 unnamed channels"):
        compute_outputs(fitted, walks([5], channels=2))


@pytest.mark.parametrize("factor", [60, 1 / 24])
def test_mismatched_time_unit_raises_input_error(fitted, factor):
    with pytest.raises(InputError, match="another unit"):
        compute_outputs(fitted, replace(TEST_DATA, times=TEST_DATA.times * factor))


def test_declared_time_units_are_converted(estimator):
    train_data = replace(TRAIN_DATA, time_unit="h")
    fitted = fit_clone(estimator, train_data)
    in_minutes = replace(TEST_DATA, times=TEST_DATA.times * 60, time_unit="min")
    if hasattr(fitted, "impute"):  # The output has the time unit of the input.
        pairs = (in_minutes, "2h"), (replace(TEST_DATA, time_unit="h"), 2)
        assert_close(*(fitted.impute(data, every=step).to_array() for data, step in pairs))
    else:
        assert_close(
            compute_outputs(fitted, in_minutes, train_data),
            compute_outputs(fitted, TEST_DATA, train_data),
        )


def test_edge_case_series_give_finite_outputs(fitted):
    single_step, missing_channel = [[1, np.nan, np.nan]], [[1, 2, np.nan], [2, np.nan, np.nan]]
    times = [[20], [3, 9], np.linspace(0, 150, 300), [900, 910, 930], [0, 0.1, 0.2]]
    edge_cases = SeriesSet.from_arrays(
        [single_step, missing_channel, *walks([300, 3, 3])], times, channels=CHANNELS
    )
    assert np.isfinite(compute_outputs(fitted, edge_cases)).all()
    assert_close(
        np.vstack([compute_outputs(fitted, series) for series in edge_cases]),
        compute_outputs(fitted, edge_cases),
    )


def test_time_clock_rejects_series_without_times(fitted):
    if getattr(getattr(fitted, "distance_", fitted), "clock_", "time") == "index":
        pytest.skip("The index clock ignores times.")
    with pytest.raises(InputError, match="has no times"):
        compute_outputs(fitted, walks([5]))


@pytest.mark.parametrize("time_offset", [1_700_000_000, 2_451_545.5, 6_000])
def test_output_is_invariant_to_time_offset(estimator, fitted, time_offset):
    if isinstance(estimator, SeriesModel) and time_offset < 1e9:
        pytest.skip("Each offset requires a fit, so models use only the largest.")
    train_data, test_data = (
        replace(data, times=data.times + time_offset) for data in (TRAIN_DATA, TEST_DATA)
    )
    assert_close(
        compute_outputs(fit_clone(estimator, train_data), test_data, train_data),
        compute_outputs(fitted, TEST_DATA),
    )


def test_fit_accepts_constant_and_unobserved_channels(estimator):
    values = np.array(walks([6] * 12, channels=4))
    values[..., 1], values[..., 2], values[3, 2] = 7, np.nan, np.nan
    for names in (None, list("abcd")):
        data = SeriesSet.from_arrays(values, channels=names, labels=np.arange(12) % 2)
        assert np.isfinite(compute_outputs(fit_clone(estimator, data), data, data)).all()


def test_inputs_and_global_generators_are_unchanged(estimator):
    values, labels = np.array(walks([6] * 12)), np.arange(12) % 2
    values[0, 1] = np.nan

    def serialize_state():
        numpy_state = np.random.get_state()  # noqa: NPY002
        return pickle.dumps(
            [values, labels, random.getstate(), numpy_state, torch.get_rng_state().numpy()]
        )

    before = serialize_state()
    compute_outputs(fit_clone(estimator, values, labels), values, values)
    assert serialize_state() == before
    assert values.flags.writeable


def test_fit_is_deterministic(estimator, fitted):
    np.testing.assert_array_equal(
        compute_outputs(fit_clone(estimator, TRAIN_DATA), TEST_DATA),
        compute_outputs(fitted, TEST_DATA),
    )


def test_pickle_and_save_round_trips_preserve_outputs(fitted, tmp_path):
    expected = compute_outputs(fitted, TEST_DATA)
    fitted.save(tmp_path / "saved.uneven")
    for restored in (
        pickle.loads(pickle.dumps(fitted)),
        uneven.load(tmp_path / "saved.uneven"),
    ):
        assert repr(restored) == repr(fitted)
        np.testing.assert_array_equal(compute_outputs(restored, TEST_DATA), expected)


def test_index_search_matches_pairwise(fitted):
    matrix = pairwise(TEST_DATA, TRAIN_DATA, distance=get_distance_or_skip(fitted))
    distances, ids = uneven.Index(fitted).add(TRAIN_DATA).search(TEST_DATA, 3)
    assert_close(distances, np.sort(matrix)[:, :3])
    np.testing.assert_array_equal(ids, TRAIN_DATA.ids[matrix.argsort(kind="stable")[:, :3]])


@pytest.mark.parametrize(
    "invalid_input",
    [[], [[1, np.inf]], [["a"]], np.ones(3), np.ones((2, 2, 2, 2)), "vitals.csv"],
    ids=str,
)
def test_invalid_input_raises_input_error(fitted, invalid_input):
    with pytest.raises(InputError):
        compute_outputs(fitted, invalid_input)
