"""Each state as transforms, a path and arrows. None is made without a subscriber."""

from collections import deque
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Path
from rclpy.duration import Duration
from rclpy.node import Node
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from maci2_ros.estimator.state import State
from maci2_ros.geometry.rotations import to_xyzw
from maci2_ros.nodes import conversions
from maci2_ros.nodes.ros_extras import TFMessage, require_tf

_PATH_POSES = 600
_ARROWS = {  # Seconds, or their square, that scale each to metres; and its colour.
    "gravity": (0.05, ColorRGBA(r=0.2, g=0.5, b=1.0, a=1.0)),
    "velocity": (1.0, ColorRGBA(r=1.0, g=0.5, b=0.1, a=1.0)),
}


class StateViews:
    """Transforms go to /tf only if asked, since drivers give the camera a parent. RViz reads our own `tf`."""

    def __init__(self, node: Node, world_frame: str, publish_tf: bool) -> None:
        if publish_tf:
            require_tf("publish_tf")
        self._world = world_frame
        topics = [] if TFMessage is None else ["tf", "/tf"] if publish_tf else ["tf"]
        self._transforms = [node.create_publisher(TFMessage, topic, 100) for topic in topics]
        self._path, self._arrows = (
            node.create_publisher(Path, "path", 1),
            node.create_publisher(MarkerArray, "markers", 1),
        )
        self._poses: deque[Any] = deque(maxlen=_PATH_POSES)
        self._epoch = 0

    def publish(self, state: State, imu: str, camera: str) -> None:
        for publisher in self._transforms:
            if publisher.get_subscription_count():
                T, at_ns = state.T_imu_cam, state.stamp_ns
                transforms = [
                    conversions.transform_message(at_ns, self._world, imu, state.position, state.orientation),
                    conversions.transform_message(at_ns, imu, camera, T[:3, 3], to_xyzw(T[:3, :3].copy())),
                ]
                publisher.publish(TFMessage(transforms=transforms))
        if state.epoch != self._epoch:
            self._epoch = state.epoch
            self._poses.clear()
        if self._path.get_subscription_count():
            self._poses.append(PoseStamped(**self._placed(state)))
            self._path.publish(Path(header=self._poses[-1].header, poses=list(self._poses)))
        if self._arrows.get_subscription_count():
            self._arrows.publish(MarkerArray(markers=[self._arrow(state, name) for name in _ARROWS]))

    def _placed(self, state: State) -> dict[str, Any]:
        return {
            "header": conversions.header(state.stamp_ns, self._world),
            "pose": conversions.pose(state.position, state.orientation),
        }

    def _arrow(self, state: State, name: str) -> Any:
        scale, colour = _ARROWS[name]
        arrow = Marker(**self._placed(state), ns=name, type=Marker.ARROW, color=colour)
        arrow.points = [conversions.point(end) for end in (np.zeros(3), scale * getattr(state, name))]
        arrow.scale.x, arrow.scale.y = 0.015, 0.04
        arrow.lifetime = Duration(seconds=1).to_msg()
        return arrow
