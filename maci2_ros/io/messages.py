"""Sensor messages without ROS, and the pairing of left and right images."""

from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, partial
from typing import Any, Literal, NamedTuple

import numpy as np

from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.configuration.settings import USE_ONE_CAMERA, Settings
from maci2_ros.inertial.samples import ONE_TOPIC, ImuSamples

Side = Literal["left", "right"]
SIDES: tuple[Side, Side] = "left", "right"
IMAGE_TYPES = "Image", "CompressedImage"
FRAMES = {"left": "cam0", "right": "cam1", "imu": "imu0"}
"""The frame ids of messages that we make."""
MAX_STEREO_SKEW_NS = 5_000_000
PAIRING_DEPTH = 60
NEVER_PAIRED = (
    f"the left and right stamps are never within {MAX_STEREO_SKEW_NS / 1e6:g} "
    f"ms: trigger the cameras together; or, {USE_ONE_CAMERA}"
)


class ImuSample(NamedTuple):
    stamp_ns: int
    gyro: Sequence[float]
    accel: Sequence[float]


class Image(NamedTuple):
    stamp_ns: int
    side: Side
    decode: Callable[[], Array]
    """Gives the 8-bit grey pixels. Images that are skipped are never decoded."""
    mono: bool = False
    """The one camera in use counts as the left, and waits for no other."""


class StereoFrame(NamedTuple):
    stamp_ns: int
    left: Array
    right: Any
    """An array too; or, from a lazy reader, a function that gives it. None with one camera."""


class StereoPairer[Item]:
    """Pairs items whose stamps are within `MAX_STEREO_SKEW_NS`. Each side comes in order."""

    def __init__(self) -> None:
        self._waiting: dict[Side, deque[tuple[int, Item]]] = {
            "left": deque(maxlen=PAIRING_DEPTH),
            "right": deque(maxlen=PAIRING_DEPTH),
        }

    def add(self, side: Side, stamp_ns: int, item: Item) -> tuple[Item, Item] | None:
        """The (left, right) pair that this item completes, if any."""
        others = self._waiting["right" if side == "left" else "left"]
        for place, (other_ns, other) in enumerate(others):
            if abs(other_ns - stamp_ns) <= MAX_STEREO_SKEW_NS:
                for _ in range(place + 1):
                    others.popleft()
                self._waiting[side].clear()
                return (item, other) if side == "left" else (other, item)
        self._waiting[side].append((stamp_ns, item))
        return None


def sides_by_source(sources: Sequence[str], settings: Settings) -> dict[str, Sequence[Side]]:
    """What each image holds, from left to right. `sources` stand for `settings.image_topics`."""
    if settings.mono:
        halves = SIDES[::-1] if settings.camera_sources[0] % 2 else SIDES
        return {sources[0]: halves if settings.side_by_side else ["left"]}
    sides = SIDES[::-1] if settings.swap_cameras else SIDES
    if sources[0] == sources[1]:
        return {sources[0]: sides}
    return {source: [side] for source, side in zip(sources, sides, strict=True)}


def views(at_ns: int, sides: Sequence[Side], decode: Callable[[], Array], mono: bool = False) -> list[Image]:
    """The image of one camera, or those of two that share it: side by side, or stacked if it is tall."""
    if len(sides) == 1:
        return [Image(at_ns, sides[0], decode, mono)]
    decode = cache(decode)
    return [Image(at_ns, side, partial(_half, decode, k), mono) for k, side in enumerate(sides)]


def _half(decode: Callable[[], Array], which: int) -> Array:
    height, width = (image := decode()).shape
    return np.array_split(image, 2, axis=int(width >= height))[which]


def stamp_ns(message: Any) -> int:
    """The header stamp of a ROS message, from rclpy or from a bag."""
    return time_ns(message.header.stamp)


def time_ns(time: Any) -> int:
    return int(time.sec) * NS_PER_S + int(time.nanosec)


def xyzw(value: Any) -> Array:
    """A Vector3, Point or Quaternion."""
    return np.array([getattr(value, axis) for axis in "xyzw" if hasattr(value, axis)])


def topic_advice(setting: str, topics: Collection[str], settings: Settings) -> str:
    """What to do when a sensor's topic is missing, given the `topics` of its type; nothing without any."""
    if setting == "imu_topic" and topics and all("gyro" in name or "accel" in name for name in topics):
        return f"there are only {', '.join(sorted(topics))}, and {ONE_TOPIC}"
    alone = f"; or, {USE_ONE_CAMERA}" if setting != "imu_topic" and not settings.mono else ""
    return f"set {setting} to one of {', '.join(sorted(topics))}{alone}" if topics else ""


def imu_messages(samples: ImuSamples) -> Iterator[Image | ImuSample]:
    for at_ns, values in zip(samples.stamps_ns, samples.values, strict=True):
        sample = values.tolist()
        yield ImuSample(int(at_ns), sample[:3], sample[3:])


def imu_sample(message: Any) -> ImuSample:
    """From a sensor_msgs/Imu."""
    gyro, accel = message.angular_velocity, message.linear_acceleration
    return ImuSample(stamp_ns(message), (gyro.x, gyro.y, gyro.z), (accel.x, accel.y, accel.z))
