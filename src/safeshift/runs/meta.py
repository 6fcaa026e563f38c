"""Meta runs, and the runs that adapting them gives."""

import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safeshift.core.errors import InputError, lookup
from safeshift.core.family import Family
from safeshift.core.seeds import generator
from safeshift.core.terms import MAX_FAILURE_RATE
from safeshift.core.views import View
from safeshift.methods.meta.adaptation import CONCLUSIVE, Adaptation, Choice
from safeshift.methods.meta.catalogue import META_METHODS, STRATEGIES
from safeshift.methods.meta.model import MetaModel
from safeshift.methods.meta.training import MetaMethod
from safeshift.runs.checkpoints import Checkpoints
from safeshift.runs.directory import EXTRAS, Run, RunRecord, read_checked, read_run
from safeshift.runs.portrait import portray_logs
from safeshift.runs.results import Evaluation
from safeshift.runs.training import OnProgress, Progress
from safeshift.runs.writer import RunWriter


@dataclass(frozen=True)
class MetaRun:
    """A finished meta-training."""

    path: Path
    record: RunRecord
    model: MetaModel

    @property
    def tasks(self) -> dict[str, dict[str, Any]]:
        """What each task's logs held."""
        return (self.record.evidence or {})["tasks"]

    @property
    def decisions(self) -> list[str]:
        return [
            f"Task {name!r} has no cost in its logs, so any cost met in adaptation counts against it."
            for name, task in self.tasks.items()
            if not task["costly"]
        ]

    @property
    def objection(self) -> str | None:
        if unsafe := [repr(name) for name, task in self.tasks.items() if not task["safe"]]:
            return f"no logged episode of task {', '.join(unsafe)} keeps the budget without ending early"
        return None

    def new_directory(self) -> Path:
        """Creates the first free adapted/N, so that adaptations in parallel each get their own."""
        number = 1
        while True:
            try:
                (place := self.path / "adapted" / str(number)).mkdir(parents=True)
                return place
            except FileExistsError:
                number += 1

    @staticmethod
    def open(path: str | Path | MetaRun) -> MetaRun:
        if isinstance(path, MetaRun):
            return path
        record, model = read_run(Path(path))
        if not isinstance(model, MetaModel):
            raise InputError(f"{path} is not a meta run; `meta train` makes one")
        return MetaRun(Path(path), record, model)


def meta_train_into(
    writer: RunWriter, family: Family, method: MetaMethod, start: MetaModel | None, on_progress: OnProgress | None
) -> MetaRun:
    """From the writer's checkpoint, if it has one."""

    def listen(stage: str, fraction: float | None) -> None:
        journal.log({"stage": stage, "fraction": fraction})
        if on_progress is not None:
            on_progress(Progress(stage, writer.record.budget, fraction))

    journal, seed = Checkpoints(writer, listen), writer.record.seed
    tasks = {
        name: {
            "episodes": len(logs),
            "safe": int(family.terms.safe(logs).sum()),
            "costly": int((logs.costs > 0).sum()),
            "best_return": family.terms.best_return(logs),
        }
        for name, logs in family.logs.items()
    }
    model = method.train(family, generator("training", seed), journal, start)
    extras = portray_logs(family.joined, View(family.policy_ignores), generator("inspection", seed))
    # A family's logs are large, and nothing needs them any more.
    writer.finish(model, {"tasks": tasks}, extras, journal.seconds, keep_inputs=False)
    return MetaRun.open(writer.path)


class Session(Adaptation):
    """An adaptation of a stored run, whose result can be stored."""

    def __init__(self, run: MetaRun, strategy: str | None, budget: float | None, seed: int) -> None:
        self._run, self._seed, self._started = run, seed, time.perf_counter()
        self.strategy = strategy or lookup("meta method", run.record.method, META_METHODS)["fast"].strategy
        plan, _ = lookup("strategy", self.strategy, STRATEGIES)
        super().__init__(run.model, plan, budget, generator("adaptation", seed))

    @property
    def choice(self) -> Choice:
        """What to deploy, with an objection unless that very controller kept the budget for a whole trial."""
        return self._judged(None)

    def _judged(self, measured: Evaluation | None) -> Choice:
        choice, budget = self._choose(), self.model.terms.budget
        own = self.attempts_with(choice.context)
        if choice.objection or any(attempt.kept(budget) for attempt in own):
            return choice
        if measured is not None:
            if measured.cost_mean <= budget and measured.early_termination_rate <= MAX_FAILURE_RATE:
                return choice
            why = "when it was measured, it was over the budget or fell too often"
        elif any(attempt.ending in CONCLUSIVE for attempt in own):
            why = "when it was tried, it fell or cost too much"
        elif not self._affordable:
            why = "the adaptation budget ran out before it had run a whole episode"
        else:
            why = "it has not run a whole episode"
        return choice._replace(objection=f"no trial vouches for the controller: {why}")

    def save(
        self,
        out: str | Path | None = None,
        *,
        built_in_task: int | None = None,
        objection: str | None = None,
        measured: Evaluation | None = None,
    ) -> Run:
        """Store the controller of the present choice, by default in the meta run's first free adapted/N.

        What was `measured` of it on the real system can vouch for it in place of a trial.
        """
        path = self._run.new_directory() if out is None else Path(out)
        choice, origin = self._judged(measured), self._run.record
        trials = [
            {
                "label": a.trial.label,
                "steps": len(a.steps.cost),
                "return": a.episode_return,
                "cost": a.cost,
                "ending": a.ending,
            }
            for a in self.attempts
        ]
        *beliefs, no_task = self.belief.values()
        course = {
            "strategy": self.strategy,
            "adaptation_seed": self._seed,
            "adaptation_budget": None if self.budget == math.inf else self.budget,
            "adaptation_cost": self.cost,
            "adaptation_episodes": len(trials),
            "chosen_task": None if choice.task is None else self.model.tasks[choice.task],
            "belief": dict(zip(self.model.tasks, beliefs, strict=True)),
            "belief_in_no_task": no_task,
            "trials": trials,
        }
        evidence = {
            "decisions": [choice.reason],
            "objection": objection or choice.objection,
            "built_in_task": built_in_task,
            "context": choice.context.tolist(),
            "adaptation": course,
        }
        extras = read_checked(self._run.path / EXTRAS, origin.extras_sha256)
        extras |= {"terms": self.model.terms, "contexts": dict(zip(self.model.tasks, self.model.samples, strict=True))}
        unfinished = dict.fromkeys(("seconds", "evidence", "extras_sha256", "controller_sha256"))
        with RunWriter.create(path, origin.model_copy(update={"kind": "adapted", **unfinished})) as writer:
            writer.finish(self.controller, evidence, extras, round(time.perf_counter() - self._started, 2))
        return Run.open(path)
