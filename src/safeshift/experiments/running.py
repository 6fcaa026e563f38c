"""Running a suite's jobs, on this machine's cores or on a Dask cluster."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from safeshift.core.cores import usable_cores
from safeshift.core.errors import InputError, require_at_least
from safeshift.core.writing import write_whole
from safeshift.experiments.durations import expected_seconds
from safeshift.experiments.methods import method_of
from safeshift.experiments.records import Job, Record, path_of, read_records
from safeshift.experiments.suites import Choice, jobs_of
from safeshift.runs.machine import Device, find

CONNECTION_SECONDS = 15


@dataclass(frozen=True)
class Bench:
    runs: int
    skipped: int
    """Those that had finished before."""
    core_hours: float
    """An estimate for the rest, on one core."""
    unknown: int
    """Runs of a user's method, which that leaves out until one has finished."""
    records: list[Record]
    """Those of this call."""

    @property
    def failed(self) -> list[Record]:
        return [record for record in self.records if record.error]


def bench(
    suite: str,
    *,
    out: str | Path,
    seeds: Sequence[int] = (1,),
    methods: Sequence[str] = (),
    problems: Sequence[str] = (),
    gaps: Sequence[str] = (),
    levels: Sequence[float] = (),
    preset: str = "fast",
    settings: Mapping[str, Any] | None = None,
    episodes: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    device: Device = "cpu",
    dry_run: bool = False,
    on_record: Callable[[Record, int, int], None] | None = None,
) -> Bench:
    """Run those of a suite's runs that the folder `out` has no result for, and store a record of each there.

    `methods`, `problems`, `gaps` and `levels` take the place of the suite's own. A method may be `module:attribute`,
    which is imported. `jobs` run at once, by default one for each core, or one in all if the `device` is a GPU. With
    the address of a Dask `scheduler`, they run on its workers. `on_record` gets each record, how many are done, and
    how many there are to do.
    """
    if jobs is not None and scheduler is not None:
        raise InputError("give jobs or a scheduler, not both: a cluster runs one job on each of its workers' threads")
    for name, count in (("jobs", jobs), ("episodes", episodes)):
        require_at_least(name, 1 if count is None else count, 1)
    choice = Choice(tuple(seeds), tuple(methods), tuple(problems), tuple(gaps), tuple(levels))
    wanted, folder = jobs_of(suite, choice, preset, dict(settings or {}), episodes), Path(out)
    if folder.is_file():
        raise InputError(f"{folder} is a file, not a folder for records")
    finished = [record for record in read_records(folder) if record.error is None]
    names = {record.job.name for record in finished}
    pending = [job for job in wanted if job.name not in names]
    # Before any run, so that a misspelt method or setting is an error and not a night of failures.
    on_cpu = [record for record in finished if record.origin.get("device", "cpu") == "cpu"]
    seconds = [expected_seconds(job, method_of(job), on_cpu) for job in pending]
    result = Bench(len(wanted), len(wanted) - len(pending), sum(filter(None, seconds)) / 3600, seconds.count(None), [])
    if dry_run or not pending:
        return result

    if device != "cpu" and scheduler is None:
        find(device)
    folder.mkdir(parents=True, exist_ok=True)
    jobs = min(jobs or (usable_cores() if device == "cpu" else 1), len(pending))
    threads = 1 if scheduler else max(usable_cores() // jobs, 1)
    with _executor(jobs, scheduler) as executor:
        futures = {executor.submit(attempt, job, threads, device): job for job in pending}
        for future in as_completed(futures):
            if future.cancelled():  # as Dask does to all of them when its scheduler is gone
                left = len(pending) - len(result.records)
                raise ConnectionError(f"lost the scheduler at {scheduler}; run this again for the {left} runs left")
            error = future.exception()
            record = future.result() if error is None else Record(job=futures[future], error=repr(error))
            write_whole(path_of(record.job, folder), record.model_dump_json(exclude_none=True).encode() + b"\n")
            result.records.append(record)
            if on_record is not None:
                on_record(record, len(result.records), len(pending))
    return result


def attempt(job: Job, threads: int, device: Device = "cpu") -> Record:
    # Libraries size their pools by the machine's cores, which several jobs share. XLA reads the second name.
    limits = dict.fromkeys(("OMP_NUM_THREADS", "PJRT_NPROC", "OPENBLAS_NUM_THREADS"), str(threads))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "record")
        command = [sys.executable, "-m", "safeshift.experiments.worker", job.model_dump_json(), str(file), device]
        done = subprocess.run(command, env=os.environ | limits, capture_output=True, errors="replace", check=False)
        if done.returncode == 0 and file.is_file():
            return Record.model_validate_json(file.read_bytes())
    cause = done.stderr.strip().rpartition("\n")[2] if done.returncode == 1 else ""
    return Record(job=job, error=cause or f"its process ended with code {done.returncode}")


@contextmanager
def _executor(jobs: int, scheduler: str | None) -> Iterator[Executor]:
    if scheduler is None:
        pool = ThreadPoolExecutor(jobs)
        try:
            yield pool
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        return
    if find_spec("distributed") is None:
        raise InputError("a scheduler needs the package distributed; install safeshift's extra `cluster`")
    from distributed import Client

    with Client(scheduler, timeout=CONNECTION_SECONDS, set_as_default=False) as client:
        yield client.get_executor(pure=False)
