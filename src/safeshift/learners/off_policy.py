"""The loop that feeds SAC-Lagrangian from a simulator."""

from collections.abc import Iterator

import jax
import numpy as np

from safeshift.core.episodes import Transitions
from safeshift.core.protocols import Array
from safeshift.core.rollout import Fleet
from safeshift.data.replay import Replay
from safeshift.learners.multiplier import Multiplier
from safeshift.learners.progress import Snapshot
from safeshift.learners.sac_lagrangian import Conditions, SACLagrangian
from safeshift.learners.shaping import Experience, Labeller, Shaping
from safeshift.learners.signals import RewardScale, critic_cost
from safeshift.nets.policy import SquashedGaussian
from safeshift.nets.scaling import Moments, Scaler

SNAPSHOTS = 200
_store = jax.jit(Replay.add, donate_argnums=0)


@jax.jit
def _explore(policy: SquashedGaussian, scaler: Scaler, state: Array, noise: Array) -> Array:
    return policy.explore(scaler(state), noise)


def train_off_policy(
    learner: SACLagrangian,
    fleet: Fleet,
    rng: np.random.Generator,
    shaping: Shaping | None = None,
    label: Labeller | None = None,
    prior: Transitions | None = None,
) -> Iterator[Snapshot]:
    """Train in `fleet`. The scales of states and rewards come from `prior` if given, or else as they are met."""
    task, actions = fleet.task, fleet.simulator.actions
    moments, reward_scale = Moments(fleet.simulator.state_size, task.policy_ignores), RewardScale()
    reward_unit = 1.0
    if prior is not None:
        moments.add(prior.state)
        reward_unit = reward_scale.update(prior.reward)
    scaler = moments.scaler()
    state = learner.init(rng, scaler.size, actions.size, shaping or Shaping())
    replay, multiplier = None, Multiplier()
    iterations = max(1, learner.steps // fleet.size)
    for iteration in range(1, iterations + 1):
        fraction = iteration / iterations
        noise = rng.standard_normal((fleet.size, actions.size), np.float32)
        action = np.asarray(_explore(state.policy.parameters, scaler, fleet.state, noise))
        step = fleet.propose(actions.to_physical(action))
        step, labels = label(step) if label else (step, None)
        fleet.commit(step)

        cost = critic_cost(task, step, learner.fall_cost)
        row = Experience(step.state, action, step.next_state, step.reward, cost, step.terminated, step.ended, labels)
        replay = _store(replay or Replay.empty(row, min(learner.replay_steps // fleet.size, iterations)), row)
        if prior is None:
            reward_unit = reward_scale.update(step.reward)
            if fraction <= 0.5:
                moments.add(step.state)
                scaler = moments.scaler()

        outcome = fleet.recent()
        if iteration * fleet.size >= learner.warmup_steps and iteration >= learner.lookahead:
            if learner.critic_multiplier_rate is None and outcome is not None:
                multiplier = learner.multiplier.update(multiplier, outcome.cost, task, 1 / iterations)
                state = state._replace(multiplier=np.float32(multiplier.value))
            unit = 1.0 if learner.reward_weight else reward_unit
            state = learner.update(state, replay, Conditions(scaler, unit, task.budget / task.max_step_cost, fraction))
        if iteration * SNAPSHOTS // iterations > (iteration - 1) * SNAPSHOTS // iterations:
            steps = iteration * fleet.size
            yield Snapshot(fraction, steps, outcome, float(state.multiplier), scaler, state.average_policy)
