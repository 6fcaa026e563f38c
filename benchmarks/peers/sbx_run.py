"""Run in SBX's own environment, by `side_by_side.py`. Prints its SAC's updates per second as one line of JSON."""

import json
import time

import jax
import sbx

UPDATES_PER_CALL, BATCH = 8, 256

model = sbx.SAC("MlpPolicy", "HalfCheetah-v5", learning_starts=1000, gradient_steps=UPDATES_PER_CALL, policy_delay=2)
model.learn(1002)
count, started = 0, time.perf_counter()
while time.perf_counter() < started + 10:
    model.train(UPDATES_PER_CALL, BATCH)
    jax.block_until_ready(model.policy.qf_state)
    count += UPDATES_PER_CALL
rate = round(count / (time.perf_counter() - started), 1)
print(json.dumps({"updates_per_second": rate, "batch": BATCH, "policy_delay": 2, "version": sbx.__version__}))
