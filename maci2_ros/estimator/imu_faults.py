"""Names the IMU faults that drivers and users make most: wrong units, no gravity, a mirrored axis."""

import numpy as np

from maci2_ros.estimator.history import History
from maci2_ros.geometry.rotations import log
from maci2_ros.numerics import Array

_INTERVALS, _MIN_POSES = 10, 5
_MIN_RATE_SPREAD = 0.05  # rad/s.
_MIRRORED = -0.9  # The correlation of an axis with the camera's rotation about it.


def accelerometer_fault(history: History, gravity: float) -> str:
    """The cause and the cure, or nothing."""
    samples = history.samples(_INTERVALS)
    force = np.linalg.norm(samples.values[:, 3:].mean(axis=0)) / gravity
    if 0.085 < force < 0.115:
        return "the accelerometer reads about 1 in all, so it seems to be in g: set accel_scale to 9.81"
    if force < 0.3:
        return (
            "the accelerometer does not feel gravity: give imu_topic the driver's raw IMU, not one with "
            "gravity removed"
        )
    return ""


def gyro_fault(history: History, offset_ns: int, R_imu_cam: Array | None) -> str:
    """The cause and the cure, or nothing. Only a given mounting can show which axis is mirrored."""
    samples = history.samples(_INTERVALS)
    poses = [pose for pose in list(history.poses)[-_INTERVALS:] if pose.valid]
    if len(poses) < _MIN_POSES:
        return ""
    ends_ns = np.array([(pose.interval.start_ns, pose.interval.end_ns) for pose in poses]) + offset_ns
    seen = np.array([log(pose.T_start_end[:3, :3].copy()) for pose in poses]) / np.diff(ends_ns) * 1e9
    felt = np.array(
        [
            samples.values[a : b + 1, :3].mean(axis=0)
            for a, b in np.searchsorted(samples.stamps_ns, ends_ns - (1, 1))
        ]
    )
    seen, felt = seen - seen.mean(axis=0), felt - felt.mean(axis=0)
    if seen.var(axis=0).sum() < _MIN_RATE_SPREAD**2:
        return ""
    if 40 < np.linalg.norm(felt) / np.linalg.norm(seen) < 75:
        return "the gyro reads 57 times the camera's rotation, so it is in deg/s: set gyro_scale to 0.0174533"
    if R_imu_cam is None:
        return ""
    expected = seen @ R_imu_cam.T
    correlations = (felt * expected).sum(axis=0) / (
        np.linalg.norm(felt, axis=0) * np.linalg.norm(expected, axis=0) + 1e-12
    )
    mirrored = correlations < _MIRRORED
    # Two reversed axes are a rotation, which calibration mends.
    if mirrored.sum() % 2 and (np.abs(correlations) > -_MIRRORED).all():
        axes = " ".join("-" * int(flip) + axis for axis, flip in zip("xyz", mirrored, strict=True))
        return f'the gyro turns against the camera, so the IMU\'s frame is mirrored: set imu_axes to "{axes}"'
    return ""
