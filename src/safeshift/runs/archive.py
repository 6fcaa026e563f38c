"""Controllers, models and logs on disk: one safetensors file, with their structure as JSON in its header.

Loading builds only the classes in KINDS, so it executes nothing from the file.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from safeshift.control.controller import OnboardController
from safeshift.control.features import Features
from safeshift.control.kinematics import Chain
from safeshift.control.observation import Onboard
from safeshift.core.commands import Command
from safeshift.core.episodes import Episodes, Transitions
from safeshift.core.errors import InputError
from safeshift.core.family import Family
from safeshift.core.fleet import Outcome
from safeshift.core.protocols import ActionRange, Servos, Simulator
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
from safeshift.sims.mujoco import Assets, Drive, MujocoSimulator
from safeshift.sims.parameters import Parameter
from safeshift.sims.point import PointSimulator
from safeshift.sims.supplied import Supplied
from safeshift.sims.worlds import Worlds

# These names and the classes' field names are the stored format.
KINDS: dict[str, type] = {
    "action_range": ActionRange,
    "assets": Assets,
    "attention_encoder": AttentionEncoder,
    "budget": Budget,
    "chain": Chain,
    "clipped_gaussian": ClippedGaussian,
    "command": Command,
    "corrected_simulator": CorrectedSimulator,
    "correction": Correction,
    "cost_models": CostModels,
    "coverage": Coverage,
    "drive": Drive,
    "ensemble": Ensemble,
    "episodes": Episodes,
    "estimate": Estimate,
    "family": Family,
    "features": Features,
    "force": Force,
    "forced_simulator": ForcedSimulator,
    "gaussian_encoder": GaussianEncoder,
    "inverse_controller": InverseController,
    "inverse_dynamics": InverseDynamics,
    "joint_force": JointForce,
    "mean_encoder": MeanEncoder,
    "meta_model": MetaModel,
    "mlp": MLP,
    "mujoco_simulator": MujocoSimulator,
    "onboard": Onboard,
    "onboard_controller": OnboardController,
    "outcome": Outcome,
    "parameter": Parameter,
    "point_simulator": PointSimulator,
    "policy_controller": PolicyController,
    "regressor": Regressor,
    "scaler": Scaler,
    "servos": Servos,
    "snapshot": Snapshot,
    "squashed_gaussian": SquashedGaussian,
    "supplied_simulator": Supplied,
    "terms": Terms,
    "transitions": Transitions,
    "two_stage_encoder": TwoStageEncoder,
    "view": View,
    "wiring": Wiring,
    "worlds": Worlds,
}
_KIND_NAMES = {kind: name for name, kind in KINDS.items()}


def _upgraded(kind: str, entries: dict[str, Any]) -> dict[str, Any]:
    """Run format 1 had one limit, and no hidden state."""
    match kind, entries:
        case "mujoco_simulator", _:
            return {"carries_hidden": False} | entries
        case "transitions", {"cost": cost, **rest}:
            return rest | {"limit_costs": cost[:, None]}
        case "terms", {"budget": budget, "max_step_cost": largest, **rest}:
            return rest | {"budgets": one_budget(budget, largest)}
        case "outcome", {"cost": cost, **rest}:
            return rest | {"costs": np.array([cost]), "near_misses": np.zeros(1)}
        case "snapshot", {"multiplier": multiplier, **rest}:
            return rest | {"multipliers": np.array([multiplier])}
    return entries


def encode(value: Any) -> bytes:
    arrays: dict[str, np.ndarray] = {}
    files: dict[bytes, str] = {}

    def describe(value: Any, path: str) -> Any:
        if value is None or isinstance(value, str | int | float):
            return value
        if hasattr(value, "__array__"):
            if value.dtype == np.uint8:  # several simulators may share a model's meshes
                path = files.setdefault(value.tobytes(), path)
            arrays[path] = np.asarray(value, order="C")
            return {"array": path}
        if isinstance(value, Supplied):
            value = Supplied(value.state_size, value.actions)
        if type(value) in _KIND_NAMES:
            names = getattr(value, "_fields", None) or [field.name for field in fields(value) if field.init]
            return {"kind": _KIND_NAMES[type(value)], **describe({name: getattr(value, name) for name in names}, path)}
        if isinstance(value, Mapping):
            return {"entries": {name: describe(item, f"{path}.{name}") for name, item in value.items()}}
        return [describe(item, f"{path}.{index}") for index, item in enumerate(value)]

    structure = json.dumps(describe(value, "root"))
    return save(arrays, metadata={"structure": structure})


def read(path: Path, supply: Callable[[Supplied], Simulator] | None = None) -> Any:
    """`supply` gives the user's simulator for each place where one stood."""

    def build(node: Any) -> Any:
        if isinstance(node, list):
            return tuple(map(build, node))
        if not isinstance(node, dict):
            return node
        if "array" in node:
            return archive.get_tensor(node["array"])
        entries = {name: build(item) for name, item in node["entries"].items()}
        value = KINDS[node["kind"]](**_upgraded(node["kind"], entries)) if "kind" in node else entries
        return supply(value) if supply and isinstance(value, Supplied) else value

    try:
        with safe_open(path, "numpy") as archive:
            return build(json.loads(archive.metadata()["structure"]))
    except InputError:
        raise
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is not a file that safeshift wrote: {error}") from error
