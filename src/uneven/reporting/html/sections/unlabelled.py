"""The scores of a model without labels: an imputer's or a forecaster's, beside a baseline."""

from string import ascii_lowercase

import numpy as np

from uneven.evaluation.results import Result, Score, format_scores, get_score_value
from uneven.evaluation.task_resolution import FORECASTING_TASK_NAME
from uneven.reporting.html.chart_layout import build_chart_figure
from uneven.reporting.html.document import Figure, Section
from uneven.reporting.html.formatting import format_percent
from uneven.reporting.html.sections.performance import INTERVAL_NOTE, build_score_table
from uneven.tasks.charts import Chart, Curve

IMPUTATION_NOTE = "A tenth of the values are hidden and imputed."
FORECAST_NOTE = (
    "Each value is forecast from earlier times of its record. A score with a horizon covers those "
    "beyond the previous one."
)
UNIT_NOTE = "Errors are in units of the spread of each channel, and coverage is of 90% intervals."


def build_unlabelled_section(result: Result) -> Section:
    scores, is_forecast = result["scores"], result["task"] == FORECASTING_TASK_NAME
    by_model, figures = {"Model": scores}, []
    if is_forecast:
        by_model["Last value"] = {name: {"mean": own["baseline"]} for name, own in scores.items()}
        figures = _build_horizon_figures(by_model)
    baseline = by_model["Last value"]["mae"] if is_forecast else scores["interpolation_mae"]
    texts = format_scores([{"value": get_score_value(own)} for own in (scores["mae"], baseline)])
    finding = (
        f"{'Forecasts' if is_forecast else 'Estimates of hidden values'} are off by {texts[0]} "
        f"of a channel's spread on average, against {texts[1]} for "
        f"{'repeating the last value' if is_forecast else 'interpolation'}."
    )
    coverage = get_score_value(scores.get("coverage", {}))
    note = "Mean ± standard deviation over the folds." if "folds" in result else INTERVAL_NOTE
    return Section(
        "performance",
        "Performance",
        [FORECAST_NOTE if is_forecast else IMPUTATION_NOTE, UNIT_NOTE],
        figures,
        [build_score_table(by_model, note)],
        finding=finding,
        spare_finding=""
        if coverage is None
        else f"The model's 90% intervals hold {format_percent(coverage)} of the true values.",
    )


def _build_horizon_figures(by_model: dict[str, dict[str, Score]]) -> list[Figure]:
    names = [
        name
        for name, score in by_model["Model"].items()
        if name.startswith("mae/") and get_score_value(score) is not None
    ]
    if len(names) < 2:
        return []
    parts = [name.removeprefix("mae/") for name in names]
    horizons = np.array([float(part.rstrip(ascii_lowercase)) for part in parts])
    curves = [
        Curve(title, horizons, np.array([get_score_value(own[n]) for n in names], float), "line", i)
        for i, (title, own) in enumerate(by_model.items())
    ]
    unit = parts[0].lstrip("0123456789.e+-")
    chart = Chart("Error by horizon", "Horizon" + f" ({unit})" * bool(unit), "MAE", curves)
    return [build_chart_figure("horizons", chart)]
