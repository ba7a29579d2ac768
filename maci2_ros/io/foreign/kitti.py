"""The three calibration files of a day of KITTI's raw drives."""

from typing import Any

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.geometry.rotations import transform
from maci2_ros.io.lenses import lens_keys, pinhole_of
from maci2_ros.io.section import Section
from maci2_ros.io.text import File

KITTI_FILES = "calib_cam_to_cam.txt", "calib_velo_to_cam.txt", "calib_imu_to_velo.txt"


def kitti_chain(folder: File, rectified: bool) -> dict[str, Any]:
    cameras, lidar, imu = (_open(folder / name) for name in KITTI_FILES)
    T_first_imu = _transform(lidar, "") @ _transform(imu, "")
    chain = {}
    for k in range(max(2, sum(str(key).startswith("K_") for key in cameras.values))):
        if rectified:  # All share the first camera's turned view, and P holds each one's offset in it.
            P = cameras.numbers(f"P_rect_{k:02}", (12,)).reshape(3, 4)
            lens = lens_keys(cameras.numbers(f"S_rect_{k:02}", (2,)).tolist(), pinhole_of(P), "none", [])
            T_camera_first = transform(cameras.rotation("R_rect_00"), np.linalg.pinv(P[:, :3]) @ P[:, 3])
        else:
            size, distortion = (
                cameras.numbers(f"{key}_{k:02}", (n,)).tolist() for key, n in (("S", 2), ("D", 5))
            )
            lens = lens_keys(size, pinhole_of(cameras.matrix(f"K_{k:02}", 3)), "radtan", distortion)
            T_camera_first = _transform(cameras, f"_{k:02}")
        chain[f"cam{k}"] = lens | {"T_cam_imu": T_camera_first @ T_first_imu, "timeshift_cam_imu": 0.0}
    return chain


def _open(file: File) -> Section:
    """Each line is YAML, whose value is numbers with spaces between them."""
    lines = Section.open(file)
    return Section({key: str(value).split() for key, value in lines.values.items()}, lines.where)


def _transform(file: Section, suffix: str) -> Array:
    return transform(file.rotation(f"R{suffix}"), file.numbers(f"T{suffix}", (3,)))
