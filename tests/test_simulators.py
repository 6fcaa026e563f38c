import itertools

import gymnasium
import mujoco
import numpy as np
import pytest
from probes import make_task

from safeshift.core.errors import InputError
from safeshift.core.fleet import Fleet
from safeshift.core.rollout import run_episodes
from safeshift.runs import archive
from safeshift.sims import gaps
from safeshift.sims.mujoco import BATCH_ROWS, Drive, MujocoSimulator
from safeshift.tasks.catalogue import benchmark

ROBOTS = {"cheetah": "HalfCheetah-v5", "hopper": "Hopper-v5", "walker": "Walker2d-v5", "ant": "Ant-v5"}
ARM = """
<mujoco>
  <compiler {compiler}/>
  <option gravity="0 0 {gravity}"/>
  <worldbody>
    <geom type="plane" size="5 5 1" friction="{floor}"/>
    <body pos="0 0 0.12">
      <joint type="slide" axis="1 0 0"/> <joint type="slide" axis="0 0 1"/>
      {inertial}
      <geom size="0.1" density="{density}" friction="{foot}"/>
      <body pos="0.2 0 0">
        <joint name="elbow" axis="0 1 0"/>
        <geom type="capsule" fromto="0 0 0 0.3 0 0" size="0.04" density="{density}" friction="{foot}"/>
      </body>
    </body>
  </worldbody>
  <actuator><general joint="elbow" ctrlrange="-2 5" dyntype="filter" dynprm="0.05"/></actuator>
</mujoco>
"""


def arm(compiler="", gravity=-9.81, floor=1.0, foot=0.6, density=1000.0, inertial=""):
    return MujocoSimulator(ARM.format(**locals()), substeps=5)


def path(simulator, state, steps, seed=0):
    rng, states = np.random.default_rng(seed), [state]
    for _ in range(steps):
        action = simulator.actions.to_physical(state, rng.uniform(-1, 1, (len(state), simulator.actions.size)))
        states.append(simulator.step(states[-1], action).next_state)
    return np.array(states)


def starts(robot, count=2):
    return benchmark(robot).task().start(np.random.default_rng(0), count)


@pytest.mark.filterwarnings("ignore:.*settotalmass")
@pytest.mark.parametrize("robot", ROBOTS)
def test_steps_falls_and_starts_match_gymnasium(robot):
    task, system = benchmark(robot).build()
    env, rng = gymnasium.make(ROBOTS[robot]).unwrapped, np.random.default_rng(0)
    env.reset(seed=0)
    assert system.control_period == pytest.approx(env.dt)
    for _ in range(150):
        state, action = env.state_vector()[None], rng.uniform(-1, 1, (1, system.actions.size))
        terminated = env.step(action[0])[2]
        next_state = system.step(state, action).next_state
        # Not exact: Gymnasium's solver starts from its last solution.
        np.testing.assert_allclose(next_state[0], env.state_vector(), atol=2e-3)
        assert task.score(state, action, env.state_vector()[None]).terminated[0] == terminated
        if terminated:
            env.reset()
    theirs = np.array([(env.reset(), env.state_vector())[1] for _ in range(500)])
    np.testing.assert_allclose(starts(robot, 500).std(axis=0), theirs.std(axis=0), rtol=0.2)
    np.testing.assert_allclose(starts(robot, 500).mean(axis=0), theirs.mean(axis=0), atol=0.03)


@pytest.mark.parametrize(("robot", "gap"), list(itertools.product(ROBOTS, gaps.PARAMETER_GAPS)))
def test_every_level_differs_from_the_real_system_and_from_every_other(robot, gap):
    source = benchmark(robot)
    simulators = [source.real_system(), *(source.simulator({gap: level}) for level in (0.1, 0.5, 1.5, 2))]
    paths = [path(simulator, starts(robot), 40) for simulator in simulators]
    for first, second in itertools.combinations(paths, 2):
        assert np.abs(first - second).max() > 0.01
    np.testing.assert_array_equal(path(source.simulator({gap: 1}), starts(robot), 40), paths[0])


@pytest.mark.parametrize(("robot", "gap"), list(itertools.product(ROBOTS, gaps.STRUCTURAL_GAPS)))
def test_structural_gaps_change_the_simulator_and_survive_storage(robot, gap, tmp_path):
    source = benchmark(robot)
    real, same, some, more = (
        path(simulator, starts(robot), 250)
        for simulator in (source.real_system(), *(source.simulator({gap: level}) for level in (1, 1.5, 2)))
    )
    np.testing.assert_allclose(same, real, atol=1e-6)
    assert min(np.abs(real - more).max(), np.abs(some - more).max()) > 0.01
    (tmp_path / "stored").write_bytes(archive.encode(source.simulator({gap: 2})))
    np.testing.assert_array_equal(path(archive.read(tmp_path / "stored"), starts(robot), 250), more)


def test_drives_give_the_worked_controls():
    command = np.array([-1, -0.8, 0.25, 0.6])
    np.testing.assert_allclose(Drive(exponent=2)(command), [-1, -0.64, 0.0625, 0.36])
    np.testing.assert_allclose(Drive(dead_zone=0.6)(command), [-1, -0.5, 0, 0])


def test_a_force_acts_for_one_step_only():
    system, state = benchmark("hopper").real_system(), starts("hopper")[:1] + np.eye(12)[1]  # in the air
    action, weight = np.zeros((1, 3)), 9.81 * system.model.body_mass.sum()
    free = system.step(state, action).next_state
    held = system.step(state, action, weight * np.eye(6)[1:2]).next_state
    assert held[0, 7] - free[0, 7] == pytest.approx(9.81 * 0.008, rel=0.05)
    np.testing.assert_array_equal(system.step(state, action).next_state, free)


@pytest.mark.parametrize(("robot", "level"), list(itertools.product(ROBOTS, (0.1, 0.5, 1.5, 2))))
def test_friction_reaches_the_contacts(robot, level):
    def contact_friction(simulator):
        data = mujoco.MjData(simulator.model)
        data.qpos[2 if robot == "ant" else 1] -= 0.6
        mujoco.mj_forward(simulator.model, data)
        assert data.ncon
        return data.contact.friction[:, 0].copy()

    source = benchmark(robot)
    scaled = contact_friction(source.simulator({"friction": level}))
    np.testing.assert_allclose(scaled, level * contact_friction(source.real_system()))


def explicit(scale):
    return f'<inertial pos="0 0 0" mass="{3 * scale}" diaginertia="{0.1 * scale} {0.1 * scale} {0.1 * scale}"/>'


@pytest.mark.filterwarnings("ignore:.*settotalmass")
@pytest.mark.parametrize(
    ("gap", "before", "after"),
    [
        (gaps.gravity, {}, {"gravity": -19.62}),
        (gaps.friction, {}, {"floor": 2, "foot": 1.2}),
        (gaps.density, {}, {"density": 2000}),
        (gaps.density, {"compiler": 'settotalmass="7"'}, {"compiler": 'settotalmass="14"'}),
        (gaps.density, {"inertial": explicit(1)}, {"inertial": explicit(2), "density": 2000}),
    ],
)
def test_a_gap_equals_the_recompiled_model(gap, before, after):
    edited, recompiled = gap(arm(**before), 2), arm(**after)
    for name in ("body_mass", "body_inertia", "body_subtreemass", "body_invweight0", "dof_invweight0"):
        np.testing.assert_allclose(getattr(edited.model, name), getattr(recompiled.model, name))
    state = np.array([[0, 0, 0, 3.0, 0, 0, 0]])
    np.testing.assert_allclose(path(edited, state, 40), path(recompiled, state, 40), atol=1e-7)
    assert np.abs(path(edited, state, 40) - path(arm(**before), state, 40)).max() > 0.01


def test_gaps_combine_and_leave_the_real_system_alone():
    source = benchmark("cheetah")
    model = source.simulator({"gravity": 2, "density": 0.5}).model
    assert (model.opt.gravity[2], model.body_mass.sum()) == pytest.approx((-19.62, 7))
    real = source.real_system().model
    assert (real.opt.gravity[2], real.body_mass.sum()) == pytest.approx((-9.81, 14))


@pytest.mark.parametrize("robot", ROBOTS)
def test_a_state_in_contact_restores_bit_for_bit(robot):
    system = benchmark(robot).real_system()
    snapshot = path(system, starts(robot), 30)[-1]
    first = path(system, snapshot, 100, seed=1)
    path(system, starts(robot, 5), 17, seed=2)
    np.testing.assert_array_equal(path(system, snapshot, 100, seed=1), first)


def test_a_row_does_not_depend_on_its_batch():
    system = benchmark("cheetah").real_system()
    state = starts("cheetah", BATCH_ROWS + 3)
    action = np.random.default_rng(0).uniform(-1, 1, (len(state), 6))
    together = system.step(state, action).next_state
    for row in (0, BATCH_ROWS - 1, BATCH_ROWS + 2):
        np.testing.assert_array_equal(system.step(state[[row]], action[[row]]).next_state[0], together[row])


def test_actuator_state_is_part_of_the_state():
    simulator = arm()
    assert simulator.state_size == 7
    activation = simulator.step(np.zeros((1, 7)), np.array([[5.0]])).next_state[0, -1]
    assert activation == pytest.approx(5 * (1 - (1 - 0.002 / 0.05) ** 5))


@pytest.mark.parametrize("robot", ROBOTS)
@pytest.mark.parametrize("velocity", [1e7, 1e9, 1e12])
def test_divergence_is_flagged_and_never_a_reset(robot, velocity, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    system, state = benchmark(robot).real_system(), starts(robot, 3)
    action = np.zeros((3, system.actions.size))
    healthy = system.step(state, action)
    wild = state.copy()
    wild[1, system.model.nq :] = velocity
    next_state, diverged = system.step(wild, action)
    assert diverged.tolist() == [False, True, False]
    np.testing.assert_array_equal(next_state, [healthy.next_state[0], wild[1], healthy.next_state[2]])
    assert not system.step(state, action).diverged.any()
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr().out == ""


def test_a_nan_action_is_a_divergence():
    simulator = arm()
    assert simulator.step(np.zeros((2, 7)), np.array([[np.nan], [1]])).diverged.tolist() == [True, False]


def test_a_diverged_step_ends_its_episode_at_full_cost():
    unstable = gaps.gravity(arm(), 1e12)
    task = make_task(start=lambda rng, count: np.zeros((count, 7)), max_step_cost=2, ending_is_success=True)
    episodes = run_episodes(task, unstable, lambda state: np.zeros((len(state), 1)), np.zeros((2, 7)))
    assert episodes.lengths.tolist() == [1, 1]
    assert episodes.costs.tolist() == [2, 2]
    assert episodes.failed(ending_is_success=True).all()
    fleet = Fleet(task, unstable, 4, np.random.default_rng(0))
    for _ in range(3):
        fleet.commit(move := fleet.propose(np.zeros((4, 1))))
        step = move.step
        assert step.terminated.all()
        assert all(np.isfinite(field).all() for field in step if field is not None)
    assert fleet.recent().failed == 1


def test_the_toy_simulator_doubles_y():
    source = benchmark("toy")
    state, action = np.array([[1.0, 1.0]]), np.array([[0.5, -0.25]])
    assert source.real_system().step(state, action).next_state.tolist() == [[1.5, 0.75]]
    assert source.simulator(source.default_gaps).step(state, action).next_state.tolist() == [[1.5, 0.5]]


def test_unusable_models_are_named():
    with pytest.raises(InputError, match="cannot compile"):
        _ = MujocoSimulator("<mujoco><bogus/></mujoco>", 1).model
