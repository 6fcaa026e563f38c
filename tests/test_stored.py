"""Runs that a release wrote open anywhere, and act and move as they did then."""

import inspect
import json
import re
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from safetensors import safe_open

import safeshift
from safeshift.runs import archive
from safeshift.runs.measurements import measurements_of

STORED = Path(__file__).parent / "stored"
RESULTS = json.loads((STORED / "results.json").read_text())
STOPPED = ["stopped", "stopped-meta"]
ONLY_WHILE_TRAINING = {
    "correction": "a checkpoint's fitted ensemble; a finished run holds the simulators that it made",
    "family": "a meta run's logs, which are deleted when it finishes",
    "outcome": "part of a snapshot",
    "parameter": "a checkpoint's calibration, in format 1",
    "snapshot": "a checkpoint's candidate policies; a finished run holds the chosen one as a controller",
}
ONBOARD = json.loads((STORED / "onboard.json").read_text())


def kinds_in(files):
    found = set()
    for file in files:
        with safe_open(file, "numpy") as content:
            found.update(re.findall(r'{"kind": "(\w+)", "entries"', content.metadata()["structure"]))
    return found


@pytest.fixture
def copy_of(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name: shutil.copytree(STORED / name, tmp_path / "elsewhere/run")


def assert_figures(result, expected):
    for name, value in expected.items():
        assert getattr(result, name) == pytest.approx(value, rel=1e-4, abs=1e-6), name


def test_every_kind_is_stored():
    files = list(STORED.glob("*/*.safetensors"))
    finished = kinds_in(file for file in files if file.parent.name not in STOPPED)
    assert kinds_in(files) - finished == set(ONLY_WHILE_TRAINING)
    assert kinds_in(files) == set(archive.KINDS)


@pytest.mark.parametrize("name", archive.KINDS)
def test_the_schema_names_every_field_of_a_kind(name):
    kind = archive.KINDS[name]
    assert set(kind.attributes.values()) == set(inspect.signature(kind.builds).parameters)


@pytest.mark.parametrize("name", RESULTS["controllers"])
def test_a_run_acts_and_moves_as_it_did(name, copy_of):
    run, expected = copy_of(name), RESULTS["controllers"][name]
    np.testing.assert_allclose(safeshift.load(run).act(expected["states"]), expected["actions"], atol=1e-6)
    for place in ("grounded", "simulator"):
        assert_figures(safeshift.evaluate(run, on=place, episodes=6), expected[place])
    # Or a correction that was lost would go unseen.
    assert expected["grounded"]["return_mean"] != pytest.approx(expected["simulator"]["return_mean"], rel=1e-3)


@pytest.mark.parametrize("name", RESULTS["meta"])
def test_a_meta_run_adapts_as_it_did(name, copy_of):
    expected, adapted = RESULTS["meta"][name], safeshift.meta_adapt(copy_of(name), task=1, episodes=2)
    np.testing.assert_allclose(adapted.run.record.evidence["context"], expected["context"], atol=1e-4)
    np.testing.assert_allclose(adapted.run.controller.act(expected["states"]), expected["actions"], atol=1e-4)
    assert_figures(adapted.evaluation, expected["real"])


@pytest.mark.parametrize(("name", "episodes", "cost"), [("met", 80, 0), ("violated", 20, 21.7)])
def test_a_stored_measurement_reads_as_it_was_written(name, episodes, cost):
    (measurement,) = measurements_of(STORED / name)
    result = measurement.result
    assert (measurement.command, result.verdict, result.episodes, result.cost_mean) == ("assess", name, episodes, cost)


def test_a_stored_campaign_is_judged_as_it_was(copy_of):
    run = copy_of("campaign")
    before, after = (each.result for each in measurements_of(run))
    result = safeshift.assess(run)
    assert (before.verdict, result.verdict, result.restarts, result.episodes) == ("violated", "undecided", 1, 5)
    assert (result.rules, result.failure_rate) == (after.rules, 0.2)
    assert result.cost_mean == after.cost_mean > 0


def test_a_stored_export_gives_its_runs_actions():
    expected, session = RESULTS["controllers"]["met"], onnxruntime.InferenceSession(STORED / "export/controller.onnx")
    (actions,) = session.run(["action"], {"state": np.array(expected["states"], np.float32)})
    np.testing.assert_allclose(actions, expected["actions"], atol=1e-5)


def test_a_stored_controller_with_memory_and_its_export_act_as_they_did(copy_of):
    controller = safeshift.load(copy_of("onboard"))
    session = onnxruntime.InferenceSession(STORED / "onboard-export/controller.onnx")
    memory = controller.initial().astype(np.float32)
    for readings, expected in zip(ONBOARD["readings"], ONBOARD["actions"], strict=True):
        inputs = {name: np.array([values], np.float32) for name, values in readings.items()}
        action, memory = session.run(["action", "next_memory"], inputs | {"memory": memory})
        np.testing.assert_allclose([controller.act(readings), action[0]], [expected] * 2, atol=1e-5)


def test_a_stored_run_with_commands_and_limits_moves_and_is_judged_as_it_was(copy_of):
    run = copy_of("onboard")
    (stored,), result = (each.result for each in measurements_of(run)), safeshift.assess(run)
    assert (stored.verdict, result.verdict, result.episodes, result.rules) == ("met", "met", 16, stored.rules)
    for name, limit in stored.limits.items():
        assert_figures(result.limits[name], {"cost_mean": limit.cost_mean, "cost_upper": limit.cost_upper})
    assert_figures(result, {"reliability_lower": stored.reliability_lower, "return_mean": stored.return_mean})
    assert_figures(safeshift.evaluate(run, episodes=6), ONBOARD["grounded"])


def test_a_stored_adapted_run_has_its_budgets():
    assert archive.read(STORED / "adapted-budgets/extras.safetensors")["terms"].names == ["cost"]


@pytest.mark.parametrize("name", STOPPED)
def test_a_stopped_run_resumes_to_its_end(name, copy_of):
    run = copy_of(name)
    assert archive.read(run / "checkpoint.safetensors")["entries"]
    assert safeshift.resume(run).record.controller_sha256 is not None
