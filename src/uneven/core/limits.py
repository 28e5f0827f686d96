"""Machine-independent input size limits, each well above the sizes in real use."""

import zipfile

from uneven.core.exceptions import InputError
from uneven.core.memory import check_available_memory

MAX_CHANNELS = 10_000
MAX_SERIES_STEPS = 20_000_000  # per series
MAX_OUTPUT_VALUES = 200_000_000  # per call that imputes, samples or resamples
MAX_UNCHECKED_UNPACKED_BYTES, MAX_COMPRESSION_RATIO = 256_000_000, 200


def check_channel_count(count: int, remedy: str) -> None:
    if count > MAX_CHANNELS:
        raise InputError(
            f"the input has {count:,} channels; the limit is {MAX_CHANNELS:,}. {remedy}"
        )


def check_value_count(count: float, bytes_per_value: float, description: str, remedy: str) -> None:
    """Check that `count` output values are within the limit and fit in memory."""
    if count > MAX_OUTPUT_VALUES:
        raise InputError(
            f"{description} requires {count:,.0f} values; the limit is {MAX_OUTPUT_VALUES:,}. "
            f"{remedy}"
        )
    check_available_memory(bytes_per_value * count, description, remedy)


def check_unpacked_size(size: int, packed_size: int) -> None:
    if size > max(MAX_UNCHECKED_UNPACKED_BYTES, MAX_COMPRESSION_RATIO * packed_size):
        raise InputError(
            "the uncompressed size exceeds the limit: over "
            f"{MAX_UNCHECKED_UNPACKED_BYTES // 10**6} MB and over {MAX_COMPRESSION_RATIO} times "
            f"the compressed size of {packed_size:,} bytes. If you trust the file, decompress it "
            "first."
        )


def check_zip_size(archive: zipfile.ZipFile, is_held: bool = True) -> None:
    """Check the members' declared sizes, which `zipfile` never reads beyond.

    If `is_held`, the uncompressed contents must also fit in memory.
    """
    size = sum(entry.file_size for entry in archive.infolist())
    check_unpacked_size(size, sum(entry.compress_size for entry in archive.infolist()))
    check_available_memory(
        2.0 * size * is_held,
        "decompressing the archive",
        "Split it, or use a machine with more memory.",
    )
