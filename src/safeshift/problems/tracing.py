"""Which entries of the state a task's function reads. No number of trials could rule out a small hazard."""

import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from safeshift.core.errors import InputError
from safeshift.core.signals import Inputs, Signals


@dataclass(eq=False)
class _Traced(NDArrayOperatorsMixin):
    """Part of a batch of states. Any use but indexing, or taking an entry's change, counts as reading all of it."""

    values: np.ndarray
    entries: np.ndarray
    """The entry of the state that each value comes from."""
    unread: set[int]
    spares_changes: bool = True

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        self.unread.difference_update(np.unique(self.entries).tolist())
        return np.array(self.values, dtype)

    def __getitem__(self, index: Any) -> Any:
        part = replace(self, values=self.values[index], entries=self.entries[index])
        if not part.entries.size:  # a mask that would select something in other states
            return np.asarray(self)[index]
        return part if np.isin(part.entries, list(self.unread)).any() else part.values.copy()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(each, _Traced) for each in options.get("out", ())):
            return NotImplemented
        entries = [each.entries for each in inputs if isinstance(each, _Traced)]
        if (ufunc, method, len(entries)) == (np.subtract, "__call__", 2) and self._is_spared(*entries):
            return ufunc(*(each.values for each in inputs), **options)
        return getattr(ufunc, method)(*(np.asarray(x) if isinstance(x, _Traced) else x for x in inputs), **options)

    def _is_spared(self, entries: np.ndarray, others: np.ndarray) -> bool:
        return self.spares_changes and np.array_equal(entries, others)

    def __len__(self) -> int:
        return len(self.values)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # NumPy would take such as __array_struct__ before __array__
            raise AttributeError(name)
        if name == "T":
            return replace(self, values=self.values.T, entries=self.entries.T)
        return getattr(self.values if name in ("shape", "ndim", "dtype") else np.asarray(self), name)


def unread_by(
    function: Callable[..., Any],
    entries: Collection[int],
    state: np.ndarray,
    action: np.ndarray,
    next_state: np.ndarray,
    signals: Signals | None = None,
    varying: Signals | None = None,
    spares_changes: bool = True,
) -> set[int]:
    """Those of `entries` that `function` uses at most for their change in a step. Empty if it cannot be followed.

    It is empty too if the function reads a column of its `signals` that `varying` marks as changing with them.
    Unless it `spares_changes`, a change counts as a use too.
    """
    labels, first = {}, state.shape[1]
    for name, marks in (varying or {}).items():
        labels[name], first = np.arange(first, first + len(marks)), first + len(marks)
    watched = {int(label) for name, marks in (varying or {}).items() for label in labels[name][marks]}
    unread = {*entries, *watched}

    def traced(values: np.ndarray, columns: np.ndarray) -> Any:
        return _Traced(values, np.broadcast_to(columns, values.shape), unread, spares_changes)

    given = {name: traced(x, labels[name]) if name in labels else x for name, x in (signals or {}).items()}
    before, after = (traced(each, np.arange(state.shape[1])) for each in (state, next_state))
    try:
        with warnings.catch_warnings(action="ignore"):  # no task was written for the strangest of these steps
            result = Inputs(before, action, after, given).passed_to(function)
    except InputError:
        return set()
    for part in result.values() if isinstance(result, Mapping) else [result]:
        np.asarray(part)  # to return an entry is to read it
    return unread - watched if watched <= unread else set()
