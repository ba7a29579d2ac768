"""The poses and the ranges of a window, and how they are solved for."""

from dataclasses import dataclass, field, replace

import numpy as np

from maci2_ros.base.numerics import Array, middle
from maci2_ros.frontend.structure import adjustment
from maci2_ros.frontend.structure.adjustment import MATCH, POINT, Normal, linearize, move, reduced

_USUAL_SPREAD, _SPREAD_FREEDOM, _SPREADS = 0.4, 5.0, (0.1, 1.0)
_ITERATIONS, _SETTLED_CHI2, _STEP_SHARES = 12, 0.5, (1.0, 0.3, 0.05)
_MEDIAN_CHI2, _MAX_NOISE = 1.2, 9.0  # Two degrees of freedom, less what the ranges take.
_FAR_OFF_CHI2 = 10.0
_UNIT_DAMPING = 0.1  # Of the information that known ranges would give.
_SUREST = 0.05  # Of a range, from intervals that have left. Their poses were not sure either.
LEAST_NEARNESS = 0.1
"""Points that all seem farther than this over the typical inverse range show a turn, and no scene."""


@dataclass(eq=False)
class Fit:
    """The unknowns. They are changed in place."""

    poses: Array = field(default_factory=lambda: np.empty((0, 4, 4)))
    """(N, 4, 4): `T_end_start`."""
    points: Array = field(default_factory=lambda: np.empty(0, POINT))
    matches: Array = field(default_factory=lambda: np.empty(0, MATCH))
    """In the order of their intervals."""
    spread: float = _USUAL_SPREAD
    """The inverse ranges' relative sigma about the typical one."""
    noise: float = 1.0
    """Scales the matches' variance."""

    @property
    def newest(self) -> Array:
        """The newest interval's matches."""
        return self.matches[np.searchsorted(self.matches["interval"], len(self.poses) - 1) :]

    @property
    def misfit(self) -> float:
        """The share of the newest interval's matches that are outliers."""
        return float(np.mean(self.newest["chi2"] > _FAR_OFF_CHI2))

    @property
    def nearness(self) -> float:
        """The points' inverse ranges over what was typical."""
        points = self.points
        ratios, weights = (
            points["inverse_range"] / points["typical"],
            points["prior"] * points["typical"] ** 2,
        )
        return max(float(ratios @ weights / weights.sum()), LEAST_NEARNESS)

    def inverse_ranges(self, matches: Array) -> Array:
        """At these matches' ends."""
        return self.points["inverse_range"][matches["point"]] * matches["growth"]

    def copy(self) -> "Fit":
        return replace(self, poses=self.poses.copy(), points=self.points.copy(), matches=self.matches.copy())

    def place(self) -> float:
        return adjustment.place(self.matches, self.points, self.poses, self.spread, self.noise)

    def normal(self) -> Normal:
        return Normal(*linearize(self.matches, self.points, self.poses, self.noise))

    def solve(self) -> float:
        """Gauss-Newton on the poses, with the ranges at their best. Returns the cost."""
        cost = self.place()
        for _ in range(_ITERATIONS):
            normal, poses, points, before = self.normal(), self.poses, self.points, cost
            gradient = normal.gradient.ravel()
            # The matches show no unit, so the least error of the gradient would send a step far along it.
            along = (normal.own[:, :, :3] @ poses[:, :3, 3:])[..., 0]
            held = _UNIT_DAMPING * np.outer(along, along) / (np.sum(along[:, :3] * poses[:, :3, 3]) + 1e-12)
            information = reduced(normal.own, normal.coupling, points["variance"]) + held
            step = -np.linalg.solve(information, gradient)
            if -gradient @ step < _SETTLED_CHI2:
                break
            for share in _STEP_SHARES:
                self.poses, self.points = poses.copy(), points.copy()
                move(self.poses, share * step.reshape(-1, 6))
                self.points["inverse_range"] -= share * points["variance"] * (normal.coupling @ step)
                if (cost := self.place()) < before:
                    break
            else:
                self.poses, self.points = poses, points
                return self.place()
            if cost > before - _SETTLED_CHI2:
                break
        return cost

    def adapt(self) -> None:
        """Take the typical range, the spread and the noise that the fit shows."""
        points = self.points
        points["typical"] *= self.nearness
        squares = points["prior"] @ (points["inverse_range"] - points["typical"]) ** 2 * self.spread**2
        shown = np.sum(1 - points["variance"] * points["prior"])
        variance = (squares + _SPREAD_FREEDOM * _USUAL_SPREAD**2) / (shown + _SPREAD_FREEDOM)
        self.spread = float(np.clip(np.sqrt(variance), *_SPREADS))
        self.noise = float(np.clip(self.noise * middle(self.matches["chi2"]) / _MEDIAN_CHI2, 1.0, _MAX_NOISE))
        self.place()

    def stretch(self, factor: float) -> None:
        """Make every length longer by this factor."""
        self.poses[:, :3, 3] *= factor
        _bring_nearer(self.points, 1 / factor)

    def retire(self) -> None:
        """Marginalize the oldest interval into a prior on each of its points' inverse ranges."""
        self.place()
        old, self.matches = np.split(self.matches, [np.searchsorted(self.matches["interval"], 1)])
        points = self.points[old["point"]]
        information = points["past_information"] + old["information"] + 1e-12
        weighted = points["past_information"] * points["past_mean"] - old["gradient"]
        points["past_mean"] = (weighted + old["information"] * points["inverse_range"]) / information
        points["past_information"] = np.minimum(information, (_SUREST * points["typical"]) ** -2)
        _bring_nearer(points, old["growth"])
        self.points[old["point"]] = points
        kept, self.matches["point"] = np.unique(self.matches["point"], return_inverse=True)
        self.matches["interval"] -= 1
        self.points, self.poses = self.points[kept], self.poses[1:]


def _bring_nearer(points: Array, factors: Array | float) -> None:
    for name in ("inverse_range", "typical", "past_mean"):
        points[name] *= factors
    points["past_information"] /= factors**2
