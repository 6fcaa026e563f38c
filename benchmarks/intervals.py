"""How often the 90% intervals of the fitted parameters hold the true values, on random arms that plain MuJoCo steps.

    python benchmarks/intervals.py RECORDS.jsonl --seeds 100 120

Each seed makes an arm of 1 to 4 links, and a file that is wrong in every value below. The logs are noisy. They hold
positions, and by turns velocities and torques; some arms are weighed.
"""

import argparse
import tempfile
from pathlib import Path

import mujoco
import numpy as np
from measure import append

from safeshift.api.problems import Source
from safeshift.core.journal import Journal
from safeshift.identify.identification import Identification

PERIOD, SUBSTEPS, EPISODES, STEPS = 0.02, 4, 12, 150
# A usual value, and how far the file is off in all links and in each, as standard deviations of the logarithm.
VALUES = {
    "mass": (0.8, 0.15, 0.08),
    "armature": (0.02, 0.6, 0.2),
    "damping": (0.3, 0.6, 0.2),
    "dry friction": (0.1, 0.6, 0.2),
    "gain": (15.0, 0.15, 0.05),
}
NOISE = {"joint_pos": 0.001, "joint_vel": 0.03, "actuator_force": 0.05}


def arm(axes, values, centres, delay=0.0):
    links, servos = "", ""
    for link in reversed(range(len(axes))):
        mass, armature, damping, dry, gain = (values[name][link] for name in VALUES)
        late = f'delay="{delay}" nsample="16" interp="linear"' * bool(delay)
        links = f"""<body name="{link}" pos="0 0 {-0.25 * bool(link)}">
<joint name="{link}" axis="{axes[link]}" armature="{armature}" damping="{damping}" frictionloss="{dry}"/>
<inertial mass="{mass}" pos="{" ".join(map(str, centres[link]))}" diaginertia="{mass / 150} {mass / 150} {mass / 900}"/>
{links}</body>"""
        servos = f'<position name="{link}" joint="{link}" kp="{gain}" ctrlrange="-2 2" {late}/>{servos}'
    option = f'<option timestep="{PERIOD / SUBSTEPS}" integrator="implicitfast"/>'
    return f"<mujoco>{option}<worldbody>{links}</worldbody><actuator>{servos}</actuator></mujoco>"


def write_logs(model, signals, file, rng):
    rows = []
    for episode in range(EPISODES):
        data, target = mujoco.MjData(model), np.zeros(model.nu)
        goals = rng.uniform(-1, 1, (STEPS, model.nu))
        for step in range(STEPS):
            mujoco.mj_forward(model, data)
            true = {"joint_pos": data.qpos, "joint_vel": data.qvel, "actuator_force": data.actuator_force}
            target = target + bool(step) * (0.2 * (goals[step // 20] - target) + rng.normal(0, 0.03, model.nu))
            rows.append(np.r_[episode, step * PERIOD, *(rng.normal(true[x], NOISE[x]) for x in signals), target])
            data.ctrl = target
            mujoco.mj_step(model, data, SUBSTEPS)
    names = [f"{signal}_{link}" for signal in (*signals, "action") for link in range(model.nu)]
    np.savetxt(file, rows, "%.6f", ",", header=",".join(["episode", "time", *names]), comments="")


def trial(seed, folder):
    rng, links, signals = np.random.default_rng(seed), 1 + seed % 4, list(NOISE)[: 1 + seed % 3]
    axes = [rng.choice(["0 1 0", "1 0 0"]) for _ in range(links)]
    file = {name: usual * rng.uniform(0.6, 1.5, links) for name, (usual, *_) in VALUES.items()}
    true = {x: file[x] * np.exp(rng.normal(0, VALUES[x][1]) + rng.normal(0, VALUES[x][2], links)) for x in VALUES}
    centres, delay = np.tile([0, 0, -0.12], (links, 1)), rng.choice([0.005, 0.01, 0.02, 0.04])
    moved = centres + rng.normal(0, 0.005, centres.shape)
    write_logs(mujoco.MjModel.from_xml_string(arm(axes, true, moved, delay)), signals, folder / "logs.csv", rng)
    (folder / "robot.xml").write_text(arm(axes, file, centres))
    weighed = f"total_mass = {true['mass'].sum() * rng.normal(1, 0.005)}" * (seed % 5 < 2)
    columns = "\n".join(f'{signal} = "{signal}_{{joint}}"' for signal in (*signals, "action"))
    (folder / "problem.toml").write_text(
        f'[simulator]\nmjcf = "robot.xml"\ncontrol_period = {PERIOD}\n{weighed}\n'
        f'[logs]\nfiles = "logs.csv"\n[logs.columns]\n{columns}\n'
    )
    source = Source.of(folder, needs_task=False)
    problem = source.assembled(source.files(), "the fit").problem
    table = {row.name: row for row in Identification().physical(problem, rng, Journal()).fitted.table}
    true["gain"] /= file["gain"]
    true |= {f"centre of mass in {axis}": moved[:, column] for column, axis in enumerate("xyz")}
    ends = {name: np.array([table[f"{name} of {link}"].interval for link in range(links)]) for name in true}
    covered = {x: [int(((ends[x][:, 0] <= true[x]) & (true[x] <= ends[x][:, 1])).sum()), links] for x in true}
    return {"seed": seed, "signals": signals, "weighed": bool(weighed), "covered": covered}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("records", type=Path)
    parser.add_argument("--seeds", type=int, nargs=2, default=(100, 120), metavar=("FIRST", "END"))
    given, counts = parser.parse_args(), {}
    for seed in range(*given.seeds):
        with tempfile.TemporaryDirectory() as scratch:
            append(given.records, record := trial(seed, Path(scratch)))
        counts = {name: np.add(counts.get(name, 0), own) for name, own in record["covered"].items()}
    for name, (inside, count) in (counts | {"all": sum(counts.values())}).items():
        print(f"{name}: {inside} of {count} ({inside / count:.0%})")
