"""The kinds of object that an archive may hold, and the names that they and their fields are stored under."""

from typing import Any, NamedTuple

import numpy as np

from safeshift.control.controller import OnboardController
from safeshift.control.features import Features
from safeshift.control.kinematics import Chain
from safeshift.control.observation import Onboard
from safeshift.core.commands import Command
from safeshift.core.episodes import Episodes, Transitions
from safeshift.core.family import Family
from safeshift.core.fleet import Outcome
from safeshift.core.protocols import ActionRange, Servos
from safeshift.core.terms import Budget, Terms, one_budget
from safeshift.core.views import View
from safeshift.learners.progress import Snapshot
from safeshift.methods.controllers import InverseController, PolicyController
from safeshift.methods.meta.model import MetaModel
from safeshift.models.cost_models import CostModels
from safeshift.models.coverage import Coverage
from safeshift.models.estimate import Estimate
from safeshift.models.force import Force, ForcedSimulator
from safeshift.models.grounding import Correction
from safeshift.models.inverse_dynamics import InverseDynamics
from safeshift.models.joint_force import JointForce
from safeshift.models.regression import Regressor
from safeshift.models.residual import CorrectedSimulator
from safeshift.nets.encoders import AttentionEncoder, GaussianEncoder, MeanEncoder, TwoStageEncoder
from safeshift.nets.mlp import MLP, Ensemble
from safeshift.nets.policy import ClippedGaussian, SquashedGaussian
from safeshift.nets.scaling import Scaler
from safeshift.problems.wiring import Wiring
from safeshift.sims.actuation import Actuation
from safeshift.sims.mujoco import Assets, Drive, MujocoSimulator
from safeshift.sims.parameters import Parameter
from safeshift.sims.point import PointSimulator
from safeshift.sims.supplied import Supplied
from safeshift.sims.worlds import Delayed, Worlds


class Kind(NamedTuple):
    builds: type
    stored: str
    """Its fields. One that the class has since renamed is written `stored_name:attribute`."""

    @property
    def attributes(self) -> dict[str, str]:
        """By their stored names."""
        return {field.partition(":")[0]: field.rpartition(":")[2] for field in self.stored.split()}


KINDS = {
    "action_range": Kind(ActionRange, "low high servos"),
    "actuation": Kind(Actuation, "delay lag dead_band speed_loss"),
    "assets": Kind(Assets, "files"),
    "attention_encoder": Kind(AttentionEncoder, "net attention head"),
    "budget": Kind(Budget, "name amount max_step_cost"),
    "chain": Kind(Chain, "point links hinges positions velocities"),
    "clipped_gaussian": Kind(ClippedGaussian, "net log_std"),
    "command": Kind(Command, "name low high every choices nearby"),
    "corrected_simulator": Kind(CorrectedSimulator, "simulator residual view"),
    "correction": Kind(Correction, "force residual view"),
    "cost_models": Kind(CostModels, "scaler nets origin unit"),
    "coverage": Kind(Coverage, "scaler landmarks radius middle reach"),
    "delayed": Kind(Delayed, "simulator periods"),
    "drive": Kind(Drive, "exponent dead_zone"),
    "ensemble": Kind(Ensemble, "members"),
    "episodes": Kind(Episodes, "steps"),
    "estimate": Kind(Estimate, "simulator noise held_out sensor_lag"),
    "family": Kind(Family, "name terms logs actions policy_ignores"),
    "features": Kind(Features, "view projection vectors"),
    "force": Kind(Force, "joints rest view"),
    "forced_simulator": Kind(ForcedSimulator, "simulator force"),
    "gaussian_encoder": Kind(GaussianEncoder, "net"),
    "inverse_controller": Kind(InverseController, "planner simulator inverse"),
    "inverse_dynamics": Kind(InverseDynamics, "regressor twin ignore actions angles quaternions hidden"),
    "joint_force": Kind(JointForce, "columns targets low spacing values wraps servos"),
    "mean_encoder": Kind(MeanEncoder, "net"),
    "meta_model": Kind(
        MetaModel,
        "tasks terms overshoot state_size actions scaler policy row_scaler encoder cost_models "
        "samples cross_costs logged_returns",
    ),
    "mlp": Kind(MLP, "weights biases activation"),
    "mujoco_simulator": Kind(
        MujocoSimulator, "mjcf substeps overrides drive assets limits act_is_logged carries_hidden actuation couplings"
    ),
    "onboard": Kind(
        Onboard,
        "sensors commands features anchors first_lead chains errors error_scales actions "
        "critic_reads critic_features history state_size",
    ),
    "onboard_controller": Kind(OnboardController, "observer policy commands"),
    "outcome": Kind(Outcome, "episode_return costs length failed near_misses"),
    "parameter": Kind(Parameter, "quantity part row nominal scale"),
    "point_simulator": Kind(PointSimulator, "gain"),
    "policy_controller": Kind(PolicyController, "state_size scaler policy actions"),
    "regressor": Kind(Regressor, "scaler nets output_mean output_scale"),
    "scaler": Kind(Scaler, "columns mean scale view"),
    "servos": Kind(Servos, "anchors leads"),
    "snapshot": Kind(Snapshot, "fraction steps outcome multipliers scaler policy"),
    "squashed_gaussian": Kind(SquashedGaussian, "net"),
    "supplied_simulator": Kind(Supplied, "state_size actions"),
    "terms": Kind(Terms, "horizon budgets ending_is_success return_floor reliability"),
    "transitions": Kind(
        Transitions,
        "state action next_state reward limit_costs terminated truncated diverged pressure "
        "observed next_observed last_action readings next_readings",
    ),
    "two_stage_encoder": Kind(TwoStageEncoder, "single aggregator"),
    "view": Kind(View, "ignore angles quaternions hidden"),
    "wiring": Kind(Wiring, "commands observer noise ramps"),
    "worlds": Kind(Worlds, "simulators"),
}


def upgraded(kind: str, entries: dict[str, Any]) -> dict[str, Any]:
    """Run format 1 had one limit, and no hidden state."""
    match kind, entries:
        case "mujoco_simulator", _:
            return {"carries_hidden": False} | entries
        case "estimate", {"delay": delay, "simulator": simulator, **rest}:
            return rest | {"simulator": Delayed(simulator, delay) if delay else simulator}
        case "parameter", {"rows": _, "units": _, **rest}:  # only in a checkpoint, from which training starts over
            return rest
        case "transitions", {"cost": cost, **rest}:
            return rest | {"limit_costs": cost[:, None]}
        case "terms", {"budget": budget, "max_step_cost": largest, **rest}:
            return rest | {"budgets": one_budget(budget, largest)}
        case "outcome", {"cost": cost, **rest}:
            return rest | {"costs": np.array([cost]), "near_misses": np.zeros(1)}
        case "snapshot", {"multiplier": multiplier, **rest}:
            return rest | {"multipliers": np.array([multiplier])}
    return entries
