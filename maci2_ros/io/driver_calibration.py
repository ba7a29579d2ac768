"""The calibration that a driver publishes: two CameraInfo topics, and /tf_static."""

from typing import Any

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.configuration.settings import Settings
from maci2_ros.geometry.rig import DRIVER_SIGMAS
from maci2_ros.geometry.rotations import from_xyzw, invert, transform
from maci2_ros.io.calibration import Calibration, parse_camchain
from maci2_ros.io.foreign_calibration import camera_info_chain
from maci2_ros.io.messages import SIDES, Side, xyzw
from maci2_ros.io.section import Section

TF_STATIC = "/tf_static"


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
        self._parents: dict[str, tuple[str, Array]] = {}

    def add_transforms(self, message: Any) -> None:
        """From a tf2_msgs/TFMessage."""
        for stamped in message.transforms:
            rotation, position = xyzw(stamped.transform.rotation), xyzw(stamped.transform.translation)
            if abs(np.linalg.norm(rotation) - 1) < 0.01:
                self._parents[stamped.child_frame_id.strip("/")] = (
                    stamped.header.frame_id.strip("/"),
                    transform(from_xyzw(rotation / np.linalg.norm(rotation)), position),
                )

    def result(self) -> Calibration | None:
        """None until both cameras have been heard."""
        if len(self.infos) < len(SIDES):
            return None
        left, right = (_as_file(self.infos[side], self.topics[side]) for side in SIDES)
        chain = camera_info_chain(left, right, self._rectified)
        left_frame, right_frame = (self.infos[side].header.frame_id for side in SIDES)
        if (T_right_left := self._between(right_frame, left_frame)) is not None:
            chain["cam1"]["T_cn_cnm1"] = self._reconciled(chain["cam1"]["T_cn_cnm1"], T_right_left)
        source = " and ".join(self.topics.values())
        if (T_imu_cam := self._between(self.imu_frame, left_frame)) is not None:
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

    def _between(self, a: str, b: str) -> Array | None:
        """`T_a_b`, if static transforms join the two frames."""
        (root_a, T_root_a), (root_b, T_root_b) = self._in_root(a), self._in_root(b)
        return invert(T_root_a) @ T_root_b if root_a and root_a == root_b and a != b else None

    def _in_root(self, frame: str) -> tuple[str, Array]:
        frame, T = frame.strip("/"), np.eye(4)
        for _ in self._parents:  # A bound, in case the frames form a loop.
            frame, step = self._parents.get(frame, (frame, np.eye(4)))
            T = step @ T
        return frame, T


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
