"""The IMU node: samples and keyframe intervals to `preintegration`."""

from typing import Any

from maci2_interfaces import msg
from sensor_msgs.msg import Imu

from maci2_ros.inertial.preintegration import Preintegration
from maci2_ros.io.messages import imu_sample
from maci2_ros.nodes.base import IMU_DEPTH, INTERVALS, OK, WARN, Maci2Node
from maci2_ros.nodes.conversions import interval_of, preintegration_message
from maci2_ros.nodes.sensor_input import SensorInput, complaints
from maci2_ros.pipeline import make_preintegrator
from maci2_ros.warm_up import warm_up_preintegrator


class ImuNode(Maci2Node):
    def __init__(self) -> None:
        super().__init__("imu")
        warm_up_preintegrator(self.rig, self.settings)
        self._preintegrator = make_preintegrator(self.rig, self.settings)
        self._frame = ""
        self._publisher = self.create_publisher(msg.Preintegration, "preintegration", INTERVALS)
        self.create_subscription(msg.RelativePose, "relative_pose", self._on_pose, INTERVALS)
        self._input = SensorInput(self, "imu_topic", Imu, IMU_DEPTH, self._on_sample)
        self.report(WARN, f"waiting for samples on {self._input.topic}, and for keyframes")

    def watch(self) -> None:
        if complaint := complaints([self._input]):
            self.report(WARN, complaint)

    def connected(self) -> bool:
        return all(
            (
                self.peers(self._input.topic)[0],
                self.peers("relative_pose")[0],
                self.peers("preintegration")[1],
            )
        )

    def _on_sample(self, message: Any) -> None:
        self._frame, sample = message.header.frame_id, imu_sample(message)
        self._publish(self._preintegrator.add_sample(sample.stamp_ns, (*sample.gyro, *sample.accel)))

    def _on_pose(self, message: Any) -> None:
        self._publish(self._preintegrator.add_interval(interval_of(message)))

    def _publish(self, preintegrations: list[Preintegration]) -> None:
        for preintegration in preintegrations:
            self._publisher.publish(preintegration_message(preintegration, self._frame))
            self.report(OK, f"preintegrating {len(preintegration.signal.times)} samples a keyframe")
