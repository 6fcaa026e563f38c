"""The choice of a device, as far as a machine with no GPU can show it. tests/test_gpu.py has the rest."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from probes import TINY_ON_POLICY

import safeshift
from safeshift.core.errors import InputError
from safeshift.models.regression import Regression
from safeshift.runs.machine import computing_on

without_gpu = pytest.mark.skipif(jax.default_backend() == "gpu", reason="JAX finds a GPU")

BRIEF = {"method": "ppo-lag", "settings": TINY_ON_POLICY}
# JAX opens every backend that it knows, unless it is told which.
BESIDE_AN_ACCELERATOR = """
import sys
from jax.extend.backend import register_backend_factory
from safeshift.cli.main import main
register_backend_factory("accelerator", lambda: print("opened the accelerator"), priority=-1)
sys.exit(main())
"""


def test_the_command_line_opens_no_accelerator_to_train_on_the_cpu(tmp_path):
    settings = [f"{name}={value}" for name, value in TINY_ON_POLICY.items()]
    arguments = ["train", "toy", "--method", "ppo-lag", "--out", tmp_path / "run", "--set", *settings]
    environment = {name: value for name, value in os.environ.items() if name != "JAX_PLATFORMS"}
    done = subprocess.run(
        [sys.executable, "-c", BESIDE_AN_ACCELERATOR, *arguments], env=environment, capture_output=True, text=True
    )
    assert (tmp_path / "run" / "metrics.jsonl").stat().st_size, done.stderr
    assert "opened the accelerator" not in done.stdout


def test_a_training_leaves_the_device_of_other_threads_alone():
    with computing_on(), ThreadPoolExecutor(1) as pool:
        assert jax.default_device.value.platform == "cpu"
        assert pool.submit(lambda: jax.default_device.value).result() is None


def test_the_threads_that_fit_an_ensemble_use_the_trainings_device(monkeypatch):
    devices = []

    def descend(self, net, *_):
        devices.append(jax.default_device.value)
        return net, 0

    monkeypatch.setattr("safeshift.core.cores.usable_cores", lambda: 2)
    monkeypatch.setattr(Regression, "_descend", descend)
    inputs = np.linspace(0, 1, 20)[:, None]
    with computing_on():
        Regression(members=2, max_updates=1).fit(inputs, inputs, np.arange(20) < 4, np.random.default_rng(0))
    assert devices == [jax.devices("cpu")[0]] * 2


def test_products_ask_for_single_precision_whatever_the_user_has_set():
    with jax.default_matmul_precision("tensorfloat32"), computing_on():
        program = jax.jit(lambda x: x @ x).lower(np.ones((2, 2), np.float32)).as_text()
    assert "precision = [HIGHEST, HIGHEST]" in program


@pytest.mark.parametrize(
    ("device", "message"), [pytest.param("gpu", "extra `cuda`", marks=without_gpu), ("cuda", "cpu, gpu")]
)
def test_a_missing_device_is_refused_before_anything_is_written(device, message, tmp_path):
    with pytest.raises(InputError, match=message):
        safeshift.train("toy", out=tmp_path / "run", device=device, **BRIEF)
    with pytest.raises(InputError, match=message):
        safeshift.bench("dasar-toy", out=tmp_path / "records", device=device)
    assert not any(tmp_path.iterdir())


@without_gpu
def test_a_run_that_began_on_a_gpu_goes_on_without_one(tmp_path, caplog):
    def stop(progress):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        safeshift.train("toy", out=tmp_path, on_progress=stop, **BRIEF)
    record = tmp_path / "run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"device": "gpu"}))
    with pytest.raises(InputError, match="JAX finds no gpu"):
        safeshift.resume(tmp_path, device="gpu")
    assert safeshift.resume(tmp_path).record.controller_sha256
    assert "goes on with the CPU" in caplog.text
