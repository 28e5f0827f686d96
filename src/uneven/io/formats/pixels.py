"""Conversion of pixel arrays to a `SeriesSet`, shared by all image formats."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from uneven.core.exceptions import InputError, check_integer
from uneven.core.memory import check_available_memory
from uneven.core.types import Array
from uneven.data.domain import check_image_size
from uneven.data.series import SeriesSet
from uneven.io.options import ReadOptions
from uneven.io.parsing.cells import parse_missing_codes

BYTES_PER_VALUE = 24.0  # peak memory use while reading


class MaskedImage(NamedTuple):
    pixels: Array  # (height, width, channels)
    is_observed: Array  # (height, width)


def preprocess_image(pixels: Array, is_opaque: Array | None, options: ReadOptions) -> MaskedImage:
    """Mask the `missing` codes of `options`, center-crop to its `crop`, resize to its `size`."""
    is_observed = np.ones(pixels.shape[:2], bool) if is_opaque is None else is_opaque
    if options.missing:
        is_observed = is_observed & ~np.isin(pixels, parse_missing_codes(options.missing)).all(2)
    if options.crop is None and options.size is None:
        return MaskedImage(pixels, is_observed)
    (height, width), size = is_observed.shape, options.size
    if (side := options.crop or min(height, width)) > min(height, width):
        raise InputError(
            f"`crop=` {side} exceeds the image size {width} × {height}; expected at most "
            f"{min(height, width)}."
        )
    crop_slices = tuple(
        slice((length - side) // 2, (length - side) // 2 + side) for length in (height, width)
    )
    pixels, is_observed = pixels[crop_slices], is_observed[crop_slices]
    if size is None:
        return MaskedImage(pixels, is_observed)

    def resize_planes(planes: Array) -> Array:
        images = (Image.fromarray(plane) for plane in np.moveaxis(planes, 2, 0))
        return np.dstack(
            [np.asarray(image.resize((size, size), Image.Resampling.BICUBIC)) for image in images]
        )

    if pixels.dtype == np.uint8 and is_observed.all():
        return MaskedImage(resize_planes(pixels), np.ones((size, size), bool))
    # Normalize by the resized mask, so that missing pixels do not affect their neighbors.
    weights = resize_planes(is_observed[..., None].astype(np.float32))
    means = resize_planes(
        np.where(is_observed[..., None], pixels, 0).astype(np.float32)
    ) / weights.clip(0.5)
    if pixels.dtype.kind == "u":
        means = means.round().clip(0, np.iinfo(pixels.dtype).max).astype(pixels.dtype)
    return MaskedImage(means, weights[..., 0] > 0.5)


def check_crop_and_size(options: ReadOptions) -> None:
    for name in ("crop", "size"):
        if (side := getattr(options, name)) is not None:
            check_integer(name, side)
    check_image_size((options.size or 1,) * 2)


def check_images_fit_memory(image_count: int, shape: tuple[int, ...]) -> None:
    check_image_size(shape)
    byte_count = BYTES_PER_VALUE * image_count * float(np.prod(shape))
    check_available_memory(
        byte_count,
        f"Reading {image_count:,} images of shape {shape}",
        "Read fewer images, or set a smaller `size=`.",
    )


def build_image_series_set(
    images: Sequence[MaskedImage],
    options: ReadOptions,
    *,
    ids: Sequence[str] | None = None,
    labels: Array | None = None,
) -> SeriesSet:
    """Stack `images` into a `SeriesSet`, scaling unsigned integer pixels to [0, 1]."""
    pixels, is_observed = map(np.stack, zip(*images, strict=True))
    channel_shape = options.fitted_shape[2:]
    if (
        channel_shape in ((), (1,))
        and (~is_observed[..., None] | (pixels == pixels[..., :1])).all()
    ):
        pixels = pixels[..., 0].reshape(*is_observed.shape, *channel_shape)
    check_images_fit_memory(len(pixels), pixels.shape[1:])
    values = pixels / (np.iinfo(pixels.dtype).max if pixels.dtype.kind == "u" else 1.0)
    values[~is_observed] = np.nan
    return SeriesSet.from_arrays(values, layout="images", ids=ids, labels=labels)
