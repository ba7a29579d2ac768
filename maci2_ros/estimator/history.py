"""The latest unbroken run of intervals, which every model shares."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.geometry.relative_pose import RelativePose
from maci2_ros.inertial.imu_model import ImuModel
from maci2_ros.inertial.preintegration import Preintegration, integrate

Pair = tuple[RelativePose, Preintegration]
INTERVALS = 48


def reread(pair: Pair, model: ImuModel, axes: Array | None = None) -> Pair:
    """With the raw samples put through another IMU model, and before that through 6x6 `axes`."""
    pose, imu = pair
    signal = model(imu.signal.times, imu.signal.raw if axes is None else imu.signal.raw @ axes.T)
    return pose, Preintegration(imu.interval, signal, integrate(signal, imu.deltas.duration, np.zeros(6)))


def revise(pairs: deque[Pair], newest: RelativePose) -> None:
    """The pairs before a pose that has a revision. Those in another unit of length are dropped."""
    if not (revision := newest.revision):
        return
    if np.isinf(revision.unit_variance):
        pairs.clear()
    revised = zip(
        revision.T_start_end[::-1],
        revision.match_covariance[::-1],
        revision.shared_jacobian[::-1],
        strict=True,
    )
    for k, (T_start_end, covariance, jacobian) in zip(reversed(range(len(pairs))), revised, strict=False):
        pose, imu = pairs[k]
        pose = replace(
            pose,
            T_start_end=T_start_end,
            match_covariance=covariance,
            shared_jacobian=jacobian,
            shared_information=newest.shared_information,
            shared_gradient=newest.shared_gradient,
        )
        pairs[k] = pose, imu


def timeline(pairs: Sequence[Pair]) -> tuple[Array, Array, Array]:
    """The keyframes' times in seconds from the first, the samples' times, and the corrected samples."""
    origin_ns = pairs[0][0].interval.start_ns
    keyframes = np.array([0, *(pose.interval.end_ns - origin_ns for pose, _ in pairs)]) / NS_PER_S
    times = np.concatenate(
        [start + imu.signal.times for start, (_, imu) in zip(keyframes, pairs, strict=False)]
    )
    times, first = np.unique(times.round(7), return_index=True)
    return keyframes, times, np.concatenate([imu.signal.corrected for _, imu in pairs])[first]
