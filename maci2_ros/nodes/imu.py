"""The IMU node: samples and keyframe intervals to `preintegration`."""

import time
from collections import deque
from itertools import count
from typing import Any

from maci2_interfaces import msg
from rosbags.typesys import Stores, get_typestore
from sensor_msgs.msg import Imu

from maci2_ros.base.errors import InputError
from maci2_ros.geometry.relative_pose import Interval
from maci2_ros.inertial.preintegration import Preintegration
from maci2_ros.inertial.preintegrator import MAX_WAITING
from maci2_ros.io.messages import imu_sample
from maci2_ros.nodes.base import ERROR, IMU_DEPTH, INTERVAL_DEPTH, INTERVALS, OK, WARN, prompt
from maci2_ros.nodes.conversions import interval_of, preintegration_message
from maci2_ros.nodes.sensor_input import SensorInput, complaints
from maci2_ros.nodes.stage_node import StageNode
from maci2_ros.pipeline.imu import make_preintegrator, warm_up_preintegrator

_EAGER_S, _POLL_S = 0.1, 0.001  # For how long, and how often, to look for an interval's last samples.
_MAX_CLOCK_GAP_S = 1.5


class ImuNode(StageNode):
    """It sleeps through the samples, and collects them when a keyframe needs them."""

    def __init__(self) -> None:
        super().__init__("imu")
        warm_up_preintegrator(self.configuration.rig, self.settings)
        self._frame, self._eager_until, self._sequence = "", 0.0, count()
        self._types = get_typestore(Stores.ROS2_JAZZY)  # It reads a sample in a third of rclpy's time.
        self._publisher = self.create_publisher(msg.Preintegration, "preintegration", prompt(INTERVAL_DEPTH))
        self._seen: deque[Interval] = deque(maxlen=MAX_WAITING)
        # The first gives a head start. The second is all that another frontend need publish.
        self.create_subscription(msg.Interval, "interval", self._on_interval, INTERVALS)
        self.create_subscription(msg.RelativePose, "relative_pose", self._on_interval, INTERVALS)
        self._input = SensorInput(self, "imu_topic", [Imu], IMU_DEPTH)
        self.start()
        self.report(WARN, f"waiting for samples on {self._input.topic}, and for keyframes")

    def start(self) -> None:
        self._preintegrator = make_preintegrator(self.configuration.rig, self.settings)

    def check(self) -> None:
        self._collect()
        if complaint := complaints([self._input]):
            self.report(WARN, complaint)
        elif complaint := self._preintegrator.complaint(_MAX_CLOCK_GAP_S * max(self.options.rate, 1.0)):
            self.report(ERROR, complaint)

    def connected(self) -> bool:
        return all(
            (
                self.peers(self._input.topic)[0],
                self.peers("relative_pose")[0],
                self.peers("preintegration")[1],
            )
        )

    def work(self, executor: Any) -> None:
        if self._preintegrator.waiting and time.monotonic() < self._eager_until:
            time.sleep(_POLL_S)
            self._collect()
        else:
            super().work(executor)

    def _on_interval(self, message: Any) -> None:
        if (interval := interval_of(message)) in self._seen:
            return
        self._seen.appendleft(interval)
        self._collect(interval)
        if not self._preintegrator.complaint(_MAX_CLOCK_GAP_S):
            self._eager_until = time.monotonic() + _EAGER_S

    def _collect(self, interval: Interval | None = None) -> None:
        try:
            for data in self._input.take():
                message: Any = self._types.deserialize_cdr(data, "sensor_msgs/msg/Imu")
                sample, self._frame = imu_sample(message), message.header.frame_id
                self._publish(self._preintegrator.add_sample(sample.stamp_ns, (*sample.gyro, *sample.accel)))
            if interval is not None:
                self._publish(self._preintegrator.add_interval(interval))
        except InputError as error:
            self.report(ERROR, str(error))

    def _publish(self, preintegrations: list[Preintegration]) -> None:
        for preintegration in preintegrations:
            self._publisher.publish(preintegration_message(preintegration, self._frame, next(self._sequence)))
            self.report(OK, f"preintegrating {len(preintegration.signal.times)} samples a keyframe")
