"""Controllers on disk: one safetensors file, with their structure as JSON in its header.

Loading builds only the classes in KINDS, so it executes nothing from the file.
"""

import json
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from safeshift.core.errors import InputError
from safeshift.core.family import Terms
from safeshift.core.protocols import ActionRange
from safeshift.methods.controllers import InverseController, PolicyController
from safeshift.methods.meta.model import MetaModel
from safeshift.models.cost_models import CostModels
from safeshift.models.inverse_dynamics import InverseDynamics
from safeshift.models.regression import Regressor
from safeshift.nets.encoders import AttentionEncoder, GaussianEncoder, MeanEncoder, TwoStageEncoder
from safeshift.nets.mlp import MLP, Ensemble
from safeshift.nets.policy import ClippedGaussian, SquashedGaussian
from safeshift.nets.scaling import Scaler
from safeshift.sims.mujoco import Drive, MujocoSimulator
from safeshift.sims.point import PointSimulator

# These names and the classes' field names are the stored format.
KINDS: dict[str, type] = {
    "action_range": ActionRange,
    "attention_encoder": AttentionEncoder,
    "clipped_gaussian": ClippedGaussian,
    "cost_models": CostModels,
    "drive": Drive,
    "ensemble": Ensemble,
    "gaussian_encoder": GaussianEncoder,
    "inverse_controller": InverseController,
    "inverse_dynamics": InverseDynamics,
    "mean_encoder": MeanEncoder,
    "meta_model": MetaModel,
    "mlp": MLP,
    "mujoco_simulator": MujocoSimulator,
    "point_simulator": PointSimulator,
    "policy_controller": PolicyController,
    "regressor": Regressor,
    "scaler": Scaler,
    "squashed_gaussian": SquashedGaussian,
    "terms": Terms,
    "two_stage_encoder": TwoStageEncoder,
}
_KIND_NAMES = {kind: name for name, kind in KINDS.items()}


def encode(value: Any) -> bytes:
    arrays: dict[str, np.ndarray] = {}

    def describe(value: Any, path: str) -> Any:
        if isinstance(value, np.ndarray):
            arrays[path] = np.ascontiguousarray(value)
            return {"array": path}
        if isinstance(value, tuple):
            return [describe(item, f"{path}.{index}") for index, item in enumerate(value)]
        if isinstance(value, Mapping):
            return {"entries": {name: describe(item, f"{path}.{name}") for name, item in value.items()}}
        if type(value) in _KIND_NAMES:
            entries = {field.name: getattr(value, field.name) for field in fields(value)}
            return {"kind": _KIND_NAMES[type(value)], **describe(entries, path)}
        return value

    structure = json.dumps(describe(value, "root"))
    return save(arrays, metadata={"structure": structure})


def read(path: Path) -> Any:
    def build(node: Any) -> Any:
        if isinstance(node, list):
            return tuple(map(build, node))
        if not isinstance(node, dict):
            return node
        if "array" in node:
            return archive.get_tensor(node["array"])
        entries = {name: build(item) for name, item in node["entries"].items()}
        return KINDS[node["kind"]](**entries) if "kind" in node else entries

    try:
        with safe_open(path, "numpy") as archive:
            return build(json.loads(archive.metadata()["structure"]))
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} does not hold a controller that safeshift can read: {error}") from error
