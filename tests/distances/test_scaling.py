"""Named channels are scaled, and unnamed channels are not."""

from dataclasses import replace

import numpy as np
import pytest
from samples import irregular, walks

import uneven
from uneven.core import registry


@pytest.mark.parametrize("name", registry.DISTANCES)
def test_distance_is_invariant_to_named_channel_units(name, tmp_path):
    data = irregular(12)
    converted = replace(data, values=data.values * np.array([1024, 1, 1])[data.value_channels])
    expected = uneven.pairwise(data, distance=name)
    np.testing.assert_allclose(uneven.pairwise(converted, distance=name), expected, rtol=1e-4)
    uneven.Index(name).add(converted).save(tmp_path / "index")
    actual = uneven.load(tmp_path / "index").search(converted, 12)[0]
    np.testing.assert_allclose(actual, np.sort(expected), rtol=1e-3, atol=1e-5)


def test_scale_parameter_overrides_default():
    arrays = [100 * series for series in walks([5, 7, 6])]
    named = uneven.SeriesSet.from_arrays(arrays, channels=["a", "b", "c"])
    for scale, expected in ((False, arrays), (True, named)):
        for data in (arrays, named):
            distance = uneven.DTW(scale=scale).fit(data)
            assert distance(*arrays[:2]) == pytest.approx(
                uneven.pairwise(expected, distance="dtw")[0, 1]
            )
