"""The poses and the ranges of a window, and how they are solved for."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from maci2_ros.base.numerics import Array, middle
from maci2_ros.frontend.structure import adjustment
from maci2_ros.frontend.structure.adjustment import Normal, linearize, move, reduced
from maci2_ros.geometry.camera import chart_rays
from maci2_ros.geometry.rotations import transform

_USUAL_SPREAD, _SPREAD_FREEDOM, _SPREADS = 0.4, 5.0, (0.1, 1.0)
_ITERATIONS, _SETTLED_CHI2 = 12, 0.5
_MEDIAN_CHI2, _MAX_NOISE = 1.2, 9.0  # Two degrees of freedom, less what the ranges take.
_FAR_OFF_CHI2, _MIN_MATCHES, _EPIPOLAR_TOLERANCE = 10.0, 8, 0.002
_LEAST_FACING = 0.3  # A twin's plane that is seen more nearly edge on would lie partly behind the camera.


@dataclass(eq=False)
class Fit:
    """The unknowns. They are changed in place."""

    poses: Array
    """(N, 4, 4): `T_end_start`."""
    points: Array
    matches: Array
    spread: float = _USUAL_SPREAD
    noise: float = 1.0

    def solve(self) -> float:
        """Gauss-Newton on the poses, with the ranges at their best. Returns the cost."""
        cost = self.place()
        for _ in range(_ITERATIONS):
            normal = self.normal()
            information = reduced(normal.own, normal.coupling, self.points["variance"].copy())
            step = -np.linalg.solve(information, normal.gradient.ravel())
            if -normal.gradient.ravel() @ step < _SETTLED_CHI2:
                break
            poses, points, before = self.poses, self.points, cost
            for share in (1.0, 0.3, 0.05):
                self.poses, self.points = poses.copy(), points.copy()
                move(self.poses, share * step.reshape(-1, 6))
                self.points["inverse_range"] -= share * points["variance"] * (normal.coupling @ step)
                if (cost := self.place()) < before:
                    break
            if cost > before - _SETTLED_CHI2:
                break
        return cost

    def twin(self) -> "Fit":
        """The other motion that a plane's flow allows: the translation and the normal change places."""
        matches, points, poses = self.matches.copy(), self.points.copy(), self.poses.copy()
        starts = chart_rays(matches["start"])
        inverse_ranges = points["inverse_range"][matches["point"]] * matches["growth"]
        steps = np.zeros((len(poses), 6))
        for k, travel in enumerate(self.poses[:, :3, 3]):
            own = matches["interval"] == k
            normal, ahead = np.linalg.lstsq(starts[own], inverse_ranges[own])[0], starts[own].mean(axis=0)
            facing = np.copysign(
                max(abs(travel @ ahead), _LEAST_FACING * np.linalg.norm(travel)), travel @ ahead
            )
            steps[k, 3:], poses[k, :3, 3] = np.cross(normal, travel), normal * facing / (normal @ ahead)
        move(poses, steps)
        points["inverse_range"] = points["typical"]
        return replace(self, poses=poses, points=points, matches=matches)

    def misfit(self) -> float:
        """The share of the newest interval's matches that it leaves unexplained."""
        return float(
            np.mean(self.matches["chi2"][self.matches["interval"] == len(self.poses) - 1] > _FAR_OFF_CHI2)
        )

    def restarted(self) -> "Fit | None":
        """With the newest pose from the five-point algorithm, which needs parallax but no guess."""
        newest = self.matches[self.matches["interval"] == len(self.poses) - 1]
        start, end = chart_rays(newest["start"]), chart_rays(newest["end"])
        ahead = np.minimum(start[:, 2], end[:, 2]) > _LEAST_FACING
        planes = [ray[ahead, :2] / ray[ahead, 2:] for ray in (start, end)]
        if np.count_nonzero(ahead) < _MIN_MATCHES:
            return None
        essential, inliers = cv2.findEssentialMat(
            *planes, np.eye(3), cv2.RANSAC, 0.99, _EPIPOLAR_TOLERANCE, 100
        )
        if essential is None:
            return None
        _, R, direction, _ = cv2.recoverPose(essential[:3], *planes, np.eye(3), mask=inliers)
        at_infinity, per_unit = np.cross(start @ R.T, end), np.cross(direction.ravel(), end)
        parallaxes = -(at_infinity * per_unit).sum(axis=1) / (np.square(per_unit).sum(axis=1) + 1e-6)
        points, poses = self.points.copy(), self.poses.copy()
        born = np.bincount(self.matches["point"])[newest["point"]] == 1
        points["inverse_range"][newest["point"][born]] = points["typical"][newest["point"][born]]
        ratios = parallaxes / np.maximum(points["inverse_range"][newest["point"]] * newest["growth"], 1e-3)
        poses[-1] = transform(R, direction.ravel() * middle(ratios if born.mean() > 0.9 else ratios[~born]))
        return replace(self, poses=poses, points=points, matches=self.matches.copy())

    def normal(self) -> Normal:
        return Normal(*linearize(self.matches, self.points, self.poses, self.noise))

    def adapt(self) -> None:
        """Take the typical range, the spread and the noise that the fit shows."""
        points = self.points
        points["typical"] *= self.nearness()
        squares = points["prior"] @ (points["inverse_range"] - points["typical"]) ** 2 * self.spread**2
        shown = np.sum(1 - points["variance"] * points["prior"])
        variance = (squares + _SPREAD_FREEDOM * _USUAL_SPREAD**2) / (shown + _SPREAD_FREEDOM)
        self.spread = float(np.clip(np.sqrt(variance), *_SPREADS))
        self.noise = float(np.clip(self.noise * middle(self.matches["chi2"]) / _MEDIAN_CHI2, 1.0, _MAX_NOISE))

        self.place()

    def nearness(self) -> float:
        """The points' inverse ranges over what was typical."""
        points = self.points
        ratios = points["inverse_range"] / points["typical"]
        return max(float(np.average(ratios, weights=points["prior"] * points["typical"] ** 2)), 0.1)

    def stretch(self, factor: float) -> None:
        """Make every length longer by this factor."""
        self.poses[:, :3, 3] *= factor
        nearer(self.points, 1 / factor)

    def place(self) -> float:
        return adjustment.place(self.matches, self.points, self.poses, self.spread, self.noise)


def nearer(points: Array, factors: Array | float) -> None:
    for name in ("inverse_range", "typical", "past_mean"):
        points[name] *= factors
    points["past_information"] /= factors**2
