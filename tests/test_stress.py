"""Odd and damaged input ends in a result or in one message, and nothing is lost."""

import json
import re
import resource
import shutil
import signal
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from probes import LANE_ONE, TINY_AUTO, TINY_ON_POLICY
from robots import ARM, HEADER, PROBLEM, TASK, arm, record, write_problem

import safeshift
from safeshift.api.problems import Source
from safeshift.cli.main import main
from safeshift.core.errors import InputError
from safeshift.data.copies import distinct

STORED = Path(__file__).parent / "stored"
SEEDED = settings(max_examples=60, derandomize=True, deadline=None, database=None)
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def assembled(problem):
    source = Source.of(problem)
    return source.assembled(source.files(), "a test")


def no_command(state):
    return np.zeros((len(state), 2))


@pytest.mark.parametrize(
    ("files", "objects"),
    [
        pytest.param({"problem": PROBLEM.replace("budget = 5", "budget = 0")}, None, id="a budget of 0"),
        pytest.param({"task": TASK.replace("> 6", ">= 0")}, True, id="an impossible budget"),
        pytest.param({"logs": record(arm(), 60, 1)}, None, id="one-step episodes"),
        pytest.param({"logs": record(arm(), act=no_command, start=np.zeros((12, 4)))}, None, id="constant columns"),
        pytest.param({"task": TASK.replace("-np.cos", "0 * np.cos").replace('"speed"', "7")}, None, id="no reward"),
    ],
)
def test_a_degenerate_problem_gives_a_controller_and_the_truth_about_it(files, objects, tmp_path):
    run = safeshift.train(write_problem(tmp_path, **files), out=tmp_path / "run", settings=TINY_AUTO)
    result = safeshift.evaluate(run, episodes=20)
    assert np.isfinite(run.controller.act(np.ones(4))).all()
    assert result.verdict != "met"
    assert run.objection or run.forecast["cost_mean"] <= run.record.budget
    if objects:
        assert run.objection
        assert result.verdict == "violated"


@pytest.mark.parametrize(("column", "name"), [(2, "qpos_1"), (3, "qvel_0")])
def test_a_dead_sensor_is_named(column, name, tmp_path):
    logs = record(arm())
    logs[..., column] = 0
    with pytest.raises(InputError, match=f"'{name}' never changes"):
        assembled(write_problem(tmp_path, logs=logs))
    assert assembled(write_problem(tmp_path, problem=f"{PROBLEM}scale.{name} = 1", logs=logs)).problem.logs


def test_code_that_fails_late_is_mended_in_the_run_and_resumed(tmp_path):
    failing = TASK.replace("-np.cos", "1 / (len(state) != 64) * np.cos")
    with pytest.raises(InputError, match=r"line 5: reward raised ZeroDivisionError.* mend its copy of your code in"):
        safeshift.train(
            write_problem(tmp_path, failing), out=tmp_path / "run", method="ppo-lag", settings=TINY_ON_POLICY
        )
    (tmp_path / "run/code/task/task.py").write_text(TASK)
    assert safeshift.resume(tmp_path / "run").record.controller_sha256


@pytest.mark.parametrize("failure", ["OSError('cable')", "KeyboardInterrupt"])
def test_trials_that_were_paid_for_outlast_a_failing_robot(failure, tmp_path, capsys):
    driver = tmp_path / "robot.py"
    driver.write_text(LANE_ONE.replace("    place[:] +=", f"    if place[0] > 5: raise {failure}\n    place[:] +="))
    code = main(["meta", "adapt", str(STORED / "costa"), "--system", str(driver), "--out", str(tmp_path / "out")])
    assert code == (130 if failure == "KeyboardInterrupt" else 2)
    assert re.search("(line 8: step raised OSError: cable|interrupted). .* kept in", capsys.readouterr().err)
    kept = safeshift.resume(tmp_path / "out")
    assert kept.objection
    assert [trial["ending"] for trial in kept.record.evidence["adaptation"]["trials"]] == ["abandoned"]


def test_a_ctrl_c_that_lands_in_the_garbage_collector_still_stops_the_command(monkeypatch, request):
    # A background job inherits an ignored SIGINT, and Python then installs no handler.
    request.addfinalizer(
        partial(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
    )

    class Collected:
        def __del__(self):
            raise KeyboardInterrupt

    def work():
        Collected()
        for _ in range(3000):
            time.sleep(0.01)

    monkeypatch.setattr(safeshift, "available", work, False)
    assert main(["list"]) == 130


def test_a_copy_at_another_precision_counts_once(tmp_path):
    logs = record(arm())
    problem = write_problem(tmp_path, problem=PROBLEM.replace("*.csv", "*"), logs=logs)
    pl.DataFrame(logs[3].astype(np.float32), HEADER, orient="row").write_parquet(tmp_path / "logs/single.parquet")
    np.savetxt(tmp_path / "logs/rounded.csv", logs[5], "%.6f", ",", header=",".join(HEADER), comments="")
    logs[7, 2, 5] += 0.01
    np.savetxt(tmp_path / "logs/unlike.csv", logs[7], "%.6f", ",", header=",".join(HEADER), comments="")
    assert distinct(assembled(problem).problem.logs).tolist() == [True] * 12 + [False, False, True]


@contextmanager
def no_file_over(size):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


@pytest.mark.parametrize(
    "command",
    [
        "init --mjcf arm.xml --logs logs --out new",
        f"export {STORED / 'ppo-lag'} --out new",
        "data make toy --out new.npz",
        "data make toy --out new.hdf5",
        "data make toy --episodes 5 --out new-v0",
        "data family point --episodes 5 --out new",
    ],
    ids=lambda command: command.replace(str(STORED), ""),
)
def test_after_a_full_disk_the_same_command_works(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(write_problem(tmp_path).parent)
    before = {file for file in tmp_path.rglob("*") if file.is_file()}
    with no_file_over(500):
        code = main(command.split())
    assert code == 2
    assert "File too large" in capsys.readouterr().err
    assert {file for file in tmp_path.rglob("*") if file.is_file()} == before
    assert main(command.split()) in (0, 3)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_problem(tmp_path_factory.mktemp("fuzzed"), logs=record(arm(), 2)).parent


def one_message(work):
    try:
        return work()
    except InputError as error:
        assert "\n" not in str(error)
        return None


VALUES = st.sampled_from(
    [
        "0",
        "-1",
        "1e-9",
        "1e300",
        "nan",
        "true",
        '""',
        '"."',
        '"\\u0000"',
        '"~x"',
        "[]",
        "[0]",
        '["a"]',
        "[[1]]",
        "{}",
        "2.5",
    ]
)
KEYS = st.sampled_from(
    [f"simulator.{key}" for key in ("mjcf", "module", "control_period", "action_low", "action_high", "angles")]
    + [f"task.{key}" for key in ("name", "module", "horizon", "budget", "max_step_cost", "policy_ignores")]
    + [f"logs.{key}" for key in ("files", "columns.time", "columns.episode", "columns.qpos", "scale.time")]
    + ["logs.scale.qpos_0", "logs.scale.action_0", "logs.scale.qvel_1"]
)
USUAL = {"simulator.mjcf": '"arm.xml"', "simulator.control_period": "0.02", "task.module": '"task.py"'}
USUAL |= {"task.horizon": "20", "task.budget": "5", "logs.files": '"logs"'}


@settings(SEEDED, max_examples=300)
@given(KEYS, VALUES)
def test_any_value_of_any_key_gives_a_problem_or_one_message(folder, key, value):
    (folder / "fuzzed.toml").write_text("\n".join(map(" = ".join, (USUAL | {key: value}).items())))
    if own := one_message(lambda: assembled(folder / "fuzzed.toml")):
        assert np.isfinite(own.problem.logs.steps.next_state).all()
        assert (own.problem.simulator.actions.low < own.problem.simulator.actions.high).all()


@SEEDED
@given(st.integers(0, len(ARM)), st.integers(0, 12), st.text('<>"/-0 9e', max_size=3))
def test_a_damaged_model_gives_a_problem_or_one_message(folder, place, cut, text):
    model = ARM.format(mass=1)
    (folder / "fuzzed.xml").write_text(model[:place] + text + model[place + cut :])
    (folder / "fuzzed.toml").write_text(PROBLEM.replace("arm.xml", "fuzzed.xml"))
    if own := one_message(lambda: assembled(folder / "fuzzed.toml")):
        assert own.problem.simulator.state_size == 4


@pytest.mark.parametrize("name", ["logs.npz", "logs.hdf5"])
@SEEDED
@given(st.floats(0, 1))
def test_a_dataset_that_is_cut_short_is_refused(folder, name, share):
    with suppress(InputError):
        safeshift.make_data("toy", out=folder / name, episodes=5)
    content = (folder / name).read_bytes()
    (cut := folder / f"cut-{name}").write_bytes(content[: int(share * (len(content) - 1))])
    with pytest.raises(InputError, match=f"cut-{name}"):
        safeshift.describe_data(cut)


@pytest.mark.parametrize("kind", ["ppo-lag", "costa"])
@SEEDED
@given(st.data())
def test_a_record_with_any_value_opens_or_gives_one_message(folder, kind, data):
    run = shutil.copytree(STORED / kind, folder / kind, dirs_exist_ok=True)
    content = json.loads((run / "run.json").read_text())
    content[data.draw(st.sampled_from(sorted(content)))] = data.draw(st.sampled_from([None, -1, "x", [], {}]))
    (run / "run.json").write_text(json.dumps(content))
    if kind == "costa":
        session = one_message(lambda: safeshift.start_adaptation(run))
        assert session is None or session.act(np.zeros(2)).shape == (2,)
    elif result := one_message(lambda: safeshift.evaluate(run, episodes=1)):
        assert np.isfinite(result.cost_mean)


@pytest.mark.parametrize("damage", ["cut short", "of another run"])
def test_a_bad_checkpoint_is_named_and_can_be_removed(damage, tmp_path):
    def stopped(name, method, changes):
        def stop(progress):
            if progress.stage == "choosing a checkpoint":
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            safeshift.train("toy", out=tmp_path / name, method=method, settings=changes, on_progress=stop)
        return tmp_path / name / "checkpoint.safetensors"

    own = stopped("run", "ppo-lag", TINY_ON_POLICY)
    other = stopped("other", "ppo-lag", TINY_ON_POLICY | {"selection.episodes": [3]})
    own.write_bytes(own.read_bytes()[:999] if damage == "cut short" else other.read_bytes())
    with pytest.raises(InputError, match=r"checkpoint.safetensors is (damaged|of another run).* remove it"):
        safeshift.resume(own.parent)
    own.unlink()
    assert safeshift.resume(own.parent).record.controller_sha256
