"""What a controller makes of its readings: kinematics, what it is blind to, its memory, and its sensors' noise."""

import mujoco
import numpy as np
import pytest
import turret

import safeshift
from safeshift.control.kinematics import chain_for
from safeshift.core.episodes import Episodes, Transitions
from safeshift.core.views import quaternion_product
from safeshift.models.sensor_noise import reading_noise
from safeshift.problems.assembly import assemble
from safeshift.runs.trials.dead_sensors import stuck_imus
from safeshift.runs.trials.sensors import Inspection

KINDS = ("framepos", "framelinvel", "framexaxis", "frameyaxis", "framezaxis")


def random_tree(rng, bodies=6):
    def numbers(count):
        return " ".join(map(str, rng.normal(size=count)))

    def pose():
        return f'pos="{numbers(3)}" quat="{numbers(4)}"'

    def body(index):
        joints = "".join(
            f'<joint type="{rng.choice(["hinge", "slide"])}" ref="{numbers(1)}" '
            f'axis="{numbers(3)}" pos="{numbers(3)}"/>'
            for _ in range(rng.integers(index == 0, 3))
        )
        parts = f'<geom name="{index}" size="0.1" {pose()}/><site name="{index}" {pose()}/>'
        children = "".join(body(child) for child in range(1, bodies) if parents[child] == index)
        return f'<body name="{index}" {pose()}>{joints}{parts}{children}</body>'

    def frame(role):
        return f'{role}type="{rng.choice(["site", "geom", "body", "xbody"])}" {role}name="{rng.integers(bodies)}"'

    parents = [rng.integers(max(index, 1)) for index in range(bodies)]
    sensors = "".join(
        f"<{kind} {frame('obj')} {frame('ref') * relative}/>" for kind in KINDS * 3 for relative in (0, 1)
    )
    return mujoco.MjModel.from_xml_string(
        f'<mujoco><compiler angle="radian"/><worldbody>{body(0)}</worldbody><sensor>{sensors}</sensor></mujoco>'
    )


@pytest.mark.parametrize("seed", range(10))
def test_a_chain_gives_what_mujoco_does(seed):
    model = random_tree(rng := np.random.default_rng(seed))
    data, read = mujoco.MjData(model), rng.permutation(2 * model.nq)
    data.qpos, data.qvel = state = rng.normal(size=(2, model.nq))
    mujoco.mj_forward(model, data)
    chains = {sensor: chain_for(model, sensor, read) for sensor in range(model.nsensor)}
    assert all(chains[sensor] for sensor in np.flatnonzero(model.sensor_refid < 0))
    for sensor, chain in chains.items():
        if chain is not None:
            np.testing.assert_allclose(chain(state.ravel()[None, read])[0], data.sensor(sensor).data, atol=1e-9)
    assert chain_for(model, 0, read[read > 0]) is None


DRONE = """
<mujoco>
  <worldbody>
    <body pos="0 0 1">
      <freejoint/><geom size="0.1 0.2 0.05" type="box"/><site name="imu" quat="0.9 0.1 0.3 0.2"/>
    </body>
  </worldbody>
  <actuator><motor site="imu" gear="0 0 90 0.5 0.2 1" ctrlrange="0 2"/></actuator>
  <sensor>
    <framepos name="position" objtype="site" objname="imu"/><framequat name="attitude" objtype="site" objname="imu"/>
    <framelinvel name="travel" objtype="site" objname="imu"/><velocimeter name="speed" site="imu"/>
    <gyro name="gyro" site="imu"/>
  </sensor>
  <keyframe><key qpos="0 0 1 1 0 0 0"/></keyframe>
</mujoco>
"""


def drone(folder, reward, reads):
    (folder / "drone.xml").write_text(DRONE)
    limits = {"spin": {"function": lambda *, gyro: np.abs(gyro), "at_most": 5, "budget": 1}}
    definition = safeshift.define_problem(
        folder / "drone.xml", control_period=0.02, horizon=20, reward=reward, limits=limits, reads=reads
    )
    return assemble(definition, []).to_learn_from()


@pytest.mark.parametrize("reads", [["position", "attitude", "travel", "gyro"], ["qpos", "qvel"]], ids=" ".join)
@pytest.mark.parametrize(
    ("reward", "seen"),
    [
        (lambda *, speed, position: speed[:, 0] + position[:, 2], set()),
        (lambda *, travel: travel[:, 0], {"heading"}),
        (lambda *, position: -np.hypot(*position[:, :2].T), {"heading", "place"}),
    ],
    ids=["onward", "east", "home"],
)
def test_the_observation_depends_on_heading_and_place_only_where_the_task_does(reads, reward, seen, tmp_path):
    assembled, rng = drone(tmp_path, reward, reads), np.random.default_rng(0)
    observer, state = assembled.wired_task.observer, rng.normal(size=(5, 13))
    state[:, 3:7] /= np.linalg.norm(state[:, 3:7], axis=1, keepdims=True)
    changed = {name: state.copy() for name in ("heading", "place", "height", "tilt", "sign")}
    changed["heading"][:, 3:7] = quaternion_product(np.array([np.cos(0.5), 0, 0, np.sin(0.5)]), state[:, 3:7])
    changed["heading"][:, 7:9] = state[:, 7:9] @ [[np.cos(1), np.sin(1)], [-np.sin(1), np.cos(1)]]
    changed["tilt"][:, 3:7] = quaternion_product(np.array([0.6, 0.8, 0, 0]), state[:, 3:7])
    changed["place"][:, :2] += 30
    changed["height"][:, 2] += 1
    changed["sign"][:, 3:7] *= -1

    def observed(state):
        readings = assembled.simulator.read(reads, state, np.zeros((5, 1)))
        return observer.observe(readings, np.zeros((5, observer.memory_size)))

    felt = {name for name, other in changed.items() if not np.allclose(observed(other), observed(state))}
    assert felt - {"height"} == seen | {"tilt"}


@pytest.mark.parametrize(("frozen", "column"), [(slice(0), None), (slice(0, 4), 0), (slice(4, 7), 4)])
def test_an_attitude_and_its_gyro_show_each_other_to_be_frozen(frozen, column, tmp_path):
    assembled = drone(tmp_path, lambda *, gyro: gyro[:, 0], ["attitude", "gyro"])
    simulator, states, action = assembled.simulator, [assembled.task.start(None, 1)], np.ones((40, 1))
    for _ in range(40):
        states.append(simulator.step(states[-1], action[:1]).next_state)
    rows = np.hstack([*simulator.read(["attitude", "gyro"], np.vstack(states), np.ones((41, 1))).values()]).round(3)
    rows[20:, frozen] = rows[20, frozen]
    steps = Transitions(rows[:-1], action, rows[1:], *[None] * 5)
    inspection = Inspection(steps, np.array([40]), np.arange(40) > 0, np.ones(40), None)
    found = dict(stuck_imus(assembled.rows.instruments.layout({"attitude": 4, "gyro": 3}), inspection))
    assert list(found) == [column] * (column is not None)
    assert all(marks[30:].all() and not marks[:20].any() for marks in found.values())


def test_a_replay_gives_what_act_did_step_by_step(tmp_path_factory):
    controller, rng = safeshift.load(turret.copy_of_run(tmp_path_factory)), np.random.default_rng(0)
    readings = {name: rng.normal(0, 0.05, (20, 1)) + 25 * (name == "top_speed") for name in controller.inputs}
    follows, actions = ~np.isin(np.arange(20), [0, 2, 11]), []
    for row in range(20):
        if not follows[row]:
            controller.reset()
        actions.append(controller.act({name: values[row] for name, values in readings.items()}))
    seen = controller.observer.replayed(readings, np.array(actions), follows)
    np.testing.assert_allclose(controller.policy.answer(seen), actions, atol=1e-12)
    assert not np.allclose(seen, controller.observer.replayed(readings, np.array(actions), np.arange(20) > 0))


@pytest.mark.parametrize(("episodes", "steps", "slack"), [(20, 200, 0.25), (2, 24, 0.7)])
def test_a_known_noise_is_recovered_from_under_a_far_larger_motion(episodes, steps, slack):
    rng, noise = np.random.default_rng(0), np.array([0.002, 0.05, 0])
    phase = (0.03 * np.arange(steps) + rng.uniform(0, 6, (episodes, 1))).reshape(-1, 1)
    readings = np.c_[np.sin(phase), 3 * np.cos(phase), 0 * phase] + noise * rng.normal(size=(len(phase), 3))
    ends = np.arange(len(phase)) % steps == steps - 1
    # The controller answers the noise, which must not make that seem predictable.
    logs = Episodes(Transitions(readings, -readings[:, :1], readings, None, None, ends, ends, None))
    np.testing.assert_allclose(reading_noise(readings, logs), noise, rtol=slack)
