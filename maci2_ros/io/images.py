"""From image files and ROS image messages to 8-bit grey."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import Array
from maci2_ros.configuration.settings import MAX_IMAGE_SIDE
from maci2_ros.io.text import read_bytes

# A ROS encoding without its bit depth: channels, and the conversion. OpenCV names a Bayer pattern
# by its second row, ROS by its first.
_LAYOUTS: dict[str, tuple[int, int | None]] = {
    "mono": (1, None),
    "rgb": (3, cv2.COLOR_RGB2GRAY),
    "bgr": (3, cv2.COLOR_BGR2GRAY),
    "rgba": (4, cv2.COLOR_RGBA2GRAY),
    "bgra": (4, cv2.COLOR_BGRA2GRAY),
    "bayer_rggb": (1, cv2.COLOR_BayerBG2GRAY),
    "bayer_bggr": (1, cv2.COLOR_BayerRG2GRAY),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2GRAY),
    "bayer_grbg": (1, cv2.COLOR_BayerGB2GRAY),
}
_ENCODINGS = {f"{name}{bits}": (bits // 8, *layout) for name, layout in _LAYOUTS.items() for bits in (8, 16)}
_ENCODINGS |= {"8UC1": _ENCODINGS["mono8"], "16UC1": _ENCODINGS["mono16"], "8UC3": _ENCODINGS["bgr8"]}
_ENCODINGS |= dict.fromkeys(("yuv422", "uyvy"), (1, 2, cv2.COLOR_YUV2GRAY_UYVY))
_ENCODINGS |= dict.fromkeys(("yuv422_yuy2", "yuyv"), (1, 2, cv2.COLOR_YUV2GRAY_YUY2))
_END_MARKS = {b"\x89P": b"IEND", b"\xff\xd8": b"\xff\xd9"}  # By a file's first two bytes: PNG, JPEG.


def decode_file(data: bytes | Array, name: str) -> Array:
    """From PNG, JPEG or any other format that OpenCV reads."""
    flags = cv2.IMREAD_GRAYSCALE | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    # Given a file without its end, libpng prints a complaint of its own, and OpenCV 4 pads a JPEG.
    start, tail = bytes(data[:2]), bytes(data[-4096:])
    cut = not start or _END_MARKS.get(start, b"") not in tail
    try:
        image = None if cut else cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error:
        raise InputError(f"{name} is too large: an image may have {MAX_IMAGE_SIDE} pixels a side") from None
    if image is None:
        raise InputError(f"{name} is not an image, or is cut short")
    return _to_8_bits(image)


def decode_message(message: Any) -> Array:
    """From a sensor_msgs/Image or CompressedImage."""
    if not hasattr(message, "format"):
        check_message(message)
        return to_grey(unpack(message), message.encoding)
    grey = decode_file(np.frombuffer(message.data, np.uint8), f"the compressed image ({message.format})")
    # image_transport writes "SOURCE; CODEC compressed TARGET", with no target where it converted nothing.
    source, _, codec = message.format.partition(";")
    stored = codec.partition("compressed")[2].strip() or source
    return to_grey(grey, stored) if stored.startswith("bayer") and stored in _ENCODINGS else grey


def read_mask(file: str) -> Array:
    """True where the image is bright."""
    mask = decode_file(read_bytes(Path(file).expanduser()), f"the mask {file}")
    if not mask.any():
        raise InputError(f"the mask {file} is all black: it must be white where the view is to be used")
    return mask > mask.max() / 2


def check_message(message: Any) -> None:
    """Refuse a sensor_msgs/Image that `unpack` and `to_grey` could not take."""
    if message.encoding not in _ENCODINGS:
        raise InputError(
            f"the image encoding {message.encoding!r} is not supported: have the driver publish "
            "mono, rgb, bgr, rgba, bgra or Bayer, in 8 or 16 bits, or YUV 4:2:2"
        )
    size, channels, _ = _ENCODINGS[message.encoding]
    if (
        not 0 < message.width * size * channels <= message.step
        or len(message.data) != message.step * message.height
    ):
        raise InputError(
            f"a {message.width}x{message.height} {message.encoding} image with rows of "
            f"{message.step} bytes cannot be held in its {len(message.data)} bytes"
        )


def unpack(message: Any) -> Array:
    """A checked sensor_msgs/Image's pixels, as cv_bridge's passthrough gives them."""
    size, channels, _ = _ENCODINGS[message.encoding]
    stored = np.dtype(f"{'>' if message.is_bigendian else '<'}u{size}")
    shape, strides = (message.height, message.width, channels), (message.step, size * channels, size)
    pixels: Array = np.ndarray(shape, stored, message.data, strides=strides).astype(f"u{size}", copy=False)
    return pixels[..., 0] if channels == 1 else pixels


def to_grey(pixels: Array, encoding: str) -> Array:
    conversion = _ENCODINGS[encoding][2]
    return _to_8_bits(pixels if conversion is None else cv2.cvtColor(pixels, conversion))


def _to_8_bits(image: Array) -> Array:
    """Sixteen bits may hold 10, 12 or 16. Matching ignores gain and offset, so each image fills the range."""
    if image.dtype == np.uint8:
        return image
    black, white = _range(image)
    gain = 255 / max(white - black, 255)
    return cv2.convertScaleAbs(np.maximum(image, black) if black else image, alpha=gain, beta=-gain * black)


def _range(image: Array) -> tuple[int, int]:
    """From zero; or a band far above it, as a thermal camera's, without its dead pixels and hot spots."""
    sample = image[::4, ::4]
    lit = sample[sample > 0]  # Rectifying leaves a black border.
    low, high = np.percentile(lit, (2, 98)) if lit.size else (0, 0)
    margin = (high - low) / 2
    if low <= margin:
        return 0, int(image.max())
    return int(max(low - margin, lit.min())), int(min(high + margin, lit.max()))
