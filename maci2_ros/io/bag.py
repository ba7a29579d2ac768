"""Recordings in ROS 1 bags and ROS 2 bags (mcap, sqlite3)."""

from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import NS_PER_S
from maci2_ros.configuration.settings import Settings
from maci2_ros.inertial.samples import ImuSamples
from maci2_ros.io import images
from maci2_ros.io.calibration import Calibration
from maci2_ros.io.driver_calibration import DriverCalibration
from maci2_ros.io.messages import IMAGE_TYPES, SIDES, Image, ImuSample, imu_sample, stamp_ns, topic_advice
from maci2_ros.io.static_transforms import TF_STATIC

_REPAIR = "try `rosbag reindex`, `ros2 bag reindex` or `mcap recover`"


class BagRecording:
    """Implements `Recording`. A folder of ROS 1 bags is read as one split bag."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self._path, self._settings = path, settings
        self._reader = self._open()
        self._cameras = {side: self._required(f"{side}_topic", IMAGE_TYPES) for side in SIDES}
        self._imu = self._required("imu_topic", ("Imu",))

    @cached_property
    def span_ns(self) -> tuple[int, int]:
        return self._span(self._cameras["left"])

    @cached_property
    def imu_span_ns(self) -> tuple[int, int]:
        return self._span(self._imu)

    @cached_property
    def imu(self) -> ImuSamples:
        stamps, values = array("q"), array("d")
        for _, _, message in self._messages(self._imu):
            sample = imu_sample(message)
            stamps.append(sample.stamp_ns)
            values.extend((*sample.gyro, *sample.accel))
        return ImuSamples(np.asarray(stamps), np.asarray(values).reshape(-1, 6))[np.argsort(stamps)]

    def calibration(self) -> Calibration | None:
        """What the driver published, if that was recorded."""
        driver = DriverCalibration(self._settings)
        found = {side: self._find(topic, ("CameraInfo",)) for side, topic in driver.topics.items()}
        if not found or not all(found.values()):
            return None
        driver.infos = {side: next(self._messages(connections))[2] for side, connections in found.items()}
        driver.imu_frame = next(self._messages(self._imu))[2].header.frame_id
        if transforms := self._find(TF_STATIC, ("TFMessage",)):
            for _, _, message in self._messages(transforms):
                driver.add_transforms(message)
        return driver.result()

    def read(self, from_ns: int) -> Iterator[Image | ImuSample]:
        # A bag is indexed by arrival, not by stamp.
        seek_ns = from_ns + self._log_delay_ns(self._cameras["left"]) - NS_PER_S
        sides = {connections[0].topic: side for side, connections in self._cameras.items()}
        wanted = [*self._cameras["left"], *self._cameras["right"], *self._imu]
        for topic, _, message in self._messages(wanted, seek_ns):
            if (at_ns := stamp_ns(message)) < from_ns:
                continue
            if topic in sides:
                yield Image(at_ns, sides[topic], partial(images.decode_message, message))
            else:
                yield imu_sample(message)

    def _messages(self, connections: Sequence[Any], from_ns: int = 0) -> Iterator[tuple[str, int, Any]]:
        """Each one's topic, time of arrival and content."""
        with self._reading():
            for connection, logged_ns, data in self._reader.messages(connections, start=max(from_ns, 0)):
                yield connection.topic, logged_ns, self._reader.deserialize(data, connection.msgtype)

    def _log_delay_ns(self, connections: Sequence[Any]) -> int:
        for _, logged_ns, message in self._messages(connections):
            return logged_ns - stamp_ns(message)
        raise InputError(f"{self._path} lacks the {connections[0].topic} messages that it lists: {_REPAIR}")

    def _span(self, connections: Sequence[Any]) -> tuple[int, int]:
        end_ns = self._reader.end_time
        latest_ns = end_ns - self._log_delay_ns(connections)
        tail = (stamp_ns(message) for _, _, message in self._messages(connections, end_ns - NS_PER_S))
        return stamp_ns(next(self._messages(connections))[2]), max(tail, default=latest_ns)

    def _open(self) -> AnyReader:
        path = self._path
        if path.name == "metadata.yaml" or path.suffix == ".zstd":
            path = path.parent
        parts = sorted(path.glob("*.bag")) if path.is_dir() else []
        if not (parts or path.suffix in (".bag", ".mcap", ".db3") or (path / "metadata.yaml").exists()):
            if path.suffix == ".active" or any([*path.glob("*.mcap"), *path.glob("*.db3")]):
                raise InputError(f"{path} is cut short or unindexed: its recorder did not finish; {_REPAIR}")
            raise InputError(f"{path} is not a ROS 1 bag, a ROS 2 bag, or an ASL folder or zip")
        with self._reading():
            default = None if parts or path.suffix == ".bag" else get_typestore(Stores.ROS2_JAZZY)
            reader = AnyReader(parts or [path], default_typestore=default)
            reader.open()
        return reader

    def _usable(self, types: Sequence[str]) -> list[Any]:
        return [c for c in self._reader.connections if c.msgtype.rpartition("/")[2] in types and c.msgcount]

    def _find(self, topic: str, types: Sequence[str]) -> list[Any]:
        return [c for c in self._usable(types) if c.topic.strip("/") == topic.strip("/")]

    def _required(self, setting: str, types: Sequence[str]) -> list[Any]:
        topic = getattr(self._settings, setting)
        if found := self._find(topic, types) or self._find(f"{topic}/compressed", types):
            return found
        advice = topic_advice(setting, {c.topic for c in self._usable(types)}) or "it has none on any topic"
        raise InputError(f"{self._path} has no sensor_msgs/msg/{types[0]} on {topic}; {advice}")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Damage surfaces from any of the storage and compression layers.
            cause = " ".join(str(error).split()).rstrip(".")
            raise InputError(
                f"{self._path} is cut short, damaged or unindexed ({cause}): {_REPAIR}"
            ) from None
