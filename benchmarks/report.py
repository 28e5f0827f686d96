"""The report's cost beside cross-validation, its load time in Chromium, and its screenshot."""

import shutil
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import datasets
import polars as pl
from playwright.sync_api import sync_playwright
from timing import measure_seconds, print_header, print_row

import uneven

CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
SCREENSHOT_PATH = Path(__file__).parent.parent / "docs/figures/report.png"


@contextmanager
def launch_browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS
        )


def generate_twelve_channel_data(series_count):
    ward = uneven.synthetic_ward(series_count)
    copies = (
        ward.with_columns(pl.col("channel") + f"_{index}", pl.col("hour") + index / 7)
        for index in range(3)
    )
    return uneven.read(pl.concat(copies), label="outcome", time_unit="h")


def save_screenshot(path):
    ward = uneven.synthetic_ward(600).with_columns(
        outcome=pl.when(outcome="shock").then("outcome").otherwise(pl.lit("no shock")),
        sex=pl.when(pl.col("patient") % 2 == 0).then(pl.lit("female")).otherwise(pl.lit("male")),
    )
    data = uneven.read(ward, label="outcome", static="sex", horizon=24, time_unit="h")
    uneven.report(data, path, n_folds=2, title="Shock on a synthetic ward")
    with launch_browser() as browser:
        page = browser.new_page(viewport={"width": 1000, "height": 1000})
        page.goto(path.as_uri())
        page.screenshot(path=SCREENSHOT_PATH)


def benchmark_writing(path):
    data, model = datasets.load_icu(), uneven.Classifier()
    uneven.cross_validate(model, data[:200], n_folds=2)  # It loads the compiled kernels.
    reference = measure_seconds(lambda: uneven.cross_validate(model, data, n_folds=2))
    seconds = measure_seconds(lambda: uneven.report(data, path, model, n_folds=2))
    print_header("`report`, seconds", "`cross_validate`, seconds", "Ratio")
    print_row(f"{seconds:.0f}", f"{reference:.0f}", f"{seconds / reference:.2f}")


def benchmark_loading(path):
    data = generate_twelve_channel_data(10_000)
    model = uneven.NeighborsClassifier(uneven.ExpectedAlignment(cost="squared"))
    print_header("Page", "Size", "Seconds to open", "To the first click's answer")
    for name, include_series in (("Default", False), ("With the series", True)):
        uneven.report(data, path, model, include_series=include_series)
        with launch_browser() as browser:
            page = browser.new_page()
            load_seconds = measure_seconds(partial(page.goto, path.as_uri()))
            click = partial(page.click, "#map")
            click_seconds = f"{measure_seconds(click):.2f}" if include_series else ""
        print_row(name, f"{path.stat().st_size / 1e6:.1f} MB", f"{load_seconds:.2f}", click_seconds)


SECTIONS = {
    "screenshot": save_screenshot,
    "writing": benchmark_writing,
    "loading": benchmark_loading,
}

if __name__ == "__main__":
    with TemporaryDirectory() as directory:
        for section in sys.argv[1:] or SECTIONS:
            SECTIONS[section](Path(directory, "report.html"))
