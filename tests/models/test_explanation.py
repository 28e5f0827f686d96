from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from samples import irregular

import uneven
from uneven import InputError, MetricLearner, NeighborsClassifier


def test_shared_anomaly_has_positive_closeness_and_unshared_anomaly_negative():
    values = 0.1 * np.random.default_rng(0).normal(size=(20, 40, 3))
    values[:2, 10:20, 1] += 0.6
    values[0, 30:, 2] += 0.6
    model = NeighborsClassifier().fit(values, np.arange(20) % 2)
    table = model.explain(values[0], values[1], n_periods=4)
    channel_names = model.schema_.channels
    assert table.row(0)[:3] == (channel_names[1], 9.75, 19.5)
    assert table.row(-1)[:3] == (channel_names[2], 29.25, 39)
    assert table["closeness"][-1] < 0 < table["closeness"][0]


def test_closeness_equals_distance_change_under_ablation():
    data = replace(
        irregular(30),
        static_features={"age": np.arange(30.0), "sex": np.array(["f", "m"] * 15, object)},
    )
    model = MetricLearner(max_epochs=2).fit(data, data.labels)
    x, y = data[0], data[3]
    closeness = dict(model.explain(x, y, n_periods=1).select("channel", "closeness").rows())
    median = np.median(data.values[data.value_channels == 0])
    ablations = {
        "pulse": lambda series: replace(
            series, values=np.where(series.value_channels, series.values, median)
        ),
        "age": lambda series: replace(
            series, static_features={**series.static_features, "age": np.array([14.5])}
        ),
    }
    for name, ablate in ablations.items():
        ablated_distance = (model.pairwise(ablate(x), y) + model.pairwise(x, ablate(y))) / 2
        assert closeness[name] == pytest.approx(
            (ablated_distance - model.pairwise(x, y)).item(), abs=1e-5
        )
    figure = uneven.plot_explanation(model, x, y)
    assert {
        label.get_text().split()[0] for label in figure.axes[0].get_yticklabels()
    } == closeness.keys()
    plt.close(figure)
    with pytest.raises(InputError, match="n_periods"):
        model.explain(x, y, 0)
