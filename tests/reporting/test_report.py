"""The HTML report in Chromium, the sampling-only baseline, HTML reprs and `inspect`."""

import csv
import re
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from samples import irregular

import uneven
from uneven import NeighborsClassifier, Notice

MARKUP = "</script><img src=x onerror=\"document.title='run'\">{{ 7 * 7 }}"
BROWSER_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@pytest.fixture(scope="module")
def data():
    table = uneven.synthetic_ward(40).with_columns(
        patient=pl.format("case{}", "patient") + MARKUP,
        channel=pl.col("channel") + MARKUP,
        outcome=pl.when(pl.col("outcome") == "stable")
        .then(pl.lit("<b>"))
        .otherwise(pl.lit(MARKUP)),
        value=pl.col("value") + 7000,
    )
    return uneven.read(table, label="outcome")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (executable_path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path, args=BROWSER_FLAGS)


def open_page(browser, path):
    """Return the page, and a list that collects its errors, console messages and requests."""
    page, events = browser.new_context(offline=True).new_page(), []
    page.on("pageerror", events.append)
    page.on("console", events.append)
    page.on("request", lambda request: request.url == path.as_uri() or events.append(request.url))
    page.goto(path.as_uri())
    return page, events


def test_default_report_contains_no_ids_and_no_single_series(data, tmp_path):
    data = replace(
        data,
        channels=("a", "b", "nurse=case1", "nurse=case2"),
        roles={"categories": {"nurse": ("case1", "case2")}},
    )
    uneven.report(data, path := tmp_path / "report.html", NeighborsClassifier())
    text = path.read_text("utf-8")
    assert not re.search(r"case\d|<script|<canvas|<b>|<img|https?://", text)
    expected = uneven.cross_validate(NeighborsClassifier(), data)
    cells = re.search(r"<th>AUROC</th>" + r"<td>([\d.]+).*?</td>" * 3, text).groups()
    assert list(map(float, cells)) == pytest.approx(
        [expected["scores"]["auroc"]["mean"], expected["sampling_auroc"], 0.5], abs=0.05
    )
    assert "Class prior" in text
    assert 'class="warning"' not in text


def test_user_text_stays_text_on_the_page_and_in_exported_files(data, browser, tmp_path):
    formula = '=HYPERLINK("x")\x00\ufffe'
    data = replace(data, static_features={formula: np.array(["@a", MARKUP] * 20)})
    path, title = tmp_path / "report.html", MARKUP + "W" * 80
    uneven.report(data, path, NeighborsClassifier(), n_folds=2, title=title, export=tmp_path)
    page, events = open_page(browser, path)
    assert (page.title(), page.locator("img, b, script").count(), events) == (title, 0, [])
    for media, width in (("screen", 360), ("print", 690)):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(media=media)
        assert page.evaluate("document.documentElement.scrollWidth") == width
    elements = [own for file in tmp_path.glob("*.svg") for own in ElementTree.parse(file).iter()]
    assert not any(element.tag.endswith(("img", "script", "}b")) for element in elements)
    assert "lactate" + MARKUP in [element.text for element in elements]
    lines = [
        line for file in tmp_path.glob("*.csv") for line in file.read_text("utf-8-sig").splitlines()
    ]
    cells = [cell for row in csv.reader(lines) for cell in row]
    assert "'@a" in cells
    assert not any(cell.startswith(("=", "@")) for cell in cells)


def test_click_shows_series_and_markup_is_escaped(brief_epochs, data, browser, tmp_path):
    uneven.report(
        data, path := tmp_path / "report.html", NeighborsClassifier(), include_series=True
    )
    page, events = open_page(browser, path)
    x, y, series_id = page.evaluate("[...cases.points[7], cases.ids[7]]")
    scale = page.locator("#map").bounding_box()["width"] / 1100
    page.click("#map", position={"x": (50 + x) * scale, "y": (50 + y) * scale})
    assert page.text_content("#case h3").startswith(f"Series {series_id}, labelled")
    series = data[data.ids == series_id]
    assert page.locator("#panels circle").count() == len(series.values)
    assert page.locator("#panels polygon").count() == len(data.channels)
    model = NeighborsClassifier(uneven.ExpectedAlignment(cost="squared")).fit(data, data.labels)
    neighbor_ids = data.ids[model.kneighbors(series, 6)[1][0, 1:]].tolist()
    assert page.locator("#case button").all_text_contents() == neighbor_ids
    page.locator("#case button").first.click()
    assert neighbor_ids[0] in page.text_content("#case h3")
    page.fill("#find", series_id)
    assert series_id in page.text_content("#case h3")
    assert page.locator("#classes span").all_text_contents() == sorted(["<b>", MARKUP])
    assert (page.title(), page.locator("img, b").count(), events) == ("Predicting outcome", 0, [])


def test_unlabelled_data_is_reported_with_imputation_scores(browser, tmp_path):
    unlabelled = irregular(6, labels=None)
    uneven.report(unlabelled, path := tmp_path / "report.html", n_folds=2, include_series=True)
    page, events = open_page(browser, path)
    page.click("#map")
    assert "Interpolation MAE" in page.text_content(".scores")
    assert (page.locator("#case button").count(), events) == (5, [])


def test_sampling_leakage_emits_warning_and_is_reported(tmp_path):
    table = uneven.synthetic_ward(60)
    truncated = table.filter((pl.col("outcome") == "stable") | (pl.col("hour") < 30))
    data = uneven.read(truncated.with_columns(pl.col("outcome") == "stable"), label="outcome")
    model = NeighborsClassifier().fit(data[::2], data.labels[::2])
    for run_evaluation in (
        lambda: uneven.cross_validate(model, data),
        lambda: uneven.evaluate(model, data[1::2], n_resamples=2),
        lambda: uneven.report(data, tmp_path / "report.html", model),
    ):
        with pytest.warns(Notice, match="sampling pattern leaks the label"):
            run_evaluation()
    assert re.search(
        'class="warning">.*leaks the label', (tmp_path / "report.html").read_text("utf-8")
    )


def test_html_repr_escapes_markup_and_omits_ids(data):
    for instance in (data, NeighborsClassifier().fit(data, data.labels)):
        html = instance._repr_html_()
        assert "&lt;b&gt;" in html
        assert "40" in html
        assert not re.search(r"<b>|<img|case\d", html)
    assert "not fitted" in uneven.PVAE()._repr_mimebundle_()["text/html"]


def test_inspect_reports_column_roles_and_channel_statistics():
    hours = [*range(40), 39, 50]
    table = pl.DataFrame(
        {
            "id": 1,
            "time": hours,
            "x": [*np.sin(range(41)), 1e9],
            "y": [1, 2] + [None] * 40,
            "age": 7,
            "ill": "no",
        }
    )
    summary = uneven.inspect(uneven.read(table, label="ill"))
    assert list(summary["columns"].values())[:4] == ["id", "time", "channel", "channel"]
    assert summary["columns"]["ill"] == "label"
    assert summary["columns"]["age"].startswith("not used: constant within each series")
    assert (summary["repeats"], summary["conflicting_repeats"], summary["classes"]) == (
        1,
        1,
        {"no": 1},
    )
    x_statistics, y_statistics = summary["channels"].values()
    assert (
        x_statistics["wild"],
        x_statistics["median_gap"],
        x_statistics["longest_gap"],
        y_statistics["wild"],
    ) == (1, 1, 11, 0)
    assert y_statistics["missing_share"] == pytest.approx(39 / 41)
