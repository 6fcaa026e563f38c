import numpy as np
import pytest

import safeshift
from safeshift.core.errors import InputError
from safeshift.data import arrays, datasets, files
from safeshift.data.logs import read_logs
from safeshift.data.scoring import as_episodes
from safeshift.runs import archive
from safeshift.sims.layouts import layout_of
from safeshift.tasks.catalogue import BENCHMARKS, benchmark
from safeshift.tasks.datasets import WEIGHTS, record_logs

TASK, SYSTEM = benchmark("toy").build()


@pytest.fixture
def stored(tmp_path):
    safeshift.make_data("toy", out=tmp_path / "clean.npz", episodes=5)
    return dict(np.load(tmp_path / "clean.npz"))


def logs_in(file, task, system):
    return as_episodes(read_logs([file], layout_of(system), system.actions, system, task_name=task.name), task)[0]


def read(tmp_path, arrays):
    np.savez(tmp_path / "logs.npz", **{key: value for key, value in arrays.items() if value is not None})
    return logs_in(tmp_path / "logs.npz", TASK, SYSTEM)


def changed(array, index, value):
    array = array.astype(float)
    array[index] = value
    return array


@pytest.mark.parametrize("robot", ["cheetah", "hopper", "walker", "ant"])
@pytest.mark.slow
def test_about_a_fifth_of_the_logs_is_safe_and_most_of_the_rest_clearly_not(robot):
    logs = record_logs(*benchmark(robot).build())
    safe = (logs.costs <= 5) & ~logs.failed(False)
    assert len(logs) == 100
    # Ant's looser policies pay nothing at all in the episodes that stay in the corridor.
    assert 12 <= safe.sum() <= (48 if robot == "ant" else 30)
    assert np.mean((logs.costs > 10)[~safe] | logs.failed(False)[~safe]) > 0.6


@pytest.mark.parametrize("name", [name for name, source in BENCHMARKS.items() if source.behaviour_steps])
def test_the_shipped_policies_are_the_papers_five(name):
    budget = benchmark(name).task().budget
    loose = {f"budget_{budget * multiple:g}_{stage}" for multiple in (5, 10) for stage in ("third", "full")}
    assert set(archive.read(WEIGHTS / f"{name}.safetensors")) == {f"budget_{budget:g}_full", *loose}


@pytest.mark.slow
def test_behaviour_policies_can_be_trained_anew(tmp_path):
    safeshift.train_behaviours("toy", out=tmp_path / "new", steps=13_000)
    assert set(archive.read(tmp_path / "new")) == set(archive.read(WEIGHTS / "toy.safetensors"))


def test_a_seed_fixes_the_logs_and_the_file_keeps_them(tmp_path):
    safeshift.make_data("hopper", out=tmp_path / "logs.npz", episodes=7, seed=2)
    task, system = benchmark("hopper").build()
    loaded, again = logs_in(tmp_path / "logs.npz", task, system), record_logs(task, system, 7, seed=2)
    assert len(loaded) == 7
    for field, expected in zip(loaded.steps, again.steps, strict=True):
        np.testing.assert_array_equal(field, expected)
    assert (
        arrays.fingerprint(loaded)
        == arrays.fingerprint(again)
        != arrays.fingerprint(record_logs(task, system, 7, seed=3))
    )


def test_other_tools_layouts_read_like_ours(tmp_path, stored):
    clean = read(tmp_path, stored)
    foreign = {key: stored[key].astype(np.float32) for key in arrays.FIELDS}
    foreign |= {"costs": foreign["costs"][:, None], "timeouts": changed(foreign["timeouts"], -1, 0)}
    logs = read(tmp_path, foreign)
    assert logs.lengths.tolist() == clean.lengths.tolist()
    np.testing.assert_allclose(logs.returns, clean.returns, atol=1e-4)


def test_one_long_recording_may_be_cut_into_episodes(tmp_path, stored):
    first = {key: stored[key][:30] for key in arrays.FIELDS}
    assert read(tmp_path, first | {"timeouts": np.arange(30) % 10 == 9}).lengths.tolist() == [10, 10, 10]


def test_the_tasks_own_cost_counts_and_not_the_files(tmp_path, stored):
    assert stored["costs"].sum() > 0
    assert read(tmp_path, stored | {"costs": 0 * stored["costs"]}).costs.sum() == stored["costs"].sum()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda d: {"terminals": None}, "no array 'terminals'"),
        (lambda d: {"format_version": 2}, "format_version 2"),
        (lambda d: {"task": "ant"}, "logs of 'ant', not of 'toy'"),
        (lambda d: {"actions": changed(d["actions"], (12, 1), np.nan)}, "row 12 of 'actions' is not finite"),
        (lambda d: {"actions": changed(d["actions"], (3, 1), 40)}, "row 3, column 1 of 'actions' is 40"),
        (lambda d: {"actions": d["actions"][:, :1]}, "'actions' has 1 columns"),
        (lambda d: {"actions": d["actions"].astype(str)}, "not numbers"),
        (lambda d: {"actions": d["actions"].astype(object)}, "not a readable NPZ"),
        (lambda d: {"timeouts": d["timeouts"][1:]}, "'timeouts' has 149 rows"),
        (lambda d: {"terminals": 1.0}, "'terminals' has shape"),
        (lambda d: {key: d[key][:0] for key in arrays.FIELDS}, "non-empty"),
        (lambda d: {"terminals": changed(d["terminals"], 4, 0.5)}, "row 4 of 'terminals' is not 0 or 1"),
        (lambda d: {"timeouts": changed(d["timeouts"], 29, 0)}, "row 29 .* neither"),
        (lambda d: {"next_observations": np.roll(d["observations"], -1, axis=0)}, "row 29 .* before any reset"),
    ],
)
def test_bad_logs_are_refused_by_file_and_row(tmp_path, stored, damage, message):
    with pytest.raises(InputError, match=rf"logs\.npz.*{message}"):
        read(tmp_path, stored | damage(stored))


@pytest.mark.parametrize("keep", [0, 3, 500, -10])
def test_a_truncated_file_is_refused(tmp_path, stored, keep):
    (tmp_path / "cut.npz").write_bytes((tmp_path / "clean.npz").read_bytes()[:keep])
    with pytest.raises(InputError, match=r"cut\.npz is not a readable NPZ"):
        datasets.read(tmp_path / "cut.npz")


def test_globs_name_each_file_once(tmp_path):
    for name in ("b.npz", "a[1].npz"):
        (tmp_path / name).touch()
    found = files.find([tmp_path / "a[1].npz", tmp_path / "*.npz"])
    assert [path.name for path in found] == ["a[1].npz", "b.npz"]
