import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from probes import TINY_AUTO
from rich.console import Console

import safeshift
from safeshift.cli import progress
from safeshift.cli.main import main
from safeshift.runs.directory import Run
from safeshift.runs.training import Progress

TINY = ["--set", *(f"{name}={json.dumps(value)}" for name, value in TINY_AUTO.items())]
STORED = Path(__file__).parent / "stored"


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    return safeshift.train("toy", out=tmp_path_factory.mktemp("run"), settings=TINY_AUTO).path


@pytest.fixture
def run(finished_run, tmp_path):
    return shutil.copytree(finished_run, tmp_path / "run")


def refused(capsys, *arguments):
    assert main(list(map(str, arguments))) == 2
    out, err = capsys.readouterr()
    assert out == ""
    assert len(err.splitlines()) == 1
    return err


def test_logs_to_verdict(tmp_path, capsys):
    logs, out = str(tmp_path / "logs.npz"), str(tmp_path / "[bold]a run")
    assert main(["data", "make", "toy", "--out", logs, "--episodes", "10"]) == 0
    assert "10 (300 steps)" in capsys.readouterr().out
    assert main(["data", "info", logs, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["transitions"] == 300

    assert main(["train", "toy", "--gap", "stretch=3", "--logs", logs, "--budget", "2", "--out", out, *TINY]) == 0
    printed, progress_lines = capsys.readouterr()
    assert f"safeshift evaluate '{out}'" in printed
    assert "Did not calibrate: only an MJCF model" in printed
    assert "Forecast for the real system, not a measurement" in printed
    assert "multiplier" in progress_lines
    record = json.loads(Path(out, "run.json").read_text())
    assert (record["gaps"], record["budget"], record["logs"]["episodes"]) == ({"stretch": 3}, 2, 10)
    assert record["config"]["learner"]["steps"] == TINY_AUTO["learner.steps"]

    assert main(["evaluate", out, "--episodes", "20", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert {"cost_upper", "over_budget_rate", "early_termination_rate", "verdict"} <= set(result)
    assert (result["episodes"], result["budget"], result["measured_on"]) == (20, 2, "real")
    assert result["return_mean"] == safeshift.evaluate(out, episodes=20).return_mean

    assert main(["evaluate", out, "--episodes", "2", "--on", "simulator"]) == 0
    text = capsys.readouterr().out
    assert "2 undiscounted cost per episode" in text
    assert "in the simulator" in text


def test_list(capsys):
    assert main(["list"]) == 0
    text = capsys.readouterr().out
    assert all(name in text for name in ("cheetah", "toy", "gravity", "dasar", "paper", "ppo-lag"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["puma"], "unknown task 'puma'; choose from cheetah"),
        (["hopper", "--gap", "wind=2"], "unknown gap 'wind'; choose from gravity, friction, density"),
        (["toy", "--gap", "gravity=2"], "choose from stretch"),
        *[(["hopper", "--gap", f"gravity={level}"], "'gravity' must be") for level in (0, -1, "nan", "inf", "x", "")],
        (["hopper", "--gap", "gravity"], "NAME=VALUE"),
        (["hopper", "--gap", "gravity=2", "--gap", "gravity=3"], "twice"),
        (["toy", "--budget", "-1"], "budget"),
        (["toy", "--budget", "nan"], "budget"),
        (["toy", "--seed", "-1"], "seed"),
        (["toy", "--sensor-noise", "-1"], "sensor noise"),
        (["toy", "--method", "randomized"], "needs an MJCF model"),
        (["toy", "--set", "cloning.shares=[]"], "cloning.shares"),
        (["hopper", "--gap", "dead_zone=0.5"], "'dead_zone' must be at least 1 and under 2.66667, not 0.5"),
        (["hopper", "--gap", "fluid=0.5"], "'fluid' must be at least 1"),
        (["toy", "--method", "magic"], "unknown method"),
        (["toy", "--method", "cpo", "--preset", "paper"], "unknown cpo preset"),
        (["toy", "--logs", "nowhere/*.npz"], "no log file matches nowhere/*.npz"),
        (["toy", "--logs", __file__], "test_cli.py has no column"),
        (["toy", "--logs", __file__, "--method", "cpo"], "does not use logs"),
        (["toy", "--set", "learner.stepz=1"], "unknown setting 'learner.stepz'"),
        (["toy", "--set", "learner.steps=0"], "learner.steps: Input should be greater than 0"),
        (["toy", "--set", "learner.discount=1"], "learner.discount"),
        (["toy", "--set", "trust_weight=Infinity"], "trust_weight"),
        (["toy", "--method", "dasar", "--set", "backup=strong"], "'first_order'"),
        (["toy", "--set", "selection.episodes=[]"], "selection.episodes"),
        (["toy", "--method", "dasar", "--set", "learner.replay_steps=5"], "replay_steps"),
    ],
)
def test_bad_training_input_is_one_message_and_leaves_nothing(arguments, message, tmp_path, capsys):
    assert message in refused(capsys, "train", *arguments, "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_with_no_safe_controller_the_command_says_so_and_keeps_the_run(tmp_path, capsys):
    arguments = ["--method", "ppo-lag", "--set", "learner.steps=4096", "selection.episodes=[4]"]
    assert main(["train", "hopper", "--out", str(tmp_path), *arguments]) == 3
    printed, errors = capsys.readouterr()
    assert errors.splitlines()[-1].startswith("safeshift: no controller fit to deploy was found: no checkpoint kept")
    assert "safeshift evaluate" not in printed
    assert safeshift.evaluate(tmp_path, episodes=4).verdict == "violated"


@pytest.mark.parametrize(
    ("forecast", "objection"),
    [({}, None), ({"cost_mean": 0.6}, "over the budget"), ({"early_termination_rate": 0.06}, "end early")],
)
def test_a_bad_forecast_is_an_objection(run, forecast, objection):
    usual = {"return_mean": 20, "cost_mean": 0.5, "early_termination_rate": 0.05}
    evidence = {"chosen": {"safe": True}, "forecast": usual | forecast}
    (run / "run.json").write_bytes(edit(evidence=evidence)((run / "run.json").read_bytes()))
    found = Run.open(run).objection
    assert found is None if objection is None else objection in found


def test_sensor_noise_blurs_the_logs_and_what_the_evaluated_controller_sees(run, tmp_path):
    exact = Run.open(run)
    noisy = safeshift.train("toy", out=tmp_path / "noisy", sensor_noise=20, settings=TINY_AUTO)
    assert noisy.record.sensor_noise == 20
    assert noisy.record.logs.sha256 != exact.record.logs.sha256
    clear = safeshift.evaluate(run, episodes=3)
    (run / "run.json").write_bytes(edit(sensor_noise=20)((run / "run.json").read_bytes()))
    assert safeshift.evaluate(run, episodes=3) == safeshift.evaluate(run, episodes=3)
    assert safeshift.evaluate(run, episodes=3).return_mean != clear.return_mean


def test_nothing_is_overwritten(run, capsys):
    before = {file: file.read_bytes() for file in run.glob("*.*")}
    assert "already exists" in refused(capsys, "train", "toy", "--out", run)
    assert "already exists" in refused(capsys, "demo", "--out", run)
    for command in (["train"], ["data", "make"], ["data", "behaviours"]):
        assert "already exists" in refused(capsys, *command, "toy", "--out", run / "run.json")
    assert {file: file.read_bytes() for file in run.glob("*.*")} == before


def edit(**changes):
    return lambda content: json.dumps(json.loads(content) | changes).encode()


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("run.json", None, "not a run directory"),
        ("run.json", lambda content: content[:50], "run.json is damaged"),
        ("run.json", lambda content: b"\xff\x00\x80", "run.json is damaged"),
        ("run.json", lambda content: b"[]", "run.json is damaged"),
        ("run.json", edit(format_version=99), "format_version 99"),
        ("run.json", edit(budget="lots"), "run.json is damaged: budget"),
        ("run.json", edit(budget=-1), "budget"),
        ("run.json", edit(task="hopper", gaps={}), "shape"),
        ("run.json", edit(controller_sha256=None), "still going, or was stopped"),
        ("controller.safetensors", None, "controller.safetensors is missing or damaged"),
        ("controller.safetensors", lambda content: content[:-4], "controller.safetensors is missing or damaged"),
        ("controller.safetensors", lambda content: content[:-1] + b"\x7f", "checksum"),
    ],
)
def test_a_damaged_run_is_one_message(run, file, damage, message, capsys):
    if damage is None:
        (run / file).unlink()
    else:
        (run / file).write_bytes(damage((run / file).read_bytes()))
    assert message in refused(capsys, "evaluate", run)


def test_bad_evaluation_input(run, capsys):
    assert "episodes" in refused(capsys, "evaluate", run, "--episodes", "0")
    assert "not a run directory" in refused(capsys, "evaluate", run / "elsewhere")


@pytest.mark.parametrize("name", ["dasar", "ppo-lag"])
def test_runs_of_format_1_open_and_act_as_they_did(name):
    expected = json.loads((STORED / "actions.json").read_text())
    actions = safeshift.load(STORED / name).act(expected["states"])
    np.testing.assert_allclose(actions, expected[name], atol=1e-4)


def test_an_adapted_run_of_format_1_opens_and_acts_as_it_did():
    expected = json.loads((STORED / "adapted.json").read_text())
    actions = safeshift.load(STORED / "adapted").act(expected["states"])
    np.testing.assert_allclose(actions, expected["actions"], atol=1e-4)


def test_logs_of_format_1_open():
    summary = safeshift.describe_data(STORED / "toy.npz")
    assert (summary.episodes, summary.transitions) == (2, 60)


@pytest.mark.slow
def test_the_demo_measures_both_controllers_and_draws_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs/demo-1").mkdir(parents=True)
    settings = {"auto": TINY_AUTO, "ppo-lag": {"learner.steps": 4096, "selection.episodes": [1]}}
    result = safeshift.demo(episodes=2, settings=settings)
    assert [evaluation.measured_on for evaluation in result.evaluations.values()] == ["real", "real"]
    assert result.picture == Path("runs/demo-2/demo.png")
    assert imread(result.picture).std() > 0.05


def test_the_bar_shows_time_left_return_cost_and_multiplier(monkeypatch):
    screen = io.StringIO()
    monkeypatch.setattr(progress, "Console", lambda **_: Console(file=screen, force_terminal=True, width=100))
    with progress.ProgressBars() as bars:
        bars.update("dasar", Progress("learning", 5, 0.5, 100, 0.25, 512.0, 3.0, 0.0))
    assert "return 512.0  cost 3.0/5  multiplier 0.25" in screen.getvalue()
    assert "--:--" in screen.getvalue()


def test_help_imports_nothing_heavy():
    program = (
        "import atexit, sys; from safeshift.cli.main import main;"
        "atexit.register(lambda: print({'jax', 'mujoco', 'scipy', 'matplotlib'} & set(sys.modules))); main(['--help'])"
    )
    result = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True, text=True)
    assert "evaluate" in result.stdout
    assert result.stdout.endswith("set()\n")
