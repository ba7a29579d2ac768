"""The tree of frames on /tf_static."""

from typing import Any

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.geometry.rotations import from_xyzw, invert, transform
from maci2_ros.io.messages import xyzw

TF_STATIC = "/tf_static"


class StaticTransforms:
    def __init__(self) -> None:
        self._parents: dict[str, tuple[str, Array]] = {}

    def add(self, message: Any) -> None:
        """From a tf2_msgs/TFMessage, of rclpy or of a bag."""
        for stamped in message.transforms:
            rotation, position = xyzw(stamped.transform.rotation), xyzw(stamped.transform.translation)
            if abs(np.linalg.norm(rotation) - 1) < 0.01:
                self._parents[stamped.child_frame_id.strip("/")] = (
                    stamped.header.frame_id.strip("/"),
                    transform(from_xyzw(rotation / np.linalg.norm(rotation)), position),
                )

    def between(self, a: str, b: str) -> Array | None:
        """`T_a_b`, if static transforms join two different frames."""
        (root_a, T_root_a), (root_b, T_root_b) = self._in_root(a), self._in_root(b)
        return invert(T_root_a) @ T_root_b if root_a and root_a == root_b and a != b else None

    def _in_root(self, frame: str) -> tuple[str, Array]:
        frame, T = frame.strip("/"), np.eye(4)
        for _ in self._parents:  # A bound, in case the frames form a loop.
            frame, step = self._parents.get(frame, (frame, np.eye(4)))
            T = step @ T
        return frame, T
