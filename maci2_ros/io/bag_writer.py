"""Writes sensor messages to ROS 1 and ROS 2 bags."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from maci2_ros.base.numerics import NS_PER_S
from maci2_ros.configuration.settings import Settings
from maci2_ros.io.messages import FRAMES, SIDES, Image, ImuSample

_IMAGE, _IMU = "sensor_msgs/msg/Image", "sensor_msgs/msg/Imu"


def write_bag(path: Path, storage: str, messages: Iterable[Image | ImuSample], settings: Settings) -> None:
    """`storage` is ros1, which makes a file, or mcap or sqlite3, which make a folder."""
    ros1 = storage == "ros1"
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_JAZZY)
    serialize = store.serialize_ros1 if ros1 else store.serialize_cdr
    types: dict[str, Any] = {
        name.rsplit("/", 1)[1]: kind for name, kind in store.types.items() if name != "std_msgs/msg/Time"
    }

    def header(stamp_ns: int, frame: str) -> Any:
        return types["Header"](*([0] if ros1 else []), types["Time"](*divmod(stamp_ns, NS_PER_S)), frame)

    writer: Any = (
        rosbag1.Writer(path)
        if ros1
        else rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage.upper()])
    )
    with writer:
        imu = writer.add_connection(settings.imu_topic, _IMU, typestore=store)
        topics = dict(zip(SIDES, settings.image_topics, strict=False))
        cameras = {
            side: writer.add_connection(topic, _IMAGE, typestore=store) for side, topic in topics.items()
        }
        unknown, absent = np.zeros(9), np.array([-1.0] + [0.0] * 8)
        for message in messages:
            if isinstance(message, ImuSample):
                gyro, accel = types["Vector3"](*message.gyro), types["Vector3"](*message.accel)
                orientation = types["Quaternion"](0.0, 0.0, 0.0, 1.0)
                record = types["Imu"](
                    header(message.stamp_ns, FRAMES["imu"]),
                    orientation,
                    absent,
                    gyro,
                    unknown,
                    accel,
                    unknown,
                )
                writer.write(imu, message.stamp_ns, serialize(record, _IMU))
            else:
                pixels = message.decode()
                height, width = pixels.shape
                record = types["Image"](
                    header(message.stamp_ns, FRAMES[message.side]),
                    height,
                    width,
                    "mono8",
                    0,
                    width,
                    pixels.ravel(),
                )
                writer.write(cameras[message.side], message.stamp_ns, serialize(record, _IMAGE))
