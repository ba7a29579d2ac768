"""Errors of the stereo calibration. Every match shares them, so no number of matches hides them.

The sigmas are those of a careful target calibration that has since been mounted and warmed up.
"""

import numpy as np

from maci2_ros.geometry.relative_pose import SHARED_ERRORS
from maci2_ros.numerics import Array, kernel

_BASELINE = 0.007  # Relative.
_VERGENCE = 6e-4  # Radians between the cameras: the same disparity error everywhere.
_ROLL = 6e-4  # Radians between the cameras: a disparity error that grows downwards.
_FOCAL_MISMATCH = 1e-3  # Relative: a disparity error that grows to the right.
_FOCAL = 0.003  # Relative, both cameras.
_DISTORTION = 0.005  # Of the cubic term, both cameras.
_DECENTRING = 0.003  # Radians: the principal point, both cameras.


@kernel
def point_errors(points: Array, baseline: float) -> Array:
    """(N, 3, SHARED_ERRORS): how one sigma of each error moves each point's u, v and r."""
    errors = np.zeros((len(points), 3, SHARED_ERRORS))
    for i in range(len(points)):
        u, v, r = points[i, 0], points[i, 1], points[i, 2]
        square = u * u + v * v
        errors[i, 2, 0] = _BASELINE * r
        errors[i, 2, 1] = _VERGENCE / baseline
        errors[i, 2, 2] = _ROLL * v / baseline
        errors[i, 2, 3] = _FOCAL_MISMATCH * u / baseline
        for k, stretch, parallax in ((4, _FOCAL, _FOCAL), (5, _DISTORTION * square, _DISTORTION * (square + 2 * u * u))):
            errors[i, 0, k], errors[i, 1, k], errors[i, 2, k] = stretch * u, stretch * v, parallax * r
        for k in range(2):  # A shift of x/z or y/z, which the chart compresses off the axis.
            errors[i, k, 6 + k] = _DECENTRING / (1 + square / 2)
    return errors
