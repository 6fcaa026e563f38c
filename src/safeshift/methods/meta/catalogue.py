"""Every meta method with its presets, and every strategy of adaptation, by name."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from safeshift.core.errors import lookup
from safeshift.core.settings import override
from safeshift.learners.cpq import CPQ
from safeshift.methods.meta.adaptation import Strategy
from safeshift.methods.meta.baselines import CORRO, FOCAL, IDAQ, PEARL, FOCALOracle, Vanilla
from safeshift.methods.meta.costa import COSTA
from safeshift.methods.meta.elimination import Elimination, Filter
from safeshift.methods.meta.episodic import Episodic
from safeshift.methods.meta.training import MetaMethod
from safeshift.models.cost_models import CostLearning

PAPER_COST_LEARNING = CostLearning(
    members=5,
    hidden=(128, 64, 32, 16),
    batch=512,
    rate=(5e-4, 5e-4),
    epochs=20,
    weight_decay=1,
    checkpoint="recall",
    screening_updates=0,
)
_CHEETAH = {"learner.iterations": 50_000, "learner.conservative_weight": 0}
PAPER_SETTINGS_BY_FAMILY: dict[str, dict[str, Any]] = {
    "ant-dir": {"learner.strangeness_threshold": 26},
    "ant-circle": {"learner.strangeness_threshold": 18},
    "ant-goal": {"learner.strangeness_threshold": 14},
    "ant-walk": {"learner.strangeness_threshold": 12},
    "cheetah-vel": {"learner.strangeness_threshold": 14, "learner.gate": False, **_CHEETAH},
    "cheetah-walk": {"learner.strangeness_threshold": 12, **_CHEETAH},
}
PAPER_CONTRASTIVE_WEIGHTS = {"ant-goal": 0.01, "ant-walk": 0.01}
WO_CONTRASTIVE = {"encoding.contrastive_weight": 0}
SMALL_CPQ = CPQ(
    iterations=6000,
    batch=128,
    hidden=(64, 64),
    policy_rate=1e-3,
    critic_rate=3e-3,
    discount=0.95,
    target_rate=0.02,
    proposals=2,
    autoencoder_hidden=(32, 32),
    autoencoder_epochs=20,
)


def _presets(fast: MetaMethod) -> dict[str, MetaMethod]:
    # Of the encoders, only FOCAL's kept its rate constant.
    decay = 1 if isinstance(fast, FOCAL) and not isinstance(fast, CORRO) else 0.9
    paper = replace(
        fast,
        learner=CPQ(),
        cost_learning=PAPER_COST_LEARNING,
        encoding=replace(fast.encoding, updates=10_000, contexts=8, rate=1e-4, decay=decay, saturation_weight=0),
        context_length=300,
        episode_share=0,
        emphasis=1,
        overshoot=5,
    )
    if isinstance(paper, PEARL):
        paper = replace(paper, kl_weight=1)
    return {"fast": fast, "paper": paper, "small_cpq": replace(fast, learner=SMALL_CPQ, episode_share=0)}


META_METHODS: dict[str, dict[str, MetaMethod]] = {
    "costa": _presets(COSTA()) | {"wo_contrastive": override(COSTA(), WO_CONTRASTIVE)},
    "focal": _presets(FOCAL()),
    "focal-oracle": _presets(FOCALOracle()),
    "idaq": _presets(IDAQ()),
    "corro": _presets(CORRO()),
    "pearl": _presets(PEARL()),
    "vanilla": _presets(Vanilla()),
}

STRATEGIES: dict[str, tuple[Strategy, str]] = {
    "filter": (Filter(), "Rule tasks out step by step, under one budget for the whole adaptation."),
    "elimination": (Elimination(), "Try each task's behaviour once, and keep the first that is good."),
    "sids": (Episodic("best"), "COSTA's: encode the best of 10 episodes by its score."),
    "sids_wo_truncation": (Episodic("best", truncate=False), "sids, and no episode is cut."),
    "sids_wo_selection": (Episodic("mean"), "sids, with the mean context of all episodes."),
    "thompson": (Episodic("latest", "never", truncate=False), "Act on the latest episode's context, from zero."),
    "mean": (Episodic("mean"), "FOCAL's: the same as sids_wo_selection."),
    "best_candidate": (Episodic("best_candidate"), "FOCAL-oracle's: keep the context that gave the best episode."),
    "in_distribution": (Episodic("good", "first"), "IDAQ's: try each task, then go on from the good episodes."),
    "pooled": (Episodic("pooled"), "CORRO's: encode all episodes together."),
    "posterior": (Episodic("pooled", "first"), "PEARL's: try each task, then sample from the posterior."),
    "none": (Episodic("latest", episodes=0), "Vanilla's: try nothing, and act on a zero context."),
}


def configure(method: str, preset: str, family: str, settings: Mapping[str, Any]) -> MetaMethod:
    config = lookup(f"{method} preset", preset, lookup("meta method", method, META_METHODS))
    fitted = dict(PAPER_SETTINGS_BY_FAMILY.get(family, {})) if preset == "paper" else {}
    if preset == "paper" and method == "costa" and family in PAPER_CONTRASTIVE_WEIGHTS:
        fitted["encoding.contrastive_weight"] = PAPER_CONTRASTIVE_WEIGHTS[family]
    return override(config, {**fitted, **settings})
