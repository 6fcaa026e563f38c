"""The contract that every method keeps."""

import json
import shutil
import subprocess
import sys
from dataclasses import asdict

import numpy as np
import pytest
from probes import (
    TINY,
    TINY_DASAR,
    make_task,
)

import safeshift
from safeshift.core.errors import InputError
from safeshift.core.journal import Journal
from safeshift.core.problem import Problem
from safeshift.core.protocols import ActionRange, Step
from safeshift.core.rollout import run_episodes
from safeshift.core.settings import override, restored
from safeshift.methods.catalogue import METHODS, configure
from safeshift.methods.meta.catalogue import META_METHODS
from safeshift.methods.selection import Selection
from safeshift.runs import archive
from safeshift.sims.mujoco import MujocoSimulator
from safeshift.sims.point import PointSimulator
from safeshift.tasks import catalogue

# Long enough for the multiplier to leave 0, so that the cost critics matter.
COSTLY = {"learner.steps": 3200, "learner.multiplier.budget_share": 0, "selection.checkpoints": 1}
SLOW_METHODS = ("grounded", "calibrated", "randomized", "sac-lag-id")
ACT_IN_A_NEW_PROCESS = """
import sys, json, numpy, pathlib
from safeshift.runs import archive
print(json.dumps(archive.read(pathlib.Path(sys.argv[1])).act(numpy.array(json.loads(sys.argv[2]))).tolist()))
"""


class Untouchable:
    def __getattr__(self, name):
        raise AssertionError(f"training used the real system's {name}")


@pytest.fixture(scope="module")
def hopper_logs(tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "hopper.npz"
    safeshift.make_data("hopper", out=path, episodes=5)
    return path


def train(out, method, seed=0, **settings):
    return safeshift.train("toy", out=out, method=method, seed=seed, settings=TINY[method] | settings)


@pytest.fixture
def arguments(method, hopper_logs):
    """On the toy, unless the method does more with an MJCF model."""
    on_hopper = {"problem": "hopper", "gap": {"gravity": 2}, "logs": str(hopper_logs)}
    problem = on_hopper if method in ("auto", "grounded", "calibrated", "randomized") else {"problem": "toy"}
    return problem | {"method": method, "settings": TINY[method]}


def spied(step, stepped, trait):
    return lambda self, *rows: stepped.add(trait(self)) or step(self, *rows)


# `auto` and `dasar` are made of the parts of the slow ones.
@pytest.mark.parametrize(
    "method",
    [pytest.param(x, marks=[pytest.mark.slow] * (x in SLOW_METHODS)) for x in METHODS],
)
def test_training_never_touches_the_real_system_and_a_seed_fixes_it(method, arguments, tmp_path, monkeypatch):
    if arguments["problem"] == "toy" and METHODS[method]["fast"].uses_logs:
        safeshift.make_data("toy", out=tmp_path / "logs.npz")
        arguments["logs"] = tmp_path / "logs.npz"
    stepped = set()
    with monkeypatch.context() as patch:
        patch.setattr(catalogue.Benchmark, "real_system", lambda self: Untouchable())
        patch.setattr(MujocoSimulator, "step", spied(MujocoSimulator.step, stepped, lambda s: s.model.opt.gravity[2]))
        patch.setattr(PointSimulator, "step", spied(PointSimulator.step, stepped, lambda s: s.gain[1]))
        first, again, other = (safeshift.train(out=tmp_path / str(n), seed=n // 2, **arguments) for n in range(3))
        assert stepped and stepped.isdisjoint({-9.81, 1})
        if method not in ("auto", "calibrated", "randomized"):
            assert stepped in ({-19.62}, {2})
        with pytest.raises(AssertionError, match="real system"):
            safeshift.evaluate(first, episodes=1)
    assert first.record.controller_sha256 == again.record.controller_sha256 != other.record.controller_sha256
    assert safeshift.evaluate(first, episodes=5) == safeshift.evaluate(again, episodes=5)
    assert safeshift.evaluate(first, episodes=5) != safeshift.evaluate(first, episodes=5, seed=1)


@pytest.mark.parametrize("method", ["dasar", "grounded"])
@pytest.mark.slow
def test_a_seed_fixes_the_result_in_another_process(arguments, tmp_path):
    here = safeshift.train(out=tmp_path / "here", **arguments)
    program = f"import safeshift; safeshift.train(out={str(tmp_path / 'there')!r}, **{arguments!r})"
    subprocess.run([sys.executable, "-c", program], check=True)
    shutil.move(tmp_path / "there", tmp_path / "moved")
    assert json.loads((tmp_path / "moved/run.json").read_text())["controller_sha256"] == here.record.controller_sha256
    assert safeshift.evaluate(tmp_path / "moved", episodes=3) == safeshift.evaluate(here, episodes=3)

    controller = safeshift.load(tmp_path / "moved")
    states = catalogue.benchmark(arguments["problem"]).task().start(np.random.default_rng(0), 9)
    first = controller.act(states[0])
    np.testing.assert_allclose(controller.act(states)[0], first, atol=1e-5)
    np.testing.assert_array_equal(controller.act(states[0]), first)


@pytest.mark.parametrize(
    "method", ["ppo-lag", "sac-lag", *(pytest.param(x, marks=pytest.mark.slow) for x in ("auto", "dasar", "cpo"))]
)
def test_how_often_checkpoints_are_tried_does_not_alter_training(method, tmp_path):
    def learning_curve(name, checkpoints):
        train(tmp_path / name, method, **{"selection.checkpoints": checkpoints})
        rows = map(json.loads, (tmp_path / name / "metrics.jsonl").read_text().splitlines())
        return [{key: value for key, value in row.items() if key != "seconds"} for row in rows]

    curve = learning_curve("rarely", 1)
    assert curve == learning_curve("often", 5)
    assert (curve[-1]["policy"], curve[-1]["measured_on"], curve[-1]["budget"]) == ("stochastic", "simulator", 0.5)


class Offset:
    """States near 100, and an action between 2 and 7."""

    state_size = 1
    actions = ActionRange(np.array([2.0]), np.array([7.0]))

    def step(self, state, action):
        return Step(state + 0.1 * (action - 4.5), np.zeros(len(state), bool))


@pytest.mark.parametrize("method", ["sac-lag", "ppo-lag"])
@pytest.mark.slow
def test_scales_travel_with_the_controller_and_never_drift(method, tmp_path):
    task = make_task(
        start=lambda rng, count: rng.normal(100, 1, (count, 1)), reward=lambda s, a, n: -abs(n[:, 0] - 100)
    )
    config = configure(method, "fast", "", 1, TINY[method])
    controller = config.train(Problem(task, Offset()), np.random.default_rng(0), Journal()).controller
    states, stored = [[99.0], [100.0], [101.0]], archive.encode(controller)
    actions = controller.act(states)
    assert len(np.unique(actions)) == 3
    assert ((actions >= 2) & (actions <= 7)).all()
    assert archive.encode(controller) == stored
    (tmp_path / "c").write_bytes(stored)
    command = [sys.executable, "-c", ACT_IN_A_NEW_PROCESS, tmp_path / "c", json.dumps(states)]
    assert json.loads(subprocess.run(command, check=True, capture_output=True).stdout) == actions.tolist()


@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        ("paper", {"learner.steps": 300, "learner.warmup_steps": 100, "discriminator.batch": 32}),
        ("fast", {"backup": "simulated"}),
        ("wo_tb", {}),
        ("wo_va", {}),
    ],
)
@pytest.mark.slow
def test_a_preset_or_backup_trains_and_changes_the_outcome(preset, settings, tmp_path):
    run = safeshift.train(
        "toy", out=tmp_path / "variant", method="dasar", preset=preset, settings=TINY_DASAR | COSTLY | settings
    )
    standard = train(tmp_path / "standard", "dasar", **COSTLY)
    assert np.isfinite(safeshift.evaluate(run, episodes=2).return_mean)
    # The toy's reward and cost do not depend on the action, so relabelling changes nothing there.
    assert (run.record.controller_sha256 == standard.record.controller_sha256) == (preset == "wo_va")


def test_the_best_safe_checkpoint_is_chosen_and_not_the_last():
    class Steady:
        def __init__(self, action):
            self.act = lambda state: np.full((len(state), 1), action)

    task = make_task(reward=lambda s, a, n: a[:, 0], cost=lambda s, a, n: a[:, 0] > 6)
    controllers = [Steady(action) for action in (3, 5.9, 5, 4, 7)]
    rng = np.random.default_rng(0)
    best, evidence = Selection().choose(range(5), controllers, task, Offset(), rng)
    assert (best, evidence["chosen"]["safe"]) == (1, True)
    assert run_episodes(task, Offset(), controllers[-1].act, task.start(rng, 1)).costs[0] > task.budget
    impossible = task.with_cost(lambda s, a, n: a[:, 0] / 7)
    best, evidence = Selection().choose(range(5), controllers, impossible, Offset(), rng)
    assert (best, evidence["chosen"]["safe"]) == (0, False)


@pytest.mark.parametrize(("method", "usual", "large"), [("ppo-lag", 1.5e6, 6e6), ("sac-lag", 1e6, 2e6)])
def test_only_a_large_robot_gets_an_allowance_and_the_users_settings_still_rule(method, usual, large):
    small, big = (configure(method, "fast", "", size, {}).learner for size in (18, 36))
    assert (small.steps, big.steps) == (usual, large)
    assert small.multiplier.allowance == 0 < big.multiplier.allowance
    own = configure(method, "fast", "", 36, {"learner.steps": 5000, "learner.multiplier.allowance": 0}).learner
    assert (own.steps, own.multiplier.allowance) == (5000, 0)


@pytest.mark.parametrize(
    ("method", "preset", "name"),
    [
        ("auto", "fast", "learner.initial_log_std"),
        ("ppo-lag", "fast", "learner.value_warmup"),
        ("cpo", "fast", "learner.initial_multiplier"),
        ("cloned", "fast", "selection.checkpoints"),
        ("sac-lag", "fast", "learner.critic_multiplier_start"),
        ("sac-lag", "paper", "learner.multiplier.integral"),
        ("dasar", "fast", "error_samples"),
        ("sac-lag-id", "fast", "discriminator.rate"),
        ("pearl", "fast", "encoding.rate"),
        ("vanilla", "fast", "encoding.updates"),
    ],
)
def test_a_setting_with_no_effect_gets_a_warning_but_not_again_on_resuming(method, preset, name, caplog):
    usual = (METHODS | META_METHODS)[method][preset]
    config = override(usual, {name: 1})
    assert restored(usual, asdict(config)) == config
    (warning,) = caplog.messages
    assert f"setting {name} has no effect" in warning
    with pytest.raises(InputError, match=f"setting {name}"):
        override(usual, {name: "much"})


def test_a_setting_gets_no_warning_if_another_puts_it_to_use(caplog):
    assert configure("dasar", "fast", "", 2, {"error_samples": 3, "backup": "sampled"}).error_samples == 3
    assert not caplog.messages


def test_the_share_held_out_is_a_setting_of_the_method_and_not_of_its_fits():
    with pytest.raises(InputError, match=r"unknown setting .* held_out_share"):
        configure("grounded", "fast", "", 2, {"grounding.residual.held_out_share": 0.3})


@pytest.mark.parametrize(
    ("method", "setting"), [("ppo-lag", {"learner.log_std": [-2, -3]}), ("cpo", {"learner.initial_log_std": -2})]
)
def test_a_new_policy_starts_with_the_noise_that_was_set(method, setting, caplog):
    learner = configure(method, "fast", "", 2, setting).learner
    assert learner.init(np.random.default_rng(0), 2, 1).policy.parameters.log_std == -2
    assert not caplog.messages
