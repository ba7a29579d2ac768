"""Bundle adjustment of a chain of relative poses and one inverse range for each point.

A match is made from where the last one ended, so each interval's errors are its own. The ranges are
marginalized, not just fitted: without parallax they would fit the noise, and make up a translation for it.
A range follows the earlier poses, but the Jacobians leave that out: an error of theirs hardly moves it.
An inverse range may be negative: what overtakes the camera moves as a point beyond infinity would.
`T` is `T_end_start`, and its error is as in `two_frame`.
"""

from typing import Annotated, NamedTuple

import numpy as np

from maci2_ros.base.numerics import (
    Array,
    Matrices,
    Matrix,
    Vector,
    Vector3,
    blend,
    cross,
    dot,
    rotate,
    translation,
)
from maci2_ros.compiled.arguments import InPlace, Layout
from maci2_ros.compiled.kernels import exported, kernel
from maci2_ros.frontend.covariance.shared_errors import LENS_ERRORS
from maci2_ros.frontend.stereo.points import ray_derivatives
from maci2_ros.geometry.camera import chart_to_ray
from maci2_ros.geometry.rotations import exp

MATCH = np.dtype(
    [
        ("interval", np.int64),
        ("point", np.int64),
        ("start", float, 2),  # In the chart of `geometry.camera`.
        ("end", float, 2),
        ("whitener", float, (2, 2)),
        ("start_errors", float, (2, LENS_ERRORS)),
        ("end_errors", float, (2, LENS_ERRORS)),
        # What the last pass left:
        ("predicted", float, 2),
        ("growth", float),  # The inverse range at the end, over the point's own.
        ("chi2", float),
        ("information", float),  # On the point's inverse range.
        ("gradient", float),
    ]
)
POINT = np.dtype(
    [
        ("inverse_range", float),  # At the start of its first interval.
        ("variance", float),
        ("typical", float),  # The scene's, when it was first seen.
        ("past_information", float),  # Of intervals that have left.
        ("past_mean", float),
        ("seen", float),  # The matches' information.
        ("prior", float),  # The scene's.
    ]
)
MatchRecords = Annotated[Array, Layout(MATCH, 1)]
PointRecords = Annotated[Array, Layout(POINT, 1)]
CAUCHY_CHI2 = 5.0
_PRIOR_FREEDOM = 4.0  # A few points of a scene are far nearer than the rest.


class Normal(NamedTuple):
    """The normal equations, about the present estimate."""

    own: Array
    """(intervals, 6, 6): each pose's information, were the ranges known."""
    gradient: Array
    """(intervals, 6), with the ranges at their best."""
    coupling: Array
    """(points, 6 * intervals)."""


@exported
def place(matches: MatchRecords, points: PointRecords, poses: Matrices, spread: float, noise: float) -> float:
    """Move each range to its best under these poses. Returns the cost, in chi², with the ranges marginalized.

    `spread` is the ranges' relative sigma, and `noise` scales the matches' variance.
    """
    scale, cost = 1 / np.sqrt(noise), 0.0
    for attempt in range(3):
        growth, gradients = np.ones(len(points)), np.zeros(len(points))
        for p in range(len(points)):
            points[p]["seen"] = 0.0
        for m in range(len(matches)):
            match = matches[m]
            p, T = match["point"], poses[match["interval"]]
            point = points[p]
            moved, x, y, x_by_moved, y_by_moved = _seen(match, T, point["inverse_range"] * growth[p], scale)
            by_x, by_y = (
                growth[p] * dot(x_by_moved, translation(T)),
                growth[p] * dot(y_by_moved, translation(T)),
            )
            growth[p] /= np.sqrt(dot(moved, moved))
            along, strength = x * by_x + y * by_y, by_x**2 + by_y**2
            free = 0.0 if attempt else (spread * point["typical"]) ** 2  # At first the range may be far off.
            chi2 = x * x + y * y - free * along**2 / (1 + free * strength)
            weight = 1 / (1 + chi2 / CAUCHY_CHI2)
            match["growth"], match["chi2"] = growth[p], chi2
            match["information"], match["gradient"] = weight * strength, weight * along
            point["seen"] += weight * strength
            gradients[p] += weight * along
            if attempt == 2:
                cost -= CAUCHY_CHI2 * np.log(weight)
        for p in range(len(points)):
            point = points[p]
            offset, usual = point["inverse_range"] - point["typical"], (spread * point["typical"]) ** 2
            past = point["inverse_range"] - point["past_mean"]
            point["prior"] = (_PRIOR_FREEDOM + 1) / (_PRIOR_FREEDOM * usual + offset**2)
            point["variance"] = 1 / (point["seen"] + point["prior"] + point["past_information"])
            if attempt == 2:
                cost += (_PRIOR_FREEDOM + 1) * np.log(1 + offset**2 / usual / _PRIOR_FREEDOM)
                cost += point["past_information"] * past**2
                cost += np.log(1 + usual * (point["seen"] + point["past_information"]))
            else:
                gradient = gradients[p] + point["prior"] * offset + point["past_information"] * past
                point["inverse_range"] -= point["variance"] * gradient
    return cost


@exported
def linearize(
    matches: MatchRecords, points: PointRecords, poses: Matrices, noise: float
) -> tuple[Array, Array, Array]:
    """A `Normal`'s fields, for points that have been placed."""
    count, size = len(points), len(poses)
    own, gradient, coupling = np.zeros((size, 6, 6)), np.zeros((size, 6)), np.zeros((count, 6 * size))
    rows, scale, growth = np.empty((2, 11)), 1 / np.sqrt(noise), np.ones(count)
    for m in range(len(matches)):
        match = matches[m]
        k, p = match["interval"], match["point"]
        growth[p] *= _rows(match, poses[k], points[p]["inverse_range"], growth[p], scale, rows)
        x, y, by_x, by_y = rows[0, 7], rows[1, 7], rows[0, 6], rows[1, 6]
        weight, variance = 1 / (1 + match["chi2"] / CAUCHY_CHI2), points[p]["variance"]
        for i in range(6):
            a, b = weight * rows[0, i], weight * rows[1, i]
            gradient[k, i] += a * x + b * y
            coupling[p, 6 * k + i] = a * by_x + b * by_y
            for j in range(6):
                own[k, i, j] += a * rows[0, j] + b * rows[1, j]
        for i in range(3):  # What the range's uncertainty costs, which grows with the translation.
            a, b = weight * variance * rows[0, 8 + i], weight * variance * rows[1, 8 + i]
            gradient[k, i] += a * by_x + b * by_y
            for j in range(3):
                own[k, i, j] += a * rows[0, 8 + j] + b * rows[1, 8 + j]
    return own, gradient, coupling


@exported
def lens_products(
    matches: MatchRecords, points: PointRecords, poses: Matrices, noise: float
) -> tuple[Array, Array, Array]:
    """The Jacobian by the lens's errors, times those by the poses, by the ranges, and by itself.

    The last has one more row, for the residual.
    """
    by_poses, by_ranges = np.zeros((6 * len(poses), LENS_ERRORS)), np.zeros((len(points), LENS_ERRORS))
    own, by_lens = np.zeros((LENS_ERRORS + 1, LENS_ERRORS)), np.empty(LENS_ERRORS)
    rows, scale, growth = np.empty((2, 11)), 1 / np.sqrt(noise), np.ones(len(points))
    for m in range(len(matches)):
        match = matches[m]
        k, p = match["interval"], match["point"]
        before, T = growth[p], poses[k]
        growth[p] *= _rows(match, T, points[p]["inverse_range"], before, scale, rows)
        weight, (by_u, by_v) = (
            1 / (1 + match["chi2"] / CAUCHY_CHI2),
            ray_derivatives(match["start"][0], match["start"][1]),
        )
        start, end, whitener = match["start_errors"], match["end_errors"], match["whitener"]
        for i in range(2):
            by_moved = rows[i, 8] / before, rows[i, 9] / before, rows[i, 10] / before
            across, down = dot(by_moved, rotate(T, by_u)), dot(by_moved, rotate(T, by_v))
            for e in range(LENS_ERRORS):
                by_end = scale * (whitener[i, 0] * end[0, e] + whitener[i, 1] * end[1, e])
                by_lens[e] = by_end - across * start[0, e] - down * start[1, e]
            for e in range(LENS_ERRORS):
                weighted = weight * by_lens[e]
                by_ranges[p, e] += weighted * rows[i, 6]
                own[LENS_ERRORS, e] += weighted * rows[i, 7]
                for j in range(6):
                    by_poses[6 * k + j, e] += weighted * rows[i, j]
                for j in range(LENS_ERRORS):
                    own[j, e] += weighted * by_lens[j]
    return by_poses, by_ranges, own


@kernel
def _seen(
    match: np.void, T: Array, inverse_range: float, scale: float
) -> tuple[Vector3, float, float, Vector3, Vector3]:
    """The point at the end, over its range at the start; both residuals in sigmas; their Jacobians by it."""
    ray = chart_to_ray(match["start"][0], match["start"][1])
    moved = blend(1.0, rotate(T, ray), inverse_range, translation(T))
    length = np.sqrt(dot(moved, moved))
    rim = moved[0], moved[1], moved[2] + length
    stretch = 2.0 / rim[2]
    u, v, shrink = stretch * moved[0], stretch * moved[1], -0.5 * stretch / length
    match["predicted"][0], match["predicted"][1] = u, v
    by_u, by_v = (
        blend(stretch, (1.0, 0.0, 0.0), shrink * u, rim),
        blend(stretch, (0.0, 1.0, 0.0), shrink * v, rim),
    )
    u, v, whitener = scale * (u - match["end"][0]), scale * (v - match["end"][1]), match["whitener"]
    a, b, c, d = whitener[0, 0], whitener[0, 1], whitener[1, 0], whitener[1, 1]
    by_x, by_y = blend(scale * a, by_u, scale * b, by_v), blend(scale * c, by_u, scale * d, by_v)
    return moved, a * u + b * v, c * u + d * v, by_x, by_y


@kernel
def _rows(match: np.void, T: Array, inverse_range: float, growth: float, scale: float, rows: Array) -> float:
    """Fills, in sigmas: the Jacobian by the pose (6) and the range, the residual, and that by both (3).

    Returns how much nearer the point is at the end.
    """
    r = inverse_range * growth
    moved, rows[0, 7], rows[1, 7], by_x, by_y = _seen(match, T, r, scale)
    for i in range(2):
        by_moved = by_y if i else by_x
        turn = cross(moved, by_moved)
        for j in range(3):
            rows[i, j], rows[i, 3 + j], rows[i, 8 + j] = r * by_moved[j], turn[j], growth * by_moved[j]
        rows[i, 6] = growth * dot(by_moved, translation(T))
    return 1.0 / np.sqrt(dot(moved, moved))


@exported
def reduced(own: Matrices, coupling: Matrix, variances: Vector) -> Array:
    """The poses' information, with the ranges eliminated."""
    scaled = coupling * np.sqrt(variances).reshape(-1, 1)
    information = -(scaled.T @ scaled)
    for k in range(len(own)):
        for i in range(6):
            information[6 * k + i, 6 * k + i] += 1.0  # It damps what no point shows.
            for j in range(6):
                information[6 * k + i, 6 * k + j] += own[k, i, j]
    return information


@exported
def move(poses: InPlace[Matrices], steps: Matrix) -> None:
    for k in range(len(poses)):
        turn, T = exp(steps[k, 3:]), poses[k]
        for j in range(4):
            T[0, j], T[1, j], T[2, j] = rotate(turn, (T[0, j], T[1, j], T[2, j]))
        for j in range(3):
            T[j, 3] += steps[k, j]
