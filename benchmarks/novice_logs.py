"""Record 100 episodes of which none reaches 70% of the oracle's return.

    python benchmarks/novice_logs.py hopper novice_hopper.npz

They come from five early checkpoints of one PPO-Lagrangian run on the real system, with their noise.
"""

import sys
from pathlib import Path

import numpy as np

from safeshift.core.episodes import Episodes
from safeshift.core.rollout import run_episodes
from safeshift.data import datasets
from safeshift.learners.ppo_lagrangian import PPOLagrangian
from safeshift.methods.controllers import Exploring, PolicyController
from safeshift.tasks.catalogue import benchmark

CEILING, EPISODES_EACH = 0.7, 20
source, rng = benchmark(sys.argv[1]), np.random.default_rng(0)
task, system = source.task(), source.real_system()

shares_due, parts = [0.25, 0.35, 0.42, 0.48, 0.54], []
for snapshot in PPOLagrangian().train(task, system, rng):
    novice = Exploring(PolicyController.of(snapshot, system), rng)
    episodes = run_episodes(task, system, novice.act, task.start(rng, EPISODES_EACH))
    shares = episodes.returns / source.oracle_return
    if shares.mean() >= shares_due[len(parts)] and shares.max() < CEILING:
        parts.append(episodes)
        print(f"step {snapshot.steps:,}: mean share {shares.mean():.0%}, best {shares.max():.0%}")
    if len(parts) == len(shares_due):
        datasets.write(Path(sys.argv[2]), Episodes.join(parts), "npz", task.name)
        break
else:
    sys.exit("training passed the ceiling before five checkpoints were recorded")
