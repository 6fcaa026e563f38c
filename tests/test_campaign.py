"""Trials accumulate in a run, every one of them is accounted for, and only a restart undoes a violation."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from sled import FILES, HORIZON, controller, fresh_run, operator, slide, trained, write

import safeshift
from safeshift.cli.main import main
from safeshift.core.errors import InputError
from safeshift.runs.measurements import measurements_of


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr("safeshift.runs.report.page._charts_of", lambda *_: {})  # they take seconds to draw
    return fresh_run(tmp_path)


@pytest.fixture
def logs(tmp_path):
    rng = np.random.default_rng(3)
    return lambda name, count, act=None, **options: write(
        tmp_path / name, slide(act or controller(), rng, count, **options)
    )


def counts(result, unit):
    return {(each.treatment, each.reason): each.count for each in result.account if each.unit == unit}


def exported(run):
    folder = run.parent / f"export {len([*run.parent.iterdir()])}"
    safeshift.export(run, out=folder)
    return json.loads((folder / "controller.json").read_text())


def report(run):
    return " ".join(safeshift.report(run).read_text().split())


def test_trials_add_up_and_none_counts_twice(run, logs):
    monday, tuesday = logs("monday", 30), logs("tuesday", 30)
    assert safeshift.assess(run, logs=monday).episodes == 30
    assert safeshift.assess(run, logs=monday).episodes == 30
    assert safeshift.assess(run, logs=monday.rename(monday.with_name("moved"))).episodes == 30
    assert safeshift.assess(run, logs=shutil.copytree(monday.with_name("moved"), monday)).episodes == 30
    result = safeshift.assess(run, logs=tuesday)
    assert (result.verdict, result.episodes) == ("met", 60)
    assert counts(result, "trial")["scored", "were kept from earlier"] == 30
    assert measurements_of(run)[-1].result == result


def test_a_log_that_was_still_being_written_is_one_trial(run, tmp_path):
    [rows] = slide(controller(), np.random.default_rng(0), 1)
    assert safeshift.assess(run, logs=write(tmp_path / "live", [rows[:20]])).failure_rate == 1
    result = safeshift.assess(run, logs=write(tmp_path / "live", [rows]))
    assert (result.episodes, result.failure_rate) == (1, 0)


def test_a_retry_under_the_same_name_does_not_replace_its_abort(run, tmp_path):
    [rows] = slide(controller(), np.random.default_rng(0), 1)
    safeshift.assess(run, logs=write(tmp_path / "live", [rows[:3]]))
    assert safeshift.assess(run, logs=write(tmp_path / "live", [rows])).failure_rate == 0.5


def test_a_bad_trial_stays_though_its_file_is_deleted_or_written_over(run, logs):
    safeshift.assess(run, logs=logs("trials", 3, push=-22))
    result = safeshift.assess(run, logs=logs("trials", 60))
    assert (result.verdict, result.episodes, result.failure_rate) == ("violated", 63, pytest.approx(3 / 63))
    (run / "trials.safetensors").unlink()
    with pytest.raises(InputError, match=r"trials\.safetensors lacks trials"):
        safeshift.assess(run, logs=logs("trials", 60))


def test_only_a_restart_undoes_a_violation_and_the_report_keeps_it(run, logs, capsys):
    bad, good = logs("bad", 6, push=8), logs("good", 60)
    assert safeshift.assess(run, logs=bad).verdict == "violated"
    assert "until `assess --restart" in safeshift.assess(run, logs=[good, logs("more", 200)]).reason
    assert exported(run)["verdict"] == "violated"
    assert main(["assess", str(run), "--restart", " "]) == 2
    assert main(["assess", str(run), "--restart", "levelled the <rail>"]) == 3
    assert exported(run)["verdict"] == "undecided"
    assert safeshift.assess(run, logs=good).episodes == 0
    assert safeshift.assess(run, logs=shutil.copytree(good, good.with_name("again"))).episodes == 0
    capsys.readouterr()
    assert main(["assess", str(run), "--logs", str(bad), str(logs("new", 60))]) == 0
    printed = capsys.readouterr().out
    assert "after 1 restart" in printed and "Left out: 6 trials were given before the restart" in printed
    page = report(run)
    assert "Verdict: met" in page and "levelled the &lt;rail&gt;" in page and "until then: violated" in page


def test_a_violation_that_the_release_stored_stands(run, logs):
    stored = Path(__file__).parent / "stored/violated/measurements"
    shutil.copytree(stored, run / "measurements")
    result = safeshift.assess(run, logs=logs("good", 60))
    assert result.verdict == "violated" and "kept no trials" in " ".join(result.notes)
    assert safeshift.assess(run, logs=logs("new", 60), restart="new brakes").verdict == "met"


def test_a_refusal_keeps_nothing_and_a_run_that_cannot_be_written_says_so(run, logs, monkeypatch):
    broken = logs("broken", 2)
    (broken / "001.csv").write_text("time,qpos_0,qvel_0,action_0\n0,0,x,0\n")
    with pytest.raises(InputError, match=r"001\.csv"):
        safeshift.assess(run, logs=broken, restart="new brakes")
    monkeypatch.setattr("os.access", lambda *_: False)
    assert "keeps neither" in " ".join(safeshift.assess(run, logs=logs("good", 2)).notes)
    assert sorted(x.name for x in run.iterdir()) == sorted(x.name for x in trained().iterdir())


def test_every_file_trial_and_step_is_in_the_account(run, logs, tmp_path):
    folder = logs("trials", 5, steps=HORIZON + 6)
    rows = slide(controller(), np.random.default_rng(0), 2)
    write(folder / "odd", [np.delete(rows[0], 9, axis=0), rows[1][:11], rows[1][:0]])
    shutil.copy(folder / "000.csv", folder / "copy.csv")
    shutil.copy(trained().parent / "logs/000.csv", folder / "old.csv")
    (folder / "rig.png").write_bytes(b"\0")
    result = safeshift.assess(run, logs=folder)
    assert counts(result, "file") == {("scored", "were read"): 10, ("left out", "were not a log of trials"): 1}
    assert counts(result, "trial") == {
        ("scored", "were given now"): 8,
        ("failed", "stopped short of the horizon"): 2,
        ("left out", "were in the logs that the controller was trained on"): 1,
        ("doubtful", "repeated others, as copies do"): 1,
    }
    assert counts(result, "step") == {
        ("scored", "were logged in them"): 5 * 40 + 38 + 10,
        ("unseen", "were not logged"): 2 + 30 + 40,
        ("left out", "came after their trial's end"): 6 * 6,
    }
    assert "rig.png" in report(run) and str(tmp_path) not in json.dumps(exported(run))


def test_another_controllers_logs_are_no_measurement_unless_trusted(run, logs):
    others = logs("others", 60, lambda state: 0.5 * operator(np.random.default_rng(0))(state))
    assert "not this controller's" in safeshift.assess(run, logs=others).reason
    assert safeshift.assess(run, logs=trained().parent / "logs", trust_logs=True).episodes == 0
    assert measurements_of(run) == []
    assert safeshift.assess(run, logs=logs("own", 60)).verdict == "met"
    assert safeshift.assess(run, logs=others, trust_logs=True).episodes == 120


def test_one_overridden_step_in_each_trial_withholds_met(run, logs):
    calls = iter(range(100))
    nudged = logs("nudged", 60, lambda state: controller()(state) - 1.0 * (next(calls) == HORIZON - 1))
    result = safeshift.assess(run, logs=nudged)
    assert result.verdict == "undecided" and "supervisor" in " ".join(result.notes)
    assert safeshift.assess(run, logs=nudged, trust_logs=True).verdict == "met"


def test_other_rules_are_kept_apart_and_cannot_hide_trials(run, logs, tmp_path):
    def rules(name, old, new):
        (tmp_path / name).mkdir()
        for file, text in FILES.items():
            (tmp_path / name / file).write_text(text.replace(old, new))
        return tmp_path / name / "problem.toml"

    strict, lax = rules("strict", "> 0.5", "> 0.1"), rules("lax", "> 0.5", "> 5")
    assert safeshift.assess(run, logs=logs("good", 60)).verdict == "met"
    result = safeshift.assess(run, problem=strict)
    assert (result.verdict, result.rules.origin, exported(run)["verdict"]) == ("violated", "given", "met")
    assert main(["assess", str(run), "--logs", str(logs("bad", 30, push=8)), "--problem", str(lax)]) == 0
    assert exported(run)["verdict"] == "undecided"
    assert safeshift.assess(run).verdict == "violated"


def test_an_edit_to_the_runs_own_rules_withholds_met(run, logs):
    (run / "code/task/task.py").write_text(FILES["task.py"].replace("> 0.5", "> 5"))
    result = safeshift.assess(run, logs=logs("bad", 60, push=8))
    assert (result.verdict, result.cost_mean) == ("undecided", 0) and "task.py" in " ".join(result.notes)


@pytest.mark.parametrize(("push", "objection"), [(8, "over the budget of 4"), (-22, "33% ended early"), (0, None)])
def test_export_objects_to_a_few_bad_trials(run, logs, push, objection):
    assert safeshift.assess(run, logs=[logs("good", 2), logs("one", 1, push=push)]).verdict == "undecided"
    said = exported(run)["objection"]
    assert objection in said if objection else said is None


def test_the_report_says_that_a_measurement_is_later_than_trainings_objection(run, logs):
    record = json.loads((run / "run.json").read_text())
    record["evidence"]["chosen"]["safe"] = False
    (run / "run.json").write_text(json.dumps(record))
    assert "later word" not in report(run)
    safeshift.assess(run, logs=logs("good", 60))
    assert "found no controller fit to deploy" in (page := report(run)) and "later word" in page
