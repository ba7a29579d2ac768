"""A subscription that suits whoever publishes the topic."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rclpy.callback_groups import CallbackGroup
from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from maci2_ros.base.errors import InputError
from maci2_ros.nodes.dispatcher import take


class _Unwatched(CallbackGroup):
    """Keeps a subscription from waking its node."""

    def can_execute(self, entity: Any) -> bool:
        return False


class TopicInput:
    """Reliable while the publishers are, so that nothing is lost, and best-effort where one is not.

    `kinds` are the message types that will do. `receive` is called with each message; without
    it, they wait for `take`. `latched` also asks for a message from before.
    """

    def __init__(
        self,
        node: Node,
        topic: str,
        kinds: Sequence[Any],
        depth: int,
        receive: Callable[[Any], None] | None,
        *,
        latched: bool = False,
    ) -> None:
        self._node, self.kinds, self._depth, self._receive = node, kinds, depth, receive
        self._latched = latched
        try:
            self.topic: str = node.resolve_topic_name(topic)
        except (InvalidTopicNameException, RuntimeError):
            raise InputError(f"{topic!r} is not a valid topic name") from None
        self.subscription: Any = None
        self._terms: tuple[Any, ...] | None = None

    def publishers(self) -> list[Any]:
        return self._node.get_publishers_info_by_topic(self.topic)

    def follow(self) -> None:
        """Subscribe, or subscribe again if the publishers have changed their terms."""
        publishers = self.publishers()
        if not publishers and self.subscription is not None:
            return
        offers, types = [info.qos_profile for info in publishers], [info.topic_type for info in publishers]
        kind = next(
            (k for k in self.kinds if any(t.endswith(f"/{k.__name__}") for t in types)), self.kinds[0]
        )
        lossy = any(offer.reliability == ReliabilityPolicy.BEST_EFFORT for offer in offers)
        durable = self._latched and {offer.durability for offer in offers} == {
            DurabilityPolicy.TRANSIENT_LOCAL
        }
        if (kind, lossy, durable) == self._terms:
            return
        self.stop()
        self._terms = kind, lossy, durable
        qos = QoSProfile(
            depth=self._depth,
            reliability=ReliabilityPolicy.BEST_EFFORT if lossy else ReliabilityPolicy.RELIABLE,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if durable else DurabilityPolicy.VOLATILE,
        )
        self.subscription = self._node.create_subscription(
            kind,
            self.topic,
            self._receive or (lambda _: None),
            qos,
            callback_group=None if self._receive else _Unwatched(),
            event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=False),
            raw=self._receive is None,
        )

    def stop(self) -> None:
        if self.subscription is not None:
            self._node.destroy_subscription(self.subscription)
        self.subscription = self._terms = None

    def take(self) -> Iterator[bytes]:
        """The messages that wait, in CDR."""
        for _ in range(self._depth):
            if self.subscription is None or (message := take(self.subscription)) is None:
                return
            yield message
