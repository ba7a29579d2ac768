"""Listens for the calibration that a driver publishes. Each node does so for itself."""

from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Imu

from maci2_ros.configuration.settings import Settings
from maci2_ros.io.driver_calibration import DriverCalibration
from maci2_ros.io.messages import Side
from maci2_ros.nodes.ros_extras import follow_static_transforms
from maci2_ros.nodes.topic_input import TopicInput


class _FirstMessage:
    """Hears one message from a topic, and one more whenever its publishers change."""

    def __init__(self, node: Node, topic: str, kind: Any, receive: Callable[[Any], None]) -> None:
        self._input, self._receive = (
            TopicInput(node, topic, [kind], 1, self._on_message, latched=True),
            receive,
        )
        self._publishers: list[Any] = []
        self._wanted = True

    @property
    def published(self) -> bool:
        return bool(self._publishers)

    def refresh(self) -> None:
        publishers = [info.endpoint_gid for info in self._input.publishers()]
        self._wanted |= bool(self._publishers) and publishers != self._publishers
        self._publishers = publishers
        if self._wanted:
            self._input.follow()
        else:
            self._input.stop()

    def _on_message(self, message: Any) -> None:
        if self._wanted:
            self._wanted = False
            self._receive(message)


class DriverInput:
    """Calls `changed` whenever `collected` has taken something new."""

    def __init__(self, node: Node, settings: Settings, changed: Callable[[], None]) -> None:
        self.collected, self._changed = DriverCalibration(settings), changed
        self._cameras = {
            side: _FirstMessage(node, topic, CameraInfo, partial(self._on_info, side))
            for side, topic in self.collected.topics.items()
        }
        self._imu = _FirstMessage(node, settings.imu_topic, Imu, self._on_imu)
        follow_static_transforms(node, self._on_transforms)
        self.refresh()

    @property
    def published(self) -> bool:
        """Whether a driver offers a calibration, heard or not."""
        return all(side in self._cameras and self._cameras[side].published for side in self.collected.needed)

    def refresh(self) -> None:
        for camera in self._cameras.values():
            camera.refresh()
        if self.published or self.collected.infos:
            self._imu.refresh()

    def _on_info(self, side: Side, message: Any) -> None:
        self.collected.infos[side] = message
        self.refresh()
        self._changed()

    def _on_imu(self, message: Any) -> None:
        self.collected.imu_frame = message.header.frame_id
        self._changed()

    def _on_transforms(self, message: Any) -> None:
        self.collected.add_transforms(message)
        self._changed()
