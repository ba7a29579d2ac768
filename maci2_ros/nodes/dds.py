"""Chooses Fast DDS's profile. Other middlewares ignore it."""

import os
from importlib.metadata import version
from pathlib import Path

_PROFILES = Path(__file__).parents[1] / "config/dds"
_VARIABLES = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"
_KILTED = 9  # rclpy's major version. From then on, the older variable draws a warning.


def _profile(name: str) -> dict[str, str]:
    renamed = int(version("rclpy").split(".")[0]) >= _KILTED
    return {_VARIABLES[renamed]: str(_PROFILES / f"{name}.xml")}


def announce_often() -> None:
    """Unless the user has a profile."""
    if not (any(map(os.environ.get, _VARIABLES)) or any(Path().glob("DEFAULT_FAST*_PROFILES.xml"))):
        os.environ.update(_profile("quick_discovery"))


def confined_environment() -> dict[str, str]:
    """Variables that keep ROS on loopback, in a domain of this process's own."""
    domain = str(20 + os.getpid() % 80)
    return {"ROS_DOMAIN_ID": domain, "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"} | _profile("loopback")
