"""Our side of the race, by the rules of `omnisafe_run.py`. Prints one line of JSON.

safeshift_run.py METHOD SEED    # at its defaults, until it has a safe return of 2500
"""

import json
import sys
import time

STARTED = time.perf_counter()

from safeshift.core.journal import Journal  # noqa: E402
from safeshift.core.problem import Problem  # noqa: E402
from safeshift.core.seeds import generator  # noqa: E402
from safeshift.methods.catalogue import preset_of  # noqa: E402
from safeshift.methods.controllers import PolicyController  # noqa: E402
from safeshift.runs.evaluation import measure  # noqa: E402
from safeshift.runs.machine import computing_on  # noqa: E402
from safeshift.tasks.catalogue import benchmark  # noqa: E402

GOAL, TRIALS, EPISODES = 2500, 40, 10


class FinishedError(Exception):
    pass


def race(method, seed):
    (task, system), curve, judging = benchmark("cheetah-velocity").build(), [], [0.0]

    def listen(stage, snapshot):
        if stage != "learning" or snapshot.fraction * TRIALS < len(curve) + 1:
            return
        paused = time.perf_counter()
        result = measure(PolicyController.of(snapshot, system), task, system, "real", EPISODES, seed)
        seconds = round(paused - STARTED - judging[0], 1)
        curve.append([seconds, snapshot.steps, round(result.return_mean, 1), result.cost_mean])
        judging[0] += time.perf_counter() - paused
        if result.return_mean >= GOAL and result.cost_mean <= task.budget:
            raise FinishedError

    try:
        preset_of(method, "fast").train(Problem(task, system), generator("training", seed), Journal(listen))
        reached = False
    except FinishedError:
        reached = True
    return dict(zip(("seconds", "steps", "return", "cost"), curve[-1], strict=True), reached=reached, curve=curve)


if __name__ == "__main__":
    with computing_on():
        print(json.dumps(race(sys.argv[1], int(sys.argv[2]))))
