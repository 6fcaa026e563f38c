import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from probes import LANE_ONE, TINY_AUTO

import safeshift
from safeshift.cli.main import main
from safeshift.experiments import sim_to_real
from safeshift.experiments.records import Job

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", ["usage", "problems"])
def test_the_python_example_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL)
    names = {}
    exec(example, names)
    assert names["action"].ndim == 1
    assert names["result"].episodes > 1


def test_the_tutorial_runs_at_small_size(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/crane", tmp_path / "crane"))
    small = ["--set", *(f"{name}={json.dumps(value)}" for name, value in TINY_AUTO.items())]
    commands = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL))
    for program, *words in map(shlex.split, re.sub(r"--episodes \d+", "--episodes 10", commands).splitlines()):
        if program == "safeshift":
            # So short a training need not be safe, and ten trials cannot show it.
            expected = {"train": (0, 3), "export": (0, 3), "assess": (3,)}.get(words[0], (0,))
            assert main(words + small * (words[0] in ("check", "train"))) in expected
        else:
            subprocess.run([sys.executable if program == "python" else program, *words], check=True)
    printed = capsys.readouterr().out
    assert "10 episodes on the real system" in printed
    assert "not this controller" not in printed
    assert safeshift.resume("run-2").record.logs.episodes == 20
    assert "Verdict" in Path("run/report.html").read_text()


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


def test_the_results_page_is_that_of_the_records():
    assert safeshift.table(ROOT / "benchmarks/records/papers") in (ROOT / "docs/results.md").read_text()


def test_a_users_method_joins_a_suite(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("mine.py").write_text(
        re.search(r"# mine.py.*?(?=```)", (ROOT / "docs/experiments.md").read_text(), re.DOTALL)[0]
    )
    figures, _ = sim_to_real.run(
        Job(problem="toy", gap="stretch", level=2, method="mine:MeanAction", seed=0, episodes=5)
    )
    assert figures["real"]["verdict"] == "violated"  # it goes straight through the hazard


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
