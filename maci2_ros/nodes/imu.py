"""The IMU node: samples and keyframe intervals to `preintegration`; samples and fixes to `fast_odometry`."""

from collections import deque
from itertools import count, islice
from typing import Any

from maci2_interfaces import msg
from sensor_msgs.msg import Imu

from maci2_ros.base.errors import InputError
from maci2_ros.geometry.relative_pose import Interval
from maci2_ros.inertial.preintegration import Preintegration
from maci2_ros.inertial.preintegrator import MAX_WAITING
from maci2_ros.nodes.base import ERROR, IMU_DEPTH, INTERVAL_DEPTH, INTERVALS, OK, WARN, prompt
from maci2_ros.nodes.conversions import interval_of, preintegration_message
from maci2_ros.nodes.odometry_output import OdometryOutput
from maci2_ros.nodes.packed import unpack_imu
from maci2_ros.nodes.sensor_input import SensorInput, complaints
from maci2_ros.nodes.stage_node import StageNode
from maci2_ros.pipeline.imu import make_preintegrator

_MAX_CLOCK_GAP_S = 1.5


class ImuNode(StageNode):
    """It sleeps through the samples, and takes them when a keyframe needs them, unless odometry is wanted."""

    def __init__(self) -> None:
        super().__init__("imu")
        self._frame, self._sequence = "", count(int(self.options.epochs_before))
        self._publisher = self.create_publisher(msg.Preintegration, "preintegration", prompt(INTERVAL_DEPTH))
        self._seen: deque[Interval] = deque(maxlen=MAX_WAITING)
        # The first gives a head start. The second is all that another frontend need publish.
        self.create_subscription(msg.Interval, "interval", self._on_interval, INTERVALS)
        self.create_subscription(msg.RelativePose, "relative_pose", self._on_interval, INTERVALS)
        self._input = SensorInput(self, "imu_topic", [Imu], IMU_DEPTH)
        self._odometry = OdometryOutput(self)
        self.start()
        self.report_waiting(f"waiting for samples on {self._input.topic}, and for keyframes")

    def start(self) -> None:
        self._preintegrator = make_preintegrator(self.configuration.rig, self.settings)
        self._odometry.stop()

    def check(self) -> None:
        self._odometry.refresh(self._preintegrator)
        self._collect()
        if complaint := complaints([self._input]):
            self.report_waiting(complaint)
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

    def work(self) -> None:
        if self._odometry.wanted or self._preintegrator.waiting:
            self.dispatch(wake_for=self._input.subscription)
            self._collect(most=1)  # Any more end the next wait at once, which is cheaper than to look.
        else:
            self.dispatch()

    def _on_interval(self, message: Any) -> None:
        if (interval := interval_of(message)) in self._seen:
            return
        self._seen.appendleft(interval)
        self._collect(interval)

    def _collect(self, interval: Interval | None = None, most: int | None = None) -> None:
        try:
            for data in islice(self._input.take(), most):
                stamp_ns, self._frame, values = unpack_imu(data)
                done = self._preintegrator.add_sample(stamp_ns, values)
                self._odometry.publish(self._frame)
                self._publish(done)
            if interval is not None:
                self._publish(self._preintegrator.add_interval(interval))
        except InputError as error:
            self.report(ERROR, str(error))

    def _publish(self, preintegrations: list[Preintegration]) -> None:
        for preintegration in preintegrations:
            self._publisher.publish(preintegration_message(preintegration, self._frame, next(self._sequence)))
            if complaint := self._odometry.complaint:
                self.report(WARN, complaint)
            else:
                self.report(OK, f"preintegrating {len(preintegration.signal.times)} samples a keyframe")
