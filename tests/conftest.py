import os


def pytest_configure(config):
    # JAX's and MuJoCo's threads wait by spinning, so workers that share cores slow each other badly.
    worker = os.environ.get("PYTEST_XDIST_WORKER")
    if worker and hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {cores[int(worker.removeprefix("gw")) % len(cores)]})
    elif config.getoption("numprocesses", None):
        # A worker may load NumPy before it is pinned. Its sums would then round unlike its subprocesses'.
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
