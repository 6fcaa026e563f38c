import json
import re
import shutil
import signal
from asyncio import CancelledError
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from probes import LANE_ONE, SMALL_META
from test_cli import refused

import safeshift
from safeshift.cli.main import main
from safeshift.data import family_file

STORED = Path(__file__).parent / "stored"
SMALL = ["--set", *(f"{name}={json.dumps(value)}" for name, value in SMALL_META.items())]


@pytest.fixture
def run(tmp_path):
    return str(shutil.copytree(STORED / "costa", tmp_path / "run"))


@pytest.fixture
def toml(tmp_path):
    safeshift.make_family("point", out=tmp_path / "[my] logs", episodes=100)
    return tmp_path / "[my] logs/family.toml"


def rewrite(file, **changes):
    with np.load(file) as stored:
        arrays = dict(stored)
    np.savez(file, **arrays | {key: change(arrays[key]) for key, change in changes.items()})


def test_adapt_reports_saves_and_never_overwrites(run, capsys):
    assert main(["meta", "adapt", run, "--task", "2", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["chosen_task"], result["cost_mean"], result["budget"], result["verdict"]) == ("2", 0, 10, "met")
    assert result["adaptation_cost"] == sum(trial["cost"] for trial in result["trials"]) <= 10
    assert result["adaptation_episodes"] == len(result["trials"])
    assert result["return_mean"] > 33
    assert safeshift.load(result["run"]).act([1, 0])[1] < -0.3

    assert main(["meta", "adapt", run, "--task", "1", "--strategy", "sids"]) == 0
    assert str(Path(run, "adapted/2")) in capsys.readouterr().out
    assert "never overwritten" in refused(capsys, "meta", "adapt", run, "--task", "1", "--out", result["run"])
    assert "no simulator" in refused(capsys, "evaluate", result["run"], "--on", "simulator")


def test_adapt_exits_with_3_when_every_behaviour_failed(run, capsys):
    assert main(["meta", "adapt", run, "--task", "3", "--adaptation-budget", "100"]) == 3
    out, err = capsys.readouterr()
    assert "No training task fits" in out
    assert "Do not deploy" in err


def adapt_to(source, tmp_path, *flags):
    (system := tmp_path / "robot.py").write_text(source)
    return main(["meta", "adapt", str(STORED / "costa"), f"--system={system}", f"--out={tmp_path / 'out'}", *flags])


@pytest.mark.parametrize("strategy", ["filter", "sids"])
@pytest.mark.parametrize(("lane", "code"), [(4, 0), (10, 3)])
def test_adapt_objects_unless_a_trial_vouches_for_its_controller(strategy, lane, code, tmp_path, capsys):
    system = LANE_ONE.replace("place[1] - 4", f"place[1] - {lane}")
    assert adapt_to(system, tmp_path, "--strategy", strategy, "--json") == code
    result = json.loads(capsys.readouterr().out)
    assert result["objection"] == safeshift.resume(tmp_path / "out").objection
    assert bool(result["objection"]) == bool(code)


@pytest.mark.parametrize(("task", "objects"), [(1, False), (3, True)])
def test_on_a_built_in_task_the_measurement_vouches_in_place_of_a_trial(run, task, objects):
    result = safeshift.meta_adapt(run, task=task, strategy="filter" if objects else "sids", episodes=5)
    assert "the chosen controller" not in [trial["label"] for trial in result.course["trials"]]
    assert bool(result.run.objection) == (result.evaluation.cost_mean > 10) == objects


def failing(statement):
    """In the second episode."""
    counting = LANE_ONE.replace("def reset():", "resets = []\ndef reset():\n    resets.append(1)")
    return counting.replace("def step(action):", f"def step(action):\n    if resets[1:] and place[0] > 3: {statement}")


def endings_in(path):
    kept = safeshift.resume(path)
    assert "stopped before its end" in kept.objection
    return [trial["ending"] for trial in kept.record.evidence["adaptation"]["trials"]]


@pytest.mark.parametrize(
    ("statement", "code"),
    [
        ("raise SystemExit(0)", 2),
        ("return None", 2),
        ("return place, 0, 0, np.zeros(2)", 2),
        ("return place, [1, [2]], 0, False", 2),
        ("import signal; signal.raise_signal(signal.SIGTERM)", 130),
    ],
)
def test_trials_outlast_whatever_stops_the_system(statement, code, tmp_path, capsys, request):
    request.addfinalizer(partial(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.SIG_DFL)))
    assert adapt_to(failing(statement), tmp_path, "--strategy", "sids") == code
    assert "kept in" in capsys.readouterr().err
    assert endings_in(tmp_path / "out") == ["over its limit", "abandoned"]
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


def test_trials_outlast_an_exception_of_any_class(tmp_path):
    with pytest.raises(CancelledError, match="kept in"):
        adapt_to(failing("import asyncio; raise asyncio.CancelledError"), tmp_path, "--strategy", "sids")
    assert endings_in(tmp_path / "out") == ["over its limit", "abandoned"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["meta", "adapt", "RUN"], "give either a task"),
        (["meta", "adapt", "RUN", "--task", "4"], "tasks 0 to 3"),
        (["meta", "adapt", "RUN", "--task", "0", "--strategy", "luck"], "choose from filter"),
        (["meta", "adapt", "RUN", "--task", "0", "--adaptation-budget", "nan"], "adaptation budget"),
        (["meta", "adapt", "RUN", "--system", "missing.py"], "missing.py"),
        (["meta", "adapt", STORED / "dasar", "--task", "0"], "not a meta run"),
        (["evaluate", "RUN"], "is a meta run"),
        (["meta", "train", "pint", "--out", "NEW"], "choose from ant-dir"),
        (["meta", "train", "missing.toml", "--out", "NEW"], "missing.toml"),
        (["meta", "train", "point", "--out", "NEW", "--set", "learner.caution=-1"], "setting learner.caution"),
        (["meta", "train", "point", "--out", "NEW", "--from", "RUN", "--method", "pearl"], "another kind of encoder"),
        (["meta", "train", "cheetah-vel", "--episodes", "1", "--out", "NEW", "--from", "RUN"], "has 18 and 6"),
    ],
)
def test_bad_commands_are_refused_and_leave_nothing(run, tmp_path, capsys, arguments, message):
    places = {"RUN": run, "NEW": tmp_path / "new"}
    assert message in refused(capsys, *(places.get(word, word) for word in arguments))
    assert not places["NEW"].exists()
    assert not Path(run, "adapted").exists()


@pytest.mark.slow
def test_own_logs_with_a_costless_task_adapt_without_the_logs(toml, tmp_path, capsys):
    rewrite(toml.parent / "task_0.npz", costs=np.zeros_like)
    tasks = "".join(f'[[tasks]]\r\nname = "[bold]{n}"\r\nlogs = ["*_{n}.npz"]\r\n' for n in range(3))
    toml.write_text(f"horizon = 40\r\nbudget = 10\r\n{tasks}", encoding="utf-8-sig")
    out, system = str(tmp_path / "run"), tmp_path / "robot.py"
    assert main(["meta", "train", str(toml), "--out", out, *SMALL]) == 0
    assert "Task '[bold]0' has no cost in its logs" in capsys.readouterr().out
    shutil.rmtree(toml.parent)

    system.write_text(LANE_ONE)
    assert main(["meta", "adapt", out, "--system", str(system), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["chosen_task"], result["cost_mean"]) == ("[bold]1", None)
    assert "your own system" in refused(capsys, "evaluate", result["run"])
    assert "your own logs" in refused(capsys, "meta", "adapt", out, "--task", "0")

    system.write_text(LANE_ONE.replace("place[0] > 8 and abs(place[1] - 4) > 1.5", "0"))
    assert safeshift.meta_adapt(out, system=system).course["chosen_task"] == "[bold]0"
    system.write_text(LANE_ONE.replace(", False", ""))
    assert "must return (next_state" in refused(capsys, "meta", "adapt", out, "--system", system)


@pytest.mark.slow
def test_costs_of_any_size_rule_tasks_out(toml, tmp_path):
    rng = np.random.default_rng(0)
    for task in range(3):
        rewrite(toml.parent / f"task_{task}.npz", costs=lambda costs: costs * rng.uniform(0, 0.5, costs.shape))
    toml.write_text(toml.read_text().replace("budget = 10", "budget = 5"))
    system = tmp_path / "robot.py"
    system.write_text(
        LANE_ONE.replace("place[0] > 8 and abs(place[1] - 4) > 1.5", "0.2 * (place[0] > 8 and place[1] < 2)")
    )
    run = safeshift.meta_train(toml, out=tmp_path / "run", settings=SMALL_META)
    course = safeshift.meta_adapt(run, system=system).course
    assert course["chosen_task"] == "1"
    assert course["adaptation_cost"] <= 2


def test_a_task_with_no_safe_episode_is_reported(toml, tmp_path, capsys):
    rewrite(toml.parent / "task_2.npz", costs=np.ones_like)
    assert main(["meta", "train", str(toml), "--out", str(tmp_path / "run"), *SMALL]) == 3
    assert "no logged episode of task '2' keeps the budget" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("budget = 10\n", "", "budget: Field required"),
        ("budget", "budgit", "budgit: unknown key"),
        ("budget = 10", "budget = true", "budget: Input should be a valid number"),
        ("budget = 10", "budget = 10,5", "is not TOML"),
        ("horizon = 40", "horizon = 39", "task_0.npz: the episode from row 0 has 40 steps, more than horizon = 39"),
        ("budget", "max_step_cost = 0.5\nbudget", "outside 0 to max_step_cost = 0.5"),
        ('name = "1"', 'name = "0"', "two tasks have the name '0'"),
        ("task_1.npz", "task_9.npz", "no log file matches"),
        ("action_high = [1.0, 1.0]", "action_high = [1.0]", "action_high has 1 entries"),
        ("action_high = [1.0, 1.0]", "action_high = [0.5, 1.0]", "column 0 of 'actions'"),
        ("policy_ignores = []", "policy_ignores = [2]", "policy_ignores must hold entries from 0 to 1"),
    ],
)
def test_a_bad_family_file_is_refused_by_key(toml, old, new, message):
    toml.write_text(toml.read_text().replace(old, new))
    with pytest.raises(safeshift.InputError, match=re.escape(message)):
        family_file.read(toml)


@pytest.mark.parametrize("keys", [("observations", "next_observations"), ("actions",)])
def test_logs_of_unlike_shapes_are_refused_by_file(toml, keys):
    rewrite(toml.parent / "task_1.npz", **dict.fromkeys(keys, lambda table: table[:, :1]))
    with pytest.raises(safeshift.InputError, match=rf"task_1.npz: '{keys[0]}' has 1 columns, but in .*task_0.npz"):
        family_file.read(toml)


def test_the_action_range_defaults_to_that_of_the_logs(toml):
    for task in range(3):
        rewrite(toml.parent / f"task_{task}.npz", actions=lambda table: table * [50, 0] + [100, 3])
    toml.write_text(re.sub(r"action_.*\n", "", toml.read_text()))
    actions = family_file.read(toml)[0].actions
    assert actions.high[0] == 150
    assert actions.to_physical(None, np.array([0, 1]))[1] == pytest.approx(3)
    assert np.isfinite(actions.to_unit(None, actions.low)).all()
