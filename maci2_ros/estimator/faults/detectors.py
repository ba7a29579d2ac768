"""Each takes the latest intervals, and returns the fault that they show, if any."""

from collections.abc import Sequence

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.base.reasons import Reason
from maci2_ros.estimator.calibration.first_guess import angular_rates, guess_mounting
from maci2_ros.estimator.history import Pair
from maci2_ros.estimator.status import Cause
from maci2_ros.inertial.conventions import Conventions

_MIN_INTERVALS, _MAX_STEP_S = 4, 1 / 35
_TURNING = 0.05  # rad/s, RMS about the mean: well above what noise and a bias's drift give.
_ESTIMATED_GAIN = 1.4  # Three sigmas of the widest gain that is estimated, and then some.


def accelerometer_units(pairs: Sequence[Pair], conventions: Conventions, gravity: float) -> Cause | None:
    force = (
        np.linalg.norm(np.concatenate([imu.signal.raw[:, 3:] for _, imu in pairs]), axis=1).mean() / gravity
    )
    steady = np.linalg.norm(np.mean([imu.deltas.velocity / imu.deltas.duration for _, imu in pairs], axis=0))
    scale = conventions.accel_scale
    if 0.085 < steady / gravity <= force < 0.125:
        sentence = f"reads about 1 in all, so it seems to be in g: set accel_scale to {9.81 * scale:.3g}"
    elif steady < 0.3 * gravity:
        sentence = "does not feel gravity: give imu_topic the driver's raw IMU, not one with gravity removed"
    elif force < 1 / _ESTIMATED_GAIN or steady > _ESTIMATED_GAIN * gravity:
        sentence = (
            f"reads {steady / gravity:.3g} times gravity, so it is not in m/s²: "
            f"set accel_scale to about {scale * gravity / steady:.3g}"
        )
    else:
        return None
    return Cause(Reason.ACCEL_UNITS, f"the accelerometer {sentence}")


def sparse_samples(pairs: Sequence[Pair]) -> Cause | None:
    """Whether most of the intervals have a gap too long to integrate over."""
    steps = [np.diff(imu.signal.times) for _, imu in pairs if len(imu.signal.times) > 1]
    if len(steps) < _MIN_INTERVALS or (gap := np.median([part.max() for part in steps])) <= _MAX_STEP_S:
        return None
    if (step := np.median(np.concatenate(steps))) > _MAX_STEP_S:
        return Cause(
            Reason.SPARSE_SAMPLES, f"the IMU runs at {1 / step:.0f} Hz: set its driver to 100 Hz or more"
        )
    return Cause(
        Reason.SPARSE_SAMPLES,
        f"the IMU's stamps come in bursts, {1000 * gap:.0f} ms apart: have the driver stamp each sample with "
        "the time of its measurement, and lose none",
    )


def gyro_against_camera(pairs: Sequence[Pair], conventions: Conventions) -> Cause | None:
    """It needs no mounting, since it compares how much the two turn, and then whether any rotation fits."""
    if not (rates := angular_rates(pairs, np.zeros(1))):
        return None
    seen, felt = (float(np.sqrt(np.square(each).sum() / len(rates[0]))) for each in rates)
    if seen < _TURNING:
        sentence = (
            "the view stands still while the gyro turns: if a part of the robot is in view, give a mask; "
            "or the images are frozen, or the gyro is not in rad/s"
        )
        return Cause(Reason.VIEW_FIXED, sentence) if felt > _TURNING > 10 * seen else None
    gain, scale = felt / seen, conventions.gyro_scale
    alike = np.linalg.svd(rates[1][0].T @ rates[0])[1].sum() > 0.9 * seen * felt * len(rates[0])
    if alike and 40 < gain < 75:
        cure = f"so it is in deg/s: set gyro_scale to {np.radians(scale):.6g}"
    elif alike and not 1 / _ESTIMATED_GAIN < gain < _ESTIMATED_GAIN:
        cure = f"so it is not in rad/s: set gyro_scale to about {scale / gain:.3g}"
    elif len(pairs) >= 12 and not guess_mounting(pairs):
        return Cause(
            Reason.GYRO_UNRELATED,
            "the gyro does not follow the camera's rotation: check that its clock is within 0.2 s of the "
            "camera's, that it is in rad/s, that no axis is mirrored, and that neither a moving object nor "
            "the robot fills the view (if the robot does, give a mask)",
        )
    else:
        return None
    return Cause(Reason.GYRO_UNITS, f"the gyro reads {gain:.3g} times the camera's rotation, {cure}")


def wrong_axes(axes: Array, conventions: Conventions) -> Cause:
    """`axes` (6x6) is the change that makes the sensors fit the cameras."""
    gyro, accel = conventions.gyro_axes.changed(axes[:3, :3]), conventions.accel_axes.changed(axes[3:, 3:])
    if np.array_equal(axes[:3, :3], np.eye(3)):
        return Cause(
            Reason.ACCEL_MIRRORED,
            f"the accelerometer's signs or axes are mirrored against the gyro's: "
            f'set accel_axes to "{accel}"',
        )
    apart = accel != gyro or not np.array_equal(conventions.gyro_axes.matrix, conventions.accel_axes.matrix)
    return Cause(
        Reason.GYRO_MIRRORED,
        f'the gyro turns against the camera, so the IMU\'s frame is mirrored: set imu_axes to "{gyro}"'
        + (f' and accel_axes to "{accel}"' if apart else ""),
    )


def wrong_scale(scale: float) -> Cause:
    """`scale` is the true baseline over the given one."""
    return Cause(
        Reason.WRONG_SCALE,
        f"the cameras see {1 / scale:.2f} times the motion that the IMU feels: the stereo baseline is "
        "wrong, or the calibration is of another rig, or a moving object fills the view",
    )
