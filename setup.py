"""Installs the Python package, compiles its kernels, and builds the messages wherever ROS 2 is present."""

import os
import subprocess
import sys
import sysconfig
from glob import glob
from pathlib import Path
from tempfile import TemporaryDirectory

from setuptools import Distribution, Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.develop import develop

SOURCE = Path(__file__).resolve().parent  # Under --symlink-install, this file is a link.
ROS_PREFIXES = [prefix for prefix in os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep) if prefix]
HAS_ROS = any(Path(prefix, "share/rosidl_default_generators").is_dir() for prefix in ROS_PREFIXES)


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


class CompileKernels(build_ext):
    def run(self):
        root = SOURCE if self.inplace else Path(self.build_lib).resolve()
        command = [sys.executable, "-B", "-m", "maci2_ros.compiled.build", str(root / "maci2_ros/compiled")]
        subprocess.run(command, check=True, cwd=SOURCE)


class InstallDataAndMessages(Distribution().get_command_class("install_data")):
    def run(self):
        super().run()
        install_messages(self.install_dir)


class DevelopWithMessages(develop):
    def run(self):
        super().run()
        install_messages(self.get_finalized_command("install_data").install_dir)


setup(
    # A node must run on its distribution's Python, and Jazzy's is 3.12.
    # colcon cannot parse this line's equivalent in pyproject.toml.
    python_requires=">=3.12",
    license="Apache-2.0",  # In pyproject.toml, Jazzy's setuptools and today's share no form for it.
    ext_modules=[Extension("maci2_ros.compiled._common", [])],  # It stands for all the libraries.
    cmdclass={
        "build_ext": CompileKernels,
        "install_data": InstallDataAndMessages,
        "develop": DevelopWithMessages,
    },
)
