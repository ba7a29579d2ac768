"""A lens in Kalibr's keys, to and from `Camera`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import Array
from maci2_ros.configuration.settings import MAX_IMAGE_SIDE
from maci2_ros.geometry.camera import PINHOLE, Camera, Sphere
from maci2_ros.io.section import Section

_MODELS: dict[str, Literal["radtan", "equidistant"]] = {
    "radtan": "radtan", "radial-tangential": "radtan", "plumb_bob": "radtan", "rational_polynomial": "radtan",
    "none": "radtan", "equidistant": "equidistant", "equi": "equidistant", "fisheye": "equidistant",
}  # fmt: skip
_COEFFICIENTS = {"radtan": (4, 5, 8), "equidistant": (4,)}
# What each projection's intrinsics have before fx, fy, cx and cy.
_SHAPES = {"pinhole": (), "omni": ("xi",), "ds": ("xi", "alpha"), "eucm": ("alpha", "beta")}
_POWERS = 2, 4, 1, 1, 6, 2, 4, 6  # Of the radius, that each radtan coefficient has over an undistorted point.


def lens_keys(
    size: Sequence[float],
    intrinsics: Sequence[float],
    model: str,
    coefficients: Sequence[float],
    projection: str = "pinhole",
) -> dict[str, Any]:
    return {
        "camera_model": projection,
        "intrinsics": [float(value) for value in intrinsics],
        "distortion_model": model,
        "distortion_coeffs": [float(value) for value in coefficients],
        "resolution": list(size),
    }


def pinhole_of(matrix: Array) -> list[float]:
    """fx, fy, cx and cy of a camera matrix or a projection matrix."""
    return matrix[[0, 1, 0, 1], [0, 1, 2, 2]].tolist()


def read_lens(section: Section) -> Camera:
    projection = str(section.values.get("camera_model", "pinhole")).lower()
    plain = projection in ("ds", "eucm") and "distortion_model" not in section.values
    distortion = "none" if plain else str(section.values[section.key("distortion_model")]).lower()
    model = _MODELS.get(distortion)
    if projection not in _SHAPES or model is None or (model == "equidistant" and projection != "pinhole"):
        raise InputError(
            f"{section.where}: the camera model {projection}-{distortion} is not supported; "
            "calibrate with pinhole-radtan, pinhole-equi, omni-radtan, ds-none or eucm-none"
        )
    coefficients: list[float] = []
    if distortion != "none":
        key = section.key("distortion_coeffs", "distortion_coefficients")
        coefficients = section.numbers(key, _COEFFICIENTS[model]).tolist()
    width, height = (int(side) for side in section.numbers("resolution", (2,)))
    *shape, fx, fy, cx, cy = section.numbers("intrinsics", (len(_SHAPES[projection]) + 4,)).tolist()
    sphere = Sphere(**dict(zip(_SHAPES[projection], shape, strict=True)))
    if not 128 <= min(width, height) <= max(width, height) <= MAX_IMAGE_SIDE:
        raise InputError(
            f"{section.where}: each side must have 128 to {MAX_IMAGE_SIDE} pixels, not {width}x{height}"
        )
    if not (sphere.xi > -1 and 0 <= sphere.alpha <= 1 and sphere.beta >= 0):
        raise InputError(
            f"{section.where}: {shape} cannot be {' and '.join(_SHAPES[projection])}, with which the "
            f"intrinsics of {projection} begin"
        )
    if not (fx > 1 and 0.5 < fy / fx < 2 and 0 < cx < width and 0 < cy < height):
        raise InputError(
            f"{section.where}: {[fx, fy, cx, cy]} cannot be fx, fy, cx, cy of a {width}x{height} image"
        )
    return _enlarged(Camera(width, height, fx, fy, cx, cy, model, tuple(coefficients), sphere), 1 + sphere.xi)


def keys_of(camera: Camera) -> dict[str, Any]:
    """`read_lens` gives the camera back. Kalibr does so only if `kalibr_has` it."""
    sphere = camera.sphere
    projection = (
        "pinhole" if sphere == PINHOLE else "eucm" if not sphere.xi else "ds" if sphere.alpha else "omni"
    )
    stated = _enlarged(camera, 1 / (1 + sphere.xi))
    intrinsics = *(getattr(sphere, name) for name in _SHAPES[projection]), stated.fx, stated.fy
    size, intrinsics = (camera.width, camera.height), (*intrinsics, camera.cx, camera.cy)
    if projection in ("ds", "eucm") and not any(camera.distortion):
        return lens_keys(size, intrinsics, "none", [], projection)
    coefficients = stated.distortion if any(stated.distortion[4:]) else stated.distortion[:4] or (0.0,) * 4
    return lens_keys(size, intrinsics, camera.model, coefficients, projection)


def kalibr_has(camera: Camera) -> bool:
    """Kalibr takes four distortion coefficients, and none for a double sphere or an extended unified lens."""
    return not any(camera.distortion[0 if camera.sphere.alpha else 4 :])


def _enlarged(camera: Camera, factor: float) -> Camera:
    """The same projection, for undistorted points that are `factor` times as far from the axis."""
    distortion = (value / factor**power for value, power in zip(camera.distortion, _POWERS, strict=False))
    return replace(camera, fx=camera.fx / factor, fy=camera.fy / factor, distortion=tuple(distortion))
