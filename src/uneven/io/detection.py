"""The readers of the published formats, and detection of a source's format."""

from itertools import islice
from pathlib import Path

from uneven.core.exceptions import InputError, format_items
from uneven.io.formats import eeg, idx, images, meds, mimic, npz, physionet, ts, ucr
from uneven.io.keywords import FORMATS
from uneven.io.parsing.directories import is_table_file
from uneven.io.parsing.sources import is_collection, iter_streams

# The (file predicate, reader) of each published format. Any other file is read as a table.
SERIES_READERS = {
    "ts": (ts.is_ts, ts.read_ts),
    "ucr": (ucr.is_ucr, ucr.read_ucr),
    "physionet2012": (physionet.is_physionet_record, physionet.read_physionet),
    "uci-eeg": (eeg.is_eeg_trial, eeg.read_eeg),
    "npz": (npz.is_npz, npz.read_npz),
    "mimic3": (mimic.is_mimic_table, mimic.read_mimic),
}
IMAGE_READERS = {
    "idx": (idx.is_idx, idx.read_idx),
    "images": (images.is_image, images.read_images),
}
FORMAT_DETECTION_BYTES = 1 << 16  # read from the start of each file


def detect_format(source: object) -> str:
    if not isinstance(source, Path):
        return "table"
    if not is_collection(source) and source.name.lower().endswith((".csv", ".csv.gz", ".xlsx")):
        return "table"
    files = [
        (name, stream.read(FORMAT_DETECTION_BYTES))
        for name, stream in islice(iter_streams(source), 8)
    ]
    names = [name for name, _ in files]
    if meds.is_meds(source, names):
        return "meds"
    for format, (matches_format, _) in SERIES_READERS.items():
        # A single MIMIC-III table is read as an ordinary table.
        if any(matches_format(*file) for file in files) and (format != "mimic3" or len(files) > 1):
            return format
    table_count = sum(map(is_table_file, names))
    for format, (matches_format, _) in IMAGE_READERS.items():
        if sum(matches_format(*file) for file in files) > table_count:
            return format
    if table_count or not is_collection(source):
        return "table"
    contents = f"files such as {format_items(names, 3)}" if files else "no files"
    raise InputError(
        f"cannot detect the format: found {contents}. Pass the path of one table, or set "
        f"`format=` to one of {format_items(FORMATS, 20)}."
    )
