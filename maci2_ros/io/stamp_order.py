"""Merges sensors' streams by their stamps."""

import heapq
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from operator import itemgetter

from maci2_ros.inertial.samples import CLOCK_JUMP_NS
from maci2_ros.io.messages import Image, ImuSample


def merged(streams: Iterable[Iterable[Image | ImuSample]]) -> Iterator[Image | ImuSample]:
    """Each stream keeps its own order. Only two messages of each are held."""
    return (message for _, message in heapq.merge(*map(_timed, streams), key=itemgetter(0)))


def _timed(stream: Iterable[Image | ImuSample]) -> Iterator[tuple[tuple[int, int], Image | ImuSample]]:
    """With the clock's resets so far, and the time: the middle of three stamps, in case one is wild."""
    resets = before_ns = time_ns = 0
    for message, following in pairwise(chain(stream, [None])):
        assert message is not None
        middle_ns = sorted((before_ns, message.stamp_ns, (following or message).stamp_ns))[1]
        resets += middle_ns < time_ns - CLOCK_JUMP_NS
        before_ns, time_ns = message.stamp_ns, middle_ns
        yield (resets, time_ns), message
