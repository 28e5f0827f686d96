"""Formats of public data sets: .ts, PhysioNet 2012 and UCI EEG."""

import gzip
import io
import shutil
import tarfile

import numpy as np
import pytest
from samples import assert_same_series

import uneven
from uneven import InputError

NAN = np.nan


def write_tar(path, files):
    with tarfile.open(path, "w:gz") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return path


@pytest.fixture
def read_ts(tmp_path):
    def read_text(text):
        (tmp_path / "cases.ts").write_text(text, "utf-8")
        return uneven.read(tmp_path / "cases.ts")

    return read_text


class TestTs:
    def test_unequal_lengths_missing_values_and_an_empty_channel(self, read_ts):
        data = read_ts(
            "# naïve\n@problemName x\n@classLabel true 2 10\n@data\n1,?,3:4,NaN,6e1:10\n-7,?::2\n"
        )
        expected = [[[1, 4], [NAN, NAN], [3, 60]], [[-7, NAN], [NAN, NAN], [NAN, NAN]]]
        np.testing.assert_array_equal(data.to_array(), expected)
        assert (data.lengths.tolist(), data.labels.tolist()) == ([3, 2], [10, 2])

    def test_timestamps_with_negative_and_integer_values(self, read_ts):
        data = read_ts(
            "%c\n@timeStamps True\n@classLabel true a\n@data\n"
            "(2007-01-01 00:00:00,-3),(2007-01-01 01:30:00,4):(2007-01-01 00:30:00,-0.5):a\n"
        )
        assert data.to_frame().rows() == [
            (0, 0, "channel_0", -3),
            (0, 0.5, "channel_1", -0.5),
            (0, 1.5, "channel_0", 4),
        ]

    def test_numeric_times_and_no_labels(self, read_ts):
        data = read_ts("@timestamps true\n@classlabel false\n@data\n(-2,1), (5, ?), (7,2)\n")
        assert (data.times.tolist(), data.values.tolist(), data.labels) == ([-2, 7], [1, 2], None)

    def test_regression_targets(self, read_ts):
        assert read_ts("@targetLabel true\n@data\n1,2:0.50\n3,4:2\n").labels.tolist() == [0.5, 2]

    @pytest.mark.parametrize(
        ("cases", "message"),
        [
            ("", "found no series"),
            ("1,2:a\n1,2", "line 5 does not have the expected 1 channels"),
            ("1,x:a", "not a number"),
            ("1,2:z", "does not list"),
            ("1,2:a\n1:a", "line 5 has a channel whose length is not 2"),
        ],
    )
    def test_malformed_file_raises_input_error(self, read_ts, cases, message):
        with pytest.raises(InputError, match=message):
            read_ts(f"@equalLength true\n@classLabel true a\n@data\n{cases}\n")


PHYSIONET_RECORDS = {
    "set/2.txt": b"Time,Parameter,Value\n00:00,RecordID,2\n00:00,Age,70\n00:00,Weight,80\n",
    "set/1.txt": b"Time,Parameter,Value\n00:00,HR,70\n00:00,RecordID,1\n00:00,Age,54\n"
    b"00:00,Height,-1\n00:00,Weight,60\n01:30,Weight,61\n48:00,Urine,1.4e+02\n",
}


class TestPhysioNet:
    def test_descriptors_become_static_features(self, tmp_path):
        (tmp_path / "outcomes.txt").write_text("RecordID,SOFA,In-hospital_death\n2,-1,1\n1,3,0\n")
        data = uneven.read(
            write_tar(tmp_path / "set.tar.gz", PHYSIONET_RECORDS),
            label_table=tmp_path / "outcomes.txt",
        )
        assert data.to_frame().rows() == [
            (1, 0, "HR", 70),
            (1, 0, "Weight", 60),
            (1, 1.5, "Weight", 61),
            (1, 48, "Urine", 140),
        ]
        assert data.static["Age", "Height", "Weight"].rows() == [(54, None, 60), (70, None, 80)]
        assert (data.labels.tolist(), data.time_unit) == ([0, 1], "h")

    def test_directory_and_zip_match_tar(self, tmp_path):
        expected = uneven.read(write_tar(tmp_path / "set.tar.gz", PHYSIONET_RECORDS))
        (tmp_path / "all/set").mkdir(parents=True)
        for name, content in PHYSIONET_RECORDS.items():
            (tmp_path / "all" / name).write_bytes(content.replace(b"\n", b"\r\n"))
        for source in (
            tmp_path / "all",
            shutil.make_archive(tmp_path / "set", "zip", tmp_path / "all"),
        ):
            assert_same_series(uneven.read(source), expected)

    def test_corrupt_archive_raises_input_error(self, tmp_path):
        malformed_records = {
            **PHYSIONET_RECORDS,
            "set/1.txt": PHYSIONET_RECORDS["set/1.txt"] + b"48:00,HR",
        }
        with pytest.raises(InputError, match=r"line 9 of set/1\.txt"):
            uneven.read(write_tar(tmp_path / "set.tar.gz", malformed_records))
        valid_content = write_tar(tmp_path / "set.tar.gz", PHYSIONET_RECORDS).read_bytes()
        for byte_count in (len(valid_content) // 2, len(valid_content) - 3):
            (tmp_path / "set.tar.gz").write_bytes(valid_content[:byte_count])
            with pytest.raises(InputError, match="corrupt or truncated"):
                uneven.read(tmp_path / "set.tar.gz")


def test_eeg_trials_are_labelled_and_grouped_by_subject(tmp_path):
    def encode_trial(subject):
        lines = [f"# {subject}.rd", "# 120 trials, 64 chans, 416 samples", "# S2 nomatch, trial 7"]
        for channel in ("nd", "FP1"):
            lines += [f"# {channel} chan 0", f"7 {channel} 0 -1.5", f"7 {channel} 1 {len(channel)}"]
        return gzip.compress("\n".join(lines).encode())

    files = {
        f"eeg/{subject}/{subject}.rd.000.gz": encode_trial(subject)
        for subject in ("co2c0000337", "co2a0000364")
    }
    data = uneven.read(write_tar(tmp_path / "eeg.tar.gz", {"eeg/README": b"About", **files}))
    assert (data.labels.tolist(), data.groups.tolist()) == ([1, 0], ["co2a0000364", "co2c0000337"])
    assert data[0].to_frame().drop("id").rows() == [
        (0, "FP1", -1.5),
        (0, "nd", -1.5),
        (1 / 256, "FP1", 3),
        (1 / 256, "nd", 2),
    ]


class TestPublicData:
    @pytest.mark.parametrize(
        ("subset", "death_count", "empty_count", "missing_height_count"),
        [("a", 554, 3, 1894), ("b", 568, 7, 1930)],
    )
    def test_physionet_counts(
        self, public_data, subset, death_count, empty_count, missing_height_count
    ):
        directory = public_data / "physionet2012"
        data = uneven.read(
            directory / f"set-{subset}.tar.gz", label_table=directory / f"Outcomes-{subset}.txt"
        )
        assert (len(data), len(data.channels), data.times.max()) == (4000, 37, 48)
        assert (data.labels.sum(), (data.counts == 0).sum()) == (death_count, empty_count)
        assert data.static["Height"].null_count() == missing_height_count

    def test_physionet_unknown_outcomes_are_missing(self, public_data):
        directory = public_data / "physionet2012"
        keywords = {"label_table": directory / "Outcomes-a.txt", "label": "Length_of_stay"}
        labels = uneven.read(directory / "set-a.tar.gz", **keywords).labels
        assert (np.isnan(labels).sum(), np.nanmin(labels)) == (60, 1)

    def test_eeg_counts(self, public_data):
        data = uneven.read(public_data / "uci-eeg/SMNI_CMI_TRAIN.tar.gz")
        assert (len(data), len(data.values), data.labels.sum()) == (600, 600 * 256 * 64, 300)
        assert len(set(data.groups)) == 20

    @pytest.mark.parametrize(
        ("name", "series_count", "channel_count", "max_length", "missing_count"),
        [
            ("JapaneseVowels", 270, 12, 26, 0),
            ("PLAID", 537, 1, 1344, 0),
            ("Epilepsy", 137, 3, 206, 0),
            ("DodgerLoopDay", 78, 1, 288, 236),
        ],
    )
    def test_uea_shapes_and_missing_counts(
        self, public_data, name, series_count, channel_count, max_length, missing_count
    ):
        data = uneven.read(public_data / f"uea/{name}/{name}_TRAIN.ts")
        assert data.to_array().shape == (series_count, max_length, channel_count)
        assert len(data.times) * channel_count - len(data.values) == missing_count

    def test_pbcseq_outcome_columns_are_excluded(self, public_data):
        data = uneven.read(public_data / "pbcseq/pbcseq.csv", label="status")
        assert (len(data), len(data.channels)) == (312, 12)
        assert not {"futime", "rownames"} & set(data.channels)
