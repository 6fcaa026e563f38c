"""CPQ on the logs alone: Xu et al., "Constraints Penalized Q-learning for Safe Offline Reinforcement Learning"."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from pydantic import PositiveFloat

from safeshift.core.episodes import only
from safeshift.core.journal import Carried, Journal
from safeshift.core.problem import Problem
from safeshift.core.protocols import Array
from safeshift.learners.cpq import CPQ, CPQState
from safeshift.learners.offline import Logged
from safeshift.learners.progress import Snapshot
from safeshift.learners.signals import FALL_COST, RewardScale, critic_cost, critic_reward
from safeshift.methods.base import Trained
from safeshift.methods.controllers import PolicyController
from safeshift.methods.sim_to_real.aided import Judged
from safeshift.nets.scaling import Scaler

ROUNDS = 100
FAST_CPQ = partial(
    CPQ,
    iterations=20_000,
    batch=128,
    hidden=(64, 64),
    policy_rate=1e-3,
    critic_rate=2e-3,
    discount=0.97,
    target_rate=0.02,
    proposals=2,
    gate=False,
    autoencoder_hidden=(32, 32),
    autoencoder_epochs=20,
)


@dataclass(frozen=True)
class OfflineCPQ(Judged):
    """CPQ on the logs alone. The simulator only helps to choose its checkpoint."""

    learner: CPQ = field(default_factory=FAST_CPQ)
    one_limit: ClassVar[bool] = True
    reward_weight: PositiveFloat = 0.2
    """The typical size of a step's reward, which sets how much the penalties count."""

    def train(self, problem: Problem, rng: np.random.Generator, journal: Journal) -> Trained:
        learning_rng, judge_rng = rng.spawn(2)
        deploy = partial(PolicyController.of, simulator=problem.simulator, observer=problem.task.observer)
        return self.best_of(self._learn(problem, learning_rng, journal), deploy, problem, judge_rng, journal)

    def _learn(self, problem: Problem, rng: np.random.Generator, journal: Journal) -> Iterator[Snapshot]:
        assert problem.logs is not None
        task, steps, learner = problem.task, problem.logs.steps, self.learner
        shown, actions = task.observer.size(problem.simulator), task.observer.action_range(problem.simulator)
        scaler, reward = Scaler.fit(steps.observation[:, :shown], task.policy_view), critic_reward(task, steps)
        reward /= RewardScale().update(reward)
        # Its cost critic is compared with the budget, so it takes the costs themselves.
        cost = only(critic_cost(task, steps._replace(pressure=None), FALL_COST))
        moves = (
            scaler(steps.observation),
            actions.to_unit(steps.observation, steps.action),
            scaler(steps.next_observation),
        )
        logged = jax.device_put(Logged(*moves, self.reward_weight * reward, cost, steps.terminated, steps.ended))
        policy = learner.random_policy(rng, scaler.size, actions.size)
        now = Carried(state=learner.init(rng, policy, logged, np.zeros(len(reward), int)))
        rounds, budget = min(ROUNDS, learner.iterations), task.budget / task.max_step_cost
        length = learner.iterations // rounds
        for done in journal.iterations(rounds, rng, now):
            rows = rng.integers(len(reward), size=(length, 1, learner.batch), dtype=np.int32)
            now.state = _iterate(learner, now.state, logged, rows, budget, done / rounds, rng.integers(2**31))
            multiplier = np.asarray(now.state.multipliers.parameters)
            yield Snapshot(
                (done + 1) / rounds, (done + 1) * length, None, multiplier, scaler, now.state.policy.parameters
            )


@partial(jax.jit, static_argnums=0)
def _iterate(
    learner: CPQ, state: CPQState, logged: Logged, batches: Array, budget: float, fraction: float, seed: int
) -> CPQState:
    def iteration(state: CPQState, draw: tuple[Array, Array]) -> tuple[CPQState, None]:
        batch, no_context = jax.tree.map(lambda table: table[draw[0]], logged), jnp.zeros((1, 0))
        return learner.update(state, batch, no_context, budget, fraction, draw[1])[0], None

    return jax.lax.scan(iteration, state, (batches, jax.random.split(jax.random.key(seed), len(batches))))[0]
