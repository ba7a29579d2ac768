"""ORB-SLAM3's settings, of one camera or two: of version 1.0, and from before it."""

from typing import Any

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import Array
from maci2_ros.geometry.rotations import invert, transform
from maci2_ros.io.foreign.camera_info import camera_info_chain
from maci2_ros.io.imu_calibration import NOISES
from maci2_ros.io.lenses import lens_keys
from maci2_ros.io.section import Section

_MODELS = {
    "PinHole": ("radtan", "k1 k2 p1 p2 k3"),
    "KannalaBrandt8": ("equidistant", "k1 k2 k3 k4"),
    "Rectified": ("none", ""),
}
_SECOND_CAMERA = "Camera2.", "Stereo.b", "Stereo.T_c1_c2", "Camera.bf", "Tlr", "LEFT.", "RIGHT."
_INFO_KEYS = {
    "image_width": "width",
    "image_height": "height",
    "camera_matrix": "K",
    "distortion_coefficients": "D",
    "rectification_matrix": "R",
    "projection_matrix": "P",
}


def orb_slam3_chain(config: Section, rectified: bool) -> dict[str, Any]:
    stated = str(config.values.get("Camera.type", "PinHole"))
    kind = next((name for name in _MODELS if name.lower() == stated.strip().lower()), stated)
    if kind not in _MODELS:
        raise InputError(
            f"{config.where}: the camera model {kind} is not supported; use one of {', '.join(_MODELS)}"
        )
    old = "Camera1.fx" not in config.values
    if _is_of_one_camera(config):
        chain = {"cam0": _lens(config, kind, "Camera" if old else "Camera1")}
    else:
        chain = _old_cameras(config, kind, rectified) if old else _cameras(config, kind)
    noises = "IMU.NoiseGyro", "IMU.NoiseAcc", "IMU.GyroWalk", "IMU.AccWalk"
    chain["imu0"] = dict(config.renamed(NOISES, noises).values)
    if (key := "Tbc" if old else "IMU.T_b_c1") in config.values:
        T_imu_cam = config.transform(key)
        if rectified and "LEFT.R" in config.values:  # Its own examples give the unrectified camera's.
            T_imu_cam = T_imu_cam @ transform(config.rotation("LEFT.R").T, np.zeros(3))
        # ORB-SLAM3 requires synchronized stamps.
        chain["cam0"] |= {"T_imu_cam": T_imu_cam, "timeshift_cam_imu": 0.0}
    return chain


def _cameras(config: Section, kind: str) -> dict[str, Any]:
    if kind == "Rectified":
        return _pair(config, kind, "Camera1", "Camera1", _beside(config.each("Stereo.b")[0]))
    return _pair(config, kind, "Camera1", "Camera2", config.transform("Stereo.T_c1_c2"))


def _old_cameras(config: Section, kind: str, rectified: bool) -> dict[str, Any]:
    """A pinhole's `Camera` is the rectified view, and `LEFT` and `RIGHT` lead to it from the raw images."""
    if kind == "KannalaBrandt8":
        return _pair(config, kind, "Camera", "Camera2", config.transform("Tlr"))
    if "LEFT.K" in config.values:
        left, right = (
            config.renamed(_INFO_KEYS, [config.key(f"{side}.{key}") for key in _INFO_KEYS.values()])
            for side in ("LEFT", "RIGHT")
        )
        return camera_info_chain({0: left, 1: right}, rectified)
    product, focal = config.each("Camera.bf Camera.fx")
    return _pair(config, kind, "Camera", "Camera", _beside(product / focal if focal else 0.0))


def _is_of_one_camera(config: Section) -> bool:
    """An RGB-D camera's settings have a baseline too, for a second view that ORB-SLAM3 makes up."""
    keys = list(map(str, config.values))
    return any(key.endswith("DepthMapFactor") for key in keys) or not any(
        key.startswith(_SECOND_CAMERA) for key in keys
    )


def _beside(baseline: float) -> Array:
    return transform(np.eye(3), np.array([baseline, 0.0, 0.0]))


def _pair(config: Section, kind: str, left: str, right: str, T_left_right: Array) -> dict[str, Any]:
    return {
        "cam0": _lens(config, kind, left),
        "cam1": _lens(config, kind, right) | {"T_cn_cnm1": invert(T_left_right)},
    }


def _lens(config: Section, kind: str, prefix: str) -> dict[str, Any]:
    model, coefficients = _MODELS[kind]
    return lens_keys(
        config.each("Camera.width Camera.height"),
        config.each(f"{prefix}.fx {prefix}.fy {prefix}.cx {prefix}.cy"),
        model,
        [config.number(f"{prefix}.{key}", 0.0) for key in coefficients.split()],
    )
