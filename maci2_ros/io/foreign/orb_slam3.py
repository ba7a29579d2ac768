"""ORB-SLAM3's stereo settings: of version 1.0, and from before it."""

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
    if "DepthMapFactor" in config.values:
        raise InputError(f"{config.where} is of an RGB-D camera, and a stereo calibration is needed")
    if kind not in _MODELS:
        raise InputError(
            f"{config.where}: the camera model {kind} is not supported; use one of {', '.join(_MODELS)}"
        )
    old = "Camera1.fx" not in config.values
    chain = _old_cameras(config, kind, rectified) if old else _cameras(config, kind)
    noises = "IMU.NoiseGyro", "IMU.NoiseAcc", "IMU.GyroWalk", "IMU.AccWalk"
    chain["imu0"] = config.renamed(NOISES, noises).values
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
    _require_stereo(config, "Camera2.fx")
    return _pair(config, kind, "Camera1", "Camera2", config.transform("Stereo.T_c1_c2"))


def _old_cameras(config: Section, kind: str, rectified: bool) -> dict[str, Any]:
    """A pinhole's `Camera` is the rectified view, and `LEFT` and `RIGHT` lead to it from the raw images."""
    if kind == "KannalaBrandt8":
        _require_stereo(config, "Tlr")
        return _pair(config, kind, "Camera", "Camera2", config.transform("Tlr"))
    if "LEFT.K" in config.values:
        left, right = (
            config.renamed(_INFO_KEYS, [config.key(f"{side}.{key}") for key in _INFO_KEYS.values()])
            for side in ("LEFT", "RIGHT")
        )
        return camera_info_chain(left, right, rectified)
    _require_stereo(config, "Camera.bf")
    product, focal = config.each("Camera.bf Camera.fx")
    return _pair(config, kind, "Camera", "Camera", _beside(product / focal if focal else 0.0))


def _require_stereo(config: Section, key: str) -> None:
    if key not in config.values:
        raise InputError(
            f"{config.where} has no {key}, so it is of one camera: a stereo calibration is needed"
        )


def _beside(baseline: float) -> Array:
    return transform(np.eye(3), np.array([baseline, 0.0, 0.0]))


def _pair(config: Section, kind: str, left: str, right: str, T_left_right: Array) -> dict[str, Any]:
    (model, coefficients), size = _MODELS[kind], config.each("Camera.width Camera.height")
    chain = {
        name: lens_keys(
            size,
            config.each(f"{prefix}.fx {prefix}.fy {prefix}.cx {prefix}.cy"),
            model,
            [config.number(f"{prefix}.{key}", 0.0) for key in coefficients.split()],
        )
        for name, prefix in (("cam0", left), ("cam1", right))
    }
    chain["cam1"]["T_cn_cnm1"] = invert(T_left_right)
    return chain
