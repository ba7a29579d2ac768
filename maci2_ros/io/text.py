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


class Table:
    """Rows that start with a stamp, sorted by it. Titles, comments and empty rows are passed over."""

    def __init__(self, file: File, *, stamps_in_seconds: bool = False) -> None:
        self._file = file
        lines = read_text(file).splitlines()
        first, found = next(
            ((n, m) for n, line in enumerate(lines) if (m := _FIRST_FIELD.match(line))), (0, None)
        )
        if found is None:
            raise InputError(f"{file} has no rows that start with a timestamp")
        self._separator = found[1].strip(" ") or None
        headers = (self._split(line.lstrip("# ")) for line in reversed(lines[:first]))
        self._header = [
            name.strip("# ").lower() for name in next((row for row in headers if len(row) > 1), [])
        ]
        rows = [(number, self._split(line)) for number, line in enumerate(lines[first:], first + 1)]
        rows = [(number, row) for number, row in rows if any(row) and not row[0].startswith("#")]
        stamps = np.array([self._stamp(number, row[0], stamps_in_seconds) for number, row in rows])
        order = np.argsort(stamps, kind="stable")
        self._rows = [rows[k] for k in order]
        self.stamps_ns: Array = stamps[order]
        self.width = len(rows[0][1])

    def texts(self, column: int) -> list[str]:
        self._require(column + 1)
        return [row[column].strip() for _, row in self._rows]

    def numbers(self, names: Sequence[str], first: int = 1) -> Array:
        """(N, len(names)): the columns whose headers start with `names`, or else those from `first`."""
        labels = [label.split("[")[0].strip() for label in self._header]
        named = all(name.lower() in labels for name in names)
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
            stamp = int(Decimal(text.replace(",", ".")) * NS_PER_S) if in_seconds else int(text)
            return int(np.int64(stamp))
        except (ValueError, ArithmeticError):
            unit = (
                "seconds"
                if in_seconds
                else "whole nanoseconds (a spreadsheet rounds them: use the original file)"
            )
            raise InputError(f"{self._file}, line {number}: {text!r} is not a timestamp in {unit}") from None
