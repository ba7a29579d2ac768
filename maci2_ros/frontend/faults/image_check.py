"""Checks that an image has the size and the type that its calibration is for."""

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import Array
from maci2_ros.geometry.rig import Stereo


def check_image(stereo: Stereo, side: str, image: Array) -> None:
    camera = getattr(stereo, side)
    if image.ndim != 2 or image.dtype != np.uint8:
        raise InputError(f"the {side} image must be 8-bit grey, not {image.dtype} of shape {image.shape}")
    if image.shape != (camera.height, camera.width):
        both = "if it holds both views, give its topic for both cameras"
        cure = {
            (camera.height, 2 * camera.width): both,
            (2 * camera.height, camera.width): both,
            (camera.height, camera.width // 2): "if it is half of one, give each camera its own topic",
        }.get(image.shape, "give the calibration of this rig at this resolution")
        raise InputError(
            f"the {side} image is {image.shape[1]}x{image.shape[0]}, but the calibration is for "
            f"{camera.width}x{camera.height}: {cure}"
        )
