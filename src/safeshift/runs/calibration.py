"""What `calibrate` finds, and the file and the tables that it is shown in."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from safeshift.identify.fitted import FittedParameter

FORMAT_VERSION = 1
MODEL, PARAMETERS, REPORT = "robot.xml", "parameters.json", "report.html"
MODELS = {"simulator": "as given", "grounded": "grounded", "exported": "exported"}


@dataclass(frozen=True)
class Calibrated:
    name: str
    files: dict[str, str]
    """The paths of the `model`, the `parameters` and the `report`."""
    position_rmse: dict[str, float]
    """Of open-loop replays of held-out logs: for the `simulator`, the `grounded` one and the `exported` file."""
    window_seconds: float | None
    held_out_transitions: int
    joints: list[dict[str, Any]]
    """The same errors for each joint."""
    delay_seconds: float
    """What the file adds to each actuator's own delay."""
    parameters: list[FittedParameter]
    advice: list[str]
    decisions: list[str]
    warnings: list[str]

    def parameters_text(self) -> str:
        content = {"format_version": FORMAT_VERSION, "interval_probability": 0.9}
        return json.dumps(content | {"parameters": list(map(asdict, self.parameters))}, indent=2) + "\n"

    @property
    def error_table(self) -> list[list[str]]:
        rows = [*self.joints, *[{"name": "all", **self.position_rmse}] * bool(self.position_rmse)]
        return [["", *MODELS.values()], *([row["name"], *(f"{row[key]:.3g}" for key in MODELS)] for row in rows)]

    @property
    def corrected(self) -> list[FittedParameter]:
        """Those for which the logs rule out the file's value."""
        return [x for x in self.parameters if x.determined and not x.interval[0] <= x.in_file <= x.interval[1]]

    @staticmethod
    def parameter_table(parameters: list[FittedParameter]) -> list[list[str]]:
        rows = (
            [x.name, f"{x.in_file:.4g}", f"{x.value:.4g}", "{:.4g} to {:.4g}".format(*x.interval), x.unit]
            for x in parameters
        )
        return [["parameter", "in the file", "fitted", "90% interval", "unit"], *rows]
