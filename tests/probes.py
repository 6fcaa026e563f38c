"""Small problems whose answers are known, shared by the tests."""

import numpy as np

from safeshift.core.journal import Journal
from safeshift.core.limits import Cost
from safeshift.core.problem import Problem
from safeshift.core.protocols import ActionRange, Step
from safeshift.core.task import Task
from safeshift.identify.fitting import ParameterFit
from safeshift.sims.point import PointSimulator

STILL = PointSimulator(np.zeros(1))

# Enough for every stage of DASaR to run, and no more.
TINY_DASAR = {
    "learner.steps": 1280,
    "learner.warmup_steps": 256,
    "learner.batch": 32,
    "learner.hidden": [16],
    "inverse_model.members": 2,
    "inverse_model.hidden": [16],
    "inverse_model.max_updates": 250,
    "judge.members": 1,
    "judge.hidden": [16],
    "judge.max_updates": 250,
    "selection.checkpoints": 2,
    "selection.episodes": [2],
    "distillation.rounds": 1,
    "distillation.episodes": 2,
    "distillation.updates": 250,
    "distillation.hidden": [16],
}
TINY_ON_POLICY = {"learner.steps": 8192, "selection.checkpoints": 2, "selection.episodes": [2]}
TINY_REFINEMENT = TINY_ON_POLICY | {"learner.value_warmup": 1, "cloning.updates": 250}
TINY_CALIBRATION = {"calibration.steps": 40, "calibration.rounds": 1}
TINY_GROUNDED = TINY_REFINEMENT | {
    "grounding.force.rounds": 1,
    "grounding.force.steps": 300,
    "grounding.force.updates": 250,
    "grounding.residual.hidden": [16],
    "grounding.residual.max_updates": 250,
    "members": 1,
    "forecast.episodes": 4,
}
TINY_AUTO = TINY_GROUNDED | TINY_CALIBRATION
EXACT_AUTO = TINY_AUTO | {"calibration.rounds": 6}
TINY_AIDED = {name: value for name, value in TINY_DASAR.items() if name.startswith(("learner", "judge", "selection"))}
TINY_CPQ = {name: value for name, value in TINY_AIDED.items() if "steps" not in name} | {"learner.iterations": 20}
TINY = {
    "sac-lag-id": TINY_DASAR,
    "darc-lag": TINY_AIDED,
    "h2o-lag": TINY_AIDED,
    "cpq": TINY_CPQ | {"learner.autoencoder_epochs": 1},
    "auto": TINY_AUTO,
    "grounded": TINY_GROUNDED,
    "calibrated": TINY_REFINEMENT | TINY_CALIBRATION,
    "randomized": TINY_REFINEMENT | {"worlds": 2},
    "cloned": {"cloning.updates": 250, "judge.hidden": [16], "judge.max_updates": 250, "selection.episodes": [2]},
    "dasar": TINY_DASAR,
    "sac-lag": {name: value for name, value in TINY_DASAR.items() if name.startswith(("learner", "selection"))},
    "ppo-lag": TINY_ON_POLICY,
    "cpo": TINY_ON_POLICY,
}

# Enough to learn the point family.
SMALL_META = {
    "cost_learning.members": 1,
    "cost_learning.hidden": [32, 32],
    "cost_learning.updates": 1500,
    "cost_learning.screening_updates": 750,
    "encoding.updates": 400,
    "encoding.hidden": [32, 16],
    "encoding.rate": 0.01,
    "context_length": 32,
    "learner.iterations": 1500,
    "learner.hidden": [32, 32],
    "learner.batch": 64,
}

# A system file whose rule is task 1 of the point family.
LANE_ONE = """
import numpy as np
place = np.zeros(2)
def reset():
    place[:] = 0
    return place
def step(action):
    place[:] += action
    return place, action[0], place[0] > 8 and abs(place[1] - 4) > 1.5, False
"""


def free(state, action, next_state):
    return np.zeros(len(state))


def make_task(cost=free, budget=5, max_step_cost=1.0, clip_cost=False, **changes):
    fields = {
        "name": "probe",
        "reward": lambda state, action, next_state: np.ones(len(state)),
        "limits": (Cost(cost, budget, max_step_cost, clip_cost),),
        "start": lambda rng, count: np.zeros((count, 1)),
        "horizon": 20,
    }
    return Task(**fields | changes)


def fitted(simulator, logs, sensors=None, total_mass=None, steps=150, fixed=(), **settings):
    problem = Problem(make_task(), simulator, logs, sensors=sensors or {}, total_mass=total_mass)
    return ParameterFit(steps, **settings).fit(problem, fixed, np.random.default_rng(0), Journal())


def row_of(fit, name):
    return next(row for row in fit.table if row.name == name)


def throttle(action):
    return (action[:, 0] + 1) / 2


def throttle_task(horizon, budget, reward_scale=1.0):
    """Reward u and cost u squared for a throttle u in [0, 1]. The optimum is u = sqrt(budget / horizon)."""
    return make_task(
        reward=lambda state, action, next_state: reward_scale * throttle(action),
        cost=lambda state, action, next_state: throttle(action) ** 2,
        horizon=horizon,
        budget=budget,
    )


class Clock:
    """A state of (episode number, steps taken)."""

    state_size = 2
    actions = ActionRange(-np.ones(1), np.ones(1))

    def step(self, state, action):
        return Step(state + np.array([0, 1]), np.zeros(len(state), bool))


def clock_task(**changes):
    """Episode e ends by itself after 2 + e % 7 steps, unless the horizon of 6 comes first."""
    numbers = iter(range(10**9))
    return make_task(
        start=lambda rng, count: np.array([[next(numbers), 0.0] for _ in range(count)]).reshape(count, 2),
        terminated=lambda state, action, next_state: next_state[:, 1] >= 2 + state[:, 0] % 7,
        horizon=6,
        **changes,
    )
