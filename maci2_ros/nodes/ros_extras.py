"""message_filters, cv_bridge, sensor_msgs_py and tf2_msgs, which ROS installs have and its wheels lack."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from sensor_msgs.msg import PointField

from maci2_ros.io import images
from maci2_ros.io.messages import MAX_STEREO_SKEW_NS, PAIRING_DEPTH, Side, StereoPairer, stamp_ns
from maci2_ros.numerics import NS_PER_S, Array

_filters, _bridge = (
    import_module(name) if find_spec(name) else None for name in ("message_filters", "cv_bridge")
)
_clouds = import_module("sensor_msgs_py.point_cloud2") if find_spec("sensor_msgs_py") else None
_converter = _bridge.CvBridge() if _bridge else None
TFMessage: Any = import_module("tf2_msgs.msg").TFMessage if find_spec("tf2_msgs") else None
CAN_MAKE_CLOUDS = _clouds is not None


def stereo_synchronizer(on_pair: Callable[[Any, Any], None]) -> Callable[[Side, Any], None]:
    """A function to call with each side's messages. It calls `on_pair` with the left and the right."""
    if _filters is not None:
        inputs = {"left": _filters.SimpleFilter(), "right": _filters.SimpleFilter()}
        slop = (MAX_STEREO_SKEW_NS + 1) / NS_PER_S
        _filters.ApproximateTimeSynchronizer(list(inputs.values()), PAIRING_DEPTH, slop).registerCallback(
            on_pair
        )
        return lambda side, message: inputs[side].signalMessage(message)
    pairer: StereoPairer[Any] = StereoPairer()

    def add(side: Side, message: Any) -> None:
        if pair := pairer.add(side, stamp_ns(message), message):
            on_pair(*pair)

    return add


def grey_image(message: Any) -> Array:
    # cv_bridge misreads rows padded by part of a pixel, fails on big-endian data under NumPy 2, and
    # knows only some names for YUV.
    if _converter is not None and not hasattr(message, "format"):
        images.check_message(message)
        if not (message.is_bigendian or message.step % message.width or "y" in message.encoding[:2]):
            return images.to_grey(_converter.imgmsg_to_cv2(message), message.encoding)
    return images.decode_message(message)


def point_cloud(header: Any, names: list[str], rows: Array) -> Any:
    """A PointCloud2 with a float32 field for each column."""
    assert _clouds is not None
    fields = [
        PointField(name=name, offset=4 * k, datatype=PointField.FLOAT32, count=1)
        for k, name in enumerate(names)
    ]
    return _clouds.create_cloud(header, fields, rows.astype("f4"))
