"""Measurements that are none: a missing sensor, samples at the end of their range, a pose that is no pose."""

from dataclasses import replace

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.base.reasons import Reason
from maci2_ros.estimator.status import Cause
from maci2_ros.geometry.relative_pose import RelativePose
from maci2_ros.inertial.imu_model import vibration
from maci2_ros.inertial.preintegration import Preintegration
from maci2_ros.inertial.samples import ONE_TOPIC

_SENSORS = ("gyro", "rad/s"), ("accelerometer", "m/s²")
_MIN_PILE, _PILE_OVER_OTHERS, _LEVELS = 4, 3, 5
_MAX_PILE = 3000  # It bounds the memory.
_MIN_PILE_S = 0.019  # A fast, smooth signal lingers on its peaks.
_LOWEST_RAILS = np.repeat([0.1, 1.0], 3)
_LOWEST_STEADY_RAILS = np.repeat([1.0, 15.0], 3)  # A coarse sensor may rest on any lesser value.
_NOISY = 1e-8  # (m/s²)². A simulated gyro may read exactly zero, but then nothing else is noisy.
_UNSTATED_SIGMAS = np.repeat([2e-3, 1e-3], 3)  # Metres and radians: a fair stereo odometry's.
_LEAST_SIGMA = 1e-6


def usable(pose: RelativePose) -> RelativePose:
    """The pose and its bridge, as far as they can be believed."""
    bridge = pose.bridge and _checked(pose.bridge)
    return replace(_checked(pose), bridge=bridge if bridge and bridge.valid else None)


def _checked(pose: RelativePose) -> RelativePose:
    """Another frontend's pose may be NaN, which makes it a lost one; or lack a covariance, which gets one."""
    T, covariance = pose.T_start_end, pose.match_covariance
    parts = [T, covariance, pose.shared_jacobian, pose.shared_information, pose.shared_gradient]
    if revision := pose.revision:
        parts += [revision.T_start_end, revision.match_covariance, revision.shared_jacobian]
    if not pose.valid:
        return RelativePose(pose.interval, lost=pose.lost, reason=pose.reason)
    if (
        all(np.isfinite(part).all() for part in parts)
        and (not revision or revision.unit_variance >= 0)  # It may be infinite.
        and np.abs(T[:3, :3] @ T[:3, :3].T - np.eye(3)).max() < 0.01
    ):
        variances, axes = np.linalg.eigh(covariance)
        if variances[0] > _LEAST_SIGMA**2:
            return pose
        if variances[0] > -(_LEAST_SIGMA**2):  # In ROS, a variance of zero says that it is unknown.
            unstated = axes[:, variances <= _LEAST_SIGMA**2] @ axes[:, variances <= _LEAST_SIGMA**2].T
            return replace(pose, match_covariance=covariance + (unstated * _UNSTATED_SIGMAS**2) @ unstated)
    lost = "the relative pose is NaN or no rigid motion, or its covariance is negative: check the frontend"
    return RelativePose(pose.interval, lost=lost, reason=Reason.INVALID_POSE)


def missing_sensor(samples: Array) -> Cause | None:
    """Drivers that publish the two sensors apart fill the other's fields with zeros."""
    if not samples[:, 3:].any(axis=1).all():
        return Cause(Reason.MISSING_SENSOR, f"the IMU's messages lack the accelerometer: {ONE_TOPIC}")
    if len(samples) > 2 and not samples[:, :3].any() and vibration(samples)[3:].max() > _NOISY:
        return Cause(Reason.MISSING_SENSOR, f"the IMU's messages lack the gyro: {ONE_TOPIC}")
    return None


class Saturation:
    """Finds the ends of each channel's range. Samples pile up there, where others are rarest."""

    def __init__(self) -> None:
        # For each channel and its negative: the highest values so far, and the sensor's readings with each.
        self._highest: list[dict[float, set[tuple[float, ...]]]] = [{} for _ in range(12)]
        self._floors = np.tile(_LOWEST_RAILS, 2)

    def check(self, imu: Preintegration) -> Cause | None:
        """The cause and the cure if any of these samples is at the end of a range, or nothing."""
        samples, fault = imu.signal.raw, None
        signed, period_s = np.hstack([samples, -samples]), imu.deltas.duration / max(len(samples) - 1, 1)
        for end in np.flatnonzero(signed.max(axis=0) >= self._floors).tolist():
            values, first = signed[:, end], end // 3 * 3
            levels = self._count(end, signed[values >= self._floors[end], first : first + 3])
            if values.max() == levels[0][0] and _is_rail(levels, end % 6, period_s):
                sensor, unit = _SENSORS[end % 6 // 3]
                fault = Cause(
                    Reason.SATURATED,
                    f"the {sensor} saturates at {values.max():.3g} {unit}: raise its range in the driver, "
                    "or move the rig more gently and damp its vibration",
                )
        return fault

    def _count(self, end: int, readings: Array) -> list[tuple[float, int]]:
        """The highest values, and how many different readings had each.

        On a rail the other axes go on changing. A reading that only comes again, as when a driver repeats
        or resends it, or when intervals share it, says nothing new.
        """
        highest = self._highest[end]
        for reading in readings.tolist():
            if len(seen := highest.setdefault(reading[end % 3], set())) < _MAX_PILE:
                seen.add(tuple(reading))
        self._highest[end] = {value: highest[value] for value in sorted(highest, reverse=True)[:_LEVELS]}
        if len(self._highest[end]) == _LEVELS:
            self._floors[end] = min(self._highest[end])
        return [(value, len(seen)) for value, seen in self._highest[end].items()]


def _is_rail(levels: list[tuple[float, int]], channel: int, period_s: float) -> bool:
    (highest, pile), *below = levels
    if len(levels) < _LEVELS and highest < _LOWEST_STEADY_RAILS[channel]:
        return False
    return pile >= max(
        [_MIN_PILE, _MIN_PILE_S / period_s, *(_PILE_OVER_OTHERS * count for _, count in below)]
    )
