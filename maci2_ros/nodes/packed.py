"""Messages for the IMU's rate, at which rclpy's objects would cost more than all the arithmetic."""

import struct
from typing import Any

import numpy as np
from nav_msgs.msg import Odometry as OdometryMessage
from rclpy.serialization import serialize_message

from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.nodes import conversions
from maci2_ros.nodes.ros_extras import TFMessage
from maci2_ros.odometry.motion import MESSAGE, Odometry

_STAMP = struct.Struct("=iI")
# Big-endian, then little-endian. The orientation and the covariances are skipped.
_IMU = [(struct.Struct(f"{order}4xiII"), struct.Struct(f"{order}104x3d72x3d")) for order in "><"]


class _Template:
    """A message in CDR, with one stamp at byte `stamp_at`, that ends in `count` float64s."""

    def __init__(self, message: Any, stamp_at: int, count: int) -> None:
        data = serialize_message(message)
        self._head, self._names = data[:stamp_at], data[stamp_at + _STAMP.size : -8 * count]

    def filled(self, stamp_ns: int, numbers: Array) -> bytes:
        stamp = _STAMP.pack(*divmod(stamp_ns, NS_PER_S))
        return b"".join([self._head, stamp, self._names, numbers.tobytes()])


class Packer:
    def __init__(self, world: str, body: str) -> None:
        self._odometry = _Template(
            OdometryMessage(header=conversions.header(0, world), child_frame_id=body), 4, MESSAGE.stop
        )
        if TFMessage is not None:
            link = conversions.transform_message(0, world, body, np.zeros(3), np.zeros(4))
            self._transform = _Template(TFMessage(transforms=[link]), 8, 7)

    def odometry(self, odometry: Odometry) -> bytes:
        """A nav_msgs/Odometry."""
        return self._odometry.filled(odometry.stamp_ns, odometry.numbers[MESSAGE])

    def transform(self, odometry: Odometry) -> bytes:
        """A tf2_msgs/TFMessage."""
        return self._transform.filled(odometry.stamp_ns, odometry.numbers[:7])


def unpack_imu(data: bytes) -> tuple[int, str, tuple[float, ...]]:
    """A sensor_msgs/Imu's stamp, frame, and angular rate and specific force."""
    start, values = _IMU[data[1] & 1]
    seconds, nanoseconds, length = start.unpack_from(data)
    frame = data[start.size : start.size + length].rstrip(b"\0").decode(errors="replace")
    first = 4 + (start.size - 4 + length + 7) // 8 * 8  # Aligned, counting from the end of CDR's own header.
    return seconds * NS_PER_S + nanoseconds, frame, values.unpack_from(data, first)
