"""A fix is what dead reckoning starts from: the IMU's motion at one time, and what is known of its errors."""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np

from maci2_ros.base.numerics import NS_PER_S, Array, Matrix, Vector, blend, put, put_vector, rotate, vector
from maci2_ros.compiled.arguments import Layout
from maci2_ros.compiled.kernels import exported
from maci2_ros.geometry.rotations import hat
from maci2_ros.inertial.preintegration import Signal, integrate_samples

MOTION, BIAS, GAIN, ERRORS = 9, 9, 15, 33
"""Position, orientation and velocity as in a `State`; the six biases; the two gain matrices, by rows."""

RECORD = np.dtype(
    [
        ("position", float, 3),
        ("rotation", float, (3, 3)),
        ("velocity", float, 3),
        ("covariance", float, (ERRORS, ERRORS)),
        ("inverse_gain", float, (6, 6)),
        ("walk", float, 6),
        ("sample", float, 6),  # The newest, without its known errors.
        ("linear", float, (6, 6)),  # This and the offset remove them from the driver's next.
        ("offset", float, 6),
        ("noise", float, 6),  # Squared densities.
        ("period", float),
    ],
    align=True,
)
"""A fix for compiled code, with what that needs to take one more sample."""
Record = Annotated[np.void, Layout(RECORD, 0)]
_MOVING = "position", "rotation", "velocity", "covariance"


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
        record, duration = self.record(), (end_ns - self.stamp_ns) / NS_PER_S
        carry(
            record, signal.times, signal.corrected, signal.noise, signal.initial_variance, duration, gravity
        )
        return self.at(end_ns, record)

    def record(self) -> np.void:
        record = np.zeros(1, RECORD)[0]
        for name in _MOVING:
            record[name] = getattr(self, name)
        record["inverse_gain"], record["walk"] = self.imu.inverse_gain, self.imu.walk
        return record

    def at(self, stamp_ns: int, record: np.void) -> Self:
        """Where a `record` of this fix has been carried to."""
        return replace(self, stamp_ns=stamp_ns, **{name: record[name].copy() for name in _MOVING})


@exported
def carry(
    fix: Record,
    times: Vector,
    samples: Matrix,
    noise: Matrix,
    initial_variance: Vector,
    dt: float,
    gravity: float,
) -> None:
    """Move a record through the samples."""
    moved, turn, sped, added, by_sample = integrate_samples(
        times, samples, noise, initial_variance, dt, np.zeros(6)
    )
    R, velocity, fall = fix["rotation"], vector(fix["velocity"]), (0.0, 0.0, -gravity * dt)
    R_end, unturn = R @ turn, turn.T.copy()
    to_end, travel = R_end.T.copy(), rotate(R, blend(dt, velocity, 1.0, vector(moved)))
    velocity = blend(1.0, rotate(unturn, blend(1.0, velocity, 1.0, vector(sped))), 1.0, rotate(to_end, fall))

    by_deltas, transition = np.zeros((MOTION, MOTION)), np.zeros((MOTION, ERRORS))
    put(by_deltas, 0, 0, R, 1.0)
    put(by_deltas, 3, 3, R_end, 1.0)
    put(by_deltas, 6, 3, hat(np.array(velocity)), 1.0)
    put(by_deltas, 6, 6, unturn, 1.0)
    put(transition, 0, 0, np.eye(6), 1.0)
    put(transition, 0, 3, hat(np.array(travel)), -1.0)
    put(transition, 0, 6, R, dt)
    put(transition, 6, 3, to_end @ hat(np.array(fall)), 1.0)
    put(transition, 6, 6, unturn, 1.0)
    by_bias = by_deltas @ by_sample @ fix["inverse_gain"]
    put(transition, 0, BIAS, by_bias, 1.0)
    for axis in range(6):  # Over a short time, an error of gain acts as a bias does.
        mean = 0.0
        for k in range(len(samples)):
            mean += samples[k, axis] / len(samples)
        for channel in range(axis // 3 * 3, axis // 3 * 3 + 3):
            for i in range(MOTION):
                transition[i, GAIN + 3 * channel + axis % 3] = by_bias[i, channel] * mean

    covariance = fix["covariance"]
    rows = transition @ covariance
    corner, added = transition @ rows.T, by_deltas @ added @ by_deltas.T
    for i in range(MOTION):
        for j in range(i, ERRORS):
            covariance[i, j] = covariance[j, i] = corner[i, j] + added[i, j] if j < MOTION else rows[i, j]
    for channel in range(6):
        covariance[BIAS + channel, BIAS + channel] += fix["walk"][channel] * dt
    for i in range(3):
        fix["position"][i] += travel[i] + fall[i] * dt / 2
        fix["velocity"][i] = velocity[i]
        put_vector(R[i], 0, R_end[i])
