"""Starts the frontend, the IMU node and the initializer, and a player if `bag` is given."""

import textwrap
import time
from dataclasses import fields
from pathlib import Path

from ament_index_python import get_packages_with_prefixes
from launch.actions import DeclareLaunchArgument, ExecuteProcess, LogInfo, OpaqueFunction, Shutdown
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchDescription
from maci2_ros.base.errors import InputError
from maci2_ros.configuration.settings import LaunchSettings, NodeSettings, Settings, describe, refuse_misspelt
from maci2_ros.nodes.exit_codes import BAD_INPUT

HERE = Path(__file__).parent
RECORDS = LaunchSettings, NodeSettings, Settings
ARGUMENTS = {
    field.name: field
    for record in RECORDS
    for field in fields(record)
    if field.name not in ("report_bad_setup", "epochs_before")
}
LEADING = "bag", "config", "calibration", "left_topic", "right_topic", "imu_topic", "rviz"
MAX_RESTARTS, RESTART_WINDOW_S = 3, 60.0
MAX_EPOCHS_PER_S = 10  # Each takes several keyframes.


class Failed(Exception):
    """Only an exception makes launch exit with an error."""


class Processes:
    """Makes each process, and decides what its end means."""

    def __init__(self, launch, values):
        self._launch, self._values = launch, values
        self._started, self._deaths, self._command = time.monotonic(), [], None

    def together(self):
        return self._node("nodes", self._restart)

    def apart(self):
        """One that is killed leaves the rest running, and can be started again."""
        return [self._node(name, refuse_bad_input) for name in ("frontend", "imu", "initializer")]

    def player(self):
        return self._node("player", self._finish)

    def _node(self, executable, on_exit):
        return Node(
            package="maci2_ros",
            executable=executable,
            namespace=self._launch.namespace,
            parameters=[str(HERE / "parameters.yaml"), self._values],
            output="screen",
            on_exit=on_exit,
        )

    def _restart(self, event, context):
        refuse_bad_input(event, context)
        if context.is_shutdown or not event.returncode:
            return []
        now = time.monotonic()
        self._deaths = [death for death in self._deaths if death > now - RESTART_WINDOW_S] + [now]
        if len(self._deaths) > MAX_RESTARTS:
            raise Failed(
                f"the nodes have died {len(self._deaths)} times in {RESTART_WINDOW_S:g} s: giving up"
            )
        # No node is left to remember the epoch, and a subscriber must see it rise.
        epochs = round(MAX_EPOCHS_PER_S * (now - self._started))
        # A new Node would lack the namespace and the remaps of a launch file that includes this one.
        self._command = self._command or event.cmd
        again = ExecuteProcess(
            cmd=[*self._command, "--ros-args", "-p", f"epochs_before:={epochs}"],
            name="nodes",
            prefix="",
            cwd=event.cwd,
            env=event.env,
            output="screen",
            on_exit=self._restart,
        )
        return [LogInfo(msg="starting the nodes again"), again]

    def _finish(self, event, context):
        refuse_bad_input(event, context)
        if context.is_shutdown or self._launch.stay:
            return []
        if event.returncode:
            raise Failed("the recording was not played to a state")
        return [Shutdown(reason="the recording has ended")]


def refuse_bad_input(event, _context):
    if event.returncode == BAD_INPUT:
        raise Failed("bad input: see the line that starts with 'maci2:'")


def actions(context):
    refuse_misspelt((word.partition(":=")[0] for word in context.argv), ARGUMENTS, "launch argument")
    # An argument left empty is not passed on, so the config decides.
    given = {
        name: text
        for name, text in context.launch_configurations.items()
        if name in ARGUMENTS and (text or name == "namespace")
    }
    launch, options, settings = (
        record().updated(record.own(given), "launch arguments") for record in RECORDS
    )
    if launch.help:
        entries = (f"{name:22} {describe(field)}" for name, field in ARGUMENTS.items())
        print("\n".join(textwrap.fill(entry, 110, subsequent_indent=" " * 23) for entry in entries))
        return []
    values = {
        name: ParameterValue(getattr(record, name), value_type=type(getattr(record, name)))
        for record in (options, settings)
        for name in record.own(given)
    }
    if launch.use_sim_time:
        values["use_sim_time"] = True
    processes = Processes(launch, values)
    return [
        *(processes.apart() if launch.separate_processes else [processes.together()]),
        *([processes.player()] if options.bag else []),
        *([rviz(launch, options)] if launch.rviz else []),
    ]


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
    """Launch passes on arguments that are not declared too, so --show-args can fit a screen."""
    others = ", ".join(name for name in ARGUMENTS if name not in (*LEADING, "help"))
    descriptions = {name: describe(ARGUMENTS[name]) for name in LEADING}
    descriptions["help"] = "\n        ".join(
        textwrap.wrap(f"help:=true describes these, and the arguments that few need: {others}.", 100)
    )
    declared = [
        DeclareLaunchArgument(name, default_value="", description=text) for name, text in descriptions.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=actions)])
