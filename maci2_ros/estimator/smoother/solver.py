"""Damped Gauss-Newton over a chain of keyframes, by eliminating them from the oldest on.

What is left after each elimination is the prior that stands for all before, so marginalizing is free.
A quadratic is one symmetric matrix: the information, bordered by the gradient and the cost.
"""

from typing import NamedTuple

import numpy as np

from maci2_ros.base.numerics import Array, fill_whitener, kernel, put, put_vector
from maci2_ros.estimator.smoother import factors, signals
from maci2_ros.estimator.smoother.excitation import excite
from maci2_ros.estimator.smoother.factors import COLUMNS
from maci2_ros.estimator.smoother.layout import KEYFRAME, NEWEST, RIG, SHARED, difference, retract
from maci2_ros.geometry.relative_pose import SHARED_ERRORS

GYRO, ACCEL, VISION, GYRO_WALK, ACCEL_WALK, SOURCES = range(6)
SOURCE_OF_ROW = np.repeat([ACCEL, GYRO, ACCEL, GYRO_WALK, ACCEL_WALK, VISION, VISION], 3)
"""Whose noise each of a link's residuals has: the inertial ones, then the visual ones."""
_ROWS = len(SOURCE_OF_ROW)

_HUBER_CHI2 = 20.0  # A sound pose's six residuals pass it three times in a thousand.
_MAX_ITERATIONS = 12
_NEGLIGIBLE_GAIN = 0.5  # In chi²: a step this small leaves the next one far below the noise.


class Prior(NamedTuple):
    """A quadratic cost in the difference from `origin`, which is a keyframe and the rig."""

    origin: Array
    quadratic: Array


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
    residual: Array
    """(6,): the newest pose's, whitened."""
    leverage: Array
    """6x6: the share of that pose in its own estimate."""
    linearized_at: Array
    marginals: Array
    """For each link, the quadratic that it and all before leave on its end keyframe and the rig."""

    def marginal(self, link: int) -> Prior:
        end = self.linearized_at[(link + 1) * KEYFRAME : (link + 2) * KEYFRAME]
        return Prior(np.concatenate([end, self.linearized_at[-RIG:]]), self.marginals[link])


def solve(
    unknowns: Array, links: Array, samples: Array, past: Prior, rig: Prior, scales: Array, gravity: float
) -> Solution:
    """Minimize from `unknowns`. `past` bears on the oldest keyframe and the rig, and `rig` on the rig alone.

    `scales` multiply each source's variance. All poses but the newest have a Huber loss.
    """
    return Solution(*_solve(unknowns, links, samples, *past, *rig, scales, gravity))


@kernel
def _moved(quadratic: Array, newest: Array, origin: Array) -> Array:
    """The quadratic about `newest`."""
    offset, moved = np.append(difference(newest, origin), 1.0), quadratic.copy()
    gradient = quadratic @ offset
    gradient[-1] = gradient @ offset
    for i in range(len(offset)):
        moved[i, -1] = moved[-1, i] = gradient[i]
    return moved


@kernel
def _whitened(
    unknowns: Array, links: Array, samples: Array, scales: Array, gravity: float
) -> tuple[Array, float, float]:
    """Each link's rows, what the Huber loss adds to their squares, and the whiteners' log determinant."""
    rig, exposures = unknowns[len(unknowns) - RIG :], signals.exposures(unknowns, links, samples)
    excite(unknowns, links, exposures, scales, gravity)
    rows, excess, log_determinant = np.zeros((len(links), _ROWS, COLUMNS + 1)), 0.0, 0.0
    for k in range(len(links)):
        first, link, weights = k * KEYFRAME, links[k], scales**-0.5
        start, end = unknowns[first : first + KEYFRAME], unknowns[first + KEYFRAME : first + 2 * KEYFRAME]
        np.dot(
            link["inertial_whitener"], factors.inertial(start, end, rig, link, gravity), rows[k, :KEYFRAME]
        )
        for i in range(KEYFRAME):
            log_determinant += np.log(link["inertial_whitener"][i, i] * weights[SOURCE_OF_ROW[i]])
        if link["seen"]:
            seen = factors.visual(start, end, rig, link, exposures[k : k + 2])
            np.dot(link["visual_whitener"], seen, rows[k, KEYFRAME:])
            chi2 = 0.0
            for i in range(6):
                log_determinant += np.log(link["visual_whitener"][i, i] * weights[VISION])
                chi2 += rows[k, KEYFRAME + i, COLUMNS] ** 2 / scales[VISION]
            if chi2 > _HUBER_CHI2 and k + 1 < len(links):
                share = np.sqrt(_HUBER_CHI2 / chi2)
                weights[VISION] *= np.sqrt(share)
                excess += chi2 * share * (1 - share)
        for i in range(_ROWS):
            weight = weights[SOURCE_OF_ROW[i]]
            for j in range(COLUMNS + 1):
                rows[k, i, j] *= weight
    return rows, excess, log_determinant


@kernel
def _add_matches(block: Array, link: np.void, shared: Array) -> float:
    """Add what the matches say of the shared errors to a link's quadratic. Returns the cost of that."""
    first = 2 * KEYFRAME + SHARED
    gradient = link["shared_information"] @ shared + link["shared_gradient"]
    put(block, first, first, link["shared_information"], 1.0)
    for i in range(SHARED_ERRORS):
        block[first + i, COLUMNS] += gradient[i]
        block[COLUMNS, first + i] += gradient[i]
    cost = shared @ (gradient + link["shared_gradient"])
    block[COLUMNS, COLUMNS] += cost
    return cost


@kernel
def _eliminate(block: Array, size: int) -> tuple[Array, Array, Array, float]:
    """Take the first `size` unknowns out of a quadratic.

    Returns what is left, their regression on the rest, their covariance given the rest, and half their
    information's log determinant.
    """
    whitener, log_determinant = np.zeros((size, size)), 0.0
    fill_whitener(whitener, block[:size, :size].copy())
    coupling = whitener @ block[:size, size:].copy()
    left = -(coupling.T @ coupling)
    put(left, 0, 0, block[size:, size:], 1.0)
    for i in range(size):
        log_determinant -= np.log(whitener[i, i])
    return left, -(whitener.T @ coupling), whitener.T @ whitener, log_determinant


@kernel
def _around_end(block: Array, joint: Array) -> None:
    """Add a quadratic on a link's start keyframe and the rig to the link's own, which has the end between."""
    put(block, 0, 0, joint[:KEYFRAME, :KEYFRAME], 1.0)
    put(block, 0, 2 * KEYFRAME, joint[:KEYFRAME, KEYFRAME:], 1.0)
    put(block, 2 * KEYFRAME, 0, joint[KEYFRAME:, :KEYFRAME], 1.0)
    put(block, 2 * KEYFRAME, 2 * KEYFRAME, joint[KEYFRAME:, KEYFRAME:], 1.0)


@kernel
def _solve(
    unknowns: Array,
    links: Array,
    samples: Array,
    past_origin: Array,
    past_quadratic: Array,
    rig_origin: Array,
    rig_quadratic: Array,
    scales: Array,
    gravity: float,
) -> tuple[Array, bool, float, Array, Array, Array, Array, Array, Array, Array]:
    count, size = len(links), len(unknowns)
    marginals = np.empty((count, NEWEST + 1, NEWEST + 1))
    regressions, conditionals = np.empty((count, KEYFRAME, NEWEST + 1)), np.empty((count, KEYFRAME, KEYFRAME))
    before, step, cost_before = unknowns, np.zeros(size), np.inf
    for iteration in range(_MAX_ITERATIONS):
        rig = unknowns[size - RIG :]
        rows, excess, log_determinant = _whitened(unknowns, links, samples, scales, gravity)
        left = _moved(past_quadratic, np.concatenate((unknowns[:KEYFRAME], rig)), past_origin)
        on_rig = _moved(rig_quadratic, unknowns[size - NEWEST :], rig_origin)
        cost, misfit = left[-1, -1] + on_rig[-1, -1], 0.0
        for k in range(count):
            block = rows[k].T @ rows[k]
            misfit += block[COLUMNS, COLUMNS]
            if links[k]["seen"]:
                cost += _add_matches(block, links[k], rig[SHARED : SHARED + SHARED_ERRORS])
            _around_end(block, left)
            left, regression, conditional, volume = _eliminate(block, KEYFRAME)
            _store(marginals[k], left)
            _store(regressions[k], regression)
            _store(conditionals[k], conditional)
            log_determinant -= volume
        put(left, 0, 0, on_rig, 1.0)
        left, regression, covariance, volume = _eliminate(left, NEWEST)
        cost += misfit + excess
        gain = cost - excess - left[0, 0]
        # The Jacobians follow the motion, so the cost may rise a little on the way to the answer.
        if not cost < cost_before + misfit / 4 + 1.0 and 0 < iteration < _MAX_ITERATIONS - 1:
            step /= 4
            unknowns = retract(before, step)
            continue
        joint = np.append(regression[:, 0], 1.0)
        put_vector(step, size - NEWEST, joint[:NEWEST])
        for k in range(count - 1, -1, -1):
            put_vector(joint, 0, regressions[k] @ joint)
            put_vector(step, k * KEYFRAME, joint[:KEYFRAME])
        before, cost_before, unknowns = unknowns, cost, retract(unknowns, step)
        if not gain > _NEGLIGIBLE_GAIN:
            break
    squares, redundancy, residual, leverage = _residuals(rows, step, covariance, regressions, conditionals)
    for k in range(count):
        if not links[k]["seen"]:
            redundancy[k, VISION] = 0.0
    evidence = log_determinant - volume - (cost - gain) / 2
    converged = gain <= _NEGLIGIBLE_GAIN
    return (
        unknowns,
        converged,
        evidence,
        covariance,
        squares,
        redundancy,
        residual,
        leverage,
        before,
        marginals,
    )


@kernel
def _store(place: Array, matrix: Array) -> None:
    put_vector(place.reshape(-1), 0, matrix.reshape(-1))


@kernel
def _residuals(
    rows: Array, step: Array, covariance: Array, regressions: Array, conditionals: Array
) -> tuple[Array, Array, Array, Array]:
    """As `Solution` has them. Each keyframe's covariance follows from the next one's (Takahashi)."""
    count = len(rows)
    squares, redundancy = np.zeros((count, SOURCES)), np.zeros((count, SOURCES))
    residual, leverage, later = np.zeros(6), np.zeros((6, 6)), covariance.copy()
    for k in range(count - 1, -1, -1):
        own, regression = rows[k][:, :KEYFRAME].copy(), regressions[k][:, :NEWEST].copy()
        through_later = own @ regression + rows[k][:, KEYFRAME:COLUMNS]
        hat = through_later @ later @ through_later.T + own @ conditionals[k] @ own.T
        moved = np.concatenate((step[k * KEYFRAME : (k + 2) * KEYFRAME], step[len(step) - RIG :], np.ones(1)))
        residuals = rows[k] @ moved
        for i in range(_ROWS):
            squares[k, SOURCE_OF_ROW[i]] += residuals[i] ** 2
            redundancy[k, SOURCE_OF_ROW[i]] += max(1.0 - hat[i, i], 0.0)
        if k == count - 1:
            residual, leverage = residuals[KEYFRAME:].copy(), hat[KEYFRAME:, KEYFRAME:].copy()
        crossed = regression @ later
        itself = crossed @ regression.T + conditionals[k]
        for i in range(KEYFRAME):
            for j in range(NEWEST):
                later[i, j] = later[j, i] = itself[i, j] if j < KEYFRAME else crossed[i, j]
    return squares, redundancy, residual, leverage
