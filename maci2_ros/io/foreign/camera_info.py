"""ROS's camera_info, from a driver or as camera_calibration saves it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.geometry.rotations import invert, transform
from maci2_ros.io.lenses import lens_keys, pinhole_of
from maci2_ros.io.section import Section

CAMERA_INFO_FILES = "left.yaml", "right.yaml"


def camera_info_chain(infos: Mapping[int, Section], rectified: bool) -> dict[str, Any]:
    """Of camera 0, camera 1 or both. Each is turned into a common view, where P holds its lens and offset."""
    chain, T_view_camera = {}, []
    for number, info in infos.items():
        K, R = (info.matrix(f"{key}_matrix", 3) for key in ("camera", "rectification"))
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
        size = info.each("image_width image_height")
        chain[f"cam{number}"] = lens_keys(size, pinhole_of(lens), model, distortion)
        position = np.array([-P[k, 3] / P[k, k] if P[k, k] else 0.0 for k in range(2)] + [0.0])
        T_view_camera.append(transform(R if R.any() and not rectified else np.eye(3), position))
    if len(chain) == 2:
        chain["cam1"]["T_cn_cnm1"] = invert(T_view_camera[1]) @ T_view_camera[0]
    return chain
