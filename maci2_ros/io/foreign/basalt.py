"""Basalt's calibration.json."""

from typing import Any

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.geometry.rotations import from_xyzw, transform
from maci2_ros.io.imu_calibration import NOISES
from maci2_ros.io.lenses import lens_keys
from maci2_ros.io.section import Section

# Kalibr's projection, the intrinsics that come before fx in it, Kalibr's distortion, and its coefficients.
_MODELS = {
    "pinhole": ("pinhole", "", "none", ""),
    "pinhole-radtan8": ("pinhole", "", "radtan", "k1 k2 p1 p2 k3 k4 k5 k6"),
    "kb4": ("pinhole", "", "equidistant", "k1 k2 k3 k4"),
    "ds": ("ds", "xi alpha", "none", ""),
    "eucm": ("eucm", "alpha beta", "none", ""),
    "ucm": ("eucm", "alpha beta", "none", ""),
}


def basalt_chain(calibration: Section) -> dict[str, Any]:
    poses, lenses, sizes = (
        calibration.entries(key, "cam") for key in ("T_imu_cam", "intrinsics", "resolution")
    )
    timeshift = calibration.number("cam_time_offset_ns", 0.0) / NS_PER_S
    chain = {
        name: _lens(lenses.section(name), sizes.numbers(name, (2,)).tolist())
        | {"T_imu_cam": _pose(poses.section(name)), "timeshift_cam_imu": timeshift}
        for name in lenses.values
    }
    noises = calibration.renamed(
        NOISES, ("gyro_noise_std", "accel_noise_std", "gyro_bias_std", "accel_bias_std")
    )
    densities = {name: noises.numbers(name, (1, 3)).max() for name in noises.values}
    return chain | {"imu0": densities | _gains(calibration)}


def _pose(pose: Section) -> Array:
    xyzw = np.array(pose.each("qx qy qz qw"))
    if abs(np.linalg.norm(xyzw) - 1) > 0.01:
        raise InputError(f"{pose.where}: its quaternion has the length {np.linalg.norm(xyzw):.3g}, not 1")
    return transform(from_xyzw(xyzw / np.linalg.norm(xyzw)), np.array(pose.each("px py pz")))


def _lens(camera: Section, size: list[float]) -> dict[str, Any]:
    if (kind := str(camera.values[camera.key("camera_type")]).strip().lower()) not in _MODELS:
        raise InputError(
            f"{camera.where}: the camera model {kind} is not supported; use one of {', '.join(_MODELS)}"
        )
    projection, shape, model, coefficients = _MODELS[kind]
    lens = camera.section("intrinsics", "Basalt writes one for each camera")
    if kind == "ucm":
        lens = Section({**lens.values, "beta": 1.0}, lens.where)
    return lens_keys(size, lens.each(f"{shape} fx fy cx cy"), model, lens.each(coefficients), projection)


def _gains(calibration: Section) -> dict[str, Array]:
    """As OpenVINS's keys. Basalt's correction is `(1 + S) raw - bias`, with S by columns after the bias."""
    gyro, accel = np.eye(3), np.eye(3)
    if "calib_gyro_bias" in calibration.values:
        gyro += calibration.numbers("calib_gyro_bias", (12,))[3:].reshape(3, 3).T
    if "calib_accel_bias" in calibration.values:
        accel.T[np.triu_indices(3)] += calibration.numbers("calib_accel_bias", (9,))[3:]
    return {"Tw": np.linalg.pinv(gyro), "Ta": np.linalg.pinv(accel)}
