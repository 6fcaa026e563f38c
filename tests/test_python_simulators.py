"""Simulators that are a Python function or a Gymnasium environment."""

import gymnasium
import numpy as np
import pytest
from probes import TINY_DASAR, TINY_ON_POLICY
from robots import write_logs

import safeshift
from safeshift.core.errors import InputError
from safeshift.core.rollout import run_episodes
from safeshift.problems.assembly import assemble
from safeshift.problems.definition import read_problem
from safeshift.sims.gym import EpisodicEnv, SettableEnv, copy_of, simulator_of

FUNCTION = """
def step(state, action):
    state += 2 * action
    return state
reward = lambda state, action, next_state: (next_state - state)[:, 0]
cost = lambda state, action, next_state: next_state[:, 0] > 5
"""
PROBLEM = """
simulator = {module = "all.py", state_size = 1, action_low = -1, action_high = 1}
task = {module = "all.py", horizon = 10, budget = 1}
logs.files = "logs"
"""


class Throttle(gymnasium.Env):
    """Reward u and cost u squared, which is reported a step late. So there is a state that cannot be set."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,), float)
    action_space = gymnasium.spaces.Box(0, 1, (1,))

    def __init__(self, form="info"):
        self.form = form

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.owed = np.zeros(1), 0.0
        return self.state.copy(), {}

    def step(self, action):
        cost, self.owed = self.owed, action[0] ** 2
        self.state = self.state + cost / 10
        if self.form == "six":
            return self.state.copy(), action[0], cost, False, False, {}
        return self.state.copy(), action[0], False, False, {"cost" if self.form == "info" else "costs": cost}


class Slider(Throttle):
    def step(self, action):
        self.state = self.state + action + self.np_random.normal(0, 0.01)
        return self.state.copy(), action[0], self.state[0] > 9, False, {"cost": self.state[0] > 5}


class Errand(Slider):
    """Each reset draws a place that is in no state, and either the reward or the cost depends on it."""

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.place = self.np_random.uniform(2, 8)
        return result

    def step(self, action):
        state, reward, terminated, truncated, info = super().step(action)
        own = {"reward": reward, "cost": info["cost"], self.form: abs(state[0] - self.place) < 1}
        return state, own["reward"], terminated, truncated, {"cost": own["cost"]}


def logs_in(folder):
    action = np.random.default_rng(0).uniform(0, 1, (12, 11, 1))
    return write_logs(folder / "logs", np.c_[np.cumsum(action, 1) - action, action], ["state_0", "action_0"])


def test_dasar_in_a_function_needs_it_again_to_load_but_not_to_export(tmp_path):
    logs_in(tmp_path)
    (tmp_path / "all.py").write_text(FUNCTION)
    (tmp_path / "problem.toml").write_text(PROBLEM)
    run = safeshift.train(tmp_path / "problem.toml", out=tmp_path / "run", method="dasar", settings=TINY_DASAR)
    with pytest.raises(InputError, match="pass that as `simulator`"):
        safeshift.load(run.path)
    given, other = (safeshift.load(run.path, simulator=lambda s, a, gain=gain: s + gain * a) for gain in (2, 3))
    assert given.act([1.0]) == run.controller.act([1.0]) != other.act([1.0])
    assert safeshift.evaluate(run.path, episodes=2).notes == ("Run in the simulator as the logs corrected it.",)
    assert safeshift.export(run.path, out=tmp_path / "out").controller == "distilled"
    assert safeshift.load(run.path, distilled=True).act([1.0]).shape == (1,)


@pytest.mark.parametrize("form", ["info", "six"])
def test_an_environment_that_cannot_be_set_runs_true_episodes(form):
    problem = assemble(safeshift.define_problem(Throttle(form), horizon=5, budget=1), []).problem
    assert isinstance(problem.simulator, EpisodicEnv)
    starts = problem.task.start(np.random.default_rng(0), 2)
    for _ in range(2):
        episodes = run_episodes(problem.task, problem.simulator, lambda state: np.array([[0.5], [1]]), starts)
        assert (episodes.returns.tolist(), episodes.costs.tolist()) == ([2.5, 5], [1, 4])


def test_ppo_learns_in_an_environment_object_and_its_controller_takes_the_observation(tmp_path):
    problem = safeshift.define_problem(Throttle(), horizon=11, budget=0.9)
    settings = TINY_ON_POLICY | {"learner.steps": 60_000, "learner.rollout_steps": 22, "selection.checkpoints": 6}
    run = safeshift.train(problem, out=tmp_path / "run", method="ppo-lag", settings=settings)
    assert 0.1 < safeshift.load(run.path).act([0.0])[0] < 0.35
    result = safeshift.evaluate(run, episodes=2, problem=problem)
    assert result.return_mean > 1.5 and result.cost_mean <= 0.9
    with pytest.raises(InputError, match="defined in Python"):
        safeshift.evaluate(run)


@pytest.mark.parametrize(
    ("env", "method", "message"),
    [
        (Throttle(), "dasar", "method 'dasar' needs to set the simulator's state"),
        (Throttle("misspelt"), "ppo-lag", r"gave no cost: its info has \['costs'\]"),
        (gymnasium.vector.SyncVectorEnv([Throttle]), "ppo-lag", "not a vector"),
        (gymnasium.make("CartPole-v1"), "ppo-lag", "action_space must be a flat Box"),
        (gymnasium.wrappers.TimeLimit(Throttle(), 7), "ppo-lag", "after 7 steps, but horizon is 10"),
        (lambda state, action: state[0], "ppo-lag", "needs state_size"),
    ],
)
def test_a_simulator_that_will_not_do_is_refused_at_once(env, method, message, tmp_path):
    with pytest.raises(InputError, match=message):
        safeshift.train(safeshift.define_problem(env, horizon=10, budget=1), out=tmp_path / "run", method=method)
    assert not (tmp_path / "run").exists()


def test_an_environment_with_a_state_serves_the_methods_that_use_logs(tmp_path):
    problem = safeshift.define_problem(Slider(), horizon=10, budget=1, logs=logs_in(tmp_path))
    run = safeshift.train(problem, out=tmp_path / "run", method="dasar", settings=TINY_DASAR)
    assert safeshift.load(run.path, simulator=Slider()).act([1.0]) == run.controller.act([1.0])
    with pytest.raises(InputError, match="never taken for zero"):
        safeshift.assess(run, logs=tmp_path / "logs", problem=problem)


def test_a_mujoco_environment_by_its_id_has_the_whole_state(tmp_path):
    (tmp_path / "task.py").write_text("reward = cost = lambda state, action, next_state: next_state[:, 0] > 1")
    (tmp_path / "problem.toml").write_text(
        'simulator.gymnasium = "Hopper-v5"\ntask = {module = "task.py", horizon = 50, budget = 1}'
    )
    problem = assemble(read_problem(tmp_path / "problem.toml"), []).problem
    assert isinstance(problem.simulator, SettableEnv) and problem.simulator.state_size == 12
    episodes = run_episodes(
        problem.task, problem.simulator, lambda s: np.ones((1, 3)), problem.task.start(np.random.default_rng(0), 1)
    )
    assert episodes.failed(False).all()
    assert isinstance(simulator_of(lambda: gymnasium.make("Pendulum-v1"), 50, False), EpisodicEnv)


def test_an_environment_whose_observation_is_its_rounded_state_can_be_set():
    name = "MountainCarContinuous-v0"
    simulator, env = simulator_of(lambda: gymnasium.make(name), 50, False, needs_reward=True), gymnasium.make(name)
    assert isinstance(simulator, SettableEnv)
    actions = np.random.default_rng(0).uniform(-1, 1, (60, 1))
    states = np.array([env.reset(seed=7)[0], *(env.step(action)[0] for action in actions)], float)[::-1]
    assert simulator.step(states[1:], actions[::-1]).next_state == pytest.approx(states[:-1], abs=1e-5)

    def scaled():
        return gymnasium.wrappers.TransformObservation(gymnasium.make(name), lambda seen: 2 * seen, None)

    assert isinstance(simulator_of(scaled, 50, False), EpisodicEnv)


def test_a_run_from_when_its_environment_could_not_be_set_gives_the_same_results(tmp_path, monkeypatch):
    signals = {"reward": lambda s, a, n: n[:, 1], "cost": lambda s, a, n: n[:, 0] > 0}
    problem = safeshift.define_problem(gymnasium.make("MountainCarContinuous-v0"), horizon=5, budget=1, **signals)
    with monkeypatch.context() as patch:
        patch.setattr(SettableEnv, "repeats_its_steps", lambda *_: False)
        run = safeshift.train(problem, out=tmp_path / "run", method="ppo-lag", settings=TINY_ON_POLICY)
        before = safeshift.evaluate(run.path, episodes=3, problem=problem)
    assert safeshift.evaluate(run.path, episodes=3, problem=problem) == before


@pytest.mark.parametrize("hidden", ["reward", "cost"])
@pytest.mark.parametrize("replaced", ["reward", "cost"])
def test_a_score_that_depends_on_more_than_the_state_is_never_taken_from_a_set_state(hidden, replaced):
    own = {replaced: lambda state, action, next_state: action[:, 0]}
    simulator = assemble(safeshift.define_problem(Errand(hidden), horizon=10, budget=1, **own), []).problem.simulator
    assert isinstance(simulator, SettableEnv if replaced == hidden else EpisodicEnv)


def test_body_positions_that_lag_the_state_a_little_do_not_count_as_hidden():
    assert isinstance(simulator_of(lambda: gymnasium.make("Ant-v5"), 50, False, needs_reward=True), SettableEnv)


def test_an_edit_to_a_mujoco_environment_reaches_the_simulator():
    env = gymnasium.make("InvertedPendulum-v5")
    env.unwrapped.model.opt.gravity[:] = 0
    simulator = simulator_of(lambda: copy_of(env), 50, False)
    assert simulator.period == 0.04
    assert simulator.step(np.array([[0, 0.1, 0, 0]]), np.zeros((1, 1))).next_state.tolist() == [[0, 0.1, 0, 0]]


def test_trials_are_never_ended_by_an_environment_that_did_not_run_them(tmp_path):
    signals = {"reward": lambda s, a, n: a[:, 0], "cost": lambda s, a, n: np.ones(len(s))}
    problem = safeshift.define_problem(Throttle(), horizon=10, budget=1, ending_is_success=True, **signals)
    run = safeshift.train(problem, out=tmp_path / "run", method="ppo-lag", settings=TINY_ON_POLICY)
    assert safeshift.assess(run, logs=logs_in(tmp_path), problem=problem).cost_mean == 10
