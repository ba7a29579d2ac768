"""What the nodes share: parameters, quality of service, and saying how they are."""

import re
import time
from dataclasses import fields
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import FloatingPointRange, ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from maci2_ros.base.errors import InputError
from maci2_ros.base.reasons import Reason
from maci2_ros.configuration.base_frame import given_imu_pose
from maci2_ros.configuration.request import Configuration, Request
from maci2_ros.configuration.settings import Described, NodeSettings, Settings, refuse_misspelt
from maci2_ros.inertial.preintegrator import MAX_WAITING

INTERVALS = QoSProfile(depth=MAX_WAITING)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
IMAGE_DEPTH, IMU_DEPTH, INTERVAL_DEPTH = 100, 4000, 8
OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR

_TICK_S = 0.25
_REPEAT_LOG_S = 5.0


class ReportedElsewhere(Exception):
    """The setup is bad, and another node of this launch says why."""


def prompt(depth: int) -> QoSProfile:
    """For a publisher whose lost packets are to be sent again at once.

    Fast DDS asks its readers what they lack every 3 s, and with each message only while its history
    is full. A short, lasting history always is.
    """
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def make_executor(node: Node) -> Any:
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    return executor


class Maci2Node(Node):
    def __init__(self, name: str) -> None:
        super().__init__(name, namespace="maci2")
        self.finished = False
        # The public way, declaring all that is given, fails on an empty list meant for another node.
        given = {name: parameter.value for name, parameter in self._parameter_overrides.items()}
        try:
            self._configure(given)
        except InputError:
            if given.get("report_bad_setup", True):
                raise
            raise ReportedElsewhere from None
        self.silence_s = max(1.0, 3 * self.settings.keyframe_period) / min(self.options.rate, 1.0)
        """After this long without a message, an input is silent."""
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._status, self._reason, self._status_sent = (OK, ""), Reason.NONE, 0.0
        self._connected = False
        self._logged: dict[str, float] = {}
        self.create_timer(_TICK_S, self._tick, clock=Clock(clock_type=ClockType.STEADY_TIME))

    @property
    def settings(self) -> Settings:
        return self.configuration.settings

    def work(self, executor: Any) -> None:
        """One turn of the process's loop."""
        executor.spin_once(timeout_sec=_TICK_S)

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
        kind, kind_before = (re.sub(r"[\d.]+", "", status) for status in (text, self._status[1]))
        self._status, self._reason = (level, text), reason
        if kind == kind_before:
            return
        self._send_status()
        if time.monotonic() > self._logged.get(kind, 0.0):
            self._logged[kind] = time.monotonic() + _REPEAT_LOG_S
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
        self.configuration: Configuration = (
            self.request.resolve(None) if self.follows_driver else self.request.resolve_recorded()
        )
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
        self.watch()
        was_connected, self._connected = self._connected, self.connected()
        if was_connected != self._connected or time.monotonic() - self._status_sent >= 1.0 - _TICK_S / 2:
            self._send_status()

    def _send_status(self) -> None:
        level, text = self._status
        status = DiagnosticStatus(
            level=level, name=self.get_fully_qualified_name(), message=text, hardware_id=self.get_namespace()
        )
        status.values = [
            KeyValue(key="connected", value=str(self._connected).lower()),
            KeyValue(key="reason", value=str(self._reason)),
        ]
        message = DiagnosticArray(status=[status])
        message.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(message)
        self._status_sent = time.monotonic()
