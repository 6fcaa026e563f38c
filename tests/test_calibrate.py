"""From a model and logs, with no task, to a file that plain MuJoCo steps as the robot moves."""

import html
import json
import re

import mujoco
import numpy as np
import pytest
from probes import TINY_GROUNDED
from robots import PERIOD, write_logs

import safeshift
from safeshift.cli.main import main
from safeshift.core.errors import InputError

QUICK = [f"{name}={value}" for name, value in TINY_GROUNDED.items() if name.startswith("grounding")]
MARKED = "<b>$x^$"
MODEL = """<mujoco><option timestep="0.005" integrator="implicitfast"/>
<worldbody><body><joint name="&lt;b>$x^$" axis="0 1 0" damping="{damping}" armature="0.01"/>
  <geom type="capsule" fromto="0 0 0 0 0 -0.3" size="0.02" mass="0.5"/></body></worldbody>
<actuator><position joint="&lt;b>$x^$" kp="3" {delay}/></actuator></mujoco>"""
GIVEN, REAL = MODEL.format(damping=0.1, delay=""), MODEL.format(damping=0.3, delay='delay="0.04" nsample="10"')
PROBLEM = """
[simulator]
mjcf = "robot.xml"
control_period = 0.02
[logs]
files = "logs/*.csv"
[logs.columns]
joint_pos = "angle"
action = "target"
"""


def played(model, seed, steps=150):
    """Rows of time, angle and target."""
    data, rows = mujoco.MjData(model), []
    for target in np.r_[0, 0, np.repeat(np.random.default_rng(seed).uniform(-1, 1, steps // 10), 10)]:
        rows.append([len(rows) * PERIOD, data.qpos[0], target])
        data.ctrl = target
        mujoco.mj_step(model, data, 4)
    return np.array(rows)


@pytest.fixture
def problem(tmp_path):
    real = mujoco.MjModel.from_xml_string(REAL)
    write_logs(tmp_path / "logs", [played(real, seed) for seed in range(3)], ["time", "angle", "target"])
    (tmp_path / "robot.xml").write_text(GIVEN)
    (tmp_path / "problem.toml").write_text(PROBLEM)
    return tmp_path / "problem.toml"


def test_the_written_model_moves_as_the_robot_does(problem, capsys):
    out = problem.parent / "out"
    assert main(["calibrate", str(problem), "--out", str(out), "--json", "--set", *QUICK]) == 0
    result = json.loads(capsys.readouterr().out)
    errors = result["position_rmse"]
    assert max(errors["exported"], errors["grounded"]) < errors["simulator"] / 5
    assert (result["window_seconds"], result["held_out_transitions"], result["warnings"]) == (0.6, 90, [])
    assert result["delay_seconds"] == pytest.approx(0.04, abs=0.01)

    models = map(mujoco.MjModel.from_xml_string, (REAL, GIVEN, (out / "robot.xml").read_text()))
    real, given, written = (played(model, seed=9)[:, 1] for model in models)
    assert np.std(written - real) < np.std(given - real) / 5

    stored = json.loads((out / "parameters.json").read_text())
    assert (stored["format_version"], stored["parameters"]) == (1, result["parameters"])
    (damping,) = (row for row in stored["parameters"] if row["name"] == f"damping of {MARKED}")
    assert damping["in_file"] == 0.1 < damping["interval"][0] <= damping["value"] <= damping["interval"][1]

    page = (out / "report.html").read_text(encoding="utf-8")
    assert "<b>" not in page and f"damping of {MARKED}" in html.unescape(page)
    assert f"Position error: {errors['exported']:.3g}" in page and re.search('<img src="data:image/svg', page)


def test_a_folder_in_use_is_left_as_it_is(problem):
    with pytest.raises(InputError, match="already exists"):
        safeshift.calibrate(problem, out=problem.parent)
    assert (problem.parent / "robot.xml").read_text() == GIVEN


def test_a_simulator_that_is_no_model_file_is_refused(tmp_path):
    stepped = safeshift.define_problem(lambda state, action: state, state_size=1, action_low=-1, action_high=1)
    for refused in (stepped, "toy"):
        with pytest.raises(InputError, match="calibrate needs an MJCF model"):
            safeshift.calibrate(refused, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_other_commands_ask_for_a_task(problem):
    defined = safeshift.define_problem(problem.parent / "robot.xml", control_period=0.02)
    for lacking in (problem, defined):
        for command in (safeshift.check, lambda each: safeshift.describe_data(problem.parent / "logs", problem=each)):
            with pytest.raises(InputError, match="has no task, which every command but `calibrate` needs"):
                command(lacking)
