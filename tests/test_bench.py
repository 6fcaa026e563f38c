import json
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from probes import SMALL_META, TINY_DASAR, TINY_ON_POLICY

import safeshift
from safeshift.cli.main import main
from safeshift.experiments import meta, sim_to_real
from safeshift.experiments.records import Job, read_records
from safeshift.experiments.suites import SUITES, Choice, jobs_of

HERE = Path(__file__).parent
SMALL = {"settings": TINY_ON_POLICY, "episodes": 20}


def count(suite, **choice):
    return len(jobs_of(suite, Choice(seeds=(1,), **choice), "fast", {}, None))


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """A folder of two finished runs and a failed one."""
    folder = tmp_path_factory.mktemp("records")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(HERE)
        result = safeshift.bench("dasar-toy", out=folder, methods=["rivals:Broken", "rivals:Stalling"], **SMALL)
        assert [record.error for record in result.failed] == ["ZeroDivisionError: <b>no luck</b>"]
        result = safeshift.bench("dasar-toy", out=folder, methods=["rivals:Stalling"], seeds=[1, 2], **SMALL)
        assert (result.runs, result.skipped, len(result.records)) == (2, 1, 1)
    return folder


def test_a_dry_run_counts_only_what_has_not_finished(local):
    arguments = {"methods": ["rivals:Broken", "rivals:Stalling"], "seeds": [1, 2, 3], "dry_run": True}
    result = safeshift.bench("dasar-toy", out=local, **arguments, **SMALL)
    finished = [record.seconds for record in read_records(local) if not record.error]
    assert (result.runs, result.skipped, result.unknown, result.records) == (6, 2, 3, [])
    assert result.core_hours == pytest.approx(sum(finished) / 2 / 3600)
    assert safeshift.bench("dasar-toy", out=local, **arguments, **SMALL | {"episodes": 21}).skipped == 0


def test_a_failed_run_is_in_the_table_as_text(local):
    text = safeshift.table(local)
    assert r"ZeroDivisionError: \<b\>no luck\</b\>" in text
    assert "<b>" not in text


@pytest.mark.slow
def test_a_record_is_what_train_and_evaluate_give(tmp_path):
    job = Job(problem="toy", gap="stretch", level=2, method="dasar", seed=3, settings=TINY_DASAR, episodes=20)
    figures, _ = sim_to_real.run(job)
    run = safeshift.train("toy", out=tmp_path, method="dasar", seed=3, settings=TINY_DASAR)
    assert figures["real"]["return_mean"] == safeshift.evaluate(run, episodes=20, seed=3).return_mean


@pytest.mark.slow
def test_one_meta_training_serves_every_strategy():
    figures, _ = meta.run(Job(kind="meta", problem="point", method="costa", seed=0, settings=SMALL_META, episodes=2))
    seen = [each for each in figures["adaptations"] if each["seen"]]
    paid = {
        name: sum(sum(e["paid"]) for e in seen if e["strategy"] == name)
        for name in ("filter", "sids", "sids_wo_truncation")
    }
    assert 0 < paid["filter"] < paid["sids"] < paid["sids_wo_truncation"]
    assert all(
        each["chosen"] == each["task"] and each["cost"] <= figures["budget"]
        for each in seen
        if each["strategy"] == "filter"
    )
    assert len(figures["told"]) == len(figures["contexts"]) == 3


@pytest.fixture
def start(tmp_path):
    """Starts a Dask process that listens on this machine only."""
    processes = []

    def start(role, *words, **variables):
        words += ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard")
        command = [sys.executable, "-m", "dask", role, *words, "--scheduler-file", tmp_path / "scheduler.json"]
        variables = os.environ | variables | {"DASK_TEMPORARY_DIRECTORY": str(tmp_path)}
        processes.append(subprocess.Popen(command, cwd=HERE, env=variables, start_new_session=True))
        return processes[-1]

    yield start
    for process in processes:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def wait_for(file):
    deadline = time.monotonic() + 120
    while not file.exists():
        assert time.monotonic() < deadline, f"{file.name} never appeared"
        time.sleep(0.05)
    time.sleep(0.1)


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_same_records(local, start, tmp_path):
    from distributed import Client

    start("scheduler", "--port", "0")
    wait_for(tmp_path / "scheduler.json")
    address = json.loads((tmp_path / "scheduler.json").read_text())["address"]
    doomed = start("worker", "--nthreads", "1", "--no-nanny", STALL=str(tmp_path / "begun"))
    start("worker", "--nthreads", "1", "--no-nanny")
    with Client(address) as client:
        client.wait_for_workers(2, timeout=120)

    def kill_midway():
        try:
            wait_for(tmp_path / "begun")
        finally:
            os.killpg(doomed.pid, signal.SIGKILL)

    with ThreadPoolExecutor() as pool:
        killing = pool.submit(kill_midway)
        arguments = {"methods": ["rivals:Stalling"], "seeds": [1, 2], "scheduler": address}
        safeshift.bench("dasar-toy", out=tmp_path / "records", **arguments, **SMALL)
        killing.result()
    there, here = ([(r.job, r.figures) for r in read_records(f) if r.figures] for f in (tmp_path / "records", local))
    assert there == here
    assert here[0][1] != here[1][1]


def test_a_lost_scheduler_is_one_message(start, tmp_path):
    from distributed import Client

    scheduler = start("scheduler", "--port", "0")
    wait_for(tmp_path / "scheduler.json")
    address = json.loads((tmp_path / "scheduler.json").read_text())["address"]
    with ThreadPoolExecutor() as pool, Client(address, set_as_default=False) as client:
        waiting = pool.submit(safeshift.bench, "dasar-toy", out=tmp_path / "records", scheduler=address)
        while client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)) < 2 and not waiting.done():
            time.sleep(0.05)
        os.killpg(scheduler.pid, signal.SIGKILL)
        with pytest.raises(ConnectionError, match="run this again for the 2 runs left"):
            waiting.result(timeout=120)
    assert not read_records(tmp_path / "records")


def test_the_suites_are_the_papers_experiments():
    assert count("dasar-main", methods=("dasar",)) == 36
    assert count("dasar-ablations", levels=(2,)) == 2 * 2 * (1 + 4)
    assert count("dasar-data", levels=(2,)) == 4
    assert count("dasar-sensitivity") == 1 + 3 * 3
    assert count("costa-main") == 6 * 5
    cell = jobs_of("dasar-main", Choice((1,), ("auto",), ("ant",), ("gravity",)), "fast", {}, None)
    assert len({job.seed for job in cell}) == 3


@pytest.mark.parametrize("suite", SUITES)
def test_every_suite_has_a_dry_run_that_writes_nothing(suite, tmp_path, capsys):
    assert main(["bench", suite, "--out", str(tmp_path / "new"), "--dry-run"]) == 0
    assert f"{count(suite)} to do: about" in capsys.readouterr().out
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"methods": ["dasra"]}, "dasra"),
        ({"methods": ["no_such_module:Method"]}, "no_such_module"),
        ({"methods": ["rivals:Shapeless"]}, "no method train"),
        ({"settings": {"learner.stepz": 1}}, "stepz"),
        ({"gaps": ["gravity"]}, "gravity"),
        ({"levels": [-1]}, "level"),
        ({"seeds": [-1]}, "seed"),
        ({"jobs": 0}, "jobs"),
    ],
)
def test_a_mistake_is_refused_before_any_run(arguments, named, tmp_path):
    with pytest.raises(safeshift.InputError, match=named):
        safeshift.bench("dasar-toy", out=tmp_path / "new", **arguments)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(("content", "named"), [("{", "is damaged"), ('{"format_version": 99}', "format_version 99")])
def test_a_record_that_cannot_be_read_is_named(content, named, local, tmp_path):
    folder = shutil.copytree(local, tmp_path / "copy")
    (folder / "odd.record.json").write_text(content)
    with pytest.raises(safeshift.InputError, match=f"odd.record.json.*{named}"):
        safeshift.table(folder)
