"""One camera's last few intervals and their points, in a unit of length that the points hand on."""

from dataclasses import replace

import numpy as np

from maci2_ros.base.numerics import NS_PER_S, Array, middle
from maci2_ros.base.reasons import Reason
from maci2_ros.frontend.covariance.shared_errors import SharedErrors, lens_errors
from maci2_ros.frontend.matching.matcher import Lost, Matches
from maci2_ros.frontend.pose.two_frame import dominant_motion
from maci2_ros.frontend.stereo.points import Points
from maci2_ros.frontend.structure.adjustment import MATCH, POINT, move
from maci2_ros.frontend.structure.errors import LASTING, LENS, UNIT_DRIFT, errors_of
from maci2_ros.frontend.structure.fit import LEAST_NEARNESS, Fit
from maci2_ros.frontend.structure.rivals import Rivals
from maci2_ros.geometry.camera import chart_rays
from maci2_ros.geometry.relative_pose import (
    MAX_INTERVALS,
    SHARED_ERRORS,
    SPAN_S,
    TYPICAL_RANGE,
    Interval,
    RelativePose,
    Revision,
)
from maci2_ros.geometry.rotations import invert

_SPAN_NS = round((SPAN_S + 0.05) * NS_PER_S)
_ROUGH = np.diag([0.003**2, 0.003**2, 0.0])  # The parallax that a first guess of the motion may leave.
_MOST_MISFIT = 0.5
_BEYOND = 0.1  # Of the typical inverse range. Noise puts far points so far beyond infinity.
_LOW_WEIGHT = 0.1  # The weight of a new point in the motion, and of an old one in the typical range.
_SURE_SIGMAS = 10.0  # A translation that is shorter says little of the unit.
_HANDED_ON = 2.0  # Of a length's relative variance, were all its points new.
_TURN_ROUNDS, _STILL_CHI2, _MOVING_CHI2 = 6, 1.5, 50.0
_NO_MOTION = (
    "tracking is lost (most points fit no one motion): the camera needs light, texture and a clear view"
)


def _without_moving_objects(matches: Matches) -> Matches:
    """If most matches fit a pure rotation, drop those far from it.

    They are on moving objects, which would otherwise pass for a near scene before an infinitely far one.
    """
    start, end = (chart_rays(points.coordinates[:, :2]) for points in (matches.start, matches.end))
    variances = matches.end.covariance[:, :2, :2].trace(axis1=1, axis2=2)
    weights = np.ones(len(matches))
    for _ in range(_TURN_ROUNDS):
        left, _, right = np.linalg.svd((end * weights[:, None]).T @ start)
        squares = np.square(end - start @ (left @ right).T).sum(axis=1)
        weights = 1 / (variances + squares)
    chi2 = squares / variances
    return matches[chi2 < _MOVING_CHI2] if middle(chi2) < _STILL_CHI2 else matches


class Structure:
    """Each interval is `add`ed, and then asked for its `pose`."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        """The next interval begins a new unit."""
        self.young = True
        """Whether no interval has left yet."""
        self._fit, self._rivals = Fit(), Rivals()
        self._starts_ns: list[int] = []
        self._added: list[Array] = []
        """The covariance that each pose has beyond the matches'."""
        self._removed = np.zeros(SHARED_ERRORS)
        """The shared errors that have been taken out of the matches."""
        self._ids = np.empty(0, int)
        """Of the newest interval's matches."""
        self._typical = 1 / TYPICAL_RANGE
        """The inverse range that a new point is expected to have."""
        self._is_new = np.empty(0, bool)
        """Which of the newest interval's matches are of new points."""
        self._ambiguity, self._unit_variance = np.empty((0, 6)), np.inf

    def inverse_ranges(self, ids: Array) -> Array:
        """Of these points at the newest keyframe."""
        values = np.full(len(ids), self._typical)
        known, newest = self._newest(ids)
        values[known] = self._fit.inverse_ranges(newest)
        return np.maximum(values, 0.0)

    def add(self, matches: Matches, interval: Interval, shared: SharedErrors) -> Matches:
        """Returns those that may be of the scene, with the ranges that all intervals now give."""
        matches = _without_moving_objects(matches)
        self._append(matches, shared)
        self._starts_ns.append(interval.start_ns)
        while (count := len(self._starts_ns)) > MAX_INTERVALS or (
            count > 2 and interval.end_ns - self._starts_ns[0] > _SPAN_NS
        ):
            self._fit.retire()
            del self._starts_ns[0], self._added[0]
            self.young = False
        before = self._fit.poses[:-1, :3, 3].copy()
        self._fit, self._ambiguity = self._rivals.contest(self._fit)
        self._unit_variance = self._keep_unit(before)
        fit, is_new = self._fit, self._is_new
        fit.adapt()
        if fit.misfit > _MOST_MISFIT:
            raise Lost(Reason.TRACKING_LOST, _NO_MOTION)
        # At the measured ends, their noise would pass for an error of the focal length.
        ends = fit.matches["predicted"] + fit.matches["end_errors"] @ shared.mean[LENS]
        fit.matches["end_errors"] = lens_errors(shared.scale, ends)

        points, at_end = fit.points[fit.newest["point"]], fit.inverse_ranges(fit.newest)
        weights = points["prior"] * np.where(is_new, 1.0, _LOW_WEIGHT)
        typical = np.average(np.where(is_new, points["inverse_range"], at_end), weights=weights)
        self._typical = max(float(typical), LEAST_NEARNESS * float(points["typical"].mean()))
        end = replace(matches.end, coordinates=np.column_stack([fit.newest["end"], np.maximum(at_end, 0.0)]))
        at_start = np.column_stack(
            [matches.start.coordinates[:, :2], end.inverse_range_from(invert(fit.poses[-1]))]
        )
        # What is well beyond infinity is no part of the scene, so it must not pass for one behind the rest.
        possible = at_end > -_BEYOND * self._typical
        start = replace(matches.start, coordinates=at_start)
        return replace(matches, start=start, followed=None)[possible]  # Only matches have been given ranges.

    def pose(self, interval: Interval, inliers: int, added_covariance: Array) -> RelativePose:
        """The newest interval's, with its revision of those before."""
        self._added.append(added_covariance)
        errors, poses, ambiguity = errors_of(self._fit), self._fit.poses.copy(), self._ambiguity
        move(poses, errors.jacobians @ self._removed)  # A pose is given for shared errors of zero.
        poses, gradient = np.linalg.inv(poses), errors.gradient - errors.information @ self._removed
        covariances = errors.covariances + self._added + LASTING * ambiguity[:, :, None] * ambiguity[:, None]
        # The error of this interval's length is handed on in the ranges of its new points.
        travel, spread = poses[-1, :3, 3], covariances[-1, :3, :3].trace()
        handed_on = _HANDED_ON * self._is_new.mean() * spread / (travel @ travel + _SURE_SIGMAS**2 * spread)
        unit_variance = float(self._unit_variance + handed_on)
        revision = Revision(poses[:-1], covariances[:-1], errors.jacobians[:-1], unit_variance)
        shared = errors.jacobians[-1], errors.information, gradient
        return RelativePose(interval, poses[-1], covariances[-1], *shared, inliers, revision=revision)

    def _keep_unit(self, before: Array) -> float:
        """The images show no unit, so it is that of the translations as they were. Returns its variance."""
        fit = self._fit
        if self.young:  # All is still to be revised, so the unit may be what the estimator expects.
            fit.stretch(float(np.mean(fit.points["typical"])) * fit.nearness * TYPICAL_RANGE)
        if not len(before):
            return np.inf
        noise = np.linalg.inv(fit.normal().own[:-1] + np.eye(6))[:, :3, :3].trace(axis1=1, axis2=2).sum()
        after, weight = fit.poses[:-1, :3, 3], _SURE_SIGMAS**2 * noise
        size = np.square(before).sum() + weight
        change = size / (max(np.sum(before * after), 0.0) + weight)
        variance = np.square(change * after - before).sum() / size + UNIT_DRIFT**2
        if self.young:
            return float(variance + np.log(change) ** 2)
        fit.stretch(change)
        return float(variance)

    def _newest(self, ids: Array) -> tuple[Array, Array]:
        """Which of these ascending ids the newest interval has, and its matches of them."""
        _, own, theirs = np.intersect1d(ids, self._ids, assume_unique=True, return_indices=True)
        return own, self._fit.newest[theirs]

    def _append(self, matches: Matches, shared: SharedErrors) -> None:
        fit, new, is_new = self._fit, np.zeros(len(matches), MATCH), np.ones(len(matches), bool)
        known, earlier = self._newest(matches.ids)
        is_new[known] = False
        points = np.zeros(np.count_nonzero(is_new), POINT)
        points["inverse_range"] = points["typical"] = self._typical
        new["point"][known], new["point"][is_new] = earlier["point"], len(fit.points) + np.arange(len(points))
        new["interval"] = len(fit.poses)
        for name, seen in (("start", matches.start.coordinates), ("end", matches.end.coordinates)):
            errors = lens_errors(shared.scale, seen)
            new[name], new[f"{name}_errors"] = seen[:, :2] - errors @ shared.mean[LENS], errors
            fit.matches[name] -= fit.matches[f"{name}_errors"] @ (shared.mean - self._removed)[LENS]
        new["whitener"] = np.linalg.inv(np.linalg.cholesky(matches.end.covariance[:, :2, :2]))
        loose = Points(matches.end.coordinates, matches.end.covariance + _ROUGH)
        guess = dominant_motion(matches.start, loose, np.where(is_new, _LOW_WEIGHT, 1.0))
        fit.points, fit.matches = np.concatenate([fit.points, points]), np.concatenate([fit.matches, new])
        fit.poses = np.concatenate([fit.poses, guess[None]])
        self._ids, self._is_new, self._removed = matches.ids, is_new, shared.mean
