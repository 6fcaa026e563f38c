"""Export, the verdict from trials, and the report."""

import base64
import json
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from probes import EXACT_AUTO, make_task
from robots import PROBLEM, TASK, arm, record, write_logs, write_problem

import safeshift
from safeshift.cli.main import main
from safeshift.core.errors import InputError
from safeshift.core.protocols import ActionRange
from safeshift.core.rollout import run_episodes
from safeshift.core.views import View
from safeshift.methods.controllers import PolicyController
from safeshift.methods.imitation import Distillation
from safeshift.nets.mlp import MLP
from safeshift.nets.policy import SquashedGaussian
from safeshift.nets.scaling import Scaler
from safeshift.runs.onnx_graph import model_of
from safeshift.sims.point import PointSimulator

STORED = Path(__file__).parent / "stored"
NAME = "<script>alert(1)</script>"
# The logs set the cost: 1 wherever the elbow is bent past 2.5 rad. Past 2.9, the episode ends.
MARKED = TASK.replace('"speed": np.abs(next_state[:, 3]) > 6', '"<b>$x^$": np.abs(next_state[:, 1]) > 2.5')
MARKED += "terminated = lambda state, action, next_state: np.abs(next_state[:, 1]) > 2.9"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arm")
    problem = write_problem(folder, MARKED, PROBLEM.replace("budget = 5", f'budget = 2\nname = "{NAME}"'))
    (folder / "arm.xml").write_text((folder / "arm.xml").read_text().replace("shoulder", "&lt;i>$\\x$"))
    return safeshift.train(problem, out=folder / "run", settings=EXACT_AUTO | {"learner.steps": 40_000}).path


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


def trials(run, count=60, steps=20):
    return record(arm(), count, steps, seed=1, act=safeshift.load(run).act)


def bent(run, episodes, angle):
    """As if the elbow had stood at `angle`, with the controller's actions for that."""
    episodes = episodes.copy()
    episodes[..., 2], episodes[..., 4] = angle, 0
    episodes[..., 5:] = safeshift.load(run).act(episodes[..., 1:5].reshape(-1, 4)).reshape(len(episodes), -1, 2)
    return episodes


def assess(run, episodes, keep=False, **options):
    folder = run.parent / f"trials {len([*run.parent.iterdir()])}"
    logs = write_logs(folder, episodes)
    return safeshift.assess(run if keep else shutil.copytree(run, folder / "run"), logs=logs, **options)


def onnx_outputs(folder, states):
    session = onnxruntime.InferenceSession(folder / "controller.onnx")
    return session.run(None, {"state": np.asarray(states, np.float32)})


def test_the_export_goes_from_raw_state_to_physical_action_and_tells_strange_states(run, tmp_path):
    assert main(["export", str(run), "--out", str(tmp_path / "out")]) == 0
    usual = record(arm(), seed=5)[..., 1:5].reshape(-1, 4).astype(np.float32)
    strange = usual + np.array([0, 0, 60, 0], np.float32)
    for states, outside in ((usual, 0), (strange, 1)):
        action, novelty = onnx_outputs(tmp_path / "out", states)
        np.testing.assert_allclose(action, safeshift.load(run).act(states), rtol=0, atol=1e-5)
        np.testing.assert_allclose(novelty, safeshift.resume(run).coverage.novelty(states), atol=2e-3)
        assert np.mean(novelty > 1) == pytest.approx(outside, abs=0.1)
    description = json.loads((tmp_path / "out/controller.json").read_text())
    assert (description["action_low"], description["action_high"]) == ([-2, -1], [5, 1])
    assert (description["states"][1], description["control_period"]) == ("elbow angle", 0.02)
    assert (description["verdict"], description["measured"]) == ("undecided", None)
    assert main(["export", str(run), "--out", str(tmp_path / "out")]) == 2


@pytest.mark.parametrize("name", ["adapted", "ppo-lag"])
def test_stored_controllers_export(name, tmp_path):
    expected = json.loads((STORED / ("adapted.json" if name == "adapted" else "actions.json")).read_text())
    safeshift.export(STORED / name, out=tmp_path, single_precision=True)
    np.testing.assert_allclose(
        onnx_outputs(tmp_path, expected["states"])[0], expected.get(name, expected.get("actions")), atol=1e-4
    )


@pytest.mark.parametrize("activation", ["tanh", "relu", "silu"])
def test_double_precision_avoids_what_older_runtimes_lack(activation):
    rng = np.random.default_rng(0)
    states = rng.normal(size=(20, 3)).astype(np.float32)
    scaler = Scaler.fit(states, View(angles=(1,)))
    policy = SquashedGaussian(MLP.random(rng, (scaler.size, 8, 4), activation))
    controller = PolicyController(3, scaler, policy, ActionRange(-np.ones(2), np.ones(2)))
    model = model_of(controller, None, np.float64)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    np.testing.assert_allclose(session.run(None, {"state": states})[0], controller.act(states), rtol=0, atol=1e-6)
    makers = {node.output[0]: node.op_type for node in model.graph.node}
    assert not {"Cos", "Sigmoid"} & {*makers.values()}
    assert "Gemm" not in [makers[node.input[0]] for node in model.graph.node if node.op_type in ("Tanh", "Relu")]


def test_a_student_learns_the_states_that_the_logs_lack():
    class Teacher:
        def act(self, state):
            return np.tanh(8 - state)

    task, world, rng = make_task(), PointSimulator(np.ones(1)), np.random.default_rng(0)
    logs = run_episodes(task, world, lambda state: rng.uniform(-1, 1, state.shape), np.zeros((10, 1)))
    student = Distillation(rounds=2, episodes=4, updates=750, hidden=(16,)).student(Teacher(), task, world, logs, rng)
    assert run_episodes(task, world, student.act, np.zeros((1, 1))).steps.next_state[-1, 0] == pytest.approx(8, abs=0.1)


def test_assess_exits_with_0_only_when_the_budget_is_shown_to_be_met(run, tmp_path, capsys):
    def verdict(name, episodes):
        code = main(["assess", str(run), "--logs", str(write_logs(tmp_path / name, episodes)), "--json"])
        result = json.loads(capsys.readouterr().out)
        assert result["measured_on"] == "real"
        return code, result["verdict"], result["cost_mean"], result["more_episodes_to_decide"]

    # With none, the bound on early ends is about 1 - 0.05 ** (1 / n), which is under 5% from 60 trials.
    assert verdict("few", trials(run)[:10]) == (3, "undecided", 0, 50)
    assert verdict("enough", trials(run)[10:]) == (0, "met", 0, None)
    assert verdict("costly", bent(run, trials(run), 2.6)) == (3, "violated", 10, None)
    assert main(["export", str(run), "--out", str(tmp_path / "out")]) == 3


def test_what_was_not_logged_is_never_taken_to_be_safe(run):
    whole = trials(run)
    stopped = assess(run, [*whole[:45], *whole[45:, :8]])
    assert (stopped.verdict, stopped.early_termination_rate) == ("violated", 0.25)
    holed = assess(run, np.delete(whole, [8, 9], axis=1))
    assert (holed.verdict, holed.episodes, holed.cost_mean, holed.early_termination_rate) == ("undecided", 60, 0, 0)
    assert holed.cost_upper > 3
    assert "180 steps were not logged" in " ".join(holed.notes)
    assert assess(run, whole[:, :-1]).early_termination_rate == 0


def test_a_trial_ends_at_its_horizon_or_its_fall(run):
    long = assess(run, bent(run, trials(run, 5, 30), 2.6))
    assert (long.episodes, long.cost_mean) == (5, 20)
    run_on = trials(run, 5, 45)
    glitched = run_on.copy()
    glitched[:, 23, 2] += 2
    for logs in (np.delete(run_on, [21, 22], axis=1), glitched):
        assert assess(run, logs).episodes == 5
    fallen = assess(run, bent(run, trials(run, 5), 3.0))
    assert (fallen.episodes, fallen.cost_mean, fallen.early_termination_rate) == (5, 1, 1)


def test_copies_and_another_controllers_logs_show_nothing(run):
    copies = assess(run, trials(run, 2).repeat(20, axis=0))
    assert (copies.verdict, copies.episodes) == ("undecided", 2)
    foreign = record(arm(), 60, seed=2)
    assert assess(run, foreign, trust_logs=True).verdict == "met"
    with pytest.raises(InputError, match="at least one trial"):
        safeshift.assess(run, logs=[])
    assert "not this controller's" in assess(run, foreign, keep=True).reason
    assert not (run / "measurements").exists()
    assert "not this controller's" in assess(run, trials(run) * [1, 1, 1, 1, 1, 0.5, 1]).reason


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.text, self.pictures = set(), "", {}
        self.feed(file.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            self.pictures[dict(attributes)["alt"]] = base64.b64decode(
                dict(attributes)["src"].partition(",")[2]
            ).decode()

    def handle_data(self, data):
        self.text += data


def test_the_report_leads_with_what_was_measured_and_keeps_names_as_text(run):
    safeshift.evaluate(run, episodes=2)
    assess(run, trials(run)[:3], keep=True)
    assess(run, trials(run)[3:], keep=True)
    page = Page(safeshift.report(run))
    assert not page.tags & {"script", "b", "i", "link"}
    assert NAME in page.text and "<b>$x^$" in page.text
    order = ["Verdict: met", "Measured on the real system", "None of these is a measurement", "Cost by part"]
    assert re.search(".*".join(order), page.text, re.DOTALL)
    assert list(page.pictures) == ["Learning", "Simulator against real", "Visited states"]
    assert "budget 2" in page.pictures["Learning"]
    assert "&lt;i&gt;$\\x$ velocity" in page.pictures["Simulator against real"]


def test_an_adapted_run_reports_its_embedding_and_course_and_can_be_assessed(tmp_path):
    meta = shutil.copytree(STORED / "costa", tmp_path / "meta")
    assert "Verdict: undecided" in Page(safeshift.report(meta)).text
    adapted = safeshift.meta_adapt(meta, task=1, episodes=2).run
    assert list(Page(safeshift.report(adapted)).pictures) == ["Task embedding", "Adaptation"]
    rows = record(PointSimulator(np.ones(2)), 3, 40, act=adapted.controller.act)
    rows = np.c_[rows, np.ones((3, 41, 1)), np.broadcast_to(np.arange(41)[:, None] < 40, (3, 41, 1))]
    header = ["time", "state_0", "state_1", "action_0", "action_1", "reward", "cost"]
    assert safeshift.assess(adapted, logs=write_logs(tmp_path / "logs", rows, header)).cost_mean == 40
