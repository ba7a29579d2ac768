"""Starts the frontend, the IMU node and the initializer, and a player if `bag` is given."""

from pathlib import Path

from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchDescription

BAD_INPUT = 2  # A node's exit code.

# An argument left empty is not passed on, so the config decides.
ARGUMENTS = {
    "config": (str, "A shipped rig's name, or a config file. Default: the recording's rig, or EuRoC."),
    "calibration": (str, "A calibration file or folder. It overrides the config's."),
    "calibrate": (bool, "Estimate the camera-IMU transform and time offset. Default: false."),
    "calibration_output": (str, "The folder that the save_calibration service writes."),
    "overwrite_calibration": (bool, "Let that service replace earlier files. Default: false."),
    "publish_tf": (bool, "Broadcast the world, IMU and camera frames. Default: false."),
    "bag": (str, "A ROS 1 bag, a ROS 2 bag, or an ASL folder or zip to play."),
    "rate": (float, "The bag's speed. Default: 1."),
    "start": (float, "Seconds of the bag to skip, from its first image."),
    "left_topic": (str, "The left camera's images."),
    "right_topic": (str, "The right camera's images."),
    "imu_topic": (str, "The IMU's samples."),
    "imu_model": (str, "A learned IMU model's name or file, or none."),
    "matcher": (str, "sparse, or macvo for the MAC-VO authors' dense network. Default: sparse."),
    "macvo_path": (str, "A checkout of MAC-VO."),
    "macvo_checkpoint": (str, "MAC-VO's weights."),
    "max_gravity_sigma_deg": (float, "Accept no state whose gravity is less certain. Default: 1."),
    "max_velocity_sigma": (float, "Accept no state whose velocity (m/s) is less certain. Default: 0.05."),
    "once": (bool, "Publish one state, then idle until reset. Default: false."),
    "world_frame": (str, "The frame id of the world. Default: odom."),
}


def parse(name, text):
    kind = ARGUMENTS[name][0]
    try:
        return {"true": True, "false": False}[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        raise ValueError(
            f"{name} must be {'true or false' if kind is bool else 'a number'}, not {text!r}"
        ) from None


def stop_on_bad_input(event, _context):
    """Any other end leaves the rest running: a node that was killed can be started again."""
    return [Shutdown(reason="bad input")] if event.returncode == BAD_INPUT else []


def nodes(context):
    given = context.launch_configurations
    values = {
        name: ParameterValue(parse(name, given[name]), value_type=kind)
        for name, (kind, _) in ARGUMENTS.items()
        if given[name]
    }
    return [
        Node(
            package="maci2_ros",
            executable=executable,
            namespace=given["namespace"],
            parameters=[str(Path(__file__).with_name("parameters.yaml")), values],
            output="screen",
            on_exit=stop_on_bad_input,
        )
        for executable in ["frontend", "imu", "initializer"] + (["player"] if given["bag"] else [])
    ]


def generate_launch_description():
    return LaunchDescription(
        [
            DeclareLaunchArgument(
                "namespace", default_value="maci2", description="Of the nodes and their outputs."
            ),
            *(
                DeclareLaunchArgument(name, default_value="", description=text)
                for name, (_, text) in ARGUMENTS.items()
            ),
            OpaqueFunction(function=nodes),
        ]
    )
