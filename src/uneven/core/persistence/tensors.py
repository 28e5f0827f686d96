"""An archive's safetensors member: written without a copy, and if large, read without one."""

import json
import struct
import sys
import zipfile
from collections.abc import Mapping

import numpy as np
import safetensors.numpy

from uneven.core.types import Array

TENSORS_MEMBER_NAME = "tensors.safetensors"
MIN_MEMMAP_BYTES = 64_000_000
_LOCAL_HEADER = struct.Struct("<26xHH")  # of a zip member: the lengths of its name and extras
_SAFETENSORS_DTYPES = {
    f"{letter}{8 * size}" if letter != "BOOL" else letter: np.dtype(f"<{kind}{size}")
    for letter, kind, sizes in [
        ("F", "f", (2, 4, 8)),
        ("I", "i", (1, 2, 4, 8)),
        ("U", "u", (1, 2, 4, 8)),
        ("BOOL", "b", (1,)),
    ]
    for size in sizes
}


def write_tensors(archive: zipfile.ZipFile, tensors: Mapping[str, Array]) -> None:
    """Every array starts at a multiple of its item size in the file, so that it can be mapped."""
    names, codes = (
        sorted(tensors, key=lambda name: -tensors[name].itemsize),
        {v: k for k, v in _SAFETENSORS_DTYPES.items()},
    )
    header, end = {}, 0
    for name in names:
        array = tensors[name]
        offsets = [end, end := end + array.nbytes]
        header[name] = {"dtype": codes[array.dtype], "shape": array.shape, "data_offsets": offsets}
    text, entry = json.dumps(header).encode(), zipfile.ZipInfo(TENSORS_MEMBER_NAME)
    with archive.open(entry, "w", force_zip64=True) as member:
        assert archive.fp is not None
        text += b" " * (-(archive.fp.tell() + len(text)) % 8)
        member.write(len(text).to_bytes(8, "little") + text)
        for name in names:
            member.write(tensors[name].reshape(-1).view(np.uint8).data)


def read_tensors(archive: zipfile.ZipFile) -> dict[str, Array]:
    entry = archive.getinfo(TENSORS_MEMBER_NAME)
    # Windows cannot replace a mapped file, so a model could not be saved over its own.
    is_mappable = entry.compress_type == zipfile.ZIP_STORED and sys.platform != "win32"
    if entry.file_size < MIN_MEMMAP_BYTES or not is_mappable:
        return safetensors.numpy.load(archive.read(entry))
    with archive.open(entry) as member:
        header = json.loads(member.read(length := int.from_bytes(member.read(8), "little")))
        while member.read(1 << 22):  # It verifies the checksum at its end.
            pass
    file = np.asarray(np.memmap(str(archive.filename), np.uint8, "c"))
    start = entry.header_offset + _LOCAL_HEADER.size + 8 + length
    data = file[start + sum(_LOCAL_HEADER.unpack_from(file.data, entry.header_offset)) :]
    views = {
        name: data[slice(*one["data_offsets"])]
        .view(_SAFETENSORS_DTYPES[one["dtype"]])
        .reshape(one["shape"])
        for name, one in header.items()
    }
    return {name: np.require(view, requirements="A") for name, view in views.items()}
