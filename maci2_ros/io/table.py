"""Tables with a stamp in each row. The header's names and units say what each column is."""

import csv
from array import array
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import zip_longest

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.io.columns import NS_PER_UNIT, STAMP_FRACTION, STAMPS, Column, with_unit
from maci2_ros.io.text import File, read_text

_MAX_BYTES = 2_000_000_000
_MAX_HEAD = 1000  # Lines before the first row.
_DELIMITERS = ";\t|, "  # In order of preference: a row with either of the first three may have commas too.
_LONGEST_STEP_S = 10.0


class Table:
    """It gives (N,) stamps and N rows, sorted by stamp. Titles, comments and empty rows are skipped.

    `unit` is the format's own, for stamps whose header has none. No rate above `max_rate` is believed.
    """

    def __init__(self, file: File, unit: str = "ns", max_rate: float = 20_000.0) -> None:
        self._file, self._max_rate = file, max_rate
        self._lines = read_text(file, _MAX_BYTES).rstrip("\x1a").splitlines()
        sample = max(self._lines[:_MAX_HEAD], key=_digits, default="")
        self._delimiter = self._sniff(sample)
        self._first, self._header, self.width = self._find_rows(self._split(sample))
        found = next(filter(None, map(self._find, STAMPS)), None)
        self._stamps, self._unit_ns = (found[0], int(found[1] or 0)) if found else (0, 0)
        self._unit_ns = self._unit_ns or NS_PER_UNIT[unit]
        self._fraction = self._find(STAMP_FRACTION)
        if found and self._delimiter == "," and self.width > len(self._header):
            raise InputError(
                f"{file} has {self.width} columns under a header of {len(self._header)}: "
                "name each column, and save the numbers without decimal commas or thousands separators"
            )

    def names(self, columns: Sequence[Column]) -> bool:
        """Whether the header names any of them."""
        return any(map(self._find, columns))

    def texts(self, column: Column) -> tuple[Array, list[str]]:
        """Without its name in the header, the first column that is not the stamps."""
        place, stamps = (self._find(column) or (int(self._stamps == 0),))[0], array("q")
        texts = [row[place] for _, row in self._rows(place, stamps)]
        order = self._order(stamps)
        return np.asarray(stamps)[order], [texts[k] for k in order]

    def numbers(self, columns: Sequence[Column], first: int = 1) -> tuple[Array, Array]:
        """In our units. If the header names none of the columns, they are those from `first` on."""
        found = [self._find(column) for column in columns]
        if not all(found) and (any(found) or self._stamps):
            missing = [column.name for column, place in zip(columns, found, strict=True) if not place]
            raise InputError(f"{self._file} has no column for {', '.join(missing)}: name it in the header")
        places, factors = zip(*(each or (first + k, None) for k, each in enumerate(found)), strict=True)
        stamps, values = array("q"), array("d")
        for number, row in self._rows(max(places), stamps):
            try:
                values.extend([float(row[place].replace(",", ".").strip() or "nan") for place in places])
            except ValueError as error:
                raise InputError(f"{self._file}, line {number}: {error}") from None
        order = self._order(stamps)
        scaled = np.asarray(values).reshape(-1, len(columns)) * [factor or 1.0 for factor in factors]
        return np.asarray(stamps)[order], scaled[order]

    def _find(self, column: Column) -> tuple[int, float | None] | None:
        return column.find(self._header, str(self._file))

    def _sniff(self, line: str) -> str:
        sniffer = csv.Sniffer()
        sniffer.preferred = list(_DELIMITERS)
        try:
            return sniffer.sniff(line[:_MAX_HEAD], _DELIMITERS).delimiter
        except csv.Error:
            raise InputError(f"{self._file} has no rows with a timestamp and further columns") from None

    def _split(self, line: str) -> list[str]:
        """Without the empty cells with which a spreadsheet pads it."""
        row = next(self._cells([line]))
        return row[: max((k + 1 for k, cell in enumerate(row) if cell.strip()), default=0)]

    def _cells(self, lines: Sequence[str]) -> Iterator[list[str]]:
        try:
            yield from csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True)
        except csv.Error as error:
            raise InputError(f"{self._file} is not a table: {error}") from None

    def _find_rows(self, sample: list[str]) -> tuple[int, list[str], int]:
        """The first row's line, the labels above it, and its width. A row has numbers as `sample` has."""
        header: list[str] = []
        for number, line in enumerate(self._lines[:_MAX_HEAD]):
            row, comment = self._split(line.lstrip("#% ")), line.lstrip(' "').startswith("#")
            if 2 * _count_numbers(row) > _count_numbers(sample) and not comment:
                return number, header, len(row)
            if len(row) < 2:
                continue
            if not self._names_stamps(header) or self._names_stamps(row):
                header = row
            elif comment or len(row) > len(header):
                continue
            elif not _count_numbers(row):
                header = [with_unit(*pair) for pair in zip_longest(header, row, fillvalue="")]
            elif len(row) == len(header):
                return number, header, len(row)
        raise InputError(f"{self._file} has no rows with a timestamp")

    def _names_stamps(self, labels: Sequence[str]) -> bool:
        return any(column.find(labels, str(self._file)) for column in STAMPS)

    def _rows(self, last_column: int, stamps: "array[int]") -> Iterator[tuple[int, list[str]]]:
        """Each whole row with its line number. Its stamp goes into `stamps`."""
        least = max(last_column + 1, self._stamps + 1, self.width)
        most = max(least, len(self._header))
        for number, row in enumerate(self._cells(self._lines[self._first :]), self._first + 1):
            if not any(map(str.strip, row)) or row[0].startswith("#"):
                continue
            if len(row) < least or any(map(str.strip, row[most:])):
                raise InputError(
                    f"{self._file}, line {number} has {len(row)} columns, not {most}: "
                    "the file is cut short or damaged"
                )
            try:
                fraction_ns = int(row[self._fraction[0]]) if self._fraction else 0
                stamps.append(self._stamp_ns(row[self._stamps]) + fraction_ns)
            except (ValueError, ArithmeticError, IndexError):
                raise InputError(
                    f"{self._file}, line {number}: {row[self._stamps]!r} is not a timestamp in "
                    f"{self._unit}: name its unit in the header, as in `timestamp [us]`; or, since a "
                    "spreadsheet rounds stamps and groups their digits, use the original file"
                ) from None
            yield number, row

    @property
    def _unit(self) -> str:
        return next(unit for unit, size in NS_PER_UNIT.items() if size == self._unit_ns)

    def _stamp_ns(self, text: str) -> int:
        if text.isdigit():
            return int(text) * self._unit_ns
        stamp = Decimal(text.replace(",", "."))
        lost = int(stamp.as_tuple().exponent)
        if lost > 0 and 10 ** min(lost, 20) * self._unit_ns > NS_PER_UNIT["us"]:
            raise ValueError
        return int(stamp * self._unit_ns)

    def _order(self, stamps: "array[int]") -> Array:
        """The order in time, once the stamps' rate has borne out their unit."""
        order = np.argsort(stamps, kind="stable")
        # The middle half, so that one wild stamp changes nothing.
        low, high = len(order) // 4, len(order) - 1 - len(order) // 4
        if high > low and stamps[order[-1]]:  # Stamps that were left at zero have no unit.
            step_s = (stamps[order[high]] - stamps[order[low]]) / (high - low) / NS_PER_S
            if not 0.99 / self._max_rate <= step_s <= _LONGEST_STEP_S:
                raise InputError(
                    f"{self._file}: read as {self._unit}, its stamps are {step_s:.3g} s apart, and a "
                    f"sensor's are {1 / self._max_rate:g} to {_LONGEST_STEP_S:g} s: name their unit in the "
                    "header, as `timestamp [s]`, `[ms]`, `[us]` or `[ns]`"
                )
        return order


def _digits(line: str) -> int:
    return 0 if line.lstrip().startswith("#") else sum(map(str.isdigit, line[:_MAX_HEAD]))


def _count_numbers(row: Sequence[str]) -> int:
    return sum(cell.strip("+-., ")[:1].isdigit() or cell.lower() == "nan" for cell in row)
