"""Hands a node its messages at a fraction of the cost of rclpy's executor."""

from typing import Any

from rclpy.executors import SingleThreadedExecutor
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node

from maci2_ros.base.numerics import NS_PER_S


def take(subscription: Any) -> Any:
    """The oldest message that waits, or None. The executor's own call, which rclpy does not document."""
    with subscription.handle:
        taken = subscription.handle.take_message(subscription.msg_type, subscription.raw)
    return taken and taken[0]


class Dispatcher:
    """The executor builds a wait set, a timer and a coroutine for each message. This keeps one wait set."""

    def __init__(self, node: Node) -> None:
        self._node, self._sizes = node, (0, 0)
        self._context: Any = node.context.handle
        self._wait_set: Any = None
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)

    def turn(self, timeout_s: float, wake_for: Any = None) -> bool:
        """Wait for work, and give each subscription's callback one message at most. Whether any had one.

        A message for the subscription `wake_for` ends the wait too, and is left for its owner to take.
        """
        node = self._node
        watched = [each for each in node.subscriptions if each.callback_group.can_execute(each)]
        self._wait([*watched, wake_for] if wake_for else watched, list(node.services), timeout_s)
        pointers = self._wait_set.get_ready_entities("subscription")
        ready: list[Any] = [each for each in watched if each.handle.pointer in pointers]
        for subscription in ready:
            # A callback before it may have destroyed it.
            if subscription in node.subscriptions and (message := take(subscription)) is not None:
                subscription.callback(message)
        if self._wait_set.get_ready_entities("service"):
            self.serve()
        return bool(ready)

    def serve(self) -> None:
        """One turn of the executor, for what is rare: services, and the middleware's warnings."""
        self._executor.spin_once(timeout_sec=0.0)

    def _wait(self, subscriptions: list[Any], services: list[Any], timeout_s: float) -> None:
        if (sizes := (len(subscriptions), len(services))) != self._sizes:
            self._sizes = sizes
            self._wait_set = rclpy_implementation.WaitSet(sizes[0], 0, 0, 0, sizes[1], 0, self._context)
        self._wait_set.clear_entities()
        for subscription in subscriptions:
            self._wait_set.add_subscription(subscription.handle)
        for service in services:
            self._wait_set.add_service(service.handle)
        self._wait_set.wait(max(round(timeout_s * NS_PER_S), 0))
