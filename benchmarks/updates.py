"""Time the learners' updates, beside the device's matrix products. Prints one line of JSON.

    taskset -c 0 python benchmarks/updates.py
    python benchmarks/updates.py gpu

The peers' settings are those of OmniSafe's SAC-Lag and of SBX's SAC, on HalfCheetah.
"""

import json
import sys
import time
from dataclasses import replace
from itertools import pairwise

import jax
import numpy as np

from safeshift.data.replay import Replay
from safeshift.learners.cpq import CPQ
from safeshift.learners.offline import Logged
from safeshift.learners.sac_lagrangian import Conditions
from safeshift.learners.shaping import Experience, Shaping
from safeshift.methods.catalogue import PAPER_BASELINE_SAC, PAPER_DASAR
from safeshift.methods.sim_to_real.dasar import DASaRShaping, Labels
from safeshift.nets.scaling import Scaler
from safeshift.runs.machine import computing_on
from safeshift.tasks.catalogue import benchmark

SECONDS, ROWS = 5, 100_000
STATE, OBSERVATION, ACTION, FEATURES = 18, 17, 6, 35
TASKS, CONTEXT = 3, 16
PEERS = replace(PAPER_BASELINE_SAC, batch=256, policy_updates=4, critic_updates=2)


def per_second(call):
    jax.block_until_ready(call())
    count, started = 0, time.perf_counter()
    while time.perf_counter() < started + SECONDS:
        jax.block_until_ready(call())
        count += 1
    return count / (time.perf_counter() - started)


def product_rates():
    """GFLOP/s of a chain of (512 x 256) (256 x 256) products, in JAX and in NumPy's BLAS."""
    rows, weight = np.ones((512, 256), np.float32), np.full((256, 256), 1 / 256, np.float32)
    chain = jax.jit(lambda x, w: jax.lax.fori_loop(0, 50, lambda _, x: x @ w, x))
    size, placed = 2 * rows.size * 256 / 1e9, jax.device_put((rows, weight))
    return {"jax": 50 * size * per_second(lambda: chain(*placed)), "numpy": size * per_second(lambda: rows @ weight)}


def passes(*sizes):
    """Operations for one row: forward, for the weights' gradients too, and for the inputs' gradients too."""
    forward = 2 * sum(inputs * outputs for inputs, outputs in pairwise(sizes))
    return forward, 3 * forward - 2 * sizes[0] * sizes[1], 2 * forward


def operations(learner, method=None):
    """Those in the matrix products of one critic update, with its share of the others."""
    policy = passes(OBSERVATION, *learner.hidden, 2 * ACTION)
    critic, critics = passes(OBSERVATION + ACTION, *learner.hidden, 1), learner.reward_critics + learner.cost_critics
    per_row = policy[0] + critics * (critic[0] + critic[1]) + (policy[1] + critics * critic[2]) / learner.critic_updates
    if method is None:
        return learner.batch * per_row
    judge = passes(FEATURES, *method.discriminator.hidden, 1)
    per_row += method.error_samples * learner.cost_critics * critic[0] + judge[0]
    return learner.batch * per_row + 2 * method.discriminator.batch * judge[1]


def update_rate(learner, method=None):
    rng = np.random.default_rng(0)

    def table(*shape):
        return rng.standard_normal((ROWS, 1, *shape), np.float32)

    shaping, labels, never = Shaping(), None, np.zeros((ROWS, 1), bool)
    if method is not None:
        shaping = DASaRShaping(method, None, method.discriminator.init(rng, FEATURES), table(FEATURES)[:30_000, 0])
        labels = Labels(table(FEATURES), abs(table(ACTION)) / 20, None)
    rows = Experience(table(STATE), np.tanh(table(ACTION)), table(STATE), table(), table(1) > 1, never, never, labels)
    replay = jax.device_put(Replay(rows._replace(cost=rows.cost.astype(np.float32)), np.int32(ROWS)))
    scaler = Scaler.fit(rows.state[:, 0], benchmark("cheetah").task().policy_view)
    conditions = Conditions(scaler, 1.0, np.full(1, 5, np.float32), 0.5)
    state = [learner.init(rng, OBSERVATION, ACTION, shaping)]

    def call():
        state[0] = learner.update(state[0], replay, conditions)
        return state[0]

    rate = per_second(call) * learner.policy_updates * learner.critic_updates
    return {"updates_per_second": round(rate, 1), "gflops": round(rate * operations(learner, method) / 1e9, 1)}


def meta_rate(learner):
    """Iterations of the meta methods' learner, each of which is an update for every task."""
    rng, shape = np.random.default_rng(0), (TASKS, learner.batch)

    def table(*size):
        return rng.standard_normal((*shape, *size), np.float32)

    never = np.zeros(shape, bool)
    batch = Logged(table(OBSERVATION), np.tanh(table(ACTION)), table(OBSERVATION), table(), abs(table()), never, never)
    steps, owners = jax.tree.map(np.concatenate, batch), np.repeat(range(TASKS), learner.batch)
    state = [learner.init(rng, learner.random_policy(rng, OBSERVATION + CONTEXT, ACTION), steps, owners)]
    given = jax.device_put((batch, table(CONTEXT)[:, 0], 25.0, 0.5, jax.random.key(0)))
    update = jax.jit(learner.update)

    def call():
        state[0] = update(state[0], *given)[0]
        return state[0]

    return {"iterations_per_second": round(per_second(call), 2)}


if __name__ == "__main__":
    with computing_on(*sys.argv[1:]):
        figures = {
            "product_gflops": {name: round(rate, 1) for name, rate in product_rates().items()},
            "sac_lag": update_rate(PEERS),
            "sac": update_rate(replace(PEERS, cost_critics=0)),
            "paper_dasar": update_rate(PAPER_DASAR.learner, PAPER_DASAR),
            "paper_meta": meta_rate(CPQ(autoencoder_epochs=1)),
        }
    print(json.dumps(figures))
