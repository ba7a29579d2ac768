"""Rewrites VINS-Fusion's, ORB-SLAM3's and ROS's calibration files as Kalibr camchains."""

from collections.abc import Iterable
from typing import Any, cast

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import Array
from maci2_ros.geometry.rig import GUESS_SIGMAS, TARGET_SIGMAS, with_unknown_offset
from maci2_ros.geometry.rotations import invert, transform
from maci2_ros.io.section import Section
from maci2_ros.io.text import File

CAMERA_INFO_FILES = "left.yaml", "right.yaml"
"""As ROS's camera_calibration saves a stereo pair."""
_VINS_NO_GUESS = 2
_NOISES = (
    "gyroscope_noise_density",
    "accelerometer_noise_density",
    "gyroscope_random_walk",
    "accelerometer_random_walk",
)


def as_camchain(document: Section, file: File, rectified: bool) -> tuple[Section, Array]:
    """With the sigmas that its source implies. A document in none of these forms is returned as it is."""
    folder, keys = cast(File, file.parent), document.values
    if "cam0_calib" in keys:
        return Section(_vins_fusion(document, folder), document.where), _vins_sigmas(document)
    if "Camera.type" in keys:
        return Section(_orb_slam3(document), document.where), TARGET_SIGMAS
    if "camera_matrix" in keys:
        if file.name not in CAMERA_INFO_FILES:
            raise InputError(
                f"{file} is of one camera: give the folder with a stereo pair's left.yaml and right.yaml"
            )
        left, right = (Section.open(folder / name) for name in CAMERA_INFO_FILES)
        return Section(camera_info_chain(left, right, rectified), str(folder)), GUESS_SIGMAS
    if "value0" in keys:
        raise InputError(f"{file} is a Basalt calibration, which is not supported: calibrate with Kalibr")
    if "cam0" not in keys and ("imu0" in keys or _NOISES[0] in keys):
        raise InputError(
            f"{file} is of an IMU: give it as imu_calibration, and a camchain as the calibration"
        )
    if "T_BS" in keys:
        raise InputError(f"{file} is of one sensor: give the folder that holds cam0, cam1 and imu0")
    return document, TARGET_SIGMAS


def _each(section: Section, names: Iterable[str]) -> list[float]:
    return [float(section.numbers(name, (1,))[0]) for name in names]


def _camera(
    size: list[float], intrinsics: list[float], model: str, coefficients: list[float]
) -> dict[str, Any]:
    return {
        "resolution": size,
        "intrinsics": intrinsics,
        "distortion_model": model,
        "distortion_coeffs": coefficients,
    }


def _renamed(section: Section, names: Iterable[str], old_names: Iterable[str]) -> dict[str, Any]:
    return {
        name: section.values[old] for name, old in zip(names, old_names, strict=True) if old in section.values
    }


def _vins_fusion(config: Section, folder: File) -> dict[str, Any]:
    chain = {
        "imu0": _renamed(config, (*_NOISES, "rostopic"), ("gyr_n", "acc_n", "gyr_w", "acc_w", "imu_topic"))
    }
    for k in range(2):
        lens = Section.open(folder / str(config.values[config.key(f"cam{k}_calib")]))
        model, size = (
            str(lens.values.get("model_type", "PINHOLE")).upper(),
            _each(lens, ("image_width", "image_height")),
        )
        if model not in ("PINHOLE", "KANNALA_BRANDT"):
            raise InputError(
                f"{lens.where}: the camera model {model} is not supported; use PINHOLE or KANNALA_BRANDT"
            )
        projection = lens.section("projection_parameters")
        if model == "PINHOLE":
            distortion = _each(lens.section("distortion_parameters"), ("k1", "k2", "p1", "p2"))
            camera = _camera(size, _each(projection, ("fx", "fy", "cx", "cy")), "radtan", distortion)
        else:
            distortion = _each(projection, ("k2", "k3", "k4", "k5"))
            camera = _camera(size, _each(projection, ("mu", "mv", "u0", "v0")), "equidistant", distortion)
        chain[f"cam{k}"] = camera | _renamed(
            config, ("rostopic", "timeshift_cam_imu"), (f"image{k}_topic", "td")
        )
    if not {"body_T_cam0", "body_T_cam1"} <= config.values.keys():
        raise InputError(
            f"{config.where} needs body_T_cam0 and body_T_cam1. With no mounting, give the first as the "
            "identity, the second as the right camera's pose in the left's frame, and estimate_extrinsic: 2"
        )
    T_body_left, T_body_right = (config.transform(f"body_T_cam{k}") for k in range(2))
    chain["cam1"]["T_cn_cnm1"] = invert(T_body_right) @ T_body_left
    if _vins_mode(config, "estimate_extrinsic", 2) != _VINS_NO_GUESS:
        chain["cam0"]["T_imu_cam"] = T_body_left
    return chain


def _vins_sigmas(config: Section) -> Array:
    sigmas = GUESS_SIGMAS if _vins_mode(config, "estimate_extrinsic", 2) else TARGET_SIGMAS
    return with_unknown_offset(sigmas) if _vins_mode(config, "estimate_td", 1) else sigmas


def _vins_mode(config: Section, key: str, highest: int) -> int:
    """VINS-Fusion reads a missing key as zero."""
    if (mode := config.number(key, 0)) not in range(highest + 1):
        choices = " or ".join(map(str, range(highest + 1)))
        raise InputError(f"{config.where}: {key} must be {choices}, not {mode:g}")
    return int(mode)


def _orb_slam3(config: Section) -> dict[str, Any]:
    models = {
        "PinHole": ("radtan", ("k1", "k2", "p1", "p2", "k3")),
        "KannalaBrandt8": ("equidistant", ("k1", "k2", "k3", "k4")),
        "Rectified": ("none", ()),
    }
    kind = str(config.values["Camera.type"])
    if kind not in models:
        raise InputError(
            f"{config.where}: the camera model {kind} is not supported; use one of {', '.join(models)}"
        )
    (model, coefficients), size = models[kind], _each(config, ("Camera.width", "Camera.height"))
    chain = {
        "imu0": _renamed(config, _NOISES, ("IMU.NoiseGyro", "IMU.NoiseAcc", "IMU.GyroWalk", "IMU.AccWalk"))
    }
    for name, prefix in (("cam0", "Camera1"), ("cam1", "Camera1" if kind == "Rectified" else "Camera2")):
        intrinsics = _each(config, (f"{prefix}.{key}" for key in ("fx", "fy", "cx", "cy")))
        chain[name] = _camera(
            size, intrinsics, model, [config.number(f"{prefix}.{key}", 0.0) for key in coefficients]
        )
    if kind == "Rectified":
        T_left_right = transform(np.eye(3), np.array([*_each(config, ["Stereo.b"]), 0.0, 0.0]))
    else:
        T_left_right = config.transform("Stereo.T_c1_c2")
    chain["cam1"]["T_cn_cnm1"] = invert(T_left_right)
    if "IMU.T_b_c1" in config.values:
        chain["cam0"]["T_imu_cam"] = config.transform("IMU.T_b_c1")
        chain["cam0"]["timeshift_cam_imu"] = 0.0  # ORB-SLAM3 requires synchronized stamps.
    return chain


def camera_info_chain(left: Section, right: Section, rectified: bool) -> dict[str, Any]:
    """Each camera_info turns its camera into a common view, in which P holds its lens and its offset."""
    chain, T_view_camera = {}, []
    for name, info in (("cam0", left), ("cam1", right)):
        K, R = (info.numbers(f"{key}_matrix", (9,)).reshape(3, 3) for key in ("camera", "rectification"))
        P = info.numbers("projection_matrix", (12,)).reshape(3, 4)
        lens = P if rectified else K
        if not (lens[0, 0] and lens[1, 1]):
            raise InputError(
                f"{info.where}: its {'P' if rectified else 'K'} is zero, so the camera was never "
                "calibrated: calibrate it, or give a calibration file"
            )
        model = "none" if rectified else str(info.values.get("distortion_model", "plumb_bob"))
        distortion = np.trim_zeros(info.numbers("distortion_coefficients", range(15)), "b").tolist()
        distortion += [0.0] * ((8 if len(distortion) > 5 else 4) - len(distortion))
        size, intrinsics = _each(info, ("image_width", "image_height")), lens[[0, 1, 0, 1], [0, 1, 2, 2]]
        chain[name] = _camera(size, intrinsics.tolist(), model, distortion)
        position = np.array([-P[k, 3] / P[k, k] if P[k, k] else 0.0 for k in range(2)] + [0.0])
        T_view_camera.append(transform(R if R.any() and not rectified else np.eye(3), position))
    chain["cam1"]["T_cn_cnm1"] = invert(T_view_camera[1]) @ T_view_camera[0]
    return chain
