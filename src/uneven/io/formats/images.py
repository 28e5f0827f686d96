"""Reader of image files in a directory or an archive. Transparent pixels are missing values."""

import io
import posixpath
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image, ImageOps

from uneven.core.exceptions import InputError, format_items
from uneven.data.series import SeriesSet
from uneven.io.formats.pixels import (
    MaskedImage,
    build_image_series_set,
    check_crop_and_size,
    check_images_fit_memory,
    preprocess_image,
)
from uneven.io.options import ReadOptions
from uneven.io.parsing import cells
from uneven.io.parsing.sources import iter_streams, read_stream, strip_common_directory

IMAGE_EXTENSIONS = (
    ".png",
    ".jpg",
    ".jpeg",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".webp",
    ".pgm",
    ".ppm",
)
IMAGE_ID_COLUMNS = ("image_id", "image", "file", "filename")  # in a label table
MEMORY_CHECK_INTERVAL = 1_000  # images decoded between checks of available memory


def is_image(name: str, head: bytes) -> bool:
    return name.lower().endswith(IMAGE_EXTENSIONS)


def read_images(path: Path, options: ReadOptions) -> SeriesSet:
    check_crop_and_size(options)
    images: dict[str, MaskedImage] = {}
    for name, stream in iter_streams(path):
        if not is_image(name, b""):
            continue
        images[name] = _decode_image(name, read_stream(stream), options)
        first_name = next(iter(images))
        image, first_image = images[name].pixels, images[first_name].pixels
        if image.shape[:2] != first_image.shape[:2]:
            raise InputError(
                f"the images differ in size: {first_name} is {first_image.shape[1]} × "
                f"{first_image.shape[0]}, and {name} is {image.shape[1]} × {image.shape[0]}. Set "
                "`size=` to resize them."
            )
        if image.dtype != first_image.dtype:
            raise InputError(
                f"the images differ in bit depth: {first_name} has dtype {first_image.dtype}, and "
                f"{name} has dtype {image.dtype}. Convert them to one bit depth."
            )
        if len(images) % MEMORY_CHECK_INTERVAL == 1:
            check_images_fit_memory(len(images), image.shape[:2])
    if not images:
        raise InputError(
            "found no image file; expected one of the extensions "
            f"{format_items(IMAGE_EXTENSIONS, 20)}."
        )
    names = pl.Series(images.keys())
    names = names.gather(cells.argsort_natural(names))
    directories = pl.Series(
        [posixpath.basename(posixpath.dirname(name)) or None for name in names], dtype=pl.String
    )
    is_labelled = directories.drop_nulls().n_unique() > (not options.fitted_shape)
    labels = (
        cells.convert_column_to_array(cells.cast_losslessly(directories)) if is_labelled else None
    )
    ids = strip_common_directory(names.to_list())
    return build_image_series_set([images[name] for name in names], options, ids=ids, labels=labels)


def _decode_image(name: str, content: bytes, options: ReadOptions) -> MaskedImage:
    try:
        source_image = Image.open(io.BytesIO(content))
        if (
            source_image.format != "MPO"
            and (frame_count := getattr(source_image, "n_frames", 1)) > 1
        ):
            raise InputError(
                f"the file has {frame_count} frames; expected 1. Save each frame as a separate "
                "file."
            )
        image = ImageOps.exif_transpose(source_image)
        if image.mode[0] in "IF":  # Conversion to RGBA would clip these modes to 8 bits.
            grayscale = np.asarray(
                image, np.uint16 if source_image.format == "PPM" and image.mode == "I" else None
            )
            return preprocess_image(grayscale[..., None], None, options)
        rgba = np.asarray(image.convert("RGBA"))
        return preprocess_image(rgba[..., :3], rgba[..., 3] > 0, options)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    except Image.DecompressionBombError as error:
        raise InputError(f"{name} has too many pixels ({error}). Resize it.") from error
    except (OSError, SyntaxError, ValueError) as error:
        cause = str(error).partition(" <")[0]
        raise InputError(
            f"{name} is corrupt or not an image ({cause}). Remove the file."
        ) from error
