"""Recordings in ROS 1 bags and ROS 2 bags (mcap, sqlite3)."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from maci2_ros.errors import InputError
from maci2_ros.inertial.samples import ImuSamples
from maci2_ros.io import images
from maci2_ros.io.messages import Image, ImuSample, Side, imu_sample, stamp_ns
from maci2_ros.numerics import NS_PER_S, Array
from maci2_ros.settings import Settings

_IMAGE_TYPES = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
_IMU_TYPES = ("sensor_msgs/msg/Imu",)


class BagRecording:
    """Implements `Recording`. A folder of ROS 1 bags is read as one split bag."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self._path = path
        self._reader = reader = self._open()
        left = self._connections("left_topic", settings.left_topic, _IMAGE_TYPES)
        right = self._connections("right_topic", settings.right_topic, _IMAGE_TYPES)
        self._wanted = left + right + self._connections("imu_topic", settings.imu_topic, _IMU_TYPES)
        self._sides: dict[str, Side] = {left[0].topic: "left", right[0].topic: "right"}
        with self._reading():
            connection, logged_ns, data = next(reader.messages(left))
            first_ns = stamp_ns(reader.deserialize(data, connection.msgtype))
            self._log_delay_ns = logged_ns - first_ns
            tail = reader.messages(left, start=reader.end_time - NS_PER_S)
            stamps = [stamp_ns(reader.deserialize(data, connection.msgtype)) for connection, _, data in tail]
        self.span_ns = first_ns, max(stamps, default=reader.end_time - self._log_delay_ns)

    @cached_property
    def imu(self) -> ImuSamples:
        with self._reading():
            records = self._reader.messages([c for c in self._wanted if c.topic not in self._sides])
            samples = sorted(imu_sample(self._reader.deserialize(data, c.msgtype)) for c, _, data in records)
        return ImuSamples(
            np.array([s.stamp_ns for s in samples]), np.array([(*s.gyro, *s.accel) for s in samples])
        )

    def read(self, from_ns: int) -> Iterator[Image | ImuSample]:
        seek_ns = from_ns + self._log_delay_ns - NS_PER_S  # A bag is indexed by arrival, not by stamp.
        with self._reading():
            for connection, _, data in self._reader.messages(self._wanted, start=max(seek_ns, 0)):
                message = self._reader.deserialize(data, connection.msgtype)
                side = self._sides.get(connection.topic)
                if stamp_ns(message) >= from_ns:
                    yield (
                        Image(stamp_ns(message), side, partial(_decode, message))
                        if side
                        else imu_sample(message)
                    )

    def _open(self) -> AnyReader:
        path = self._path.parent if self._path.name == "metadata.yaml" else self._path
        parts = sorted(path.glob("*.bag")) if path.is_dir() else []
        if not (parts or path.suffix in (".bag", ".mcap", ".db3") or (path / "metadata.yaml").exists()):
            raise InputError(f"{path} is not a ROS 1 bag, a ROS 2 bag, or an ASL folder or zip")
        with self._reading():
            reader = AnyReader(parts or [path], default_typestore=get_typestore(Stores.ROS2_HUMBLE))
            reader.open()
        return reader

    def _connections(self, setting: str, topic: str, types: tuple[str, ...]) -> list[Any]:
        usable = [c for c in self._reader.connections if c.msgtype in types and c.msgcount]
        for name in (topic.strip("/"), f"{topic.strip('/')}/compressed"):
            if found := [c for c in usable if c.topic.strip("/") == name]:
                return found
        others = ", ".join(sorted({c.topic for c in usable}))
        advice = f"set {setting} to one of {others}" if others else "it has none on any topic"
        raise InputError(f"{self._path} has no {types[0]} on {topic}; {advice}")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Damage surfaces from any of the storage and compression layers.
            raise InputError(f"{self._path} is cut short, damaged or unindexed: {error}") from None


def _decode(message: Any) -> Array:
    if hasattr(message, "format"):
        return images.decode_file(message.data, f"the compressed image at {stamp_ns(message)} ns")
    images.check_message(message)
    return images.to_grey(images.unpack(message), message.encoding)
