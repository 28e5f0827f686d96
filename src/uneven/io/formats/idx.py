"""Reader of IDX files (MNIST): a big-endian header, then an array of images or labels."""

import math
import re
from pathlib import Path

import numpy as np

from uneven.core.exceptions import InputError, format_items
from uneven.core.types import Array
from uneven.data.series import SeriesSet
from uneven.io.formats.pixels import (
    build_image_series_set,
    check_crop_and_size,
    check_images_fit_memory,
    preprocess_image,
)
from uneven.io.options import ReadOptions
from uneven.io.parsing.sources import is_collection, iter_file_contents

IDX_DTYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
IDX_SPLIT_PATTERNS = {"train": "train", "test": "t10k|test"}


def is_idx(name: str, head: bytes) -> bool:
    return len(head) > 3 and head[:2] == b"\0\0" and head[2] in IDX_DTYPES and 1 <= head[3] <= 4


def read_idx(path: Path, options: ReadOptions) -> SeriesSet:
    files = {name: content for name, content in iter_file_contents(path) if is_idx(name, content)}
    if not files:
        raise InputError("found no file with an IDX header. Check `format=`.")
    image_names = [name for name, content in files.items() if content[3] > 2]
    if options.split is not None:
        split_pattern = IDX_SPLIT_PATTERNS.get(options.split, re.escape(options.split))
        image_names = [name for name in image_names if re.search(split_pattern, Path(name).name)]
    if len(image_names) != 1:
        raise InputError(
            f"found {len(image_names)} image files among {format_items(files)}; expected 1. "
            "Pass the path of one file, or set `split=` to 'train' or 'test'."
        )
    labels_name = re.sub(r"images([-.])idx\d", r"labels\1idx1", image_names[0])
    if not is_collection(path):
        for sibling_path in filter(
            Path.is_file, (path.with_name(labels_name + suffix) for suffix in ("", ".gz"))
        ):
            files |= {} if labels_name == image_names[0] else dict(iter_file_contents(sibling_path))
    pixels, labels = _parse_array(image_names[0], files[image_names[0]]), None
    if labels_name != image_names[0] and labels_name in files:
        labels = _parse_array(labels_name, files[labels_name]).astype(int)
        if labels.shape != (len(pixels),):
            raise InputError(
                f"{image_names[0]} has {len(pixels):,} images, but {labels_name} has "
                f"{labels.size:,} labels; expected one label per image."
            )
    if not pixels.size:
        raise InputError(
            f"{image_names[0]} has shape {pixels.shape}; expected at least 1 non-empty image."
        )
    check_crop_and_size(options)
    check_images_fit_memory(len(pixels), (options.size,) * 2 if options.size else pixels.shape[1:])
    images = [preprocess_image(np.atleast_3d(image), None, options) for image in pixels]
    return build_image_series_set(images, options, labels=labels)


def _parse_array(name: str, content: bytes) -> Array:
    data_offset = 4 + 4 * content[3] if is_idx(name, content) else len(content) + 1
    if len(content) >= data_offset:
        shape, dtype = (
            np.frombuffer(content[4:data_offset], ">u4").tolist(),
            np.dtype(IDX_DTYPES[content[2]]),
        )
        if len(content) == data_offset + math.prod(shape) * dtype.itemsize:
            return np.frombuffer(content, dtype, offset=data_offset).reshape(shape)
    raise InputError(
        f"{name} has {len(content):,} bytes, which does not match its IDX header. "
        "The file may be corrupt or truncated."
    )
