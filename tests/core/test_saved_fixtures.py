"""Files of every format give the outputs that the code of that format computed from them."""

import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
from fixture_outputs import compute_outputs

import uneven
from uneven.core.persistence.archive import FORMAT_VERSION
from uneven.core.persistence.layouts import LAYOUTS

PATHS = sorted(Path(__file__).parent.glob("format-*/*.uneven"))


def check_outputs(path, fixture_path):
    actual = compute_outputs(path)
    expected = json.loads(fixture_path.with_name("outputs.json").read_text())[path.stem]
    assert actual.keys() == expected.keys()
    for method, values in expected.items():
        np.testing.assert_allclose(actual[method], values, rtol=1e-4, atol=1e-5, err_msg=method)


@pytest.mark.parametrize("path", PATHS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_fixture_gives_expected_outputs_also_when_saved_again(path, tmp_path):
    check_outputs(path, path)
    uneven.load(path).save(tmp_path / path.name)
    check_outputs(tmp_path / path.name, path)


def test_every_layout_has_a_fixture_in_the_current_format():
    names = set()
    for path in Path(__file__).parent.glob(f"format-{FORMAT_VERSION}/*.uneven"):
        manifest = zipfile.Path(path, "manifest.json").read_text()
        names.update(re.findall(r'"class": "([^"]+)"', manifest))
    assert names == LAYOUTS.keys()
