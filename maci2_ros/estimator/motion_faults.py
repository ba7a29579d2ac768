"""Names the faults that show only when the IMU's motion is set beside the camera's.

Each check returns the cause and the cure; or nothing if the two agree; or None if the motion cannot tell.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations, product

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.estimator.history import Pair
from maci2_ros.geometry.rotations import invert, log
from maci2_ros.inertial.conventions import Conventions
from maci2_ros.inertial.preintegration import Preintegration, integrate

_MIN_POSES, _MIN_POSES_IN_A_ROW = 5, 7
_STILL_RATE_SPREAD, _MIN_RATE_SPREAD = 0.005, 0.05  # rad/s.
_ALIKE = 0.9  # The correlation of a gyro axis with the camera's rotation about it.
_SAME_GAIN = 1.3  # An error of units is the same on each axis.
_CLEARLY = 3.0  # Times the best explanation's residual.
_LEAST_RESIDUAL = 0.02  # m/s².
_BIAS_WEIGHT = 0.1  # A residual's size over a bias's.
_SIGNS = np.array(list(product((1, -1), repeat=3)))
_ORDERS = [list(order) for order in permutations(range(3))]
_SCALE_TOLERANCE, _GAIN_TOLERANCE = 0.1, 0.03
_TELLING_GRAVITY = 0.3  # Motion and bias change the mean force by up to half of this.


def angular_rates(pairs: Sequence[Pair]) -> tuple[Array, Array] | None:
    """The camera's and the gyro's (N, 3) rates, each about its mean, if there are enough poses."""
    pairs = [pair for pair in pairs if pair[0].valid]
    if len(pairs) < _MIN_POSES:
        return None
    seen = np.array([log(pose.T_start_end[:3, :3].copy()) / imu.deltas.duration for pose, imu in pairs])
    felt = np.array([imu.signal.corrected[:, :3].mean(axis=0) for _, imu in pairs])
    return seen - seen.mean(axis=0), felt - felt.mean(axis=0)


def view_fault(seen: Array, felt: Array) -> str | None:
    seen_spread, felt_spread = (np.sqrt(rates.var(axis=0).sum()) for rates in (seen, felt))
    if seen_spread > max(_STILL_RATE_SPREAD, felt_spread / 5):
        return ""
    if felt_spread < _MIN_RATE_SPREAD:
        return None
    return (
        "the view stands still while the gyro turns: if a part of the robot is in view, give a mask; "
        "or the images are frozen, or the gyro is not in rad/s"
    )


def gyro_fault(seen: Array, felt: Array, T_imu_cam: Array | None, conventions: Conventions) -> str | None:
    """Only a given mounting can show which axis is mirrored."""
    if seen.var(axis=0).sum() < _MIN_RATE_SPREAD**2:
        return None
    gain = np.linalg.norm(felt) / np.linalg.norm(seen)
    if 40 < gain < 75:
        return (
            "the gyro reads 57 times the camera's rotation, so it is in deg/s: "
            f"set gyro_scale to {np.radians(conventions.gyro_scale):.6g}"
        )
    if T_imu_cam is None:
        return "" if 0.8 < gain < 1.25 else None
    expected = seen @ T_imu_cam[:3, :3].T
    sizes, felt_sizes = (np.linalg.norm(rates, axis=0) + 1e-12 for rates in (expected, felt))
    correlations = expected.T @ felt / np.outer(sizes, felt_sizes)
    alike = np.abs(correlations) > _ALIKE
    orders = [order for order in _ORDERS if alike[range(3), order].all()]
    if not orders or (len(orders) > 1 and orders[0] != _ORDERS[0]):
        return None
    gains = felt_sizes[orders[0]] / sizes
    if gains.max() > _SAME_GAIN * gains.min():
        return None
    change = np.sign(correlations) * np.eye(3)[orders[0]]
    if np.linalg.det(change) < 0:  # Any other change of axes is a rotation, which calibration mends.
        return (
            "the gyro turns against the camera, so the IMU's frame is mirrored: "
            f'set imu_axes to "{conventions.gyro_axes.changed(change)}"'
        )
    if not 0.7 < gain < 1.4:
        return (
            f"the gyro reads {gain:.3g} times the camera's rotation, so it is not in rad/s: "
            f"set gyro_scale to about {conventions.gyro_scale / gain:.3g}"
        )
    return ""


def gyro_gain_error(seen: Array, felt: Array, T_imu_cam: Array, conventions: Conventions) -> str:
    """An uncalibrated gyro's, which may differ by axis. It spoils only fast turns."""
    expected = seen @ T_imu_cam[:3, :3].T
    power = np.square(expected).sum(axis=0) + 1e-12
    gains, most = (felt * expected).sum(axis=0) / power, int(power.argmax())
    explained = np.linalg.norm(felt - expected) > _CLEARLY * np.linalg.norm(felt - gains * expected)
    if not (explained and _GAIN_TOLERANCE < abs(gains[most] - 1) < 0.4):
        return ""
    return (
        f"the gyro reads {gains[most]:.2f} times the camera's rotation: check the focal length, or set "
        f"gyro_scale to about {conventions.gyro_scale / gains[most]:.3g}, or train an IMU model"
    )


def scale_fault(ratio: float, pairs: Sequence[Pair], conventions: Conventions, gravity: float) -> str:
    """Why the cameras see `ratio` times the motion. An accelerometer's gain also scales gravity."""
    impulse = np.zeros(3)
    for _, imu in reversed(pairs):
        impulse = imu.deltas.velocity + imu.deltas.rotation @ impulse
    force = np.linalg.norm(impulse) / sum(imu.deltas.duration for _, imu in pairs)
    baseline = "the stereo baseline is wrong, or the calibration is of another rig; calibrate the cameras"
    gain = f"set accel_scale to about {conventions.accel_scale * ratio:.3g}"
    if abs(1 / ratio - 1) < _TELLING_GRAVITY:
        cause = f"{baseline}. Or, if the accelerometer misreads gravity at rest, {gain}"
    elif abs(force / gravity - 1 / ratio) < abs(force / gravity - 1):
        cause = f"gravity is off alike, so the accelerometer's gain is wrong; {gain}"
    else:
        cause = baseline
    return f"the cameras see {ratio:.2f} times the motion that the IMU feels: {cause}"


def acceleration_fault(
    pairs: Sequence[Pair], T_imu_cam: Array, conventions: Conventions, gravity: float
) -> str | None:
    """Whether reversing an accelerometer's axis, or scaling the camera's path, makes the two agree."""
    pairs = pairs[max((k + 1 for k, (pose, _) in enumerate(pairs) if not pose.valid), default=0) :]
    if len(pairs) < _MIN_POSES_IN_A_ROW:
        return None
    seen, swung, felt = _accelerations(pairs, T_imu_cam)
    residuals = [_rms(seen + swung - felt @ signs) for signs in _SIGNS]
    needed = felt.sum(axis=1) - swung
    scale = float(seen @ needed / (seen @ seen + 1e-12))
    rescaled = _rms(scale * seen - needed)
    if _rms(seen) > _CLEARLY * residuals[0] and abs(scale - 1) < _SCALE_TOLERANCE:
        return "" if np.argmin(residuals) == 0 else None
    if (
        min(residuals[0], _rms(needed)) > _CLEARLY * rescaled
        and scale > 0
        and abs(scale - 1) > _SCALE_TOLERANCE
    ):
        return scale_fault(1 / scale, pairs, conventions, gravity)
    best, second = np.argsort(residuals)[:2]
    explained = min(residuals[0], _rms(seen)) > _CLEARLY * residuals[best]
    if explained and residuals[second] > 1.2 * residuals[best]:
        return (
            "the accelerometer's axes are mirrored against the gyro's: "
            f'set accel_axes to "{conventions.accel_axes.changed(np.diag(_SIGNS[best]))}"'
        )
    return None


def _rms(values: Array) -> float:
    return float(np.sqrt(np.square(values).mean() + _LEAST_RESIDUAL**2))


def _accelerations(pairs: Sequence[Pair], T_imu_cam: Array) -> tuple[Array, Array, Array]:
    """At each inner keyframe, stacked: the camera's, the lever arm's, and each accelerometer axis's.

    Whatever a gravity and a bias could explain is taken out.
    """
    cameras = [np.eye(4)]
    for pose, _ in pairs:
        cameras.append(cameras[-1] @ pose.T_start_end)
    positions, imus = np.array(cameras)[:, :3, 3], np.array(cameras) @ invert(T_imu_cam)
    durations = np.array([imu.deltas.duration for _, imu in pairs])[:, None, None]
    paths = np.stack([positions, imus[:, :3, 3] - positions], axis=2)
    moved, sped = imus[:-1, :3, :3] @ np.array([_by_axis(imu) for _, imu in pairs]).swapaxes(0, 1)
    spans = (durations[:-1] + durations[1:]) / 2
    seen = np.diff(np.diff(paths, axis=0) / durations, axis=0) / spans
    felt = (sped[:-1] + np.diff(moved / durations, axis=0)) / spans

    columns = np.concatenate([seen, felt], axis=2).reshape(-1, 5)
    unknowns = np.concatenate([np.broadcast_to(np.eye(3), felt.shape), imus[1:-1, :3, :3]], axis=2)
    unknowns = unknowns.reshape(-1, 6)
    stiffness = unknowns.T @ unknowns + np.diag([0.0] * 3 + [_BIAS_WEIGHT**2] * 3)
    columns = columns - unknowns @ np.linalg.solve(stiffness, unknowns.T @ columns)
    return columns[:, 0], columns[:, 1], columns[:, 2:]


def _by_axis(imu: Preintegration) -> Array:
    """(2, 3, 3): the position and velocity deltas, with a column for each accelerometer axis alone."""
    alone = (replace(imu.signal, corrected=imu.signal.raw * (1, 1, 1, *axis)) for axis in np.eye(3))
    deltas = [integrate(signal, imu.deltas.duration, np.zeros(6)) for signal in alone]
    return np.array([(delta.position, delta.velocity) for delta in deltas]).transpose(1, 2, 0)
