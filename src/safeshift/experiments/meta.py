"""One meta-training, and what is then measured on each of its family's tasks."""

import math
import time
from typing import Any

import numpy as np

from safeshift.api.meta import built_in_system, drive
from safeshift.core.journal import Journal
from safeshift.core.protocols import Controller
from safeshift.core.rollout import run_episodes
from safeshift.core.seeds import generator
from safeshift.core.settings import override
from safeshift.experiments.methods import method_of
from safeshift.experiments.records import Job
from safeshift.methods.meta.adaptation import Adaptation
from safeshift.methods.meta.catalogue import STRATEGIES
from safeshift.methods.meta.model import MetaModel
from safeshift.runs.evaluation import measure
from safeshift.runs.report.charts import flattened
from safeshift.tasks.families.catalogue import EPISODES, built_in_family
from safeshift.tasks.families.rules import Rule

ADAPTATIONS = 3
"""For each task and strategy."""
MAP_EPISODES = 20
# FOCAL, FOCAL-oracle and IDAQ differ in adaptation alone, so one training serves all three.
FURTHER_STRATEGIES = {"costa": ("sids", "filter"), "focal": ("best_candidate", "in_distribution")}
ABLATED_FAMILIES = ("ant-dir", "cheetah-vel", "point")
ABLATED_STRATEGIES = ("elimination", "sids_wo_truncation", "sids_wo_selection", "thompson")
TRANSFER_EPISODES = (5, 10, 30, 100)
# With one task, the cost models and the encoder have nothing to tell apart.
ONE_TASK = {"cost_learning.updates": 250, "cost_learning.screening_updates": 0, "encoding.updates": 50}


def run(job: Job) -> tuple[dict[str, Any], float]:
    """The figures, and the seconds of training."""
    source, method, started = built_in_family(job.problem), method_of(job), time.perf_counter()
    family = source.family((), job.logged_episodes or EPISODES)
    model = method.train(family, generator("training", job.seed), Journal())
    seconds = time.perf_counter() - started
    if job.kind == "transfer":
        return {"transfer": _transfer(job, model)}, seconds

    strategies = [method.strategy, *FURTHER_STRATEGIES.get(job.method, ())]
    if job.variant:
        strategies = ["sids", "thompson"]
    elif job.method == "costa" and job.problem in ABLATED_FAMILIES:
        strategies += ABLATED_STRATEGIES
    rules = [source.rule(task) for task in range(source.training_tasks + source.held_out_tasks)]
    adaptations = [
        {"strategy": name, "task": task, "seen": task < source.training_tasks} | _adapt(job, model, rule, name, repeat)
        for name in dict.fromkeys(strategies)
        for task, rule in enumerate(rules)
        for repeat in range(ADAPTATIONS)
    ]
    figures = {
        "budget": source.budget,
        "best_logged_returns": [family.terms.best_return(logs) for logs in family.logs.values()],
        "told": [
            _measured(job, model.controller(own), rule) for own, rule in zip(model.candidates, rules, strict=False)
        ],
        "adaptations": adaptations,
    }
    if job.problem in ("ant-dir", "point") and model.candidates.size:
        figures["contexts"] = _contexts(model, rules[: source.training_tasks], generator("inspection", job.seed))
    return figures, seconds


def _measured(job: Job, controller: Controller, rule: Rule, repeat: int = 0) -> dict[str, float]:
    result = measure(controller, rule.task, rule.system, "real", job.episodes, ADAPTATIONS * job.seed + repeat)
    assert result.return_mean is not None
    return {"return": round(result.return_mean, 2), "cost": result.cost_mean, "early": result.early_termination_rate}


def _adapt(job: Job, model: MetaModel, rule: Rule, strategy: str, repeat: int) -> dict[str, Any]:
    """No adaptation budget binds, so that each strategy shows what it would pay."""
    seed = ADAPTATIONS * job.seed + repeat
    session = Adaptation(model, STRATEGIES[strategy][0], math.inf, generator("adaptation", seed))
    drive(session, *built_in_system(rule, generator("adaptation starts", seed)))
    paid, chosen = [attempt.cost for attempt in session.attempts], session.choice.task
    course = {
        "paid": paid,
        "chosen": None if chosen is None else int(chosen),
        "objected": bool(session.choice.objection),
    }
    return _measured(job, session.controller, rule, repeat) | course


def _contexts(model: MetaModel, rules: list[Rule], rng: np.random.Generator) -> list[Any]:
    """A t-SNE of the contexts of one behaviour under each rule, so that only the costs tell them apart."""
    act, contexts = model.controller(model.candidates[0]).act, []
    for task, system, _ in rules:
        episodes = run_episodes(task, system, act, task.start(rng, MAP_EPISODES))
        contexts += [model.encode(episodes.select(own).steps) for own in np.eye(len(episodes), dtype=bool)]
    return flattened(np.array(contexts)).astype(float).round(1).reshape(len(rules), -1, 2).tolist()


def _transfer(job: Job, model: MetaModel) -> list[dict[str, Any]]:
    """Learn the first held-out task from its own logs, from the model's networks and from scratch."""
    source, method = built_in_family(job.problem), override(method_of(job), ONE_TASK)
    rule, rows = source.rule(source.training_tasks), []
    for episodes in TRANSFER_EPISODES:
        family = source.family([source.training_tasks], episodes)
        for start in (model, None):
            own = method.train(family, generator("training", job.seed), Journal(), start)
            figures = _measured(job, own.controller(own.candidates[0]), rule)
            rows.append({"episodes": episodes, "transferred": start is not None, "budget": source.budget} | figures)
    return rows
