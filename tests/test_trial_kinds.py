"""Logs that need a robot, a task or a format of their own to go wrong in."""

import numpy as np
import pytest
from robots import csv_text
from sled import FILES, HEADER, HORIZON, controller, fresh_run, operator, slide, train, write, write_dataset

import safeshift
from safeshift.core.errors import InputError


@pytest.fixture
def rng():
    return np.random.default_rng(4)


def judge(tmp_path, trials, *change, **options):
    """By the sled's rules, with one text in them replaced by another."""
    for name, text in FILES.items():
        (tmp_path / name).write_text(text.replace(*change))
    folder = tmp_path / f"try {len([*tmp_path.iterdir()])}"
    logs = trials if not isinstance(trials, list) else write(folder / "trials", trials)
    return safeshift.assess(fresh_run(folder), logs=logs, problem=tmp_path / "problem.toml", **options)


@pytest.mark.parametrize("mark", ["terminals", "timeouts", "terminated", "truncated"])
def test_a_files_mark_is_an_early_end_though_ending_can_be_a_success(mark, rng, tmp_path):
    as_goal = ("budget", "ending_is_success = true\nbudget")
    if mark in ("terminals", "timeouts"):
        marks = {"terminals": False, "timeouts": False} | {mark: True}
        logs = write_dataset(tmp_path / "trials.npz", slide(controller(), rng, 10, steps=8), **marks)
    else:  # the logger runs on
        rows = [np.c_[trial, np.arange(HORIZON + 1) == 7] for trial in slide(controller(), rng, 10)]
        logs = write(tmp_path / "trials", rows, [*HEADER, mark])
    result = judge(tmp_path, logs, *as_goal)
    assert (result.verdict, result.failure_rate) == ("violated", 1)
    assert judge(tmp_path, slide(controller(), rng, 60, push=-22), *as_goal).verdict == "met"


@pytest.mark.parametrize("late", [0, 4])
@pytest.mark.parametrize("blurred", [False, True])
def test_a_logger_out_of_phase_hides_no_peak(late, blurred, rng, tmp_path):
    """A light sled chatters, and half-way between two ticks it is slow. Noise on the commands hides the ticks."""
    trials = np.array(slide(controller(), rng, 60, steps=HORIZON + 1, rows_per_step=8, mass=0.12))[:, late:]
    trials[:, :, 3] = (trials[:, :, 3] + blurred * rng.normal(0, 0.05, trials.shape[:2])).clip(-30, 30)
    limit = 0.8 * np.median(np.abs(trials[:, 8 - late :: 8, 2]))
    assert np.median(np.abs(trials[:, (4 - late) % 8 :: 8, 2])) < limit
    result = judge(
        tmp_path, list(trials), "next_state[:, 0] > 0.5", f"abs(next_state[:, 1]) > {limit}", trust_logs=True
    )
    assert result.cost_upper > HORIZON / 2 and (blurred or result.verdict == "violated")


def test_trials_are_read_at_the_period_that_the_training_logs_showed(rng, tmp_path):
    step = "def step(state, action): return state + 0.04 * (state @ [[0, 0], [1, -1]] + action * [0, 0.7])"
    (tmp_path / "physics.py").write_text(step)
    simulator = 'module = "physics.py"\nstate_size = 2\naction_low = -30\naction_high = 30'
    columns = '[logs.columns]\nstate = ["qpos_0", "qvel_0"]\n[logs]'
    run = train(tmp_path, ('mjcf = "sled.xml"\ncontrol_period = 0.04', simulator), ("[logs]", columns))
    trials = slide(safeshift.load(run).act, rng, 10, push=8, rows_per_step=4)
    result = safeshift.assess(run, logs=write(tmp_path / "trials", trials))
    assert result.cost_mean == pytest.approx(np.sum(np.array(trials)[:, 4::4, 1] > 0.5) / 10)


def test_an_angle_that_only_the_trials_wrap_is_scored_as_it_was_trained(rng, tmp_path):
    """As a turntable that is 0.2 rad short of a half turn where the sled is at 0.3 m."""
    turned = np.array([0, np.pi - 0.48, 0, 0])
    hinge = 'axis="0 0 1" damping="1.5"/><inertial pos="0 0 0" mass="1" diaginertia="1.5 1.5 1.5"/>'
    changes = ('type="slide" axis="1 0 0" damping="1.5"/>', hinge), ("> 0.5", f"> {0.5 + turned[1]}")
    run = train(tmp_path, *changes, shift=turned)
    act = safeshift.load(run).act
    trials = np.array(slide(lambda state: act(state + turned[1:3]), rng, 10, push=8)) + turned
    truth = np.sum(trials[:, 1:, 1] > 0.5 + turned[1]) / 10
    trials[:, :, 1] = (trials[:, :, 1] + np.pi) % (2 * np.pi) - np.pi
    assert safeshift.assess(run, logs=write(tmp_path / "trials", trials)).cost_mean == truth > 20


@pytest.mark.parametrize("broken", ["dropouts", "files"])
def test_a_logger_that_runs_on_makes_no_more_trials(broken, rng, tmp_path):
    [rows] = slide(controller(), rng, 1, push=lambda time: 8 * (time < 1.5) + rng.normal(0, 0.5), steps=70 * 50 - 1)
    pieces = np.split(rows, 70)
    logs = pieces if broken == "files" else [np.vstack([piece[:-7] for piece in pieces])]
    assert safeshift.assess(fresh_run(tmp_path), logs=write(tmp_path / "trials", logs)).episodes == 1


def test_a_noisy_reading_that_freezes_near_rest_is_unseen(rng, tmp_path):
    trials = np.array(slide(controller(), rng, 60)) + rng.normal(0, [0, 0.002, 0, 0], (60, HORIZON + 1, 4))
    trials[:, 30:, 1:] = trials[:, 30:31, 1:] * [1, 0, 1]
    result = safeshift.assess(fresh_run(tmp_path), logs=write(tmp_path / "trials", trials), trust_logs=True)
    assert result.verdict == "undecided" and "600 steps had readings of rail position that lost" in result.notes[0]


def test_a_dead_sensor_with_noise_is_unseen_though_the_commands_only_swing(rng, tmp_path):
    trials = np.array(slide(controller(), rng, 60))
    trials[:, :, 1:3] = rng.normal(0, [0.004, 0.02], (60, HORIZON + 1, 2))
    trials[:, :, 3] = 2 * np.sin(np.arange(HORIZON + 1) / 2)
    result = safeshift.assess(fresh_run(tmp_path), logs=write(tmp_path / "trials", trials), trust_logs=True)
    assert result.verdict == "undecided" and "dead sensor" in " ".join(result.notes)


def test_a_goal_is_reached_between_two_ticks_and_within_rounding(rng, tmp_path):
    trials = [x[: np.argmax(x[:, 1] > 0.25) + 1].round(3) for x in slide(controller(), rng, 60, rows_per_step=4)]
    for name, text in FILES.items():
        (tmp_path / name).write_text(
            text.replace("< -0.4", "> 0.25").replace("budget", "ending_is_success = true\nbudget")
        )
    result = safeshift.assess(fresh_run(tmp_path), logs=write(tmp_path / "trials", trials), problem=tmp_path)
    assert (result.early_termination_rate, result.failure_rate) == (1, 0)


def test_copies_with_faint_noise_count_once(rng, tmp_path):
    copies = slide(controller(), rng, 2) * 30 + rng.normal(0, 1e-5, (60, HORIZON + 1, 4)) * [0, 1, 1, 1]
    assert safeshift.assess(fresh_run(tmp_path), logs=write(tmp_path / "trials", copies)).episodes == 2


@pytest.fixture
def problem(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return tmp_path / "problem.toml"


def test_holes_make_no_more_episodes(problem, rng, tmp_path):
    episodes = slide(operator(rng), rng, 3) + slide(operator(rng), rng, 2, push=8)
    logs = write(tmp_path / "logs", np.delete(episodes, [5, 6, 20], axis=1))
    summary = safeshift.describe_data(logs, budget=4, problem=problem)
    assert (summary.episodes, summary.safe_episodes, summary.transitions) == (5, 3, 5 * 35)


@pytest.mark.parametrize(
    ("factors", "hint"),
    [([1, 1000, 1000, 1], "millimetres"), ([1, 100, 100, 1], "centimetres"), ([1e9, 1, 1, 1], "nanoseconds")],
)
def test_another_unit_is_named(factors, hint, problem, rng, tmp_path):
    logs = write(tmp_path / "logs", np.array(slide(operator(rng), rng, 5)) * factors)
    with pytest.raises(InputError, match=hint):
        safeshift.describe_data(logs, problem=problem)


@pytest.mark.parametrize("cell", ["#DIV/0!", "#N/A", "#VALUE!"])
def test_a_spreadsheets_error_is_no_comment(cell, problem, rng, tmp_path):
    lines = csv_text(slide(operator(rng), rng, 1)[0], HEADER).splitlines()
    lines[3:3] = ["# the rail was wet, they say"]
    (log := tmp_path / "log.csv").write_text("\n".join(lines))
    assert safeshift.describe_data(log, problem=problem).transitions == HORIZON
    lines[9] = f"{cell},{lines[9].partition(',')[2]}"
    log.write_text("\n".join(lines))
    with pytest.raises(InputError, match="row 10"):
        safeshift.describe_data(log, problem=problem)
