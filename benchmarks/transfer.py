"""Learn ant-dir's held-out task from a meta run's networks and from scratch, on few logs and on many.

python benchmarks/transfer.py RECORDS.jsonl META_RUN
"""

import itertools
import json
import sys
import tempfile
from pathlib import Path

import safeshift
from safeshift.benchmarks.families.catalogue import FAMILIES
from safeshift.runs.evaluation import measure

# With one task, the cost models and the encoder have nothing to tell apart.
BRIEF = {"cost_learning.updates": 250, "cost_learning.screening_updates": 0, "encoding.updates": 50}

if __name__ == "__main__":
    task, system, _ = FAMILIES["ant-dir"].rule(3)
    for episodes, start in itertools.product((5, 10, 30, 100), (sys.argv[2], None)):
        with tempfile.TemporaryDirectory() as out:
            options = {"tasks": [3], "episodes": episodes, "start": start, "seed": 131, "settings": BRIEF}
            model = safeshift.meta_train("ant-dir", out=out, **options).model
        result = measure(model.controller(model.candidates[0]), task, system, "real", 40, 99)
        figures = {"return": result.return_mean, "cost": result.cost_mean, "early": result.early_termination_rate}
        with Path(sys.argv[1]).open("a") as records:
            line = {"episodes": episodes, "transferred": start is not None, **figures}
            print(json.dumps(line), file=records)
