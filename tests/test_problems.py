"""problem.toml and the user's code, from `init` to a trained run."""

import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from probes import TINY, TINY_AUTO, TINY_ON_POLICY
from robots import HEADER, PROBLEM, TASK, arm, record, write_logs, write_problem

import safeshift
from safeshift.api.problems import Source
from safeshift.cli.main import main
from safeshift.core.errors import InputError
from safeshift.identify.latency import action_delay
from safeshift.models.diagnosis import excitation
from safeshift.problems import assembly

PENDULUM = Path(__file__).parents[2] / "shared/data/double_pendulum"


def assembled(problem):
    source = Source.of(problem)
    return source.assembled(source.files(), "this test")


@pytest.mark.parametrize(
    "method",
    [name if name in ("auto", "ppo-lag") else pytest.param(name, marks=pytest.mark.slow) for name in TINY],
)
def test_every_method_trains_on_a_problem_file_and_exports(method, tmp_path):
    run = safeshift.train(write_problem(tmp_path), out=tmp_path / "run", method=method, settings=TINY[method])
    action = safeshift.load(run.path).act([0.3, 0.1, 0, 0])
    assert (action >= [-2, -1]).all() and (action <= [5, 1]).all()
    np.testing.assert_allclose(run.controller.act([0.3 - 2 * np.pi, 0.1, 0, 0]), action, atol=1e-5)
    result = safeshift.evaluate(run, episodes=3)
    assert (result.measured_on, list(result.cost_parts)) == ("simulator", ["speed"])
    assert result.verdict != "met"
    assert safeshift.export(run, out=tmp_path / "out").largest_difference < 1e-5


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        (HEADER, [HEADER[1:3], HEADER[3:5], HEADER[5:]]),
        (["t", "q1", "q2", "dq1", "dq2", "tau1", "tau2"], [["q1", "q2"], ["dq1", "dq2"], ["tau1", "tau2"]]),
        (
            ["Time (s)", "elbow angle", "shoulder angle", "elbow_vel", "shoulder_vel", "cmd.elbow", "cmd.shoulder"],
            [["shoulder angle", "elbow angle"], ["shoulder_vel", "elbow_vel"], ["cmd.shoulder", "cmd.elbow"]],
        ),
        (["time", "b", "c", "d\\", "é", "u0", "u1"], [["?", "?"], ["?", "?"], ["u0", "u1"]]),
    ],
)
def test_init_guesses_the_columns_the_period_and_the_horizon(header, columns, tmp_path, capsys):
    write_problem(tmp_path)
    logs, out = write_logs(tmp_path / "logs", record(arm()), header), tmp_path / "new"
    assert main(["init", "--mjcf", str(tmp_path / "arm.xml"), "--logs", str(logs), "--out", str(out)]) == 0
    spec = tomllib.loads((out / "problem.toml").read_text(encoding="utf-8"))
    assert [spec["logs"]["columns"][group] for group in ("qpos", "qvel", "action")] == columns
    assert (spec["simulator"], spec["task"]["horizon"]) == ({"mjcf": "../arm.xml", "control_period": 0.02}, 20)
    assert ("Name the columns of qpos, qvel" in capsys.readouterr().out) == ("?" in columns[0])
    if header is HEADER:
        assert len(assembled(out).problem.logs) == 12
        with pytest.raises(InputError, match="already exists"):
            safeshift.init(mjcf=tmp_path / "arm.xml", logs=logs, out=out)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("problem.toml", "budget = 5", "", "problem.toml: task.budget: Field required"),
        ("problem.toml", "budget", "budgte", "task.budgte: unknown key"),
        ("problem.toml", "budget = 5", 'budget = "5"', "task.budget"),
        ("problem.toml", "budget = 5", "budget = 5,5", "not TOML"),
        ("problem.toml", "horizon = 20", "horizon = 0", "task.horizon"),
        ("problem.toml", "0.02", "20", "control_period, in seconds"),
        ("problem.toml", "0.02", "0.002", "rows are 0.02 s apart"),
        ("problem.toml", 'mjcf = "arm.xml"', "", "give one of mjcf"),
        ("problem.toml", "arm.xml", "leg.xml", "leg.xml cannot be read"),
        ("problem.toml", "task.py", "job.py", "job.py does not exist"),
        ("problem.toml", 'module = "task.py"', "", "needs a reward function"),
        ("problem.toml", "logs/*", "log/*", "no log file matches"),
        ("problem.toml", '.csv"', '.csv"\ncolumns.qpos = "qpos_0"', "names 1 columns, but the simulator's qpos has 2"),
        ("problem.toml", '.csv"', '.csv"\ncolumns.qvel = ["qpos_0", "qvel_1"]', "'qpos_0' twice"),
        ("problem.toml", '.csv"', '.csv"\ncolumns.state = "x"', "columns.state has no use"),
        ("problem.toml", '.csv"', '.csv"\nscale.angle = 2', "logs.scale names 'angle'"),
        ("problem.toml", "0.02", "0.02\ntotal_mass = 0", "simulator.total_mass: .*greater than 0"),
        ("problem.toml", 'mjcf = "arm.xml"', 'module = "task.py"\ntotal_mass = 2', "total_mass is for an MJCF model"),
        ("problem.toml", "0.02", "0.02\naction_low = [1, 2, 3]", "action_low has 3 entries"),
        ("problem.toml", "budget = 5", "budget = 5\npolicy_ignores = [4]", "policy_ignores may hold"),
        ("arm.xml", 'joint="elbow"', 'joint="knee"', "arm.xml.*knee"),
        ("arm.xml", "<option", '<include file="more.xml"/><option', "arm.xml.*more.xml"),
        ("task.py", "def cost", "def costs", "task.py defines no function cost"),
        ("task.py", "import numpy", "import numpie", "task.py, line 2: .*ModuleNotFoundError"),
        ("task.py", "def cost(", "def cost((", r"SyntaxError.*line \d"),
        ("task.py", "[:, 3]", "[:, 4]", "task.py, line 8: cost raised IndexError"),
        ("task.py", "[:, 0])", "[0])", r"reward has shape \(4,\)"),
        ("task.py", "-np.cos(next_state[:, 0])", "{}", "reward must be one array of real numbers, not this dict"),
        ("task.py", "-np.cos", "1j * np.cos", "reward must be one array of real numbers"),
        ("task.py", "-np.cos", "1e40 * np.cos", "reward is not finite, or is beyond"),
        ("task.py", "\ndef cost", "terminated = lambda s, a, n: n[:, 0] < 9\ndef cost", "true at the first step"),
        ("arm.xml", 'damping="0.05"', 'stiffness="1e7"', "blows up"),
        ("task.py", "-np.cos", "np.nan * np.cos", "reward is not finite"),
        ("task.py", "> 6", "", "over max_step_cost = 1"),
        ("task.py", "\ndef cost", "start = lambda rng, count: [0]\ndef cost", r"start\(rng, 4\) must return"),
    ],
)
def test_a_fault_in_the_problem_is_one_message_and_leaves_no_run(file, old, new, message, tmp_path):
    problem = write_problem(tmp_path, logs=record(arm(), 2))
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    with pytest.raises(InputError, match=message) as caught:
        safeshift.train(problem, out=tmp_path / "run")
    assert "\n" not in str(caught.value)
    assert not (tmp_path / "run").exists()


def test_too_short_logs_are_refused_and_very_long_ones_thinned(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="20 steps; at least 30"):
        assembled(write_problem(tmp_path / "a", logs=record(arm(), 1).repeat(5, axis=0))).to_learn_from()
    monkeypatch.setattr(assembly, "MOST_STEPS", 100)
    whole = assembled(write_problem(tmp_path / "b"))
    kept, best = whole.to_learn_from().problem.logs, whole.problem.task.terms.ranking(whole.problem.logs)[0]
    assert len(kept) == 5
    assert whole.problem.logs.returns[best] in kept.returns


def test_actions_stay_near_the_logged_ones_unless_told_otherwise(tmp_path):
    problem = write_problem(tmp_path, logs=record(arm(), act=lambda state: np.sign(state[:, :2]) * [0.5, 0.9]))
    model = (tmp_path / "arm.xml").read_text()
    (tmp_path / "arm.xml").write_text(model.replace(' ctrlrange="-2 5"', ""))
    actions = assembled(problem).problem.simulator.actions
    assert (actions.low.tolist(), actions.high.tolist()) == ([-1, -1], [1, 1])
    problem.write_text(PROBLEM.replace("0.02", "0.02\nstay_near_logged_actions = false"))
    with pytest.raises(InputError, match="'shoulder' has no limits"):
        assembled(problem)
    (tmp_path / "arm.xml").write_text(model)
    assert assembled(problem).problem.simulator.actions.high.tolist() == [5, 1]
    problem.write_text(PROBLEM.replace("0.02", "0.02\naction_high = 0.25"))
    assert assembled(problem).problem.simulator.actions.high.tolist() == [0.25, 0.25]


def test_the_task_sees_an_angle_as_the_logs_write_it_and_cannot_spoil_the_episodes(tmp_path):
    task = TASK.replace("return -np.cos(next_state[:, 0])", "state *= 0; return np.abs(next_state[:, 0])")
    logs = record(arm(), start=np.tile([3.0, 0, 3, 0], (12, 1)))
    assert assembled(write_problem(tmp_path / "a", task, logs=logs)).own.policy_view.angles == ()
    logs[..., 1] = (logs[..., 1] + np.pi) % (2 * np.pi) - np.pi
    wrapped = assembled(write_problem(tmp_path / "b", task, logs=logs))
    steps = wrapped.problem.logs.steps
    assert wrapped.own.policy_view.angles == (0,)
    assert steps.state[:, 0].max() > 4
    np.testing.assert_allclose(steps.reward, np.abs(logs[:, 1:, 1]).ravel())


def test_a_run_keeps_its_own_copy_of_the_code_and_runs_it_only_to_measure(tmp_path):
    marker = tmp_path / "ran"
    task = f"import pathlib; pathlib.Path({str(marker)!r}).touch()\nfrom limits import TOP\n" + TASK.replace("6", "TOP")
    problem = write_problem(tmp_path / "here", task, "\ufeff" + PROBLEM.replace("\n", "\r\n"))
    (tmp_path / "here/limits.py").write_text("TOP = 0")
    safeshift.train(problem, out=tmp_path / "here/run", method="ppo-lag", settings=TINY_ON_POLICY)
    run = shutil.move(tmp_path / "here/run", tmp_path / "moved")
    shutil.rmtree(tmp_path / "here")
    marker.unlink()
    safeshift.load(run).act(np.zeros(4))
    safeshift.export(run, out=tmp_path / "out")
    safeshift.report(run)
    assert not marker.exists()
    assert safeshift.evaluate(run, episodes=2).cost_mean == 20
    assert marker.exists()
    with pytest.raises(InputError, match="use `assess`"):
        safeshift.evaluate(run, on="real")


@pytest.mark.parametrize("scale", [0.01, 100])
def test_the_scale_of_the_reward_changes_nothing_that_is_learned(scale, tmp_path):
    def actions(factor):
        problem = write_problem(tmp_path / str(factor), TASK.replace("-np.cos", f"-{factor} * np.cos"))
        run = safeshift.train(problem, out=problem.parent / "run", method="calibrated", settings=TINY["calibrated"])
        return run.controller.act(np.eye(4))

    np.testing.assert_allclose(actions(scale), actions(1), atol=1e-3)


def test_a_second_round_adds_logs_and_starts_from_the_first_controller(tmp_path):
    def step(state, action):
        return state + action

    def problem(folder, seed, **keys):
        rows = np.random.default_rng(seed).uniform(-1, 1, (12, 11, 1))
        logs = write_logs(tmp_path / folder, np.c_[np.cumsum(rows, 1) - rows, rows], ["state_0", "action_0"])
        signals = {"reward": lambda s, a, n: a[:, 0], "cost": lambda s, a, n: 0 * a[:, 0]}
        keys |= {"state_size": 1, "action_low": -1, "action_high": 1}
        return safeshift.define_problem(step, horizon=10, budget=1, logs=logs, **signals, **keys)

    first = safeshift.train(problem("a", 0), out=tmp_path / "1", settings=TINY_AUTO | {"learner.steps": 60_000})
    brief = TINY_AUTO | {"learner.steps": 4096}
    second = safeshift.train(problem("b", 1), out=tmp_path / "2", start=first, settings=brief)
    fresh = safeshift.train(problem("b", 1), out=tmp_path / "3", settings=brief)
    assert "Started by imitating the earlier controller." in second.decisions
    assert (second.record.logs.episodes, fresh.record.logs.episodes) == (24, 12)
    returns = [run.record.evidence["chosen"]["return_mean"] for run in (first, second, fresh)]
    assert returns[1] > 0.95 * returns[0] > returns[2] + 1
    with pytest.raises(InputError, match="another control_period"):
        safeshift.train(problem("b", 1, control_period=2), out=tmp_path / "4", start=first)
    with pytest.raises(InputError, match="other states or actions"):
        safeshift.train(write_problem(tmp_path / "arm"), out=tmp_path / "4", start=first)


def test_check_measures_the_gap_and_what_grounding_recovers(tmp_path, capsys):
    problem, settings = write_problem(tmp_path), [f"{name}={json.dumps(value)}" for name, value in TINY_AUTO.items()]
    arguments = ["check", str(problem), "--held-out", str(tmp_path / "logs/00[01].csv"), "--set", *settings]
    assert main([*arguments, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    speeding = (np.abs(record(arm())[2:, 1:, 4]) > 6).sum(axis=1)
    assert (result["episodes"], result["transitions"], result["held_out_transitions"]) == (10, 200, 40)
    assert result["safe_episodes"] == (speeding <= 5).sum()
    assert result["velocity_rmse"]["grounded"] < 0.3 * result["velocity_rmse"]["simulator"]
    assert [joint["name"] for joint in result["joints"]] == ["shoulder velocity", "elbow velocity"]
    assert result["delay_periods"] == 0
    assert main(arguments) == 0
    assert "shoulder velocity" in capsys.readouterr().out


@pytest.mark.parametrize("lag", [0, 1, 2])
def test_late_commands_show_even_in_a_wrong_simulator(lag, tmp_path):
    logs = record(arm())
    logs[..., 5:] = np.roll(logs[..., 5:], -lag, axis=1)
    own = assembled(write_problem(tmp_path, logs=logs))
    assert action_delay(own.problem.simulator, own.problem.logs) == pytest.approx(lag, abs=0.15)


def test_commands_that_follow_from_the_state_or_never_change_do_not_vary_enough(tmp_path):
    def varies(name, act):
        own = assembled(write_problem(tmp_path / name, logs=record(arm(), act=act)))
        rows = excitation(own.problem.logs, own.problem.task.dynamics_view, own.problem.simulator, own.layout)
        return [row["varies_enough"] for row in rows]

    assert varies("random", None) == [True, True]
    assert varies("dull", lambda state: np.c_[-0.1 * state[:, 2], 0 * state[:, 0]]) == [False, False]


@pytest.mark.skipif(not PENDULUM.is_dir(), reason="the real double pendulum's logs are not in this checkout")
def test_the_real_pendulums_logs_read_as_they_are(tmp_path):
    drafted = safeshift.init(mjcf=PENDULUM / "double_pendulum.xml", logs=PENDULUM / "sysid*.csv", out=tmp_path)
    source = Source.of(drafted.problem)
    own = source.assembled(source.files(PENDULUM / "*.csv"), "this test")
    assert (len(own.starts), len(own.problem.logs.steps.state)) == (6, 5 * 500 + 300 - 1)
