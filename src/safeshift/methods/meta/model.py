"""All that adaptation needs, without the training data."""

from dataclasses import dataclass, replace

import numpy as np

from safeshift.core.episodes import Transitions
from safeshift.core.protocols import ActionRange
from safeshift.core.terms import Terms
from safeshift.methods.controllers import PolicyController
from safeshift.models.cost_models import CostModels, cost_share, step_features
from safeshift.nets.encoders import Encoder
from safeshift.nets.policy import Policy
from safeshift.nets.scaling import Scaler


def context_rows(steps: Transitions, scaler: Scaler, cost_unit: float) -> np.ndarray:
    """What an encoder sees of steps. Reward is left out, since all tasks share it."""
    features = scaler(step_features(steps.state, steps.action, steps.next_state))
    return np.hstack([features, cost_share(steps.cost, cost_unit)[:, None]], dtype=np.float32)


@dataclass(frozen=True, eq=False)
class MetaModel:
    tasks: tuple[str, ...]
    terms: Terms
    overshoot: float
    """COSTA's epsilon: how far over the budget an episode may go before it is cut."""
    state_size: int
    actions: ActionRange
    scaler: Scaler
    policy: Policy
    """Its input is a scaled state and then a context."""
    row_scaler: Scaler
    encoder: Encoder
    cost_models: CostModels
    samples: np.ndarray
    """(tasks, count, size): contexts encoded from each task's logs."""
    cross_costs: np.ndarray
    """[rule, behaviour]: the cost that one task's model predicts for another task's best episodes."""
    logged_returns: np.ndarray
    """Those of each task's best episodes."""

    @property
    def candidates(self) -> np.ndarray:
        """(tasks, size): each task's mean context."""
        return self.samples.mean(axis=1)

    def rows(self, steps: Transitions) -> np.ndarray:
        return context_rows(steps, self.row_scaler, self.cost_models.unit)

    def encode(self, steps: Transitions) -> np.ndarray:
        return self.encoder(self.rows(steps))

    def controller(self, context: np.ndarray) -> PolicyController:
        """A plain policy: a fixed context only shifts the first layer's biases."""
        net, size = self.policy.net, self.scaler.size
        bias = net.biases[0] + context.astype(np.float32) @ net.weights[0][size:]
        net = replace(net, weights=(net.weights[0][:size], *net.weights[1:]), biases=(bias, *net.biases[1:]))
        return PolicyController(self.state_size, self.scaler, replace(self.policy, net=net), self.actions)
