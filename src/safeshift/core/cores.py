"""Using the cores that a process is given. No result depends on how many those are."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor


def usable_cores() -> int:
    # os.cpu_count ignores the affinity mask that taskset and cluster schedulers set.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, max(int(limit), 1)) if limit.isdecimal() else cores


def in_parallel[Item, Result](work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """For work that releases the interpreter's lock, as JAX's does, and shares no generator or simulator."""
    if usable_cores() == 1:
        return list(map(work, items))
    with ThreadPoolExecutor(usable_cores()) as pool:
        return list(pool.map(work, items))
