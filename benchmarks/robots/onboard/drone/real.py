"""The stand-in for the real quadrotor, and its owner's controller. Only benchmarks/onboard.py reads this file."""

import numpy as np

DELAY = 1  # control periods
NOISE = {"gyro": 0.02, "orientation": 0.002, "flow": 0.05}  # standard deviations
# From thrust and the three torques to the rotors' forces.
MIXER = np.linalg.inv(
    [[1, 1, 1, 1], [0.14, -0.14, -0.14, 0.14], [-0.14, -0.14, 0.14, 0.14], [0.02, -0.02, 0.02, -0.02]]
)


def make_real(spec):
    """A payload off its centre, a tired battery, one rotor weaker still, and the air's drag."""
    spec.body("frame").add_geom(size=[0.03, 0, 0], pos=[0.04, 0.02, -0.05], mass=0.25)
    for rotor in spec.actuators:
        rotor.gainprm[0] = 0.85 if rotor.name == "back_left" else 0.95
    spec.option.density = 4  # thicker than air, to stand for the rotors' drag too


def first_states(rng, count):
    """Level, drifting slowly, and facing anywhere."""
    states, heading = np.zeros((count, 13)), rng.uniform(-np.pi, np.pi, count)
    states[:, 2], states[:, 3], states[:, 6] = 5, np.cos(heading / 2), np.sin(heading / 2)
    states[:, 7:] = rng.normal(0, 0.1, (count, 6))
    return states


def pilot(rng):
    """A velocity loop around an attitude loop. Neither integrates, so the payload leaves a steady error."""

    def act(readings):
        w, x, y, z = readings["orientation"].T
        attitude = np.c_[2 * (w * x + y * z), 2 * (w * y - x * z), np.zeros_like(w)]
        forward, left, up = (2.5 * (readings["velocity"] - readings["flow"])).T
        wanted = np.clip(np.c_[-left, forward, np.zeros_like(w)] / 9.81, -0.45, 0.45)
        torque = 0.9 * (wanted - attitude) - [0.12, 0.12, 0.05] * readings["gyro"]
        return rng.normal(np.c_[1.2 * (9.81 + up), torque] @ MIXER.T, 0.05)

    return act
