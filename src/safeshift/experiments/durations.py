"""How long a job is likely to take on one core."""

from statistics import median
from typing import Any

from safeshift.experiments.records import Job, Record
from safeshift.methods.imported import is_imported

# Seconds on the machine of docs/speed.md, with the preset's own number of steps.
FAST = {"ant": 250, "cheetah": 90, "hopper": 105, "walker": 140, "cheetah-velocity": 90, "toy": 45}
SHARE_OF_FAST = {"auto": 0.5, "calibrated": 0.5, "cloned": 0.15, "cpq": 0.5}
SLOW = {("ant", "ppo-lag"): 620, ("ant", "sac-lag"): 440}
META = {"fast": 120, "small_cpq": 150, "paper": 30_000}
PAPER_STEP = {"dasar": 0.05}
OTHER_PAPER_STEP = 0.01


def expected_seconds(job: Job, method: Any, finished: list[Record]) -> float | None:
    """By like runs that have finished, if there are any. None for a user's method that has not run yet."""
    like = [r for r in finished if (r.job.kind, r.job.problem, r.job.label) == (job.kind, job.problem, job.label)]
    if like:
        return median(record.seconds or 0 for record in like)
    if is_imported(job.method):
        return None
    if job.kind != "sim_to_real":
        return META.get(job.preset, META["fast"])
    if job.preset == "paper":
        steps = getattr(method.learner, "steps", None) or 10 * method.learner.iterations
        return steps * PAPER_STEP.get(job.method, OTHER_PAPER_STEP)
    return SLOW.get((job.problem, job.method), FAST[job.problem] * SHARE_OF_FAST.get(job.method, 1))
