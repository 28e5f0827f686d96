"""Every reader on truncated, corrupt or oversized files."""

import gzip
import io
import shutil
import sys
import tarfile
import zipfile

import numpy as np
import polars as pl
import pytest
from PIL import Image

import uneven
from uneven import InputError

TABLE = uneven.synthetic_ward(3).drop("outcome")
PIXELS = np.random.default_rng(0).integers(256, size=(3, 9, 9), dtype=np.uint8)
PHYSIONET_RECORD = (
    "Time,Parameter,Value\n00:00,RecordID,7\n00:00,Age,54\n00:07,HR,73\n01:37,HR,77\n"
)
EEG_TRIAL = (
    "# co2a0000364.rd\n# 120 trials\n# 3.9 msecs\n# S1 obj , trial 0\n"
    "# FP1 chan 0\n0 FP1 0 -8.9\n0 FP1 1 -8.4\n"
)
TS_CONTENT = (
    "@problemName x\n@timeStamps false\n@classLabel true a b\n@data\n1,2,3:4,5,6:a\n2,?,1:0,1,2:b\n"
)
MIMIC = {
    "ADMISSIONS.csv": "row_id,subject_id,hadm_id,admittime,dischtime,hospital_expire_flag\n"
    "1,1,5,2100-01-01 00:00:00,2100-01-09 00:00:00,0\n",
    "CHARTEVENTS.csv": "row_id,subject_id,hadm_id,itemid,charttime,value,valuenum,error\n"
    "1,1,5,211,2100-01-01 01:00:00,80,80,0\n",
    "OUTPUTEVENTS.csv": "row_id,subject_id,hadm_id,itemid,charttime,value,iserror\n"
    "1,1,5,40055,2100-01-01 02:00:00,90,\n",
}


def write_to_bytes(write):
    write(stream := io.BytesIO())
    return stream.getvalue()


MEDS = TABLE.select(
    subject_id="patient",
    time=pl.from_epoch(pl.col("hour").cast(int)),
    code="channel",
    numeric_value="value",
)
# Source name -> (file contents by relative path, whether a checksum detects all corruption).
SOURCES = {
    "a.csv": ({"": TABLE.write_csv()}, False),
    "a.csv.gz": ({"": gzip.compress(TABLE.write_csv().encode())}, True),
    "a.parquet": ({"": write_to_bytes(TABLE.write_parquet)}, False),
    "a.xlsx": ({"": write_to_bytes(TABLE.write_excel)}, True),
    "a.ts": ({"": TS_CONTENT}, False),
    "a.npz": (
        {
            "": write_to_bytes(
                lambda stream: np.savez(stream, time=PIXELS, data=PIXELS, mask=PIXELS > 99)
            )
        },
        True,
    ),
    "a-idx3-ubyte": (
        {"": b"\0\0\x08\x03" + np.array(PIXELS.shape, ">u4").tobytes() + PIXELS.tobytes()},
        False,
    ),
    "images": (
        {"a.png": write_to_bytes(lambda stream: Image.fromarray(PIXELS[0]).save(stream, "png"))},
        False,
    ),
    "tables": ({"a.csv": "time,x\n0,1\n1,2\n", "b.csv": "time,x\n0,3\n1,5\n"}, False),
    "stays": ({"7.txt": PHYSIONET_RECORD}, False),
    "trials": ({"co2a0000364.rd.000": EEG_TRIAL}, False),
    "mimic": (MIMIC, False),
    "meds": (
        {"data/0.parquet": write_to_bytes(MEDS.write_parquet), "metadata/dataset.json": "{}"},
        False,
    ),
}


def corrupt_bytes(content, rng):
    if rng.random() < 0.4:
        return content[: rng.integers(len(content))]
    corrupted = bytearray(content)
    for index in rng.integers(len(content), size=rng.integers(1, 5)):
        corrupted[index] = rng.choice([rng.integers(256), *b',;:"\n\0-.e9 '])
    return bytes(corrupted)


def write_files(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def count_corruption_errors(source, file, has_checksum, trial_count):
    expected, content = uneven.read(source).to_frame(), file.read_bytes()
    rng, error_count = np.random.default_rng(0), 0
    for _ in range(trial_count):
        file.write_bytes(corrupt_bytes(content, rng))
        try:
            data = uneven.read(source)
        except InputError:
            error_count += 1
            continue
        assert np.isfinite(data.values).all()
        assert np.isfinite(data.times).all()
        assert not has_checksum or data.to_frame().equals(expected)
    file.write_bytes(content)
    return error_count


@pytest.mark.parametrize("name", SOURCES)
def test_corrupt_file_raises_only_input_error(name, tmp_path):
    files, has_checksum = SOURCES[name]
    source = write_files(tmp_path / name, files)
    assert sum(
        count_corruption_errors(source, source / file_name, has_checksum, 40 // len(files))
        for file_name in files
    )


@pytest.mark.parametrize("archive_format", ["zip", "gztar"])
def test_corrupt_archive_never_returns_altered_data(archive_format, tmp_path):
    directory = write_files(tmp_path / "tables", SOURCES["tables"][0])
    archive = tmp_path / shutil.make_archive(tmp_path / "packed", archive_format, directory)
    assert count_corruption_errors(archive, archive, True, 60)


def test_excessive_compression_ratio_raises_input_error(tmp_path, monkeypatch):
    monkeypatch.setattr("uneven.core.limits.MAX_UNCHECKED_UNPACKED_BYTES", 1_000_000)
    compressible_content = b"id,time,x\n" + b"1,1,1\n" * 1_000_000
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(compressible_content))
    for name in ("a.zip", "a.xlsx", "a.npz", "a.uneven"):
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("a.csv", compressible_content)
    with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "a.csv.gz", "a.csv.gz")
    paths_before = sorted(tmp_path.iterdir())
    for path in paths_before:
        with pytest.raises(InputError, match="200 times the compressed size"):
            (uneven.load if path.suffix == ".uneven" else uneven.read)(path)
    assert sorted(tmp_path.iterdir()) == paths_before


def test_exceeding_size_limits_raises_input_error(monkeypatch):
    many_channels = pl.DataFrame({"id": 1, "time": 0, "channel": range(10_001), "value": 1.0})
    data = uneven.read(TABLE)
    model = uneven.PVAE(max_epochs=1).fit(data)
    monkeypatch.setattr("uneven.data.array_input.MAX_SERIES_STEPS", 9)
    for operation in (
        lambda: uneven.read(many_channels),
        lambda: uneven.SeriesSet.from_arrays(np.ones((1, 1, 10_001))),
        lambda: uneven.read(TABLE),
        lambda: uneven.read(TABLE, window=10, stride=1e-7),
        lambda: data.resample(1e-7),
        lambda: model.impute(data, every=1e-7),
    ):
        with pytest.raises(InputError, match="the limit is"):
            operation()


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces RLIMIT_AS.")
def test_memory_check_respects_address_space_limit(python):
    code = """
import resource, uneven
data = uneven.SeriesSet.from_arrays([[1, 2]], [0, 1])
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
try:
    data.resample(2e-8)
except uneven.InputError as error:
    print(error)
"""
    assert "requires 5.0 GB" in python(code)
