"""3D points with full covariances, from matches and their covariances.

A point is `(u, v, r)`: its direction in the chart of `geometry.camera`, and its inverse range.
To first order that is MAC-VO's Cartesian covariance, but it stays Gaussian out to infinity.
"""

from dataclasses import dataclass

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
from maci2_ros.compiled.kernels import exported, kernel
from maci2_ros.frontend.tracking.alignment import Prediction
from maci2_ros.geometry.camera import Camera, chart_to_ray, pixel_to_ray, project, unproject
from maci2_ros.geometry.rig import Stereo

EPIPOLAR_SIGMA = 0.4  # Pixels: how far a sound calibration may put a match off its curve.
_NO_DEPTH_VARIANCE = 1e4


@dataclass(frozen=True, eq=False)
class Points:
    """N points in the left camera's frame."""

    coordinates: Array
    """(N, 3): u, v, r."""
    covariance: Array
    """(N, 3, 3)."""

    @staticmethod
    def none() -> "Points":
        return Points(np.empty((0, 3)), np.empty((0, 3, 3)))

    def __len__(self) -> int:
        return len(self.coordinates)

    def __getitem__(self, which: Array | slice) -> "Points":
        if isinstance(which, slice):
            return Points(self.coordinates[which], self.covariance[which])
        rows = which.nonzero()[0] if which.dtype == bool else which  # `take` is several times faster.
        return Points(self.coordinates.take(rows, 0), self.covariance.take(rows, 0))

    @property
    def has_depth(self) -> Array:
        return self.covariance[:, 2, 2] < _NO_DEPTH_VARIANCE

    def anchored(self) -> "Points":
        """As the source of templates: each is cut at its point's pixel, which makes that exact."""
        covariance = self.covariance.copy()
        covariance[:, :2, :2] = 0.0
        return Points(self.coordinates, covariance)

    def pixels(self, camera: Camera) -> Array:
        """(N, 2)."""
        return _pixels(camera.lens, self.coordinates)

    def inverse_range_from(self, T_other_own: Array) -> Array:
        """(N,): as seen from another frame."""
        return _inverse_range_from(T_other_own, self.coordinates)

    def cartesian(self) -> tuple[Array, Array]:
        """(N, 3) positions in metres and their (N, 3, 3) covariances; r must be positive."""
        return _cartesian(self.coordinates, self.covariance)


def triangulate(
    stereo: Stereo, pixels: Array, covariance: Array, right_pixels: Array, right_covariance: Array
) -> Points:
    """Points from (N, 2) left pixels and their stereo matches, each with (N, 2, 2) covariances.

    A match is made where the left pixel is, so an error of that pixel moves both and leaves the
    disparity alone. A match that is NaN, or off the epipolar curve, gives a point without depth.
    """
    lenses = stereo.left.lens, stereo.right.lens
    measured = pixels, covariance, right_pixels, right_covariance
    return Points(*_triangulate(*lenses, stereo.T_right_left, *measured))


def predict(
    source: Camera, target: Camera, T_target_source: Array, pixels: Array, inverse_range: Array
) -> Prediction:
    """How patches at `pixels` that face the source camera appear in the target."""
    return Prediction(*_predict(source.lens, target.lens, T_target_source, pixels, inverse_range))


@kernel
def ray_derivatives(u: float, v: float) -> tuple[Vector3, Vector3]:
    """Of `chart_to_ray`, by u and by v."""
    scale = 4.0 / (4.0 + u * u + v * v)
    shrink = -0.5 * scale * scale
    return (
        (scale + shrink * u * u, shrink * u * v, 2 * shrink * u),
        (shrink * u * v, scale + shrink * v * v, 2 * shrink * v),
    )


@exported
def _predict(
    source: Vector, target: Vector, T: Matrix, pixels: Matrix, inverse_range: Vector
) -> tuple[Array, Array, Array]:
    found, warps = np.empty((len(pixels), 2)), np.empty((len(pixels), 2, 2))
    slant = np.empty((len(pixels), 2))
    for i in range(len(pixels)):
        u, v, ux, uy, vx, vy = unproject(source, pixels[i, 0], pixels[i, 1])
        r, ray = inverse_range[i], rotate(T, chart_to_ray(u, v))
        x, y = project(target, blend(1.0, ray, r, translation(T)))
        found[i, 0], found[i, 1] = x, y
        nearer = project(target, blend(1.0, ray, r * (1.0 + np.hypot(ux, vx)), translation(T)))
        slant[i, 0], slant[i, 1] = nearer[0] - x, nearer[1] - y
        for k in range(2):
            ray = chart_to_ray(u + ux, v + vx) if k == 0 else chart_to_ray(u + uy, v + vy)
            beside = project(target, blend(1.0, rotate(T, ray), r, translation(T)))
            warps[i, 0, k], warps[i, 1, k] = beside[0] - x, beside[1] - y
    return found, warps, slant


@kernel
def _form(matrix: Array, ax: float, ay: float, bx: float, by: float) -> float:
    """`a @ matrix @ b` for a 2x2 matrix."""
    return ax * (matrix[0, 0] * bx + matrix[0, 1] * by) + ay * (matrix[1, 0] * bx + matrix[1, 1] * by)


@kernel
def _inverse_range(
    lens: Array, ray: Vector3, shift: Vector3, pixel: Array, covariance: Array
) -> tuple[float, float]:
    """The r, and its variance, at which `ray + r * shift` best explains the right pixel."""
    seen = pixel_to_ray(lens, pixel[0], pixel[1])
    by_ray, by_shift = cross(seen, ray), cross(seen, shift)
    r = -dot(by_ray, by_shift) / dot(by_shift, by_shift)
    x, y = project(lens, blend(1.0, ray, r, shift))
    nearer = project(lens, blend(1.0, ray, r + 1e-3, shift))
    speed = np.hypot(nearer[0] - x, nearer[1] - y)
    tx, ty = (nearer[0] - x) / speed, (nearer[1] - y) / speed
    along = tx * (pixel[0] - x) + ty * (pixel[1] - y)
    across = tx * (pixel[1] - y) - ty * (pixel[0] - x)
    # The match must lie on the curve. On a slanted edge that fixes where it lies along it.
    across_variance = _form(covariance, -ty, tx, -ty, tx) + EPIPOLAR_SIGMA**2
    coupling = _form(covariance, tx, ty, -ty, tx)
    r += (along - coupling / across_variance * across) * 1e-3 / speed
    variance = (_form(covariance, tx, ty, tx, ty) - coupling**2 / across_variance) * (1e-3 / speed) ** 2
    if across**2 < 9.0 * across_variance and r > -2e-3 / speed:
        return r, variance
    return 0.0, _NO_DEPTH_VARIANCE


@exported
def _triangulate(
    left: Vector,
    right: Vector,
    T: Matrix,
    pixels: Matrix,
    covariance: Matrices,
    right_pixels: Matrix,
    right_covariance: Matrices,
) -> tuple[Array, Array]:
    points, covariances = np.zeros((len(pixels), 3)), np.zeros((len(pixels), 3, 3))
    for i in range(len(pixels)):
        u, v, ux, uy, vx, vy = unproject(left, pixels[i, 0], pixels[i, 1])
        points[i, 0], points[i, 1] = u, v
        covariances[i, 0, 0] = _form(covariance[i], ux, uy, ux, uy)
        covariances[i, 1, 1] = _form(covariance[i], vx, vy, vx, vy)
        covariances[i, 0, 1] = covariances[i, 1, 0] = _form(covariance[i], ux, uy, vx, vy)
        covariances[i, 2, 2] = _NO_DEPTH_VARIANCE
        if not np.isnan(right_pixels[i, 0]):
            ray = rotate(T, chart_to_ray(u, v))
            points[i, 2], covariances[i, 2, 2] = _inverse_range(
                right, ray, translation(T), right_pixels[i], right_covariance[i]
            )
    return points, covariances


@exported
def _inverse_range_from(T: Matrix, points: Matrix) -> Array:
    inverse_range = np.empty(len(points))
    for i in range(len(points)):
        moved = blend(1.0, rotate(T, chart_to_ray(points[i, 0], points[i, 1])), points[i, 2], translation(T))
        inverse_range[i] = points[i, 2] / np.sqrt(dot(moved, moved))
    return inverse_range


@exported
def _pixels(lens: Vector, points: Matrix) -> Array:
    pixels = np.empty((len(points), 2))
    for i in range(len(points)):
        pixels[i, 0], pixels[i, 1] = project(lens, chart_to_ray(points[i, 0], points[i, 1]))
    return pixels


@exported
def _cartesian(points: Matrix, covariances: Matrices) -> tuple[Array, Array]:
    positions, spreads = np.empty((len(points), 3)), np.zeros((len(points), 3, 3))
    jacobian = np.empty((3, 3))
    for i in range(len(points)):
        u, v, r = points[i, 0], points[i, 1], points[i, 2]
        ray, (by_u, by_v) = chart_to_ray(u, v), ray_derivatives(u, v)
        for k in range(3):
            positions[i, k] = ray[k] / r
            jacobian[k, 0], jacobian[k, 1], jacobian[k, 2] = by_u[k] / r, by_v[k] / r, -ray[k] / r**2
        add_propagated(jacobian, covariances[i], spreads[i])
    return positions, spreads


@kernel
def add_propagated(jacobian: Array, covariance: Array, total: Array) -> None:
    """Add `jacobian @ covariance @ jacobian.T` to `total`, all 3x3."""
    for i in range(3):
        row = rotate(covariance, (jacobian[i, 0], jacobian[i, 1], jacobian[i, 2]))
        for j in range(3):
            total[i, j] += dot(row, (jacobian[j, 0], jacobian[j, 1], jacobian[j, 2]))
