"""The calibration that a driver publishes: two CameraInfo topics, and /tf_static."""

from typing import Any

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.configuration.settings import Settings
from maci2_ros.geometry.rig import DRIVER_SIGMAS
from maci2_ros.geometry.rotations import transform
from maci2_ros.io.camchain import Calibration, parse_camchain
from maci2_ros.io.foreign.camera_info import camera_info_chain
from maci2_ros.io.messages import SIDES, Side
from maci2_ros.io.section import Section
from maci2_ros.io.static_transforms import TF_STATIC, StaticTransforms


def info_topics(settings: Settings) -> dict[Side, str]:
    """As given, or beside the images, where image_transport puts it. Empty if the two would share one."""
    topics = {}
    for side in SIDES:
        beside = getattr(settings, f"{side}_topic").removesuffix("/compressed").rpartition("/")
        topics[side] = getattr(settings, f"{side}_info_topic") or f"{beside[0]}{beside[1]}camera_info"
    return {} if topics["left"] == topics["right"] else topics


def name_info_topics(settings: Settings) -> str:
    return " and ".join(info_topics(settings).values()) or "left_info_topic and right_info_topic"


class DriverCalibration:
    """Takes messages from rclpy or from a bag, in any order."""

    def __init__(self, settings: Settings) -> None:
        self._rectified, self.topics = settings.images_are_rectified, info_topics(settings)
        self.infos: dict[Side, Any] = {}
        self.imu_frame = ""
        self._transforms = StaticTransforms()

    def add_transforms(self, message: Any) -> None:
        self._transforms.add(message)

    def result(self) -> Calibration | None:
        """None until both cameras have been heard."""
        if len(self.infos) < len(SIDES):
            return None
        left, right = (_as_file(self.infos[side], self.topics[side]) for side in SIDES)
        chain = camera_info_chain(left, right, self._rectified)
        left_frame, right_frame = (self.infos[side].header.frame_id for side in SIDES)
        if (T_right_left := self._transforms.between(right_frame, left_frame)) is not None:
            chain["cam1"]["T_cn_cnm1"] = self._reconciled(chain["cam1"]["T_cn_cnm1"], T_right_left)
        source = " and ".join(self.topics.values())
        if (T_imu_cam := self._transforms.between(self.imu_frame, left_frame)) is not None:
            R_view_camera = left.numbers("rectification_matrix", (9,)).reshape(3, 3)
            if self._rectified and R_view_camera.any():
                T_imu_cam = T_imu_cam @ transform(R_view_camera.T, np.zeros(3))
            chain["cam0"]["T_imu_cam"], source = T_imu_cam, f"{source}, with {TF_STATIC}"
        return parse_camchain(Section(chain, source), DRIVER_SIGMAS)

    def _reconciled(self, by_info: Array, by_tf: Array) -> Array:
        """CameraInfo is measured, and TF often only as drawn. TF supplies what CameraInfo leaves out."""
        if not by_info[:3, 3].any():
            return by_tf
        if not self._rectified and np.allclose(by_info[:3, :3], np.eye(3)) and by_tf[:3, 3].any():
            return by_info if np.allclose(by_tf[:3, :3], np.eye(3)) else by_tf
        # The OAK's driver gives the baseline to the left camera, with the right one's sign.
        sign = -1.0 if by_info[:3, 3] @ by_tf[:3, 3] < 0 else 1.0
        return transform(by_info[:3, :3], sign * by_info[:3, 3])


def _as_file(info: Any, topic: str) -> Section:
    """As camera_calibration would save it, for the images as they arrive. ROS 1 spells in capitals."""
    D, K, R, P = (
        np.array(getattr(info, key if hasattr(info, key) else key.upper()), float) for key in "dkrp"
    )
    binning, roi = np.maximum((info.binning_x, info.binning_y), 1), info.roi
    size = np.array((roi.width, roi.height) if roi.width else (info.width, info.height)) // binning
    crop = np.diag([*1 / binning, 1.0])
    crop[:2, 2] = -np.array((roi.x_offset, roi.y_offset)) / binning
    return Section(
        {
            "image_width": size[0],
            "image_height": size[1],
            "distortion_model": info.distortion_model or "plumb_bob",
            "distortion_coefficients": D.tolist(),
            "camera_matrix": crop @ K.reshape(3, 3),
            "rectification_matrix": R,
            "projection_matrix": crop @ P.reshape(3, 4),
        },
        topic,
    )
