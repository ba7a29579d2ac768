"""Reads a TartanAir v2 trajectory's front stereo pair, with its depth and flow."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import Array
from maci2_ros.geometry.camera import Camera
from maci2_ros.geometry.rig import Stereo
from maci2_ros.geometry.rotations import transform
from maci2_ros.io.images import decode_file
from maci2_ros.io.text import read_bytes

_CAMERA = Camera(640, 640, 320.0, 320.0, 319.5, 319.5)
STEREO = Stereo(_CAMERA, _CAMERA, transform(np.eye(3), np.array([-0.25, 0.0, 0.0])))


@dataclass(frozen=True, eq=False)
class TartanFrame:
    left: Array
    right: Array
    stereo_flow: Array
    """(H, W, 2): from the left image to the right."""
    arriving_flow: Array | None
    """(H, W, 2): from the left image before to this one."""


def find_trajectories(root: Path) -> list[Path]:
    found = sorted(folder.parent for folder in root.rglob("image_lcam_front"))
    if not found:
        raise InputError(f"{root} holds no TartanAir v2 trajectory: no folder is named image_lcam_front")
    return found


def read_trajectory(folder: Path) -> Iterator[TartanFrame]:
    numbers = sorted(file.name[:6] for file in (folder / "image_lcam_front").glob("*_lcam_front.png"))
    for before, number in zip([None, *numbers], numbers, strict=False):
        files = (folder / f"image_{side}cam_front/{number}_{side}cam_front.png" for side in "lr")
        left, right = (decode_file(read_bytes(file), str(file)) for file in files)
        stereo_flow = _stereo_flow(folder / f"depth_lcam_front/{number}_lcam_front_depth.png")
        flow = None if before is None else _flow(folder / f"flow_lcam_front/{before}_{number}_flow.png")
        yield TartanFrame(left, right, stereo_flow, flow)


def _stereo_flow(file: Path) -> Array:
    """From a depth image, whose four channels are the bytes of a float32."""
    depth = _channels(file, np.uint8, 4).view("<f4")[..., 0]
    return np.dstack([-_CAMERA.fx * STEREO.baseline / depth, np.zeros_like(depth)]).astype(np.float32)


def _flow(file: Path) -> Array:
    """The first two channels count 64ths of a pixel from 2¹⁵."""
    return (_channels(file, np.uint16, 3)[..., :2].astype(np.float32) - 32768) / 64


def _channels(file: Path, kind: type, count: int) -> Array:
    image = cv2.imdecode(np.frombuffer(read_bytes(file) or b" ", np.uint8), cv2.IMREAD_UNCHANGED)
    if image is None or image.dtype != kind or image.shape != (_CAMERA.height, _CAMERA.width, count):
        raise InputError(f"{file} is not a 640x640 image with {count} channels of {kind.__name__}")
    return image
