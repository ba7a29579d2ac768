"""A sensor's topic, and what to say when it is silent."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from maci2_interfaces.msg import InitState

from maci2_ros.io.messages import topic_advice
from maci2_ros.nodes.base import LATCHED, Maci2Node
from maci2_ros.nodes.topic_input import TopicInput


class SensorInput:
    """The topic that `setting` names. With `once`, it stops listening while a valid state stands."""

    def __init__(
        self,
        node: Maci2Node,
        setting: str,
        kinds: Sequence[Any],
        depth: int,
        receive: Callable[[Any], None] | None = None,
    ) -> None:
        self._node, self._setting = node, setting

        def on_message(message: Any) -> None:
            assert receive is not None
            self._heard = time.monotonic()
            receive(message)

        topic = getattr(node.settings, setting)
        kinds = kinds[::-1] if topic.endswith("/compressed") else kinds
        self._input = TopicInput(node, topic, kinds, depth, on_message if receive else None)
        self.topic = self._input.topic
        self._idle, self._heard = False, time.monotonic()
        if node.options.once:
            node.create_subscription(InitState, "init_state", self._on_state, LATCHED)
        self._input.follow()

    @property
    def subscription(self) -> Any:
        return self._input.subscription

    def take(self) -> Iterator[bytes]:
        for message in self._input.take():
            self._heard = time.monotonic()
            yield message

    def refresh(self) -> None:
        """Follow the publishers as they come and go."""
        if self._idle:
            self._heard = time.monotonic()
            self._input.stop()
        elif time.monotonic() - self._heard > 0.15:
            self._input.follow()

    def complaint(self) -> str:
        """If the topic is silent: that, and what else is published."""
        node, names = self._node, [kind.__name__ for kind in self._input.kinds]
        if time.monotonic() - self._heard < 1.5 * node.silence_s:
            return ""
        types = {info.topic_type for info in self._input.publishers()}
        if any(kind.rpartition("/")[2] in names for kind in types):
            return f"{self.topic} has a publisher, but no {names[0]} arrives"
        others = [
            topic
            for topic, kinds in node.get_topic_names_and_types()
            if any(kind.rpartition("/")[2] in names for kind in kinds)
            and topic != self.topic
            and not topic.endswith("/debug_image")
            and node.count_publishers(topic)
        ]
        advice = topic_advice(self._setting, others, node.settings) or "start the driver, or play a bag"
        cause = (
            f"{self.topic} carries {min(types)}, not {names[0]}"
            if types
            else f"nothing publishes {self.topic}"
        )
        return f"{cause}: {advice}"

    def _on_state(self, state: Any) -> None:
        self._idle = state.valid


def complaints(inputs: Sequence[SensorInput]) -> str:
    """Refresh the inputs, and say which are silent."""
    for sensor in inputs:
        sensor.refresh()
    return "; ".join(filter(None, (sensor.complaint() for sensor in inputs)))
