"""Every method by name, with its presets."""

from collections.abc import Mapping
from dataclasses import is_dataclass, replace
from typing import Any

from safeshift.core.errors import InputError, lookup
from safeshift.core.observation import FULL_STATE
from safeshift.core.settings import override
from safeshift.core.task import Task
from safeshift.learners.cpq import CPQ
from safeshift.learners.multiplier import MultiplierRule
from safeshift.learners.ppo_lagrangian import PPOLagrangian
from safeshift.learners.sac_lagrangian import SAC_RULE, SACLagrangian
from safeshift.methods.base import Method
from safeshift.methods.imported import imported, is_imported
from safeshift.methods.selection import Selection
from safeshift.methods.sim_to_real.aided import Aided
from safeshift.methods.sim_to_real.auto import Auto
from safeshift.methods.sim_to_real.calibrated import Calibrated
from safeshift.methods.sim_to_real.cloned import Cloned
from safeshift.methods.sim_to_real.cloning import Cloning
from safeshift.methods.sim_to_real.darc import DARC
from safeshift.methods.sim_to_real.dasar import DASaR, InverseSAC
from safeshift.methods.sim_to_real.grounded import Grounded
from safeshift.methods.sim_to_real.h2o import H2O
from safeshift.methods.sim_to_real.naive import Naive, NaiveCPO, NaivePPO, NaiveSAC
from safeshift.methods.sim_to_real.offline import OfflineCPQ
from safeshift.methods.sim_to_real.randomized import Randomized
from safeshift.methods.sim_to_real.refinement import Refinement
from safeshift.models.discriminator import Discriminator
from safeshift.models.regression import Regression

# A robot with a larger state gets proportionally more steps, and more trials of its checkpoints.
ORDINARY_STATE_SIZE = 18
MOST_EFFORT = 3
# With no logs to start from, it is also slow to find a gait, and a strict budget meanwhile teaches it to creep.
FOR_LARGE_ROBOTS: dict[str, Method] = {
    "ppo-lag": NaivePPO(PPOLagrangian(steps=3_000_000, multiplier=MultiplierRule(allowance=15))),
    "sac-lag": NaiveSAC(
        SACLagrangian(
            steps=1_000_000,
            policy_updates=3,
            discount=0.98,
            hidden=(128, 128),
            cost_critics=1,
            shared_critics=False,
            cost_confidence=0,
            policy_rate=(6e-4, 2e-4),
            critic_rate=(1e-3, 3e-4),
            target_rate=0.03,
            target_entropy=(-1.4, -1.2),
            fall_cost=3,
            multiplier=replace(SAC_RULE, budget_share=0.5, ceiling=6, allowance=25),
        ),
        Selection(start=0.7),
    ),
}

# A controller with sensors and commands has more to learn, and its actions are on the scale of the logged ones.
ONBOARD_REFINER = PPOLagrangian(
    steps=2_000_000,
    members=224,
    probes=32,
    rollout_steps=24,
    hidden=(128, 128),
    activation="silu",
    discount=0.98,
    advantage_decay=0.9,
    rate=(1e-3, 3e-4),
    target_kl=(0.03, 0.005),
    epochs=3,
    minibatches=6,
    log_std=(-2.4, -3.3),
    averaging_rate=0.08,
    value_warmup=12,
    initial_multiplier=0.02,
    final_fall_price=7,
    multiplier=MultiplierRule(
        budget_share=0.5,
        proportional=0,
        relative_proportional=0.5,
        integral=0.15,
        compounding=40,
        ceiling=2,
        allowance_share=0.6,
        easing=True,
    ),
)
# Bad episodes are rare, so their share is a noisy figure to steer by, and a high price is needed from the start.
RELIABLE_RULE = MultiplierRule(proportional=0, integral=0.1, compounding=40, ceiling=4)
ONBOARD_CLONING = Cloning(shares=(1.0,), updates=4000, safe_only=False, input_noise=0.2, rows=60_000)
ONBOARD_SELECTION = Selection(checkpoints=5, start=0.8, episodes=(96, 256), max_episodes=800, caution=0.02)

LAST_CHECKPOINT = Selection(checkpoints=1)

# DASaR's Table 2, with RLKit's SAC defaults for what the table leaves out.
PAPER_SAC = SACLagrangian(
    steps=400 * 5000,
    members=1,
    warmup_steps=1000,
    replay_steps=1_000_000,
    policy_updates=1,
    critic_updates=1,
    batch=512,
    lookahead=1,
    discount=0.99,
    hidden=(256, 256),
    cost_critics=4,
    shared_critics=False,
    value_scale=(1, 1),
    cost_confidence=2,
    policy_rate=(1e-4, 1e-4),
    critic_rate=(3e-4, 3e-4),
    target_rate=0.005,
    averaging_rate=1,
    initial_temperature=1,
    target_entropy=(-1, -1),
    reward_weight=0.5,
    fall_cost=0,
    critic_multiplier_rate=1e-5,
    critic_multiplier_start=40 / 400,
)
PAPER_DASAR = DASaR(
    learner=PAPER_SAC,
    inverse_model=Regression(
        members=7,
        hidden=(256, 256),
        activation="relu",
        batch=512,
        rate=(1e-4, 1e-4),
        max_epochs=2000,
        max_updates=None,
    ),
    discriminator=Discriminator(
        hidden=(256, 256), batch=512, rate=1e-4, input_noise=0.1, entropy_weight=0.001, logit_limit=20
    ),
    twin=False,
    bonus_weight=0.5,
    backup="sampled",
    error_confidence=1,
    error_samples=20,
    backup_start=40 / 400,
    logged_start_share=0,
    guide_weight=0,
    selection=LAST_CHECKPOINT,
)
PAPER_BASELINE_SAC = replace(PAPER_SAC, cost_critics=1, cost_confidence=0)
PAPER_BASELINE: dict[str, Any] = {
    "learner": PAPER_BASELINE_SAC,
    "logged_start_share": 0,
    "guide_weight": 0,
    "selection": LAST_CHECKPOINT,
}
PAPER_SETTINGS_BY_TASK = {"hopper": {"learner.cost_confidence": 6}, "walker": {"learner.cost_confidence": 6}}

DASAR_ABLATIONS: dict[str, dict[str, Any]] = {
    "wo_va": {"relabel": False},
    "wo_tb": {"bonus_weight": 0, "guide_weight": 0},
    "wo_ucb_c": {"learner.cost_confidence": 0},
    "wo_ucb_i": {"backup": "plain"},
}

METHODS: dict[str, dict[str, Method]] = {
    "auto": {"fast": Auto()},
    "grounded": {
        "fast": Grounded(),
        "wo_trust": Grounded(trust_weight=0),
        "wo_noise": Grounded(noise_scale=0),
        "wo_force": override(Grounded(), {"grounding.force.rounds": 0}),
    },
    "dasar": {
        "fast": DASaR(),
        "paper": PAPER_DASAR,
        **{name: override(DASaR(), changes) for name, changes in DASAR_ABLATIONS.items()},
        "wo_guide": DASaR(guide_weight=0),
    },
    "calibrated": {"fast": Calibrated()},
    "randomized": {"fast": Randomized()},
    "cloned": {"fast": Cloned()},
    "ppo-lag": {"fast": NaivePPO()},
    "sac-lag": {
        "fast": NaiveSAC(SACLagrangian(steps=1_000_000)),  # with no guide, it needs more steps than DASaR
        "paper": NaiveSAC(PAPER_BASELINE_SAC, LAST_CHECKPOINT),
    },
    "sac-lag-id": {
        "fast": InverseSAC(),
        "paper": InverseSAC(inverse_model=PAPER_DASAR.inverse_model, twin=False, **PAPER_BASELINE),
    },
    "darc-lag": {
        "fast": DARC(),
        "paper": DARC(
            classifiers=Discriminator(hidden=(32,), input_noise=1, entropy_weight=0, logit_limit=20),
            bonus_weight=1,
            **PAPER_BASELINE,
        ),
    },
    "h2o-lag": {
        "fast": H2O(),
        "paper": H2O(
            classifiers=Discriminator(hidden=(256, 256), entropy_weight=0, logit_limit=4),
            gap_samples=10,
            **PAPER_BASELINE,
        ),
    },
    "cpq": {
        "fast": OfflineCPQ(),
        "paper": OfflineCPQ(
            learner=CPQ(batch=512, hidden=(256, 256), critic_rate=1e-3), reward_weight=1, selection=LAST_CHECKPOINT
        ),
    },
    "cpo": {"fast": NaiveCPO()},
}


def preset_of(method: str, preset: str) -> Method:
    presets = {"fast": imported(method)} if is_imported(method) else lookup("method", method, METHODS)
    if not (isinstance(presets["fast"], Method) and is_dataclass(presets["fast"])):
        raise InputError(f"to train a run, {method} must be a dataclass that derives from Method")
    return lookup(f"{method} preset", preset, presets)


def configure(
    method: str, preset: str, task_name: str, state_size: int, settings: Mapping[str, Any], task: Task | None = None
) -> Method:
    """A preset, fitted to the size of the problem, with the user's `settings` on top."""
    config: Any = preset_of(method, preset)
    fitted: dict[str, Any] = {}
    if config is PAPER_DASAR:
        fitted = PAPER_SETTINGS_BY_TASK.get(task_name, {})
    elif task and task.observer is not FULL_STATE and isinstance(config, Refinement) and not is_imported(method):
        learner = ONBOARD_REFINER
        if state_size <= ORDINARY_STATE_SIZE:
            learner = replace(learner, steps=1_600_000, hidden=(64, 64))
        if task.reliability is not None:
            learner = replace(learner, multiplier=RELIABLE_RULE, initial_multiplier=1.0)
        config = replace(config, learner=learner, cloning=ONBOARD_CLONING, selection=ONBOARD_SELECTION)
    elif preset != "paper" and not is_imported(method):
        effort = min(max(state_size / ORDINARY_STATE_SIZE, 1), MOST_EFFORT)
        if effort > 1:
            config = FOR_LARGE_ROBOTS.get(method, config)
        fitted = {
            "selection.episodes": [round(effort * count) for count in config.selection.episodes],
            "selection.max_episodes": round(effort * config.selection.max_episodes),
        }
        if isinstance(config, Aided | Naive):  # the others start from the logs' gait
            fitted["learner.steps"] = round(effort * config.learner.steps)
    return override(config, {**fitted, **settings})
