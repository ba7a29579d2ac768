"""Runs the nodes as processes of this host alone, without `ros2 launch`: for the demo and the tests."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

from maci2_ros.configuration import CONFIGS


def confined_environment() -> dict[str, str]:
    """Variables that keep ROS on loopback, in a domain of this process's own."""
    profile = str(CONFIGS / "dds/loopback.xml")
    humble = os.environ.get("ROS_DISTRO") == "humble"
    return {
        "ROS_DOMAIN_ID": str(20 + os.getpid() % 80),
        "ROS_LOCALHOST_ONLY" if humble else "ROS_AUTOMATIC_DISCOVERY_RANGE": "1" if humble else "LOCALHOST",
        "FASTRTPS_DEFAULT_PROFILES_FILE"
        if os.environ.get("ROS_DISTRO") in ("humble", "jazzy")
        else "FASTDDS_DEFAULT_PROFILES_FILE": profile,
    }


def installed_prefix() -> Path:
    from ament_index_python import get_package_prefix

    os.environ.setdefault("AMENT_PREFIX_PATH", sys.prefix)
    return Path(get_package_prefix("maci2_ros"))


def start_node(
    name: str, parameters: Mapping[str, Any], output: IO[str] | None = None, namespace: str = "/maci2"
) -> "subprocess.Popen[bytes]":
    """The installed executable, with the launch file's parameter file."""
    prefix = installed_prefix()
    command = [
        str(prefix / "lib/maci2_ros" / name),
        "--ros-args",
        "--remap",
        f"__ns:={namespace}",
        "--params-file",
        str(prefix / "share/maci2_ros/launch/parameters.yaml"),
    ]
    for key, value in parameters.items():
        command += ["-p", f"{key}:={json.dumps(value, ensure_ascii=False)}"]
    return subprocess.Popen(command, stdout=output, stderr=output)
