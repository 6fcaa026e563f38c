"""The loop that feeds SAC-Lagrangian from a simulator."""

from collections.abc import Iterator

import jax
import numpy as np

from safeshift.core.episodes import Transitions
from safeshift.core.fleet import Fleet
from safeshift.core.journal import Carried, Journal
from safeshift.data.replay import Replay
from safeshift.learners.multiplier import Multiplier, steering_costs
from safeshift.learners.progress import Snapshot
from safeshift.learners.sac_lagrangian import Conditions, SACLagrangian
from safeshift.learners.shaping import Experience, Labeller, Shaping
from safeshift.learners.signals import RewardScale, critic_reward
from safeshift.nets.adam import trainable
from safeshift.nets.policy import SquashedGaussian
from safeshift.nets.scaling import Moments, Scaler

SNAPSHOTS = 200
_store = jax.jit(Replay.add, donate_argnums=0)


def train_off_policy(
    learner: SACLagrangian,
    fleet: Fleet,
    rng: np.random.Generator,
    shaping: Shaping | None = None,
    label: Labeller | None = None,
    prior: Transitions | None = None,
    start: tuple[Scaler, SquashedGaussian] | None = None,
    journal: Journal | None = None,
) -> Iterator[Snapshot]:
    """Train in `fleet`. The scales of states and rewards come from `prior` if given, or else as they are met."""
    task, actions = fleet.task, fleet.task.observer.action_range(fleet.simulator)
    width, limits = fleet.now.observation.shape[1], len(task.limits)
    moments, reward_scale = Moments(width, task.policy_view), RewardScale()
    now = Carried(reward_unit=1.0, replay=None, multiplier=Multiplier.at(np.zeros(limits)))
    if prior is not None:
        moments.add(prior.observation)
        now.reward_unit = reward_scale.update(critic_reward(task, prior))
    now.scaler = moments.scaler() if start is None else start[0].completed_by(moments.scaler())
    privileged = width - task.observer.size(fleet.simulator)
    shown, most_cost = now.scaler.size - privileged, max(limit.most_pressure for limit in task.limits)
    now.state = learner.init(rng, shown, actions.size, shaping or Shaping(), limits, privileged)
    if start is not None:
        now.state = now.state._replace(policy=trainable(start[1]), average_policy=start[1])
    now.acting = now.state.policy.parameters
    budgets = (task.terms.amounts / task.terms.max_step_costs).astype(np.float32)
    iterations = max(1, learner.steps // fleet.size)
    capacity = min(learner.replay_steps // fleet.size, iterations)
    for done in (journal or Journal()).iterations(iterations, rng, now, fleet, moments, reward_scale):
        iteration, fraction = done + 1, (done + 1) / iterations
        noise = rng.standard_normal((fleet.size, actions.size), np.float32)
        action = now.acting.explore(now.scaler(seen := fleet.now.observation), noise)
        move = fleet.propose(actions.to_physical(seen, action))
        move, labels = label(move) if label else (move, None)
        fleet.commit(move)

        row = Experience.of(task, move.step, action, learner.fall_cost, labels)
        # The fleet acts one update behind, on NumPy, so that it steps while JAX is still learning.
        now.acting = jax.device_get(now.state.policy.parameters)
        now.replay = _store(now.replay or Replay.empty(row, capacity), row)
        if prior is None:
            now.reward_unit = reward_scale.update(row.reward)
            if fraction <= 0.5:
                moments.add(seen)
                now.scaler = moments.scaler()

        outcome = fleet.recent()
        if iteration * fleet.size >= learner.warmup_steps and iteration >= learner.lookahead:
            if learner.critic_multiplier_rate is None and outcome is not None:
                costs = steering_costs(outcome, task)
                now.multiplier = learner.multiplier.update(now.multiplier, costs, task, 1 / iterations, fraction)
                now.state = now.state._replace(multiplier=now.multiplier.value.astype(np.float32))
            unit = 1.0 if learner.reward_weight else now.reward_unit
            conditions = Conditions(now.scaler, unit, budgets, fraction, most_cost)
            now.state = learner.update(now.state, now.replay, conditions)
        if iteration * SNAPSHOTS // iterations > done * SNAPSHOTS // iterations:
            steps, multipliers = iteration * fleet.size, np.asarray(now.state.multiplier)
            yield Snapshot(fraction, steps, outcome, multipliers, now.scaler.leading(shown), now.state.average_policy)
