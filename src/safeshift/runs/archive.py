"""Controllers, models and logs on disk: one safetensors file, with their structure as JSON in its header.

Loading builds only the classes in the schema, so it executes nothing from the file.
"""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from safeshift.core.errors import InputError
from safeshift.core.protocols import Simulator
from safeshift.runs.schema import KINDS, upgraded
from safeshift.sims.supplied import Supplied

_KIND_NAMES = {kind.builds: name for name, kind in KINDS.items()}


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
            kind = _KIND_NAMES[type(value)]
            entries = {stored: getattr(value, name) for stored, name in KINDS[kind].attributes.items()}
            return {"kind": kind, **describe(entries, path)}
        if isinstance(value, Mapping):
            return {"entries": {name: describe(item, f"{path}.{name}") for name, item in value.items()}}
        return [describe(item, f"{path}.{index}") for index, item in enumerate(value)]

    structure = json.dumps(describe(value, "root"))
    return save(arrays, metadata={"structure": structure})


def _built(name: str, entries: dict[str, Any]) -> Any:
    kind = KINDS[name]
    return kind.builds(**{kind.attributes[stored]: value for stored, value in upgraded(name, entries).items()})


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
        value = _built(node["kind"], entries) if "kind" in node else entries
        return supply(value) if supply and isinstance(value, Supplied) else value

    try:
        with safe_open(path, "numpy") as archive:
            return build(json.loads(archive.metadata()["structure"]))
    except InputError:
        raise
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is not a file that safeshift wrote: {error}") from error
