"""Logs of one system under several safety rules."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.protocols import ActionRange
from safeshift.core.terms import Terms


@dataclass(frozen=True, eq=False)
class Family:
    """All that meta-training is given. It holds no simulator, so training cannot step one."""

    name: str
    terms: Terms
    logs: Mapping[str, Episodes]
    """By task name."""
    actions: ActionRange
    policy_ignores: tuple[int, ...] = ()

    @cached_property
    def joined(self) -> Episodes:
        return Episodes.join(list(self.logs.values()))

    @cached_property
    def owners(self) -> np.ndarray:
        """The task of each episode of `joined`."""
        return np.repeat(np.arange(len(self.logs)), [len(logs) for logs in self.logs.values()])

    @property
    def row_owners(self) -> np.ndarray:
        return np.repeat(self.owners, self.joined.lengths)
