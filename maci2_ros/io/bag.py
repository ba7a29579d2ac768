"""Recordings in ROS 1 bags and ROS 2 bags (mcap, sqlite3)."""

import math
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import chain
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
from maci2_ros.io.camchain import Calibration
from maci2_ros.io.camera_choice import OnlyOneCamera, camera_on
from maci2_ros.io.driver_calibration import DriverCalibration
from maci2_ros.io.messages import (
    IMAGE_TYPES,
    Image,
    ImuSample,
    imu_sample,
    sides_by_source,
    stamp_ns,
    topic_advice,
    views,
)
from maci2_ros.io.shared_pass import Record, SharedPass
from maci2_ros.io.stamp_order import merged
from maci2_ros.io.static_transforms import TF_STATIC

_REPAIR = "try `rosbag reindex`, `ros2 bag reindex` or `mcap recover`"


class BagRecording:
    """Implements `Recording`. A folder of ROS 1 bags is read as one split bag."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self._path, self._settings = path, settings
        self._reader, self._readers = self._open(), dict[str, AnyReader]()
        self._is_sqlite = ".db3" in path.suffixes or any(path.glob("*.db3*"))
        self._sides = sides_by_source(settings.image_topics, settings)
        self._require_both_cameras()
        self._cameras = {
            getattr(settings, name): self._required(name, IMAGE_TYPES) for name in settings.topic_settings
        }
        self._imu = self._required("imu_topic", ("Imu",))

    @cached_property
    def span_ns(self) -> tuple[int, int]:
        return self._span(
            next(self._cameras[topic] for topic, sides in self._sides.items() if "left" in sides)
        )

    @cached_property
    def imu_span_ns(self) -> tuple[int, int]:
        return self._span(self._imu)

    @cached_property
    def imu(self) -> ImuSamples:
        stamps, values = array("q"), array("d")
        for message in self._messages(self._imu):
            sample = imu_sample(message)
            stamps.append(sample.stamp_ns)
            values.extend((*sample.gyro, *sample.accel))
        return ImuSamples(np.asarray(stamps), np.asarray(values).reshape(-1, 6))[np.argsort(stamps)]

    def calibration(self) -> Calibration | None:
        """What the driver published, if that was recorded."""
        driver = DriverCalibration(self._settings)
        found = {side: self._find(topic, ("CameraInfo",)) for side, topic in driver.topics.items()}
        if not all(map(found.get, driver.needed)):
            return None
        driver.infos = {side: self._first(own)[1] for side, own in found.items() if own}
        driver.imu_frame = self._first(self._imu)[1].header.frame_id
        if transforms := self._find(TF_STATIC, ("TFMessage",)):
            for message in self._messages(transforms):
                driver.add_transforms(message)
        return driver.result()

    def read(self, from_ns: int) -> Iterator[Image | ImuSample]:
        """A bag is in the order of arrival, which may be far from the stamps', so topics are merged anew."""
        topics = [self._imu, *self._cameras.values()]
        starts_ns = [self._logged_before(connections, from_ns) for connections in topics]
        shared = SharedPass(self._records(list(chain(*topics)), min(starts_ns)))

        def stamped(connections: Sequence[Any], start_ns: int) -> Iterator[Any]:
            records = shared.follow(connections[0].topic, start_ns, partial(self._records_apart, connections))
            return (message for message in map(self._content, records) if stamp_ns(message) >= from_ns)

        imu, *cameras = map(stamped, topics, starts_ns)
        return merged([map(imu_sample, imu), *map(self._images, self._cameras, cameras)])

    def _images(self, topic: str, messages: Iterable[Any]) -> Iterator[Image]:
        for message in messages:
            decode = partial(images.decode_message, message)
            yield from views(stamp_ns(message), self._sides[topic], decode, self._settings.mono)

    def _records(
        self, connections: Sequence[Any], from_ns: int = 0, reader: AnyReader | None = None
    ) -> Iterator[Record]:
        """Those that arrived from `from_ns` on."""
        reader, wanted = reader or self._reader, {(c.topic, c.msgtype) for c in connections}
        with self._reading():
            own = [c for c in reader.connections if (c.topic, c.msgtype) in wanted]
            yield from map(Record._make, reader.messages(own, start=max(from_ns, 0)))

    def _records_apart(self, connections: Sequence[Any], from_ns: int) -> Iterator[Record]:
        """Readers keep their place in the file, except sqlite's, so each camera needs its own."""
        if self._is_sqlite or connections is self._imu:
            return self._records(connections, from_ns)
        if (topic := connections[0].topic) not in self._readers:
            self._readers[topic] = self._open()
        return self._records(connections, from_ns, self._readers[topic])

    def _content(self, record: Record) -> Any:
        with self._reading():
            return self._reader.deserialize(record.data, record.connection.msgtype)

    def _messages(self, connections: Sequence[Any], from_ns: int = 0) -> Iterator[Any]:
        return map(self._content, self._records(connections, from_ns))

    def _first(self, connections: Sequence[Any]) -> tuple[int, Any]:
        """Its time of arrival, and its content."""
        for record in self._records(connections):
            return record.logged_ns, self._content(record)
        raise InputError(f"{self._path} lacks the {connections[0].topic} messages that it lists: {_REPAIR}")

    def _logged_before(self, connections: Sequence[Any], wanted_ns: float) -> int:
        """A record time whose next message is the first, or stamped `wanted_ns` or earlier. Delays vary."""
        first_logged_ns, first = self._first(connections)
        guess_ns = int(min(first_logged_ns + wanted_ns - stamp_ns(first), self._reader.end_time))
        margin_ns = NS_PER_S
        while (start_ns := guess_ns - margin_ns) > first_logged_ns:
            if (head := next(self._messages(connections, start_ns), None)) and stamp_ns(head) <= wanted_ns:
                return start_ns
            margin_ns *= 2
        return first_logged_ns

    def _span(self, connections: Sequence[Any]) -> tuple[int, int]:
        tail = self._messages(connections, self._logged_before(connections, math.inf))
        return stamp_ns(self._first(connections)[1]), max(map(stamp_ns, tail))

    def _open(self) -> AnyReader:
        path = self._path
        if path.name == "metadata.yaml" or path.suffix == ".zstd":
            path = path.parent
        parts = sorted(path.glob("*.bag")) if path.is_dir() else []
        if not (parts or path.suffix in (".bag", ".mcap", ".db3") or (path / "metadata.yaml").exists()):
            if path.suffix == ".active" or any([*path.glob("*.mcap"), *path.glob("*.db3")]):
                raise InputError(f"{path} is cut short or unindexed: its recorder did not finish; {_REPAIR}")
            raise InputError(
                f"{path} is not a ROS 1 bag, a ROS 2 bag, or an ASL, Kalibr or KITTI folder or zip"
            )
        with self._reading():
            default = None if parts or path.suffix == ".bag" else get_typestore(Stores.ROS2_JAZZY)
            reader = AnyReader(parts or [path], default_typestore=default)
            reader.open()
        return reader

    def _usable(self, types: Sequence[str]) -> list[Any]:
        return [c for c in self._reader.connections if c.msgtype.rpartition("/")[2] in types and c.msgcount]

    def _find(self, topic: str, types: Sequence[str]) -> list[Any]:
        return [c for c in self._usable(types) if c.topic.strip("/") == topic.strip("/")]

    def _find_either(self, topic: str, types: Sequence[str]) -> list[Any]:
        return self._find(topic, types) or self._find(f"{topic}/compressed", types)

    def _require_both_cameras(self) -> None:
        """Where there are other images, they may be the second camera's, under another name."""
        found = [bool(self._find_either(topic, IMAGE_TYPES)) for topic in self._settings.image_topics]
        cameras = {c.topic.strip("/").removesuffix("/compressed") for c in self._usable(IMAGE_TYPES)}
        if len(cameras) == 1 and sorted(found) == [False, True]:
            raise OnlyOneCamera(self._path, camera_on(found.index(True), self._settings))

    def _required(self, setting: str, types: Sequence[str]) -> list[Any]:
        topic = getattr(self._settings, setting)
        if found := self._find_either(topic, types):
            return found
        advice = topic_advice(setting, {c.topic for c in self._usable(types)}, self._settings)
        advice = advice or "it has none on any topic"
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
