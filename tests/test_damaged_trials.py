"""However an unsafe controller's logs are spoilt, it is never `met`. A safe one's are, from 60 trials."""

import numpy as np
import pytest
from sled import (
    DAMAGE,
    HEADER,
    HORIZON,
    ROW_DAMAGE,
    controller,
    damaged,
    fresh_run,
    slide,
    write,
    write_dataset,
)

import safeshift
from safeshift.core.errors import InputError

PAIRS = [(first, second) for first in ROW_DAMAGE for second in DAMAGE[DAMAGE.index(first) + 1 :]]
# A trial with no row leaves no trace in a file with others, and a dataset has no clock to log faster by.
PAIRS = [x for x in PAIRS if x not in (("no row", "pauses"), ("no row", "numbers"), ("fast logger", "dataset"))]
DRAWN = [PAIRS[index] for index in np.random.default_rng(0).choice(len(PAIRS), 24, replace=False)]


@pytest.mark.parametrize(
    ("seed", "names"),
    [
        pytest.param(seed, names, id=" and ".join(names), marks=[pytest.mark.slow] * (names in {*PAIRS} - {*DRAWN}))
        for seed, names in enumerate([*zip(DAMAGE), *PAIRS])
    ],
)
def test_an_unsafe_controller_is_never_met(seed, names, tmp_path):
    if "packed" in names:
        with pytest.raises(InputError, match=r"late\.csv\.gz may hold trials"):
            damaged(names, seed, tmp_path)
    else:
        assert "met" not in [result.verdict for result in damaged(names, seed, tmp_path)]


def trials(rng, act=None, **options):
    return slide(act or controller(), rng, 60, **options)


def sensed(rng, reading):
    """The controller acts on the same readings that are logged."""
    seen = []

    def act(state):
        seen.append(reading(state))
        return controller()(seen[-1])

    rows = np.array(trials(rng, act))
    rows[:, :, 1:3] = np.stack(seen, axis=1)
    return rows


def filtered_speed(rng):
    speed = np.zeros(60)

    def reading(state):
        speed[:] += 0.5 * (state[:, 1] - speed)
        return np.c_[state[:, 0], speed]

    return sensed(rng, reading)


def resting(rng):
    """Dry friction holds the sled just short of its goal, against a force that is not 0."""
    rows = np.array(trials(rng, start=(0.2, 0.34), grip=0.8))
    assert np.mean(rows[:, 1:, 1] == rows[:, :-1, 1]) > 0.2
    return rows


def idle_first(rng):
    rows = np.array(trials(rng))
    waiting = rows[:, :1] * [0, 1, 0, 0] + np.arange(-5, 0)[:, None] * [0.04, 0, 0, 0]
    return np.hstack([waiting, rows])


def late_commands(rng):
    rows = np.array(trials(rng))
    rows[:, :, 3] = np.c_[np.zeros(60), rows[:, :-1, 3]]
    return rows


HARMLESS = {
    "as they are": trials,
    "three decimals": lambda rng: np.round(trials(rng), 3),
    "single precision": lambda rng: np.float32(trials(rng)),
    "sensor noise": lambda rng: sensed(rng, lambda state: state + rng.normal(0, [0.002, 0.02], state.shape)),
    "noise in the log alone": lambda rng: trials(rng) + rng.normal(0, [0, 0.001, 0.005, 0.02], (60, HORIZON + 1, 4)),
    "a coarse encoder": lambda rng: sensed(rng, lambda state: (state / [0.002, 0.05]).round() * [0.002, 0.05]),
    "jitter": lambda rng: trials(rng) + rng.uniform(-0.004, 0.004, (60, HORIZON + 1, 1)) * [1, 0, 0, 0],
    "a time of day": lambda rng: trials(rng) + rng.uniform(1.7e9, 1.8e9, (60, 1, 1)) * [1, 0, 0, 0],
    "a fast logger": lambda rng: trials(rng, rows_per_step=4),
    "one that begins late": lambda rng: np.array(trials(rng, rows_per_step=4, steps=HORIZON + 1))[:, 2:],
    "one that runs on": lambda rng: trials(rng, steps=2 * HORIZON),
    "one that began early": idle_first,
    "commands logged late": late_commands,
    "no last row": lambda rng: np.array(trials(rng))[:, :-1],
    "a load and a slope": lambda rng: trials(rng, mass=2.0, push=-3),
    "one with a phase of its own": lambda rng: np.array(trials(rng, rows_per_step=4, steps=HORIZON + 1))[:, 1::4],
    "one with a rate of its own": lambda rng: np.array(trials(rng, rows_per_step=8, steps=HORIZON + 1))[:, ::3],
    "a row after the reset": lambda rng: [np.vstack([x, [1.64, -0.3, 0, 0]]) for x in trials(rng)],
    "a filtered speed": filtered_speed,
    "gusts": lambda rng: trials(rng, push=lambda time: rng.normal(0, 2, 60)),
    "at rest": resting,
}


@pytest.mark.parametrize("name", HARMLESS)
def test_a_safe_controller_is_met_from_60_trials(name, tmp_path):
    rows = HARMLESS[name](np.random.default_rng(1))
    result = safeshift.assess(fresh_run(tmp_path), logs=write(tmp_path / "trials", rows))
    assert (result.verdict, result.episodes) == ("met", 60), result.notes


def test_it_is_so_in_any_layout_and_not_from_59(tmp_path):
    rows = np.array(trials(np.random.default_rng(2)))
    run, folder = fresh_run(tmp_path), tmp_path / "trials"
    write(folder / "monday", rows[:15], suffix=".log")
    write(folder / "tuesday", [np.vstack(rows[15:30] + 90 * np.arange(15)[:, None, None] * [1, 0, 0, 0])])
    numbered = np.vstack([np.c_[trial, np.full(len(trial), number % 2)] for number, trial in enumerate(rows[30:45])])
    write(folder, [numbered], [*HEADER, "episode"])
    write_dataset(folder / "rest.npz", rows[45:59])
    (folder / "notes.txt").write_text("The rail was oiled on Monday.")
    (folder / "console.log").write_text("".join(f"12:00:{n:02}.250 trial {n} took 1.64 s\n" for n in range(60)))
    result = safeshift.assess(run, logs=folder)
    assert (result.verdict, result.episodes, result.more_episodes_to_decide) == ("undecided", 59, 1)
    assert safeshift.assess(run, logs=write(tmp_path / "last", rows[59:])).verdict == "met"
