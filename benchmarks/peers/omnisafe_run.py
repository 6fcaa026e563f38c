"""Run in OmniSafe's own environment, by `side_by_side.py`. Prints one line of JSON.

omnisafe_run.py race ALGORITHM SECONDS SEED    # at its defaults, until it has a safe return of 2500 or time is up
omnisafe_run.py updates                        # SAC-Lag's updates per second
"""

import contextlib
import json
import sys
import tempfile
import time

STARTED = time.perf_counter()

import numpy as np  # noqa: E402
import omnisafe  # noqa: E402
import safety_gymnasium  # noqa: E402
import torch  # noqa: E402

TASK, GOAL, BUDGET = "SafetyHalfCheetahVelocity-v1", 2500, 25


class FinishedError(Exception):
    pass


def learner(algorithm, seed, folder):
    # Its default of 16 threads would only slow it on the one core that it is given.
    settings = {"seed": seed, "train_cfgs": {"torch_threads": 1}, "logger_cfgs": {"log_dir": folder}}
    return omnisafe.Agent(algorithm, TASK, custom_cfgs=settings).agent


def trial(agent, env, seed):
    """The return and cost of one episode of the deterministic policy, as ours is judged."""
    normalizer, (observation, _), total = agent._env.save().get("obs_normalizer"), env.reset(seed=seed), np.zeros(2)
    for _ in range(1000):
        seen = torch.as_tensor(observation, dtype=torch.float32)
        if normalizer is not None:
            seen = ((seen - normalizer.mean) / normalizer.std).clamp(-1e6, 1e6)
        with torch.no_grad():
            action = agent._actor_critic.actor.predict(seen, deterministic=True).numpy()
        observation, reward, cost, *_ = env.step(action.clip(-1, 1))
        total += [reward, cost]
    return total


def race(agent, seconds):
    env, curve, judging, dump = safety_gymnasium.make(TASK), [], [0.0], agent._logger.dump_tabular

    def after_epoch():
        dump()
        paused = time.perf_counter()
        result = trial(agent, env, 0)
        if result[0] > 0.9 * GOAL:
            result = np.mean([result, *(trial(agent, env, seed) for seed in range(1, 5))], axis=0)
        steps = (len(curve) + 1) * agent._cfgs.algo_cfgs.steps_per_epoch
        curve.append([round(paused - STARTED - judging[0], 1), steps, *result.round(1).tolist()])
        judging[0] += time.perf_counter() - paused  # our trials of it are not on its clock
        if curve[-1][0] > seconds or (result[0] >= GOAL and result[1] <= BUDGET):
            raise FinishedError

    agent._logger.dump_tabular = after_epoch
    with contextlib.suppress(FinishedError):
        agent.learn()
    seconds, steps, episode_return, cost = curve[-1]
    reached = episode_return >= GOAL and cost <= BUDGET
    return {
        "seconds": seconds,
        "steps": steps,
        "return": episode_return,
        "cost": cost,
        "reached": reached,
        "curve": curve,
    }


def updates(agent):
    agent._env.rollout(1000, agent._actor_critic, agent._buf, agent._logger, use_rand_action=True)
    agent._epoch, count, started = 0, 0, time.perf_counter()
    while time.perf_counter() < started + 10:
        agent._update()
        count += agent._cfgs.algo_cfgs.update_iters
    settings = agent._cfgs.algo_cfgs
    shape = {"batch": settings.batch_size, "policy_delay": settings.policy_delay}
    return {"updates_per_second": round(count / (time.perf_counter() - started), 1), **shape}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
        if sys.argv[1] == "race":
            figures = race(learner(sys.argv[2], int(sys.argv[4]), folder), float(sys.argv[3]))
        else:
            figures = updates(learner("SACLag", 0, folder))
    print(json.dumps(figures | {"version": omnisafe.__version__, "torch": torch.__version__}))
