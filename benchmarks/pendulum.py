"""Train for a real double pendulum from its logs, and append the figures to a file of records.

    python benchmarks/pendulum.py RECORDS.jsonl FOLDER --seed 0 [--oracle]

FOLDER holds the logs that docs/own-results.md names. Training sees a rough model, or with --oracle the published
one and no logs. The controller is judged in the published one.
"""

import argparse
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np
from measure import append

import safeshift

TRAINING_LOGS, HELD_OUT = ("sysid_both_1.csv", "sysid_shoulder.csv", "sysid_swingup.csv"), "sysid_both_2.csv"
# Joint, offset from its parent, mass, distance to the centre of mass, inertia about that, and dry friction.
LINKS = [
    ("shoulder", 0.0, 0.52346, 0.2, 0.0109488, 0.251327),
    ("elbow", 0.2, 0.625568, 0.255693, 0.00997089, 0.188496),
]


def model(rough):
    """The rough one is half as heavy again, and has no friction, damping or rotor inertia."""
    heavy, bodies = 1.5 if rough else 1, ""
    for joint, offset, mass, centre, inertia, friction in reversed(LINKS):
        losses = "" if rough else f'armature="0.00226339" damping="0.001" frictionloss="{friction}"'
        moments = f"{heavy * inertia} {heavy * inertia} {heavy * inertia / 10}"
        bodies = f"""<body pos="0 0 {-offset}"><joint name="{joint}" axis="0 1 0" {losses}/>
            <inertial pos="0 0 {-centre}" mass="{heavy * mass}" diaginertia="{moments}"/>{bodies}</body>"""
    motors = "".join(f'<motor joint="{link[0]}" ctrlrange="-10 10"/>' for link in LINKS)
    return f"""<mujoco><option timestep="0.002" integrator="RK4"/>
        <worldbody>{bodies}</worldbody><actuator>{motors}</actuator></mujoco>"""


def problem(mjcf, logs):
    groups = {"qpos": "pos_meas", "qvel": "vel_meas", "action": "tau_con"}
    return safeshift.define_problem(
        mjcf,
        control_period=0.02,
        reward=lambda state, action, next_state: 1 - np.cos(next_state[:, 0]),
        cost=lambda state, action, next_state: (np.abs(next_state[:, 2:]) > 8).any(axis=1),
        horizon=300,
        budget=5,
        logs=[str(logs / name) for name in TRAINING_LOGS],
        columns={"time": "time"} | {group: [f"{name}1", f"{name}2"] for group, name in groups.items()},
    )


def figures(logs, seed, oracle, folder):
    rough, published = folder / "rough.xml", folder / "published.xml"
    rough.write_text(model(rough=True))
    published.write_text(model(rough=False))
    posed, method = problem(published if oracle else rough, logs), "ppo-lag" if oracle else "auto"
    errors = safeshift.check(posed, held_out=logs / HELD_OUT, seed=seed).velocity_rmse
    started = time.perf_counter()
    run = safeshift.train(posed, out=folder / "run", method=method, seed=seed)
    seconds = round(time.perf_counter() - started)
    judged = safeshift.evaluate(run, problem=posed, mjcf=published, episodes=200)
    record = {"model": "published" if oracle else "rough", "method": method, "seed": seed}
    return record | {"seconds": seconds, "velocity_rmse": errors, "published": asdict(judged)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("records", type=Path)
    parser.add_argument("logs", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--oracle", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        append(options.records, figures(options.logs.resolve(), options.seed, options.oracle, Path(folder)))
