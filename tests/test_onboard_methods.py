"""The contract of every method, on a problem with sensors, commands and two limits."""

import json
import re
from pathlib import Path

import gymnasium
import numpy as np
import polars as pl
import pytest
import turret
from probes import TINY, TINY_ON_POLICY
from turret import ENCODER_ONLY, PROBLEM

import safeshift
from safeshift.cli.main import main
from safeshift.control.controller import OnboardController
from safeshift.core.errors import InputError
from safeshift.methods.catalogue import METHODS
from safeshift.methods.controllers import PolicyController
from safeshift.runs import checkpoints

ONE_LIMIT = ("cpo", "cpq")
READINGS = {"joint_pos": [0.1], "joint_vel": [0.0], "aim": [0.1], "top_speed": [25]}
NO_LOGS = PROBLEM.replace('files = "logs.parquet"', "")


def cases(methods, quick):
    return [pytest.param(method, marks=[pytest.mark.slow] * (method not in quick)) for method in methods]


def train(folder, method, problem=PROBLEM, out="run", **options):
    options = {"settings": turret.tiny(method) if method in TINY else {}} | options
    return safeshift.train(turret.write_problem(folder, problem), out=folder / out, method=method, **options)


def assert_deployable(run, limits=("speed", "torque")):
    controller = safeshift.load(run.path)
    assert isinstance(controller, OnboardController) and isinstance(controller.policy, PolicyController)
    first, _ = controller.act(READINGS), controller.act(READINGS | {"joint_pos": [0.3]})
    controller.reset()
    assert first.shape == (1,) and abs(first[0]) <= 1 and controller.act(READINGS) == first
    assert tuple(safeshift.evaluate(run.path, episodes=3).limits) == limits


@pytest.mark.parametrize("method", cases([x for x in METHODS if x not in ONE_LIMIT], quick=["ppo-lag"]))
def test_every_method_trains_resumes_acts_and_is_refined(method, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "INTERVAL", 0)
    monkeypatch.setattr(checkpoints, "MOST_SAVING_SHARE", 1e9)
    seen = []
    assert_deployable(run := train(tmp_path, method, on_progress=seen.append))

    def interrupt(progress):
        if seen.pop() and len(seen) < 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, method, out="stopped", on_progress=interrupt)
    assert safeshift.resume(tmp_path / "stopped").record.controller_sha256 == run.record.controller_sha256

    if METHODS[method]["fast"].uses_logs:
        turret.trials(run.path, count=6).write_parquet(tmp_path / "more.parquet")
        second = train(tmp_path, method, out="second", start=run.path, logs=tmp_path / "more.parquet")
        assert second.record.logs.episodes == 30
        assert_deployable(second)


@pytest.mark.parametrize("method", cases(["ppo-lag", "sac-lag"], quick=["ppo-lag"]))
def test_a_naive_method_needs_no_logs_and_its_trials_are_assessed(method, tmp_path):
    assert_deployable(run := train(tmp_path, method, NO_LOGS))
    assert run.record.logs is None
    turret.trials(run.path).write_parquet(tmp_path / "trials.parquet")
    result = safeshift.assess(run.path, logs=tmp_path / "trials.parquet")
    assert (result.verdict, result.episodes) == ("met", 32), result.reason


@pytest.mark.parametrize("method", ONE_LIMIT)
def test_a_method_for_one_limit_refuses_several(method, tmp_path):
    with pytest.raises(InputError, match=f"'{method}' keeps one limit's mean cost, but .* has speed, torque; use"):
        train(tmp_path, method)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("method", cases(ONE_LIMIT, quick=[]))
def test_a_method_for_one_limit_takes_sensors_and_commands(method, tmp_path):
    problem = PROBLEM.replace("reliability = 0.9", "").replace("torque = { at_most = 8, budget = 0 }", "")
    assert_deployable(train(tmp_path, method, problem), ("speed",))


@pytest.mark.parametrize("method", cases(["cloned", "dasar"], quick=["cloned"]))
def test_a_method_that_needs_states_takes_estimated_ones(method, tmp_path):
    run = train(tmp_path, method, ENCODER_ONLY)
    velocities = run.extras["estimate"].held_out.steps.state[:, 1]
    assert velocities.std() > 0.01 and "joint_vel" not in run.controller.inputs


def test_the_manuals_new_method_works_unchanged(tmp_path, monkeypatch):
    page = (Path(__file__).parents[1] / "docs/new-method.md").read_text(encoding="utf-8")
    (tmp_path / "unbiased_onboard.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    monkeypatch.syspath_prepend(tmp_path)
    settings = {f"training.{name}": value for name, value in TINY_ON_POLICY.items()}
    assert_deployable(train(tmp_path, "unbiased_onboard:Unbiased", settings=settings))


@pytest.mark.parametrize("method", cases(["ppo-lag", "auto", "dasar"], quick=["ppo-lag"]))
def test_with_no_commands_and_whole_states_the_controller_reads_the_state(method, tmp_path):
    problem = re.sub(r"\[commands.*(?=\[task\])", "", PROBLEM, flags=re.DOTALL).replace('"top_speed"', "20")
    file = turret.write_problem(tmp_path, problem, turret.TASK.replace(", aim):", ", aim=np.zeros((1, 1))):"))
    run = safeshift.train(file, out=tmp_path / "run", method=method, settings=TINY[method])
    controller = safeshift.load(run.path)
    table = turret.episodes(lambda x, step: controller.act(np.c_[x["joint_pos"], x["joint_vel"]]))
    table.write_parquet(tmp_path / "trials.parquet")
    assert safeshift.assess(run.path, logs=tmp_path / "trials.parquet").verdict == "met"
    assert list(safeshift.evaluate(run.path, episodes=3).limits) == ["speed", "torque"]


def drift(state, action):
    return 0.9 * state + 0.1 * action


class Drifter(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,), float)
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.normal(0, 0.1, 1)
        return self.state.copy(), {}

    def step(self, action):
        self.state = drift(self.state, action)
        return self.state.copy(), 0.0, False, False, {}


def defined(simulator, top=2.0, **keys):
    if simulator is drift:
        keys = {"state_size": 1, "action_low": -1, "action_high": 1} | keys
    return safeshift.define_problem(
        simulator,
        horizon=15,
        reward=lambda *, state, goal: -np.abs(state - goal)[:, 0],
        start=lambda rng, count: rng.normal(0, 0.1, (count, 1)),
        limits={
            "reach": {"function": lambda *, state: np.abs(state) / top, "at_most": 1, "budget": 0},
            "effort": {"function": lambda state, action, next_state: action**2, "at_most": np.ones(1), "budget": 1},
        },
        commands={"goal": {"low": np.array([-0.5]), "high": [0.5]}},
        reads=["state"],
        reliability=0.9,
        **keys,
    )


def drifted(act, file, count=32):
    rng, rows = np.random.default_rng(0), []
    state, goal = rng.normal(0, 0.1, (count, 1)), rng.uniform(-0.5, 0.5, (count, 1))
    for _ in range(16):
        rows.append(np.c_[range(count), state, goal, action := act({"state": state, "goal": goal})])
        state = drift(state, action)
    pl.DataFrame(np.stack(rows, 1).reshape(-1, 4), ["episode", "state_0", "goal", "action_0"]).write_csv(file)
    return file


@pytest.mark.parametrize("method", cases(["ppo-lag", "auto", "dasar"], quick=["ppo-lag"]))
@pytest.mark.parametrize("simulator", [drift, Drifter()], ids=["function", "environment"])
def test_a_problem_defined_in_python_has_limits_commands_and_reads(simulator, method, tmp_path):
    rng = np.random.default_rng(1)
    logs = drifted(lambda x: x["goal"] + rng.uniform(-0.3, 0.3, x["goal"].shape), tmp_path / "logs.csv", 12)
    problem = defined(simulator, logs=logs)
    settings = turret.tiny(method) | ({"learner.steps": 4096} if method == "ppo-lag" else {})
    run = safeshift.train(problem, out=tmp_path / "run", method=method, settings=settings).path
    assert list(safeshift.evaluate(run, problem=problem, episodes=3).limits) == ["reach", "effort"]
    result = safeshift.assess(run, logs=drifted(safeshift.load(run).act, tmp_path / "trials.csv"), problem=problem)
    assert (result.verdict, result.rules.origin) == ("met", "trained")
    other = safeshift.assess(run, problem=defined(simulator, top=0.001, logs=logs))
    assert (other.verdict, other.limit, other.rules.origin) == ("violated", "reach", "given")


@pytest.mark.parametrize(
    "problem", [pytest.param(PROBLEM, marks=pytest.mark.slow), ENCODER_ONLY], ids=["whole", "part"]
)
def test_check_gives_each_limit_and_names_those_that_the_logs_do_not_measure(problem, tmp_path, capsys):
    file = turret.write_problem(
        tmp_path, problem.replace("[limits]", "[limits]\nshaking = {at_most = 1e6, budget = 1}")
    )
    assert main(["check", str(file), "--json", "--set", "calibration.steps=100", "grounding.force.steps=300"]) == 0
    shown = json.loads(capsys.readouterr().out)
    assert [x["measured"] for x in shown["logged"]["limits"].values()] == [False, True, True]
    assert any("do not measure the limit shaking" in each for each in shown["warnings"])
    assert shown["position_rmse"]["grounded"] <= 1.1 * shown["position_rmse"]["simulator"] + 1e-3
