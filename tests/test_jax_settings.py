"""Training does not depend on the user's settings of JAX, and leaves them as they were."""

from contextlib import contextmanager

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from probes import TINY, TINY_ON_POLICY

import safeshift
from safeshift.models.regression import Regression
from safeshift.runs.machine import computing_on

UNUSUAL = {
    "jax_enable_x64": True,
    "jax_numpy_rank_promotion": "raise",
    "jax_numpy_dtype_promotion": "strict",
    "jax_default_prng_impl": "rbg",
    "jax_threefry_partitionable": False,
    "jax_legacy_prng_key": "error",
    "jax_debug_nans": True,
    "jax_disable_jit": True,
    "jax_transfer_guard_host_to_device": "disallow",
}


@contextmanager
def set_for_the_process(settings):
    """As the environment's variables would."""
    usual = {name: jax.config.values[name] for name in settings}
    try:
        for name, value in settings.items():
            jax.config.update(name, value)
        yield
    finally:
        for name, value in usual.items():
            jax.config.update(name, value)


def test_a_seed_gives_the_same_controller_under_any_settings(tmp_path):
    def trained(name):
        run = safeshift.train("toy", out=tmp_path / name, method="sac-lag", settings=TINY["sac-lag"])
        return run.record.controller_sha256

    plain = trained("plain")
    with set_for_the_process(UNUSUAL):
        assert trained("unusual") == plain
        assert {name: jax.config.values[name] for name in UNUSUAL} == UNUSUAL
    with jax.enable_x64(True):
        assert trained("within a context") == plain


def test_the_threads_that_fit_an_ensemble_have_the_usual_settings_too(monkeypatch):
    monkeypatch.setattr("safeshift.core.cores.usable_cores", lambda: 2)
    inputs, regression = np.linspace(0, 1, 20)[:, None], Regression(members=2, hidden=(4,), max_updates=1)

    @computing_on()
    def error():
        return regression.fit(inputs, inputs**2, np.arange(20) < 4, np.random.default_rng(0)).held_out_error

    plain = error()
    with set_for_the_process(UNUSUAL):
        assert error() == plain


@pytest.mark.parametrize("wide", [False, True])
def test_a_simulator_written_in_jax_keeps_the_users_precision(wide, tmp_path):
    precisions = set()

    def step(state, action):
        precisions.add(jnp.result_type(float).name)
        return state + action

    def first(state, action, next_state):
        return action[:, 0] > 0

    rules = {
        "reward": first,
        "cost": first,
        "start": lambda rng, count: np.zeros((count, 1)),
        "horizon": 5,
        "budget": 1,
    }
    problem = safeshift.define_problem(step, state_size=1, action_low=-1, action_high=1, **rules)
    with jax.enable_x64(wide):
        safeshift.train(problem, out=tmp_path / "run", method="ppo-lag", settings=TINY_ON_POLICY)
    assert precisions == {"float64" if wide else "float32"}
