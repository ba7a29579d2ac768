"""Starts the frontend, the IMU node and the initializer, and a player if `bag` is given."""

from dataclasses import fields
from pathlib import Path

from ament_index_python import get_packages_with_prefixes
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchDescription
from maci2_ros.base.errors import InputError
from maci2_ros.configuration.settings import LaunchSettings, NodeSettings, Settings, describe, refuse_misspelt

BAD_INPUT = 2  # A node's exit code.
HERE = Path(__file__).parent
DEFAULTS = {field.name: str(field.default).lower() for field in fields(LaunchSettings)}
ARGUMENTS = [
    field
    for record in (LaunchSettings, NodeSettings, Settings)
    for field in fields(record)
    if field.name != "report_bad_setup"
]


def stop_on_bad_input(event, _context):
    """Any other end leaves the rest running: a node that was killed can be started again."""
    return [Shutdown(reason="bad input")] if event.returncode == BAD_INPUT else []


def nodes(context):
    names = [field.name for field in ARGUMENTS]
    refuse_misspelt((word.partition(":=")[0] for word in context.argv), names, "launch argument")
    # An argument left empty is not passed on, so the config decides.
    given = {
        name: text for name in names if (text := context.launch_configurations[name]) or name == "namespace"
    }
    launch, options, settings = (
        record().updated(record.own(given), "launch arguments")
        for record in (LaunchSettings, NodeSettings, Settings)
    )
    values = {
        name: ParameterValue(getattr(record, name), value_type=type(getattr(record, name)))
        for record in (options, settings)
        for name in record.own(given)
    }
    if launch.use_sim_time:
        values["use_sim_time"] = True
    return [
        Node(
            package="maci2_ros",
            executable=executable,
            namespace=launch.namespace,
            parameters=[str(HERE / "parameters.yaml"), values],
            output="screen",
            on_exit=stop_on_bad_input,
        )
        for executable in ["frontend", "imu", "initializer"] + (["player"] if options.bag else [])
    ] + ([rviz(launch, options)] if launch.rviz else [])


def rviz(launch, options):
    """It sees our own transforms alone, since a driver's would give the camera a second parent."""
    if "rviz2" not in get_packages_with_prefixes():
        raise InputError("rviz:=true needs the package rviz2: install ros-$ROS_DISTRO-rviz2")
    return Node(
        package="rviz2",
        executable="rviz2",
        namespace=launch.namespace,
        arguments=["--display-config", str(HERE / "init.rviz"), "--fixed-frame", options.world_frame],
        remappings=[("/tf", "tf"), ("/tf_static", "tf_static")],
        parameters=[{"use_sim_time": launch.use_sim_time}],
    )


def generate_launch_description():
    arguments = [
        DeclareLaunchArgument(
            field.name, default_value=DEFAULTS.get(field.name, ""), description=describe(field)
        )
        for field in ARGUMENTS
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=nodes)])
