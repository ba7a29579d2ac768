"""The player: publishes a recording, ROS 1 bags included, once the three nodes listen."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, KeyValue
from rclpy.duration import Duration
from sensor_msgs.msg import Image, Imu

from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.frontend.odometry import check_image
from maci2_ros.io.messages import FRAMES, ImuSample, Side, sides_by_source
from maci2_ros.io.recording import excerpt, open_recording
from maci2_ros.nodes.base import IMAGE_DEPTH, OK, WARN, Maci2Node, prompt
from maci2_ros.nodes.conversions import image_message, imu_message

_MAX_PAUSE_S = 2.0
_IMU_DEPTH = 100


class PlayerNode(Maci2Node):
    def __init__(self) -> None:
        super().__init__("player")
        self._messages = excerpt(open_recording(self.options.bag, self.settings), self.options.start)
        self._sides = sides_by_source(self.settings.image_topics, self.settings)
        self._outputs = {topic: self.create_publisher(Image, topic, IMAGE_DEPTH) for topic in self._sides}
        self._outputs[self.settings.imu_topic] = self.create_publisher(
            Imu, self.settings.imu_topic, prompt(round(_IMU_DEPTH * max(self.options.rate, 1)))
        )
        self._views: dict[Side, Array] = {}
        self._listening: set[str] = set()
        self._statuses = self.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 50)
        self._due: float | None = None
        self._newest_ns: int | None = None
        self.report(WARN, "waiting for the frontend, the IMU node and the initializer to listen")

    def work(self, executor: Any) -> None:
        if self._due is None:
            executor.spin_once(timeout_sec=0.02)
            if self._everyone_listens():
                self._due = time.monotonic()
                self.destroy_subscription(self._statuses)
                self.report(OK, f"playing {self.options.bag}")
            return
        message = next(self._messages, None)
        if message is None:
            for publisher in self._outputs.values():
                publisher.wait_for_all_acked(Duration(seconds=2))
            self.report(OK, "the recording has ended")
            self.finished = True
        elif isinstance(message, ImuSample):
            self._publish_on_time(
                self.settings.imu_topic, message.stamp_ns, imu_message(message, FRAMES["imu"])
            )
        else:
            self._publish_image(message.stamp_ns, message.side, message.decode)
            executor.spin_once(timeout_sec=0.0)

    def _publish_image(self, stamp_ns: int, side: Side, decode: Callable[[], Array]) -> None:
        """As it was recorded: two views that came in one image go out in one."""
        self._views[side] = decode()
        check_image(self.configuration.rig.stereo, side, self._views[side])
        topic, sides = next(item for item in self._sides.items() if side in item[1])
        if side == sides[-1]:
            grey = np.hstack([self._views[each] for each in sides])
            self._publish_on_time(topic, stamp_ns, image_message(stamp_ns, FRAMES[min(sides)], grey))

    def _on_diagnostics(self, message: Any) -> None:
        for status in message.status:
            if (
                status.hardware_id == self.get_namespace()
                and KeyValue(key="connected", value="true") in status.values
            ):
                self._listening.add(status.name)

    def _everyone_listens(self) -> bool:
        """Discovery is one-sided, so it takes each node's own word as well as ours."""
        others = self._listening - {self.get_fully_qualified_name()}
        return len(others) >= 3 and all(output.get_subscription_count() for output in self._outputs.values())

    def _publish_on_time(self, topic: str, stamp_ns: int, message: Any) -> None:
        assert self._due is not None
        step = 0.0 if self._newest_ns is None else (stamp_ns - self._newest_ns) / NS_PER_S
        if step >= 0 or step < -_MAX_PAUSE_S:  # A bag's stamps are only roughly in order.
            self._newest_ns = stamp_ns
            self._due += (step if 0 <= step <= _MAX_PAUSE_S else 0.0) / self.options.rate
        time.sleep(max(self._due - time.monotonic(), 0.0))
        self._outputs[topic].publish(message)
