"""The stand-in for the real balancer, and its owner's controller. Only benchmarks/onboard.py reads this file."""

import numpy as np

DELAY = 1  # control periods
NOISE = {"joint_vel": 0.1, "gyro": 0.02, "orientation": 0.002, "actuator_force": 0.01}  # standard deviations
WHEEL_RADIUS = 0.08


def make_real(spec):
    """A load on top and to the front, weaker motors, bearings that rub and a smoother floor."""
    spec.body("trunk").add_geom(size=[0.03, 0, 0], pos=[0.03, 0, 0.35], mass=0.7, contype=0, conaffinity=0)
    for name, gain in (("left", 0.8), ("right", 0.7)):
        spec.actuator(name).gainprm[0], spec.joint(name).frictionloss = gain, 0.03
    for geom in spec.geoms:
        geom.friction[0] = 0.7


def first_states(rng, count):
    """At rest, let go at a slight lean, and facing anywhere."""
    half_lean, half_heading = rng.uniform(-0.08, 0.04, count) / 2, rng.uniform(-np.pi, np.pi, count) / 2
    (cl, sl), (ch, sh) = ((np.cos(angle), np.sin(angle)) for angle in (half_lean, half_heading))
    states = np.zeros((count, 17))
    states[:, 2], states[:, 3:7] = WHEEL_RADIUS, np.c_[ch * cl, -sh * sl, ch * sl, sh * cl]
    return states


def pilot(rng):
    """Proportional loops, with the balance point trimmed by eye. A change of command jolts it."""

    def act(readings):
        (w, x, y, z), (_, pitch_rate, turn_rate) = readings["orientation"].T, readings["gyro"].T
        wanted_speed, wanted_turn = readings["velocity"].T
        lean = 2 * (w * y - x * z)
        speed = WHEEL_RADIUS * (readings["joint_vel"].mean(axis=1) + pitch_rate)  # the encoders turn with the trunk
        drive = 4 * (lean + 0.02) + 0.35 * pitch_rate + 0.6 * (speed - wanted_speed)
        steer = 0.08 * (wanted_turn - turn_rate)
        return rng.normal(np.c_[drive - steer, drive + steer], 0.05)

    return act
