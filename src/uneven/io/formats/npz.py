"""Reader of Li and Marlin's npz files.

The arrays time, data and mask each have shape (series, channels, observations).
"""

import io
from pathlib import Path

import numpy as np

from uneven.core.exceptions import InputError, format_items
from uneven.core.limits import check_zip_size
from uneven.core.types import Array
from uneven.data.arrays import make_default_channel_names
from uneven.data.observations import Observations
from uneven.io.options import ReadOptions
from uneven.io.parsing.sources import read_single_file
from uneven.io.parsing.times.timestamps import TimeEncoding
from uneven.io.raw_dataset import RawDataset

NPZ_FIELDS = ("time", "data", "mask")
NPZ_SPLITS = ("train", "val", "test")


def is_npz(name: str, head: bytes) -> bool:
    return name.lower().endswith(".npz")


def read_npz(path: Path, options: ReadOptions) -> RawDataset:
    arrays = _load_arrays(read_single_file(path)[1], options.split)
    times, values, mask = (arrays[name] for name in NPZ_FIELDS)
    shapes = [arrays[name].shape for name in NPZ_FIELDS]
    if len(set(shapes)) > 1 or mask.ndim != 3 or not mask.size:
        raise InputError(
            f"the arrays time, data and mask have the shapes {shapes}; expected one non-empty "
            "shape (series, channels, observations)."
        )
    if any(arrays[name].dtype.kind not in "biuf" for name in NPZ_FIELDS):
        raise InputError(
            "the arrays time, data and mask have the dtypes "
            f"{format_items(arrays[name].dtype for name in NPZ_FIELDS)}; expected boolean, integer "
            "or float."
        )
    if not (is_binary := np.isin(mask, (0, 1))).all():
        raise InputError(
            f"the array mask contains {mask.flat[is_binary.argmin()]}; expected 1 (observed) or 0 "
            "(missing)."
        )
    observed_indices = series_indices, channels, _ = np.nonzero(mask)
    if not (has_finite_time := np.isfinite(times[observed_indices])).all():
        raise InputError(
            f"series {series_indices[has_finite_time.argmin()]} has an observation whose time is "
            "NaN or infinite."
        )
    labels = arrays.get("label")
    if labels is not None and labels.shape not in ((len(mask),), (len(mask), 1)):
        raise InputError(
            f"the array label has shape {labels.shape}; expected ({len(mask)},) or ({len(mask)}, "
            "1), one label per series."
        )
    return RawDataset(
        ids=np.arange(len(mask)),
        channels=make_default_channel_names(mask.shape[1]),
        observations=Observations(
            series_indices,
            times[observed_indices].astype(float),
            channels,
            values[observed_indices].astype(float),
        ),
        time_encoding=TimeEncoding(options.time_unit),
        labels=None if labels is None else labels.ravel(),
        has_ids=False,
    )


def _load_arrays(content: bytes, split: str | None) -> dict[str, Array]:
    """Return the arrays of `split`, keyed by name without the split prefix."""
    with np.lib.npyio.NpzFile(io.BytesIO(content)) as file:
        assert file.zip is not None
        check_zip_size(file.zip)
        available_splits = [name for name in NPZ_SPLITS if f"{name}_data" in file]
        if (split not in available_splits) if available_splits else (split is not None):
            raise InputError(
                f"`split=` must be one of the file's splits {format_items(available_splits)}, not "
                f"{split!r}."
                if available_splits
                else f"`split=` is {split!r}, but the file has no splits. Omit `split=`."
            )
        prefix = f"{split}_" if split else ""
        if missing_names := [prefix + name for name in NPZ_FIELDS if prefix + name not in file]:
            raise InputError(
                f"the arrays {format_items(missing_names)} are missing; the file has "
                f"{format_items(file)}. For another layout, use SeriesSet.from_arrays."
            )
        try:
            return {
                name: file[prefix + name]
                for name in (*NPZ_FIELDS, "label")
                if prefix + name in file
            }
        except ValueError as error:
            raise InputError(
                f"an array cannot be read ({error}). Save it with a numeric dtype."
            ) from error
