"""Passes the odometry to PX4 through MAVROS, at a rate that the link and EKF2 can take.

    ros2 launch mavros px4.launch fcu_url:=/dev/ttyTHS1:921600
    ros2 launch maci2_ros init.launch.py config:=realsense base_frame:=base_link
    python to_px4.py

MAVROS turns the frames and the covariances to PX4's itself. docs/odometry.md has PX4's parameters.
"""

import contextlib

import rclpy
from nav_msgs.msg import Odometry
from rclpy.executors import ExternalShutdownException
from rclpy.time import Time

PERIOD_NS = 25_000_000
# MAVROS can turn only these. With others it logs an error, and still sends the message.
FRAMES = "odom", "base_link"


def relay(node):
    publisher, last_slot = node.create_publisher(Odometry, "/mavros/odometry/out", 1), None

    def on_odometry(odometry):
        nonlocal last_slot
        if (frames := (odometry.header.frame_id, odometry.child_frame_id)) != FRAMES:
            node.get_logger().error(
                f"the frames are {frames}: launch with world_frame:=odom base_frame:=base_link",
                throttle_duration_sec=5.0,
            )
        elif (slot := Time.from_msg(odometry.header.stamp).nanoseconds // PERIOD_NS) != last_slot:
            last_slot = slot
            publisher.publish(odometry)

    node.create_subscription(Odometry, "/maci2/fast_odometry", on_odometry, 10)


if __name__ == "__main__":
    rclpy.init()
    relay(node := rclpy.create_node("to_px4"))
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)
