"""One pass over a bag for several topics, each of which is read at its own pace."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

_MAX_HELD_BYTES = 64_000_000
_RECORD_BYTES = 200  # What holding one takes, beside its data.


class Record(NamedTuple):
    connection: Any
    logged_ns: int
    data: bytes


class SharedPass:
    """It holds what one topic has passed over, so that a compressed chunk is unpacked only once.

    Topics that were recorded too far apart for that go on by themselves.
    """

    def __init__(self, records: Iterator[Record]) -> None:
        self._records, self._held_bytes, self._given_up = records, 0, False
        self._held = defaultdict[str, deque[Record]](deque)

    def follow(self, topic: str, from_ns: int, alone: Callable[[int], Iterator[Record]]) -> Iterator[Record]:
        """The topic's records from `from_ns` on. `alone` reads just those, from any record time."""
        taken = 0  # Of those that were logged at `from_ns`.
        while record := self._next(topic):
            if record.logged_ns >= from_ns:
                from_ns, taken = record.logged_ns, taken + 1 if record.logged_ns == from_ns else 1
                yield record
        if self._given_up:
            yield from islice(alone(from_ns), taken, None)

    def _next(self, topic: str) -> Record | None:
        own = self._held[topic.strip("/")]
        while not own:
            self._given_up |= self._held_bytes > _MAX_HELD_BYTES
            if self._given_up or not (record := next(self._records, None)):
                return None
            self._held[record.connection.topic.strip("/")].append(record)
            self._held_bytes += _RECORD_BYTES + len(record.data)
        self._held_bytes -= _RECORD_BYTES + len(own[0].data)
        return own.popleft()
