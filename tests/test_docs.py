import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from probes import LANE_ONE

import safeshift

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_python_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/usage.md").read_text(), re.DOTALL)
    names = {}
    exec(example, names)
    assert names["action"].shape == (2,)


def test_the_robot_loop_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "tests/stored/costa", "runs/point")
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/costa.md").read_text(), re.DOTALL)
    driver = {}
    exec(LANE_ONE, driver)
    names = {"safeshift": safeshift, "robot": SimpleNamespace(**driver)}
    exec(example, names)
    assert names["session"].belief["1"] > 0.99
    assert safeshift.load("runs/adapted").act([1, 0])[1] > 0.3


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
