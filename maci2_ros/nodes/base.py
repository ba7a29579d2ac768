"""What the nodes share: parameters, quality of service, and saying how they are."""

import re
import time
from dataclasses import fields
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from maci2_ros.configuration import Configuration, configure
from maci2_ros.errors import InputError
from maci2_ros.inertial.preintegrator import MAX_WAITING
from maci2_ros.settings import Settings

INTERVALS = QoSProfile(depth=MAX_WAITING)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
IMAGE_DEPTH, IMU_DEPTH = 100, 4000
OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR

_TICK_S = 0.25
_REPEAT_LOG_S = 5.0


class ReportedElsewhere(Exception):
    """The setup is bad, and another node of this launch says why."""


def make_executor(node: Node) -> Any:
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    return executor


class Maci2Node(Node):
    def __init__(self, name: str) -> None:
        super().__init__(name, namespace="maci2")
        self.finished = False
        report = self.parameter(
            "report_bad_setup", True, "False where another node reports the same mistake."
        )
        try:
            self.bag: str = self.parameter(
                "bag", "", "The recording that is played, for the calibration in it."
            )
            self.once: bool = self.parameter("once", False, "Publish one state, then idle until reset.")
            self.rate: float = self.parameter("rate", 1.0, "How fast the data comes, over real time.")
            if not 0.001 <= self.rate <= 1000:
                raise InputError(f"rate must be from 0.001 to 1000, not {self.rate}")
            configuration = self._configure()
        except InputError:
            if report:
                raise
            raise ReportedElsewhere from None
        self.rig = configuration.rig
        self.settings = configuration.settings
        self.description = configuration.description
        self.silence_s = max(1.0, 3 * self.settings.keyframe_period) / min(self.rate, 1.0)
        """After this long without a message, an input is silent."""
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._status, self._status_sent = (OK, ""), 0.0
        self._connected = False
        self._logged: dict[str, float] = {}
        self.create_timer(_TICK_S, self._tick, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def parameter(self, name: str, default: Any, description: str) -> Any:
        """Declare a parameter that is read once. A whole number will do for a float."""
        descriptor = ParameterDescriptor(description=description, read_only=True, dynamic_typing=True)
        value = self.declare_parameter(name, default, descriptor).value
        if isinstance(default, float) and type(value) is int:
            return float(value)
        if not isinstance(value, type(default)):
            raise InputError(f"the parameter {name} must be a {type(default).__name__}, not {value!r}")
        return value

    def work(self, executor: Any) -> None:
        """One turn of the process's loop."""
        executor.spin_once(timeout_sec=0.1)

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

    def report(self, level: bytes, text: str) -> None:
        """Set this node's status. A new kind of status goes to the log and /diagnostics at once."""
        kind, kind_before = (re.sub(r"[\d.]+", "", status) for status in (text, self._status[1]))
        self._status = level, text
        if kind == kind_before:
            return
        self._send_status()
        if time.monotonic() > self._logged.get(kind, 0.0):
            self._logged[kind] = time.monotonic() + _REPEAT_LOG_S
            if level == ERROR:
                self.get_logger().error(text)
            else:
                self.get_logger().info(text)

    def _configure(self) -> Configuration:
        config = self.parameter("config", "", "A shipped rig's name, or a config file.")
        given = {name: parameter.value for name, parameter in self._parameter_overrides.items()}
        overrides = {field.name: given[field.name] for field in fields(Settings) if field.name in given}
        configuration = configure(config=config, recording=self.bag, **overrides)
        for field in fields(Settings):
            self.parameter(
                field.name, getattr(configuration.settings, field.name), field.metadata["description"]
            )
        return configuration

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
        status.values = [KeyValue(key="connected", value=str(self._connected).lower())]
        message = DiagnosticArray(status=[status])
        message.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(message)
        self._status_sent = time.monotonic()
