"""Writes poses in TUM's format, as evo reads them."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from maci2_ros.base.errors import InputError

_POSE_OR_NOTHING = re.compile(rb"\s*|(-?[\d.]+ ){7}-?[\d.]+\s*")


def check_destination(file: Path) -> None:
    """Before a long run: that the file can be written, and holds nothing but an earlier trajectory."""
    if file.is_dir() or not file.parent.is_dir():
        raise InputError(f"the trajectory must be a file in a folder that exists, not {file}")
    if not os.access(file if file.exists() else file.parent, os.W_OK):
        raise InputError(f"the trajectory cannot be written to {file}: permission denied")
    if file.is_file():
        with file.open("rb") as earlier:
            if not _POSE_OR_NOTHING.fullmatch(earlier.readline(1000)):
                raise InputError(f"{file} exists, and is not an earlier trajectory: choose another name")


def write_lines(file: Path, lines: Iterable[str]) -> None:
    with file.open("w", encoding="ascii") as output:
        output.writelines(f"{line}\n" for line in lines)
