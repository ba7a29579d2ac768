"""What the nodes share: parameters, quality of service, and saying how they are."""

import math
import re
import time
from dataclasses import fields
from functools import cache
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import FloatingPointRange, ParameterDescriptor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from maci2_ros.base.errors import InputError
from maci2_ros.base.reasons import Reason
from maci2_ros.configuration.base_frame import given_imu_pose
from maci2_ros.configuration.request import Configuration, Request
from maci2_ros.configuration.settings import Described, NodeSettings, Settings, refuse_misspelt
from maci2_ros.inertial.preintegrator import MAX_WAITING
from maci2_ros.nodes.dispatcher import Dispatcher
from maci2_ros.nodes.exit_codes import ReportedElsewhere

INTERVALS = QoSProfile(depth=MAX_WAITING)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
IMAGE_DEPTH, IMU_DEPTH, INTERVAL_DEPTH = 100, 4000, 8
OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR

_TICK_S = 0.25
_FIRST_TICK_S, _SLOWING = 0.01, 1.1  # Ticks come sooner at the start, while peers are being found.
_REPEAT_LOG_S = 5.0
_PATIENCE_S = 3.0  # Fast DDS may take so long to find a driver.


def prompt(depth: int) -> QoSProfile:
    """For a publisher whose lost packets are to be sent again at once.

    Fast DDS asks its readers what they lack every 3 s, and with each message only while its history
    is full. A short, lasting history always is.
    """
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)


@cache
def _resolved(config: str, bag: str, **settings: Any) -> Configuration:
    """Once for the nodes that share a process, since it may open the recording."""
    request = Request(config, bag, settings)
    return request.resolve(None) if request.open_to_driver and not bag else request.resolve_recorded()


def _kind(status: str) -> str:
    return re.sub(r"[\d.]+", "", status)


class Maci2Node(Node):
    def __init__(self, name: str) -> None:
        super().__init__(name, namespace="maci2")
        self.exit_code: int | None = None
        """Set when the node's work is done."""
        # The public way, declaring all that is given, fails on an empty list meant for another node.
        given = {name: parameter.value for name, parameter in self._parameter_overrides.items()}
        try:
            self._configure(given)
        except InputError as error:
            if given.get("report_bad_setup", True):
                raise
            raise ReportedElsewhere(error) from None
        self.silence_s = max(1.0, 3 * self.settings.keyframe_period) / min(self.options.rate, 1.0)
        """After this long without a message, an input is silent."""
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._status, self._reason, self._status_sent = (OK, ""), Reason.NONE, 0.0
        self._stage, self._connected = name, False
        self._logged: dict[str, float] = {}
        self._unlogged_wait, self._waiting_since = False, math.inf
        self._tick_s, self._next_tick = _FIRST_TICK_S, 0.0
        self.dispatcher = Dispatcher(self)

    @property
    def settings(self) -> Settings:
        return self.configuration.settings

    @property
    def expects_input(self) -> bool:
        """Whether a lasting wait is worth a line in the log."""
        return True

    def turn(self) -> None:
        """One turn of the node's loop."""
        if time.monotonic() >= self._next_tick:
            self._tick()
        self.work()

    def work(self) -> None:
        self.dispatch()

    def dispatch(self, wake_for: Any = None) -> None:
        """Wait for messages, until the next tick at most, and handle them."""
        self.dispatcher.turn(self._next_tick - time.monotonic(), wake_for)

    def watch(self) -> None:
        """Called a few times a second, to check on the inputs."""

    def connected(self) -> bool:
        """Whether this node has discovered all that it talks to. The player waits for that."""
        return True

    def peers(self, topic: str) -> tuple[int, int]:
        """How many publishers and subscribers of a topic this node knows."""
        name = self.resolve_topic_name(topic)
        return self.count_publishers(name), self.count_subscribers(name)

    def close(self) -> None:
        """Called before the node is destroyed."""

    def report(self, level: bytes, text: str, reason: Reason = Reason.NONE) -> None:
        """Set this node's status. A new kind of status goes to the log and /diagnostics at once."""
        self._waiting_since = math.inf
        if self._set_status(level, text, reason):
            self._log_status()

    def report_waiting(self, text: str, reason: Reason = Reason.NONE) -> None:
        """The same for input that does not come. The log has it only once the wait has lasted."""
        self._waiting_since = min(self._waiting_since, time.monotonic())
        self._unlogged_wait |= self._set_status(WARN, text, reason)

    def _set_status(self, level: bytes, text: str, reason: Reason) -> bool:
        """Whether it is of a new kind."""
        new = _kind(text) != _kind(self._status[1])
        self._status, self._reason = (level, text), reason
        if new:
            self._send_status()
        return new

    def _log_status(self) -> None:
        (level, text), self._unlogged_wait = self._status, False
        if time.monotonic() < self._logged.get(_kind(text), 0.0):
            return
        self._logged[_kind(text)] = time.monotonic() + _REPEAT_LOG_S
        if level == ERROR:
            self.get_logger().error(text)
        else:
            self.get_logger().info(text)

    def _configure(self, given: dict[str, Any]) -> None:
        own, shared = NodeSettings.own(given), Settings.own(given)
        refuse_misspelt(
            given,
            [f.name for f in (*fields(NodeSettings), *fields(Settings))] + ["use_sim_time"],
            "parameter",
        )
        self.options = options = NodeSettings().updated(own, "parameters")
        self.given_imu_pose = given_imu_pose(options)
        self.request = Request(options.config, options.bag, shared)
        self.follows_driver = self.request.open_to_driver and not options.bag
        self.configuration = _resolved(options.config, options.bag, **shared)
        self._declare(options)
        self._declare(self.request.settings if self.follows_driver else self.settings)

    def _declare(self, record: Described) -> None:
        """For `ros2 param`. Each is read once, at the start."""
        for field in fields(record):
            descriptor = ParameterDescriptor(
                description=field.metadata["description"],
                additional_constraints=" or ".join(field.metadata["choices"]),
                read_only=True,
            )
            if limits := field.metadata["limits"]:
                descriptor.floating_point_range = [
                    FloatingPointRange(from_value=limits[0], to_value=limits[1])
                ]
            self.declare_parameter(field.name, getattr(record, field.name), descriptor, ignore_override=True)

    def _tick(self) -> None:
        self._next_tick = time.monotonic() + self._tick_s
        self._tick_s = _TICK_S if self._connected else min(_SLOWING * self._tick_s, _TICK_S)
        self.watch()
        if (
            self._unlogged_wait
            and time.monotonic() - self._waiting_since > _PATIENCE_S
            and self.expects_input
        ):
            self._log_status()
        was_connected, self._connected = self._connected, self.connected()
        if was_connected != self._connected or time.monotonic() - self._status_sent >= 1.0 - _TICK_S / 2:
            self._send_status()
            self.dispatcher.serve()

    def _send_status(self) -> None:
        level, text = self._status
        status = DiagnosticStatus(
            level=level, name=self.get_fully_qualified_name(), message=text, hardware_id=self.get_namespace()
        )
        status.values = [
            KeyValue(key="connected", value=str(self._connected).lower()),
            KeyValue(key="reason", value=str(self._reason)),
            KeyValue(key="stage", value=self._stage),
        ]
        message = DiagnosticArray(status=[status])
        message.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(message)
        self._status_sent = time.monotonic()
