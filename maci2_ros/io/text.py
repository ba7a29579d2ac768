"""YAML documents and tables of numbers, as editors and spreadsheets save them."""

import json
import re
import zipfile
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from maci2_ros.errors import InputError
from maci2_ros.numerics import NS_PER_S, Array

File = Path | zipfile.Path
_FIRST_FIELD = re.compile(r'\s*"?\d[\d.]*(?:,\d+(?=[eE;\t]))?(?:[eE][+-]?\d+)?"?( *[,;\t|]| )')
_HEADER = re.compile(r'([,;\t|])[ "#]*timestamp|^[ "#]*timestamp[^,;\t|]*([,;\t|])', re.IGNORECASE)


def read_bytes(file: File) -> bytes:
    try:
        return file.read_bytes()
    except (FileNotFoundError, KeyError):
        raise InputError(f"{file} does not exist") from None
    except (OSError, zipfile.BadZipFile) as error:
        raise InputError(f"{file} cannot be read: {error}") from None


def read_text(file: File) -> str:
    data = read_bytes(file)
    return data.decode(json.detect_encoding(data), errors="replace")


def read_yaml(file: File) -> dict[str, Any]:
    """A mapping. OpenCV's `%YAML:1.0` line and matrix tag are understood."""
    text = re.sub(r"^\s*%YAML[: ].*", "", read_text(file), count=1).replace("!!opencv-matrix", "")
    try:
        document = YAML(typ="safe", pure=True).load(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}" if mark else ""
        raise InputError(f"{file}{place} is not valid YAML: {getattr(error, 'problem', error)}") from None
    if not isinstance(document, dict):
        raise InputError(f"{file} is empty, or holds no `key: value` lines")
    return document


def _first_row(lines: Sequence[str], file: File) -> tuple[int, str | None]:
    """Where the data starts, and its separator; None stands for spaces."""
    for number, line in enumerate(lines):
        if found := _FIRST_FIELD.match(line):
            return number, found[1].strip(" ") or None
        if found := _HEADER.search(line):
            return number + 1, found[1] or found[2]
    raise InputError(f"{file} has no rows with a timestamp")


class Table:
    """Rows with a stamp, sorted by it. Titles, comments and empty rows are passed over."""

    def __init__(self, file: File, *, stamps_in_seconds: bool = False) -> None:
        self._file = file
        lines = read_text(file).splitlines()
        first, self._separator = _first_row(lines, file)
        headers = (self._split(line.lstrip("# ")) for line in reversed(lines[:first]))
        header = next((row for row in headers if len(row) > 1), [])
        self._header = [name.strip("# ").lower() for name in header]
        self._stamps = next((k for k, name in enumerate(self._header) if name.startswith("timestamp")), 0)
        rows = [(number, self._split(line)) for number, line in enumerate(lines[first:], first + 1)]
        rows = [(number, row) for number, row in rows if any(row) and not row[0].startswith("#")]
        self._rows, self.width = rows, len(rows[0][1]) if rows else 0
        if not rows:
            raise InputError(f"{file} has no rows with a timestamp")
        if (
            any(name.startswith("timestamp") for name in self._header)
            and self._separator
            and self.width > len(header)
        ):
            raise InputError(
                f"{file} has {self.width} columns under a header of {len(header)}: "
                "save its numbers without thousands separators"
            )
        self._require(self._stamps + 1)
        stamps = np.array([self._stamp(number, row[self._stamps], stamps_in_seconds) for number, row in rows])
        order = np.argsort(stamps, kind="stable")
        self._rows = [rows[k] for k in order]
        self.stamps_ns: Array = stamps[order]

    def texts(self) -> list[str]:
        """The first column that is not the stamps."""
        column = int(self._stamps == 0)
        self._require(column + 1)
        return [row[column].strip() for _, row in self._rows]

    def numbers(self, names: Sequence[str], first: int = 1) -> Array:
        """(N, len(names)): the columns whose headers are `names`, units aside, or else those from `first`."""
        labels = [label.split("[")[0].strip() for label in self._header]
        named = all(name.lower() in labels for name in names)
        if self._stamps and not named:
            raise InputError(
                f"{self._file} must start with the timestamp, or name the columns {', '.join(names)}"
            )
        columns = (
            [labels.index(name.lower()) for name in names] if named else range(first, first + len(names))
        )
        self._require(max(columns) + 1)
        values = np.empty((len(self._rows), len(names)))
        for k, (number, row) in enumerate(self._rows):
            try:
                values[k] = [float(row[column].replace(",", ".")) for column in columns]
            except ValueError as error:
                raise InputError(f"{self._file}, line {number}: {error}") from None
        return values

    def _split(self, line: str) -> list[str]:
        return line.replace('"', "").strip(" \x1a").rstrip(self._separator).split(self._separator)

    def _require(self, width: int) -> None:
        for number, row in self._rows:
            if len(row) < width or len(row) != self.width:
                raise InputError(
                    f"{self._file}, line {number} has {len(row)} columns, not {max(width, self.width)}: "
                    "the file is cut short or damaged"
                )

    def _stamp(self, number: int, text: str, in_seconds: bool) -> int:
        try:
            stamp = Decimal(text.replace(",", "."))
            if not in_seconds and (stamp != int(stamp) or int(stamp.as_tuple().exponent) > 3):
                raise ValueError  # Its last digits are lost.
            return int(np.int64(int(stamp * NS_PER_S if in_seconds else stamp)))
        except (ValueError, ArithmeticError):
            unit = (
                "seconds"
                if in_seconds
                else "whole nanoseconds (a spreadsheet rounds them: use the original file)"
            )
            raise InputError(f"{self._file}, line {number}: {text!r} is not a timestamp in {unit}") from None
