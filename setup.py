"""Installs the Python package, and builds the messages along with it wherever ROS 2 is present."""

import os
import subprocess
import sys
import sysconfig
from glob import glob
from pathlib import Path
from tempfile import TemporaryDirectory

from setuptools import Distribution, find_packages, setup
from setuptools.command.develop import develop

SOURCE = Path(__file__).resolve().parent  # Under --symlink-install, this file is a link.
ROS_PREFIXES = [prefix for prefix in os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep) if prefix]
HAS_ROS = any(Path(prefix, "share/rosidl_default_generators").is_dir() for prefix in ROS_PREFIXES)
# The messages are compiled, so a wheel that holds them suits only this Python and platform.
MESSAGE_TAGS = {"python_tag": f"cp3{sys.version_info.minor}", "plat_name": sysconfig.get_platform()}


def install_messages(prefix: str) -> None:
    """colcon skips a package inside another, so the messages go into this package's prefix."""
    if not HAS_ROS:
        return
    environment = dict(os.environ)
    if "PIP_BUILD_TRACKER" in environment and "PYTHONNOUSERSITE" in environment:
        # pip's isolation hides ROS's generators from Python.
        patterns = [f"{p}/{lib}/python3*/*-packages" for p in ROS_PREFIXES for lib in ("lib", "local/lib")]
        environment["PYTHONPATH"] = os.pathsep.join(path for pattern in patterns for path in glob(pattern))
    with TemporaryDirectory() as build:
        options = {
            "BUILD_TESTING": "OFF",
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_INSTALL_PREFIX": os.path.abspath(prefix),
            "CMAKE_PREFIX_PATH": ";".join(ROS_PREFIXES),
            "PYTHON_EXECUTABLE": sys.executable,
            "PYTHON_INSTALL_DIR": os.path.relpath(
                sysconfig.get_path("purelib", "posix_prefix", {"base": "/"}), "/"
            ),
            "Python3_EXECUTABLE": sys.executable,
        }
        for command in (
            [
                "-S",
                str(SOURCE / "interfaces"),
                "-B",
                build,
                "--no-warn-unused-cli",
                "-Wno-dev",
                *(f"-D{k}={v}" for k, v in options.items()),
            ],
            ["--build", build, "--target", "install", "--parallel", str(os.cpu_count())],
        ):
            subprocess.run(["cmake", *command], check=True, env=environment)


class InstallDataAndMessages(Distribution().get_command_class("install_data")):
    def run(self):
        super().run()
        install_messages(self.install_dir)


class DevelopWithMessages(develop):
    def run(self):
        super().run()
        install_messages(self.get_finalized_command("install_data").install_dir)


setup(
    name="maci2_ros",
    version="0.2.0",
    description="Visual-inertial initialization with covariances that can be believed",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["maci2_ros*"]),
    package_data={"maci2_ros": ["py.typed", "config/*.yaml", "config/*/*", "models/*", "evaluation/*.html"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/maci2_ros"]),
        ("share/maci2_ros", ["package.xml"]),
        ("share/maci2_ros/launch", glob("launch/*.*")),
        ("share/maci2_ros/config", glob("config/*.yaml")),
        ("share/maci2_ros/config/calibration", glob("config/calibration/*")),
        ("share/maci2_ros/config/dds", glob("config/dds/*")),
        ("lib/maci2_ros", glob("libexec/*")),
    ],
    install_requires=[
        "jinja2>=3.0",
        "matplotlib>=3.5",
        "numba>=0.57,!=0.58.0",  # That release claims NumPy 1.21, Humble's, and refuses it.
        "numpy>=1.21",
        "rosbags>=0.11",
        "ruamel.yaml>=0.17",
        "safetensors>=0.4",
        "scipy>=1.8",
        "tqdm>=4.57",
        # A sourced ROS brings the OpenCV that its cv_bridge was built with.
        *([] if "ROS_DISTRO" in os.environ else ["opencv-python-headless>=4.5"]),
    ],
    extras_require={
        "test": ["pytest"],
        "train": ["torch>=2.0", "pypose>=0.7"],
        "macvo": ["torch>=2.0", "yacs"],
    },
    entry_points={
        "console_scripts": ["maci2 = maci2_ros.cli.main:main", "maci2-node = maci2_ros.nodes.main:main"]
    },
    options={"bdist_wheel": MESSAGE_TAGS if HAS_ROS else {}},
    cmdclass={"install_data": InstallDataAndMessages, "develop": DevelopWithMessages},
)
