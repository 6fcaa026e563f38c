import gc
import os
import tempfile


def pytest_configure(config):
    # Much of the time goes to compiling the same small programs, so all workers and subprocesses share them.
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        cache = tempfile.TemporaryDirectory()
        config.add_cleanup(cache.cleanup)
        os.environ.update(JAX_COMPILATION_CACHE_DIR=cache.name, JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0.1")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # workers share a GPU, if there is one
    # JAX's and MuJoCo's threads wait by spinning, so workers that share cores slow each other badly.
    worker = os.environ.get("PYTEST_XDIST_WORKER")
    if worker and hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {cores[int(worker.removeprefix("gw")) % len(cores)]})
    elif config.getoption("numprocesses", None):
        # A worker may load NumPy before it is pinned. Its sums would then round unlike its subprocesses'.
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
    gc.set_threshold(200_000)  # tracing makes many objects, and few cycles
