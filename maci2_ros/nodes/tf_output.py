"""Broadcasts each state on /tf. It is opt-in, because drivers already give the camera a parent."""

from importlib import import_module
from importlib.util import find_spec

from rclpy.node import Node

from maci2_ros.errors import InputError
from maci2_ros.estimator.state import State
from maci2_ros.geometry.rotations import to_xyzw
from maci2_ros.nodes.conversions import transform_message


class TfOutput:
    def __init__(self, node: Node) -> None:
        if not find_spec("tf2_msgs"):
            raise InputError("publish_tf needs tf2_msgs, which a ROS 2 installation has and its wheels lack")
        self._message = import_module("tf2_msgs.msg").TFMessage
        self._publisher = node.create_publisher(self._message, "/tf", 100)

    def publish(self, state: State, world: str, imu: str, camera: str) -> None:
        T = state.T_imu_cam
        transforms = [
            transform_message(state.stamp_ns, world, imu, state.position, state.orientation),
            transform_message(state.stamp_ns, imu, camera, T[:3, 3], to_xyzw(T[:3, :3].copy())),
        ]
        self._publisher.publish(self._message(transforms=transforms))
