"""Finds the camera-IMU calibration from no guess, well enough for the sliding window to go on."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.estimator import priors
from maci2_ros.estimator.acceptance import chi2_limit
from maci2_ros.estimator.history import History, Pair
from maci2_ros.estimator.layout import KEYFRAME, ROTATION, TIME_SHIFT
from maci2_ros.estimator.window import Window
from maci2_ros.geometry.rotations import exp, log

MAX_TIME_OFFSET = 0.21
MAX_ROTATION_SIGMA = np.radians(1.5)
_OFFSET_STEP, _MAX_OFFSET_SIGMA = 0.005, 0.003
_MIN_POSES = 8
_MIN_RATE_SPREAD = 0.03  # rad/s, RMS about the mean: a steady turn looks like gyro bias.
_CLEARLY = 4.0  # Times the best fit's residual power.
_TWISTS = 6
_AMBIGUOUS_CHI2 = 25.0

UNRELATED = (
    "the gyro does not follow the camera's rotation: check that its clock is within 0.2 s of the camera's, "
    "that it is in rad/s, that no axis is mirrored, and that neither a moving object nor the robot "
    "fills the view (if the robot does, give a mask)"
)


@dataclass(frozen=True, eq=False)
class _RateMatch:
    """The rotation and time offset that take the camera's angular rates to the gyro's."""

    R_imu_cam: Array
    offset_ns: int
    gyro_bias: Array
    only_axis: Array | None
    """In the IMU frame, if the rig has turned about just one. The twist about it is then unknown."""


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """A window solved for the calibration too, whose IMU intervals are cut at `offset_ns`."""

    window: Window
    pairs: list[Pair]
    offset_ns: int
    prior: priors.Belief


class Undetermined(Exception):
    """The data does not show the calibration yet. The text says why, unless it just lacks motion."""


def bootstrap(
    history: History,
    offset_ns: int,
    uncalibrated: priors.Belief,
    open_window: Callable[[int, priors.Belief], Window],
) -> Bootstrap:
    """Search around `offset_ns`. `uncalibrated` is the cold start with nothing known of the mounting."""
    match = _match_rates(history, offset_ns)

    def attempt(R_imu_cam: Array, at_ns: int) -> Bootstrap:
        mean, pairs = uncalibrated.mean.copy(), history.pairs(list(history.poses), at_ns)
        mean[KEYFRAME + ROTATION : KEYFRAME + TIME_SHIFT] = log(R_imu_cam)
        deltas, prior = pairs[0][1].deltas, replace(uncalibrated, mean=mean)
        window = open_window(pairs[0][0].interval.start_ns, prior.levelled(deltas.velocity / deltas.duration))
        window.fill(pairs, match.gyro_bias)
        return Bootstrap(window, pairs, at_ns, prior)

    twists = (
        [np.zeros(3)]
        if match.only_axis is None
        else np.outer(np.arange(_TWISTS) * 2 * np.pi / _TWISTS, match.only_axis)
    )
    attempts = [attempt(exp(twist) @ match.R_imu_cam, match.offset_ns) for twist in twists]
    best, *others = sorted(attempts, key=lambda found: np.nan_to_num(found.window.solution.cost, nan=np.inf))
    R_imu_cam = best.window.belief.T_imu_cam[:3, :3].copy()
    for other in others:
        apart = (
            np.linalg.norm(log(other.window.belief.T_imu_cam[:3, :3] @ R_imu_cam.T)) > 6 * MAX_ROTATION_SIGMA
        )
        if apart and other.window.solution.cost < best.window.solution.cost + _AMBIGUOUS_CHI2:
            raise Undetermined
    if not abs(best.window.belief.time_shift) < 10 * _OFFSET_STEP:
        raise Undetermined
    # The factors follow the time offset to first order only, so cut the intervals where it now is.
    best = attempt(R_imu_cam, best.offset_ns + round(best.window.belief.time_shift * NS_PER_S))
    if not best.window.misfit <= chi2_limit(sum(pose.valid for pose, _ in best.pairs), 15):
        raise Undetermined(
            "no mounting makes vision and the IMU agree: check the IMU's units, and that the scene is still"
        )
    belief = best.window.belief
    offset_sigma = np.sqrt(belief.covariance.diagonal()[KEYFRAME + TIME_SHIFT])
    if belief.mounting_sigma > MAX_ROTATION_SIGMA or offset_sigma > _MAX_OFFSET_SIGMA:
        raise Undetermined
    return best


def _match_rates(history: History, offset_ns: int) -> _RateMatch:
    """Kabsch's solution at each candidate offset, on each interval's mean angular rate."""
    samples, origin_ns = history.samples(), history.poses[0].interval.start_ns + offset_ns
    times = (samples.stamps_ns - origin_ns) / NS_PER_S
    poses = [pose for pose in history.poses if pose.valid]
    ends_ns = np.array([(p.interval.start_ns, p.interval.end_ns) for p in poses], np.int64).reshape(-1, 2)
    ends = (ends_ns + offset_ns - origin_ns) / NS_PER_S
    covered = (ends[:, 0] >= times[0] + MAX_TIME_OFFSET) & (ends[:, 1] <= times[-1] - MAX_TIME_OFFSET)
    if np.count_nonzero(covered) < _MIN_POSES:
        raise Undetermined
    ends, durations = ends[covered], np.diff(ends[covered])
    seen = np.array([log(pose.T_start_end[:3, :3].copy()) for pose in poses])[covered] / durations
    if seen.var(axis=0).sum() < _MIN_RATE_SPREAD**2:
        raise Undetermined

    offsets = np.arange(-MAX_TIME_OFFSET, MAX_TIME_OFFSET + 1e-6, _OFFSET_STEP)
    turned = np.vstack(
        [
            np.zeros(3),
            np.cumsum(
                (samples.values[1:, :3] + samples.values[:-1, :3]) / 2 * np.diff(times)[:, None], axis=0
            ),
        ]
    )
    felt = (
        np.stack(
            [np.diff(np.interp(ends + offsets[:, None, None], times, axis))[..., 0] for axis in turned.T],
            axis=2,
        )
        / durations
    )
    varying, felt_varying = seen - seen.mean(axis=0), felt - felt.mean(axis=1, keepdims=True)
    left, strengths, right = np.linalg.svd(felt_varying.transpose(0, 2, 1) @ varying)
    left[:, :, 2] *= np.linalg.det(left @ right)[:, None]
    residuals = np.square(felt_varying - varying @ (left @ right).transpose(0, 2, 1)).sum(axis=(1, 2))

    k = int(residuals.argmin())
    if residuals[k] * _CLEARLY**2 > np.square(varying).sum() or k in (0, len(offsets) - 1):
        raise Undetermined(UNRELATED)
    if residuals[np.abs(offsets - offsets[k]) > 0.1].min() < _CLEARLY * residuals[k]:
        raise Undetermined
    R_imu_cam, one_axis = left[k] @ right[k], strengths[k, 1] < _CLEARLY**2 * residuals[k]
    gyro_bias = felt[k].mean(axis=0) - R_imu_cam @ seen.mean(axis=0)
    return _RateMatch(
        R_imu_cam,
        offset_ns + round(offsets[k] * NS_PER_S),
        gyro_bias,
        left[k, :, 0].copy() if one_axis else None,
    )
