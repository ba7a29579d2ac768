"""Other motions that may fit one camera's matches, and that no solve from the present one would reach."""

import cv2
import numpy as np

from maci2_ros.base.numerics import Array, middle
from maci2_ros.frontend.structure.adjustment import move
from maci2_ros.frontend.structure.fit import Fit
from maci2_ros.geometry.camera import chart_rays, inverse_ranges_along
from maci2_ros.geometry.rotations import log, transform

_SUSPECT_MISFIT, _SUSPECT_NOISE = 0.15, 4.0
_AMBIGUOUS_CHI2, _RULED_OUT_CHI2 = 40.0, 300.0  # Matches share errors, so a small lead means little.
_HOLD_OFF = 4  # Keyframes before a planar solution that fitted far worse is tried again.
_SAME = 0.1  # Of the translation.
_LEAST_FACING = 0.3  # The cosine below which a plane is edge on, or a ray is beside the camera.
_MIN_MATCHES, _EPIPOLAR_TOLERANCE = 8, 0.002


class Rivals:
    """Tries the five-point solution and a plane's second solution against the present fit."""

    def __init__(self) -> None:
        self._hold_off = 0

    def contest(self, fit: Fit) -> tuple[Fit, Array]:
        """The best fit, solved; and the (N, 6) steps to one that may be right too, for the IMU to decide.

        Each step is a position and a rotation vector, applied on the left of `T_end_start`.
        """
        cost, self._hold_off = fit.solve(), self._hold_off - 1
        if fit.misfit > _SUSPECT_MISFIT and (other := _five_point(fit)) and (better := other.solve()) < cost:
            fit, cost = other, better
        if self._hold_off > 0 and fit.noise < _SUSPECT_NOISE:
            return fit, np.zeros((len(fit.poses), 6))
        planar = _planar_alternative(fit)
        ruled_out = planar.place() > cost + _RULED_OUT_CHI2
        lead = planar.solve() - cost
        best, other = (fit, planar) if lead > 0 else (planar, fit)
        other.stretch(other.nearness / best.nearness)
        apart = other.poses @ np.linalg.inv(best.poses)
        ambiguity = np.hstack([apart[:, :3, 3], [log(T[:3, :3]) for T in apart]])
        ambiguity *= np.exp(-((lead / _AMBIGUOUS_CHI2) ** 2))
        settled = np.linalg.norm(ambiguity[:, :3]) < _SAME * np.linalg.norm(best.poses[:, :3, 3])
        self._hold_off = _HOLD_OFF if ruled_out and settled else 0
        return best, ambiguity


def _planar_alternative(fit: Fit) -> Fit:
    """The other motion that a plane's flow allows: the translation and the normal change places."""
    planar, steps = fit.copy(), np.zeros((len(fit.poses), 6))
    starts, inverse_ranges = chart_rays(fit.matches["start"]), fit.inverse_ranges(fit.matches)
    for k, travel in enumerate(fit.poses[:, :3, 3]):
        own = fit.matches["interval"] == k
        normal = np.linalg.lstsq(starts[own], inverse_ranges[own], rcond=None)[0]  # NumPy 1 warns without.
        ahead = starts[own].mean(axis=0)
        facing = np.copysign(max(abs(travel @ ahead), _LEAST_FACING * np.linalg.norm(travel)), travel @ ahead)
        steps[k, 3:], planar.poses[k, :3, 3] = (
            np.cross(normal, travel),
            normal * facing / (normal @ ahead + 1e-12),
        )
    move(planar.poses, steps)
    planar.points["inverse_range"] = planar.points["typical"]
    return planar


def _five_point(fit: Fit) -> Fit | None:
    """With the newest pose from the five-point algorithm, which needs parallax but no guess."""
    newest = fit.newest
    start, end = chart_rays(newest["start"]), chart_rays(newest["end"])
    ahead = np.minimum(start[:, 2], end[:, 2]) > _LEAST_FACING
    if np.count_nonzero(ahead) < _MIN_MATCHES:
        return None
    before, after = (rays[ahead, :2] / rays[ahead, 2:] for rays in (start, end))
    essential, inliers = cv2.findEssentialMat(
        before, after, np.eye(3), cv2.RANSAC, 0.99, _EPIPOLAR_TOLERANCE, 100
    )
    if essential is None:
        return None
    _, R, direction, _ = cv2.recoverPose(essential[:3], before, after, np.eye(3), mask=inliers)
    parallaxes = inverse_ranges_along(start @ R.T, direction.ravel(), end, damping=1e-6)

    other, born = fit.copy(), np.bincount(fit.matches["point"])[newest["point"]] == 1
    new = newest["point"][born]
    other.points["inverse_range"][new] = other.points["typical"][new]
    lengths = parallaxes / np.maximum(other.inverse_ranges(newest), 1e-3)
    other.poses[-1] = transform(
        R, direction.ravel() * middle(lengths if born.mean() > 0.9 else lengths[~born])
    )
    return other
