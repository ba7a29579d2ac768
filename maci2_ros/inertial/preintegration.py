"""Preintegration on the rotation group (Forster et al. 2017), by the midpoint rule.

Errors are ordered position, rotation, velocity, and biases gyro, accelerometer. The rotation's
error is on the right: `R_true = R @ exp(error)`.
"""

from dataclasses import dataclass

import numpy as np

from maci2_ros.base.numerics import Array, Matrix, Vector, blend, cross, rotate
from maci2_ros.compiled.kernels import exported, kernel
from maci2_ros.geometry.relative_pose import Interval
from maci2_ros.geometry.rotations import exp, right_jacobian


@dataclass(frozen=True, eq=False)
class Signal:
    """The N samples that span an interval, before and after an IMU model."""

    times: Array
    """(N,): seconds from the interval's start. The first and last may lie outside it."""
    raw: Array
    """(N, 6): angular rate, then specific force."""
    corrected: Array
    """(N, 6)."""
    noise: Array
    """(N, 6): each channel's squared noise density, in (unit/√Hz)²."""
    initial_variance: Array
    """(9,): the error that an interval has from its start, however short it is."""

    @property
    def correction(self) -> Array:
        """(6,): what the model subtracts, on average."""
        return (self.raw - self.corrected).mean(axis=0)


@dataclass(frozen=True, eq=False)
class Deltas:
    """The motion that the IMU felt, gravity not removed, in its frame at the start."""

    duration: float
    bias: Array
    """(6,): what was subtracted from the corrected samples."""
    position: Array
    rotation: Array
    """3x3."""
    velocity: Array
    covariance: Array
    """9x9."""
    bias_jacobian: Array
    """9x6."""


@dataclass(frozen=True, eq=False)
class Preintegration:
    """What the IMU tells the estimator about one keyframe interval."""

    interval: Interval
    signal: Signal
    deltas: Deltas


def integrate(signal: Signal, duration: float, bias: Array) -> Deltas:
    """Integrate from time 0 to `duration`, interpolating the samples to those exact ends."""
    samples = signal.times, signal.corrected, signal.noise
    return Deltas(duration, bias, *integrate_samples(*samples, signal.initial_variance, duration, bias))


@exported
def integrate_samples(
    times: Vector, values: Matrix, noise: Matrix, initial_variance: Vector, duration: float, bias: Vector
) -> tuple[Array, Array, Array, Array, Array]:
    """Errors are carried in the start frame, where a step's transition is a few cross products."""
    R, position, velocity = np.eye(3), (0.0, 0.0, 0.0), (0.0, 0.0, 0.0)
    covariance, jacobian, effect = np.zeros((9, 9)), np.zeros((9, 6)), np.zeros((9, 6))
    for i in range(9):
        covariance[i, i] = initial_variance[i]
    middle, density = np.empty(6), np.empty(6)
    for k in range(-1, len(times)):
        before, after = max(k, 0), min(k + 1, len(times) - 1)
        start = max(times[k], 0.0) if k >= 0 else 0.0
        end = min(times[k + 1], duration) if k + 1 < len(times) else duration
        dt = end - start
        if dt <= 0.0:
            continue
        share = 0.0 if before == after else ((start + end) / 2 - times[k]) / (times[k + 1] - times[k])
        for c in range(6):
            middle[c] = values[before, c] + share * (values[after, c] - values[before, c]) - bias[c]
            density[c] = 0.5 * (noise[before, c] + noise[after, c])
        half_turn = middle[:3] * (dt / 2)
        half_step = exp(half_turn)
        _turn(R, half_step)
        force = rotate(R, (middle[3], middle[4], middle[5]))
        by_rate = right_jacobian(half_turn)
        for c in range(3):
            tilt = cross(rotate(R, (by_rate[0, c], by_rate[1, c], by_rate[2, c])), force)
            for i in range(3):
                effect[3 + i, c] = R[i, c] * dt
                effect[6 + i, c], effect[6 + i, 3 + c] = tilt[i] * dt * dt / 2, R[i, c] * dt
                effect[i, c], effect[i, 3 + c] = effect[6 + i, c] * dt / 2, R[i, c] * dt * dt / 2
        _advance(jacobian, force, dt)
        _advance(covariance, force, dt)
        _advance(covariance.T, force, dt)
        for i in range(9):
            for c in range(6):
                jacobian[i, c] -= effect[i, c]
                weighted = effect[i, c] * density[c] / dt
                for j in range(9):
                    covariance[i, j] += weighted * effect[j, c]
        for i in range(3):  # White noise within the step; keeps a one-step interval invertible.
            covariance[i, i] += density[3 + i] * dt**3 / 12
        position = blend(1.0, position, dt, blend(1.0, velocity, dt / 2, force))
        velocity = blend(1.0, velocity, dt, force)
        _turn(R, half_step)
    to_end = np.eye(9)
    for i in range(3):
        for j in range(3):
            to_end[3 + i, 3 + j] = R[j, i]
    return np.array(position), R, np.array(velocity), to_end @ covariance @ to_end.T, to_end @ jacobian


@kernel
def _turn(R: Array, step: Array) -> None:
    """`R @= step`, without allocating."""
    for i in range(3):
        R[i, 0], R[i, 1], R[i, 2] = rotate(step.T, (R[i, 0], R[i, 1], R[i, 2]))


@kernel
def _advance(errors: Array, force: tuple[float, float, float], dt: float) -> None:
    """Carry each column of errors over one step."""
    for j in range(errors.shape[1]):
        tilt = cross((errors[3, j], errors[4, j], errors[5, j]), force)
        for i in range(3):
            errors[i, j] += dt * (errors[6 + i, j] + tilt[i] * dt / 2)
            errors[6 + i, j] += dt * tilt[i]
