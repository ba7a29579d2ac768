"""Gauss-Newton over a chain of keyframes, its marginal covariance, and marginalization."""

from typing import NamedTuple

import numpy as np

from maci2_ros.base.numerics import Array, cholesky, cholesky_solve, kernel
from maci2_ros.estimator import factors
from maci2_ros.estimator.factors import COLUMNS
from maci2_ros.estimator.layout import KEYFRAME, RIG, difference, retract

_HUBER_CHI2 = 20.0
_MAX_ITERATIONS = 12
_NEGLIGIBLE_GAIN = 0.5  # In chi²: a step this small leaves the next one far below the noise.


class Prior(NamedTuple):
    """All that is known of the oldest keyframe and the rig from outside the window.

    With d the difference from `origin`, it costs `d @ information @ d + 2 * gradient @ d`.
    """

    origin: Array
    information: Array
    gradient: Array


class Solution(NamedTuple):
    unknowns: Array
    cost: float
    """In chi²; NaN if the solve broke down."""
    covariance: Array
    """Of the newest keyframe and the rig."""


def solve(unknowns: Array, links: Array, prior: Prior, gravity: float) -> Solution:
    """Minimize from `unknowns`, with a Huber loss on the visual residuals."""
    return Solution(*_solve(unknowns, links, *prior, gravity))


def marginalize_oldest(unknowns: Array, links: Array, prior: Prior, gravity: float) -> tuple[Prior, float]:
    """The prior that stands for the oldest keyframe and its link, and the cost that it sheds."""
    involved = np.concatenate([unknowns[: 2 * KEYFRAME], unknowns[-RIG:]])
    information, gradient, cost = _linearize(involved, links[:1], *prior, gravity)
    information += np.tril(information, -1).T
    old, kept = slice(KEYFRAME), slice(KEYFRAME, None)
    gain = np.linalg.solve(information[old, old], information[old, kept]).T
    reduced = information[kept, kept] - gain @ information[old, kept]
    return Prior(involved[kept], (reduced + reduced.T) / 2, gradient[kept] - gain @ gradient[old]), cost


@kernel
def _linearize(
    unknowns: Array,
    links: Array,
    origin: Array,
    prior_information: Array,
    prior_gradient: Array,
    gravity: float,
) -> tuple[Array, Array, float]:
    """The lower triangle of the information matrix, half the cost's gradient, and the cost."""
    size = len(unknowns)
    information, gradient, rig = np.zeros((size, size)), np.zeros(size), unknowns[size - RIG :]
    offset = difference(np.concatenate((unknowns[:KEYFRAME], rig)), origin)
    pull = prior_information @ offset + prior_gradient
    cost = offset @ (pull + prior_gradient)
    _scatter(prior_information, pull, 0, information, gradient)
    for k in range(len(links)):
        first, link = k * KEYFRAME, links[k]
        start, end = unknowns[first : first + KEYFRAME], unknowns[first + KEYFRAME : first + 2 * KEYFRAME]
        felt = link["inertial_whitener"] @ factors.inertial(start, end, link, gravity)
        seen = link["visual_whitener"] @ factors.visual(start, end, rig, link)
        products, visual_products = felt.T @ felt, seen.T @ seen
        chi2 = visual_products[COLUMNS, COLUMNS]
        weight = 1.0 if chi2 <= _HUBER_CHI2 else np.sqrt(_HUBER_CHI2 / chi2)
        cost += products[COLUMNS, COLUMNS] + chi2 * weight * (2.0 - weight)
        for i in range(COLUMNS + 1):
            for j in range(COLUMNS + 1):
                products[i, j] += weight * visual_products[i, j]
        _scatter(products, products[COLUMNS, :COLUMNS], first, information, gradient)
    return information, gradient, cost


@kernel
def _scatter(block: Array, pull: Array, first: int, information: Array, gradient: Array) -> None:
    """Add terms that concern the keyframes from `first` on, and the rig."""
    own, to_rig = len(pull) - RIG, len(gradient) - len(pull)
    for i in range(len(pull)):
        row = i + (first if i < own else to_rig)
        gradient[row] += pull[i]
        for j in range(i + 1):
            information[row, j + (first if j < own else to_rig)] += block[i, j]


@kernel
def _solve(
    unknowns: Array,
    links: Array,
    origin: Array,
    prior_information: Array,
    prior_gradient: Array,
    gravity: float,
) -> tuple[Array, float, Array]:
    for _ in range(_MAX_ITERATIONS):
        factor, gradient, cost = _linearize(
            unknowns, links, origin, prior_information, prior_gradient, gravity
        )
        step = -gradient
        cholesky(factor)
        cholesky_solve(factor, step)
        gain = -(gradient @ step)
        unknowns, cost = retract(unknowns, step), cost - gain
        if not gain > _NEGLIGIBLE_GAIN:
            break
    # The last unknowns' marginal information has the factor's last block as its own factor.
    corner = factor[-KEYFRAME - RIG :, -KEYFRAME - RIG :].copy()
    covariance = np.eye(KEYFRAME + RIG)
    for row in range(KEYFRAME + RIG):
        cholesky_solve(corner, covariance[row])
    return unknowns, cost, covariance
