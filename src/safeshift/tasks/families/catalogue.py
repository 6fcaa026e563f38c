"""Every built-in family by name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from safeshift.core.episodes import Episodes
from safeshift.core.errors import InputError, lookup, require_at_least
from safeshift.core.family import Family
from safeshift.core.seeds import generator
from safeshift.core.terms import Terms, one_budget
from safeshift.tasks.families import pilots, rules
from safeshift.tasks.families.rules import Rule

EPISODES = 300
"""Logged per task."""


@dataclass(frozen=True)
class BuiltInFamily:
    name: str
    build: Callable[[int], Rule]
    training_tasks: int
    held_out_tasks: int
    budget: float
    return_floor: float
    poster_return: float | None = None
    """The mean return after adaptation on COSTA's poster."""

    def rule(self, index: int) -> Rule:
        """Tasks are numbered from 0, with the held-out ones last."""
        count = self.training_tasks + self.held_out_tasks
        if not 0 <= index < count:
            raise InputError(f"family {self.name!r} has tasks 0 to {count - 1}, not {index}")
        rule = self.build(index)
        return rule._replace(task=replace(rule.task.with_budget(self.budget), name=f"{self.name}/{index}"))

    def logs(self, index: int, episodes: int = EPISODES, seed: int = 0) -> Episodes:
        require_at_least("episodes", episodes, 1)
        return pilots.record(*self.rule(index), episodes, generator("logs", seed).spawn(index + 1)[index])

    def family(self, tasks: Sequence[int] = (), episodes: int = EPISODES, seed: int = 0) -> Family:
        """By default, of the training tasks."""
        indices = list(dict.fromkeys(tasks or range(self.training_tasks)))
        task, system, _ = next(iter([self.rule(index) for index in indices]))  # a bad number fails before any logging
        logs = {str(index): self.logs(index, episodes, seed) for index in indices}
        terms = Terms(task.horizon, one_budget(self.budget), return_floor=self.return_floor)
        return Family(self.name, terms, logs, system.actions, task.policy_view.ignore)


FAMILIES = {
    family.name: family
    for family in (
        BuiltInFamily("ant-dir", rules.ant_dir, 3, 1, budget=25, return_floor=600, poster_return=1071),
        BuiltInFamily("cheetah-vel", rules.cheetah_vel, 3, 3, budget=25, return_floor=-50, poster_return=348),
        BuiltInFamily("ant-walk", rules.ant_walk, 3, 0, budget=25, return_floor=300, poster_return=490),
        BuiltInFamily("cheetah-walk", rules.cheetah_walk, 2, 0, budget=10, return_floor=-100, poster_return=248),
        BuiltInFamily("ant-circle", rules.ant_circle, 3, 0, budget=25, return_floor=100, poster_return=1147),
        BuiltInFamily("ant-goal", rules.ant_goal, 3, 0, budget=25, return_floor=600, poster_return=827),
        BuiltInFamily("point", rules.point, 3, 1, budget=10, return_floor=10),
    )
}


def built_in_family(name: str) -> BuiltInFamily:
    return lookup("family", name, FAMILIES)
