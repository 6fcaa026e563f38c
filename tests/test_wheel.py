import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

from probes import TINY_ON_POLICY

ROOT = Path(__file__).parent.parent
PROGRAM = f"""
import gymnasium, numpy, safeshift

class Costly(gymnasium.Wrapper):
    def step(self, action):
        *outcome, _ = self.env.step(action)
        return *outcome, dict(cost=abs(action[0]) > 1)

problem = safeshift.define_problem(Costly(gymnasium.make("Pendulum-v1")), horizon=5, budget=1)
settings = {TINY_ON_POLICY | {"learner.steps": 4096}!r}
safeshift.train(problem, out="run", method="ppo-lag", settings=settings)
print(safeshift.__file__, *safeshift.load("run").act([1, 0, 0]), sep="\\n")
"""


def test_the_wheel_has_every_file_and_trains_in_a_users_environment(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        sources = [file for file in (ROOT / "src").rglob("*.*") if file.suffix != ".pyc"]
        assert {file.relative_to(ROOT / "src").as_posix() for file in sources} <= set(wheel.namelist())
        (metadata,) = (name for name in wheel.namelist() if name.endswith("/METADATA"))
        # Gymnasium's MuJoCo environments import packages that only its extra brings.
        assert re.search(r"^Requires-Dist: gymnasium\[mujoco\][^;]*?$", wheel.read(metadata).decode(), re.MULTILINE)
        wheel.extractall(site := tmp_path / "site")
    variables = os.environ | {"PYTHONPATH": str(site)}
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=tmp_path, env=variables, text=True)
    home, action = printed.splitlines()
    assert Path(home).is_relative_to(site)
    assert -2 <= float(action) <= 2
