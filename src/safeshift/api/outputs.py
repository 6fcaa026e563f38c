"""What leaves a run: the exported controller, and the report."""

from pathlib import Path
from typing import TYPE_CHECKING

from safeshift.api.measuring import evaluate
from safeshift.api.runs import open_any
from safeshift.core.errors import InputError, require_at_least, require_unused
from safeshift.core.writing import write_whole
from safeshift.runs.directory import INPUTS, Run, read_checked
from safeshift.runs.meta import MetaRun
from safeshift.sims.mujoco import MujocoSimulator

if TYPE_CHECKING:
    from safeshift.runs.export import Exported

REPORT = "report.html"


def export(run: str | Path | Run, *, out: str | Path, episodes: int = 400, single_precision: bool = False) -> Exported:
    """Write a run's controller as ONNX, with a description, into the new directory `out`. No user's code runs.

    For DASaR that is the distilled network. On a built-in task it is first measured on `episodes` real episodes.
    `single_precision` is for runtimes that have no other.
    """
    from safeshift.runs.export import export_run, which_is_exported

    run = Run.open(run)
    require_unused(Path(out))
    require_at_least("episodes", episodes, 1)
    if which_is_exported(run) == "distilled" and run.record.problem is None:
        evaluate(run, episodes=episodes, distilled=True)
    return export_run(run, Path(out), single_precision)


def report(run: str | Path | Run | MetaRun, *, out: str | Path | None = None, video: bool = False) -> Path:
    """Write one HTML page about a run, to the new file `out` or else to report.html in the run. No user's code runs."""
    from safeshift.runs.report.page import page_of
    from safeshift.runs.report.video import video_of

    run, film = open_any(run), None
    if out is not None:
        require_unused(Path(out), empty_folder=False)
    if video:
        simulator = read_checked(run.path / INPUTS, run.record.inputs_sha256).get("simulator")
        if not isinstance(simulator, MujocoSimulator) or not isinstance(run, Run):
            raise InputError(f"a video needs a run that trained in an MJCF model, which {run.path} did not")
        film = video_of(simulator, run.extras["episode"])
    file = run.path / REPORT if out is None else Path(out)
    file.parent.mkdir(parents=True, exist_ok=True)
    write_whole(file, page_of(run, film).encode())
    return file
