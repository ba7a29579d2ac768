"""The nearest lens with four distortion coefficients, for programs that take no more."""

from dataclasses import replace

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.geometry.camera import PINHOLE, Camera

_SAMPLES = 25  # Along each side of the image.


def worst_difference(camera: Camera, other: Camera) -> float:
    """In pixels, over the image."""
    return float(np.linalg.norm(_differences(*_samples(camera), other).reshape(-1, 2), axis=1).max())


def with_four_coefficients(camera: Camera) -> Camera:
    """A radtan or an equidistant pinhole, whichever comes closer. Its axis is the same."""
    from scipy.optimize import least_squares  # It is slow to import.

    def fitted(start: Camera) -> Camera:
        def lens(values: Array) -> Camera:
            fx, fy, cx, cy, *distortion = values.tolist()
            return replace(start, fx=fx, fy=fy, cx=cx, cy=cy, distortion=tuple(distortion))

        first = [camera.fx, camera.fy, camera.cx, camera.cy, 0.0, 0.0, 0.0, 0.0]
        return lens(
            least_squares(lambda values: _differences(*samples, lens(values)), first, x_scale="jac").x
        )

    samples, pinhole = _samples(camera), replace(camera, sphere=PINHOLE)
    fits = fitted(replace(pinhole, model="radtan")), fitted(replace(pinhole, model="equidistant"))
    return min(fits, key=lambda fit: worst_difference(camera, fit))


def _samples(camera: Camera) -> tuple[Array, Array]:
    """Pixels across the image, and their directions."""
    axes = (np.linspace(0, side - 1, _SAMPLES) for side in (camera.width, camera.height))
    pixels = np.dstack(np.meshgrid(*axes)).reshape(-1, 2)
    rays = camera.rays(pixels)
    reached = np.isfinite(rays).all(axis=1)
    return pixels[reached], rays[reached]


def _differences(pixels: Array, rays: Array, other: Camera) -> Array:
    return np.nan_to_num(other.project(rays) - pixels, nan=other.width).ravel()
