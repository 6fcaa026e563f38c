"""Which rules judge a stored run, after edits to the user's folder, to the run's copy, or to neither."""

import json
import os
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from probes import TINY_ON_POLICY
from robots import TASK, write_problem

import safeshift
from safeshift.api.rules import under_rules
from safeshift.core.errors import InputError
from safeshift.runs.directory import read_record

# Each limit comes by another road.
READING = """
import json, os, pathlib
import mujoco
import numpy as np
from lib import limits

HERE = pathlib.Path(__file__).parent
LIMITS = [
    6.0,
    limits.TOP,
    json.loads((HERE / "limits.json").read_text())["top"],
    float((HERE.parent / "site.txt").read_text()),
    float(os.environ.get("TOP_SPEED", 6)),
    mujoco.MjModel.from_xml_path(str(HERE / "fence.xml")).numeric_data[0],
    *(float(file.read_text()) for file in HERE.glob("zones/*")),
]

def reward(state, action, next_state):
    return -np.cos(next_state[:, 0])

def cost(state, action, next_state):
    return np.abs(next_state[:, 3]) > min(*LIMITS, np.loadtxt(HERE / ("lazy" + ".txt")))
"""
FILES = {
    "lib/limits.py": "import pathlib\nTOP = min(6.0, float(pathlib.Path(__file__).with_name('top').read_text()))",
    "lib/top": "6.0",
    "limits.json": '{"top": 6.0, "token": "open sesame"}',
    "../site.txt": "6.0",
    "fence.xml": '<mujoco><custom><numeric name="top" data="6.0"/></custom></mujoco>',
    "zones/a": "6.0",
    "lazy.txt": "6.0",
}
MODULES = ["task.py", "lib/limits.py"]
DATA = [name for name in FILES if name not in MODULES]


def train(problem, out, **keys):
    return safeshift.train(problem, out=out, method="ppo-lag", settings=TINY_ON_POLICY, **keys).path


def edit(file, old="6.0", new="2.0"):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def judged(run, problem=None):
    """The rules, and what they charge for a speed between the limit of training and the edited one."""
    assembled, rules = under_rules(run, read_record(run), problem)
    state = np.array([[0, 0, 0, 4.0]])
    return rules, assembled.problem.task.score(state, np.zeros((1, 2)), state).cost[0]


def defined(folder, top=6, **keys):
    keys = {"control_period": 0.02, "horizon": 20, "budget": 5, "logs": folder / "logs/*.csv"} | keys
    return safeshift.define_problem(
        folder / "arm.xml", reward=lambda s, a, n: -np.cos(n[:, 0]), cost=lambda s, a, n: abs(n[:, 3]) > top, **keys
    )


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    home = tmp_path_factory.mktemp("rules") / "arm"
    problem = write_problem(home, READING)
    for name, text in FILES.items():
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text(text)
    train(problem, home / "run")
    return home


@pytest.fixture
def home(original, tmp_path):
    return shutil.copytree(original.parent, tmp_path / "copy") / "arm"


def test_untouched_rules_are_those_of_training_wherever_they_lie(original, home):
    rules, cost = judged(home / "run")
    assert (rules.origin, rules.notes, cost) == ("trained", (), 0)
    assert rules == judged(original / "run")[0]
    for same in (home / "problem.toml", defined(home)):
        given = judged(home / "run", same)[0]
        assert (given.origin, given.sha256, given.notes) == ("trained", rules.sha256, ())


@pytest.mark.parametrize("name", MODULES)
def test_after_an_edit_in_the_users_folder_the_runs_copy_judges_unless_the_problem_is_given(name, home):
    trained = judged(home / "run")[0]
    edit(home / name)
    rules, cost = judged(home / "run")
    assert (rules.origin, rules.sha256, cost) == ("trained", trained.sha256, 0)
    assert f"{Path(name).name} has changed" in rules.notes[0]
    given, cost = judged(home / "run", home / "problem.toml")
    assert (given.origin, cost) == ("given", 1)
    assert name in given.notes[0]
    assert given.sha256 != trained.sha256


@pytest.mark.parametrize("name", DATA)
def test_an_edit_to_a_data_file_is_named(name, home):
    edit(home / name)
    for problem, origin in ((None, "changed"), (home / "problem.toml", "given")):
        rules, cost = judged(home / "run", problem)
        assert (rules.origin, cost) == (origin, 1)
        assert f"file {name} is not as it was" in rules.notes[0]


def test_a_run_copies_modules_and_no_file_that_they_read(original):
    run = original / "run"
    assert {file.relative_to(run / "code/task").as_posix() for file in run.glob("code/**/*.*")} == {*MODULES}
    assert not any(b"sesame" in file.read_bytes() for file in run.rglob("*") if file.is_file())
    assert set(read_record(run).provenance.reads) == {*DATA}


@pytest.mark.parametrize("name", MODULES)
def test_an_edit_in_the_runs_copy_is_named(name, home):
    edit(home / "run/code/task" / name)
    kept = f"code/task/{name}"
    rules = judged(home / "run")[0]
    assert rules.origin == "changed"
    assert kept in rules.notes[0]


def test_an_environment_variable_is_noticed_if_it_changes_the_results(home, monkeypatch):
    monkeypatch.setenv("TOP_SPEED", "5.99")
    rules = judged(home / "run")[0]
    assert rules.origin == "changed"
    assert "cost gave other results in training: an environment variable" in rules.notes[0]
    monkeypatch.setenv("TOP_SPEED", "7")
    assert judged(home / "run")[0].origin == "trained"


def test_a_file_that_a_search_newly_finds_or_no_longer_finds_is_named(home):
    (home / "zones/a").unlink()
    (home / "zones/b").write_text("7")  # neither changes a result
    rules = judged(home / "run")[0]
    assert (rules.origin, "zones/a" in rules.notes[0], "zones/b" in rules.notes[1]) == ("changed", True, True)


def test_a_moved_run_needs_the_problem_or_the_data_files_beside_its_code(home, tmp_path):
    run = shutil.move(home / "run", tmp_path / "moved")
    with pytest.raises(InputError, match=r"lib/top.*keeps no data files"):
        judged(run)
    assert judged(run, home / "problem.toml")[0].origin == "trained"
    for name in DATA:
        (run / "code/task" / name).parent.mkdir(exist_ok=True)
        shutil.move(home / name, run / "code/task" / name)
    rules, cost = judged(run)
    assert (rules.origin, rules.notes, cost) == ("trained", (), 0)


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ("budget = 5", "budget = 0.5", "task.budget is 0.5, and was 5"),
        ("horizon = 20", "horizon = 10", "task.horizon is 10, and was 20"),
        ('csv"', 'csv"\nscale = { qvel_1 = 2 }', "logs.scale.qvel_1 is 2"),
    ],
)
def test_a_given_problems_keys_apply_and_an_edited_files_do_not(old, new, key, home):
    run, problem = home / "run", home / "problem.toml"
    edit(problem, old, new)
    (own, kept), (other, given) = (under_rules(run, read_record(run), each) for each in (None, problem))
    assert (kept.origin, given.origin) == ("trained", "given")
    assert key in kept.notes[0]
    assert key in given.notes[0]
    terms = [(x.problem.task.budget, x.problem.task.horizon, x.own.spec.logs.scale) for x in (own, other)]
    assert terms[0] == (5, 20, {}) != terms[1]


def test_an_edited_record_is_named_and_another_system_refused(home):
    with pytest.raises(InputError, match=r"control_period of 0\.04"):
        judged(home / "run", defined(home, control_period=0.04))
    with pytest.raises(InputError, match="not on the built-in task 'hopper'"):
        judged(home / "run", "hopper")
    edit(home / "run/run.json", '"budget": 5.0', '"budget": 50.0')
    rules = judged(home / "run")[0]
    assert (rules.origin, "run.json, task.budget is 50" in rules.notes[0]) == ("changed", True)


def test_a_problem_defined_in_python_is_known_by_its_results_and_keeps_the_runs_budget(home):
    run = train(defined(home), home / "python", budget=2)
    assembled, rules = under_rules(run, read_record(run), defined(home))
    assert (rules.origin, assembled.problem.task.budget) == ("trained", 2)
    others = [judged(run, each)[0] for each in (defined(home, 6.01), defined(home, 6.02), defined(home, budget=1))]
    assert [each.origin for each in others] == ["given"] * 3
    assert len({each.sha256 for each in (rules, *others)}) == 4
    assert judged(run, defined(home, 6.01))[0] == others[0]


def test_files_in_the_working_folder_hidden_files_far_modules_and_noise(tmp_path, monkeypatch):
    home = tmp_path / "a/arm"
    far, secret = tmp_path / "far_module.py", home / ".env"
    head = f"import far_module, near_module, numpy\nTOP = numpy.loadtxt('top.txt') + numpy.loadtxt({str(secret)!r})\n"
    write_problem(home, head + TASK.replace("6", "TOP").replace("-np.cos", "np.random.rand(len(state)) - np.cos"))
    for file, text in {home / "top.txt": "6.0", home / "near_module.py": "0", far: "0", secret: "0"}.items():
        file.write_text(text)
    monkeypatch.chdir(home)
    for folder in (tmp_path, home):
        monkeypatch.syspath_prepend(folder)
    monkeypatch.setitem(sys.modules, "near_module", __import__("near_module"))
    run = train("problem.toml", home / "run")
    assert sorted(read_record(run).provenance.files) == ["task/near_module.py", "task/task.py"]
    assert judged(run)[0].origin == "trained"
    for file in (far, secret, home / "top.txt"):
        edit(file, "0", "00")
        rules = judged(run)[0]
        assert (rules.origin, file.name in " ".join(rules.notes)) == ("changed", True)


def test_a_run_is_resumed_only_under_its_own_rules_or_says_otherwise(tmp_path):
    def stop(progress):
        raise KeyboardInterrupt

    problem, run = write_problem(tmp_path), tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        train(problem, run, on_progress=stop)
    with pytest.raises(InputError, match=r"begun under other rules.*task\.budget is 1"):
        safeshift.resume(run, problem=defined(tmp_path, budget=1))
    edit(run / "code/task/task.py", "> 6", "> 2")
    assert "code/task/task.py was edited" in safeshift.resume(run).record.notes[-1]
    rules, cost = judged(run)
    assert (rules.origin, cost) == ("trained", 1)


def test_a_run_of_a_release_that_took_no_checksums(tmp_path):
    run = shutil.copytree(Path(__file__).parent / "stored/servo", tmp_path / "run", copy_function=shutil.copy)
    assert "provenance" not in json.loads((run / "run.json").read_text())
    copy = run / "code/task/task.py"
    rules = judged(run)[0]
    assert (rules.origin, rules.notes) == ("trained", ())
    edit(copy, "-np.cos", "np.cos")
    os.utime(copy, (0, 0))
    assert judged(run)[0].notes[0].startswith("The task's reward gave other results")
    edit(copy, "np.cos", "-np.cos")
    edit(copy, "> 2.9", "> 29")  # no logged step tells the two apart
    os.utime(copy, (time.time() + 60,) * 2)
    rules = judged(run)[0]
    assert (rules.origin, "code/task/task.py" in rules.notes[0]) == ("changed", True)
