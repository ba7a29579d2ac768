"""Camera models. The frame is x right, y down, z forward; pixel (0, 0) is a pixel's centre.

A direction is stored as its stereographic *chart* coordinates `(u, v) = 2 (x, y) / (|r| + z)`. They
equal x/z and y/z near the axis, and stay finite beyond 90 degrees, so fisheye lenses need no
special case.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from maci2_ros.base.numerics import Array, Matrix, Vector, Vector3, dot
from maci2_ros.compiled.kernels import exported, kernel

# Places in `Camera.lens`, after intrinsics and distortion.
_FISHEYE, _MAX_RADIUS_SQUARED, _CURVED, _XI, _ALPHA, _BETA, _MIN_COSINE = range(12, 19)


class Sphere(NamedTuple):
    """What a wide lens divides x and y by, where a pinhole divides by z:

        shifted = z + xi |r|
        depth = (alpha sqrt(beta (x² + y²) + shifted²) + (1 - alpha) shifted) / (1 + xi)

    Mei's model has only xi, the double sphere xi and alpha, and the extended unified alpha and beta.
    Their papers leave out the last division, which keeps the focal length in pixels per radian.
    """

    xi: float = 0.0
    alpha: float = 0.0
    beta: float = 1.0


PINHOLE = Sphere()


@dataclass(frozen=True)
class Camera:
    """One camera's projection.

    `distortion` is in OpenCV's order: k1, k2, p1, p2[, k3[, k4, k5, k6]] for radtan, and
    k1, k2, k3, k4 for equidistant. Radtan may act on the image of a `sphere`.
    """

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    model: Literal["radtan", "equidistant"] = "radtan"
    distortion: tuple[float, ...] = ()
    sphere: Sphere = PINHOLE

    @cached_property
    def lens(self) -> Array:
        """The model packed for the compiled functions of this module."""
        lens = np.zeros(_MIN_COSINE + 1)
        lens[: 4 + len(self.distortion)] = self.fx, self.fy, self.cx, self.cy, *self.distortion
        lens[_FISHEYE] = self.model == "equidistant"
        # Far outside the image a distortion polynomial folds back into it.
        squares = np.linspace(0.0, 2.2 if lens[_FISHEYE] else 6.0, 500) ** 2
        radii = np.sqrt(squares) * _radial_gain(lens, squares)  # type: ignore[arg-type]
        lens[_MAX_RADIUS_SQUARED] = squares[np.argmax(np.append(np.diff(radii), 0.0) <= 0)]
        if self.sphere != PINHOLE:
            lens[_CURVED:_MIN_COSINE] = True, *self.sphere
            angles = np.linspace(0.0, np.pi, 1000)
            depths: Any = _depth(lens, np.sin(angles) ** 2, np.cos(angles))  # type: ignore[arg-type]
            spreads = np.arctan2(np.sin(angles), depths)
            folded = (np.diff(spreads) <= 0) | (depths[1:] <= 0)
            lens[_MIN_COSINE] = np.cos(angles[np.argmax(np.append(folded, True))])
        return lens

    def halved(self) -> "Camera":
        """The camera of the image that `cv2.pyrDown` makes."""
        size = {"width": (self.width + 1) // 2, "height": (self.height + 1) // 2}
        return replace(self, fx=self.fx / 2, fy=self.fy / 2, cx=self.cx / 2, cy=self.cy / 2, **size)  # type: ignore[arg-type]

    def project(self, points: Array) -> Array:
        """(N, 3) points to (N, 2) pixels; NaN where the model does not reach."""
        return _project_all(self.lens, points)

    def rays(self, pixels: Array) -> Array:
        """(N, 2) pixels to (N, 3) unit directions; NaN where the model does not reach."""
        return _rays(self.lens, pixels)

    def pixel_grid(self) -> Array:
        """Every pixel's (x, y), row by row: (height * width, 2)."""
        return np.indices((self.height, self.width), dtype=float)[::-1].reshape(2, -1).T


@kernel
def chart_to_ray(u: float, v: float) -> Vector3:
    scale = 4.0 / (4.0 + u * u + v * v)
    return scale * u, scale * v, 2.0 * scale - 1.0


@kernel
def ray_to_chart(ray: Vector3) -> tuple[float, float]:
    scale = 2.0 / (np.sqrt(dot(ray, ray)) + ray[2])
    return scale * ray[0], scale * ray[1]


@kernel
def _radial_gain(lens: Array, square: float) -> float:
    if lens[_FISHEYE]:
        return 1 + square * (lens[4] + square * (lens[5] + square * (lens[6] + square * lens[7])))
    numerator = 1 + square * (lens[4] + square * (lens[5] + square * lens[8]))
    return numerator / (1 + square * (lens[9] + square * (lens[10] + square * lens[11])))


@kernel
def _depth(lens: Array, sideways_squared: float, z: float) -> float:
    """As `Sphere` defines it."""
    shifted = z + lens[_XI] * np.sqrt(sideways_squared + z * z)
    reach = np.sqrt(lens[_BETA] * sideways_squared + shifted * shifted)
    return (lens[_ALPHA] * reach + (1 - lens[_ALPHA]) * shifted) / (1 + lens[_XI])


@kernel
def project(lens: Array, ray: Vector3) -> tuple[float, float]:
    """The pixel of a direction of any length."""
    if lens[_FISHEYE]:
        sideways = np.sqrt(ray[0] ** 2 + ray[1] ** 2) + 1e-30
        angle = np.arctan2(sideways, ray[2])
        square = angle * angle
        gain = angle * _radial_gain(lens, square) / sideways
        x, y = gain * ray[0], gain * ray[1]
    else:
        depth = ray[2]
        if lens[_CURVED]:
            seen = ray[2] >= lens[_MIN_COSINE] * np.sqrt(dot(ray, ray))
            depth = _depth(lens, ray[0] ** 2 + ray[1] ** 2, ray[2]) if seen else -1.0
        a, b = ray[0] / depth, ray[1] / depth
        square = a * a + b * b if depth > 0 else np.inf
        gain = _radial_gain(lens, square)
        x = gain * a + 2 * lens[6] * a * b + lens[7] * (square + 2 * a * a)
        y = gain * b + 2 * lens[7] * a * b + lens[6] * (square + 2 * b * b)
    if not square <= lens[_MAX_RADIUS_SQUARED]:
        return np.nan, np.nan
    return lens[0] * x + lens[2], lens[1] * y + lens[3]


@exported
def unproject(lens: Vector, x: float, y: float) -> tuple[float, float, float, float, float, float]:
    """A pixel's chart coordinates u and v, then du/dx, du/dy, dv/dx and dv/dy."""
    u, v = ray_to_chart(((x - lens[2]) / lens[0], (y - lens[3]) / lens[1], 1.0))
    step = 1e-6
    for _ in range(20):
        px, py = project(lens, chart_to_ray(u, v))
        xu, yu = project(lens, chart_to_ray(u + step, v))
        xv, yv = project(lens, chart_to_ray(u, v + step))
        scale = step / ((xu - px) * (yv - py) - (xv - px) * (yu - py))
        ux, uy, vx, vy = scale * (yv - py), scale * (px - xv), scale * (py - yu), scale * (xu - px)
        du, dv = ux * (x - px) + uy * (y - py), vx * (x - px) + vy * (y - py)
        u, v = u + du, v + dv
        if du * du + dv * dv < 1e-12:
            return u, v, ux, uy, vx, vy
    return np.nan, np.nan, np.nan, np.nan, np.nan, np.nan


@kernel
def pixel_to_ray(lens: Array, x: float, y: float) -> Vector3:
    chart = unproject(lens, x, y)
    return chart_to_ray(chart[0], chart[1])


@exported
def _project_all(lens: Vector, points: Matrix) -> Array:
    pixels = np.empty((len(points), 2))
    for i in range(len(points)):
        pixels[i, 0], pixels[i, 1] = project(lens, (points[i, 0], points[i, 1], points[i, 2]))
    return pixels


@exported
def _rays(lens: Vector, pixels: Matrix) -> Array:
    rays = np.empty((len(pixels), 3))
    for i in range(len(pixels)):
        rays[i, 0], rays[i, 1], rays[i, 2] = pixel_to_ray(lens, pixels[i, 0], pixels[i, 1])
    return rays


def chart_rays(chart: Array) -> Array:
    """(N, 3) unit rays, from (N, 2) places in the chart."""
    return np.column_stack(chart_to_ray(*chart.T))


def chart_places(rays: Array) -> Array:
    """The reverse, for rays of any length."""
    return 2 * rays[:, :2] / (np.linalg.norm(rays, axis=1, keepdims=True) + rays[:, 2:])


def inverse_ranges_along(turned: Array, travel: Array, seen: Array, damping: float = 0.0) -> Array:
    """At which (N, 3) rays, `turned` into a second camera's frame and moved by `travel`, lie along `seen`."""
    at_infinity, per_unit = np.cross(turned, seen), np.cross(travel, seen)
    return -(at_infinity * per_unit).sum(axis=1) / (np.square(per_unit).sum(axis=1) + damping)
