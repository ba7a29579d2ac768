"""The rigid motion between two keyframes, from points weighted by their covariances.

`T` is `T_end_start` throughout. Its error is (position, rotation vector), applied on the left.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from maci2_ros.base.numerics import (
    Array,
    IndexRows,
    Indices,
    Matrices,
    Matrix,
    Vector,
    Vector3,
    blend,
    cholesky,
    cholesky_solve,
    cross,
    dot,
    inverse_positive,
    middle,
    rotate,
    translation,
    vector,
)
from maci2_ros.compiled.arguments import InPlace
from maci2_ros.compiled.kernels import exported, kernel
from maci2_ros.frontend.covariance.shared_errors import SharedErrors, fill_point_errors
from maci2_ros.frontend.stereo.points import Points, ray_derivatives
from maci2_ros.geometry.camera import chart_to_ray, ray_to_chart
from maci2_ros.geometry.relative_pose import SHARED_ERRORS, Interval, RelativePose
from maci2_ros.geometry.rotations import exp, invert, transform

INLIER_CHI2 = 16.0
FAR_OFF_CHI2 = 30.0**2
"""Depth edges, lens errors and a rolling shutter make a point of the scene miss by less."""
CAUCHY_CHI2 = 6.0
MEDIAN_CHI2 = 2.37  # With three degrees of freedom.
_FIRST_WIDENING, MAX_WIDENING = 2.0, 9.0
_ROUNDS, _SETTLED_CHI2 = 4, 15.0
_HYPOTHESES, _SAMPLE = 64, 4
# The shared errors are only the smoothest part of what is wrong with a calibration. The rest moves
# the pose anew in each interval.
UNMODELLED_SHARE = 0.2

_Rows = tuple[Vector3, Vector3, Vector3]
_Comparison = tuple[Vector3, _Rows, Vector3, _Rows, _Rows]
"""The residual and its covariance; the moved point; the Jacobians by that and by the start point."""


@dataclass(frozen=True, eq=False)
class Motion:
    """A solved motion. See `RelativePose` for the parts of its error."""

    T_end_start: Array
    covariance: Array
    """6x6."""
    shared_jacobian: Array
    shared_information: Array
    shared_gradient: Array
    chi2: Array
    """(N,): each point's squared residual in its own sigmas."""

    @property
    def inliers(self) -> Array:
        return self.chi2 < INLIER_CHI2

    def pose(self, interval: Interval, added_covariance: Array) -> RelativePose:
        """Without what the matches say of the shared errors."""
        shared, inliers = self.shared_jacobian, int(np.count_nonzero(self.inliers))
        covariance = self.covariance + UNMODELLED_SHARE**2 * shared @ shared.T + added_covariance
        return RelativePose(interval, invert(self.T_end_start), covariance, shared, inliers=inliers)


def dominant_motion(start: Points, end: Points, votes: Array) -> Array:
    """The `T_end_start` that the most `votes` (one per point) agree with. Needs four points."""
    measured = start.coordinates, start.covariance, end.coordinates, end.covariance
    samples = np.searchsorted(np.cumsum(votes), _draws() * votes.sum())
    return _consensus(*measured, votes, samples)


def solve(start: Points, end: Points, T_end_start: Array, shared: SharedErrors) -> Motion:
    """Refine a motion under a robust loss, with the shared errors free to move as well.

    Residuals that are still larger than predicted show errors that the matcher could not see. The
    covariances are then widened to fit them. The result is for shared errors of zero.
    """
    T, everyone = T_end_start.copy(), np.arange(len(start))
    errors, widening = shared.mean, _FIRST_WIDENING
    for remaining in reversed(range(_ROUNDS)):
        before, after = shared.remove(start, errors), shared.remove(end, errors)
        measured = (
            before.coordinates,
            widening * start.covariance,
            after.coordinates,
            widening * end.covariance,
        )
        _refine(*measured, everyone, T, 10, CAUCHY_CHI2, 4 * INLIER_CHI2)
        rows, chi2 = _weighted_rows(*measured, T, shared.scale)
        products = rows.T @ rows
        covariance = inverse_positive(products[:6, :6] + np.eye(6))
        gain = covariance @ products[:6, 6:]
        unexplained = products[6:, 6:] - products[6:, :6] @ gain  # By any pose.
        jacobian, information, gradient = gain[:, :-1], unexplained[:-1, :-1], unexplained[:-1, -1]

        posterior_gradient = gradient + shared.information @ (errors - shared.mean)
        step = -inverse_positive(information + shared.information) @ posterior_gradient
        plausible = widening * chi2[chi2 < 2 * INLIER_CHI2]
        fitting = min(max(middle(plausible) / MEDIAN_CHI2, 1.0), MAX_WIDENING) if len(plausible) else widening
        if not remaining or (-posterior_gradient @ step < _SETTLED_CHI2 and 0.75 < fitting / widening < 1.3):
            break
        errors, widening, T = errors + step, fitting, _perturbed(T, -jacobian @ step)
    return Motion(
        _perturbed(T, jacobian @ errors),
        covariance,
        jacobian,
        information,
        gradient - information @ errors,
        chi2,
    )


def refit(T_end_start: Array, start: Points, end: Points) -> tuple[Array, float]:
    """A nearby motion that fits these points better, and its robust cost in chi²."""
    measured = start.coordinates, 2 * start.covariance, end.coordinates, 2 * end.covariance
    T = T_end_start.copy()
    _refine(*measured, np.arange(len(start)), T, 5, CAUCHY_CHI2, 1e12)
    return T, CAUCHY_CHI2 * float(np.log1p(_chi2(*measured, T) / CAUCHY_CHI2).sum())


def squared_residuals(T_end_start: Array, start: Points, end: Points) -> Array:
    """(N,): each point's squared residual under a motion that is not yet refined."""
    return (
        _chi2(start.coordinates, start.covariance, end.coordinates, end.covariance, T_end_start)
        / _FIRST_WIDENING
    )


def _perturbed(T: Array, step: Array) -> Array:
    return transform(exp(step[3:]), step[:3]) @ T


@cache
def _draws() -> Array:
    """The same for every solve, so that a result depends on nothing but its images."""
    return np.random.default_rng(0).random((_HYPOTHESES, _SAMPLE))


@kernel
def _compare(
    start: Array, start_covariance: Array, end: Array, end_covariance: Array, T: Array
) -> _Comparison:
    """One point's prediction against its measurement. It is all in tuples, which stay in registers."""
    u, v, r = start[0], start[1], start[2]
    moved = blend(1.0, rotate(T, chart_to_ray(u, v)), r, translation(T))
    inverse_norm = 1.0 / np.sqrt(dot(moved, moved))
    ray = blend(inverse_norm, moved, 0.0, moved)
    scale = 2.0 * inverse_norm / (1.0 + ray[2])
    predicted = scale * moved[0], scale * moved[1], r * inverse_norm
    rim = ray[0], ray[1], ray[2] + 1.0
    by_moved = (
        blend(scale, (1.0, 0.0, 0.0), -0.5 * scale * predicted[0], rim),
        blend(scale, (0.0, 1.0, 0.0), -0.5 * scale * predicted[1], rim),
        blend(-r * inverse_norm**2, ray, 0.0, ray),
    )
    by_u, by_v = ray_derivatives(u, v)
    moved_by_start = rotate(T, by_u), rotate(T, by_v), translation(T)
    by_start = (
        _times(moved_by_start, by_moved[0]),
        _times(moved_by_start, by_moved[1]),
        blend(1.0, _times(moved_by_start, by_moved[2]), inverse_norm, (0.0, 0.0, 1.0)),
    )
    covariance = (
        blend(1.0, _times(by_start, rotate(start_covariance, by_start[0])), 1.0, vector(end_covariance[0])),
        blend(1.0, _times(by_start, rotate(start_covariance, by_start[1])), 1.0, vector(end_covariance[1])),
        blend(1.0, _times(by_start, rotate(start_covariance, by_start[2])), 1.0, vector(end_covariance[2])),
    )
    return blend(1.0, predicted, -1.0, vector(end)), covariance, moved, by_moved, by_start


@kernel
def _times(rows: _Rows, a: Vector3) -> Vector3:
    return dot(rows[0], a), dot(rows[1], a), dot(rows[2], a)


@kernel
def _whitener(covariance: _Rows) -> _Rows:
    """The inverse of its Cholesky factor."""
    a = 1.0 / covariance[0][0]
    b, c = covariance[1][0] * a, covariance[2][0] * a
    d = 1.0 / (covariance[1][1] - b * covariance[1][0])
    coupling = covariance[2][1] - b * covariance[2][0]
    e = coupling * d
    f = 1.0 / (covariance[2][2] - c * covariance[2][0] - e * coupling)
    a, d, f = np.sqrt(a), np.sqrt(d), np.sqrt(f)
    return (a, 0.0, 0.0), (-b * d, d, 0.0), ((b * e - c) * f, -e * f, f)


@kernel
def _squared(whitened: Vector3) -> float:
    chi2 = dot(whitened, whitened)
    return chi2 if chi2 < 1e12 else 1e12


@kernel
def _whitened(
    start: Array, start_covariance: Array, end: Array, end_covariance: Array, T: Array, rows: Array
) -> float:
    """Linearize one point, and return its chi².

    `rows` (3x13) gets, in sigmas: the Jacobian by the pose (6), the residual (1), the Jacobian by
    the start point (3) and that by the end point (3).
    """
    residual, covariance, moved, by_moved, by_start = _compare(
        start, start_covariance, end, end_covariance, T
    )
    whitener, r = _whitener(covariance), start[2]
    whitened = _times(whitener, residual)
    for i in range(3):
        a, b, c = whitener[i]
        along = blend(1.0, blend(a, by_moved[0], b, by_moved[1]), c, by_moved[2])
        turn, own = cross(moved, along), blend(1.0, blend(a, by_start[0], b, by_start[1]), c, by_start[2])
        for j in range(3):
            rows[i, j], rows[i, 3 + j] = r * along[j], turn[j]
            rows[i, 7 + j], rows[i, 10 + j] = own[j], -whitener[i][j]
        rows[i, 6] = whitened[i]
    return _squared(whitened)


@kernel
def _move_to_best_fit(r: float, variance: float, rows: Array) -> float:
    """The inverse range that both keyframes agree on. The Jacobian by the position is moved there.

    The measured one's noise is in the residual too. Taken there, the Jacobian shortens every step,
    and where the view is narrow a turn makes up for it (Gauss-Helmert's model, to first order).
    """
    if r == 0.0:
        return r
    fitted = r - variance * dot((rows[0, 9], rows[1, 9], rows[2, 9]), (rows[0, 6], rows[1, 6], rows[2, 6]))
    for i in range(3):
        for j in range(3):
            rows[i, j] *= fitted / r
    return fitted


@kernel
def _accumulate(rows: Array, weight: float, information: Array, gradient: Array) -> None:
    for i in range(6):
        column = weight * rows[0, i], weight * rows[1, i], weight * rows[2, i]
        gradient[i] += dot(column, (rows[0, 6], rows[1, 6], rows[2, 6]))
        for j in range(6):
            information[i, j] += dot(column, (rows[0, j], rows[1, j], rows[2, j]))


@exported
def _refine(
    start: Matrix,
    start_covariance: Matrices,
    end: Matrix,
    end_covariance: Matrices,
    chosen: Indices,
    T: InPlace[Matrix],
    iterations: int,
    cauchy_chi2: float,
    max_chi2: float,
) -> None:
    """Gauss-Newton on the chosen points, in place."""
    rows = np.empty((3, 13))
    for _ in range(iterations):
        information, gradient = np.eye(6), np.zeros(6)  # The identity damps what no point shows.
        for i in chosen:
            chi2 = _whitened(start[i], start_covariance[i], end[i], end_covariance[i], T, rows)
            if chi2 < max_chi2:
                _move_to_best_fit(start[i, 2], start_covariance[i, 2, 2], rows)
                _accumulate(rows, 1.0 / (1.0 + chi2 / cauchy_chi2), information, gradient)
        step = -gradient
        cholesky(information)
        cholesky_solve(information, step)
        turn, gain = exp(step[3:]), 0.0
        for j in range(4):
            T[0, j], T[1, j], T[2, j] = rotate(turn, (T[0, j], T[1, j], T[2, j]))
        for j in range(3):
            T[j, 3] += step[j]
            gain -= gradient[j] * step[j] + gradient[3 + j] * step[3 + j]
        if not gain > 0.05:
            break


@exported
def _chi2(
    start: Matrix, start_covariance: Matrices, end: Matrix, end_covariance: Matrices, T: Matrix
) -> Array:
    chi2 = np.empty(len(start))
    for i in range(len(start)):
        residual, covariance, _, _, _ = _compare(start[i], start_covariance[i], end[i], end_covariance[i], T)
        chi2[i] = _squared(_times(_whitener(covariance), residual))
    return chi2


@exported
def _consensus(
    start: Matrix,
    start_covariance: Matrices,
    end: Matrix,
    end_covariance: Matrices,
    votes: Vector,
    samples: IndexRows,
) -> Array:
    everyone = np.arange(len(start))
    best, best_support, best_share, total = np.eye(4), -1.0, 0.0, votes.sum()
    for attempt in range(len(samples)):
        if attempt >= 3 and (1.0 - best_share**_SAMPLE) ** attempt < 1e-3:
            break
        T = np.eye(4)
        _refine(start, start_covariance, end, end_covariance, samples[attempt], T, 6, np.inf, 1e12)
        for polished in (False, True):
            support = share = 0.0
            for i, chi2 in enumerate(_chi2(start, start_covariance, end, end_covariance, T)):
                support += votes[i] / (1.0 + chi2 / INLIER_CHI2)
                share += votes[i] / total if chi2 < INLIER_CHI2 else 0.0
            if polished and support > best_support:
                best, best_support, best_share = T, support, share
            if polished or support < 0.8 * best_support:
                break
            _refine(
                start, start_covariance, end, end_covariance, everyone, T, 2, CAUCHY_CHI2, 4 * INLIER_CHI2
            )
    return best


@exported
def _weighted_rows(
    start: Matrix, start_covariance: Matrices, end: Matrix, end_covariance: Matrices, T: Matrix, scale: Vector
) -> tuple[Array, Array]:
    """The inliers' rows (by the pose, by the shared errors, the residual), and every point's chi²."""
    rows, chi2 = np.empty((3, 13)), np.empty(len(start))
    stacked, errors = np.zeros((3 * len(start), 7 + SHARED_ERRORS)), np.empty((2, 3, SHARED_ERRORS))
    for i in range(len(start)):
        chi2[i] = _whitened(start[i], start_covariance[i], end[i], end_covariance[i], T, rows)
        if chi2[i] >= 2 * INLIER_CHI2:
            continue
        u, v, r = start[i, 0], start[i, 1], start[i, 2]
        # Both Jacobians need the same range, or the matches would seem to show the baseline.
        fitted = _move_to_best_fit(r, start_covariance[i, 2, 2], rows)
        fill_point_errors(scale, u, v, fitted, errors[0])
        # At the predicted end, not the measured one, whose noise would pass for a scale error.
        moved = blend(1.0, rotate(T, chart_to_ray(u, v)), r, translation(T))
        u, v = ray_to_chart(moved)
        fill_point_errors(scale, u, v, fitted / np.sqrt(dot(moved, moved)), errors[1])
        weight = 1.0 / np.sqrt(1.0 + chi2[i] / CAUCHY_CHI2)
        for row in range(3):
            out = stacked[3 * i + row]
            for j in range(6):
                out[j] = weight * rows[row, j]
                for k in range(SHARED_ERRORS):
                    out[6 + k] -= weight * rows[row, 7 + j] * errors[j // 3, j % 3, k]
            out[-1] = weight * rows[row, 6]
    return stacked, chi2
