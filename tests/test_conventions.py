"""Logs in another convention than the model's are named and mended, and a wrong model is not taken for one."""

import json
import re
import tomllib
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest
from probes import TINY
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation

import safeshift
from safeshift.api.problems import Source
from safeshift.core.errors import InputError
from safeshift.core.layout import numbered
from safeshift.core.rollout import Rollout
from safeshift.core.seeds import generator
from safeshift.core.signals import with_noise
from safeshift.data.logs import LogFormat
from safeshift.data.recordings import Reader
from safeshift.problems.conventions.reading import ConventionError, LogReader
from safeshift.problems.rows import Rows
from safeshift.sims.layouts import layout_of
from safeshift.sims.mujoco import MujocoSimulator
from safeshift.tasks.catalogue import BENCHMARKS
from safeshift.tasks.quadruped.trot import Trot

PERIOD, HOME = 0.02, np.array([0.8, -1.5])
LINK = """<body pos="0 0 -0.25"><joint name="{}" axis="0 1 0" range="-160 160" damping="0.1" armature="0.01"
frictionloss="{friction}"/><geom type="capsule" fromto="0 0 0 0 0 -0.25" size="0.02" mass="{mass}" contype="0"/>"""
HULL = """<mujoco><option timestep="0.005"/><worldbody><body gravcomp="1"><joint type="free" damping="0.05"/>
<geom type="box" size="0.3 0.2 0.1" mass="2"/><site name="imu"/></body></worldbody>
<actuator><motor site="imu" gear="1 0 0 0 0.05 0" ctrlrange="-9 9"/><motor site="imu" gear="0 1 0 0.05 0 0.03"
ctrlrange="-9 9"/></actuator><sensor><gyro name="gyro" site="imu"/>
<framequat name="attitude" objtype="site" objname="imu"/></sensor></mujoco>"""


def arm(kp=None, mass=0.5, gravity=9.81, friction=0):
    drive = '<motor ctrlrange="-6 6"' if kp is None else f'<position kp="{kp}" kv="{kp / 20}" ctrlrange="-2.5 2.5"'
    links = "".join(LINK.format(name, mass=mass, friction=friction) for name in "ab")
    return MujocoSimulator(
        f"""<mujoco><option timestep="0.005" integrator="implicitfast" gravity="0 0 {-gravity}"/>
        <worldbody>{links}</body></body></worldbody><actuator>{drive} joint="a"/>{drive} joint="b"/></actuator>
        </mujoco>""",
        4,
    )


MOTORS, SERVOS, FLOATING = arm(), arm(20), MujocoSimulator(HULL, 4)


def rows_of(simulator, *signals):
    layout = layout_of(simulator)
    sizes = {name: len(simulator.sources[name].entries) for name in signals}
    return Rows(simulator, layout, sizes or layout.groups, {})


def recorded(real, size, centre=0.0, delay=0, noise=0.0, shared=0.0):
    """States and actions, (episodes, rows, entries). A `shared` part of the actions is the same for both joints."""
    rng, states, actions = np.random.default_rng(0), [], []
    draws = rng.normal(size=(81, 6, 3))
    wander = lfilter([0.44], [1, -0.9], (1 - shared) * draws[..., :2] + shared * draws[..., 2:], axis=0)
    state = np.zeros((6, real.state_size))
    if real is FLOATING:
        state[:, 3:7] = Rotation.random(6, rng=rng).as_quat(scalar_first=True)
    else:
        state[:, :2] = centre
    for step in range(81):
        states.append(
            state + noise * rng.normal(size=state.shape) * np.repeat([0.02, 1], [real.model.nq, real.model.nv])
        )
        actions.append((centre + size * wander[step]).clip(real.actions.low, real.actions.high))
        state = real.step(state, actions[max(step - delay, 0)]).next_state
    return np.stack(states, axis=1), np.stack(actions, axis=1)


def table_of(rows, state, action):
    flat, sent = state.reshape(-1, state.shape[-1]), action.reshape(-1, action.shape[-1])
    episode, step = np.indices(state.shape[:2]).reshape(2, -1)
    table = pl.DataFrame(np.c_[rows.of(flat, sent), sent], LogFormat().names(rows.layout))
    return table.with_columns(episode=episode, time=step * rows.layout.period)


@cache
def trot():
    quadruped = BENCHMARKS["quadruped"]
    task, system, rng = quadruped.task(), quadruped.real_system(), generator("logs", 0)
    rollout, pilot, steps = Rollout(task, system, rng), Trot(rng), []
    now = rollout.begin(task.start(rng, 4))
    for _ in range(120):
        readings = with_noise(system.read(quadruped.reads, now.state, np.zeros((4, 12))), task.noise, rng)
        action = pilot.act({**readings, "velocity": now.commands}).clip(system.actions.low, system.actions.high)
        steps.append((now.state, action))
        now = rollout.advance(now, action).following
    return tuple(np.stack(each, axis=1) for each in zip(*steps, strict=True))


@cache
def robot(name):
    """Its rows, and its logs as they should be."""
    if name.startswith("legs"):
        onboard = ("joint_pos", "joint_vel", "gyro", "orientation")
        rows = rows_of(BENCHMARKS["quadruped"].simulator({"density": 1.3}), *onboard)
        return rows, table_of(rows, *trot())
    model, signals, logs = {
        "motors": (arm(mass=0.7), (), (MOTORS, 0.6, 0, 1, 0.01)),
        "servos": (SERVOS, (), (SERVOS, 0.2, HOME)),
        "encoders": (SERVOS, ("joint_pos",), (SERVOS, 0.2, HOME)),
        "efforts": (SERVOS, ("qpos", "qvel", "actuator_force"), (SERVOS, 0.2, HOME)),
        "hull": (FLOATING, (), (FLOATING, 2)),
        "imu": (FLOATING, ("gyro", "attitude"), (FLOATING, 2)),
    }[name]
    return (rows := rows_of(model, *signals)), table_of(rows, *recorded(*logs))


def read(folder, rows, table, **keys):
    table.write_parquet(folder / "log.parquet")
    return LogReader([folder / "log.parquet"], rows, None).read(LogFormat(**keys))


def offered(error):
    """The keys that mend the logs, and those that keep them as they are."""
    return [tomllib.loads(block)["logs"] for block in re.findall(r"(?:\n    .*)+", str(error))]


def swapped(these, those):
    return lambda table: table.rename(dict(zip([*these, *those], [*those, *these], strict=True)))


def flipped(*names):
    return lambda table: table.with_columns(-pl.col(*names))


def rotated(vector, attitude, inverse):
    def change(table):
        turn = Rotation.from_quat(table[attitude].to_numpy(), scalar_first=True)
        return table.with_columns(pl.DataFrame(turn.apply(table[vector].to_numpy(writable=True), inverse), vector))

    return change


def raw(home, scale):
    return lambda table: table.with_columns((pl.col(f"action_{x}") - at) / scale for x, at in enumerate(home))


def leg(number, *groups):
    return [f"{group}_{3 * number + joint}" for group in groups for joint in range(3)]


QUATERNION, QVEL, DRIVE = list(numbered("qpos", 7)[3:]), list(numbered("qvel", 6)), ("joint_pos", "joint_vel", "action")
IN_BODY_FRAME = rotated(QVEL[:3], QUATERNION, True)
FAULTS = {
    "swapped velocities": ("motors", swapped(["qvel_0"], ["qvel_1"]), "'qvel_0', 'qvel_1' in the order"),
    "swapped positions": ("motors", swapped(["qpos_0"], ["qpos_1"]), "'qpos_0', 'qpos_1' in the order"),
    "swapped torques": ("motors", swapped(["action_0"], ["action_1"]), "'action_0', 'action_1' in the order"),
    "flipped velocity": ("servos", flipped("qvel_1"), "sign of 'qvel_1'"),
    "flipped position": ("servos", flipped("qpos_0"), "sign of 'qpos_0'"),
    "flipped torque": ("motors", flipped("action_1"), "sign of 'action_1'"),
    "flipped effort": ("efforts", flipped("actuator_force_0"), "sign of 'actuator_force_0'"),
    "flipped gyro": ("imu", flipped("gyro_1"), "sign of 'gyro_1'"),
    "w last": ("imu", lambda x: x.rename({f"attitude_{k}": f"attitude_{(k - 1) % 4}" for k in range(4)}), "order"),
    "linear velocity": ("hull", IN_BODY_FRAME, "linear velocity in 'qvel_0'.*in the body's frame"),
    "angular velocity": ("hull", rotated(QVEL[3:], QUATERNION, False), "angular velocity.*in the world's frame"),
    "gyro": ("imu", rotated(list(numbered("gyro", 3)), list(numbered("attitude", 4)), False), "in the world's frame"),
    "raw actions": ("servos", raw(HOME, 0.5), "raw output"),
    "raw actions out of range": ("servos", raw(HOME, 0.1), "raw output"),
    "raw actions without velocities": ("encoders", raw(HOME, 0.25), "raw output"),
    "raw actions with efforts": ("efforts", raw(HOME, 0.25), "raw output"),
    "two faults": ("servos", lambda x: flipped("qvel_0")(raw(HOME, 0.25)(x)), "sign of 'qvel_0'.*raw output"),
    "legs' actions": ("legs", swapped(leg(0, "action"), leg(1, "action")), "'action_5' in the order 'action_3'"),
    "whole legs": ("legs", swapped(leg(0, *DRIVE), leg(1, *DRIVE)), "fit the model far better"),
    "legs' raw actions": ("legs", raw([0, 0.95, -1.6] * 4, 0.25), "raw output"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_and_its_lines_restore_the_logs(fault, tmp_path):
    name, change, message = FAULTS[fault]
    rows, table = robot(name)
    with pytest.raises(ConventionError, match=rf"log\.parquet: .*{message}") as caught:
        read(tmp_path, rows, change(table))
    mended = read(tmp_path, rows, change(table), **offered(caught.value)[0])
    assert not mended.warnings
    right = table.filter(pl.col("time") < pl.col("time").max())[LogFormat().names(rows.layout)].to_numpy()
    found = np.c_[mended.stretches.steps.state, mended.stretches.steps.action]
    for at in rows.layout.quaternions:  # the reader chooses their signs
        found[:, at : at + 4] *= np.sign(found[:, at] * right[:, at])[:, None]
    np.testing.assert_allclose(found, right, atol=0.01 if "raw" in message else 1e-9)


@pytest.mark.parametrize("fault", ["swapped torques", "linear velocity", "angular velocity", "raw actions"])
def test_a_stated_convention_is_followed_with_a_warning(fault, tmp_path):
    name, change, message = FAULTS[fault]
    rows, table = robot(name)
    with pytest.raises(ConventionError) as caught:
        read(tmp_path, rows, change(table))
    kept = read(tmp_path, rows, change(table), **offered(caught.value)[1])
    assert re.search(f"{message}.*says otherwise", kept.warnings[0]) and kept.warnings[0] in kept.notes
    assert kept.stretches.steps.action[0].tolist() == list(change(table)["action_0", "action_1"].row(0))


def test_where_either_of_two_mends_would_do_both_are_named(tmp_path):
    rows, table = robot("motors")  # with both joints flipped it would be its own mirror image
    with pytest.raises(ConventionError, match=r"fit the model far better.*flipped. They hardly tell") as caught:
        read(tmp_path, rows, flipped("qpos_1", "qvel_1", "action_1")(table))
    assert "'qpos_0'" in str(caught.value) and "'qpos_1'" in str(caught.value)


def test_a_scale_without_its_offset_is_still_named(tmp_path):
    rows, table = robot("servos")
    with pytest.raises(ConventionError) as caught:
        read(tmp_path, rows, raw(HOME, 0.25)(table), action_scale=0.25)
    assert offered(caught.value)[0]["action_offset"] == pytest.approx(HOME, abs=0.01)


@pytest.mark.parametrize("name", ["motors", "servos", "encoders", "efforts", "hull", "imu", "legs"])
def test_sound_logs_draw_no_remark(name, tmp_path):
    assert read(tmp_path, *robot(name)).notes == []


REAL_ARMS = {
    "double gravity and soft servos": (arm(20 / 3, gravity=19.6), {}),
    "heavy and sagging": (arm(20 / 3, mass=1.5), {}),
    "stiff and light": (arm(60, mass=0.17), {}),
    "very stiff": (arm(2000), {}),
    "sticking": (arm(20, friction=2), {}),
    "late servos": (SERVOS, {"delay": 12}),
    "noisy servos": (SERVOS, {"noise": 0.5}),
    "joints that move alike": (SERVOS, {"shared": 0.98, "noise": 0.05}),
    "late motors": (MOTORS, {"delay": 12}),
    "heavy motors with friction": (arm(mass=1.5, friction=0.3), {"noise": 0.1}),
    "light motors that move alike": (arm(mass=0.17), {"shared": 1, "delay": 3}),
}


@pytest.mark.parametrize("gap", REAL_ARMS)
def test_a_wrong_model_is_no_convention(gap, tmp_path):
    real, faults = REAL_ARMS[gap]
    model, size, centre = (MOTORS, 0.6, 0.0) if "motors" in gap else (SERVOS, 0.2, HOME)
    rows = rows_of(model)
    assert not read(tmp_path, rows, table_of(rows, *recorded(real, size, centre, **faults))).warnings


@pytest.mark.parametrize("rate", [5, 6, 7])
def test_one_tone_near_a_misplaced_resonance_is_no_flipped_sign(rate, tmp_path):
    real, rows, states = arm(gravity=19.6, friction=0.05), rows_of(MOTORS), [np.zeros((1, 4))]
    actions = 0.2 * np.sin(rate * PERIOD * np.arange(400)[:, None] + [0, np.pi])
    for action in actions[:-1]:
        states.append(real.step(states[-1], action[None]).next_state)
    assert not read(tmp_path, rows, table_of(rows, np.stack(states, axis=1), actions[None])).warnings


def test_a_robot_that_stands_still_shows_nothing(tmp_path):
    rows, table = robot("efforts")
    assert not read(tmp_path, rows, table.with_columns(pl.exclude("episode", "time").mean())).warnings


def test_an_encoders_zero_is_no_offset_of_the_actions(tmp_path):
    rows, table = robot("servos")
    assert not read(tmp_path, rows, table.with_columns(pl.col("qpos_0", "qpos_1") + 0.2)).warnings


def test_a_filtered_velocity_is_only_a_warning(tmp_path):
    rows, (state, action) = rows_of(MOTORS), recorded(MOTORS, 0.6)
    # Each row keeps two thirds of the last, so a slow signal trails by two periods.
    state[..., 3] = lfilter([1 / 3], [1, -2 / 3], state[..., 3], axis=1)
    (warning,) = read(tmp_path, rows, table_of(rows, state, action)).warnings
    assert float(re.search(r"in 'qvel_1' trail their positions by about (\d+) ms", warning)[1]) == pytest.approx(
        40, abs=5
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"action_scale": [1.0, 2.0, 3.0]}, "logs.action_scale has 3 entries, but there are 2"),
        ({"linear_velocity_frame": "body"}, "logs.linear_velocity_frame has no use"),
        ({"confirmed": ["knee"]}, "logs.confirmed names 'knee'"),
    ],
)
def test_a_bad_key_is_named(keys, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, *robot("servos"), **keys)


def test_a_bad_cell_is_named_through_a_conversion(tmp_path):
    rows, table = robot("hull")
    table = table.with_columns(qvel_2=pl.when(pl.col("time") > 1).then(np.nan).otherwise("qvel_2"))
    with pytest.raises(InputError, match="column 'qvel_2'"):
        read(tmp_path, rows, table, linear_velocity_frame="body")


def test_trials_are_read_in_the_stated_frame_and_refused_in_another(tmp_path):
    (rows, table), file = robot("hull"), tmp_path / "trials.parquet"
    IN_BODY_FRAME(table).write_parquet(file)
    reader = Reader(rows.layout, FLOATING.actions, FLOATING, LogFormat(), None, None, 80)
    with pytest.raises(InputError, match='linear_velocity_frame = "body"'):
        reader.read([file])
    trials, _ = replace(reader, form=LogFormat(linear_velocity_frame="body")).read([file])
    np.testing.assert_allclose(trials[0].state[:, 7:], table[:80, QVEL].to_numpy(), atol=1e-9)


def test_raw_actions_from_the_logs_to_the_export_and_the_trials(tmp_path):
    rows, table = robot("servos")
    (tmp_path / "arm.xml").write_text(SERVOS.mjcf)
    raw(HOME, 0.25)(table).write_csv(logs := tmp_path / "logs.csv")

    def problem(**keys):
        rules = {"reward": lambda s, a, n: n[:, 0], "cost": lambda s, a, n: 0 * n[:, 0], "horizon": 80, "budget": 1}
        return safeshift.define_problem(tmp_path / "arm.xml", control_period=PERIOD, logs=logs, **rules, **keys)

    with pytest.raises(InputError, match="raw output"):
        safeshift.train(problem(), out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
    _, checked = Source.of(problem()).assembled_as_meant([logs], "check")
    stated = problem(**offered(checked.warnings[0])[0])
    run = safeshift.train(stated, out=tmp_path / "run", method="cloned", settings=TINY["cloned"])
    conventions = json.loads(safeshift.export(run, out=tmp_path / "deploy").file.with_suffix(".json").read_text())[
        "conventions"
    ]
    assert conventions["logs"]["action_offset"] == pytest.approx(HOME, abs=0.01)
    assert "no scale or offset" in (note := conventions["unlike_the_logs"][0]) and note in run.decisions

    states, actions = [np.array([[*HOME, 0, 0], [*HOME, 1, 0]])], []
    for _ in range(81):
        actions.append(run.controller.act(states[-1]))
        states.append(SERVOS.step(states[-1], actions[-1]).next_state)
    trials = table_of(rows, np.stack(states[:-1], axis=1), np.stack(actions, axis=1))
    raw(conventions["logs"]["action_offset"], *conventions["logs"]["action_scale"])(trials).write_csv(
        tmp_path / "a.csv"
    )
    trials.write_csv(tmp_path / "b.csv")
    assert "not this controller" not in str(safeshift.assess(run, logs=tmp_path / "a.csv", problem=stated))
    assert "not this controller" in str(safeshift.assess(run, logs=tmp_path / "b.csv", problem=stated))
