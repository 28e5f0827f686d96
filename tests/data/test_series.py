"""`SeriesSet`: construction, indexing, immutability and resampling."""

import pickle
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest
from samples import assert_same_series, irregular, irregular_arrays, walks

import uneven
from uneven import InputError, SeriesSet

NAN = np.nan


def test_all_layouts_give_equal_series():
    series = walks([2, 5, 3])
    data = SeriesSet.from_arrays(series)
    assert_same_series(SeriesSet.from_arrays([item.T for item in series], layout="aeon"), data)
    assert_same_series(SeriesSet.from_arrays(data.to_array(), layout="tslearn"), data)
    array_3d = np.array(walks([4, 4]))
    np.testing.assert_array_equal(
        SeriesSet.from_arrays(array_3d.swapaxes(1, 2), layout="aeon").to_array(), array_3d
    )
    np.testing.assert_array_equal(
        SeriesSet.from_arrays(array_3d[..., 0]).to_array(), array_3d[..., :1]
    )


def test_nan_is_missing_and_not_padding():
    for values in ([[1, NAN, NAN]], np.ma.masked_equal([[1, 0, 0]], 0)):
        data = SeriesSet.from_arrays(values)
        assert (data.lengths.tolist(), data.counts.tolist()) == ([3], [1])


def test_rows_are_sorted_by_time():
    data = SeriesSet.from_arrays([[3, 1, 2]], [[30, 10, 20]])
    assert (data.times.tolist(), data.values.tolist()) == ([10, 20, 30], [1, 2, 3])


@pytest.mark.parametrize(
    "key", [3, -1, slice(2, 9), slice(None, None, -2), [5, 1, 1], np.arange(24) % 3 == 0], ids=str
)
def test_indexing_selects_complete_series(key):
    times, values, _ = irregular_arrays()
    indices = np.atleast_1d(np.arange(24)[key])
    for selected in (irregular()[key], irregular()[key, ...]):
        assert selected.shape == indices.shape
        assert selected.labels.tolist() == (indices % 2).tolist()
        for item, index in zip(selected, indices, strict=True):
            np.testing.assert_array_equal(item.times, times[index])
            np.testing.assert_array_equal(item.to_array()[0], values[index])


def test_slice_shares_memory_and_may_be_empty():
    data = irregular()
    assert np.shares_memory(data[3:9].values, data.values)
    assert len(data[:0]) == len(data[[]]) == 0


def test_series_set_is_immutable_and_copies_input():
    values = np.ones((2, 3))
    data = SeriesSet.from_arrays(values)
    values[0, 0] = 5
    assert data.values[0] == 1
    for item in (data, pickle.loads(pickle.dumps(data))):
        with pytest.raises(ValueError, match="read-only"):
            item.values[0] = 2
        with pytest.raises(FrozenInstanceError):
            item.channels = ("x",)


def test_to_frame_round_trips_through_read():
    data = irregular(channels=["a", "b", "c"])
    assert_same_series(uneven.read(data.to_frame()), data)


def test_resample_averages_measurements_and_sums_events():
    values, times = [[[1, 1], [3, 3], [NAN, 5]], [[7, NAN]]], [[0, 0.5, 2], [1.9]]
    data = SeriesSet.from_arrays(values, times, channels=["level", "dose"], time_unit="hours")
    binned = replace(data, events=("dose",)).resample("60min")
    expected = [[[2, 4], [NAN, NAN], [NAN, 5]], [[NAN, NAN], [7, NAN], [NAN, NAN]]]
    np.testing.assert_array_equal(binned.to_array(), expected)
    with pytest.raises(InputError, match=r"A grid of .* bins"):
        data.resample("1ns")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"values": [np.ones((2, 2)), np.ones((2, 3))]}, "Series 1 has 3 channels"),
        ({"values": [[1, 2]], "times": [[1]]}, "one time for each row"),
        ({"values": [[1, 2]], "times": [[1, 1]]}, "repeated time"),
        ({"values": [[1, 2]], "times": [[1, NAN]]}, "missing or repeated time, nan"),
        ({"values": [[1, 2]], "labels": [1, 2]}, "`labels=` has the shape"),
        ({"values": [[1, 2]], "layout": "sideways"}, "`layout=` must be one of"),
    ],
)
def test_invalid_arrays_raise_input_error(arguments, message):
    with pytest.raises(InputError, match=message):
        SeriesSet.from_arrays(**arguments)
