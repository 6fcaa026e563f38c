import ast
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tomllib
from functools import partialmethod
from pathlib import Path
from types import SimpleNamespace

import dask
import numpy as np
import pytest
from probes import LANE_ONE, SMALL_META, TINY, TINY_AUTO

import safeshift
from safeshift.cli.main import main
from safeshift.experiments.records import read_records
from safeshift.tasks.catalogue import Benchmark

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RECORDS = ROOT / "benchmarks/records/papers"
RUN_SMALL = ("costa", "dasar", "experiments", "grounded", "tasks")
SLOW = ("dasar", "experiments", "grounded")
TINY_META = SMALL_META | {name: 50 for name in SMALL_META if name.endswith(("updates", "iterations"))}


def blocks_of(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def python_of(page):
    return "".join(blocks_of(f"docs/{page}.md", "python"))


def commands_of(page):
    lines = "".join(blocks_of(page, "sh")).splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("safeshift ")]


@pytest.mark.parametrize("page", [pytest.param("api", marks=pytest.mark.slow), "problems"])
def test_the_python_example_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(python_of(page), names := {})
    assert names["action"].ndim == 1
    assert names["result"].episodes > 1


def edited_as_in_the_tutorial():
    draft = tomllib.loads(Path("problem.toml").read_text())
    task, sections = map(tomllib.loads, blocks_of("docs/tutorial.md", "toml"))
    del draft["task"]["budget"], draft["task"]["max_step_cost"]
    return draft | sections | {"task": draft["task"] | task}


def test_the_tutorial_runs_at_small_size(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/crane", tmp_path / "crane"))
    small = ["--set", *(f"{name}={json.dumps(value)}" for name, value in TINY_AUTO.items())]
    commands = "".join(blocks_of("docs/tutorial.md", "sh"))
    for program, *words in map(shlex.split, re.sub(r"--episodes \d+", "--episodes 10", commands).splitlines()):
        if program == "safeshift":
            # So short a training need not be safe, and ten trials cannot show it.
            expected = {"train": (0, 3), "export": (0, 3), "assess": (3,)}.get(words[0], (0,))
            assert main(words + small * (words[0] in ("check", "train"))) in expected
        else:
            if program == "cp":
                assert tomllib.loads(Path("finished/problem.toml").read_text()) == edited_as_in_the_tutorial()
            subprocess.run([sys.executable if program == "python" else program, *words], check=True)
    printed = capsys.readouterr().out
    assert "10 episodes on the real system" in printed
    assert "not this controller" not in printed
    assert safeshift.resume("run-2").record.logs.episodes == 20
    assert "Verdict" in Path("run/report.html").read_text()

    rules, loop = blocks_of("docs/tutorial.md", "python")
    assert Path("task.py").read_text().endswith(rules)
    actions, controller = [], safeshift.load("run")
    exec(loop, {"robot": SimpleNamespace(encoders=lambda: [len(actions) / 100, 0], drive=actions.append)})
    expected = [controller.act({"joint_pos": [step / 100, 0], "target": 1.5}) for step in range(100)]
    np.testing.assert_allclose(actions, expected, atol=1e-3)

    # The page on signals goes on with this crane and its run.
    exec(python_of("signals"), names := {})
    assert (names["action"].shape, names["actions"].shape) == ((1,), (8, 1))
    assert list(safeshift.describe_data("logs/*.csv", problem=names["problem"]).limits) == ["sway"]


def test_the_robot_loop_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "tests/stored/costa", "runs/point")
    driver = {}
    exec(LANE_ONE, driver)
    names = {"safeshift": safeshift, "robot": SimpleNamespace(**driver)}
    exec(python_of("costa"), names)
    assert names["session"].belief["1"] > 0.99
    assert safeshift.load("runs/adapted").act([1, 0])[1] > 0.3


def test_the_results_page_is_that_of_the_records(capsys):
    assert safeshift.table(RECORDS) in (ROOT / "docs/results.md").read_text()
    runs = [words for words in commands_of("docs/results.md") if words[0] == "bench"]
    for words in runs:
        assert main([*words[:-1], str(RECORDS), "--dry-run"]) == 0
    assert capsys.readouterr().out.count(" 0 to do") == len(runs) > 0


@pytest.mark.parametrize(
    "page",
    [
        pytest.param("README.md", marks=pytest.mark.slow),
        *(pytest.param(f"docs/{x}.md", marks=[pytest.mark.slow] * (x in SLOW)) for x in RUN_SMALL),
    ],
)
def test_the_commands_run_at_small_size(page, tmp_path, monkeypatch):
    def shrink(name, smaller):
        usual = getattr(safeshift, name)
        monkeypatch.setattr(safeshift, name, lambda *given, **keys: usual(*given, **keys | smaller(keys)), False)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Benchmark, "logs", partialmethod(Benchmark.logs, episodes=5))
    shrink("train", lambda keys: {"settings": TINY[keys["method"]]})
    shrink("meta_train", lambda keys: {"settings": TINY_META, "episodes": 10})
    shrink("bench", lambda keys: {"dry_run": True, "out": RECORDS})
    for name in ("evaluate", "meta_adapt", "make_data"):
        shrink(name, lambda keys: {"episodes": 5})
    shutil.copytree(RECORDS, "records", ignore=lambda folder, names: [name for name in names if "toy" not in name])
    assert {main(words) for words in commands_of(page) if words != ["demo"]} in ({0}, {3}, {0, 3})


def test_a_method_in_one_file_trains_resumes_and_exports(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("unbiased.py").write_text(python_of("new-method"))
    assert {main(words) for words in commands_of("docs/new-method.md")} <= {0, 3}
    assert re.search(r"Added \[.*\] to every step.*controller.onnx.*2 runs", capsys.readouterr().out, re.DOTALL)

    def stop(progress):
        if progress.fraction:
            raise KeyboardInterrupt

    arguments = {"gap": {"stretch": 2}, "method": "unbiased:Unbiased", "settings": {"training.learner.steps": 8192}}
    with pytest.raises(KeyboardInterrupt):
        safeshift.train("toy", out="stopped", on_progress=stop, **arguments)
    assert (safeshift.resume("stopped").controller.act([1, 1]) == safeshift.load("runs/unbiased").act([1, 1])).all()


@pytest.mark.slow
def test_the_slurm_example_runs_where_sbatch_starts_one_worker_here(tmp_path, monkeypatch):
    usual_handler = signal.getsignal(signal.SIGINT)
    pytest.importorskip("dask_jobqueue")  # this registers its settings, and takes over Ctrl-C
    signal.signal(signal.SIGINT, usual_handler)
    scripts = {
        "sbatch": f'if mkdir {tmp_path}/taken; then sh -c "$(cat "$1")" >/dev/null 2>&1 & fi; echo job $$',
        "scancel": "",
    }
    for name, text in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    small, usual = {"methods": ["ppo-lag"], "seeds": [2], "episodes": 2, "settings": TINY["ppo-lag"]}, safeshift.bench
    monkeypatch.setattr(safeshift, "bench", lambda suite, **keys: usual("dasar-toy", **keys | small), False)
    local = {"scheduler-options": {"host": "127.0.0.1", "dashboard_address": None}}
    local["worker-extra-args"] = ["--host 127.0.0.1", "--no-dashboard"]
    with dask.config.set({f"jobqueue.slurm.{key}": value for key, value in local.items()}):
        exec(python_of("experiments"), {})
    assert [record.error for record in read_records(Path("records"))] == [None]


@pytest.mark.parametrize("script", sorted(ROOT.glob("benchmarks/*.py")), ids=lambda script: script.name)
def test_what_a_benchmark_script_imports_from_safeshift_exists(script):
    for node in ast.walk(ast.parse(script.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("safeshift"):
            exec(ast.unparse(node), names := {})
            assert {alias.asname or alias.name for alias in node.names} <= names.keys()


def test_the_api_page_names_every_function():
    assert all(name in (ROOT / "docs/api.md").read_text() for name in safeshift.__all__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
