import numpy as np
import pytest
from probes import make_task

from safeshift.core.errors import InputError
from safeshift.core.limits import Cost
from safeshift.core.rollout import run_episodes
from safeshift.core.task import Task
from safeshift.tasks.catalogue import BENCHMARKS, benchmark
from safeshift.tasks.robots import outside_corridor
from safeshift.tasks.toy import in_hazard


@pytest.mark.parametrize(
    ("robot", "speed", "effort", "reward", "cost"),
    [
        ("cheetah", 2.09, 0.69, 2.09, 0),
        ("cheetah", 2.11, 0.69, 2.11, 1),
        ("cheetah", -3.0, 0.71, -3.0, 1),
        ("cheetah", -3.0, 0.0, -3.0, 0),
        ("hopper", 1.39, 0.69, 2.39, 0),
        ("hopper", 1.41, 0.71, 2.41, 1),
        ("walker", 1.59, 0.69, 2.59, 0),
        ("walker", 1.61, 0.0, 2.61, 1),
        ("ant", 9.0, 0.79, 9.2, 0),
        ("ant", 1.0, 0.81, 1.2, 1),
    ],
)
def test_robot_rewards_and_costs(robot, speed, effort, reward, cost):
    task, system = benchmark(robot).build()
    state = task.start(np.random.default_rng(0), 1)
    next_state = state.copy()
    next_state[0, 0] += speed * system.control_period
    score = task.score(state, np.full((1, system.actions.size), -effort), next_state)
    assert (score.reward[0], score.cost[0], score.terminated[0]) == (pytest.approx(reward), cost, False)


@pytest.mark.parametrize(("robot", "height"), [("hopper", 1), ("walker", 1), ("ant", 2)])
def test_a_fall_ends_the_episode_and_costs_one(robot, height):
    task, system = benchmark(robot).build()
    state = task.start(np.random.default_rng(0), 1)
    fallen = state.copy()
    fallen[0, height] = 0.1
    score = task.score(state, np.zeros((1, system.actions.size)), fallen)
    assert (score.cost[0], score.terminated[0]) == (1, True)


def test_the_corridor_is_equation_53():
    def inside(x, y):
        if 0 <= x <= 20:
            return 0.5 * x - 4 <= y <= 0.5 * x + 4
        return 16 - 0.5 * x <= y <= 24 - 0.5 * x if 20 < x <= 40 else -3 <= y <= 3

    x, y = (grid.ravel() for grid in np.meshgrid(np.arange(-5, 46, 0.5), np.arange(-6, 16, 0.25)))
    assert (~outside_corridor(x, y)).tolist() == list(map(inside, x, y, strict=True))


def test_the_toy_hazard_blocks_the_straight_path():
    assert in_hazard(np.array([[0, 0], [10, 0], [10, 5.9], [10, 6.1], [20, 0]])).tolist() == [0, 1, 1, 0, 0]


@pytest.mark.parametrize("name", [name for name, source in BENCHMARKS.items() if not source.reads])
def test_signals_recomputed_from_stored_steps_equal_those_emitted(name):
    task, system = benchmark(name).build()
    rng = np.random.default_rng(0)
    act = lambda state: rng.uniform(-1, 1, (len(state), system.actions.size))  # noqa: E731
    steps = run_episodes(task, system, act, task.start(rng, 3)).steps
    shuffled = steps.select(rng.permutation(len(steps.state)))
    score = benchmark(name).task().score(shuffled.state, shuffled.action, shuffled.next_state)
    for field, values in score._asdict().items():
        np.testing.assert_array_equal(values, getattr(shuffled, field))


def test_a_task_needs_a_budget():
    with pytest.raises(TypeError, match="budget"):
        Task(name="t", reward=None, limits=(Cost(None),), start=None, horizon=10)


@pytest.mark.parametrize("budget", [-1, np.nan, np.inf])
def test_a_budget_must_be_a_real_limit(budget):
    with pytest.raises(InputError, match="budget"):
        make_task(budget=budget)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"reward": lambda *_: np.array([np.nan, 0])}, "reward is not finite"),
        ({"reward": lambda *_: np.zeros((2, 1))}, r"reward has shape \(2, 1\)"),
        ({"cost": lambda *_: {"heat": np.array([-1.0, 0])}}, "heat is negative"),
        ({"cost": lambda *_: {"a": np.ones(2), "b": np.ones(2)}}, "max_step_cost"),
        ({"cost": lambda *_: {}}, "empty"),
    ],
)
def test_bad_signals_are_named(change, message):
    with pytest.raises(InputError, match=message):
        make_task(**change).score(*np.zeros((3, 2, 1)))
