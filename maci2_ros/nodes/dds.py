"""Chooses Fast DDS's profile. Other middlewares ignore it."""

import os
from importlib.metadata import version
from pathlib import Path

_PROFILES = Path(__file__).parents[1] / "config/dds"
_VARIABLES = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"
_JAZZY, _KILTED = 7, 9  # rclpy's major versions.


def _rclpy() -> int:
    return int(version("rclpy").split(".")[0])


def _profile(name: str) -> dict[str, str]:
    return {_VARIABLES[_rclpy() >= _KILTED]: str(_PROFILES / f"{name}.xml")}


def announce_often() -> None:
    """Unless the user has a profile."""
    if not (any(map(os.environ.get, _VARIABLES)) or any(Path().glob("DEFAULT_FAST*_PROFILES.xml"))):
        os.environ.update(_profile("quick_discovery"))


def confined_environment() -> dict[str, str]:
    """Variables that keep ROS on loopback, in a domain of this process's own."""
    local = (
        {"ROS_LOCALHOST_ONLY": "1"} if _rclpy() < _JAZZY else {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
    )
    return {"ROS_DOMAIN_ID": str(20 + os.getpid() % 80)} | local | _profile("loopback")
