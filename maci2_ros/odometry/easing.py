"""Spreads each correction over time, since REP 105 allows no jumps in `odom`."""

import numpy as np

from maci2_ros.base.numerics import Array, kernel, put, put_vector
from maci2_ros.geometry.rotations import exp, log, to_xyzw
from maci2_ros.odometry.fix import BIAS, ERRORS, GAIN, MOTION, Fix

TIME_CONSTANT_S = 0.05
"""A correction is three quarters in before a third of a keyframe interval has passed."""
MAX_SPEED, MAX_RATE = 0.5, 0.5
"""The most that easing adds to the motion, in m/s and rad/s."""


def lag_after(lag: Array, old: Fix, new: Fix) -> Array:
    """(6,): how far the shown pose is from the best one, once that has gone from `old` to `new`."""
    turn = log(exp(lag[3:]) @ old.rotation @ new.rotation.T)
    return np.concatenate([lag[:3] + old.position - new.position, turn])


@kernel
def ease(lag: Array, dt: float) -> None:
    """Shrink it, in place."""
    for first, limit in ((0, MAX_SPEED), (3, MAX_RATE)):
        size = np.sqrt(lag[first] ** 2 + lag[first + 1] ** 2 + lag[first + 2] ** 2)
        kept = max(np.exp(-dt / TIME_CONSTANT_S), 1 - limit * dt / (size + 1e-12))
        for i in range(first, first + 3):
            lag[i] *= kept


@kernel
def shown(
    fix: tuple[Array, Array, Array, Array], imu: tuple[Array, Array, Array], lag: Array
) -> tuple[Array, Array, Array, Array, Array]:
    """The fields of an `Odometry`. The covariance covers the lag, which is an error that we know of."""
    position, R, velocity, covariance = fix
    sample, rate_variance, inverse_gain = imu
    jacobian, rate = np.zeros((MOTION + 3, ERRORS)), np.empty(3)
    put_vector(rate, 0, sample[:3])
    put(jacobian, 0, 0, np.eye(MOTION), 1.0)
    for i in range(3):
        for channel in range(3):
            jacobian[MOTION + i, BIAS + channel] = -inverse_gain[i, channel]
            for axis in range(3):
                jacobian[MOTION + i, GAIN + 3 * channel + axis] = -inverse_gain[i, channel] * rate[axis]
    spread = jacobian @ covariance @ jacobian.T
    for i in range(6):
        for j in range(6):
            spread[i, j] += lag[i] * lag[j]
    for i in range(3):
        spread[MOTION + i, MOTION + i] += rate_variance[i]
    return position + lag[:3], to_xyzw(exp(lag[3:]) @ R), velocity.copy(), rate, spread
