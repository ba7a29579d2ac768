"""Writes an estimated calibration for maci2, Kalibr, OpenVINS, VINS-Fusion and TF."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import Array
from maci2_ros.base.output import write_files
from maci2_ros.configuration.settings import Settings
from maci2_ros.estimator.state import State
from maci2_ros.geometry.camera import Camera
from maci2_ros.geometry.rig import Rig
from maci2_ros.geometry.rotations import invert, to_xyzw
from maci2_ros.io.imu_calibration import openvins_keys
from maci2_ros.io.lenses import kalibr_has, keys_of
from maci2_ros.io.saved_calibration import saved_keys, with_kalibrs_lenses
from maci2_ros.io.text import yaml_text

CAMCHAIN = "camchain-imucam.yaml"

_TF_LAUNCH = """\
# The left camera in the IMU's frame. Leave this out if a driver gives the camera a parent.
from launch import LaunchDescription
from launch_ros.actions import Node


def generate_launch_description():
    arguments = {arguments!r}
    node = Node(package="tf2_ros", executable="static_transform_publisher", arguments=arguments)
    return LaunchDescription([node])
"""


def camchain(rig: Rig, settings: Settings) -> dict[str, Any]:
    """Kalibr's camchain-imucam, with the IMU's section added."""

    def camera(model: Camera, T_cam_imu: Array, topic: str) -> dict[str, Any]:
        return {
            "T_cam_imu": T_cam_imu.tolist(),
            **keys_of(model),
            "rostopic": topic,
            "timeshift_cam_imu": float(rig.time_offset),
        }

    stereo, T_left_imu = rig.stereo, invert(rig.T_imu_cam)
    chain = {"cam0": camera(stereo.left, T_left_imu, _topics(settings)[0])}
    if not stereo.mono:
        right = camera(stereo.right, stereo.T_right_left @ T_left_imu, settings.right_topic)
        chain["cam1"] = right | {"T_cn_cnm1": stereo.T_right_left.tolist()}
    return chain | {"imu0": asdict(rig.imu_noise) | {"rostopic": settings.imu_topic}}


def _topics(settings: Settings) -> tuple[str, ...]:
    """As they are given, before `swap_cameras`."""
    return replace(settings, swap_cameras=False).image_topics


def calibration_files(given: Rig, settings: Settings, state: State, frames: Sequence[str]) -> dict[str, str]:
    """Each file's name and text. `frames` are the IMU's and the left camera's frame ids."""
    rig = replace(given, T_imu_cam=state.T_imu_cam, time_offset=state.time_offset)
    cameras, imu = _sensors(rig, settings, state.imu_rate)
    # Kalibr takes every top-level key for a camera, so ours go inside the first.
    ours = saved_keys(state, (settings.only_camera or 0) if rig.stereo.mono else None) | {"imu0": imu}
    lenses = dict(zip(cameras, (rig.stereo.left, rig.stereo.right), strict=False))
    kalibr = with_kalibrs_lenses(cameras | {"cam0": cameras["cam0"] | {"maci2": ours}}, lenses)
    files = {CAMCHAIN: yaml_text(kalibr), "static_tf.launch.py": _tf_launch(rig.T_imu_cam, frames)}
    # Neither of the other two has a key for the baseline's scale, so their transforms carry it.
    rig = replace(rig, stereo=rig.stereo.scaled(state.baseline_scale))
    # They would silently drop a fifth coefficient, and only VINS-Fusion has a wide lens, Mei's.
    projections = {keys_of(lens)["camera_model"] if kalibr_has(lens) else None for lens in lenses.values()}
    if projections == {"pinhole"}:
        files |= _openvins(*_sensors(rig, settings, state.imu_rate), state.imu_intrinsics)
    if projections <= {"pinhole", "omni"}:
        files |= _vins_fusion(rig, settings)
    return files


def _tf_launch(T_imu_cam: Array, frames: Sequence[str]) -> str:
    pose = (f"{value:.9f}" for value in (*T_imu_cam[:3, 3], *to_xyzw(T_imu_cam[:3, :3])))
    names = "x", "y", "z", "qx", "qy", "qz", "qw", "frame-id", "child-frame-id"
    options = zip(names, (*pose, frames[0], frames[1]), strict=True)
    return _TF_LAUNCH.format(arguments=[word for name, value in options for word in (f"--{name}", value)])


def _sensors(rig: Rig, settings: Settings, imu_rate: float) -> tuple[dict[str, Any], dict[str, Any]]:
    """The cameras' sections and the IMU's, with the keys that only other tools read."""
    cameras = camchain(rig, settings)
    imu = cameras.pop("imu0") | {"update_rate": round(imu_rate, 1)}
    for k, camera in enumerate(cameras.values()):
        camera["cam_overlaps"] = [other for other in range(len(cameras)) if other != k]
    return cameras, imu


def save_files(folder: Path, files: Mapping[str, str], overwrite: bool) -> None:
    """Each file appears whole or not at all, and none is touched until all are ready."""
    refuse_to_overwrite(folder, files, overwrite)
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    write_files({folder / name: text for name, text in files.items()})


def refuse_to_overwrite(folder: Path, names: Iterable[str], overwrite: bool) -> None:
    if not overwrite and (existing := [name for name in names if (folder / name).exists()]):
        raise InputError(f"{folder / existing[0]} exists: choose another folder, or ask to overwrite")


def _opencv_yaml(document: Mapping[str, Any], indent: str = "") -> str:
    """The dialect that cv::FileStorage reads. An array becomes an OpenCV matrix, a list stays a list."""

    def scalar(value: Any) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(scalar, value))}]"
        if isinstance(value, str):
            return f'"{value}"'
        return f"{value:.12e}" if isinstance(value, float) else str(value)

    lines = [] if indent else ["%YAML:1.0\n"]
    for key, value in document.items():
        if isinstance(value, np.ndarray):
            matrix = {
                "rows": value.shape[0],
                "cols": value.shape[1],
                "dt": "d",
                "data": value.ravel().tolist(),
            }
            lines.append(f"{indent}{key}: !!opencv-matrix\n{_opencv_yaml(matrix, indent + '  ')}")
        elif isinstance(value, dict):
            lines.append(f"{indent}{key}:\n{_opencv_yaml(value, indent + '  ')}")
        elif isinstance(value, list) and value and isinstance(value[0], list):
            lines.append(f"{indent}{key}:\n" + "".join(f"{indent}  - {scalar(row)}\n" for row in value))
        else:
            lines.append(f"{indent}{key}: {scalar(value)}\n")
    return "".join(lines)


def _openvins(cameras: dict[str, Any], imu: dict[str, Any], intrinsics: Array) -> dict[str, str]:
    chain = {}
    for name, camera in cameras.items():
        kept = {key: value for key, value in camera.items() if not key.startswith("T_")}
        chain[name] = {"T_imu_cam": invert(np.array(camera["T_cam_imu"])).tolist()} | kept
    imu = {"T_i_b": np.eye(4).tolist(), **imu, "time_offset": 0.0, **openvins_keys(intrinsics)}
    return {
        "openvins/kalibr_imucam_chain.yaml": _opencv_yaml(chain),
        "openvins/kalibr_imu_chain.yaml": _opencv_yaml({"imu0": imu}),
    }


def _vins_fusion(rig: Rig, settings: Settings) -> dict[str, str]:
    stereo = rig.stereo
    T_imu_right: Array = rig.T_imu_cam @ invert(stereo.T_right_left)
    lenses = {"left.yaml": stereo.left} | ({} if stereo.mono else {"right.yaml": stereo.right})

    def each(key: str, values: Iterable[Any]) -> dict[str, Any]:
        return {key.format(k): value for k, value in zip(range(len(lenses)), values, strict=False)}

    keys = {
        "imu": 1,
        "num_of_cam": len(lenses),
        "imu_topic": settings.imu_topic,
        **each("image{}_topic", _topics(settings)),
        **each("cam{}_calib", lenses),
        "image_width": stereo.left.width,
        "image_height": stereo.left.height,
        "estimate_extrinsic": 0,
        **each("body_T_cam{}", (rig.T_imu_cam, T_imu_right)),
        "estimate_td": 0,
        "td": float(rig.time_offset),
        "g_norm": settings.gravity_magnitude,
    }
    return {
        "vins_fusion/calibration.yaml": _opencv_yaml(keys),
        **{f"vins_fusion/{name}": _opencv_yaml(_camodocal(lens)) for name, lens in lenses.items()},
    }


def _camodocal(camera: Camera) -> dict[str, Any]:
    def named(names: str, values: Any) -> dict[str, float]:
        return dict(zip(names.split(), map(float, values), strict=False))

    keys = keys_of(camera)
    intrinsics, distortion = keys["intrinsics"], keys["distortion_coeffs"]
    common = {"camera_name": "camera", "image_width": camera.width, "image_height": camera.height}
    if camera.model == "equidistant":
        projection = named("k2 k3 k4 k5 mu mv u0 v0", distortion + intrinsics)
        return {"model_type": "KANNALA_BRANDT", **common, "projection_parameters": projection}
    common["distortion_parameters"] = named("k1 k2 p1 p2", distortion)
    if keys["camera_model"] == "omni":
        return {
            "model_type": "MEI",
            **common,
            "mirror_parameters": named("xi", intrinsics),
            "projection_parameters": named("gamma1 gamma2 u0 v0", intrinsics[1:]),
        }
    return {"model_type": "PINHOLE", **common, "projection_parameters": named("fx fy cx cy", intrinsics)}
