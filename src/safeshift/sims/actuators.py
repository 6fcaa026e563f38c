"""Where each type of MuJoCo actuator keeps its strength, and which of them hold a position."""

from collections.abc import Callable

import mujoco
import numpy as np
from mujoco import mjtBias, mjtCtrlInput, mjtGain

Powers = dict[str, np.ndarray]
"""For fields of a model: to scale a quantity by a factor, each entry is multiplied by this power of the factor."""

GAIN, BIAS, GEAR, DYNAMICS = "actuator_gainprm", "actuator_biasprm", "actuator_gear", "actuator_dynprm"
# Columns of a DC motor's gainprm. Between the last two lies ki.
RESISTANCE, MOTOR_CONSTANT, KP, KD = 0, 1, 4, 6
MUSCLE_POWERS = (0, 0, 1, 1)
"""A muscle's first parameters are its range of lengths, its peak force, and the scale that stands in for that."""


def _gain(model: mujoco.MjModel) -> Powers:
    """The whole force. A plugin keeps its parameters out of the model's fields."""
    powers, motor = _unchanged(model), _is_dc_motor(model)
    powers[GAIN][~motor, :3] = 1
    powers[GAIN][model.actuator_gaintype == int(mjtGain.mjGAIN_MUSCLE), :4] = MUSCLE_POWERS
    powers[GAIN][motor, RESISTANCE] = -1
    powers[GAIN][motor, KP : KD + 1] = 1
    powers[BIAS][model.actuator_biastype != int(mjtBias.mjBIAS_DCMOTOR), :3] = 1
    powers[BIAS][model.actuator_biastype == int(mjtBias.mjBIAS_MUSCLE), :4] = MUSCLE_POWERS
    # A torque that is fed forward is delivered whatever the parameters, so only the gear can scale it.
    fed_forward, plugin = _controller_takes(model, mjtCtrlInput.mjINPUT_FF), model.actuator_plugin >= 0
    powers[GAIN][fed_forward | plugin] = powers[BIAS][fed_forward | plugin] = 0
    powers[GEAR][fed_forward] = 1
    # A winding's time constant is its inductance over its resistance.
    powers[DYNAMICS][motor & ~fed_forward, 0] = 1
    return powers


def _servo_stiffness(model: mujoco.MjModel) -> Powers:
    """Of servos with damping. In others it is the gain."""
    powers = _unchanged(model)
    affine = (model.actuator_biastype == int(mjtBias.mjBIAS_AFFINE)) & model.actuator_biasprm[:, 1:3].all(axis=1)
    motor = _is_dc_motor(model) & model.actuator_gainprm[:, [KP, KD]].all(axis=1)
    powers[BIAS][affine, 1] = powers[GAIN][motor, KP] = 1
    powers[GAIN][affine & ~_is_pid(model), 0] = 1  # a `pid` keeps its ki there
    return powers


def _motor_constant(model: mujoco.MjModel) -> Powers:
    """Of DC motors that take a voltage. It sets their top speed, which their gain leaves as it is."""
    powers = _unchanged(model)
    powers[GAIN][_controller_takes(model, mjtCtrlInput.mjINPUT_VOLTAGE), MOTOR_CONSTANT] = 1
    return powers


POWERS: dict[str, Callable[[mujoco.MjModel], Powers]] = {
    "gain": _gain,
    "servo stiffness": _servo_stiffness,
    "motor constant": _motor_constant,
}


def powers_of(model: mujoco.MjModel, quantity: str) -> Powers:
    """For only those fields that hold it."""
    return {field: powers for field, powers in POWERS[quantity](model).items() if powers.any()}


def having(model: mujoco.MjModel, quantity: str) -> np.ndarray:
    """Whether each actuator has it."""
    return np.hstack([*POWERS[quantity](model).values()]).any(axis=1)


def strength(model: mujoco.MjModel) -> np.ndarray:
    """For each actuator, a number that grows in proportion to its gain."""
    found = np.zeros(model.nactuator)
    for field, powers in _gain(model).items():
        sizes = (np.abs(getattr(model, field)) ** powers).sum(axis=1, where=powers != 0)
        found = np.where(found > 0, found, sizes)
    return found


def command_per_length(model: mujoco.MjModel) -> np.ndarray:
    """For each position servo, the command at which it pulls with no force, per unit of length. 0 for the others."""
    gain, stiffness = model.actuator_gainprm[:, 0], -model.actuator_biasprm[:, 1]
    affine = (model.actuator_biastype == int(mjtBias.mjBIAS_AFFINE)) & ~_is_pid(model)
    # The command of one that integrates is a velocity.
    direct = model.actuator_dyntype != int(mujoco.mjtDyn.mjDYN_INTEGRATOR)
    setpoints = _controller_takes(model, mjtCtrlInput.mjINPUT_POS).astype(float)
    return np.divide(stiffness, gain, out=setpoints, where=affine & direct & (gain != 0))


def _unchanged(model: mujoco.MjModel) -> Powers:
    return {field: np.zeros(getattr(model, field).shape) for field in (GAIN, BIAS, GEAR, DYNAMICS)}


def _is_dc_motor(model: mujoco.MjModel) -> np.ndarray:
    return model.actuator_gaintype == int(mjtGain.mjGAIN_DCMOTOR)


def _is_pid(model: mujoco.MjModel) -> np.ndarray:
    return model.actuator_gaintype == int(mjtGain.mjGAIN_PID)


def _controller_takes(model: mujoco.MjModel, signal: mjtCtrlInput) -> np.ndarray:
    """Whether each actuator is a `dcmotor` or a `pid` with that input. Other types' inputs are only names."""
    return (_is_dc_motor(model) | _is_pid(model)) & (model.actuator_ctrlspec == int(signal))
