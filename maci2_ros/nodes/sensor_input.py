"""A subscription to a sensor that suits whoever publishes it."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from maci2_interfaces.msg import InitState
from rclpy.exceptions import InvalidTopicNameException
from rclpy.qos import QoSProfile, ReliabilityPolicy

from maci2_ros.errors import InputError
from maci2_ros.nodes.base import LATCHED, Maci2Node

try:
    from rclpy.event_handler import SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import SubscriptionEventCallbacks


class SensorInput:
    """Reliable while the publishers are, so that nothing is lost, and best-effort where one is not.

    With `once`, it stops listening while a valid state stands.
    """

    def __init__(
        self, node: Maci2Node, setting: str, kind: Any, depth: int, receive: Callable[[Any], None]
    ) -> None:
        self._node = node
        self._setting = setting
        self._kind = kind
        self._depth = depth
        self._receive = receive
        try:
            self.topic: str = node.resolve_topic_name(getattr(node.settings, setting))
        except (InvalidTopicNameException, RuntimeError):
            raise InputError(
                f"{setting} is not a valid topic name: {getattr(node.settings, setting)!r}"
            ) from None
        self._subscription: Any = None
        self._reliability: Any = None
        self._idle, self._heard = False, time.monotonic()
        if node.once:
            node.create_subscription(InitState, "init_state", self._on_state, LATCHED)
        self.refresh()

    def refresh(self) -> None:
        """Follow the publishers as they come and go."""
        if self._idle:
            wanted, self._heard = None, time.monotonic()
        elif self._subscription is not None and time.monotonic() - self._heard < 0.1:
            return
        else:
            offers = [
                info.qos_profile.reliability for info in self._node.get_publishers_info_by_topic(self.topic)
            ]
            wanted = (
                ReliabilityPolicy.BEST_EFFORT
                if ReliabilityPolicy.BEST_EFFORT in offers
                else ReliabilityPolicy.RELIABLE
            )
        if wanted == self._reliability:
            return
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        self._subscription, self._reliability = None, wanted
        if wanted is not None:
            qos = QoSProfile(depth=self._depth, reliability=wanted)
            quiet = SubscriptionEventCallbacks(use_default_callbacks=False)
            self._subscription = self._node.create_subscription(
                self._kind, self.topic, self._on_message, qos, event_callbacks=quiet
            )

    def complaint(self) -> str:
        """If the topic is silent: that, and what else is published."""
        if time.monotonic() - self._heard < 1.5 * self._node.silence_s:
            return ""
        if self._node.count_publishers(self.topic):
            return f"{self.topic} has a publisher, but no {self._kind.__name__} arrives"
        wanted = f"sensor_msgs/msg/{self._kind.__name__}"
        topics = [name for name, kinds in self._node.get_topic_names_and_types() if wanted in kinds]
        others = ", ".join(name for name in topics if self._node.count_publishers(name))
        advice = f"set {self._setting} to one of {others}" if others else "start the driver, or play a bag"
        return f"nothing publishes {self.topic}: {advice}"

    def _on_message(self, message: Any) -> None:
        self._heard = time.monotonic()
        self._receive(message)

    def _on_state(self, state: Any) -> None:
        self._idle = state.valid


def complaints(inputs: Sequence[SensorInput]) -> str:
    """Refresh the inputs, and say which are silent."""
    for sensor in inputs:
        sensor.refresh()
    return "; ".join(filter(None, (sensor.complaint() for sensor in inputs)))
