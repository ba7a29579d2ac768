"""Brings a ground truth onto the IMU's clock and into its frame, by the motion that both saw."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import make_interp_spline
from scipy.signal import correlate, correlation_lags
from scipy.spatial.transform import Rotation, Slerp

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.geometry.rotations import transform
from maci2_ros.geometry.splines import robust_weights
from maci2_ros.geometry.trajectory import Poses
from maci2_ros.inertial.samples import ImuSamples

_SPAN_S, _GRID_S = 0.25, 0.02
_MIN_SPANS = 12
_STILL = 0.02  # Rad/s. A rig that turns less shows neither a clock nor a frame.
_STEADY = 0.1  # M/s². Less may be noise.
_MAX_MISFIT = 0.4  # Of the motion. An uncalibrated IMU is off by a tenth.
# Less than this is within what an IMU's own delay, misalignment and size explain, and is left to the model.
_OWN_DELAY_S, _OWN_TURN, _OWN_SIZE = 0.002, np.radians(1.5), 0.02
_ACCEL_TURN = 2 * _OWN_TURN  # The accelerometer's axes against the gyro's.
_SIGNIFICANT = 4.0  # Sigmas.


@dataclass(frozen=True, eq=False)
class _Clock:
    """A fit of the gyro to the truth's rates."""

    stamps_ns: Array
    """The truth's, on the IMU's clock."""
    misfit: float
    """The share of the gyro's motion that it leaves."""
    R_body_imu: Array


def aligned(name: str, poses: Poses, imu: ImuSamples) -> tuple[Poses, str]:
    """The IMU's own poses on its own clock, and what had to change for that, if anything."""
    rotations = Rotation.from_quat(poses.xyzw)
    if (
        min(len(imu), len(poses.stamps_ns)) < _MIN_SPANS
        or _rates(poses, rotations).std(axis=0).max() < _STILL
    ):
        return poses, ""
    clock = _fit_clock(poses.stamps_ns, rotations, imu)
    searched = _fit_clock(poses.stamps_ns + _best_lag_ns(poses, rotations, imu), rotations, imu)
    clock = searched if searched.misfit < clock.misfit / 2 else clock
    if clock.misfit > _MAX_MISFIT:
        raise InputError(
            f"the ground truth of {name} does not turn as its gyro does, on any clock or in any body frame: "
            "check that both are of one run, that the poses take the body to the world, and the gyro's units"
        )
    changes, shifts = [], (clock.stamps_ns - poses.stamps_ns)[[0, -1]] / NS_PER_S
    if shifts.any():
        poses = replace(poses, stamps_ns=clock.stamps_ns)
        changes.append(
            "its clock is behind the IMU's by {:.4f} s at first and {:.4f} s at last".format(*shifts)
        )
    turn = Rotation.from_matrix(clock.R_body_imu).magnitude()
    R_body_imu = clock.R_body_imu if turn > _OWN_TURN else np.eye(3)
    lever_arm = _lever_arm(name, poses, rotations, R_body_imu, imu)
    if turn > _OWN_TURN or lever_arm.any():
        poses = Poses(poses.stamps_ns, poses.positions, poses.xyzw).moved_to(transform(R_body_imu, lever_arm))
        changes.append(
            f"its body frame is {np.degrees(turn):.1f} deg and {np.linalg.norm(lever_arm):.3f} m away"
        )
    return poses, f"The ground truth of {name} was moved: {', and '.join(changes)}." if changes else ""


def _rates(poses: Poses, rotations: Rotation) -> Array:
    """The truth's mean angular rates over a span from each step of the grid."""
    times = np.arange(0.0, max(poses.times[-1] - _SPAN_S, _GRID_S), _GRID_S)
    at = Slerp(poses.times, rotations)
    return (at(times).inv() * at(np.minimum(times + _SPAN_S, poses.times[-1]))).as_rotvec() / _SPAN_S


def _gyro_integral(times: Array, imu: ImuSamples) -> Callable[[Array], Array]:
    """From seconds, on the clock of the samples' `times`, to the (..., 3) sum of the rates up to then."""
    return make_interp_spline(times, cumulative_trapezoid(imu.values[:, :3], times, axis=0, initial=0), 1)


def _best_lag_ns(poses: Poses, rotations: Rotation, imu: ImuSamples) -> int:
    """By how fast the rig turns, which is the same in every frame."""
    times = (imu.stamps_ns - imu.stamps_ns[0]) / NS_PER_S
    turned = _gyro_integral(times, imu)
    grid = np.arange(0.0, max(times[-1] - _SPAN_S, _GRID_S), _GRID_S)
    felt, seen = (
        np.gradient(np.linalg.norm(rates - rates.mean(axis=0), axis=1)).clip(-0.1, 0.1)
        for rates in ((turned(grid + _SPAN_S) - turned(grid)) / _SPAN_S, _rates(poses, rotations))
    )
    lag = correlation_lags(len(felt), len(seen))[correlate(felt, seen).argmax()]
    return int(imu.stamps_ns[0] - poses.stamps_ns[0]) + round(lag * _GRID_S * NS_PER_S)


def _spans(stamps_ns: Array, imu: ImuSamples, count: int) -> Array:
    """(N, count): poses that are a span apart, with no gap between, while the IMU runs."""
    period_ns = np.median(np.diff(stamps_ns))
    step = max(round(_SPAN_S * NS_PER_S / period_ns), 1)
    rows = np.arange(0, len(stamps_ns) - step * (count - 1), step)[:, None] + step * np.arange(count)
    first, last = stamps_ns[rows[:, 0]], stamps_ns[rows[:, -1]]
    unbroken = last - first < 1.2 * (count - 1) * step * period_ns
    return rows[unbroken & (first > imu.stamps_ns[0]) & (last < imu.stamps_ns[-1])]


def _regress(design: Array, target: Array, priors: Array) -> tuple[Array, Array, Array]:
    """From (N, 3, K) to (N, 3), with (K,) prior sigmas: a robust fit, its covariance and what is left."""
    weights, left = np.ones(len(target)), target
    for _ in range(5):
        weighted = design * (weights / (np.median(np.square(left).mean(axis=1)) + 1e-10))[:, None, None]
        covariance = np.linalg.inv(np.einsum("nij,nik->jk", weighted, design) + np.diag(priors**-2.0))
        fit = covariance @ np.einsum("nij,ni->j", weighted, target)
        left = target - design @ fit
        weights = robust_weights(left, 1e-4)
    return fit, covariance, left


def _by_matrix(vectors: Array) -> Array:
    """(N, 3, 9): how a matrix's elements act on these vectors."""
    return np.einsum("ij,nk->nijk", np.eye(3), vectors).reshape(-1, 3, 9)


def _fit_clock(stamps_ns: Array, rotations: Rotation, imu: ImuSamples) -> _Clock:
    """Near these stamps: an offset, a drift, and any linear map between the two frames."""
    times, seconds = ((stamps - imu.stamps_ns[0]) / NS_PER_S for stamps in (imu.stamps_ns, stamps_ns))
    if len(spans := _spans(stamps_ns, imu, 2)) < _MIN_SPANS:
        return _Clock(stamps_ns, np.inf, np.eye(3))
    turned = _gyro_integral(times, imu)
    # Summed step by step in the body frame, as the gyro sums them.
    total = np.cumsum(np.vstack([np.zeros(3), (rotations[:-1].inv() * rotations[1:]).as_rotvec()]), axis=0)
    durations = np.diff(seconds[spans])
    seen = np.diff(total[spans], axis=1)[:, 0] / durations
    ends = np.interp(seconds, seconds[spans[[0, -1], [0, 1]]], (0.0, 1.0))
    by_clock, shift = np.column_stack([1 - ends, ends]), np.zeros(2)
    for _ in range(8):
        felt, later = (
            np.diff(turned((seconds + by_clock @ shift + more)[spans]), axis=1)[:, 0] / durations
            for more in (0.0, _GRID_S)
        )
        earlier = np.diff(turned((seconds + by_clock @ shift - _GRID_S)[spans]), axis=1)[:, 0] / durations
        by_shift = ((earlier - later) / (2 * _GRID_S))[:, :, None] * by_clock[spans[:, 0], None]
        design = np.concatenate([_by_matrix(seen), np.tile(np.eye(3), (len(seen), 1, 1)), by_shift], axis=2)
        fit, covariance, left = _regress(design, felt - seen, np.repeat([1.0, 1.0, 0.1], (9, 3, 2)))
        shift += fit[-2:]
    if (np.abs(shift) > np.maximum(_OWN_DELAY_S, _SIGNIFICANT * np.sqrt(covariance.diagonal()[-2:]))).any():
        stamps_ns = stamps_ns + np.rint(by_clock @ shift * NS_PER_S).astype(np.int64)
    seen -= seen.mean(axis=0)
    felt = seen @ (np.eye(3) + fit[:9].reshape(3, 3)).T
    # About an axis that the rig never turns about, take the least rotation.
    anchors = np.sqrt(len(seen)) * np.linalg.norm(np.median(np.abs(left), axis=0)) * np.eye(3)
    R_body_imu = Rotation.align_vectors(np.vstack([seen, anchors]), np.vstack([felt, anchors]))[0].as_matrix()
    misfit = (
        np.linalg.norm(felt + left - seen @ R_body_imu, axis=1).mean() / np.linalg.norm(seen, axis=1).mean()
    )
    return _Clock(stamps_ns, float(misfit), R_body_imu)


def _lever_arm(name: str, poses: Poses, rotations: Rotation, R_body_imu: Array, imu: ImuSamples) -> Array:
    """The IMU's place in the truth's body frame, if it is surely elsewhere."""
    imu = imu[(imu.stamps_ns >= poses.stamps_ns[0]) & (imu.stamps_ns <= poses.stamps_ns[-1])]
    if len(spans := _spans(poses.stamps_ns, imu, 3)) < _MIN_SPANS:
        return np.zeros(3)
    times, when = (imu.stamps_ns - poses.stamps_ns[0]) / NS_PER_S, poses.times[spans]

    def bend(values: Array) -> Array:
        """The mean second derivative, of (N, 3, ...) values at `when`."""
        steps = np.diff(when).reshape(len(when), 2, *[1] * (values.ndim - 2))
        return 2 * np.diff(np.diff(values, axis=1) / steps, axis=1)[:, 0] / steps.sum(axis=1)

    turning, forces = Slerp(poses.times, rotations)(times).as_matrix(), imu.values[:, 3:] @ R_body_imu.T
    felt = np.concatenate([turning @ _by_matrix(forces), turning], axis=2)
    for _ in range(2):
        felt = cumulative_trapezoid(felt, times, axis=0, initial=0)
    felt = bend(make_interp_spline(times, felt, 1)(when))
    by_lever_arm = -bend(rotations.as_matrix()[spans])
    design = np.concatenate([felt, np.tile(np.eye(3), (len(spans), 1, 1)), by_lever_arm], axis=2)
    seen, given = bend(poses.positions[spans]), felt[:, :, :9] @ np.eye(3).ravel()
    fit, covariance, _ = _regress(design, seen - given, np.repeat([0.3, 1.0, 10.0, 0.5], (9, 3, 3, 3)))
    sigmas = np.sqrt(covariance.diagonal())
    gains, spreads = fit[:9].reshape(3, 3), sigmas[:9].reshape(3, 3)
    twisted = np.abs(gains - gains.T) / 2 > _ACCEL_TURN + _SIGNIFICANT * np.hypot(spreads, spreads.T) / 2
    sways = [np.linalg.norm(part.std(axis=0)) + _STEADY for part in (seen, given)]
    if twisted.any() or max(sways) > 3 * min(sways):
        raise InputError(
            f"the ground truth of {name} does not accelerate as its accelerometer does: either it is in "
            "another body frame and the rig turns about one axis alone, or the two have other units"
        )
    return (
        fit[-3:]
        if (np.abs(fit[-3:]) > np.maximum(_OWN_SIZE, _SIGNIFICANT * sigmas[-3:])).any()
        else np.zeros(3)
    )
