"""Runs the nodes as processes, without `ros2 launch`: for the demo and the tests."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any


def installed_prefix() -> Path:
    from ament_index_python import get_package_prefix

    os.environ.setdefault("AMENT_PREFIX_PATH", sys.prefix)
    return Path(get_package_prefix("maci2_ros"))


def ros_arguments(parameters: Mapping[str, Any], namespace: str = "/maci2") -> list[str]:
    arguments = ["--ros-args", "--remap", f"__ns:={namespace}"]
    for key, value in parameters.items():
        arguments += ["-p", f"{key}:={json.dumps(value, ensure_ascii=False)}"]
    return arguments


def start_node(
    name: str,
    parameters: Mapping[str, Any],
    output: IO[str] | None = None,
    namespace: str = "/maci2",
    more: Sequence[str] = (),
) -> subprocess.Popen[bytes]:
    """The installed executable, with the launch file's parameter file, and `more` of ROS's arguments."""
    prefix = installed_prefix()
    command = [
        str(prefix / "lib/maci2_ros" / name),
        *ros_arguments(parameters, namespace),
        "--params-file",
        str(prefix / "share/maci2_ros/launch/parameters.yaml"),
        *more,
    ]
    return subprocess.Popen(command, stdout=output, stderr=output)
