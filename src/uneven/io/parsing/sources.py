"""Stream bytes and text from files, directories, glob patterns and unextracted archives."""

import codecs
import glob
import gzip
import io
import os
import posixpath
import re
import tarfile
import zipfile
from collections.abc import Buffer, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from charset_normalizer import from_bytes

from uneven.core.exceptions import InputError
from uneven.core.limits import check_unpacked_size
from uneven.core.memory import check_available_memory

NamedContent = tuple[str, bytes]  # (file name, content)
NamedStream = tuple[str, IO[bytes]]

BLOCK_BYTES = 8 << 20
_SMALL_MEMBER_BYTES = 1 << 20
_TAR_EXTENSIONS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_HIDDEN_PATTERN = re.compile(r"(?:^|/)(?:\.(?!\./)|~\$|__MACOSX)")
TABLE_EXTENSIONS = (
    *(".csv", ".tsv", ".txt", ".psv", ".dat", ".xlsx", ".xls", ".parquet"),
    *(".json", ".jsonl", ".ndjson", ".sas7bdat", ".xpt", ".sav", ".zsav", ".dta"),
)
# Documentation and checksums. records.csv is a table; the index of records is RECORDS.txt.
_AUXILIARY_FILE_PATTERN = re.compile(
    r"(?i:[0_]*(readme|licen[cs]e|copying|change_?log|(sha\d*|md5|check)_?sums?)\.\w+"
    r"|(.*[._-])?(licen[cs]e|readme|(sha\d*|md5|check)_?sums?|sha256|md5)([._-].*)?\.txt)"
    r"|RECORDS\.txt"
)


class FileGroup(Path):
    """A directory, of which only `files` are read."""

    files: tuple[Path, ...] = ()

    @classmethod
    def from_files(cls, files: Sequence[Path]) -> FileGroup:
        group = cls(os.path.commonpath([file.absolute().parent for file in files]))
        group.files = tuple(file.absolute() for file in files)
        return group


def is_table_file(name: str) -> bool:
    is_auxiliary = _AUXILIARY_FILE_PATTERN.fullmatch(name.rpartition("/")[2])
    return name.lower().endswith(TABLE_EXTENSIONS) and not is_auxiliary


def expand_glob(pattern: Path) -> list[Path]:
    """Return the files that match `pattern`, such as ward/*.csv; none if it is an existing path."""
    matches = [] if pattern.exists() else glob.glob(str(pattern), recursive=True)  # noqa: PTH207
    return list(filter(Path.is_file, map(Path, sorted(matches))))


def is_collection(path: Path) -> bool:
    is_archive = path.name.lower().endswith((*_TAR_EXTENSIONS, ".zip"))
    return is_archive or path.is_dir() or not path.exists()


def iter_streams(path: Path) -> Iterator[NamedStream]:
    """Yield (name, stream) for each file in `path`, or for `path` itself, decompressing gzip.

    Each stream is open until the next is yielded. Hidden files and directories are skipped.
    """
    skips_hidden_files = is_collection(path)
    for name, stream, counter in _iter_raw_streams(path):
        if skips_hidden_files and _HIDDEN_PATTERN.search(name):
            continue
        if name.lower().endswith(".gz"):
            counter = counter or _ByteCounter(os.fstat(stream.fileno()).st_size)
            name, stream = name[:-3], gzip.GzipFile(fileobj=stream)
        yield name, io.BufferedReader(_CountingReader(stream, counter)) if counter else stream


def iter_file_contents(path: Path) -> Iterator[NamedContent]:
    return ((name, read_stream(stream)) for name, stream in iter_streams(path))


def iter_single_stream(path: Path) -> Iterator[tuple[str, Any]]:
    """Yield the item of `iter_streams`, and raise `InputError` unless there is exactly one."""
    streams = iter_streams(path)
    if first := next(streams, None):
        yield first
    if first is None or next(streams, None) is not None:
        raise InputError(
            f"expected exactly one file, but found {'none' if first is None else 'several'}. Pass "
            "the path of the file itself."
        )


def read_single_file(path: Path) -> NamedContent:
    [file] = ((name, read_stream(stream)) for name, stream in iter_single_stream(path))
    return file


def strip_common_directory(names: list[str]) -> list[str]:
    """Return `names` without their common parent directory."""
    root = posixpath.commonpath([posixpath.dirname(name).lstrip("/") for name in names])
    return [name.lstrip("/").removeprefix(root + "/") for name in names]


def read_stream(stream: IO[bytes]) -> bytes:
    blocks = [stream.read(io.DEFAULT_BUFFER_SIZE)]
    while block := stream.read(min(BLOCK_BYTES, 8 * len(blocks[-1]))):
        blocks.append(block)
        check_available_memory(
            2.0 * sum(map(len, blocks)), "reading this file", "Split it into smaller files."
        )
    return b"".join(blocks)


def iter_line_blocks(stream: IO[bytes]) -> Iterator[bytes]:
    """Yield blocks of about `BLOCK_BYTES` that end on a row boundary."""
    while block := stream.read(BLOCK_BYTES):
        parts, quote_count = [block], count_bytes(block, b'"')
        # After an odd number of quotation marks, a line break is inside a cell.
        while (quote_count % 2 or not parts[-1].endswith(b"\n")) and (line := stream.readline()):
            parts.append(line)
            quote_count += line.count(b'"')
        yield b"".join(parts)


def iter_utf8_blocks(stream: Any) -> Iterator[bytes]:
    """Yield the blocks of `iter_line_blocks` in UTF-8. `stream` is from `iter_streams`."""
    if stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        stream = codecs.EncodedFile(stream, "utf-8", "utf-16")
    for block in iter_line_blocks(stream):
        yield block if block.isascii() else decode_text(block).encode()


def count_bytes(content: bytes, byte: bytes) -> int:
    """Return `content.count(byte)`, about four times faster for a large block."""
    if byte not in content:
        return 0
    if len(content) < 1 << 14:
        return content.count(byte)
    return int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord(byte)))


def decode_text(content: bytes) -> str:
    decodings = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1)
    if not decodings:
        raise InputError("the file is not text in UTF-8, UTF-16 or Windows-1252. Check `format=`.")
    # Prefer valid UTF-8, even if Windows-1252 scores higher.
    return str(min(decodings, key=lambda decoding: "utf_8" not in decoding.could_be_from_charset))


class _ByteCounter:
    """Count the bytes unpacked from one file, and enforce the unpacked size limit."""

    def __init__(self, compressed_size: int) -> None:
        self.compressed_size, self.uncompressed_size = compressed_size, 0

    def add_bytes(self, size: int) -> None:
        self.uncompressed_size += size
        check_unpacked_size(self.uncompressed_size, self.compressed_size)


class _CountingReader(io.RawIOBase):
    def __init__(self, stream: Any, counter: _ByteCounter) -> None:
        self.stream, self.counter = stream, counter

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        size: int = self.stream.readinto(buffer)
        self.counter.add_bytes(size)
        return size


def _iter_directory_files(directory: str, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield (relative name, path) of each file in sorted order, without a system call per file."""
    for entry in sorted(os.scandir(directory), key=lambda entry: entry.name):
        if entry.is_file():
            yield prefix + entry.name, entry.path
        elif entry.is_dir(follow_symlinks=False) and not _HIDDEN_PATTERN.match(entry.name):
            yield from _iter_directory_files(entry.path, f"{prefix}{entry.name}/")


def _list_files(path: Path) -> list[tuple[str, str]]:
    if path.is_dir() and not isinstance(path, FileGroup):
        return list(_iter_directory_files(str(path)))
    files = path.files if isinstance(path, FileGroup) else expand_glob(path)
    root = os.path.commonpath([file.parent for file in files])
    return [(file.relative_to(root).as_posix(), str(file)) for file in files]


def _iter_raw_streams(path: Path) -> Iterator[tuple[str, Any, _ByteCounter | None]]:
    """Yield (name, stream, counter). The counter is None for a file outside an archive."""
    if path.is_dir() or not path.exists():
        for name, file in _list_files(path):
            with open(file, "rb") as stream:  # noqa: PTH123
                yield name, stream, None
        return
    counter = _ByteCounter(path.stat().st_size)
    if path.name.lower().endswith(_TAR_EXTENSIONS):
        with tarfile.open(path) as tar:
            for member in tar:
                check_unpacked_size(member.offset_data + member.size, counter.compressed_size)
                if member.isreg() and not member.issparse() and member.size < _SMALL_MEMBER_BYTES:
                    # `extractfile` costs more than reading a small member.
                    tar.fileobj.seek(member.offset_data)
                    buffer = io.BytesIO(tar.fileobj.read(member.size))
                    yield posixpath.normpath(member.name), buffer, counter
                elif member.isfile():
                    yield posixpath.normpath(member.name), tar.extractfile(member), counter
            while trailer := tar.fileobj.read(1 << 20):  # The checksum is verified only at the end.
                counter.add_bytes(len(trailer))
    elif is_collection(path):
        with zipfile.ZipFile(path) as archive:
            for entry in archive.infolist():
                if entry.flag_bits & 1:
                    raise InputError(
                        f"archive member {entry.filename!r} is password-protected. Extract the "
                        "archive first."
                    )
                if not entry.is_dir():
                    with archive.open(entry) as content:
                        yield entry.filename, content, counter
    else:
        with path.open("rb") as stream:
            yield path.name, stream, None
