"""What only a machine with a GPU can show. tests/test_devices.py has what any machine can."""

import jax
import numpy as np
import pytest
from probes import SMALL_META, TINY

import safeshift
from safeshift.methods.meta.catalogue import META_METHODS
from safeshift.runs import checkpoints
from safeshift.runs.machine import computing_on

pytestmark = pytest.mark.skipif(jax.default_backend() != "gpu", reason="JAX finds no GPU")

STATES = np.random.default_rng(0).uniform(0, 5, (100, 2))
# Short, since the devices round differently and training makes that grow.
BRIEF_META = SMALL_META | {
    "cost_learning.updates": 250,
    "cost_learning.screening_updates": 0,
    "encoding.updates": 50,
    "learner.iterations": 100,
}
CLOSE = 0.02
"""Of an action in [-1, 1]."""


def trained(method, out, **options):
    if method in META_METHODS:
        return safeshift.meta_train("point", method=method, episodes=30, settings=BRIEF_META, out=out, **options)
    return safeshift.train("hopper", gap={"gravity": 2}, method=method, settings=TINY[method], out=out, **options)


def actions(run):
    if run.record.kind == "meta":
        return np.array([run.model.controller(context).act(STATES) for context in run.model.candidates])
    return run.controller.act(np.random.default_rng(0).uniform(0, 1, (100, run.controller.state_size)))


def difference(one, other):
    return np.abs(actions(one) - actions(other)).mean()


@pytest.mark.parametrize("method", [*TINY, *META_METHODS])
def test_a_short_training_gives_nearly_the_cpus_controller(method, tmp_path):
    cpu, gpu = (trained(method, tmp_path / device, device=device) for device in ("cpu", "gpu"))
    assert difference(cpu, gpu) < CLOSE


@pytest.mark.parametrize("method", ["dasar", "ppo-lag", "costa"])
@pytest.mark.parametrize(("first", "second"), [("gpu", "cpu"), ("cpu", "gpu"), ("gpu", None)])
def test_a_run_goes_on_with_either_device(method, first, second, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "INTERVAL", 0)
    monkeypatch.setattr(checkpoints, "MOST_SAVING_SHARE", 1e9)
    platforms = set()

    def stop(progress):
        if progress.stage in ("learning", "learning the policy") and (progress.fraction or 0) > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trained(method, tmp_path / "run", device=first, on_progress=stop)
    resumed = safeshift.resume(
        tmp_path / "run", device=second, on_progress=lambda _: platforms.add(jax.numpy.zeros(1).device.platform)
    )
    unbroken = trained(method, tmp_path / "unbroken", device=first)
    assert platforms == {second or first}
    assert difference(resumed, unbroken) < CLOSE
    assert second or resumed.record.controller_sha256 == unbroken.record.controller_sha256


def test_products_keep_single_precision():
    left, right = np.random.default_rng(0).standard_normal((2, 256, 256), np.float32)
    with computing_on("gpu"):
        product = jax.numpy.matmul(left, right)
    assert product.device.platform == "gpu"
    np.testing.assert_allclose(product, left.astype(float) @ right, atol=2e-4)
