"""The two-frame solve, linearized at the true motion.

A track is one point's three matches: in stereo at the start, in time, and in stereo at the end.
"""

from dataclasses import dataclass

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.frontend.stereo.points import EPIPOLAR_SIGMA, predict, triangulate
from maci2_ros.geometry.rig import Stereo
from maci2_ros.geometry.rotations import exp, transform

_STEP = 1e-5
_FAR_OFF = 4.0  # Pixels. Such a track is on something that moves, and the solve's consensus leaves it out.


@dataclass(frozen=True, eq=False)
class Tracks:
    """N tracks. Axis 1 is the three matches."""

    matches: Array
    """(N, 3): their rows among the labelled matches."""
    residuals: Array
    """(N, 3, 2): what the true motion and the best range predict, less what was measured, in pixels."""
    jacobians: Array
    """(N, 3, 2, 7): of the prediction, by the inverse range, the position and the rotation."""
    allowances: Array
    """(N, 3, 2, 2): what the solve adds to each match's covariance."""


def linearize(
    stereo: Stereo,
    T_end_start: Array,
    origins: Array,
    matches: Array,
    pixels: Array,
    covariance: Array,
    slides: Array,
) -> Tracks:
    """(N, 2) `origins` have their matches at (N, 3, 2) `pixels`. `slides` is covariance along an edge."""

    def stacked(in_stereo: Array, in_time: Array, in_both: Array) -> Array:
        # The last match is made from where the second was found, and so shares its error.
        return np.stack([in_stereo, in_time, in_both - in_time], axis=1)

    def predicted(inverse_range: Array, step: Array) -> Array:
        T = transform(exp(step[4:]), step[1:4]) @ T_end_start
        views = (stereo.right, stereo.T_right_left), (stereo.left, T), (stereo.right, stereo.T_right_left @ T)
        return stacked(
            *(predict(stereo.left, to, T_to, origins, inverse_range + step[0]).pixels for to, T_to in views)
        )

    spread, measured, steps = covariance + slides, stacked(*pixels.swapaxes(0, 1)), _STEP * np.eye(7)
    start, end = (
        triangulate(stereo, left, 0 * spread[:, k], pixels[:, k], spread[:, k])
        for k, left in ((0, origins), (2, pixels[:, 1]))
    )
    inverse_range = start.coordinates[:, 2]
    at_start = predicted(inverse_range, 0 * steps[0])
    by_range = (predicted(inverse_range, steps[0]) - at_start) / _STEP
    across = by_range[..., ::-1] * (1, -1) / (np.linalg.norm(by_range, axis=2, keepdims=True) + 1e-9)
    allowances = slides + EPIPOLAR_SIGMA**2 * across[..., None] * across[..., None, :]
    allowances[:, 1] = 0.0
    allowances[~end.has_depth, 2] = 1e4 * np.eye(2)
    measured[~end.has_depth, 2] = at_start[~end.has_depth, 2]
    weighted = np.linalg.solve(covariance + allowances, by_range[..., None])[..., 0]
    inverse_range -= (weighted * (at_start - measured)).sum(axis=(1, 2)) / (weighted * by_range).sum(
        axis=(1, 2)
    )

    best = predicted(inverse_range, 0 * steps[0])
    jacobians = np.stack([(predicted(inverse_range, step) - best) / _STEP for step in steps], axis=-1)
    sound = start.has_depth & (np.abs(best - measured)[:, 1] < _FAR_OFF).all(axis=1)
    sound &= np.isfinite(jacobians).all(axis=(1, 2, 3))
    columns = best - measured, jacobians, allowances
    return Tracks(matches[sound], *(column[sound].astype(np.float32) for column in columns))
