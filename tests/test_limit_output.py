"""What the command line and the report show of several limits, the reliability and the logged controller."""

import base64
import html
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from pointer import MARKED, PROBLEM, copy_of_run, write_episodes, write_problem

import safeshift
from safeshift.cli import output
from safeshift.cli.main import main
from safeshift.cli.progress import figures
from safeshift.runs.measurements import standing
from safeshift.runs.report import charts
from safeshift.runs.results import LimitResult, LoggedResult
from safeshift.runs.training import Progress

STORED = Path(__file__).parent / "stored"
RATES_ONLY = PROBLEM.replace('joint_pos = ["angle"]\n', "").replace('["joint_pos", ', "[")


@pytest.fixture
def run(tmp_path_factory):
    return copy_of_run(tmp_path_factory)


@pytest.fixture
def shown(capsys):
    """What a command prints, with one space between columns."""

    def command(*words, code=0):
        assert main(list(map(str, words))) == code
        return re.sub(" +", " ", "".join(capsys.readouterr()))

    return command


@pytest.fixture(autouse=True)
def no_slow_map(monkeypatch):
    monkeypatch.setattr(charts, "flattened", lambda rows: rows[:, [0, -1]])


def trials(run, count=40):
    return write_episodes(run.parent / "trials", safeshift.load(run).act, count, seed=1)


def test_train_and_export_show_what_is_expected_of_each_limit(run, shown):
    for text in (shown("resume", run), exported := shown("export", run, "--out", run.parent / "out")):
        assert "limit budget chosen checkpoint forecast logged cost" in text
        assert "torque 3 0.00 0.00 (0.00 to 0.00) 0.00 (estimate)" in text
        assert f"{MARKED} 0 0.00 0.00 (0.00 to 0.00) 0.00 \n" in text
        assert "90%" in text
    assert "joint_pos (1), joint_vel (1), aim (1), memory (" in exported
    assert re.search(r"made the logs: return [\d.]+, .*in 12 episodes", shown("resume", run))


def test_evaluate_shows_each_limit_and_the_reliability(run, shown):
    text = shown("evaluate", run, "--episodes", 40)
    assert "limit cost budget over budget 95% bound verdict logged cost" in text
    assert re.search(r"speed 0.00 2 0.0% 7\.\d% undecided 0.00", text)
    assert re.search(r"reliability 100.0% .* at least 92\.\d% .* asks for 90%", text)
    assert "the controller that made the logs: return" in text


def test_a_limit_that_trials_do_not_measure_is_shown_as_an_estimate(run, shown):
    text = shown("assess", run, "--logs", trials(run), code=3)
    assert re.search(r"speed 0.00 2 0.0% 7\.\d% met", text)
    assert "torque 0.00 (estimate) 3 - - undecided" in text
    assert "reliability not measured" in text

    page = safeshift.report(run).read_text(encoding="utf-8")
    words = " ".join(html.unescape(re.sub("<[^>]+>", " ", page)).split())
    assert "<b>" not in page
    assert "torque 0.00 (estimate) 3 - - undecided 0.00 (estimate)" in words
    assert f"{MARKED} 0 0.00 0.00 (0.00 to 0.00) 0.00" in words
    assert "The verdict is about reliability" in words and "The controller that made the logs: return" in words
    curves = html.unescape(base64.b64decode(re.search(r'base64,([^"]+)" alt="Learning"', page)[1]).decode())
    assert all(title in curves for title in ("speed, budget 2", "torque, budget 3", f"{MARKED}, budget 0"))


def test_check_copes_with_logs_that_lack_the_whole_state(tmp_path, shown):
    text = shown("check", write_problem(tmp_path, RATES_ONLY))
    assert "return not measured" in text and "for the limits that the logs measure" in text
    assert "torque not measured 3 - - undecided" in text
    assert "action delay" in text and "position error" not in text


def test_one_cost_gains_only_a_line_about_the_logged_controller(capsys):
    result = standing(STORED / "campaign", "trained").result
    output.show_evaluation(result)
    before = capsys.readouterr().out.splitlines()
    limits = {"cost": LimitResult("undecided", True, result.budget, 1.5, 0, 4, 0.1)}
    output.show_evaluation(replace(result, limits=limits, logged=LoggedResult(9, None, limits, 0, 0.3, 0.9, 0.5)))
    after = capsys.readouterr().out.splitlines()
    (added,) = (line for line in after if line not in before)
    assert len(after) == len(before) + 1
    assert added.endswith("return not measured, cost 1.50, 0% ended early, in 9 episodes")


@pytest.mark.parametrize("name", ["met", "campaign"])
def test_stored_verdicts_still_render(name, tmp_path):
    page = safeshift.report(shutil.copytree(STORED / name, tmp_path / name)).read_text(encoding="utf-8")
    assert "The verdict is about mean cost" in page and "Tightest limit" not in page


def test_progress_shows_each_cost_over_its_budget():
    def line(**costs):
        limits = {name: {"cost": cost, "budget": 2, "multiplier": 0.5} for name, cost in costs.items()}
        return figures(Progress("learning", 2, 0.5, 100, 0.5, 10.0, 1.0, 0.0, limits))

    assert line(cost=1.0) == line() == "return 10.0  cost 1.0/2  multiplier 0.50"
    assert line(speed=1.0, torque=0.3) == "return 10.0  speed 1.0/2  torque 0.3/2"


def test_list_shows_the_budget_of_each_limit(shown):
    assert "quadruped joint_speed 3" in shown("list")


def test_data_is_described_by_limit_and_never_summed(tmp_path, shown):
    problem = write_problem(tmp_path, PROBLEM.replace("at_most = 50", "at_most = -1"))
    given = tmp_path / "logs", "--problem", problem
    summary = safeshift.describe_data(given[0], problem=problem)
    assert summary.cost_mean is None
    assert [(x.cost_mean, x.measured) for x in summary.limits.values()] == [(10, True), (10, False), (0, True)]
    assert "torque 10.0 (estimate; from 10.0 to 10.0) 3" in shown("data", "info", *given)
    assert json.loads(shown("data", "info", *given, "--json"))["limits"]["speed"]["budget"] == 2
    assert "one budget cannot stand for" in shown("data", "info", *given, "--budget", 1, code=2)
    for words in (("convert", *given), ("make", "quadruped")):
        assert "a dataset holds one cost" in shown("data", *words, "--out", tmp_path / "out.npz", code=2)
    assert not (tmp_path / "out.npz").exists()


def test_a_dataset_is_not_given_rewards_that_the_logs_do_not_measure(tmp_path, shown):
    one_limit = re.sub("(speed|torque) = .*\n", "", RATES_ONLY)
    given = tmp_path / "logs", "--problem", write_problem(tmp_path, one_limit)
    assert "return not measured" in shown("data", "info", *given)
    assert "each step's reward" in shown("data", "convert", *given, "--out", tmp_path / "out.npz", code=2)
