"""Sums and differences of relative poses, with their errors. Their matches' errors count as independent."""

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.geometry.relative_pose import Interval, RelativePose
from maci2_ros.geometry.rotations import hat, invert


def joined(first: RelativePose, second: RelativePose) -> RelativePose:
    """The motion over both. The second starts where the first ends."""
    return _combined(first.interval.start_ns, first.T_start_end @ second.T_start_end, first, second, 1.0)


def remainder(part: RelativePose, whole: RelativePose) -> RelativePose:
    """The motion from the end of `part` to that of `whole`. Both start at the same keyframe."""
    return _combined(part.interval.end_ns, invert(part.T_start_end) @ whole.T_start_end, part, whole, -1.0)


def _combined(
    start_ns: int, T: Array, earlier: RelativePose, later: RelativePose, sign: float
) -> RelativePose:
    carry = _carry(later.T_start_end if sign > 0 else T)
    return RelativePose(
        Interval(later.interval.track_id, start_ns, later.interval.end_ns),
        T,
        later.match_covariance + carry @ earlier.match_covariance @ carry.T,
        later.shared_jacobian + sign * carry @ earlier.shared_jacobian,
        inliers=later.inliers,
    )


def _carry(T_start_end: Array) -> Array:
    """6x6: takes an error in the start frame to the end frame."""
    R_end_start, adjoint = T_start_end[:3, :3].T, np.zeros((6, 6))
    adjoint[:3, :3] = adjoint[3:, 3:] = R_end_start
    adjoint[:3, 3:] = -R_end_start @ hat(T_start_end[:3, 3])
    return adjoint
