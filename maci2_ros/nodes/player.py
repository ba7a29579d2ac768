"""The player: publishes a recording, ROS 1 bags included, once the three nodes listen, and sums it up."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from maci2_interfaces.msg import InitState
from rclpy.qos import QoSProfile
from sensor_msgs.msg import Image, Imu

from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.base.reasons import Reason
from maci2_ros.frontend.faults.image_check import check_image
from maci2_ros.io import messages
from maci2_ros.io.messages import FRAMES, ImuSample, Side, sides_by_source
from maci2_ros.io.recording import IMU_TAIL_NS, excerpt, open_recording
from maci2_ros.nodes.base import IMAGE_DEPTH, LATCHED, OK, Maci2Node, prompt
from maci2_ros.nodes.conversions import image_message, imu_message
from maci2_ros.nodes.exit_codes import NO_STATE
from maci2_ros.nodes.summary import Summary

_MAX_PAUSE_S = 2.0
_IMU_DEPTH = 100
_MAX_SILENCES = 5  # After so many `silence_s`, an initializer that has not answered is gone.


class PlayerNode(Maci2Node):
    """Like a driver, it goes on when a node dies. `on_state` is given each valid InitState."""

    def __init__(self, on_state: Callable[[Any], None] = lambda _: None) -> None:
        super().__init__("player")
        recording, self._on_valid_state = open_recording(self.options.bag, self.settings), on_state
        first_ns, self._last_image_ns = recording.span_ns
        self._messages = _while_there_are_images(excerpt(recording, self.options.start), self._last_image_ns)
        self._summary = Summary(first_ns + round(self.options.start * NS_PER_S))
        self._sides = sides_by_source(self.settings.image_topics, self.settings)
        self._outputs = {topic: self.create_publisher(Image, topic, IMAGE_DEPTH) for topic in self._sides}
        self._outputs[self.settings.imu_topic] = self.create_publisher(
            Imu, self.settings.imu_topic, prompt(round(_IMU_DEPTH * max(self.options.rate, 1)))
        )
        self._views: dict[Side, Array] = {}
        self._listening: set[str] = set()
        self.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 50)
        states = QoSProfile(depth=IMAGE_DEPTH, durability=LATCHED.durability)
        self.create_subscription(InitState, "init_state", self._on_state, states)
        self._phase = self._wait_for_nodes
        self._due = self._deadline = 0.0
        self._newest_ns: int | None = None
        self._obstacle, self._starved = "", False
        self.report_waiting("waiting for the frontend, the IMU node and the initializer to listen")

    def work(self) -> None:
        self._phase()

    def _wait_for_nodes(self) -> None:
        """Discovery is one-sided, so it takes each node's own word as well as ours."""
        self.dispatch()
        others = self._listening - {self.get_fully_qualified_name()}
        if len(others) >= 3 and all(output.get_subscription_count() for output in self._outputs.values()):
            self._phase, self._due = self._play, time.monotonic()
            self.report(OK, f"playing {self.options.bag}")

    def _play(self) -> None:
        message = next(self._messages, None)
        if message is None:
            self._phase, self._starved = self._wait_for_last_state, False
            self._deadline = time.monotonic() + _MAX_SILENCES * self.silence_s
        elif isinstance(message, ImuSample):
            self._publish_on_time(
                self.settings.imu_topic, message.stamp_ns, imu_message(message, FRAMES["imu"])
            )
        else:
            self._publish_image(message.stamp_ns, message.side, message.decode)
            self.dispatcher.turn(0.0)

    def _wait_for_last_state(self) -> None:
        self.dispatch()
        idle = self.options.once and self._summary.states
        if self._starved or idle or time.monotonic() > self._deadline:
            self.report(OK, "the recording has ended")
            for line in self._summary.lines(self._last_image_ns, self._obstacle):
                self.get_logger().info(line)
            self.exit_code = 0 if self._summary.states else NO_STATE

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
            if status.hardware_id != self.get_namespace():
                continue
            values = {entry.key: entry.value for entry in status.values}
            if values.get("connected") == "true":
                self._listening.add(status.name)
            if values.get("stage") == "initializer":
                self._starved = values["reason"] in (Reason.NO_IMAGES, Reason.NO_IMU)
                if values["reason"] != Reason.NO_IMAGES:  # Which every recording ends in.
                    self._obstacle = status.message if values["reason"] else ""

    def _on_state(self, state: Any) -> None:
        if state.valid and self._newest_ns is not None:
            self._summary.add(state)
            self._on_valid_state(state)

    def _publish_on_time(self, topic: str, stamp_ns: int, message: Any) -> None:
        step = 0.0 if self._newest_ns is None else (stamp_ns - self._newest_ns) / NS_PER_S
        if step >= 0 or step < -_MAX_PAUSE_S:  # A bag's stamps are only roughly in order.
            self._newest_ns = stamp_ns
            self._due += (step if 0 <= step <= _MAX_PAUSE_S else 0.0) / self.options.rate
        time.sleep(max(self._due - time.monotonic(), 0.0))
        self._outputs[topic].publish(message)


def _while_there_are_images(
    recorded: Iterator[messages.Image | ImuSample], last_image_ns: int
) -> Iterator[messages.Image | ImuSample]:
    image_ns = None
    for message in recorded:
        if not isinstance(message, ImuSample):
            image_ns = message.stamp_ns if message.side == "left" else image_ns
        elif image_ns == last_image_ns and message.stamp_ns > last_image_ns + IMU_TAIL_NS:
            return
        yield message
