"""What a model hides is carried: native delays, filters and plugins. Plain MuJoCo is the reference."""

import json
from dataclasses import replace

import mujoco
import numpy as np
import pytest
from probes import EXACT_AUTO
from robots import HEADER, PERIOD, PROBLEM, TASK, write_logs

import safeshift
from safeshift.api.problems import Source
from safeshift.core.delay import lag_weights_of
from safeshift.core.errors import InputError
from safeshift.core.hidden import at_start, visible
from safeshift.identify.replay import Measurements, with_estimated_states
from safeshift.models.accuracy import drift, leftover_noise
from safeshift.models.regression import Regression
from safeshift.models.residual import fit_judge
from safeshift.runs import archive
from safeshift.sims.mjcf_file import read_mjcf
from safeshift.sims.mujoco import MujocoSimulator

ARM = """<mujoco><option timestep="0.005"><flag warmstart="disable"/></option>{rest}
<worldbody><body><joint name="a" axis="0 1 0" damping="0.2" armature="0.02"/>
<geom type="capsule" fromto="0 0 0 0 0 -0.4" size="0.03" mass="{mass}" contype="0"/>
<body pos="0 0 -0.4"><joint name="b" axis="0 1 0" damping="0.2" armature="0.02"/>
<geom type="capsule" fromto="0 0 0 0 0 -0.3" size="0.03" mass="0.5" contype="0"/></body></body></worldbody>
<actuator><{actuator} joint="a" ctrlrange="-2 2"/><{other} joint="b" ctrlrange="-2 2"/></actuator>
<sensor><jointpos name="angle" joint="a" {sensor}/></sensor></mujoco>"""
PID = """<extension><plugin plugin="mujoco.pid"><instance name="pid"><config key="kp" value="4"/>
<config key="ki" value="2"/><config key="slewmax" value="3"/></instance></plugin></extension>"""
SERVO = 'position kp="4"'


def delayed(seconds):
    return f'{SERVO} delay="{seconds}" nsample="{round(seconds / 0.005) + 1}"'


def arm(actuator=SERVO, other=None, sensor="", rest="", mass=1.0):
    return ARM.format(actuator=actuator, other=other or actuator, sensor=sensor, rest=rest, mass=mass)


MODELS = {
    "actuator delay": arm(delayed(0.03)),
    "sensor delay": arm(sensor='delay="0.033" nsample="8" interp="linear"'),
    "sampling interval": arm(sensor='interval="0.045 -0.01" nsample="2"'),
    "filter": arm(f'{SERVO} timeconst="0.05"'),
    "pid plugin": arm('plugin plugin="mujoco.pid" instance="pid" actdim="2"', SERVO, rest=PID),
}


def plain_episode(text, start, act, steps=20):
    """Rows of a log, and the sensor's readings. The past is the first action and the first reading."""
    model = mujoco.MjModel.from_xml_string(text)
    data, rows, readings = mujoco.MjData(model), [], []
    data.qpos, data.qvel = start[:2], start[2:]
    if model.actuator_dyntype.all():
        data.act = start[:2]
    if samples := model.sensor_history[0, 0]:
        phase = data.history[model.sensor_historyadr[0]]
        mujoco.mj_initSensorHistory(model, data, 0, None, np.full((samples, 1), start[0]), phase)
    for step in range(steps + 1):
        data.ctrl = act({"qpos": data.qpos, "qvel": data.qvel})
        for index in np.flatnonzero(model.actuator_delay) if not step else ():
            past = np.full(model.actuator_history[index, 0], data.ctrl[index])
            mujoco.mj_initCtrlHistory(model, data, index, None, past)
        mujoco.mj_forward(model, data)
        rows.append(np.r_[step * PERIOD, data.qpos, data.qvel, data.ctrl])
        readings.append(data.sensordata[0])
        mujoco.mj_step(model, data, 4)
    return np.array(rows), np.array(readings)


def wandering(text, episodes=12):
    rng = np.random.default_rng(0)
    return [plain_episode(text, x, lambda _: rng.uniform(-1, 1, 2)) for x in rng.normal(0, 0.3, (episodes, 4))]


def problem_in(folder, text, real=None, task=TASK):
    """The logs hold qpos and qvel alone."""
    write_logs(folder / "logs", [rows for rows, _ in wandering(real or text)], HEADER)
    for name, content in {"arm.xml": text, "task.py": task, "problem.toml": PROBLEM}.items():
        (folder / name).write_text(content)
    return folder / "problem.toml"


def assembled(problem):
    source = Source.of(problem)
    return source.assembled(source.files(), "test").to_learn_from()


def gap_to_mujoco(text, forgetting=False):
    ((rows, readings),), simulator, gaps = wandering(text, 1), MujocoSimulator(text, 4), []
    act = rows[:1, 1:3] if simulator.model.actuator_dyntype.all() else np.zeros((1, simulator.model.na))
    state = at_start(simulator, np.c_[rows[:1, 1:5], act])
    for row, reading in zip(rows, readings, strict=True):
        own = simulator.read(["angle"], state, row[None, 5:])["angle"]
        gaps += [np.abs(state[0, :4] - row[1:5]).max(), abs(own.item() - reading)]
        state = simulator.step(state, row[None, 5:]).next_state
        if forgetting:
            state = at_start(simulator, state[:, visible(simulator)])
    return max(gaps)


@pytest.mark.parametrize("name", MODELS)
def test_steps_and_readings_are_those_of_plain_mujoco(name):
    assert gap_to_mujoco(MODELS[name]) < 1e-12


@pytest.mark.parametrize("name", [x for x in MODELS if x != "filter"])
def test_they_are_not_if_the_hidden_part_is_forgotten(name):
    assert gap_to_mujoco(MODELS[name], forgetting=True) > 1e-3


def test_an_episode_begins_with_its_first_action_on_the_way_and_its_first_reading():
    late, prompt = MujocoSimulator(arm(delayed(0.03), sensor='delay="0.03" nsample="7"'), 4), MujocoSimulator(arm(), 4)
    physics, action = np.array([[1.0, -0.5, 0, 0], [0.2, 0.7, 1, 1]]), np.array([[1.0, -0.5], [0.3, 0.6]])
    state = late.step(at_start(late, physics), action).next_state
    assert state[:, :4] == pytest.approx(prompt.step(physics, action).next_state, abs=1e-12)
    assert late.read(["angle"], state, action)["angle"] == pytest.approx(physics[:, :1])
    assert (prompt.state_size, prompt.hidden_size) == (4, 0)


def test_a_run_that_was_stored_without_the_hidden_part_opens_without_it(tmp_path):
    stored = archive.encode(MujocoSimulator(MODELS["sensor delay"], 4))
    field = json.dumps(', "carries_hidden": true')[1:-1].encode()
    for content, size in ((stored, 23), (stored.replace(field, b" " * len(field)), 4)):
        (tmp_path / "stored").write_bytes(content)
        assert archive.read(tmp_path / "stored").state_size == size


def test_a_history_that_a_shortened_timestep_outruns_is_refused(tmp_path):
    (tmp_path / "arm.xml").write_text(MODELS["actuator delay"])
    with pytest.raises(InputError, match="actuator '0' needs an nsample of 10"):
        read_mjcf(tmp_path / "arm.xml", 0.006)


@pytest.mark.parametrize("name", MODELS)
def test_a_replay_finds_what_the_logs_lack(name, tmp_path):
    task = "def reward(*, angle): return angle[:, 0]\ndef cost(state, action, next_state): return state[:, 2] > 9"
    own = assembled(problem_in(tmp_path, MODELS[name], task=task))
    logs, readings = own.problem.logs, [readings[1:] for _, readings in wandering(MODELS[name])]
    assert drift(own.simulator, logs) < 1e-9
    assert logs.steps.reward == pytest.approx(np.concatenate(readings))
    assert own.reads == ["qpos", "qvel"]
    assert own.rows.measures(own.task).limits.all()
    assert ("angle" in own.rows.measured) == (name not in ("sensor delay", "sampling interval"))


@pytest.mark.parametrize("value", ["next_state[:, 4]", "(next_state - state)[:, 4]"])
def test_a_limit_on_a_replayed_activation_is_not_measured(value, tmp_path):
    task = f"{TASK}\ndef cost(state, action, next_state): return {value} > 9"
    own = assembled(problem_in(tmp_path, MODELS["filter"], task=task))
    measured = own.rows.measures(own.task)
    assert (measured.limits.tolist(), measured.estimated.tolist()) == ([False], [True])


def test_corrections_noise_and_filters_leave_the_hidden_part_alone(tmp_path):
    problem = assembled(
        problem_in(tmp_path, arm(delayed(0.03), sensor='delay="0.01" nsample="3"', mass=2), arm())
    ).problem
    simulator, logs, view, rng = problem.simulator, problem.logs, problem.task.dynamics_view, np.random.default_rng(0)
    steps, noise = logs.steps, leftover_noise(simulator, logs)
    assert (view(steps.state).shape[1], view.change(steps.state, steps.next_state).shape[1]) == (4, 4)
    judge = fit_judge(simulator, logs, view, Regression(1, (8,), max_updates=250), 1.0, rng).disturbed(rng)
    changed = judge.step(steps.state, steps.action).next_state != simulator.step(steps.state, steps.action).next_state
    assert np.flatnonzero(changed.any(axis=0)).tolist() == np.flatnonzero(noise.process).tolist() == [0, 1, 2, 3]
    pulled = with_estimated_states(simulator, Measurements.of(simulator, {}), logs, 1.0).steps.next_state
    assert pulled == pytest.approx(steps.next_state)
    stale = replace(logs, steps=steps._replace(next_state=np.c_[steps.next_state[:, :4], 1 + steps.next_state[:, 4:]]))
    assert drift(simulator, stale) == drift(simulator, logs)


def test_a_delay_beyond_the_models_own_is_found(tmp_path):
    problem = problem_in(tmp_path, arm(delayed(0.03)), arm(delayed(0.05)))
    checkup = safeshift.check(problem, settings=EXACT_AUTO)
    assert checkup.delay_periods == 1
    assert checkup.velocity_rmse["grounded"] < 0.02 * checkup.velocity_rmse["constant"]


@pytest.mark.slow
def test_auto_trains_on_a_delayed_model_and_finds_no_further_delay(tmp_path):
    task = f"""{TASK}
def start(rng, count):
    return rng.normal(0, 0.3, (count, 4))

def terminated(state, action, next_state):
    assert state.shape[1] == next_state.shape[1] == 4
    return next_state[:, 0] > 9
"""
    real = MODELS["actuator delay"]
    problem = problem_in(tmp_path, arm(delayed(0.03), mass=1.5), real, task)
    run = safeshift.train(problem, out=tmp_path / "run", settings=EXACT_AUTO)
    decisions, forecast = run.record.evidence["decisions"], run.record.evidence["forecast"]
    assert "Calibrated (" in " ".join(decisions)
    assert lag_weights_of(run.extras["estimate"].simulator)[0] > 0.95
    assert forecast["drift"] < 0.005
    assert run.extras["episode"].shape == (20, 4)
    assert safeshift.evaluate(run, episodes=4).episodes == 4

    controller, trials = safeshift.load(tmp_path / "run"), []
    assert controller.inputs == {"qpos": 2, "qvel": 2}
    for start in np.random.default_rng(1).normal(0, 0.3, (4, 4)):
        controller.reset()
        trials.append(plain_episode(real, start, controller.act)[0])
    result = safeshift.assess(run, logs=str(write_logs(tmp_path / "trials", trials)))
    assert result.episodes == 4
    assert {entry.treatment for entry in result.account} == {"scored"}
