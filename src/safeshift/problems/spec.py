"""The keys of problem.toml."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import ConfigDict, Field, NonNegativeInt, model_validator

from safeshift.core.terms import COST
from safeshift.data.files import user_path
from safeshift.data.logs import LogFormat
from safeshift.data.toml_file import Budget, Horizon, Numbers, Positive, Section, Words

MOST_LIMITS = 32


class SimulatorSpec(Section):
    mjcf: str | None = None
    module: str | None = None
    """A Python file with step(state, action), or with make_env()."""
    gymnasium: str | None = None
    """An environment's id."""
    control_period: Positive | None = None
    """In seconds."""
    state_size: Annotated[int, Field(ge=1)] | None = None
    angles: list[NonNegativeInt] = []
    quaternions: list[NonNegativeInt] = []
    action_low: Numbers | None = None
    action_high: Numbers | None = None
    stay_near_logged_actions: bool = True
    total_mass: Positive | None = None
    """In kilograms: the robot on scales. Motion alone cannot tell a heavier robot from a weaker one."""

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if sum(source is not None for source in (self.mjcf, self.module, self.gymnasium)) > 1:
            raise ValueError("give only one of mjcf, module and gymnasium")
        if self.mjcf is not None and not (self.control_period and self.control_period < 1):
            raise ValueError("an MJCF model needs a control_period, in seconds and under 1")
        if self.mjcf is not None and (self.state_size or self.angles or self.quaternions):
            raise ValueError("state_size, angles and quaternions are read from an MJCF model; leave them out")
        if self.mjcf is None and self.total_mass is not None:
            raise ValueError("total_mass is for an MJCF model, the only kind whose masses are fitted")
        return self


class TaskSpec(Section):
    name: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    module: str | None = None
    horizon: Horizon
    budget: Budget | None = None
    """That of the limit named `cost`."""
    reliability: Annotated[float, Field(gt=0, lt=1)] | None = None
    max_step_cost: Positive = 1.0
    ending_is_success: bool = False
    policy_ignores: list[NonNegativeInt] | None = None


class CommandSpec(Section):
    low: Numbers | None = None
    high: Numbers | None = None
    """With neither, it is drawn from the logged values."""
    every: Annotated[int, Field(ge=1, strict=True)] | None = None

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.low is None and self.high is None:
            return self
        if not self.low or not self.high or len(self.low) != len(self.high):
            raise ValueError("give both low and high, with as many entries, or neither")
        if any(low > high for low, high in zip(self.low, self.high, strict=True)):
            raise ValueError("low is over high")
        return self


class ControllerSpec(Section):
    reads: Words


class LimitSpec(Section):
    at_most: str | Numbers | None = Field(None, union_mode="left_to_right")
    at_least: str | Numbers | None = Field(None, union_mode="left_to_right")
    """A number, one for each entry, or the name of a command."""
    budget: Budget
    margin: Budget = 0.0

    model_config = ConfigDict(coerce_numbers_to_str=False)

    @model_validator(mode="after")
    def _has_a_threshold(self) -> Self:
        if self.at_most is None and self.at_least is None:
            raise ValueError("give at_most, at_least or both")
        return self


class ProblemSpec(Section):
    simulator: SimulatorSpec
    task: TaskSpec
    logs: LogFormat = LogFormat()
    commands: dict[str, CommandSpec] = {}
    controller: ControllerSpec | None = None
    limits: Annotated[dict[str, LimitSpec], Field(max_length=MOST_LIMITS)] = {}

    @model_validator(mode="after")
    def _has_sound_limits(self) -> Self:
        if self.task.budget is None and not self.limits:
            raise ValueError("task.budget: Field required; give a budget for the task's cost, or name some [limits]")
        for name, limit in self.limits.items():
            if name in ("reward", "terminated", "start", "step", "make_env") or (name == COST and self.has_cost):
                raise ValueError(f"limits.{name}: that name has another use; give the limit and its function another")
            if not limit.budget and self.task.reliability is None:
                raise ValueError(
                    f"limits.{name}: a budget of 0 needs task.reliability, since no trials can show a mean cost of 0"
                )
            for end in (limit.at_most, limit.at_least):
                if isinstance(end, str) and end not in self.commands:
                    valid = ", ".join(self.commands) or "none"
                    raise ValueError(f"limits.{name}: the threshold {end!r} is no command; the commands are {valid}")
        for name in self.commands:
            if not name.isidentifier():
                raise ValueError(f"commands.{name}: a command's name must be one that Python allows for a parameter")
        return self

    @property
    def has_cost(self) -> bool:
        return self.task.budget is not None

    @property
    def budgets(self) -> dict[str, float]:
        own = {} if self.task.budget is None else {COST: self.task.budget}
        return own | {name: limit.budget for name, limit in self.limits.items()}

    @property
    def budget(self) -> float:
        """The one that `with_budget` replaces: that of `cost`, or else of the first limit."""
        return next(iter(self.budgets.values()))

    @property
    def scoring_role(self) -> str:
        """The section whose module has the rules. With no task module, an environment scores its own steps."""
        return "simulator" if self.task.module is None else "task"

    @property
    def scoring_module(self) -> str | None:
        return self.task.module or self.simulator.module

    def scoring_folder(self, file: Path) -> Path:
        """That of the module with the rules, if these keys are in `file`."""
        return (file.parent / user_path(self.scoring_module or "none")).parent

    def with_budget(self, budget: float) -> Self:
        if self.has_cost:
            return self.model_copy(update={"task": self.task.model_copy(update={"budget": budget})})
        name, limit = next(iter(self.limits.items()))
        return self.model_copy(update={"limits": self.limits | {name: limit.model_copy(update={"budget": budget})}})
