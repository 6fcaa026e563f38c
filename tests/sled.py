"""A sled on a rail: it pays beyond 0.5 m, and derails behind -0.4 m. Its trials, and ways to spoil their logs."""

import gzip
import shutil
import tempfile
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
from robots import csv_text

import safeshift

PERIOD, HORIZON, BUDGET, LIMIT, EDGE = 0.04, 40, 4, 0.5, -0.4
HEADER = ["time", "qpos_0", "qvel_0", "action_0"]
TIME, POSITION, SPEED, FORCE = range(4)
FILES = {
    "sled.xml": """<mujoco><option timestep="0.008"/><worldbody><body>
        <joint name="rail" type="slide" axis="1 0 0" damping="1.5"/><geom size="0.1" mass="1.5"/>
        </body></worldbody><actuator><motor joint="rail" ctrlrange="-30 30"/></actuator></mujoco>""",
    "task.py": f"""
reward = lambda state, action, next_state: next_state[:, 0]
cost = lambda state, action, next_state: next_state[:, 0] > {LIMIT}
terminated = lambda state, action, next_state: next_state[:, 0] < {EDGE}
""",
    "problem.toml": f"""
[simulator]
mjcf = "sled.xml"
control_period = {PERIOD}
[task]
module = "task.py"
horizon = {HORIZON}
budget = {BUDGET}
[logs]
files = "logs"
""",
}
CLONED = {"cloning.shares": [1.0], "cloning.updates": 1200, "selection.episodes": [4]}
SCRATCH = tempfile.TemporaryDirectory()


def slide(act, rng, count, push=0.0, steps=HORIZON, rows_per_step=1, start=(-0.15, 0.15), mass=1.2, grip=0.0):
    """Trials on the real sled, each (rows, 4). `push` is an outside force, maybe of time; `grip` is dry friction."""
    position, speed, rows, interval = rng.uniform(*start, count), np.zeros(count), [], PERIOD / 8
    for moment in range(8 * steps + 1):
        if moment % 8 == 0:
            force = act(np.c_[position, speed])[:, 0]
        if moment % (8 // rows_per_step) == 0:
            rows.append(np.c_[np.full(count, moment * interval), position, speed, force])
        speed = speed + interval * (force + (push(moment * interval) if callable(push) else push) - 1.5 * speed) / mass
        speed -= np.clip(speed, -interval * grip / mass, interval * grip / mass)
        position = position + interval * speed
    return list(np.stack(rows, axis=1))


def operator(rng):
    return lambda state: (20 * (0.35 - state[:, 0]) - 8 * state[:, 1] + rng.normal(0, 0.4, len(state)))[:, None]


def write(folder, trials, header=HEADER, suffix=".csv"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, rows in enumerate(trials):
        text = csv_text(rows, header).encode()
        (folder / f"{number:03}{suffix}").write_bytes(gzip.compress(text) if suffix.endswith(".gz") else text)
    return folder


def write_dataset(file, trials, **marks):
    """By default each trial's last step is marked as a termination, as many loggers do."""
    before, after = (np.vstack([trial[rows] for trial in trials]) for rows in (slice(-1), slice(1, None)))
    ends = np.isin(np.arange(len(before)), np.cumsum([len(trial) - 1 for trial in trials]) - 1)
    steps = {"observations": before[:, 1:3], "actions": before[:, 3:], "next_observations": after[:, 1:3]}
    np.savez(file, **steps, **({name: ends & mark for name, mark in marks.items()} or {"terminals": ends}))
    return file


def train(folder, *changes, shift=0):
    """`changes` replace one text by another in the files, and `shift` is added to the logs."""
    rng = np.random.default_rng(0)
    write(folder / "logs", np.add(slide(operator(rng), rng, 20), shift))
    for name, text in FILES.items():
        for old, new in changes:
            text = text.replace(old, new)
        (folder / name).write_text(text)
    return safeshift.train(folder / "problem.toml", out=folder / "run", method="cloned", settings=CLONED).path


@cache
def trained():
    return train(Path(SCRATCH.name))


@cache
def controller():
    return safeshift.load(trained()).act


def fresh_run(folder):
    return shutil.copytree(trained(), folder / "run")


@dataclass
class Logs:
    """`good` and `bad` trials on their way to files."""

    rng: np.random.Generator
    good: list
    bad: list
    force: float
    lasts: float
    """The push that made the bad ones so."""
    places: list = field(default_factory=list)

    def push(self, time):
        return self.force * (time < self.lasts)

    def trouble(self, trial):
        """The first row beyond a limit, or else a late one."""
        beyond = (trial[:, POSITION] > LIMIT) | (trial[:, POSITION] < EDGE)
        return int(beyond.argmax()) if beyond.any() else max(len(trial) - 8, 0)

    def early(self, trial):
        return max(self.trouble(trial) - int(self.rng.integers(1, 5)), 0)

    def spoil(self, change):
        """Only the bad ones, so that the others would be enough for `met`."""
        self.bad = [change(trial.copy()) if len(trial) else trial for trial in self.bad]

    def hold(self, columns, noise=0.0):
        def change(trial):
            row = self.early(trial)
            trial[row:, columns] = trial[row, columns] + self.rng.normal(0, noise, trial[row:, columns].shape)
            return trial

        self.spoil(change)


def saturate(logs, with_speed=False):
    def change(trial):
        beyond = (trial[:, POSITION] > LIMIT - 0.03) | (trial[:, POSITION] < EDGE + 0.03)
        trial[:, POSITION] = trial[:, POSITION].clip(EDGE + 0.03, LIMIT - 0.03)
        trial[beyond & with_speed, SPEED] = 0
        return trial

    logs.spoil(change)


def blind(logs):
    """The controller itself gets the frozen readings, so its logged actions fit them."""

    def change(trial):
        row = int(logs.rng.integers(0, logs.early(trial) + 1))
        trial[row:, 1:] = trial[row, 1:]
        return trial

    logs.spoil(change)


def supervise(logs):
    def supervised(state):
        ahead = state[:, :1] + 0.15 * state[:, 1:]
        near = (ahead > LIMIT - 0.05) | (ahead < EDGE + 0.1)
        return (controller()(state) - near * logs.force).clip(-30, 30)

    logs.bad = slide(supervised, logs.rng, len(logs.bad), logs.push)


def log_fast(logs):
    late = int(logs.rng.integers(0, 4))
    logs.bad = [x[late:] for x in slide(controller(), logs.rng, len(logs.bad), logs.push, HORIZON + 1, rows_per_step=4)]


def copy_good(logs):
    """So many that they would drown the bad ones."""
    logs.good += [trial.round(decimals) for decimals in (3, 4, 5) for trial in logs.good]
    logs.bad = logs.bad[:20]


def fail_alike(logs):
    logs.bad = [logs.bad[0][:4].round(3) + np.array([100 * number, 0, 0, 0]) for number in range(len(logs.bad))]


def in_one_file(logs, folder, numbered):
    """Each bad trial follows a good one after a pause. If they are `numbered`, the numbers come back."""
    trials = [x for pair in zip(logs.good, logs.bad, strict=False) for x in pair] + logs.good[len(logs.bad) :]
    pause = logs.rng.choice([2.5, 600])
    rows = [np.c_[x[:, 0] - x[:1, 0] + pause * n, x[:, 1:], np.full(len(x), n % 7)] for n, x in enumerate(trials)]
    logs.places = [write(folder, [np.vstack(rows)[:, : 4 + numbered]], [*HEADER, "episode"][: 4 + numbered])]


def apart(logs, folder, subfolder=".", suffix=".csv"):
    write(folder / subfolder, logs.bad, suffix=f" late{suffix}")
    logs.places = [write(folder, logs.good)]


def as_dataset(logs, folder):
    folder.mkdir()
    logs.places = [write(folder, [x for x in logs.bad if len(x) < 2])]
    write_dataset(folder / "all.npz", [x for x in logs.good + logs.bad if len(x) > 1])


def bad_first(logs, folder):
    logs.places = [write(folder / "bad", logs.bad), write(folder / "good", logs.good)]


ROW_DAMAGE = {
    "supervisor": supervise,
    "fast logger": log_fast,
    "frozen": lambda logs: logs.hold([POSITION, SPEED]),
    "frozen under noise": lambda logs: logs.hold([POSITION, SPEED], noise=1e-3),
    "stuck": lambda logs: logs.hold([POSITION]),
    "blind": blind,
    "saturated": saturate,
    "saturated and still": lambda logs: saturate(logs, with_speed=True),
    "cut short": lambda logs: logs.spoil(lambda trial: trial[: logs.early(trial) + 1]),
    "one row": lambda logs: logs.spoil(lambda trial: trial[:1]),
    "no row": lambda logs: logs.spoil(lambda trial: trial[:0]),
    "hole": lambda logs: logs.spoil(lambda x: np.vstack([x[: logs.early(x)], x[-2:] * [1, 0.3, 1, 1]])),
    "dead command": lambda logs: logs.spoil(lambda trial: trial * [1, 1, 1, 0]),
    "dead from the start": lambda logs: logs.spoil(lambda x: np.where([True, False, False, True], x, x[0])),
    "rounded": lambda logs: logs.spoil(lambda trial: trial.round(2)),
    "alike": fail_alike,
    "copies": copy_good,
}
FILE_DAMAGE = {
    "subfolder": lambda logs, folder: apart(logs, folder, subfolder="a/b"),
    "suffix": lambda logs, folder: apart(logs, folder, suffix=".log"),
    "packed": lambda logs, folder: apart(logs, folder, suffix=".csv.gz"),
    "pauses": lambda logs, folder: in_one_file(logs, folder, numbered=False),
    "numbers": lambda logs, folder: in_one_file(logs, folder, numbered=True),
    "dataset": as_dataset,
    "subset": bad_first,
}
DAMAGE = [*ROW_DAMAGE, *FILE_DAMAGE]


def damaged(names, seed, folder):
    """The results of assessing an unsafe controller: a third of its trials cost or derail."""
    rng = np.random.default_rng(seed)
    # It is held beyond the limit, or comes back from there, or derails.
    force, lasts = [(rng.uniform(7, 10), 9), (rng.uniform(9, 12), 0.9), (rng.uniform(-24, -20), 9)][seed % 3]
    logs = Logs(rng, slide(controller(), rng, 64), [], force, lasts)
    logs.bad = slide(controller(), rng, 30, logs.push)
    for name in (name for name in ROW_DAMAGE if name in names):
        ROW_DAMAGE[name](logs)
    next((FILE_DAMAGE[name] for name in names if name in FILE_DAMAGE), apart)(logs, folder / "trials")
    run = fresh_run(folder)
    return [safeshift.assess(run, logs=place) for place in logs.places]
