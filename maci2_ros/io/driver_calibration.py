"""The calibration that a driver publishes: a CameraInfo topic for each camera, and /tf_static."""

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
    """As given, or beside the images, where image_transport puts it. Empty if the two would share one.

    The right camera alone still has a use for the left's, whose frame tells what its own means.
    """
    topics = {}
    for side in SIDES:
        images = getattr(settings, f"{side}_topic").removesuffix("/compressed")
        beside = images and "".join(images.rpartition("/")[:2]) + "camera_info"
        if topic := getattr(settings, f"{side}_info_topic") or beside:
            topics[side] = topic
    if topics.get("left") == topics.get("right"):
        return {}
    return {side: topic for side, topic in topics.items() if side == "left" or side in _sides(settings)}


def name_info_topics(settings: Settings) -> str:
    topics = info_topics(settings)
    return " and ".join(topics.get(side, f"{side}_info_topic") for side in _sides(settings))


def _sides(settings: Settings) -> tuple[Side, ...]:
    """Of the cameras in use."""
    return SIDES if settings.only_camera is None else (SIDES[settings.only_camera % 2],)


class DriverCalibration:
    """Takes messages from rclpy or from a bag, in any order."""

    def __init__(self, settings: Settings) -> None:
        self._rectified, self.topics = settings.images_are_rectified, info_topics(settings)
        self._name, self.needed = name_info_topics(settings), _sides(settings)
        self.infos: dict[Side, Any] = {}
        self.imu_frame = ""
        self._transforms = StaticTransforms()

    def add_transforms(self, message: Any) -> None:
        self._transforms.add(message)

    def result(self) -> Calibration | None:
        """None until each camera in use has been heard."""
        if not self.infos.keys() >= set(self.needed):
            return None
        chain = self._pair() if self.needed == SIDES else self._single(self.needed[0])
        mounted = any("T_imu_cam" in camera for camera in chain.values())
        source = f"{self._name}, with {TF_STATIC}" if mounted else self._name
        cameras = "" if self.needed == SIDES else f"cam{SIDES.index(self.needed[0])}"
        return parse_camchain(Section(chain, source), DRIVER_SIGMAS, Settings(cameras=cameras))

    def _pair(self) -> dict[str, Any]:
        chain = camera_info_chain(dict(enumerate(map(self._file, SIDES))), self._rectified)
        if (T_right_left := self._transforms.between(self._frame("right"), self._frame("left"))) is not None:
            chain["cam1"]["T_cn_cnm1"] = self._reconciled(chain["cam1"]["T_cn_cnm1"], T_right_left)
        chain["cam0"] |= self._mounting("left")
        return chain

    def _single(self, side: Side) -> dict[str, Any]:
        """By ROS's convention the right CameraInfo has the left camera's frame, and its own offset in P.

        Many drivers give it a frame of its own all the same. Without the left's, its mounting is unknown.
        """
        number, file = SIDES.index(side), self._file(side)
        chain = camera_info_chain({number: file}, self._rectified)
        offset = side == "right" and file.numbers("projection_matrix", (12,))[3::4].any()
        if side == "right" and "left" in self.infos:
            mounting = {} if self._frame("left") == self._frame(side) else self._mounting(side)
            if offset and not mounting:
                return self._pair()
        else:
            mounting = {} if offset else self._mounting(side)
        chain[f"cam{number}"] |= mounting
        return chain

    def _mounting(self, side: Side) -> dict[str, Array]:
        if (T_imu_cam := self._transforms.between(self.imu_frame, self._frame(side))) is None:
            return {}
        R_view_camera = self._file(side).matrix("rectification_matrix", 3)
        if self._rectified and R_view_camera.any():
            T_imu_cam = T_imu_cam @ transform(R_view_camera.T, np.zeros(3))
        return {"T_imu_cam": T_imu_cam}

    def _file(self, side: Side) -> Section:
        return _as_file(self.infos[side], self.topics[side])

    def _frame(self, side: Side) -> str:
        return str(self.infos[side].header.frame_id).strip("/")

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
