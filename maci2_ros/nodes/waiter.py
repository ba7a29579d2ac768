"""Waits for a sensor's next message at a fraction of the cost of an executor's turn."""

import time
from typing import Any

from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node

_TURN_NS = 250_000_000  # Timers and services wait for the executor this long at most.


class Waiter:
    """It uses the wait set as `rclpy.wait_for_message` does."""

    def __init__(self, node: Node) -> None:
        self._node, self._turn_ns, self._size = node, 0, 0
        self._context: Any = node.context.handle
        self._wait_set: Any = None

    def wait_beside(self, sensor: Any) -> bool:
        """Until any subscription has a message. Whether the executor has work: any but `sensor`'s."""
        subscriptions = list(self._node.subscriptions)
        if len(subscriptions) > self._size:
            self._size = len(subscriptions)
            self._wait_set = rclpy_implementation.WaitSet(self._size, 0, 0, 0, 0, 0, self._context)
        self._wait_set.clear_entities()
        for subscription in subscriptions:
            self._wait_set.add_subscription(subscription.handle)
        self._wait_set.wait(max(self._turn_ns - time.monotonic_ns(), 0))
        ready = self._wait_set.get_ready_entities("subscription")
        if time.monotonic_ns() < self._turn_ns and ready == [sensor.handle.pointer]:
            return False
        self._turn_ns = time.monotonic_ns() + _TURN_NS
        return True
