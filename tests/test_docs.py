"""Every example in the README and the docs runs, on small versions of the demo's files."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

from uneven.cli.app import main
from uneven.data.synthetic.ward import synthetic_ward

ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))
    if re.search("```(python|sh)", page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, brief_epochs):
    monkeypatch.chdir(tmp_path)
    synthetic_ward(36, seed=0).write_csv("vitals.csv")
    synthetic_ward(20, seed=5).write_csv("today.csv")
    namespace, run_count = {}, 0
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        if language == "python":
            exec(code, namespace)
            run_count += 1
        for line in re.findall(r"^uneven .*", code, re.MULTILINE):
            monkeypatch.setattr(sys, "argv", shlex.split(line, comments=True))
            with pytest.raises(SystemExit, match=r"^0$"):
                main()
            run_count += 1
    assert run_count


def test_api_reference_is_current():
    expected = runpy.run_path(str(ROOT / "docs/api.py"))["render_page"]() + "\n"
    assert expected == (ROOT / "docs/api.md").read_text("utf-8"), "Run `make docs`."
    assert not re.search(r"` \|  \|", expected), "A public name lacks a docstring."


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda page: page.name
)
def test_links_resolve(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
