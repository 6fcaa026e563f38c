"""What the logs say of a model's parameters, and what they leave open."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from safeshift.identify.candidates import Candidates
from safeshift.sims.mujoco import MujocoSimulator

QUANTILES = (0.05, 0.95)
OPEN_SHARE = 0.7
"""A parameter is open if it varies by more than this share of what it did before the logs were read."""
OPEN_SCALE = 0.03
"""The standard deviation of the robot's mass and strength, as a share of them, from which on they are open."""
MOST_NAMED = 6
TRIED_SUBSETS = 200
SCALE_REMEDY = "weigh the robot and give `total_mass`, or log `actuator_force`"
REMEDIES = {
    "mass": SCALE_REMEDY,
    "gain": SCALE_REMEDY,
    "friction": "log some motion in which a contact slips",
    "force limit": "check the file's force limits, or log some motion that reaches them",
    "armature": "log some motion with quicker changes of speed",
    "damping": "log some faster motion",
    "dry friction": "log some slow motion both ways",
    "delay": "log some sudden commands",
}


@dataclass(frozen=True)
class FittedParameter:
    name: str
    unit: str
    in_file: float
    value: float
    interval: tuple[float, float]
    """It holds 90% of the posterior."""
    determined: bool
    """Whether the logs narrow it down. If not, its value is little more than the file's."""


@dataclass(frozen=True, eq=False)
class Fitted:
    candidates: Candidates
    changes: np.ndarray
    """The most likely."""
    draws: np.ndarray
    """(draws, parameters), from the posterior."""

    @cached_property
    def simulator(self) -> MujocoSimulator:
        return self.candidates.simulator(self.changes)

    def around(self, changes: np.ndarray, share: float = 1.0) -> Fitted:
        """With these as the most likely, and a `share` of the spread, but for open friction or force limits."""
        prior, known = (
            self.candidates.prior[0],
            np.array([row.determined or row.name not in REMEDIES for row in self.table]),
        )
        draws = changes + np.where(known, share, 1) * (self.draws - self.changes)
        return Fitted(self.candidates, changes, draws.clip(prior.low, prior.high))

    def levels(self, draws: np.ndarray) -> dict[str, np.ndarray]:
        """For each quantity, its parts' mean change in each of the `draws`."""
        quantities = dict.fromkeys(each.quantity for each in self.candidates.parameters)
        return {name: draws[:, self.candidates.among(name)].mean(axis=1) for name in quantities}

    def spanning(self, pairs: int, rng: np.random.Generator) -> np.ndarray:
        """Draws with their mirror images, chosen so that even few of them vary each quantity as the posterior does."""
        levels = np.transpose([*self.levels(self.draws - self.changes).values()])
        subsets = rng.integers(len(levels), size=(TRIED_SUBSETS, pairs))
        usual, own = np.mean(levels**2, axis=0) + 1e-30, np.mean(levels[subsets] ** 2, axis=1) + 1e-30
        chosen = self.draws[subsets[np.square(np.log(own / usual)).sum(axis=1).argmin()]]
        # A mirror image stays within what the logs allow, which may be one-sided.
        mirrored = (2 * self.changes - chosen).clip(self.draws.min(axis=0), self.draws.max(axis=0))
        return np.vstack([chosen, mirrored])

    @cached_property
    def table(self) -> list[FittedParameter]:
        prior = self.candidates.prior[0]
        before = np.sqrt(prior.basis**2 @ prior.spread**2)
        ends = np.quantile(self.draws, QUANTILES, axis=0)
        # The prior is widened for a parameter that the logs show to be far from the file's value.
        known = (self.draws.std(axis=0) < OPEN_SHARE * before) | (
            np.abs(self.changes) > 2 * np.maximum(*np.abs(ends - self.changes))
        )
        return [
            FittedParameter(x.name, x.kind.unit, x.value(0), x.value(change), (x.value(low), x.value(high)), determined)
            for x, change, low, high, determined in zip(
                self.candidates.parameters, self.changes, *ends, known.tolist(), strict=True
            )
        ]

    @property
    def summary(self) -> str:
        """The changes that the logs are surest of. A quantity that changed alike in all parts is named once."""
        parameters, spread = self.candidates.parameters, self.draws.std(axis=0) + 0.004
        found = {}
        for name in self.levels(self.draws):
            own = np.flatnonzero(self.candidates.among(name))
            usual = float(np.median(self.changes[own])) if len(own) > 2 and parameters[own[0]].kind.shared_error else 0
            if usual:
                nominal = sum(parameters[index].value(0) for index in own)
                value = sum(parameters[index].value(usual) for index in own)
                words = f"x {value / nominal:.3g}" if nominal else f"+{value / len(own):.3g}"
                found[f"{name} {words}"] = abs(usual) / np.median(spread[own])
            found |= {parameters[x].describe(self.changes[x]): abs(self.changes[x] - usual) / spread[x] for x in own}
        sure = sorted((words for words, clarity in found.items() if clarity > 3), key=lambda words: -found[words])
        more = [f"and {len(sure) - MOST_NAMED} more"] * (len(sure) > MOST_NAMED)
        return ", ".join([*sure[:MOST_NAMED], *more]) or "no clear change"

    @cached_property
    def masses(self) -> np.ndarray:
        """The robot's, in each draw."""
        return np.array([self.candidates.mass(draw) for draw in self.draws])

    @cached_property
    def scale_is_open(self) -> bool:
        forces = self.levels(self.draws).get("gain", np.log(self.masses))
        return bool(min(np.log(self.masses).std(), forces.std()) > OPEN_SCALE)

    def unknowns(self, draws: np.ndarray) -> dict[str, np.ndarray]:
        """The levels of the quantities that the user could do something about."""
        settled = () if self.scale_is_open else (SCALE_REMEDY,)
        return {name: x for name, x in self.levels(draws).items() if name in REMEDIES and REMEDIES[name] not in settled}

    @property
    def advice(self) -> list[str]:
        advice = []
        if self.scale_is_open:
            ends = "{:.3g} to {:.3g} kg".format(*np.quantile(self.masses, QUANTILES))
            advice.append(f"The logs leave open the scale of all masses and forces ({ends}): {SCALE_REMEDY}.")
        for quantity in ("friction", "force limit", "armature", "damping"):
            rows = zip(self.candidates.parameters, self.table, strict=True)
            parts = [x.part for x, row in rows if x.quantity == quantity and not row.determined]
            if parts and not (parts[0] and self.scale_is_open):  # an open scale leaves every joint's resistance open
                where = f" of {', '.join(map(str, parts))}" if parts[0] else ""
                advice.append(f"The logs leave open the {quantity}{where}: {REMEDIES[quantity]}.")
        return advice
