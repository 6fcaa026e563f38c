"""The main job at a glance: our controller beside a naive one, both from the same wrong simulator."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from safeshift.api.measuring import evaluate
from safeshift.api.runs import train
from safeshift.core.errors import require_unused
from safeshift.runs.directory import Run
from safeshift.runs.results import Evaluation
from safeshift.runs.training import Progress
from safeshift.tasks import robots
from safeshift.tasks.picture import draw_speeds

TASK, GAP = "cheetah", {"density": 2.0}
METHODS = {"auto": "safeshift auto", "ppo-lag": "naive PPO-Lagrangian"}


@dataclass(frozen=True)
class Demo:
    evaluations: dict[str, Evaluation]
    """On the real system, by the controller's label."""
    decisions: list[str]
    """What `auto` chose, and why."""
    picture: Path


def demo(
    out: str | Path | None = None,
    *,
    seed: int = 0,
    episodes: int = 400,
    settings: Mapping[str, Mapping[str, Any]] | None = None,
    on_progress: Callable[[str, Progress], None] | None = None,
) -> Demo:
    """Train both controllers for a cheetah that is twice too heavy in its simulator, and draw how they run.

    The runs and the picture go under `out`, or else under the first free runs/demo-N. `settings` has
    changes to the presets, by method name.
    """
    folders = (Path("runs") / f"demo-{number}" for number in count(1))
    folder = next(path for path in folders if not path.exists()) if out is None else Path(out)
    require_unused(folder)
    stop = threading.Event()

    def train_and_measure(method: str) -> tuple[Run, Evaluation]:
        def report(progress: Progress) -> None:
            if stop.is_set():
                raise CancelledError
            if on_progress is not None:
                on_progress(METHODS[method], progress)

        run = train(
            TASK,
            out=folder / method,
            gap=GAP,
            method=method,
            seed=seed,
            settings=(settings or {}).get(method),
            on_progress=report,
        )
        report(Progress("measuring on the real system", run.record.budget))
        return run, evaluate(run, episodes=episodes)

    # Threads suffice: JAX and MuJoCo both release the interpreter lock.
    with ThreadPoolExecutor() as pool:
        jobs = {label: pool.submit(train_and_measure, method) for method, label in METHODS.items()}
        try:
            for job in wait(jobs.values(), return_when=FIRST_EXCEPTION).done:
                job.result()
        finally:
            stop.set()
    results = {label: job.result() for label, job in jobs.items()}
    picture = folder / "demo.png"
    title = "A cheetah on the real system, trained in a simulator with twice the mass"
    controllers = {label: (run.controller, evaluation) for label, (run, evaluation) in results.items()}
    draw_speeds(picture, title, *robots.cheetah(), robots.CHEETAH_SPEED_LIMIT, controllers)
    evaluations = {label: evaluation for label, (_, evaluation) in results.items()}
    return Demo(evaluations, results[METHODS["auto"]][0].decisions, picture)
