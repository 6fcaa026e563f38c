"""Stands in for the hardware, and logs one CSV file per episode. It does not use safeshift.

python real_crane.py logs --episodes 60                              # an operator drives
python real_crane.py trials --episodes 100 --onnx controller.onnx    # an exported controller does
"""

import argparse
from pathlib import Path

import mujoco
import numpy as np
import onnxruntime

PERIOD, STEPS = 0.04, 100
HEADER = "time,trolley_pos,rope_angle,trolley_vel,rope_vel,drive_cmd"


def real_model():
    """Lighter than drawn, with a shorter rope and a rail that rubs."""
    spec = mujoco.MjSpec.from_file(str(Path(__file__).with_name("crane.xml")))
    load = spec.body("load").geoms[1]
    load.mass, load.pos = 1.5, [0, 0, -0.85]
    spec.joint("trolley").frictionloss = 0.8
    return spec.compile()


def operator(rng):
    """Steers for the goal at a pace of their own, with an unsteady hand."""
    pace = rng.uniform(0.2, 1.3)
    return lambda state: 8 * (np.clip(2 - state[0], -pace, pace) - state[2]) + rng.normal(0, 3, 1)


def exported(file):
    session = onnxruntime.InferenceSession(file)
    return lambda state: session.run(["action"], {"state": state[None].astype(np.float32)})[0][0]


def episode(model, act, rng):
    data, rows = mujoco.MjData(model), []
    data.qpos[:] = rng.normal(0, [0.1, 0.02])
    for step in range(STEPS + 1):
        state = np.r_[data.qpos, data.qvel]
        command = np.clip(act(state), -15, 20)
        rows.append([step * PERIOD, *state, *command])
        data.ctrl[:] = np.sign(command) * np.maximum(np.abs(command) - 0.7, 0)  # small commands do nothing
        mujoco.mj_step(model, data, round(PERIOD / model.opt.timestep))
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--episodes", type=int, default=60)
    parser.add_argument("--onnx")
    options = parser.parse_args()
    options.folder.mkdir(parents=True)
    rng, model = np.random.default_rng(list(options.folder.name.encode())), real_model()
    controller = options.onnx and exported(options.onnx)
    for number in range(options.episodes):
        rows = episode(model, controller or operator(rng), rng)
        np.savetxt(options.folder / f"{number:03}.csv", rows, "%.6f", ",", header=HEADER, comments="")
    print(f"Logged {options.episodes} episodes in {options.folder}")
