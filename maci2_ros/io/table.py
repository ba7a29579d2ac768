"""Tables with a stamp in each row, as editors and spreadsheets save them. They are read a line at a time."""

import re
from array import array
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import islice

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.io.text import File, read_lines

_MAX_BYTES = 2_000_000_000
_MAX_HEAD = 1000  # Lines before the first row.
_FIRST_FIELD = re.compile(r'\s*"?\d[\d.]*(?:,\d+(?=[eE;\t]))?(?:[eE][+-]?\d+)?"?( *[,;\t|]| )')
_HEADER = re.compile(r'([,;\t|])[ "#]*timestamp|^[ "#]*timestamp[^,;\t|]*([,;\t|])', re.IGNORECASE)


class Table:
    """It gives (N,) stamps and N rows, sorted by stamp. Titles, comments and empty rows are skipped."""

    def __init__(self, file: File, *, stamps_in_seconds: bool = False) -> None:
        self._file, self._in_seconds = file, stamps_in_seconds
        head = list(islice(read_lines(file, _MAX_BYTES), _MAX_HEAD))
        self._first, self._separator = self._find_rows(head)
        headers = (self._split(line.lstrip("# ")) for line in reversed(head[: self._first]))
        header = next((row for row in headers if len(row) > 1), [])
        self._header = [name.strip("# ").lower() for name in header]
        stamped = [k for k, name in enumerate(self._header) if name.startswith("timestamp")]
        self._stamps = min(stamped, default=0)
        self.width = next((len(row) for _, row in self._lines()), 0)
        if not self.width:
            raise InputError(f"{file} has no rows with a timestamp")
        if stamped and self._separator and self.width > len(header):
            raise InputError(
                f"{file} has {self.width} columns under a header of {len(header)}: "
                "save its numbers without thousands separators"
            )

    def texts(self) -> tuple[Array, list[str]]:
        """The first column that is not the stamps."""
        column, stamps = int(self._stamps == 0), array("q")
        texts = [row[column].strip() for _, row in self._rows(column, stamps)]
        order = np.argsort(stamps, kind="stable")
        return np.asarray(stamps)[order], [texts[k] for k in order]

    def numbers(self, names: Sequence[str], first: int = 1) -> tuple[Array, Array]:
        """The columns whose headers are `names`, units aside, or else those from `first`."""
        labels = [label.split("[")[0].strip() for label in self._header]
        named = all(name.lower() in labels for name in names)
        if self._stamps and not named:
            raise InputError(
                f"{self._file} must start with the timestamp, or name the columns {', '.join(names)}"
            )
        columns = (
            [labels.index(name.lower()) for name in names] if named else range(first, first + len(names))
        )
        stamps, values = array("q"), array("d")
        for number, row in self._rows(max(columns), stamps):
            try:
                values.extend([float(row[column]) for column in columns])
            except ValueError as error:
                raise InputError(f"{self._file}, line {number}: {error}") from None
        order = np.argsort(stamps, kind="stable")
        return np.asarray(stamps)[order], np.asarray(values).reshape(-1, len(names))[order]

    def _find_rows(self, head: Sequence[str]) -> tuple[int, str | None]:
        """Where the data starts, and its separator; None stands for spaces."""
        for number, line in enumerate(head):
            if found := _FIRST_FIELD.match(line):
                return number, found[1].strip(" ") or None
            if found := _HEADER.search(line):
                return number + 1, found[1] or found[2]
        raise InputError(f"{self._file} has no rows with a timestamp")

    def _split(self, line: str) -> list[str]:
        if self._separator != ",":
            line = line.replace(",", ".")
        return line.replace('"', "").strip(" \n\x1a").rstrip(self._separator).split(self._separator)

    def _lines(self) -> Iterator[tuple[int, list[str]]]:
        lines = islice(enumerate(read_lines(self._file, _MAX_BYTES), 1), self._first, None)
        for number, line in lines:
            if any(row := self._split(line)) and not row[0].startswith("#"):
                yield number, row

    def _rows(self, last_column: int, stamps: "array[int]") -> Iterator[tuple[int, list[str]]]:
        """Each whole row with its line number. Its stamp goes into `stamps`."""
        width = max(self.width, last_column + 1, self._stamps + 1)
        for number, row in self._lines():
            if len(row) != width:
                raise InputError(
                    f"{self._file}, line {number} has {len(row)} columns, not {width}: "
                    "the file is cut short or damaged"
                )
            try:
                stamps.append(self._stamp(row[self._stamps]))
            except (ValueError, ArithmeticError):
                whole = "whole nanoseconds (a spreadsheet rounds them: use the original file)"
                raise InputError(
                    f"{self._file}, line {number}: {row[self._stamps]!r} is not a timestamp in "
                    f"{'seconds' if self._in_seconds else whole}"
                ) from None
            yield number, row

    def _stamp(self, text: str) -> int:
        if self._in_seconds:
            return int(Decimal(text) * NS_PER_S)
        if text.isdigit():
            return int(text)
        stamp = Decimal(text)
        if int(stamp.as_tuple().exponent) > 3 or stamp != int(stamp):
            raise ValueError  # Its last digits are lost.
        return int(stamp)
