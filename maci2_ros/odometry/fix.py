"""A fix is what dead reckoning starts from: the IMU's motion at one time, and what is known of its errors."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from maci2_ros.base.numerics import NS_PER_S, Array, kernel, put
from maci2_ros.geometry.rotations import hat
from maci2_ros.inertial.preintegration import Signal, integrate

MOTION, BIAS, GAIN, ERRORS = 9, 9, 15, 33
"""Position, orientation and velocity as in a `State`; the six biases; the two gain matrices, by rows."""
_NO_BIAS = np.zeros(6)


@dataclass(frozen=True, eq=False)
class ImuErrors:
    """`truth = inverse_gain @ (sample - bias)`, for a sample that has been through the IMU model."""

    learned: bool
    """Whether that is the learned model. The estimator drops one that does not fit."""
    bias: Array
    """(6,)."""
    inverse_gain: Array
    """6x6."""
    noise_scales: Array
    """(6,): the noise's variance over the model's."""
    walk: Array
    """(6,): the variance that each bias gains in a second."""

    def removed(self, signal: Signal) -> Signal:
        return replace(
            signal,
            corrected=(signal.corrected - self.bias) @ self.inverse_gain.T,
            noise=signal.noise * self.noise_scales,
            initial_variance=signal.initial_variance * self.noise_scales[[3, 4, 5, 0, 1, 2, 3, 4, 5]],
        )


@dataclass(frozen=True, eq=False)
class Fix:
    stamp_ns: int
    epoch: int
    position: Array
    rotation: Array
    """`R_world_imu`."""
    velocity: Array
    """In the IMU frame."""
    covariance: Array
    """`ERRORS` square."""
    imu: ImuErrors

    def carried(self, signal: Signal, end_ns: int, gravity: float) -> Self:
        """At a later time. `signal` counts from this fix's stamp, and has had its errors `removed`."""
        deltas = integrate(signal, (end_ns - self.stamp_ns) / NS_PER_S, _NO_BIAS)
        motion = _carry(
            (self.position, self.rotation, self.velocity, self.covariance),
            (deltas.position, deltas.rotation, deltas.velocity, deltas.covariance, deltas.bias_jacobian),
            (signal.corrected, self.imu.inverse_gain, self.imu.walk),
            deltas.duration,
            gravity,
        )
        return type(self)(end_ns, self.epoch, *motion, self.imu)


@kernel
def _carry(
    start: tuple[Array, Array, Array, Array],
    deltas: tuple[Array, Array, Array, Array, Array],
    imu: tuple[Array, Array, Array],
    dt: float,
    gravity: float,
) -> tuple[Array, Array, Array, Array]:
    position, R, velocity, covariance = start
    delta_position, turn, delta_velocity, noise, by_sample = deltas
    samples, inverse_gain, walk = imu
    fall, unturn = np.array([0.0, 0.0, -gravity * dt]), turn.T.copy()
    travel, R_end = R @ (velocity * dt + delta_position), R @ turn
    to_end = R_end.T.copy()
    end_velocity = unturn @ (velocity + delta_velocity) + to_end @ fall

    by_deltas, transition = np.zeros((MOTION, MOTION)), np.zeros((MOTION, ERRORS))
    put(by_deltas, 0, 0, R, 1.0)
    put(by_deltas, 3, 3, R_end, 1.0)
    put(by_deltas, 6, 3, hat(end_velocity), 1.0)
    put(by_deltas, 6, 6, unturn, 1.0)
    put(transition, 0, 0, np.eye(6), 1.0)
    put(transition, 0, 3, hat(travel), -1.0)
    put(transition, 0, 6, R, dt)
    put(transition, 6, 3, to_end @ hat(fall), 1.0)
    put(transition, 6, 6, unturn, 1.0)
    by_bias = by_deltas @ by_sample @ inverse_gain
    put(transition, 0, BIAS, by_bias, 1.0)
    for channel in range(6):  # Over a short time, an error of gain acts as a bias does.
        for axis in range(3):
            mean = samples[:, channel // 3 * 3 + axis].mean()
            for i in range(MOTION):
                transition[i, GAIN + 3 * channel + axis] = by_bias[i, channel] * mean

    rows, grown = transition @ covariance, covariance.copy()
    corner = rows @ transition.T + by_deltas @ noise @ by_deltas.T
    for i in range(MOTION):
        for j in range(i + 1):
            grown[i, j] = grown[j, i] = corner[i, j]
        for j in range(MOTION, ERRORS):
            grown[i, j] = grown[j, i] = rows[i, j]
    for channel in range(6):
        grown[BIAS + channel, BIAS + channel] += walk[channel] * dt
    return position + travel + fall * (dt / 2), R_end, end_velocity, grown
