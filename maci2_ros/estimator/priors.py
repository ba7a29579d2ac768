"""What is known before a window's first keyframe."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.estimator.layout import (
    ACCEL_BIAS,
    GYRO_BIAS,
    KEYFRAME,
    LAST_SHARED,
    RIG,
    ROTATION,
    SHARED,
    TIME_SHIFT,
    VELOCITY,
    pose,
)
from maci2_ros.geometry.relative_pose import TURNING_ERRORS
from maci2_ros.geometry.rig import Rig
from maci2_ros.geometry.rotations import level, log

# What a given calibration is trusted to: metres, radians and seconds.
CALIBRATION_SIGMAS = np.array([0.004] * 3 + [np.radians(0.15)] * 3 + [5e-4])

LEVER_ARM_SIGMA = 1.0
_UNCALIBRATED_SIGMAS = np.array([LEVER_ARM_SIGMA] * 3 + [1.0] * 3 + [0.05])
_TURN_ON_SIGMA = 0.04  # m/s²: how far a stored accelerometer bias is off at the next start.

_GAUGE_SIGMA = 1e-4  # Position and yaw are ours to choose, and are pinned.
_ANY_TILT, _ANY_VELOCITY = 3.0, 100.0
YAW = ROTATION + 2
SENSORS = np.arange(GYRO_BIAS, KEYFRAME + RIG)
"""The biases and the rig: what stays true over a break in the data."""
SENSORS_AND_TILT = np.concatenate([[ROTATION, ROTATION + 1], SENSORS])


@dataclass(frozen=True, eq=False)
class Belief:
    """A Gaussian over one keyframe and the rig, laid out as in `layout`."""

    mean: Array
    covariance: Array

    @property
    def T_imu_cam(self) -> Array:
        return pose(self.mean[KEYFRAME:])

    @property
    def mounting_sigma(self) -> float:
        """The expected RMS error of `T_imu_cam`'s rotation, in radians."""
        return float(np.sqrt(self.covariance.diagonal()[KEYFRAME + ROTATION : KEYFRAME + TIME_SHIFT].sum()))

    @property
    def time_shift(self) -> float:
        """The time offset, less the one at which the IMU's intervals are cut."""
        return float(self.mean[KEYFRAME + TIME_SHIFT])

    @property
    def given(self) -> slice:
        """Of a cold start: the whole rig, or only the shared errors if the calibration is to be found."""
        return LAST_SHARED if self.mounting_sigma > 0.1 else slice(-RIG, None)

    def without_prior(self, unknowns: slice, sigma: float) -> tuple[Array, Array]:
        """The mean and covariance that the data alone gives `unknowns`, whose prior was 0 ± `sigma`."""
        variances, axes = np.linalg.eigh(self.covariance[unknowns, unknowns])
        from_data = np.maximum(1 - variances / sigma**2, 1e-4)
        return axes @ (self.mean[unknowns] @ axes / from_data), (axes * variances / from_data) @ axes.T

    def keeping(self, known: Array) -> "Belief":
        """At the origin of a new world, with only the `known` unknowns still known."""
        sigmas = np.full(KEYFRAME + RIG, _GAUGE_SIGMA)
        sigmas[ROTATION:YAW], sigmas[VELOCITY:GYRO_BIAS] = _ANY_TILT, _ANY_VELOCITY
        covariance = np.diag(sigmas**2)
        covariance[np.ix_(known, known)] = self.covariance[np.ix_(known, known)]
        mean = self.mean.copy()
        mean[:ROTATION] = 0.0
        return Belief(mean, covariance)

    def levelled(self, specific_force: Array) -> "Belief":
        """With the orientation guessed from the accelerometer, as if the rig did not accelerate."""
        mean = self.mean.copy()
        mean[ROTATION:VELOCITY] = log(level(specific_force - mean[ACCEL_BIAS:KEYFRAME]))
        return Belief(mean, self.covariance)


def cold_start(rig: Rig, bias_sigmas: Array | Sequence[float]) -> Belief:
    """The given calibration, and zero-mean biases with these six sigmas, unless the rig has one stored."""
    mean, sigmas = np.zeros(KEYFRAME + RIG), np.ones(KEYFRAME + RIG)
    mean[KEYFRAME : KEYFRAME + 6] = *rig.T_imu_cam[:3, 3], *log(rig.T_imu_cam[:3, :3].copy())
    sigmas[GYRO_BIAS:KEYFRAME] = bias_sigmas
    if rig.accel_bias is not None:
        mean[ACCEL_BIAS:KEYFRAME] = rig.accel_bias[0]
        sigmas[ACCEL_BIAS:KEYFRAME] = np.hypot(rig.accel_bias[1], _TURN_ON_SIGMA)
    sigmas[KEYFRAME : KEYFRAME + SHARED] = CALIBRATION_SIGMAS
    return Belief(mean, np.diag(sigmas**2)).keeping(SENSORS)


def uncalibrated(belief: Belief) -> Belief:
    """A cold start with nothing known of the mounting or the time offset."""
    mean, covariance, calibration = belief.mean.copy(), belief.covariance.copy(), KEYFRAME + np.arange(SHARED)
    mean[calibration], covariance[calibration, calibration] = 0.0, _UNCALIBRATED_SIGMAS**2
    # The result must go with the given intrinsics, so lens errors that mimic a rotation stay zero.
    pinned = KEYFRAME + SHARED + np.array(TURNING_ERRORS)
    covariance[pinned, pinned] = 1e-6
    return Belief(mean, covariance)
