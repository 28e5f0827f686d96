"""The ranking of channels and static features, by the score that is lost without each."""

import polars as pl

from uneven.reporting.html.chart_layout import compute_interval_layout
from uneven.reporting.html.document import Figure, Section, Table
from uneven.reporting.html.formatting import UNDEFINED, join_words
from uneven.reporting.html.held_out import MAX_RANKED_FEATURES

MAX_RANKED_ROWS, MAX_MARKERS_IN_FINDING = 15, 3
_SCORE_NAMES = {"softmax": "AUROC", "logistic": "AUROC", "poisson": "C index", "squared": "R²"}


def build_marker_section(importance: pl.DataFrame | None, loss: str) -> Section:
    title, score_name = "Ranking of markers", _SCORE_NAMES[loss]
    if importance is None or not len(importance := importance.drop_nulls("importance")):
        note = (
            f"There is no ranking. It needs a defined {score_name} on held-out records, at most "
            f"{MAX_RANKED_FEATURES} markers, and a model that accepts a missing one."
        )
        return Section("markers", title, [note])
    leading = importance.head(MAX_RANKED_ROWS)
    names, estimates = leading["channel"].to_list(), leading.drop("channel").to_numpy()
    notes = [
        f"Each marker in turn is hidden from the model, and the fall in {score_name} is measured "
        "on held-out records. Markers that carry the same information stand in for each other, so "
        "each can rank low. The ranking shows what the model uses, not what causes the outcome."
    ]
    layout = compute_interval_layout(names, estimates, f"Fall in {score_name} without the marker")
    rows = [
        [name, *(UNDEFINED if value is None else f"{value:z.4f}" for value in values)]
        for name, *values in leading.iter_rows()
    ]
    note = f"The first {len(leading)} of {len(importance)}." * (len(importance) > len(leading))
    header = ["Marker", f"Fall in {score_name}", "Lower 95% limit", "Upper 95% limit"]
    return Section(
        "markers",
        title,
        notes,
        [Figure("markers", "What the model relies on, with 95% intervals", "intervals", layout)],
        [Table("markers", "Leading markers", header, rows, note)],
        finding=_write_finding(leading),
    )


def _write_finding(importance: pl.DataFrame) -> str:
    leading = importance.filter(pl.col("importance") > 0).head(MAX_MARKERS_IN_FINDING)
    if not len(leading):
        return "Hiding any one marker from the model does not lower its score."
    sentence = f"The model relies most on {join_words(leading['channel'].to_list())}"
    is_uncertain = leading["lower"].fill_null(0) <= 0
    if not is_uncertain.any():
        return f"{sentence}."
    subject = join_words(leading.filter(is_uncertain)["channel"].to_list())
    return f"{sentence}, though chance could explain {'this' if is_uncertain.all() else subject}."
