"""The commands `impute`, `forecast` and `sample`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

import uneven
from uneven.cli.commands.models import load_model
from uneven.cli.destinations import check_output_path, check_table_output
from uneven.cli.model_config import ModelConfig, get_default_imputer_name
from uneven.cli.options import ReadKeywords
from uneven.cli.output import write_table, write_table_chunks
from uneven.core.cluster import map_on_cluster
from uneven.core.persistence.atomic import open_atomic
from uneven.core.types import Array
from uneven.data.domain import is_table
from uneven.data.series import SeriesSet, to_polars_column
from uneven.io.exports.specification import list_input_paths
from uneven.io.parsing.columns import match_column
from uneven.io.query_table import is_query_table
from uneven.models.capabilities import SupportsForecasting, SupportsImputation, SupportsSampling

SOURCE_CELLS_PER_BATCH = 1_000_000  # The imputation of a batch is many times larger.


def run_estimation(
    method: Literal["impute", "forecast"],
    origin: Path | ModelConfig,
    source: Path,
    reading: ReadKeywords,
    output: Path | None,
    at: str | None,
    draws: int,
    **options: object,
) -> None:
    """`origin` is a model file, or the settings of a model to fit on `source`."""
    path = origin if isinstance(origin, Path) else None
    _check_array_or_table_output(output, at, path, *list_input_paths(source, reading))
    capability = SupportsImputation if method == "impute" else SupportsForecasting
    model = None if path is None else load_model(path, capability)
    # A query table and an array output both need all series at once.
    if (
        model is not None
        and model.schema_.domain == "time"
        and not _is_npy_path(output)
        and not is_query_table(at)
    ):
        batches = uneven.read_batches(source, like=model, cells=SOURCE_CELLS_PER_BATCH, **reading)
        estimate = partial(getattr(model, method), at=at, **options)
        tables = map_on_cluster(lambda batch: estimate(batch).to_frame(draws), batches)
        write_table_chunks(tables, output)
        return
    data = uneven.read(source, like=model, **reading)
    if isinstance(origin, ModelConfig):
        name = get_default_imputer_name(data) if method == "impute" else "forecaster"
        model = origin.build_model(name).fit(data)
    imputation = getattr(model, method)(data, at=at, **options)
    if _is_npy_path(output) or (is_table(data.domain) and not draws):
        array = imputation.draw(draws) if draws else imputation.to_array()
        _write_dense_output(array, data, imputation.channels, output)
    else:
        write_table(imputation.to_frame(draws), output)


def run_sample(
    path: Path, output: Path | None, count: int, at: str | None, **options: object
) -> None:
    _check_array_or_table_output(output, path)
    data = load_model(path, SupportsSampling).sample(count, at, **options)
    if _is_npy_path(output) or is_table(data.domain):
        _write_dense_output(data.to_array(), data, data.channels, output)
    else:
        write_table(data.to_frame(), output)


def _is_npy_path(output: Path | None) -> bool:
    return output is not None and output.suffix.lower() == ".npy"


def _check_array_or_table_output(output: Path | None, *inputs: Path | str | None) -> None:
    (check_output_path if _is_npy_path(output) else check_table_output)(output, *inputs)


def _write_dense_output(
    array: Array, data: SeriesSet, names: Sequence[str], output: Path | None
) -> None:
    if output is not None and _is_npy_path(output):
        with open_atomic(output) as file:
            np.save(file, array)
    else:
        key = "/".join(data.roles.get("id", ["row" if "id" in names else "id"]))
        table = pl.DataFrame(array, list(names), orient="row", nan_to_null=True)
        write_table(_merge_source_columns(table, data, key), output)


def _merge_source_columns(filled: pl.DataFrame, data: SeriesSet, id_name: str) -> pl.DataFrame:
    """Put the `filled` columns into the table that `data` was read from, after an id column."""
    source: pl.DataFrame = data.notes.get("source_table", pl.DataFrame())
    filled = filled.rename(lambda name: match_column(name, source.columns) or name)
    merged = source.with_columns(filled)
    if "id" in data.roles or id_name in merged:
        return merged
    return merged.insert_column(0, to_polars_column(id_name, data.ids))
