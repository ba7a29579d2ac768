"""The plane that most points lie on. A pattern repeats on a floor or a wall."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from maci2_ros.base.numerics import Array, Matrix, Vector, blend, cross, dot
from maci2_ros.compiled.kernels import exported
from maci2_ros.geometry.rig import Stereo

MIN_POINTS = 10
_TOLERANCE, _ROUGHNESS = 0.7, 0.02  # Pixels of disparity, and a share of the range.
_NEAREST_INFINITY = 3.0  # Tolerances. Anything farther fits every plane.
_HYPOTHESES = 48


@dataclass(frozen=True, eq=False)
class Plane:
    normal: Array
    """(3,): along a unit ray, the plane's inverse range is `ray @ normal`."""
    tolerance: float
    """Of an inverse range."""

    def holds(self, rays: Array, inverse_range: Array) -> Array:
        return np.abs(rays @ self.normal - inverse_range) < self.tolerance + _ROUGHNESS * np.abs(
            inverse_range
        )

    def scaled(self, factor: float) -> "Plane":
        """The parallel one whose inverse ranges are `factor` times as large."""
        return Plane(factor * self.normal, self.tolerance)


def dominant_plane(stereo: Stereo, rays: Array, inverse_range: Array, least_points: float) -> Plane | None:
    """Of (N, 3) unit rays with their inverse ranges, which may be NaN."""
    tolerance = _TOLERANCE / (stereo.left.fx * stereo.baseline)
    near = inverse_range > _NEAREST_INFINITY * tolerance
    rays, inverse_range = rays[near], inverse_range[near]
    least_points = max(least_points, MIN_POINTS)
    if len(rays) < least_points:
        return None
    plane = Plane(_consensus(rays, inverse_range, tolerance, _draws()), tolerance)
    held = plane.holds(rays, inverse_range)
    if np.count_nonzero(held) < least_points:
        return None
    rays = rays[held]
    return Plane(np.linalg.solve(rays.T @ rays + 1e-9 * np.eye(3), inverse_range[held] @ rays), tolerance)


@cache
def _draws() -> Array:
    return np.random.default_rng(0).random((_HYPOTHESES, 3))


@exported
def _consensus(rays: Matrix, inverse_range: Vector, tolerance: float, draws: Matrix) -> Array:
    best, most = np.zeros(3), 0.0
    for draw in draws:
        i, j, k = int(draw[0] * len(rays)), int(draw[1] * len(rays)), int(draw[2] * len(rays))
        a, b = (rays[i, 0], rays[i, 1], rays[i, 2]), (rays[j, 0], rays[j, 1], rays[j, 2])
        c = rays[k, 0], rays[k, 1], rays[k, 2]
        volume = dot(a, cross(b, c))
        normal = blend(inverse_range[i], cross(b, c), inverse_range[j], cross(c, a))
        normal = blend(1.0 / volume, normal, inverse_range[k] / volume, cross(a, b))
        support = 0.0
        for n in range(len(rays)):
            error = dot(normal, (rays[n, 0], rays[n, 1], rays[n, 2])) - inverse_range[n]
            support += 1.0 / (1.0 + (2 * error / (tolerance + _ROUGHNESS * inverse_range[n])) ** 2)
        if support > most:
            best[0], best[1], best[2], most = normal[0], normal[1], normal[2], support
    return best
