"""Charts as SVG coordinates and as Matplotlib figures."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from samples import irregular, make_multilabel_series
from sklearn.metrics import roc_auc_score

import uneven
from uneven.reporting.html.chart_layout import compute_chart_layout
from uneven.tasks.charts import Chart, Curve


def test_steps_and_bands_are_scaled_to_round_ticks():
    y = np.array([0.004, 0.002, np.nan])
    curve = Curve("a", np.array([0, 1000, 900]), y, "steps", band=(y / 2, y + 0.001))
    layout = compute_chart_layout(Chart("", "", "", [curve], y_range=(0, 0.005)))
    assert [text for _, text in layout["x_ticks"]] == ["0", "200", "400", "600", "800", "1,000"]
    assert layout["y_ticks"][3] == (96, "0.003")
    assert layout["curves"][0]["line"] == "0,48 240,48 240,144"
    assert layout["curves"][0]["band"] == "0,144 240,144 240,192 240,96 240,0 0,0"


def test_area_under_the_plotted_roc_curve_matches_scikit_learn():
    data, labels = irregular(200), np.random.default_rng(0).integers(2, size=200)
    model = uneven.NeighborsClassifier().fit(data, labels)
    figure = uneven.plot_predictions(model, data, labels)
    x, y = figure.axes[0].lines[-1].get_data()
    expected = roc_auc_score(labels, model.predict_proba(data)[:, 1].round(7))
    assert np.trapezoid(y, x) == pytest.approx(expected, abs=0.01)
    plt.close(figure)


def test_multilabel_report_has_an_escaped_curve_for_each_label(tmp_path):
    data, labels = make_multilabel_series(40, seed=0)
    labels = labels.rename(columns={"noisy": "<b>a_b"})
    uneven.report(data, tmp_path / "page.html", uneven.Classifier(2), y=labels, n_folds=2)
    text = (tmp_path / "page.html").read_text("utf-8")
    assert text.count('y="4">&lt;b&gt;a_b</text>') == 4
    assert "<th>AUROC/&lt;b&gt;a_b</th>" in text
    assert "<b>" not in text
