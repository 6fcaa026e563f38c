"""A stopped run goes on to the very result of an unbroken one."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from probes import SMALL_META, TINY
from robots import write_problem

import safeshift
from safeshift.cli.main import main
from safeshift.core.errors import InputError
from safeshift.runs import checkpoints

LONGER = {"learner.steps": 5 * 4096}
KILLED = """
import os, signal, safeshift
from safeshift.runs import checkpoints
checkpoints.INTERVAL, checkpoints.MOST_SAVING_SHARE = 0, 1e9
def die(progress):
    if progress.stage == {stage!r} and progress.fraction > 0.5:
        os.kill(os.getpid(), signal.SIGKILL)
safeshift.{call}(**{arguments!r}, on_progress=die)
"""


@pytest.fixture(autouse=True)
def frequent_checkpoints(monkeypatch):
    monkeypatch.setattr(checkpoints, "INTERVAL", 0)
    monkeypatch.setattr(checkpoints, "MOST_SAVING_SHARE", 1e9)


def outcome(run):
    rows = [json.loads(line) | {"seconds": 0} for line in (run.path / "metrics.jsonl").read_text().splitlines()]
    return run.record.controller_sha256, run.record.extras_sha256, run.record.evidence, rows


def interrupt_at(count):
    reports = iter(range(count))

    def listen(progress):
        if next(reports, None) is None:
            raise KeyboardInterrupt

    return listen


@pytest.mark.parametrize("call", ["train", pytest.param("meta_train", marks=pytest.mark.slow)])
def test_a_killed_and_resumed_run_equals_an_unbroken_one(call, tmp_path):
    if call == "train":
        stage, arguments = "learning", {"problem": str(write_problem(tmp_path)), "settings": TINY["auto"] | LONGER}
    else:
        stage, arguments = "learning the policy", {"family": "point", "episodes": 30, "settings": SMALL_META}
    unbroken = getattr(safeshift, call)(out=tmp_path / "unbroken", **arguments)
    program = KILLED.format(call=call, stage=stage, arguments=arguments | {"out": str(tmp_path / "run")})
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == -signal.SIGKILL
    with pytest.raises(InputError, match="`resume` continues it"):
        safeshift.load(tmp_path / "run")
    seen = []
    resumed = safeshift.resume(tmp_path / "run", on_progress=seen.append)
    assert outcome(resumed) == outcome(unbroken)
    # One iteration rebuilds the loop, and then it jumps to where it was.
    assert next(each.fraction for each in [each for each in seen if each.stage == stage][1:]) > 0.5
    assert not (tmp_path / "run/checkpoint.safetensors").exists()


@pytest.mark.parametrize(("method", "stops"), [("grounded", (0, 4, 6)), ("dasar", (9, 14)), ("cpo", (3,))])
@pytest.mark.slow
def test_ctrl_c_at_any_stage_and_again_after_resuming_changes_nothing(method, stops, tmp_path):
    settings = TINY[method] | ({} if method == "dasar" else LONGER)
    problem = write_problem(tmp_path, "reward = cost = lambda state, action, next_state: action[:, 0] ** 2 / 25")
    arguments = {"method": method, "settings": settings, "budget": 0}
    with pytest.raises(KeyboardInterrupt):
        safeshift.train(problem, out=tmp_path / "run", on_progress=interrupt_at(stops[0]), **arguments)
    for count in stops[1:]:
        with pytest.raises(KeyboardInterrupt):
            safeshift.resume(tmp_path / "run", on_progress=interrupt_at(count))
    unbroken = safeshift.train(problem, out=tmp_path / "unbroken", **arguments)
    assert outcome(safeshift.resume(tmp_path / "run")) == outcome(unbroken)


@pytest.mark.parametrize("writes", [4, 9])
def test_a_full_disk_loses_nothing(writes, tmp_path, monkeypatch, capsys):
    settings = [f"{name}={value}" for name, value in (TINY["ppo-lag"] | LONGER).items()]
    arguments, room = ["train", "toy", "--method", "ppo-lag", "--set", *settings, "--out"], iter(range(writes))

    def fsync(descriptor):
        if next(room, None) is None:
            os.truncate(descriptor, 10)
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        assert main([*arguments, str(tmp_path / "run")]) == 2
    assert f"safeshift resume {tmp_path / 'run'}" in capsys.readouterr().err
    assert not [*(tmp_path / "run").glob("*.part")]
    with (tmp_path / "run/metrics.jsonl").open("a") as metrics:
        metrics.write('{"stage": "lear')
    assert main(["resume", str(tmp_path / "run")]) == main([*arguments, str(tmp_path / "unbroken")])
    assert outcome(safeshift.resume(tmp_path / "run")) == outcome(safeshift.resume(tmp_path / "unbroken"))


def test_two_writers_cannot_share_a_run(tmp_path):
    def intrude(progress):
        with pytest.raises(InputError, match="being trained by another process"):
            safeshift.resume(tmp_path)
        with pytest.raises(InputError, match="already exists"):
            safeshift.train("toy", out=tmp_path)

    run = safeshift.train(
        "toy", out=tmp_path, method="ppo-lag", settings=TINY["ppo-lag"], on_progress=intrude, tensorboard=True
    )
    assert safeshift.resume(tmp_path).record == run.record
    (events,) = Path(tmp_path, "tensorboard").iterdir()
    assert b"learning/episode_cost" in events.read_bytes()
