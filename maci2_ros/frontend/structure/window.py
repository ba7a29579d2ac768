"""One camera's last few intervals and their points, in a unit of length that the points hand on."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.base.reasons import Reason
from maci2_ros.frontend.covariance.shared_errors import SharedErrors, lens_errors
from maci2_ros.frontend.matching.matcher import Lost, Matches
from maci2_ros.frontend.pose.two_frame import dominant_motion
from maci2_ros.frontend.stereo.points import Points
from maci2_ros.frontend.structure.adjustment import MATCH, POINT, move
from maci2_ros.frontend.structure.errors import LASTING, LENS, UNIT_SIGMA, errors_of
from maci2_ros.frontend.structure.fit import Fit, nearer
from maci2_ros.geometry.relative_pose import SHARED_ERRORS, TYPICAL_RANGE, Interval, RelativePose, Revision
from maci2_ros.geometry.rotations import invert

_SPAN_NS, _MAX_INTERVALS = round(2.55 * NS_PER_S), 30  # The smoother's window.
_SUREST = 0.05  # Of a range, from intervals that have left. Their poses were not sure either.
_ROUGH = 0.003  # Radians: the parallax that a first motion may leave unexplained.
_DOUBTFUL_CHI2, _HOPELESS_CHI2 = 40.0, 300.0  # Matches share errors, so a small lead means little.
_TRUCE, _SUSPECT_NOISE = 4, 4.0  # Keyframes for which a twin that lost is not tried, while the fit is good.
_SUSPECT_MISFIT, _MOST_MISFIT = 0.15, 0.5
_NO_MOTION = (
    "tracking is lost (most points fit no one motion): the camera needs light, texture and a clear view"
)
_OLD_SHARE = 0.1  # Of a new point's say in what is typical: the next ones will appear where it did.
_SURE_SIGMAS = 10.0


class Structure:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        """The next interval begins a new unit."""
        self._fit = Fit(np.empty((0, 4, 4)), np.empty(0, POINT), np.empty(0, MATCH))
        self._starts_ns: list[int] = []
        self._added: list[Array] = []
        """The covariance that each pose has beyond the matches'."""
        self.young = True
        """Whether no interval has left yet."""
        self._unit_variance, self._turnover, self._truce = np.inf, 1.0, 0
        self._removed = np.zeros(SHARED_ERRORS)
        """The shared errors that have been taken out of the matches."""
        self._doubt = np.empty((0, 6))
        """From each pose to a rival that fits about as well."""
        self._ids = np.empty(0, int)
        """Of the newest interval's matches, which are the last."""
        self._typical = 1 / TYPICAL_RANGE

    def inverse_ranges(self, ids: Array) -> Array:
        """Of these points at the newest keyframe."""
        values = np.full(len(ids), self._typical)
        known, newest = self._newest(ids)
        values[known] = self._fit.points["inverse_range"][newest["point"]] * newest["growth"]
        return np.maximum(values, 0.0)

    def add(self, matches: Matches, interval: Interval, shared: SharedErrors) -> Matches:
        """Takes an interval's matches, and returns them with the ranges that all intervals now give."""
        fit = self._fit
        for name in ("start", "end"):
            fit.matches[name] -= fit.matches[f"{name}_errors"] @ (shared.mean - self._removed)[LENS]
        self._removed = shared.mean
        born = self._append(matches, shared)
        self._turnover = float(born.mean())
        loose = Points(matches.end.coordinates, matches.end.covariance + np.diag([_ROUGH**2, _ROUGH**2, 0]))
        fit.poses = np.concatenate(
            [fit.poses, dominant_motion(matches.start, loose, np.where(born, _OLD_SHARE, 1.0))[None]]
        )
        self._starts_ns.append(interval.start_ns)
        while len(fit.poses) > _MAX_INTERVALS or (
            len(fit.poses) > 2 and interval.end_ns - self._starts_ns[0] > _SPAN_NS
        ):
            self._retire()
        before = fit.poses[:-1, :3, 3].copy()
        cost = fit.solve()
        if fit.misfit() > _SUSPECT_MISFIT and (other := fit.restarted()) and (better := other.solve()) < cost:
            fit, cost = other, better
        fit = self._fit = self._contest(fit, cost)
        self._keep_unit(before)
        fit.adapt()
        if fit.misfit() > _MOST_MISFIT:
            raise Lost(Reason.TRACKING_LOST, _NO_MOTION)
        # At the measured ends, their noise would pass for an error of the focal length.
        fit.matches["end_errors"] = lens_errors(
            shared.scale, fit.matches["predicted"] + fit.matches["end_errors"] @ shared.mean[LENS]
        )
        newest = fit.matches[-len(self._ids) :]
        points = fit.points[newest["point"]]
        at_end = points["inverse_range"] * newest["growth"]
        self._typical = float(
            np.average(
                np.where(born, points["inverse_range"], at_end),
                weights=points["prior"] * np.where(born, 1.0, _OLD_SHARE),
            )
        )
        start = Points(matches.start.coordinates.copy(), matches.start.covariance)
        start.coordinates[:, 2] = Points(
            np.column_stack([matches.end.coordinates[:, :2], at_end]), start.covariance
        ).inverse_range_from(invert(fit.poses[-1]))
        return replace(matches, start=start)

    def pose(self, interval: Interval, inliers: int, added_covariance: Array) -> RelativePose:
        """The newest interval's, with its revision of those before."""
        self._added.append(added_covariance)
        errors, poses = errors_of(self._fit), self._fit.poses.copy()
        move(poses, errors.jacobians @ self._removed)  # A pose is given for shared errors of zero.
        poses, gradient = np.linalg.inv(poses), errors.gradient - errors.information @ self._removed
        covariances = (
            errors.covariances + self._added + LASTING * self._doubt[:, :, None] * self._doubt[:, None]
        )
        # The error of this interval's length is handed on in the ranges of its new points.
        travel, spread = poses[-1, :3, 3], covariances[-1, :3, :3].trace()
        self._unit_variance += 2 * self._turnover * spread / (travel @ travel + _SURE_SIGMAS**2 * spread)
        revision = Revision(poses[:-1], covariances[:-1], errors.jacobians[:-1], float(self._unit_variance))
        shared = errors.jacobians[-1], errors.information, gradient
        return RelativePose(interval, poses[-1], covariances[-1], *shared, inliers, revision=revision)

    def _contest(self, fit: Fit, cost: float) -> Fit:
        """It or its twin, whichever is better. If the other may be right too, the IMU must decide."""
        self._doubt, self._truce = np.zeros((len(fit.poses), 6)), self._truce - 1
        if self._truce > 0 and fit.noise < _SUSPECT_NOISE:
            return fit
        twin = fit.twin()
        far = twin.place() > cost + _HOPELESS_CHI2
        lead = twin.solve() - cost
        best, other = (fit, twin) if lead > 0 else (twin, fit)
        other.stretch(other.nearness() / best.nearness())
        apart = other.poses @ np.linalg.inv(best.poses)
        self._doubt = np.hstack([apart[:, :3, 3], Rotation.from_matrix(apart[:, :3, :3]).as_rotvec()])
        self._doubt *= np.exp(-((lead / _DOUBTFUL_CHI2) ** 2))
        settled = np.square(self._doubt[:, :3]).sum() < 0.1**2 * np.square(best.poses[:, :3, 3]).sum()
        self._truce = _TRUCE * (far and settled)
        return best

    def _keep_unit(self, before: Array) -> None:
        """The images show no unit. `before` are the earlier translations as they were."""
        fit = self._fit
        if self.young:  # All is still to be revised, so the unit may be what the estimator expects.
            fit.stretch(float(np.mean(fit.points["typical"])) * fit.nearness() * TYPICAL_RANGE)
        noise = np.linalg.inv(fit.normal().own[:-1] + np.eye(6))[:, :3, :3].trace(axis1=1, axis2=2).sum()
        after, weight = fit.poses[:-1, :3, 3], _SURE_SIGMAS**2 * noise + 1e-12
        change = (np.square(before).sum() + weight) / max(np.sum(before * after) + weight, weight)
        # What the window cannot hold the unit by, the ranges do.
        misfit = np.square(change * after - before).sum() / (np.square(before).sum() + weight)
        if not self.young:
            fit.stretch(change)
        self._unit_variance = (
            misfit + UNIT_SIGMA**2 + self.young * np.log(change) ** 2 if len(before) else np.inf
        )

    def _newest(self, ids: Array) -> tuple[Array, Array]:
        """Which of these ascending ids the newest interval has, and its matches of them."""
        _, own, theirs = np.intersect1d(ids, self._ids, assume_unique=True, return_indices=True)
        return own, self._fit.matches[len(self._fit.matches) - len(self._ids) + theirs]

    def _append(self, matches: Matches, shared: SharedErrors) -> Array:
        """Returns which of the points are new."""
        fit, new = self._fit, np.zeros(len(matches), MATCH)
        known, earlier = self._newest(matches.ids)
        born = np.ones(len(matches), bool)
        born[known] = False
        points = np.zeros(np.count_nonzero(born), POINT)
        points["inverse_range"] = points["typical"] = self._typical
        new["point"][known], new["point"][born] = earlier["point"], len(fit.points) + np.arange(len(points))
        new["interval"] = len(fit.poses)
        for name, seen in (("start", matches.start.coordinates), ("end", matches.end.coordinates)):
            errors = lens_errors(shared.scale, seen)
            new[name], new[f"{name}_errors"] = seen[:, :2] - errors @ shared.mean[LENS], errors
        new["whitener"] = np.linalg.inv(np.linalg.cholesky(matches.end.covariance[:, :2, :2]))
        fit.points, fit.matches = np.concatenate([fit.points, points]), np.concatenate([fit.matches, new])
        self._ids = matches.ids
        return born

    def _retire(self) -> None:
        """The oldest interval leaves what it said of each range."""
        fit = self._fit
        fit.place()
        leaving = fit.matches["interval"] == 0
        old, fit.matches = fit.matches[leaving], fit.matches[~leaving]
        points = fit.points[old["point"]]
        information = points["past_information"] + old["information"] + 1e-12
        weighted = points["past_information"] * points["past_mean"] - old["gradient"]
        points["past_mean"] = (weighted + old["information"] * points["inverse_range"]) / information
        points["past_information"] = np.minimum(information, (_SUREST * points["typical"]) ** -2)
        nearer(points, old["growth"])
        fit.points[old["point"]] = points
        kept, fit.matches["point"] = np.unique(fit.matches["point"], return_inverse=True)
        fit.matches["interval"] -= 1
        fit.points, fit.poses = fit.points[kept], fit.poses[1:]
        del self._starts_ns[0], self._added[0]
        self.young = False
