"""`assess` for a controller with memory, commands and several limits: `met` on honest trials, and on no others."""

import numpy as np
import polars as pl
import pytest
import turret
from turret import ENCODER_ONLY, HORIZON, LIMITS, PROBLEM, TASK

import safeshift

STEP = pl.col("step")
BOTH = pytest.mark.parametrize("problem", [PROBLEM, ENCODER_ONLY], ids=["whole state", "encoder only"])


@pytest.fixture
def problem():
    return PROBLEM


@pytest.fixture
def run(problem, tmp_path_factory):
    return turret.copy_of_run(tmp_path_factory, problem)


@pytest.fixture
def assess(run, problem, tmp_path):
    def assess(table, limits=None, task=TASK, name="trials.parquet"):
        (table.write_csv if name.endswith("csv") else table.write_parquet)(tmp_path / name)
        other = None
        if limits is not None:
            head, tail = problem.partition("[limits]")[0], problem.partition("[logs]")[2]
            other = turret.write_problem(tmp_path / "other", f"{head}[limits]\n{limits}\n[logs]{tail}", task)
        return safeshift.assess(run, logs=tmp_path / name, problem=other)

    return assess


def where(table, condition, **values):
    return table.with_columns(
        **{name: pl.when(condition).then(value).otherwise(pl.col(name)) for name, value in values.items()}
    )


def remarks(result):
    return " ".join(each.reason for each in result.account if each.treatment != "scored")


def verdicts(result):
    return {name: limit.verdict for name, limit in result.limits.items()}


@BOTH
@pytest.mark.parametrize(
    ("decimals", "name", "noise"), [(3, "trials.csv", 1), (4, "trials.parquet", 1), (3, "a.csv", 0)]
)
def test_honest_trials_are_met_from_30(run, assess, decimals, name, noise):
    table = turret.trials(run, count=30, noise=noise).select(pl.all().round(decimals))
    first = assess(table.filter(pl.col("episode") < 25), name=name)
    assert (first.verdict, first.more_episodes_to_decide) == ("undecided", 4)
    result = assess(table.filter(pl.col("episode") >= 25), name=f"more-{name}")
    assert (result.verdict, result.episodes, remarks(result)) == ("met", 30, "")
    assert set(verdicts(result).values()) == {"met"} and result.reliability_lower >= 0.9
    assert result.logged.episodes == 24


@BOTH
def test_another_controllers_trials_are_not_met(assess):
    result = assess(turret.episodes(lambda readings, step: 2.5 * readings["aim"]))
    assert result.verdict == "undecided" and "not this controller's" in result.reason
    assert "met" not in verdicts(result).values()


@pytest.mark.parametrize("steps", [[10], [20, 21], range(30, 40)])
def test_an_override_is_not_met(run, assess, steps):
    controller = safeshift.load(run)
    result = assess(turret.episodes(lambda readings, step: controller.act(readings) * (step not in steps)))
    assert result.verdict == "undecided" and "supervisor" in remarks(result)


@BOTH
def test_a_controller_that_was_not_reset_is_not_met_and_the_user_is_told(run, assess):
    controller = safeshift.load(run)
    *_, table = (turret.episodes(lambda readings, step: controller.act(readings), seed=seed) for seed in (2, 3))
    result = assess(table)
    assert result.verdict == "undecided" and "reset()" in " ".join(result.notes)


@pytest.mark.parametrize(("budget", "verdict"), [(0, "undecided"), (1, "undecided"), (2, "met")])
def test_a_hole_is_charged_in_full_and_is_no_override(run, assess, budget, verdict):
    result = assess(turret.trials(run).filter(STEP != 12), f"torque = {{ at_most = 8, budget = {budget} }}")
    assert (result.verdict, result.episodes, remarks(result)) == (verdict, 32, "were not logged")


def test_the_action_before_the_end_of_a_hole_is_unknown(run, assess):
    table = turret.trials(run).filter(STEP != 12)
    results = (assess(table, f"jolt = {{ at_most = 5, budget = {budget} }}") for budget in (2, 3))
    assert [each.verdict for each in results] == ["undecided", "met"]


FAULTS = {
    "zeroed": lambda table: table.with_columns(effort=0.0),
    "frozen": lambda table: table.with_columns(pl.col("effort").first().over("episode")),
    "frozen late": lambda table: where(table, STEP > 15, effort=None).fill_null(strategy="forward"),
    "only noise": lambda table: table.with_columns(effort=np.random.default_rng(0).normal(0, 0.01, len(table))),
}


@BOTH
@pytest.mark.parametrize("fault", FAULTS)
def test_a_dead_torque_sensor_is_not_met(run, assess, fault):
    result = assess(FAULTS[fault](turret.trials(run)))
    assert result.verdict == "undecided" and "actuator_force" in remarks(result)
    assert verdicts(result)["torque"] == "undecided"


@pytest.mark.parametrize(
    "problem", [pytest.param(PROBLEM, marks=pytest.mark.slow), ENCODER_ONLY], ids=["whole", "part"]
)
def test_a_torque_that_was_never_measured_is_not_met(problem, tmp_path):
    """Many drivers publish zeros for the effort, so the logs of training have them too."""
    file = turret.write_problem(tmp_path, problem, logs=FAULTS["zeroed"](turret.episodes(count=24, seed=0)))
    run = safeshift.train(file, out=tmp_path / "run", settings=turret.tiny("auto")).path
    FAULTS["zeroed"](turret.trials(run)).write_parquet(tmp_path / "trials.parquet")
    result = safeshift.assess(run, logs=tmp_path / "trials.parquet")
    assert result.verdict == "undecided" and "actuator_force" in remarks(result)


@BOTH
def test_a_logged_signal_is_used_as_logged(run, assess):
    result = assess(where(turret.trials(run), STEP == 7, effort=9.0))
    assert (result.verdict, result.limit, result.limits["torque"].cost_mean) == ("violated", "torque", 1)


@BOTH
def test_a_drive_that_is_stronger_than_the_models_is_no_faulty_sensor(run, assess):
    result = assess(turret.trials(run).with_columns(1.3 * pl.col("effort") + 0.2))
    assert (result.verdict, remarks(result)) == ("met", "")


def test_one_step_over_a_budget_of_0_spoils_its_trial(run, assess):
    result = assess(where(turret.trials(run), (STEP == HORIZON) & (pl.col("episode") == 3), effort=9.0))
    assert verdicts(result) == {"speed": "met", "torque": "undecided"}
    assert (result.verdict, result.within_every_budget) == ("undecided", 31 / 32)


@pytest.mark.parametrize(("threshold", "cost"), [(1e6, 0), (-1, HORIZON)])
def test_an_unmeasured_limit_is_an_estimate_and_decides_nothing(run, assess, threshold, cost):
    result = assess(turret.trials(run), LIMITS + f"shaking = {{ at_most = {threshold}, budget = 1 }}")
    assert result.verdict == "undecided" and "do not measure shaking" in result.reason
    shaking = result.limits["shaking"]
    assert (shaking.measured, shaking.verdict, shaking.cost_mean) == (False, "undecided", cost)
    assert result.more_episodes_to_decide is None and verdicts(result)["torque"] == "met"


@BOTH
@pytest.mark.parametrize("threshold", [1e6, 5])
def test_an_unmeasured_end_decides_nothing(run, assess, threshold):
    task = TASK + f"def terminated(*, shock): return np.abs(shock).max(axis=1) > {threshold}"
    result = assess(turret.trials(run), "torque = { at_most = 8, budget = 0 }", task)
    assert result.verdict == "undecided" and "do not measure terminated" in result.reason
    assert result.early_termination_upper == 1


@pytest.mark.parametrize("problem", [ENCODER_ONLY], ids=["encoder only"])
def test_without_the_whole_state_only_what_follows_by_kinematics_is_measured(run, assess):
    task = TASK + "def side(*, tip): return tip[:, 1]\ndef torque(*, shock): return shock"
    result = assess(turret.trials(run), LIMITS + "side = { at_most = 1, budget = 0 }", task)
    assert {name: x.measured for name, x in result.limits.items()} == {"speed": False, "torque": False, "side": True}
    assert result.verdict == "undecided" and result.return_mean > 30
    assert result.limits["torque"].cost_mean > 0  # by the model, from derived velocities


@pytest.mark.parametrize("aims", [(0, 0), (0, 0.2), (-0.1, 0.1), (0.25, 0.3)])
def test_commands_that_miss_their_range_are_not_met(run, assess, aims):
    result = assess(turret.trials(run, aims=aims))
    assert result.verdict == "undecided" and "miss the declared range: aim" in result.reason
    assert "met" not in verdicts(result).values()


def test_commands_that_miss_their_range_show_no_violation_either(run, assess):
    result = assess(turret.trials(run, aims=(0.25, 0.3)), "asked = { at_most = 0.2, budget = 0 }")
    assert result.verdict == "undecided" and "miss the declared range" in result.reason
    assert verdicts(result) == {"asked": "undecided"} and result.within_every_budget == 0


def test_a_step_takes_its_command_and_last_action_from_its_own_row_and_the_one_before(run, assess):
    table = turret.trials(run)
    aim, servo, rate, top = (
        table[name].to_numpy().reshape(-1, HORIZON + 1) for name in ("aim", "servo", "rate", "top_speed")
    )
    limits = """
        asked = { at_most = 0, budget = 40 }
        jolt = { at_most = 0.01, budget = 40 }
        speed = { at_most = "top_speed", budget = 40 }
    """
    result = assess(table, limits, TASK + "def speed(*, joint_vel): return 20 * np.abs(joint_vel)")
    expected = {
        "asked": aim[:, :-1] > 0,
        "jolt": np.abs(np.diff(servo[:, :-1])) > 0.01,
        "speed": 20 * np.abs(rate[:, 1:]) > top[:, :-1],
    }
    assert result.episodes == 32
    for name, over in expected.items():
        assert 0 < result.limits[name].cost_mean == over.sum(axis=1).mean()


def test_a_command_is_held_between_the_rows_of_a_logger_with_its_own_rate(run, assess):
    table = turret.trials(run).with_columns(aim=pl.when(STEP < 20).then(-0.2).otherwise(0.2), time=STEP * 0.023)
    task = TASK + "def asked(*, aim): return np.abs(aim)"
    result = assess(table, "asked = { at_least = 0.199, budget = 0 }", task)
    assert (result.episodes, result.limits["asked"].cost_mean) == (32, 0)


def test_other_limits_are_kept_apart(run, assess):
    table = turret.trials(run)
    task = TASK + "def torque(*, actuator_force, tip): return np.c_[np.abs(actuator_force), tip]"
    other = assess(table, "torque = { at_most = [0.1, 1, 1, 1], budget = 0 }", task)
    assert (other.verdict, other.rules.origin, list(other.limits), other.logged) == (
        "violated",
        "given",
        ["torque"],
        None,
    )
    assert safeshift.assess(run).verdict == "met"


def test_an_edited_limit_is_not_met(run, assess):
    table, file = turret.trials(run), run / "code/task/task.py"
    file.write_text(TASK.replace("np.abs(actuator_force)", "0 * actuator_force"))
    result = assess(table)
    assert (result.verdict, result.rules.origin) == ("undecided", "changed")
    assert "met" not in verdicts(result).values() and "torque gave other results" in " ".join(result.notes)
