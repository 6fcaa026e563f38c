"""What PPO-Lagrangian and CPO share: collection, advantages and the value network."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from safeshift.core.episodes import Transitions
from safeshift.core.fleet import Fleet, Outcome
from safeshift.core.journal import Carried, Journal, Remembering
from safeshift.core.limits import Threshold
from safeshift.core.protocols import Array, Simulator
from safeshift.core.settings import Discount, Share
from safeshift.core.stretches import STRETCHES, stretches_of
from safeshift.core.task import Task
from safeshift.learners.multiplier import Multiplier
from safeshift.learners.progress import Snapshot
from safeshift.learners.signals import FALL_COST, RewardScale, critic_cost, critic_reward
from safeshift.nets.adam import Trainable, between, trainable
from safeshift.nets.mlp import MLP, Activation
from safeshift.nets.policy import ClippedGaussian
from safeshift.nets.scaling import Moments, Scaler

_blend = jax.jit(optax.incremental_update)


class Rollout(NamedTuple):
    """Each field is (time, members, ...). `signal` holds the scaled reward, then each limit's scaled cost."""

    observation: Array
    action: Array
    next_observation: Array
    signal: Array
    terminated: Array
    ended: Array
    redrawn: Array = False
    """Whether a new command follows."""
    stretches: Array | None = None
    """The stretch that each limit's threshold is in, if any is a command."""


class Tutor:
    """A method's part in on-policy training. This one adds nothing."""

    @property
    def parts(self) -> tuple[Remembering, ...]:
        """Whatever in it learns as training goes."""
        return ()

    def simulator(self, usual: Simulator, fraction: float) -> Simulator:
        """Where to collect when `fraction` of the run is done."""
        return usual

    def relabel(self, step: Transitions) -> Transitions:
        """A step as the learner and its multiplier are to score it."""
        return step

    def bonus(self, steps: Transitions) -> np.ndarray | float:
        """Added to the scaled reward of a rollout, whose fields are (time, members, ...)."""
        return 0.0


class Samples(NamedTuple):
    """A flattened rollout. `advantage` and `target` have a column for reward, and one for each limit."""

    observation: Array
    action: Array
    log_density: Array
    advantage: Array
    target: Array


class OnPolicyState(NamedTuple):
    policy: Trainable[ClippedGaussian]
    value: Trainable[MLP]
    multiplier: Multiplier
    key: Array
    ramped: Array
    """Whether each limit's pressure is a ramp, which most steps feel, and not a rare cost."""
    pace: Array = 1.0
    """A factor on the policy's learning rate."""


def advantages(rollout: Rollout, value: Array, next_value: Array, discount: float, decay: float) -> Array:
    """Generalised advantage estimates. A time limit bootstraps, and a termination does not."""
    surprise = rollout.signal + discount * ~rollout.terminated[..., None] * next_value - value
    # A new command changes the value by far more than any action does, and by chance alone.
    redrawn = rollout.redrawn & ~rollout.terminated
    surprise = jnp.where(redrawn[..., None], 0, surprise)

    def earlier(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        own, ended = step
        advantage = own + discount * decay * ~ended[..., None] * later
        return advantage, advantage

    return jax.lax.scan(earlier, jnp.zeros_like(surprise[0]), (surprise, rollout.ended | redrawn), reverse=True)[1]


@dataclass(frozen=True)
class OnPolicyLearner(ABC):
    steps: PositiveInt = 1_500_000
    """Simulator steps in all."""
    members: PositiveInt = 64
    """Parallel episodes."""
    probes: NonNegativeInt = 0
    """Further ones that act without noise. If there are any, the multipliers follow them, and so do not charge for
    exploration."""
    rollout_steps: PositiveInt = 64
    hidden: tuple[PositiveInt, ...] = (64, 64)
    activation: Activation = "tanh"
    discount: Discount = 0.99
    advantage_decay: Share = 0.95
    rate: tuple[PositiveFloat, PositiveFloat] = (1e-3, 3e-5)
    """The learning rate at the start and at the end."""
    epochs: PositiveInt = 5
    minibatches: PositiveInt = 8
    initial_log_std: float = -0.7
    fall_cost: NonNegativeFloat = FALL_COST
    final_fall_price: NonNegativeFloat = 0.0
    """How many budgets a fall counts against the constraint by the end. It sets in after a third of the run,
    since from the start it would teach a robot to stand still."""
    initial_multiplier: NonNegativeFloat = 0.0
    averaging_rate: Share = 1.0
    """Checkpoints are a moving average of the policy, which moves this far in each iteration."""
    value_warmup: NonNegativeInt = 0
    """Iterations in which a given starting policy stays as it is."""
    prices_stretches: ClassVar[bool] = False
    """Whether it has a multiplier for each stretch of a commanded threshold."""

    @abstractmethod
    def improve(
        self, state: OnPolicyState, rollout: Rollout, outcome: Outcome | None, task: Task, fraction: float
    ) -> OnPolicyState:
        """Learn from one rollout, with `fraction` of the run done."""

    @property
    def first_log_std(self) -> float:
        """The noise of a new policy."""
        return self.initial_log_std

    @property
    def first_pace(self) -> float:
        return 1.0

    @property
    def iterations(self) -> int:
        return max(1, round(self.steps / (self.members * self.rollout_steps)))

    def train(
        self,
        task: Task,
        simulator: Simulator,
        rng: np.random.Generator,
        start: Snapshot | None = None,
        tutor: Tutor | None = None,
        journal: Journal | None = None,
    ) -> Iterator[Snapshot]:
        """Train from scratch, or from a policy with its observation scale and its multiplier."""
        tutor = tutor or Tutor()
        stretched = self.prices_stretches and bool(task.commanded_thresholds)
        explorers, retries = self.members if self.probes else 0, task.reliability is not None or stretched
        fleet = Fleet(task, simulator, self.members + self.probes, rng, explorers=explorers, retries=retries)
        width = fleet.now.observation.shape[1]
        moments, reward_scale = Moments(width, task.policy_view), RewardScale()
        privileged = width - task.observer.size(simulator)
        shown, ramped = moments.scaler().size - privileged, [isinstance(limit, Threshold) for limit in task.limits]
        state = self.init(rng, shown, simulator.actions.size, ramped, privileged)

        def collect(policy: ClippedGaussian, scaler: Scaler, fraction: float) -> Rollout:
            fleet.simulator = tutor.simulator(simulator, fraction)
            observation, action, step, redrawn, commands = self._explore(fleet, policy, scaler, tutor, rng)
            if start is None or fraction < 0:
                moments.add(step.observation.reshape(-1, width))
            reward = critic_reward(task, step)
            reward = reward / reward_scale.update(reward) + tutor.bonus(step)
            # A ramp presses on most steps, and a fall must not be a way out of that.
            spared = np.where(ramped, step.pressure.mean(axis=(0, 1)) / (1 - self.discount), 0)  # type: ignore[union-attr]
            price = self._fall_price(task, fraction) / task.terms.max_step_costs
            cost = critic_cost(task, step, self.fall_cost + spared + price)
            signal = np.concatenate([reward[..., None], cost], axis=-1, dtype=np.float32)
            following = scaler(step.next_observation)
            stretches = np.stack([stretches_of(task, each) for each in commands]) if stretched else None
            return Rollout(observation, action, following, signal, step.terminated, step.ended, redrawn, stretches)

        def scaler() -> Scaler:
            return moments.scaler() if start is None else start.scaler.completed_by(moments.scaler())

        if start is not None:
            assert isinstance(start.policy, ClippedGaussian)
            multiplier = Multiplier.at(np.maximum(start.multipliers, state.multiplier.value))
            state = state._replace(policy=trainable(start.policy), multiplier=multiplier)
        if stretched:
            state = state._replace(multiplier=Multiplier.at(np.tile(state.multiplier.value, (STRETCHES, 1))))
        if start is None or privileged:
            # A rollout for the statistics alone: scaled by the starts' narrow spread, inputs would saturate.
            collect(state.policy.parameters, scaler(), -1.0)
        now = Carried(state=state, scaler=scaler(), average=state.policy.parameters)
        parts: tuple[Remembering, ...] = now, fleet, moments, reward_scale, *tutor.parts
        for iteration in (journal or Journal()).iterations(self.iterations, rng, *parts):
            if start is None and iteration <= self.iterations // 2:
                now.scaler = moments.scaler()
            fraction = iteration / self.iterations
            rollout = collect(jax.device_get(now.state.policy.parameters), now.scaler, fraction)
            improved = self.improve(now.state, rollout, fleet.recent(stretched), task, fraction)
            # A value network that knows nothing yet would undo a good starting policy.
            waiting = start is not None and iteration < self.value_warmup
            now.state = improved._replace(policy=now.state.policy, pace=now.state.pace) if waiting else improved
            now.average = _blend(now.state.policy.parameters, now.average, self.averaging_rate)
            yield Snapshot(
                fraction=(iteration + 1) / self.iterations,
                steps=(iteration + 1) * self.members * self.rollout_steps,
                outcome=fleet.recent(),
                multipliers=np.asarray(now.state.multiplier.highest),
                scaler=now.scaler.leading(shown),
                policy=now.average,
            )

    def init(
        self,
        rng: np.random.Generator,
        observation_size: int,
        action_size: int,
        ramped: Sequence[bool] = (False,),
        privileged: int = 0,
    ) -> OnPolicyState:
        policy = ClippedGaussian(
            MLP.random(rng, (observation_size, *self.hidden, action_size), self.activation, output_gain=0.01),
            np.full(action_size, self.first_log_std, np.float32),
        )
        value = MLP.random(
            rng, (observation_size + privileged, *self.hidden, 1 + len(ramped)), self.activation, output_gain=0.1
        )
        key, multiplier = (
            jax.random.PRNGKey(rng.integers(2**31)),
            Multiplier.at(np.full(len(ramped), self.initial_multiplier)),
        )
        return OnPolicyState(
            trainable(policy), trainable(value), multiplier, key, np.array(ramped), np.float32(self.first_pace)
        )

    def estimate(self, state: OnPolicyState, rollout: Rollout) -> Samples:
        """Advantages and value targets for a rollout."""
        scale = self._value_scale(state)
        value, next_value = (state.value.parameters(x) * scale for x in (rollout.observation, rollout.next_observation))
        advantage = advantages(rollout, value, next_value, self.discount, self.advantage_decay)
        log_density = state.policy.parameters.log_density(rollout.observation, rollout.action)
        samples = Samples(rollout.observation, rollout.action, log_density, advantage, advantage + value)
        return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), samples)

    def fit_value(self, state: OnPolicyState, samples: Samples, fraction: Array) -> OnPolicyState:
        # A ramp's value is large, and matters only as far as its multiplier says. It must not crowd out the reward's.
        weight = jnp.append(1, jnp.where(state.ramped, jnp.clip(state.multiplier.highest, 0.1, 1), 1))

        def loss(value: MLP, batch: Samples) -> Array:
            return jnp.mean((weight * (value(batch.observation) - batch.target / self._value_scale(state))) ** 2)

        key, order_key = jax.random.split(state.key)
        return state._replace(value=self.descend(loss, state.value, samples, order_key, fraction), key=key)

    def descend[Parameters](
        self,
        loss: Callable[[Parameters, Samples], Array],
        net: Trainable[Parameters],
        samples: Samples,
        key: Array,
        fraction: Array,
        pace: Array = 1.0,
    ) -> Trainable[Parameters]:
        """Several epochs of Adam over shuffled minibatches."""

        def step(net: Trainable[Parameters], rows: Array) -> tuple[Trainable[Parameters], None]:
            gradient = jax.grad(loss)(net.parameters, jax.tree.map(lambda x: x[rows], samples))
            gradient, _ = optax.clip_by_global_norm(1.0).update(gradient, optax.EmptyState())
            return net.step(gradient, pace * between(self.rate, fraction)), None

        count = len(samples.action)
        order = jax.random.permutation(key, count)[: count - count % self.minibatches]
        # One shuffle, cut at a different place in each epoch: sorting is slow on a CPU.
        orders = jnp.stack([jnp.roll(order, 97 * epoch) for epoch in range(self.epochs)])
        return jax.lax.scan(step, net, orders.reshape(self.epochs * self.minibatches, -1))[0]

    def _fall_price(self, task: Task, fraction: float) -> np.ndarray:
        ramp = min(max(3 * fraction - 1, 0), 1)
        return ramp * self.final_fall_price * np.maximum(task.terms.amounts, task.terms.max_step_costs)

    def _value_scale(self, state: OnPolicyState) -> Array:
        """Brings the value network's outputs to about 1."""
        return jnp.append(0.3, jnp.where(state.ramped, 0.3, 0.05)) / (1 - self.discount)

    def _explore(
        self, fleet: Fleet, policy: ClippedGaussian, scaler: Scaler, tutor: Tutor, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, Transitions, np.ndarray, np.ndarray]:
        """Observations, unclipped actions, steps, whether a new command follows, and commands, by time and member."""
        # Equinox takes longer to bind a method than this one takes to run.
        rows, actions, explore = [], fleet.task.observer.action_range(fleet.simulator), policy.explore
        noises = np.zeros((self.rollout_steps, fleet.size, actions.size), np.float32)
        noises[:, : self.members] = rng.standard_normal((self.rollout_steps, self.members, actions.size), np.float32)
        for noise in noises:
            action = explore(observation := scaler(seen := fleet.now.observation), noise)
            move = fleet.propose(actions.to_physical(seen, action))
            redrawn = (move.following.commands != (commands := fleet.now.commands)).any(axis=1)
            fleet.commit(move := move._replace(step=tutor.relabel(move.step)))
            rows.append((observation, action, move.step, redrawn, commands))
        return jax.tree.map(lambda *column: np.stack([each[: self.members] for each in column]), *rows)
