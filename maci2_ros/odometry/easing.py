"""Spreads each correction over time, since REP 105 allows no jumps in `odom`."""

import numpy as np

from maci2_ros.base.numerics import Array, Vector, put
from maci2_ros.compiled.arguments import InPlace
from maci2_ros.compiled.kernels import exported, kernel
from maci2_ros.geometry.rotations import exp, log
from maci2_ros.odometry.fix import BIAS, ERRORS, GAIN, MOTION, Fix, Record
from maci2_ros.odometry.motion import fill

TIME_CONSTANT_S = 0.05
"""A small correction is 98 % in by the next keyframe."""
MAX_SPEED, MAX_RATE = 0.5, 0.5
"""The most that easing adds to the motion, in m/s and rad/s."""


def lag_after(lag: Array, old: Fix, new: Fix) -> Array:
    """(6,): how far the shown pose is from the best one, once that has gone from `old` to `new`."""
    turn = log(exp(lag[3:]) @ old.rotation @ new.rotation.T)
    return np.concatenate([lag[:3] + old.position - new.position, turn])


@kernel
def _ease(lag: Array, limit: float, dt: float) -> None:
    size = np.sqrt(lag[0] ** 2 + lag[1] ** 2 + lag[2] ** 2)
    kept = max(np.exp(-dt / TIME_CONSTANT_S), 1 - limit * dt / (size + 1e-12))
    for i in range(3):
        lag[i] *= kept


@exported
def show(head: Record, lag: InPlace[Vector], dt: float, numbers: InPlace[Vector]) -> tuple[float, float]:
    """Shrink the lag, and fill an `Odometry`'s numbers. Returns the speed, and the velocity's sigma.

    The covariance covers the lag, which is an error that we know of.
    """
    _ease(lag[:3], MAX_SPEED, dt)
    _ease(lag[3:], MAX_RATE, dt)
    jacobian, rate, position = np.zeros((MOTION + 3, ERRORS)), head["sample"], np.empty(3)
    put(jacobian, 0, 0, np.eye(MOTION), 1.0)
    for i in range(3):
        for channel in range(3):
            by_bias = jacobian[MOTION + i, BIAS + channel] = -head["inverse_gain"][i, channel]
            for axis in range(3):
                jacobian[MOTION + i, GAIN + 3 * channel + axis] = by_bias * rate[axis]
    spread = jacobian @ (jacobian @ head["covariance"]).T
    for i in range(6):
        for j in range(6):
            spread[i, j] += lag[i] * lag[j]
    squared_speed = variance = 0.0
    for i in range(3):
        spread[MOTION + i, MOTION + i] += head["noise"][i] / head["period"]
        position[i] = head["position"][i] + lag[i]
        squared_speed, variance = squared_speed + head["velocity"][i] ** 2, variance + spread[6 + i, 6 + i]
    fill(numbers, position, exp(lag[3:]) @ head["rotation"], head["velocity"], rate[:3], spread)
    return np.sqrt(squared_speed), np.sqrt(variance)
