"""The stages that COSTA and its baselines share: cost models, an encoder, and a policy conditioned on it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from safeshift.core.errors import InputError
from safeshift.core.family import Family
from safeshift.core.journal import Journal
from safeshift.core.settings import Share
from safeshift.core.views import View
from safeshift.learners.cpq import CPQ
from safeshift.learners.safe_imitation import SafeImitation
from safeshift.methods.meta.conditioning import Conditioning
from safeshift.methods.meta.corpus import Corpus
from safeshift.methods.meta.encoding import Encoding
from safeshift.methods.meta.model import MetaModel
from safeshift.models.cost_models import CostLearning, CostModels, step_features
from safeshift.nets.encoders import Encoder
from safeshift.nets.scaling import Scaler

SAMPLES = 16
"""Contexts stored for each task."""


@dataclass(frozen=True)
class MetaMethod(ABC):
    learner: SafeImitation | CPQ = field(default_factory=SafeImitation)
    cost_learning: CostLearning = field(default_factory=CostLearning)
    encoding: Encoding = field(default_factory=Encoding)
    context_length: PositiveInt = 64
    episode_share: Share = 0.5
    """The share of training contexts taken from a single good episode, as they are in adaptation."""
    emphasis: PositiveFloat = 10.0
    """How much larger the policy sees the state entries that costs depend on. Otherwise it learns to steer by its
    own heading more than by where it is."""
    overshoot: NonNegativeFloat = 0.0
    """COSTA's epsilon: how far over the budget an episode of adaptation may go before it is cut."""
    strategy: ClassVar[str]
    """How it adapts by default."""

    @abstractmethod
    def random_encoder(self, rng: np.random.Generator, width: int) -> Encoder: ...

    def pretrained(self, encoder: Encoder, corpus: Corpus, rng: np.random.Generator, journal: Journal) -> Encoder:
        return self.encoding.fit(encoder, corpus, rng, journal)

    def conditioning(self) -> Conditioning:
        return Conditioning(self.learner)

    def train(
        self, family: Family, rng: np.random.Generator, journal: Journal, start: MetaModel | None = None
    ) -> MetaModel:
        """From scratch, or from the encoder and the policy of `start`."""
        journal.report("learning the costs")
        corpus = self.corpus(family, journal.once(rng, lambda: self.cost_learning.fit(family, rng)), start)
        encoder = self.random_encoder(rng, corpus.rows.shape[1])
        inputs = corpus.scaler.size + encoder(corpus.rows[:1]).size
        policy = self.learner.random_policy(rng, inputs, family.actions.size)
        if start is not None:
            policy, encoder = start.policy, start.encoder
        encoder = self.pretrained(encoder, corpus, rng, journal)
        policy, encoder = self.conditioning().fit(policy, encoder, corpus, rng, journal)

        logs, unit = family.joined, corpus.cost_models.unit
        returns = corpus.weighted_means(family.terms.whole(logs)[0])
        # Half way down from the least that a task's good episodes earn.
        floor = float(returns.min() - abs(returns.min()) / 2)
        drawn = corpus.draw_contexts(np.repeat(corpus.tasks[:, None], SAMPLES, axis=1), rng)
        return MetaModel(
            tasks=tuple(family.logs),
            terms=replace(family.terms, return_floor=floor) if family.terms.return_floor is None else family.terms,
            overshoot=self.overshoot,
            state_size=logs.steps.state.shape[1],
            actions=family.actions,
            scaler=corpus.scaler,
            policy=policy,
            row_scaler=corpus.row_scaler,
            encoder=encoder,
            cost_models=corpus.cost_models,
            samples=encoder(corpus.rows[drawn]),
            cross_costs=unit * corpus.weighted_means(logs.totals(corpus.relabelled)).T,
            logged_returns=returns,
        )

    def corpus(self, family: Family, cost_models: CostModels, start: MetaModel | None = None) -> Corpus:
        steps = family.joined.steps
        scaler = Scaler.fit(steps.state, View(family.policy_ignores))
        if (matters := np.isin(scaler.columns, cost_models.scaler.columns)).any():
            scaler = replace(scaler, scale=np.where(matters, scaler.scale, self.emphasis * scaler.scale))
        return Corpus(
            family,
            cost_models,
            scaler=start.scaler if start else scaler,
            row_scaler=start.row_scaler if start else Scaler.fit(step_features(*steps[:3])),
            weights=np.concatenate([self.learner.episode_weights(family.terms, logs) for logs in family.logs.values()]),
            context_length=self.context_length,
            episode_share=self.episode_share,
        )

    def require_fit(self, start: MetaModel, family: Family) -> None:
        """Refuses to start from networks of another robot or another method."""
        sizes = family.joined.steps.state.shape[1], family.actions.size
        if (start.state_size, start.actions.size) != sizes:
            raise InputError(
                f"the run to start from has states of {start.state_size} and actions of {start.actions.size} "
                f"entries, but family {family.name!r} has {sizes[0]} and {sizes[1]}"
            )
        rng = np.random.default_rng(0)
        own = self.random_encoder(rng, 1), self.learner.random_policy(rng, 1, 1)
        if tuple(map(type, own)) != (type(start.encoder), type(start.policy)):
            raise InputError("the run to start from has another kind of encoder or policy; use its method and preset")
