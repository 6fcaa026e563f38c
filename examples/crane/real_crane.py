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
HEADER = "time,trolley_pos,rope_angle,trolley_vel,rope_vel,target,drive_cmd"


def real_model():
    """Lighter than drawn, with a shorter rope and a rail that rubs."""
    spec = mujoco.MjSpec.from_file(str(Path(__file__).with_name("crane.xml")))
    load = spec.body("load").geoms[1]
    load.mass, load.pos = 1.5, [0, 0, -0.85]
    spec.joint("trolley").frictionloss = 0.8
    return spec.compile()


def operator(rng):
    """Steers for the target at a pace of their own, with an unsteady hand."""
    pace = rng.uniform(0.2, 1.3)
    return lambda pos, vel, target: 8 * (np.clip(target - pos[0], -pace, pace) - vel[0]) + rng.normal(0, 3, 1)


def exported(session):
    """The controller for one episode. It is given the encoders and the target, and no velocity."""
    size = next(each.shape[1] for each in session.get_inputs() if each.name == "memory")
    memory = np.zeros((1, size), np.float32)

    def act(pos, vel, target):
        nonlocal memory
        inputs = {"joint_pos": np.float32([pos]), "target": np.float32([[target]]), "memory": memory}
        action, memory = session.run(["action", "next_memory"], inputs)
        return action[0]

    return act


def episode(model, act, rng):
    data, rows, target = mujoco.MjData(model), [], rng.uniform(0.5, 2.0)
    data.qpos[:] = rng.normal(0, [0.1, 0.02])
    for step in range(STEPS + 1):
        drive = np.clip(act(data.qpos, data.qvel, target), -15, 20)
        rows.append([step * PERIOD, *data.qpos, *data.qvel, target, *drive])
        data.ctrl[:] = np.sign(drive) * np.maximum(np.abs(drive) - 0.7, 0)  # small actions do nothing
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
    session = options.onnx and onnxruntime.InferenceSession(options.onnx)
    for number in range(options.episodes):
        rows = episode(model, exported(session) if session else operator(rng), rng)
        np.savetxt(options.folder / f"{number:03}.csv", rows, "%.6f", ",", header=HEADER, comments="")
    print(f"Logged {options.episodes} episodes in {options.folder}")
