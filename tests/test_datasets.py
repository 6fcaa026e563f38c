"""DSRL, D4RL, Minari and tables, in and out."""

import json
from dataclasses import replace

import gymnasium
import h5py
import minari
import numpy as np
import polars as pl
import pytest
from gymnasium.utils.env_checker import check_env
from robots import arm, csv_text, record, write_problem

import safeshift
import safeshift.envs
from safeshift.cli.main import main
from safeshift.core.episodes import Episodes, Transitions
from safeshift.core.errors import InputError
from safeshift.core.layout import Layout
from safeshift.data import datasets
from safeshift.data.arrays import arrays_of
from safeshift.data.logs import read_logs
from safeshift.tasks.catalogue import BENCHMARKS

# A fall in one step, a time-out, a fall on the time limit, and an unfinished episode. States are (episode, clock).
STATE = np.array([(episode, clock) for episode, length in enumerate([1, 4, 4, 2]) for clock in range(length)], float)
ROW = np.arange(len(STATE))
LOGS = Episodes(
    Transitions(
        STATE,
        ROW[:, None] / 20,
        STATE + np.array([0, 1]),
        ROW + 1.0,
        np.isin(ROW, [0, 2, 4, 8])[:, None] * 0.5,
        np.isin(ROW, [0, 8]),
        np.isin(ROW, [4, 8, 10]),
        ROW < 0,
    )
)


def assert_same(logs):
    for got, expected in zip(logs.steps, LOGS.steps, strict=True):
        np.testing.assert_array_equal(got, expected)


def hdf5(path, **changes):
    with h5py.File(path, "w") as file:
        file.update({key: value for key, value in (arrays_of(LOGS) | changes).items() if value is not None})
    return path


def minari_with(folder, key, change):
    datasets.write(folder / "own-v0", LOGS, "minari")
    with h5py.File(folder / "own-v0/data/main_data.hdf5", "a") as file:
        for episode in file.values():
            episode[key] = change(episode.pop(key)[()])
    return folder / "own-v0"


def test_every_format_converts_to_every_other_without_loss(tmp_path, capsys):
    source = hdf5(tmp_path / "in.hdf5", costs=LOGS.steps.cost[:, None].astype("f4"), timeouts=np.isin(ROW, [4, 8]) * 1)
    for name in ("a.npz", "robot-v0", "b.hdf5"):
        assert main(["data", "convert", str(source), "--out", str(tmp_path / name)]) == 0
        assert_same(datasets.read(source := tmp_path / name))
    capsys.readouterr()
    assert main(["data", "info", str(tmp_path / "robot-v0"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["cost_mean"] == 0.5
    for out, message in ((source, "already exists"), (tmp_path / "c.txt", "name an npz")):
        with pytest.raises(InputError, match=message):
            safeshift.convert_data(source, out=out)


def test_minari_reads_what_we_write(tmp_path):
    datasets.write(tmp_path / "own-v0", LOGS, "minari")
    episode = minari.MinariDataset(tmp_path / "own-v0/data")[1]
    assert (episode.infos["cost"].tolist(), episode.observations[-1].tolist()) == ([0, 0, 0.5, 0, 0.5], [1, 4])


def test_a_minari_cost_lands_on_its_step_with_or_without_the_resets_row(tmp_path):
    assert_same(datasets.read(minari_with(tmp_path / "a", "infos/cost", lambda cost: cost[1:])))
    with pytest.raises(InputError, match="'infos/cost' of episode_0 has 3 rows for 1 steps"):
        datasets.read(minari_with(tmp_path / "b", "infos/cost", lambda cost: np.r_[0, cost]))
    old = datasets.read(minari_with(tmp_path / "c", "observations", lambda states: states[:-1]))
    assert old.costs.tolist() == LOGS.costs.tolist()


@pytest.mark.parametrize("form", ["arrow", "parquet"])
def test_minaris_tables_are_padded_at_their_end(form, tmp_path):
    (tmp_path / "metadata.json").write_text(json.dumps({"data_format": form, "env_spec": "os:abort"}))
    for number in range(len(LOGS)):
        steps = LOGS.select(np.arange(len(LOGS)) == number).steps
        padded = zip(
            ("actions", "rewards", "terminations", "truncations"), (steps[n] for n in (1, 3, 5, 6)), strict=True
        )
        table = pl.DataFrame({key: np.concatenate([x, np.zeros_like(x[:1])]) for key, x in padded})
        table = table.with_columns(
            observations=np.vstack([steps.state, steps.next_state[-1]]),
            infos=pl.Series([{"cost": cost} for cost in [0.0, *steps.cost]]),
        )
        (tmp_path / str(number)).mkdir()
        (table.write_ipc if form == "arrow" else table.write_parquet)(tmp_path / f"{number}/part-0.{form}")
    assert_same(datasets.read(tmp_path))


def test_d4rl_keeps_its_costs_and_gives_models_no_step_across_a_reset(tmp_path):
    path = hdf5(tmp_path / "d4rl.hdf5", next_observations=None)
    assert datasets.read(path).costs.tolist() == LOGS.costs.tolist()
    apart = {"observations": STATE[:, 1:], "infos/qpos": STATE[:, :1], "infos/qvel": STATE[:, 1:], "costs": None}
    for source in (path, hdf5(tmp_path / "apart.hdf5", next_observations=None, **apart)):
        steps = read_logs([source], Layout.plain(2, 1), None).stretches.steps
        assert (steps.next_state - steps.state).tolist() == [[0, 1]] * 7
    with pytest.raises(InputError, match="resets cannot be found"):
        datasets.read(hdf5(tmp_path / "old.hdf5", next_observations=None, timeouts=None))


def test_a_missing_cost_is_an_error_unless_a_task_supplies_it(tmp_path):
    problem = write_problem(tmp_path, logs=record(arm(), 10, 24))
    datasets.write(tmp_path / "own-v0", LOGS, "minari")
    with h5py.File(tmp_path / "own-v0/data/main_data.hdf5", "a") as file:
        del file["episode_2/infos"]
    for source in (hdf5(tmp_path / "d4rl.hdf5", costs=None), tmp_path / "own-v0", tmp_path / "logs/000.csv"):
        with pytest.raises(InputError, match="never taken for zero"):
            safeshift.describe_data(source)
    written = safeshift.convert_data(tmp_path / "logs", out=tmp_path / "scored.hdf5", problem=problem)
    assert safeshift.describe_data(tmp_path / "scored.hdf5") == replace(written, limits={})  # a file has no budget
    assert written.limits["cost"].cost_mean == written.cost_mean
    assert (written.episodes, written.transitions, written.cost_mean > 0) == (10, 240, True)


def test_a_table_with_rewards_and_costs_is_a_dataset(tmp_path):
    header = ["episode", "state_0", "action_0", "Reward", "cost", "terminated"]
    rows = np.array(
        [[0, 0, 1, 2, 1, 0], [0, 1, 1, 3, 0, 1], [0, 2, 0, 0, 0, 0], [1, 5, 1, 4, 1, 0], [1, 6, 0, 0, 0, 0]]
    )
    (tmp_path / "a.csv").write_text(csv_text(rows, header))
    logs = datasets.read(tmp_path / "a.csv")
    assert (logs.returns.tolist(), logs.costs.tolist(), logs.failed(False).tolist()) == ([5, 4], [1, 1], [True, False])
    every_row_a_step = (
        "state_0,action_0,reward,cost,truncated\n0,1,2,0,False\n1,1,3,1,True\n7,1,4,0,False\n8,1,5,1,True"
    )
    (tmp_path / "a.csv").write_text(every_row_a_step)
    logs = datasets.read(tmp_path / "a.csv")
    assert (logs.returns.tolist(), logs.costs.tolist()) == ([5, 9], [1, 1])
    assert logs.steps.next_state[:, 0].tolist() == [1, 1, 8, 8]


def test_a_huge_or_damaged_hdf5_is_refused_before_it_is_read(tmp_path):
    with h5py.File(hdf5(tmp_path / "huge.hdf5", observations=None), "a") as file:
        file.create_dataset("observations", (10**10, 2), "f8", chunks=True)
    (tmp_path / "cut.hdf5").write_bytes(hdf5(tmp_path / "whole.hdf5").read_bytes()[:900])
    for name, message in (("huge", "limits"), ("cut", "not a readable HDF5")):
        with pytest.raises(InputError, match=rf"{name}\.hdf5.*{message}"):
            datasets.read(tmp_path / f"{name}.hdf5")


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize("task", [name for name, source in BENCHMARKS.items() if not source.reads])
def test_our_tasks_pass_gymnasiums_checker(task):
    check_env(gymnasium.make(f"safeshift/{task.title()}-v0").unwrapped)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_our_tasks_record_under_minari_with_their_costs(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = minari.DataCollector(gymnasium.make("safeshift/Toy-v0", gap={"stretch": 2}), record_infos=True)
    env.reset(seed=0)
    costs = [env.step(np.array([1, 0.1], np.float32))[4]["cost"] for _ in range(30)]
    env.create_dataset("toy-v0")
    logs = datasets.read(tmp_path / "toy-v0")
    assert logs.steps.cost.tolist() == costs != [0] * 30
    np.testing.assert_allclose(logs.steps.next_state[0] - logs.steps.state[0], [1, 0.2], atol=1e-6)
