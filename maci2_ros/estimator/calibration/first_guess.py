"""Closed-form guesses of the mounting, the time shift and the IMU's axes, to start a smoother from.

A guess need only lie in the right basin. The evidence decides whether it is right.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, permutations, product

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.estimator.history import Pair, timeline
from maci2_ros.estimator.smoother.signals import MAX_SHIFT_S
from maci2_ros.geometry.rotations import exp, log

MIN_POSES = 6
_SHIFTS = np.arange(-MAX_SHIFT_S, MAX_SHIFT_S + 1e-6, 0.005)
_TWISTS = np.radians(np.arange(0, 360, 10))
_CLEARLY = 16.0  # In power: what is four times the size of the residual is no accident.
_WORTH_A_FIT = np.log(1000.0)  # No fault is likelier than one in a thousand.
_RIDGE = 0.1  # A residual in m/s² over a bias in m/s², or over a lever arm in metres.
AXES = np.array(
    [
        np.eye(3)[list(order)] * signs
        for order in permutations(range(3))
        for signs in product((1, -1), repeat=3)
    ]
)
"""Every way to exchange and reverse three axes. The identity is the first."""


@dataclass(frozen=True, eq=False)
class Guess:
    R_imu_cam: Array
    shift: float


def _integral(times: Array, values: Array) -> Array:
    steps = (values[1:] + values[:-1]) / 2 * np.diff(times)[:, None]
    return np.vstack([np.zeros(values.shape[1]), np.cumsum(steps, axis=0)])


def _at(wanted: Array, times: Array, values: Array) -> Array:
    return np.stack([np.interp(wanted, times, column) for column in values.T], axis=-1)


def angular_rates(pairs: Sequence[Pair], shifts: Array) -> tuple[Array, Array] | None:
    """The camera's (N, 3) mean rates, and the gyro's at each shift, about their means; if there are enough.

    A steady turn looks like a bias, so only the changes count.
    """
    keyframes, times, samples = timeline(pairs)
    ends = np.column_stack([keyframes[:-1], keyframes[1:]])
    slack = 0.03  # The samples may start a little after the first image.
    used = (ends[:, 0] + shifts.min() >= times[0] - slack) & (ends[:, 1] + shifts.max() <= times[-1] + slack)
    used &= [pose.valid for pose, _ in pairs]
    if np.count_nonzero(used) < MIN_POSES:
        return None
    ends, durations = ends[used], np.diff(ends[used])
    seen = np.array([log(pairs[k][0].T_start_end[:3, :3]) for k in np.flatnonzero(used).tolist()]) / durations
    turned = _at(ends + shifts[:, None, None], times, _integral(times, samples[:, :3]))
    felt = (turned[:, :, 1] - turned[:, :, 0]) / durations
    return seen - seen.mean(axis=0), felt - felt.mean(axis=1, keepdims=True)


def guess_mounting(pairs: Sequence[Pair]) -> Guess | None:
    """Kabsch's solution at each time shift. None unless the rig has turned, and the gyro has followed."""
    span = sum(imu.deltas.duration for _, imu in pairs)
    shifts = _SHIFTS[np.abs(_SHIFTS) < span / 8]  # Each costs the poses at an end.
    if not len(shifts) or not (rates := angular_rates(pairs, shifts)):
        return None
    seen, felt = rates
    left, strengths, right = np.linalg.svd(felt.transpose(0, 2, 1) @ seen)
    left[:, :, 2] *= np.linalg.det(left @ right)[:, None]
    residuals = np.square(felt - seen @ (left @ right).transpose(0, 2, 1)).sum(axis=(1, 2))
    k = int(residuals.argmin())
    if not residuals[k] * _CLEARLY < np.square(seen).sum() or k in (0, len(shifts) - 1):
        return None
    R_imu_cam = left[k] @ right[k]
    if strengths[k, 1] < _CLEARLY * residuals[k]:  # It turned about one axis; accelerations show the twist.
        twisted = np.array([exp(twist * left[k, :, 0]) @ R_imu_cam for twist in _TWISTS])
        R_imu_cam = twisted[_force_misfits(pairs, shifts[k], twisted.transpose(0, 2, 1)).argmin()]
    return Guess(R_imu_cam, float(shifts[k]))


def _costs(pairs: Sequence[Pair], guess: Guess, axes: Array) -> Array:
    """(2, N): the gyro's and the accelerometer's negative log likelihoods under each of (N, 3, 3) `axes`."""
    if not (rates := angular_rates(pairs, np.array([guess.shift]))):
        return np.zeros((2, len(axes)))
    seen, felt, to_camera = rates[0], rates[1][0], guess.R_imu_cam.T @ axes
    misfits = np.square(seen - felt @ to_camera.transpose(0, 2, 1)).mean(axis=(1, 2))
    return len(pairs) * np.log(np.array([misfits, _force_misfits(pairs, guess.shift, to_camera)]) + 1e-14)


def beats(pairs: Sequence[Pair], guess: Guess, other: Guess) -> bool:
    """Whether it fits so much better that it is worth a smoother."""
    return bool(_costs(pairs, guess, AXES[:1]).sum() + _WORTH_A_FIT < _costs(pairs, other, AXES[:1]).sum())


def guess_axes(pairs: Sequence[Pair], given: Guess) -> Array | None:
    """The 6x6 change of the sensors' axes that clearly fits this mounting best, unless it is a rotation."""
    by_gyro, by_accel = _costs(pairs, given, AXES)
    # Where the motion cannot tell, take the least change: few axes, and the same for both sensors.
    changed = np.count_nonzero(AXES.diagonal(axis1=1, axis2=2) != 1, axis=1)
    changed[(-np.eye(3) == AXES).all(axis=(1, 2))] = 1
    changes = np.where(np.eye(len(AXES), dtype=bool), changed, changed[:, None] + changed + 0.5)
    costs = by_gyro[:, None] + by_accel + changes
    gyro, accel = np.unravel_index(costs.argmin(), costs.shape)
    if costs.min() + _WORTH_A_FIT > costs[0, 0] or (gyro == accel and np.linalg.det(AXES[gyro]) > 0):
        return None
    return np.block([[AXES[gyro], np.zeros((3, 3))], [np.zeros((3, 3)), AXES[accel]]])


def _force_misfits(pairs: Sequence[Pair], shift: float, to_camera: Array) -> Array:
    """How far the camera's accelerations are from the forces, when each of (N, 3, 3) `to_camera` maps those.

    Whatever a gravity, a bias and a lever arm could explain is taken out.
    """
    pairs = pairs[max((k + 1 for k, (pose, _) in enumerate(pairs) if not pose.valid), default=0) :]
    if len(pairs) < MIN_POSES:
        return np.ones(len(to_camera))
    keyframes, times, samples = timeline(pairs)
    cameras = np.array(
        list(accumulate((pose.T_start_end for pose, _ in pairs), np.matmul, initial=np.eye(4)))
    )
    turned = _at(times - shift, keyframes, cameras[:, :3, :3].reshape(-1, 9)).reshape(-1, 3, 3, 1)
    forces = (turned * np.column_stack([samples[:, 3:], np.ones(len(times))])[:, None, None]).reshape(-1, 36)
    felt = _at(keyframes + shift, times, _integral(times, _integral(times, forces))).reshape(-1, 3, 3, 4)
    falling = keyframes[:, None, None] ** 2 / 2 * np.eye(3)
    paths = np.concatenate(
        [cameras[:, :3, 3:], felt[..., :3].reshape(-1, 3, 9), falling, felt[..., 3], cameras[:, :3, :3]],
        axis=2,
    )
    covered = (keyframes + shift >= times[0] - 0.01) & (keyframes + shift <= times[-1] + 0.01)
    paths, steps = paths[covered], np.diff(keyframes[covered])[:, None, None]
    columns = (np.diff(np.diff(paths, axis=0) / steps, axis=0) / (steps[1:] + steps[:-1]) * 2).reshape(-1, 19)
    columns, free = columns[:, :10], columns[:, 10:]
    information = free.T @ free + np.diag([1e-9] * 3 + [_RIDGE**2] * 6)
    columns = columns - free @ np.linalg.solve(information, free.T @ columns)
    seen, felt = columns[:, :1], columns[:, 1:] @ to_camera.reshape(-1, 9).T
    if pairs[-1][0].revision:  # One camera's accelerations have any size, but not any sign.
        seen = seen * np.maximum(seen.T @ felt, 0.0) / (np.square(seen).sum() + 1e-12)
    return np.square(seen - felt).mean(axis=0)
