"""The page about a calibration."""

from safeshift.identify.open_loop import Replays
from safeshift.runs.calibration import MODELS, Calibrated
from safeshift.runs.report import charts
from safeshift.runs.report.templates import TEMPLATES

DRAWN_STEPS = 1000


def calibration_page(result: Calibrated, replays: Replays) -> str:
    drawn = slice(max(DRAWN_STEPS // replays.measured.shape[1], 1))
    replayed = {MODELS[key]: replays.replayed[key][drawn] for key in ("simulator", "exported")}
    motion = charts.replayed_motion(replays.names, replays.period or 1, replays.measured[drawn], replayed)
    return TEMPLATES.get_template("calibration.html").render(result=result, motion=motion)
