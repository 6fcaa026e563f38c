"""Each mistake with signals gets a message that names it, and lists what would do."""

import numpy as np
import pytest
import turret
from turret import ENCODER_ONLY, PROBLEM, TASK

import safeshift
from safeshift.cli.main import main
from safeshift.core.errors import InputError
from safeshift.problems.assembly import assemble
from safeshift.problems.definition import read_problem
from safeshift.runs.directory import read_record
from safeshift.runs.objections import objection_to
from safeshift.runs.results import LimitResult, LoggedResult

SIGNALS = "joint_pos, joint_vel, actuator_force, tip, shock"
READINGS = {"joint_pos": [0.1], "joint_vel": [0.0], "aim": [0.1], "top_speed": [25]}
TAKES = r"takes joint_pos \(1\), joint_vel \(1\), aim \(1\), top_speed \(1\)"
MISTAKES = {
    "unknown reading": ('"joint_vel"]', '"gyro"]', "", f"unknown signal 'gyro'; choose from .*{SIGNALS}"),
    "unknown column": ("joint_vel = [", "gyro = [", "", f"logs.columns.gyro: unknown key; choose from .*{SIGNALS}"),
    "no function": ("torque = {", "effort = {", "", "limit 'effort' has no function: .* defines reward, speed, torque"),
    "unknown threshold": ('"top_speed"', '"top"', "", "'top' is no command; the commands are aim, top_speed"),
    "long threshold": ("at_most = 8", "at_most = [8, 9]", "", "threshold of torque has 2 entries"),
    "no reliability": ("reliability = 0.9", "", "", "limits.torque: a budget of 0 needs task.reliability"),
    "unsupplied": ("", "", "def torque(*, amps): ...", f"torque needs the signal 'amps', .*{SIGNALS}.*top_speed"),
    "no star": ("", "", "def torque(actuator_force): ...", rf"torque\(actuator_force\) must .* after a \*.*{SIGNALS}"),
    "no star, three": ("", "", "def reward(tip, aim, joint_vel): return aim[:, 0]", r"reward\(tip, aim, joint_vel\)"),
    "no star, four": ("", "", "def torque(state, action, next_state, tip): ...", r"signals after a \*"),
}


@pytest.mark.parametrize(("old", "new", "code", "message"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_in_the_problem_is_named(old, new, code, message, tmp_path):
    with pytest.raises(InputError, match=message):
        safeshift.train(turret.write_problem(tmp_path, PROBLEM.replace(old, new), TASK + code), out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_reading_that_the_logs_do_not_give_is_named(tmp_path):
    file = turret.write_problem(tmp_path, ENCODER_ONLY.replace('reads = ["', 'reads = ["shock", "'))
    with pytest.raises(InputError, match=r"reads 'shock', which the logs do not give.*joint_pos, actuator_force, tip"):
        safeshift.train(file, out=tmp_path / "run")


@pytest.mark.parametrize(
    ("parameters", "result"),
    [("qpos, action, next_qpos", "action"), ("*step", "step[1]"), ("s, a, n, k=2, *, tip", "a")],
)
def test_the_parameters_of_a_step_may_have_any_names(parameters, result, tmp_path):
    file = turret.write_problem(tmp_path, task=TASK + f"def torque({parameters}): return {result}")
    assemble(read_problem(file), [tmp_path / "logs.parquet"])


@pytest.fixture
def run(tmp_path_factory):
    return turret.copy_of_run(tmp_path_factory)


@pytest.mark.parametrize(
    ("readings", "message"),
    [
        ({"joint_pos": [0.1]}, f"'joint_vel' is missing; this controller {TAKES}"),
        (READINGS | {"aim": [0, 0]}, rf"'aim' has shape \(2,\), expected \(1,\) or \(batch, 1\); .*{TAKES}"),
        (READINGS | {"aim": np.zeros((2, 1)), "joint_pos": np.zeros((3, 1))}, "'aim' has a batch of 2"),
        (READINGS | {"joint_vel": [np.nan]}, "of 'joint_vel' is not finite"),
        (READINGS | {"aim": "left"}, "'aim' must be one array of real numbers"),
        (np.zeros(2), "takes a dict of signals, not a ndarray: joint_pos"),
    ],
)
def test_a_bad_reading_is_named_and_leaves_the_memory_alone(run, readings, message):
    controller = safeshift.load(run)
    with pytest.raises(InputError, match=message):
        controller.act(readings)
    assert controller.act(READINGS) == safeshift.load(run).act(READINGS)


def test_the_first_act_sets_the_batch_size(run):
    controller = safeshift.load(run)
    assert controller.act(READINGS | {"joint_pos": np.zeros((3, 1))}).shape == (3, 1)
    with pytest.raises(InputError, match=r"batch of 1, but the controller's is 3; call reset\(\)"):
        controller.act(READINGS)


def test_a_command_outside_its_range_is_warned_of_once(run, caplog):
    controller = safeshift.load(run)
    for aim in (np.float32(0.2), 0.5, 0.6):
        controller.reset()
        controller.act(READINGS | {"aim": [aim]})
    (warning,) = caplog.messages
    assert "'aim' is [0.5], outside its trained range of [-0.2] to [0.2]" in warning


@pytest.mark.parametrize("reliability", [None, 0.9])
@pytest.mark.parametrize(
    ("earned", "safer", "objects"), [(80, False, True), (80, True, False), (99.5, False, False), (120, False, False)]
)
def test_a_forecast_that_earns_less_than_the_logs_must_be_safer(reliability, earned, safer, objects):
    logged = LoggedResult(50, 100.0, {"speed": LimitResult("undecided", True, 2, 1.0, 0, 3, 0.05)}, 0, 0.1, 0.95, 0.8)
    forecast = {"return_mean": earned, "costs": {"speed": 0.2 if safer else 1.0}, "early_termination_rate": 0}
    forecast["within_every_budget"] = 1.0 if safer else 0.95
    assert bool(objection_to({"forecast": forecast}, {"speed": 2}, reliability, logged)) == objects


def test_the_command_line_and_the_report_do_not_call_a_worse_controller_unsafe(run, capsys):
    record = read_record(run)
    record.evidence["forecast"]["return_mean"] = 1.0
    (run / "run.json").write_text(record.model_dump_json())
    assert main(["resume", str(run)]) == 3
    assert "no controller fit to deploy was found: the forecast return of 1 is under" in capsys.readouterr().err
    assert "no controller fit to deploy:</strong> the forecast return" in safeshift.report(run).read_text()
