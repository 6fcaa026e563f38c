"""Time each command but training, through the command line and the API, small and large. Appends to a file of records.

    python benchmarks/features.py RECORDS.jsonl SMALL_RUN LARGE_RUN META_RUN

The first two are runs of `toy` and of `ant`. The API's times leave out the first imports.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from measure import SAFESHIFT, append
from own_robot import hand_over

import safeshift
from safeshift.cli.main import NO_SAFE_CONTROLLER

FUNCTIONS = {"data make": "make_data", "data info": "describe_data", "meta adapt": "meta_adapt"}
# The command, its argument and its options. Each writes to `new`, if at all.
CALLS = [
    ("data make", "toy", {"out": "new.npz"}),
    ("data make", "ant", {"out": "new.npz", "episodes": 500}),
    ("data info", "logs.npz", {}),
    ("check", "hopper/problem.toml", {}),
    ("check", "ant/problem.toml", {}),
    ("evaluate", "small", {}),
    ("evaluate", "large", {}),
    ("export", "small", {"out": "new"}),
    ("export", "large", {"out": "new"}),
    ("report", "small", {"out": "new.html"}),
    ("report", "large", {"out": "new.html"}),
    ("meta adapt", "meta", {"task": 1, "out": "new"}),
]


def seconds(work, *arguments, **options):
    started = time.perf_counter()
    work(*arguments, **options)
    elapsed = time.perf_counter() - started
    for made in Path().glob("new*"):
        (shutil.rmtree if made.is_dir() else Path.unlink)(made)
    return round(elapsed, 2)


def command_seconds(*command):
    def run():
        if (done := subprocess.run(command, capture_output=True)).returncode != NO_SAFE_CONTROLLER:
            done.check_returncode()

    return seconds(run)


def figures():
    for name, command in (("import", [sys.executable, "-c", "import safeshift"]), ("--help", [*SAFESHIFT, "--help"])):
        yield {"feature": name, "command": min(command_seconds(*command) for _ in range(5))}
    yield {"feature": "list", "command": command_seconds(*SAFESHIFT, "list")}
    for name, argument, options in CALLS:
        words = [*name.split(), argument, *(f"--{key}={value}" for key, value in options.items())]
        function = getattr(safeshift, FUNCTIONS.get(name, name))
        command = command_seconds(*SAFESHIFT, *words)
        yield {"feature": " ".join(words), "command": command, "api": seconds(function, argument, **options)}


if __name__ == "__main__":
    records, *runs = (Path(word).resolve() for word in sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, run in zip(("small", "large", "meta"), runs, strict=True):
            shutil.copytree(run, name)
        safeshift.make_data("ant", out="logs.npz")
        for robot in ("hopper", "ant"):
            Path(robot).mkdir()
            hand_over(robot, 1, Path(robot))
        for row in figures():
            append(records, row)
