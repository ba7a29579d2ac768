"""message_filters, cv_bridge, sensor_msgs_py and tf2_msgs, which ROS installs have and its wheels lack."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import PointField

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.io.messages import MAX_STEREO_SKEW_NS, PAIRING_DEPTH, Side, StereoPairer, stamp_ns
from maci2_ros.io.static_transforms import TF_STATIC


def _optional(package: str, module: str = "") -> Any:
    """None without it. It is loaded on first use, since most are only the frontend's."""
    return import_module(package + module) if find_spec(package) else None


TFMessage = _optional("tf2_msgs", ".msg") and _optional("tf2_msgs", ".msg").TFMessage
CAN_MAKE_CLOUDS = find_spec("sensor_msgs_py") is not None


def require_tf(user: str) -> None:
    if TFMessage is None:
        raise InputError(f"{user} needs tf2_msgs, which a ROS 2 installation has and its wheels lack")


def follow_static_transforms(node: Any, receive: Callable[[Any], None]) -> None:
    if TFMessage is not None:
        qos = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        node.create_subscription(TFMessage, TF_STATIC, receive, qos)


def stereo_synchronizer(on_pair: Callable[[Any, Any], None]) -> Callable[[Side, Any], None]:
    """A function to call with each side's messages. It calls `on_pair` with the left and the right."""
    if (filters := _optional("message_filters")) is not None:
        inputs = {"left": filters.SimpleFilter(), "right": filters.SimpleFilter()}
        slop = (MAX_STEREO_SKEW_NS + 1) / NS_PER_S
        filters.ApproximateTimeSynchronizer(list(inputs.values()), PAIRING_DEPTH, slop).registerCallback(
            on_pair
        )
        return lambda side, message: inputs[side].signalMessage(message)
    pairer: StereoPairer[Any] = StereoPairer()

    def add(side: Side, message: Any) -> None:
        if pair := pairer.add(side, stamp_ns(message), message):
            on_pair(*pair)

    return add


def decode_grey(message: Any) -> Array:
    """From an Image or a CompressedImage to 8-bit grey."""
    from maci2_ros.io import images  # Two of the nodes do without OpenCV.

    # cv_bridge takes 70 MB, which 8-bit grey can do without, and it knows only some names for YUV.
    if hasattr(message, "format") or message.encoding.startswith(("mono8", "8UC1", "yu", "uy")):
        return images.decode_message(message)
    # It misreads rows padded by part of a pixel, and fails on big-endian data under NumPy 2.
    images.check_message(message)
    if message.is_bigendian or message.step % message.width or (bridge := _cv_bridge()) is None:
        return images.decode_message(message)
    return images.to_grey(bridge.imgmsg_to_cv2(message), message.encoding)


@cache
def _cv_bridge() -> Any:
    return (module := _optional("cv_bridge")) and module.CvBridge()


def point_cloud(header: Any, names: list[str], rows: Array) -> Any:
    """A PointCloud2 with a float32 field for each column."""
    fields = [
        PointField(name=name, offset=4 * k, datatype=PointField.FLOAT32, count=1)
        for k, name in enumerate(names)
    ]
    return _optional("sensor_msgs_py", ".point_cloud2").create_cloud(header, fields, rows.astype("f4"))
