"""Image directories, IDX files and tables without a time column."""

import gzip
import shutil

import numpy as np
import pytest
from PIL import Image

import uneven
from uneven import InputError

RNG = np.random.default_rng(0)
GRAYSCALE, RGB = (
    RNG.integers(256, size=shape, dtype=np.uint8) for shape in [(4, 6, 5), (4, 6, 5, 3)]
)
FILE_NAMES = ["cat/2.png", "cat/10.png", "dog/1.png", "dog/3.PNG"]


def save_images(directory, images, names=FILE_NAMES):
    for name, image in zip(names, images, strict=True):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(directory / name)
    return directory


def encode_idx(array, dtype_code=8):
    return (
        bytes([0, 0, dtype_code, array.ndim])
        + np.array(array.shape, ">u4").tobytes()
        + array.tobytes()
    )


@pytest.mark.parametrize("pixels", [GRAYSCALE, RGB, GRAYSCALE.astype(np.uint16) * 257])
@pytest.mark.parametrize("archive_format", [None, "zip", "gztar"])
def test_images_are_read_exactly(pixels, archive_format, tmp_path):
    source = save_images(tmp_path / "all/pets", pixels).parent
    (source / "notes.txt").write_text("no image")
    source = (
        shutil.make_archive(tmp_path / "packed", archive_format, source)
        if archive_format
        else source
    )
    data = uneven.read(source)
    np.testing.assert_allclose(data.to_array(), pixels / np.iinfo(pixels.dtype).max)
    assert data.ids.tolist() == FILE_NAMES
    assert data.labels.tolist() == ["cat", "cat", "dog", "dog"]


def test_transparent_pixels_and_missing_codes_are_nan(tmp_path):
    opacity = np.where(GRAYSCALE > 100, 255, 0).astype(np.uint8)[..., None]
    data = uneven.read(save_images(tmp_path / "a", np.concatenate([RGB, opacity], -1)))
    np.testing.assert_array_equal(data.to_array(), np.where(opacity, RGB / 255, np.nan))
    masked = uneven.read(
        save_images(tmp_path / "b", GRAYSCALE), missing=GRAYSCALE[0, 0, 0]
    ).to_array()
    np.testing.assert_array_equal(np.isnan(masked), GRAYSCALE[0, 0, 0] == GRAYSCALE)


def test_resize_does_not_blend_missing_pixels(tmp_path):
    image = np.full((16, 16, 3), (200, 0, 0), np.uint8)
    image[4:12, 4:12] = 0
    actual = uneven.read(save_images(tmp_path, [image], ["a.png"]), missing=0, size=8).to_array()[0]
    expected = np.where(image[::2, ::2, :1], image[::2, ::2] / 255, np.nan)
    np.testing.assert_array_equal(actual, expected)


def test_crop_and_size_match_pillow_and_are_reused_by_like(tmp_path):
    face = RNG.integers(256, size=(218, 178, 3), dtype=np.uint8)
    data = uneven.read(save_images(tmp_path / "a", [face], ["000001.png"]), crop=108, size=64)
    expected = Image.fromarray(face[55:163, 35:143]).resize((64, 64), Image.Resampling.BICUBIC)
    np.testing.assert_array_equal(data.to_array()[0], np.asarray(expected) / 255)
    grayscale = uneven.read(save_images(tmp_path / "b", [face[..., 0]], ["x.png"]), like=data)
    assert grayscale.domain == (64, 64, 3)
    (tmp_path / "attributes.csv").write_text("image_id,Smiling\n000001.png,1\n")
    labelled = uneven.read(tmp_path / "a", size=8, label_table=tmp_path / "attributes.csv")
    assert labelled.labels.tolist() == [1]


def test_mixed_sizes_and_corrupt_images_raise_input_error(tmp_path):
    directory = save_images(tmp_path, [*RGB[:3], RGB[3, :4]])
    with pytest.raises(InputError, match=r"dog/3.PNG is 5 × 4. Set `size=`"):
        uneven.read(directory)
    with pytest.raises(InputError, match="exceeds the image size 5 × 4"):
        uneven.read(directory, crop=5)
    assert uneven.read(directory, size=3).domain == (3, 3, 3)
    valid_content = (directory / "dog/1.png").read_bytes()
    for content in (b"", b"text", valid_content[:70]):
        (directory / "dog/1.png").write_bytes(content)
        with pytest.raises(InputError, match=r"dog/1\.png is corrupt"):
            uneven.read(directory, size=3)


def test_idx_images_are_paired_with_label_files(tmp_path):
    for split, count in (("train", 4), ("t10k", 2)):
        for kind, array in (
            ("images-idx3", GRAYSCALE),
            ("labels-idx1", np.arange(4, dtype=np.uint8)),
        ):
            (tmp_path / f"{split}-{kind}-ubyte.gz").write_bytes(
                gzip.compress(encode_idx(array[:count]))
            )
    data = uneven.read(tmp_path / "train-images-idx3-ubyte.gz")
    np.testing.assert_array_equal(data.to_array(), GRAYSCALE / 255)
    assert data.labels.tolist() == [0, 1, 2, 3]
    assert uneven.read(tmp_path, split="test", crop=3).to_array().shape == (2, 3, 3)
    with pytest.raises(InputError, match="split="):
        uneven.read(tmp_path)
    (float_path := tmp_path / "floats").write_bytes(
        encode_idx((GRAYSCALE - 9.5).astype(">f4"), dtype_code=13)
    )
    np.testing.assert_array_equal(uneven.read(float_path).to_array(), GRAYSCALE - 9.5)
    for content in (
        encode_idx(GRAYSCALE)[:-1],
        encode_idx(GRAYSCALE)[:9],
        encode_idx(GRAYSCALE) + b"\0",
    ):
        float_path.write_bytes(content)
        with pytest.raises(InputError, match="does not match its IDX header"):
            uneven.read(float_path)


def test_rows_format_preserves_row_order(tmp_path):
    (path := tmp_path / "rows.csv").write_text("id;size;mass;kind\nb;1,5;2;x\na;;;y\n\nc;NA;3;x\n")
    with pytest.raises(InputError, match="`format=` to 'rows'"):
        uneven.read(path)
    data = uneven.read(path, format="rows", label="kind")
    assert (data.ids.tolist(), data.labels.tolist()) == (list("bac"), list("xyx"))
    np.testing.assert_array_equal(data.to_array(), [[1.5, 2], [np.nan] * 2, [np.nan, 3]])
    assert uneven.read(path, like=data).channels == data.channels == ("size", "mass")


def test_public_image_datasets_have_expected_shapes_and_labels(public_data):
    digits = uneven.read(public_data / "mnist", split="test")
    assert (len(digits), digits.domain, digits.labels[:3].tolist()) == (10_000, (28, 28), [7, 2, 1])
    photos = uneven.read(public_data / "cifar10/cifar10-test-jpeg.tar.gz", size=8)
    assert (photos.domain, set(np.unique(photos.labels, return_counts=True)[1])) == (
        (8, 8, 3),
        {1000},
    )
