"""Tells which program's file a document is."""

from typing import cast

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import Array
from maci2_ros.geometry.rig import GUESS_SIGMAS, TARGET_SIGMAS
from maci2_ros.io.foreign.basalt import basalt_chain
from maci2_ros.io.foreign.camera_info import CAMERA_INFO_FILES, camera_info_chain
from maci2_ros.io.foreign.kitti import KITTI_FILES, kitti_chain
from maci2_ros.io.foreign.orb_slam3 import orb_slam3_chain
from maci2_ros.io.foreign.vins_fusion import (
    camodocal_chain,
    vins_fusion_chain,
    vins_fusion_sigmas,
    vins_mono_chain,
)
from maci2_ros.io.imu_calibration import NOISES
from maci2_ros.io.section import Section
from maci2_ros.io.text import File


def as_camchain(document: Section, file: File, rectified: bool) -> tuple[Section, Array]:
    """With the sigmas that its source implies. A document in none of these forms is returned as it is.

    `rectified` chooses, where a file describes both the raw images and the rectified ones.
    """
    folder, keys = cast(File, file.parent), document.values
    if "cam0_calib" in keys:
        return Section(vins_fusion_chain(document, folder), document.where), vins_fusion_sigmas(document)
    if keys.keys() & {"Camera.type", "Camera.fx", "Camera1.fx"}:
        return Section(orb_slam3_chain(document, rectified), document.where), TARGET_SIGMAS
    if "value0" in keys:
        return Section(basalt_chain(document.section("value0")), document.where), TARGET_SIGMAS
    if file.name in KITTI_FILES:
        return Section(kitti_chain(folder, rectified), str(folder)), TARGET_SIGMAS
    if "camera_matrix" in keys:
        if file.name not in CAMERA_INFO_FILES:
            return Section(camera_info_chain({0: document}, rectified), document.where), GUESS_SIGMAS
        files = (folder / name for name in CAMERA_INFO_FILES)
        infos = {k: Section.open(own) for k, own in enumerate(files) if own.exists()}
        return Section(camera_info_chain(infos, rectified), str(folder)), GUESS_SIGMAS
    if keys.keys() & {"image_topic", "estimate_extrinsic", "extrinsicRotation"}:
        return Section(vins_mono_chain(document), document.where), vins_fusion_sigmas(document)
    if "projection_parameters" in keys:
        return Section(camodocal_chain(document, file), document.where), GUESS_SIGMAS
    if not keys.keys() & {"cam0", "cam1"} and ("imu0" in keys or NOISES[0] in keys):
        raise InputError(
            f"{file} is of an IMU: give it as imu_calibration, and a camchain as the calibration"
        )
    if "T_BS" in keys and "intrinsics" not in keys:
        raise InputError(f"{file} is not of a camera: give the folder that holds cam0 and imu0")
    return document, TARGET_SIGMAS
