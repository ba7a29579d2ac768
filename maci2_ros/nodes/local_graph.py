"""Runs the nodes as processes, without `ros2 launch`: for the demo and the tests."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any


def installed_prefix() -> Path:
    from ament_index_python import get_package_prefix

    os.environ.setdefault("AMENT_PREFIX_PATH", sys.prefix)
    return Path(get_package_prefix("maci2_ros"))


def start_node(
    name: str, parameters: Mapping[str, Any], output: IO[str] | None = None, namespace: str = "/maci2"
) -> subprocess.Popen[bytes]:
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
