"""Writes poses in TUM's format, as evo reads them."""

import re
from collections.abc import Iterable
from pathlib import Path

from maci2_ros.base.errors import InputError
from maci2_ros.base.output import check_writable, whole

_POSE_OR_NOTHING = re.compile(rb"\s*|(-?[\d.]+ ){7}-?[\d.]+\s*")


def check_destination(file: Path) -> None:
    """Before a long run: that the file can be written, and holds nothing but an earlier trajectory."""
    check_writable(file, "the trajectory")
    if file.is_file():
        with file.open("rb") as earlier:
            if not _POSE_OR_NOTHING.fullmatch(earlier.readline(1000)):
                raise InputError(f"{file} exists, and is not an earlier trajectory: choose another name")


def write_lines(file: Path, lines: Iterable[str]) -> None:
    with whole(file) as scratch, scratch.open("w", encoding="ascii") as output:
        output.writelines(f"{line}\n" for line in lines)
