"""MJCF's rarer features are simulated, viewed and calibrated rightly, or refused. MuJoCo itself is the reference."""

import mujoco
import numpy as np
import pytest
from probes import fitted, make_task, row_of
from robots import arm, record, write_problem

import safeshift
from safeshift.core.delay import as_sent
from safeshift.core.errors import InputError
from safeshift.core.rollout import run_episodes
from safeshift.identify.candidates import Candidates
from safeshift.models.accuracy import drift
from safeshift.runs.machine import computing_on
from safeshift.sims.actuators import POWERS, strength
from safeshift.sims.layouts import repeating_angles, servo_anchors
from safeshift.sims.mjcf_file import read_mjcf, solver_notes
from safeshift.sims.mujoco import MujocoSimulator
from safeshift.sims.parameters import Parameter, changed

WINCH = """<mujoco><default><geom contype="0"/></default><worldbody><site name="fairlead" pos="0.5 0 0"/>
<body name="drum"><joint name="j" axis="0 1 0" {joint}/><site name="anchor" pos="0 0 0.1"/>
<geom name="drum" type="cylinder" size="0.1 0.05" zaxis="0 1 0" mass="4"/></body>
<body name="wheel" pos="0 1 0"><joint name="other"/><geom size="0.1"/></body></worldbody>
{rest}<actuator><{actuator} name="a" joint="j" ctrlrange="0 2"/></actuator></mujoco>"""
DC = 'dcmotor resistance="2" motorconst="0.3"'
TENDON = """<tendon><spatial stiffness="5"><site site="anchor"/>{}<site site="fairlead"/></spatial></tendon>"""
PLUGIN = """<extension><plugin plugin="mujoco.pid"><instance name="pid"><config key="kp" value="2"/></instance></plugin>
</extension>"""
ON_PLUGIN = {"actuator": 'plugin plugin="mujoco.pid" instance="pid"', "rest": PLUGIN}


def winch(actuator="motor", joint="", rest=""):
    return MujocoSimulator(WINCH.format(actuator=actuator, joint=joint, rest=rest), 5)


def logs_of(real, spread=0.3):
    rng, size = np.random.default_rng(0), real.actions.size
    starts = rng.normal(0, spread, (10, real.state_size))
    return run_episodes(make_task(horizon=10), real, lambda s: rng.uniform(0, 2, (len(s), size)), starts)


def torque(model):
    data = mujoco.MjData(model)
    data.qpos, data.qvel, data.act, data.ctrl = 0.2, 0.4, 0.5, 1.5
    mujoco.mj_forward(model, data)
    return data.qfrc_actuator[0]


COUNTING = {
    "spool": {"rest": TENDON.format('<geom geom="drum" turns="5"/>')},
    "cubic spring": {"joint": 'stiffness="0 0 0.001"'},
    "stop": {"joint": 'range="-900 900"'},
    "coupling": {"rest": '<equality><joint joint1="j" polycoef="0 0 0 0 0"/></equality>'},
    "saturated servo": {"actuator": 'position kp="900" forcerange="0 0.1"'},
    "gain that grows": {"actuator": 'general gaintype="affine" gainprm="1 0.1 0"'},
    "muscle": {"actuator": 'muscle lengthrange="-1 1"'},
    "dc servo": {"actuator": f'{DC} input="pos" controller="3 0 0 0 0 6"'},
    "integral alone": {"actuator": 'pid input="pos" kp="0" ki="3"'},
    "geared cogging": {"actuator": f'{DC} cogging="0.1 6 0" gear="1.1"'},
    "plugin servo": ON_PLUGIN,
}
REPEATING = {
    "motor": {},
    "crank": {"rest": TENDON.format("")},
    "weld": {"rest": '<equality><weld body1="drum"/></equality>'},
    "velocity servo": {"actuator": "velocity"},
    "dc motor": {"actuator": f'{DC} cogging="0.1 6 0" inductance="0.01"'},
}


@pytest.mark.parametrize("name", [*COUNTING, *REPEATING])
def test_an_angle_repeats_only_if_the_motion_does(name):
    model = winch(**(COUNTING | REPEATING)[name]).model

    def speed_after(turns):
        data = mujoco.MjData(model)
        data.qpos[0], data.ctrl[0] = 0.3 + 2 * np.pi * turns, 1
        mujoco.mj_step(model, data, 10)
        return data.qvel[0]

    assert (speed_after(0) == pytest.approx(speed_after(3))) == (name in REPEATING)
    assert repeating_angles(model) == ([0, 1] if name in REPEATING else [1])


@pytest.mark.parametrize(("spring", "told"), [("0", False), ("0.01", True)])
def test_the_user_is_told_of_logs_that_wrap_an_angle_whose_turns_count(spring, told, tmp_path):
    def sprung(text):
        return text.replace('<joint name="shoulder"', f'<joint name="shoulder" stiffness="{spring}"')

    logs = record(MujocoSimulator(sprung(arm().mjcf), 2), start=np.tile([2.5, 0, 5, 0], (12, 1)))
    logs[..., 1] = (logs[..., 1] + np.pi) % (2 * np.pi) - np.pi
    problem = write_problem(tmp_path, logs=logs)
    (tmp_path / "arm.xml").write_text(sprung(arm().mjcf))
    assert ("The logs wrap shoulder angle" in " ".join(safeshift.check(problem).decisions)) == told


@pytest.mark.parametrize(
    "actuator",
    [
        "motor",
        'position kp="3" kv="1"',
        'velocity kv="2"',
        'intvelocity kp="2" actrange="-1 1"',
        'damper kv="2"',
        'cylinder bias="1 2 3"',
        'muscle lengthrange="-1 1"',
        'muscle lengthrange="-1 1" force="30"',
        'pid input="pos" kp="3" kv="1" ki="2"',
        'pid input="vel" kp="0" kv="1"',
        'pid input="ff" kp="0"',
        DC,
        f'{DC} thermal="3 4 0 0.004 20 25"',
        f'{DC} input="pos" controller="3 2 1"',
        f'{DC} input="vel" controller="0 0 1"',
        f'{DC} input="ff"',
    ],
)
def test_gain_scales_the_force_of_every_type_of_actuator(actuator):
    given = winch(actuator)
    (gain,) = (part for part in parameters_of(given) if part.quantity == "gain")
    stronger = changed(given, {gain: np.log(1.7)}).model
    assert torque(stronger) / torque(given.model) == pytest.approx(1.7)
    assert strength(stronger) / strength(given.model) == pytest.approx([1.7])


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ({"actuator": 'muscle lengthrange="-1 1"'}, ["gain"]),
        ({"actuator": f'{DC} cogging="0.1 6 0.2"'}, ["gain", "motor constant"]),
        ({"actuator": f'{DC} input="pos" controller="3 0 1"'}, ["gain", "servo stiffness"]),
        (ON_PLUGIN, []),
    ],
)
def test_an_actuator_has_only_the_parameters_of_its_type(parts, expected):
    assert [
        part.quantity for part in parameters_of(winch(**parts)) if part.part == "a" and part.quantity in POWERS
    ] == expected


@pytest.mark.parametrize(
    "servo",
    ['position kp="{}" kv="1"', 'pid input="pos" kp="{}" kv="1" ki="2"', DC + ' input="pos" controller="{} 2 1"'],
)
def test_a_servos_stiffness_is_its_kp_alone(servo):
    stiffer = changed(winch(servo.format(3)), {Parameter("servo stiffness", "a", 0): np.log(2)})
    assert torque(stiffer.model) == pytest.approx(torque(winch(servo.format(6)).model))


@pytest.mark.parametrize("extras", ["", ' inductance="0.01"'])
@pytest.mark.parametrize(
    ("old", "new", "quantity", "factor"), [('"2"', '"4"', "gain", 0.5), ("0.3", "0.21", "motor constant", 0.7)]
)
def test_a_dc_motors_fault_is_found(old, new, quantity, factor, extras):
    given, real = (winch(motor + extras, 'stiffness="1" damping="0.02"') for motor in (DC, DC.replace(old, new)))
    fit = fitted(
        given,
        logs_of(real),
        total_mass=4,
        fixed=["inertia", "armature", "stiffness", "damping"],
    )
    assert row_of(fit, f"{quantity} of a").value == pytest.approx(factor, rel=0.05)


def parameters_of(simulator):
    return Candidates.of(simulator, logs_of(simulator), {}, ()).parameters


@pytest.mark.parametrize(
    ("actuator", "anchor"),
    [('pid input="pos" kp="3" ki="5"', 2), (f'{DC} input="pos" controller="3"', 2), ('pid input="vel"', 0), (DC, 0)],
)
def test_a_servo_with_a_controller_of_its_own_has_an_anchor(actuator, anchor):
    assert servo_anchors(winch(f'{actuator} gear="2"').model).tolist() == [[anchor], [0]]


def test_every_part_of_a_large_robot_is_fitted_at_once():
    def arms(shift):
        bodies = "".join(
            f'<body pos="{i} 0 0"><joint name="j{i}" axis="0 1 0"/>'
            f'<geom size="0.05" pos="{shift} 0 -0.2" contype="0"/></body>'
            for i in range(16)
        )
        motors = "".join(f'<motor joint="j{i}" gear="0.1"/>' for i in range(16))
        return MujocoSimulator(f"<mujoco><worldbody>{bodies}</worldbody><actuator>{motors}</actuator></mujoco>", 1)

    given, logs = arms(0.01), logs_of(arms(0.04))
    with computing_on():  # as in a run: on several BLAS threads, small solves are far slower
        fit = fitted(given, logs, steps=20, rounds=2)
    assert len(fit.changes) > 200
    assert drift(fit.simulator, as_sent(fit.simulator, logs)) < 0.1 * drift(given, logs)


def leg(options, flags=""):
    """Every joint rubs, so the solver always has work."""
    link = '<body pos="0 0 -0.3"><joint name="j{}" axis="0 1 0" frictionloss="0.3"/><geom size="0.05" pos="0 0 -0.3"/>'
    return f"""<mujoco><option timestep="0.004" {options}>{flags}</option>
    <worldbody>{"".join(map(link.format, range(3)))}{"</body>" * 3}</worldbody>
    <actuator><motor joint="j0" gear="2" ctrlrange="-1 1"/></actuator></mujoco>"""


def gap_to_mujoco(simulator, text):
    """The most by which an episode differs from MuJoCo's unbroken stepping of the model `text`."""
    model = mujoco.MjModel.from_xml_string(text)
    data, gaps = mujoco.MjData(model), []
    state = np.r_[data.qpos, data.qvel][None]
    for push in np.sin(np.arange(200) / 50):
        data.ctrl = push
        mujoco.mj_step(model, data, simulator.substeps)
        state = simulator.step(state, np.array([[push]])).next_state
        gaps.append(np.abs(state - np.r_[data.qpos, data.qvel]).max())
    return max(gaps)


def read_model(text, folder):
    (folder / "robot.xml").write_text(text)
    return read_mjcf(folder / "robot.xml")


@pytest.mark.parametrize("cap", ['iterations="1"', 'iterations="2" ls_iterations="2" solver="CG"'])
def test_a_solver_that_leans_on_its_warm_start_is_run_to_the_end(cap, tmp_path):
    simulator, cold = read_model(leg(cap), tmp_path), MujocoSimulator(leg(cap), 1)
    assert gap_to_mujoco(simulator, leg("")) < 1e-3 < 1e-2 < gap_to_mujoco(cold, leg(""))
    assert gap_to_mujoco(simulator, leg(cap)) < gap_to_mujoco(cold, leg(cap)) / 2
    assert cap.split("=")[0] in solver_notes(simulator)[0]


@pytest.mark.parametrize("text", [leg(""), leg('iterations="1"', '<flag warmstart="disable"/>')], ids=["full", "cold"])
def test_a_solver_that_needs_no_warm_start_is_left_alone(text, tmp_path):
    simulator = read_model(text, tmp_path)
    assert (simulator.overrides, solver_notes(simulator)) == ({}, [])
    assert gap_to_mujoco(simulator, text) < 1e-3


def test_the_user_is_told_of_a_changed_solver(tmp_path):
    problem, model = write_problem(tmp_path), tmp_path / "arm.xml"
    model.write_text(model.read_text().replace("<option", '<option iterations="1"'))
    assert "default solver iterations" in " ".join(safeshift.check(problem).decisions)


@pytest.mark.parametrize(("flag", "ipc"), [("disable", "true"), ("enable", "false"), ("disable", "false")])
def test_ipc_contact_is_refused_and_a_plain_flex_moves(flag, ipc, tmp_path):
    text = winch(
        rest=f"""<option integrator="discrete"><flag ipc="{flag}"/></option><worldbody>
        <flexcomp name="cloth" count="2 2 1" spacing="0.1 0.1 0.1" pos="2 0 0" dim="2" radius="0.001">
        <contact ipc="{ipc}"/><edge equality="true"/></flexcomp></worldbody>"""
    ).mjcf
    if (flag, ipc) == ("disable", "false"):
        assert gap_to_mujoco(read_model(text, tmp_path), text) < 1e-6
    else:
        with pytest.raises(InputError, match=r"robot\.xml .*remove `ipc`"):
            read_model(text, tmp_path)


def test_a_spool_winds_as_in_mujoco_through_several_turns():
    spool = winch('motor gear="20"', **COUNTING["spool"])
    assert gap_to_mujoco(spool, spool.mjcf) < 1e-6
