"""The linear algebra of a chain: its keyframes are eliminated from the oldest on.

A quadratic is one symmetric matrix: the information, bordered by the gradient and the cost.
"""

import numpy as np

from maci2_ros.base.numerics import Array, Matrices, Matrix, Vector, fill_whitener, put, put_vector
from maci2_ros.compiled.kernels import exported, kernel
from maci2_ros.estimator.smoother.layout import KEYFRAME, NEWEST, RIG


@kernel
def _eliminate(block: Array, regression: Array, conditional: Array, left: Array) -> float:
    """Take the first unknowns out of a quadratic, and return half their information's log determinant.

    Fills zeros with their regression on the rest, their covariance given it, and the quadratic that is left.
    """
    size, rest = regression.shape
    own, whitener, coupling = np.zeros((size, size)), np.zeros((size, size)), np.zeros((size, rest))
    put(own, 0, 0, block[:size, :size], 1.0)
    put(coupling, 0, 0, block[:size, size:], -1.0)
    fill_whitener(whitener, own)
    coupling = whitener @ coupling
    put(regression, 0, 0, whitener.T @ coupling, 1.0)
    put(conditional, 0, 0, whitener.T @ whitener, 1.0)
    explained = coupling.T @ coupling
    for i in range(rest):
        for j in range(rest):
            left[i, j] = block[size + i, size + j] - explained[i, j]
    log_determinant = 0.0
    for i in range(size):
        log_determinant -= np.log(whitener[i, i])
    return log_determinant


@exported
def eliminate(
    rows: Matrices, past: Matrix, on_rig: Matrix
) -> tuple[Array, float, float, Array, Array, Array, Array]:
    """Solve the links' whitened `rows`, with quadratics on the oldest keyframe and on the newest.

    Returns the step, the cost after it, half the information's log determinant, the covariance of the newest
    keyframe and the rig, and per link what `_eliminate` fills.
    """
    count, left, log_determinant = len(rows), past, 0.0
    regressions, conditionals = np.zeros((count, KEYFRAME, NEWEST + 1)), np.zeros((count, KEYFRAME, KEYFRAME))
    marginals = np.empty((count, NEWEST + 1, NEWEST + 1))
    for k in range(count):
        block = rows[k].T @ rows[k]  # It has the end keyframe between the start and the rig.
        put(block, 0, 0, left[:KEYFRAME, :KEYFRAME], 1.0)
        put(block, 0, 2 * KEYFRAME, left[:KEYFRAME, KEYFRAME:], 1.0)
        put(block, 2 * KEYFRAME, 2 * KEYFRAME, left[KEYFRAME:, KEYFRAME:], 1.0)
        left = marginals[k]
        log_determinant += _eliminate(block, regressions[k], conditionals[k], left)
    last, covariance, cost = np.zeros((NEWEST, 1)), np.zeros((NEWEST, NEWEST)), np.zeros((1, 1))
    block = on_rig.copy()
    put(block, 0, 0, left, 1.0)
    log_determinant += _eliminate(block, last, covariance, cost)

    step, later = np.empty(count * KEYFRAME + NEWEST), np.ones(NEWEST + 1)
    for i in range(NEWEST):
        step[count * KEYFRAME + i] = later[i] = last[i, 0]
    for k in range(count - 1, -1, -1):
        own = regressions[k] @ later
        put_vector(later, 0, own)
        put_vector(step, k * KEYFRAME, own)
    return step, cost[0, 0], log_determinant, covariance, regressions, conditionals, marginals


@exported
def residuals(
    rows: Matrices, step: Vector, covariance: Matrix, regressions: Matrices, conditionals: Matrices
) -> tuple[Array, Array]:
    """Each link's residuals after the step, and its block of the hat matrix.

    Each keyframe's covariance follows from the next one's (Takahashi's recursion).
    """
    count, height, width = rows.shape
    after, hats = np.empty((count, height)), np.zeros((count, height, height))
    later, moved = covariance.copy(), np.ones(width)
    put_vector(moved, 2 * KEYFRAME, step[len(step) - RIG :])
    for k in range(count - 1, -1, -1):
        own, regression = np.zeros((height, KEYFRAME)), np.zeros((KEYFRAME, NEWEST))
        put(own, 0, 0, rows[k, :, :KEYFRAME], 1.0)
        put(regression, 0, 0, regressions[k, :, :NEWEST], 1.0)
        through_later = own @ regression
        put(through_later, 0, 0, rows[k, :, KEYFRAME:-1], 1.0)
        put(hats[k], 0, 0, through_later @ later @ through_later.T, 1.0)
        put(hats[k], 0, 0, own @ conditionals[k] @ own.T, 1.0)
        put_vector(moved, 0, step[k * KEYFRAME : (k + 2) * KEYFRAME])
        put_vector(after[k], 0, rows[k] @ moved)
        crossed = regression @ later
        itself = crossed @ regression.T
        for i in range(KEYFRAME):
            for j in range(NEWEST):
                later[i, j] = later[j, i] = (
                    itself[i, j] + conditionals[k, i, j] if j < KEYFRAME else crossed[i, j]
                )
    return after, hats
