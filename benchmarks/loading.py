"""Time `data info` on a user's CSV and Parquet logs of a given size, and note its peak memory.

    python benchmarks/loading.py 1000000

The rows are a hopper's: a time, 12 entries of state and 3 actions, with 17 digits each.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl
from measure import SAFESHIFT
from own_robot import hand_over

TASK = "reward = lambda s, a, n: n[:, 6]\ncost = lambda s, a, n: n[:, 6] > 1.4\n"


def write(folder, rows):
    problem = hand_over("hopper", 1, folder)
    (folder / "task.py").write_text(TASK)
    episodes = [pl.read_csv(file) for file in sorted(folder.glob("*.csv"))]
    episodes = [each.with_columns(pl.exclude("time") * (1 - 1e-9)) for each in episodes if len(each) == 301]
    chosen = [episodes[number % len(episodes)] for number in range(-(-rows // 301))]
    for name in ("one", "many"):
        (folder / name).mkdir()
    for number, episode in enumerate(chosen):
        episode.write_csv(folder / f"many/{number}.csv")
    joined = pl.concat([episode.with_columns(episode=number) for number, episode in enumerate(chosen)])
    joined.write_csv(folder / "one/all.csv")
    joined.write_parquet(folder / "one/all.parquet")
    return problem


if __name__ == "__main__":
    if len(sys.argv) > 2:  # in a process of its own, since a child inherits its parent's peak memory
        write(Path(sys.argv[2]), int(sys.argv[1]))
        sys.exit()
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, __file__, sys.argv[1], folder], check=True)
        for logs in ("one/all.csv", "many", "one/all.parquet"):
            command, started = [*SAFESHIFT, "data", "info", logs, "--problem", "problem.toml"], time.perf_counter()
            _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL).pid, 0)
            print(f"{logs}: {time.perf_counter() - started:.1f} s, {usage.ru_maxrss / 1024:.0f} MB, exit {status}")
