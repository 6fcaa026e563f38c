"""The keys of problem.toml."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, NonNegativeInt, model_validator

from safeshift.data.files import user_path
from safeshift.data.logs import LogFormat
from safeshift.data.toml_file import Budget, Horizon, Numbers, Positive, Section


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

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if sum(source is not None for source in (self.mjcf, self.module, self.gymnasium)) > 1:
            raise ValueError("give only one of mjcf, module and gymnasium")
        if self.mjcf is not None and not (self.control_period and self.control_period < 1):
            raise ValueError("an MJCF model needs a control_period, in seconds and under 1")
        if self.mjcf is not None and (self.state_size or self.angles or self.quaternions):
            raise ValueError("state_size, angles and quaternions are read from an MJCF model; leave them out")
        return self


class TaskSpec(Section):
    name: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    module: str | None = None
    horizon: Horizon
    budget: Budget
    max_step_cost: Positive = 1.0
    ending_is_success: bool = False
    policy_ignores: list[NonNegativeInt] | None = None


class ProblemSpec(Section):
    simulator: SimulatorSpec
    task: TaskSpec
    logs: LogFormat = LogFormat()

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
        return self.model_copy(update={"task": self.task.model_copy(update={"budget": budget})})
