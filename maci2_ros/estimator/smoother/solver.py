"""Damped Gauss-Newton over a chain of keyframes.

What each elimination leaves is the prior that stands for all before it, so marginalizing is free.
"""

from typing import NamedTuple

import numpy as np

from maci2_ros.base.numerics import Array, Matrix, Vector, put
from maci2_ros.compiled.kernels import exported, kernel
from maci2_ros.estimator.smoother import elimination, factors, signals
from maci2_ros.estimator.smoother.excitation import excite
from maci2_ros.estimator.smoother.layout import (
    ACCEL_BIAS,
    GYRO_BIAS,
    KEYFRAME,
    NEWEST,
    RIG,
    ROTATION,
    SCALE,
    VELOCITY,
    difference,
    retract,
    rotation,
)
from maci2_ros.geometry.relative_pose import BASELINE_SIGMA
from maci2_ros.geometry.rotations import exp, hat

GYRO, ACCEL, VISION, GYRO_WALK, ACCEL_WALK, SOURCES = range(6)
SENSORS = VISION + 1
_SOURCE_OF_ROW = np.repeat([ACCEL, GYRO, ACCEL, GYRO_WALK, ACCEL_WALK, VISION, VISION], 3)
_BY_SOURCE = np.eye(SOURCES)[_SOURCE_OF_ROW]

_HUBER_CHI2 = 20.0  # A sound pose's six residuals pass it three times in a thousand.
_MAX_ITERATIONS = 12
_MOST_SHRINKING = -0.75
_ABSURD_STEP = 1e4  # In any unknown's unit: the solve has broken down.
_NEGLIGIBLE_GAIN = 0.5  # In chi²: a step this small leaves the next one far below the noise.


class Prior(NamedTuple):
    """A quadratic cost in the difference from `origin`, which is a keyframe and the rig."""

    origin: Array
    quadratic: Array
    gravity: float = 0.0
    """Not zero where it sums up intervals that were linearized at `origin`."""
    mono: bool = False
    """Whether the scale may move far. The data is then Gaussian in it, and not in its logarithm."""

    def about(self, point: Array) -> Array:
        """The quadratic in the difference from another point."""
        return _about(self.quadratic, self.origin, point, self.gravity, self.mono)


@exported
def _about(quadratic: Matrix, origin: Vector, point: Vector, gravity: float, mono: bool) -> Array:
    change = np.eye(NEWEST + 1)
    put(change, 0, NEWEST, difference(point, origin).reshape(-1, 1), 1.0)
    if gravity:
        _follow_valleys(change, origin, gravity)
    if mono:
        change[SCALE, SCALE] = np.exp(BASELINE_SIGMA * change[SCALE, -1])
        change[SCALE, -1] = (change[SCALE, SCALE] - 1) / BASELINE_SIGMA
    return change.T @ (change.T @ quadratic.T).T  # The left factor's zeros are skipped.


@kernel
def _follow_valleys(change: Array, origin: Array, gravity: float) -> None:
    """Bend a change of variables, so that what the data could not show stays unseen away from `origin`.

    A tilt can be traded for a bias, and the mounting for the velocity. A quadratic has those valleys
    straight, and their true curves would pass for information.
    """
    tilt, mounting = change[ROTATION:VELOCITY, -1].copy(), change[KEYFRAME + ROTATION :, -1][:3].copy()
    to_body, identity = rotation(origin).T.copy(), np.eye(3)
    up, velocity = np.array([0.0, 0.0, gravity]), origin[VELOCITY:GYRO_BIAS].copy()
    turned, swung = exp(-tilt) - identity, exp(mounting) - identity
    force, speed = to_body @ ((turned + hat(tilt)) @ up), (hat(mounting) - swung) @ velocity
    for row in (ACCEL_BIAS, NEWEST - 3):  # The keyframe's bias, and the one at turn-on.
        put(change, row, ROTATION, to_body @ turned @ hat(up), 1.0)
        put(change, row, NEWEST, force.reshape(3, 1), 1.0)
    put(change, VELOCITY, KEYFRAME + ROTATION, hat(swung @ velocity), 1.0)
    put(change, VELOCITY, NEWEST, speed.reshape(3, 1), 1.0)


class Solution(NamedTuple):
    unknowns: Array
    converged: bool
    log_evidence: float
    """Of the links, by Laplace's approximation, but for the rig prior's own normalization."""
    covariance: Array
    """Of the newest keyframe and the rig."""
    squares: Array
    """(links, SOURCES): the whitened residuals' chi²."""
    redundancy: Array
    """(links, SOURCES): what that is expected to be."""
    residuals: Array
    """(links, 6): the poses', whitened."""
    leverages: Array
    """(links, 6, 6): each pose's share in its own estimate."""
    linearized_at: Array
    marginals: Array
    """For each link, the quadratic that it and all before leave on its end keyframe and the rig."""

    def marginal(self, link: int, gravity: float, mono: bool) -> Prior:
        end = self.linearized_at[(link + 1) * KEYFRAME : (link + 2) * KEYFRAME]
        return Prior(np.concatenate([end, self.linearized_at[-RIG:]]), self.marginals[link], gravity, mono)


def solve(
    unknowns: Array, links: Array, samples: Array, past: Prior, rig: Prior, scales: Array, gravity: float
) -> Solution:
    """Minimize from `unknowns`. `past` bears on the oldest keyframe and the rig, and `rig` on the rig alone.

    `scales` multiply each source's variance. All poses but the newest have a Huber loss.
    """
    weights, step = scales[_SOURCE_OF_ROW] ** -0.5, np.zeros(0)
    before, gain, cost_before, rises, retreated = unknowns, np.inf, np.inf, 0, False
    for iteration in range(_MAX_ITERATIONS):
        exposures = signals.exposures(unknowns, links, samples)
        # Near the answer it is held, or a direction on the edge would come and go.
        if gain > _HUBER_CHI2 and not retreated and iteration < _MAX_ITERATIONS // 2:
            unit = factors.baseline_scale(unknowns[-RIG:]) if past.mono else 0.0
            excite(unknowns, links, exposures, scales, gravity, unit)
        rows, whitening = factors.whitened(unknowns, links, exposures, weights, gravity)
        excess = _huber(rows[:-1, KEYFRAME:])
        on_oldest = past.about(np.concatenate([unknowns[:KEYFRAME], unknowns[-RIG:]]))
        on_rig, misfit = rig.about(unknowns[-NEWEST:]), np.square(rows[:, :, -1]).sum()
        cost = misfit + excess + on_oldest[-1, -1] + on_rig[-1, -1]
        # A full step leaves a curved valley, and the next comes back. Only a second rise is divergence.
        rises = 0 if cost < cost_before + misfit / 4 + 1.0 else rises + 1
        if retreated := rises == 2 and iteration < _MAX_ITERATIONS - 1:
            step /= 4
            unknowns = retract(before, step)
            continue
        step, least, volume, covariance, *conditionals, marginals = elimination.eliminate(
            rows, on_oldest, on_rig
        )
        if not np.abs(step).max() < _ABSURD_STEP:
            before, gain, least = unknowns, np.inf, np.nan
            break
        before, cost_before, unknowns = unknowns, cost, retract(unknowns, step)
        if past.mono:  # The motion is linear in the scale, so this step is that of a linear solve.
            change = max(BASELINE_SIGMA * step[SCALE - NEWEST], _MOST_SHRINKING)
            unknowns[SCALE - NEWEST] = before[SCALE - NEWEST] + np.log1p(change) / BASELINE_SIGMA
        if not (gain := cost - excess - least) > _NEGLIGIBLE_GAIN:
            break
    residuals, hats = elimination.residuals(rows, step, covariance, *conditionals)
    redundancy = np.maximum(1 - hats.diagonal(axis1=1, axis2=2), 0.0) @ _BY_SOURCE
    redundancy[:, VISION] *= links["seen"]
    return Solution(
        unknowns,
        bool(gain <= _HUBER_CHI2),
        whitening - volume - (least + excess) / 2,
        covariance,
        np.square(residuals) @ _BY_SOURCE,
        redundancy,
        residuals[:, KEYFRAME:],
        hats[:, KEYFRAME:, KEYFRAME:],
        before,
        marginals,
    )


def _huber(rows: Array) -> float:
    """Weigh down the poses that fit badly, in place. Returns what their loss has beyond their squares."""
    chi2 = np.square(rows[:, :, -1]).sum(axis=1)
    if not (chi2 > _HUBER_CHI2).any():
        return 0.0
    shares = np.sqrt(_HUBER_CHI2 / np.maximum(chi2, _HUBER_CHI2))
    rows *= np.sqrt(shares)[:, None, None]
    return float(chi2 @ (shares * (1 - shares)))
