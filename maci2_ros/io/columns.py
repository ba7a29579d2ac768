"""What a table's columns are called, and the units in which they come."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from maci2_ros.base.errors import InputError

_STANDARD_GRAVITY = 9.80665
_BRACKETS = re.compile(r"(.*?)(?:[\[(]([^\[\]()]*)[\])] *)?", re.DOTALL)
_INDEX = re.compile(r"\[([012])\]")
_PREFIX = r"(?:field|msg|data|imu\d?|raw)*"


def _plain(label: str) -> str:
    """Without case and punctuation. Any run beyond ASCII is a star, so °, µ and ² pass in any code page."""
    return re.sub(r"[^a-z0-9*/-]", "", re.sub(r"[^\x00-\x7f]+", "*", label).lower())


def _bare(plain: str) -> str:
    return plain.replace("/", "").replace("-", "")


def _units(spellings: Mapping[str, float]) -> dict[str, float]:
    return {_plain(unit): factor for units, factor in spellings.items() for unit in units.split(", ")}


@dataclass(frozen=True)
class Column:
    name: str
    """As we write it."""
    pattern: str
    """Of its other names, in lower case and without punctuation."""
    units: Mapping[str, float]
    """The factor that takes each to ours. Empty if it has none."""

    def find(self, labels: Sequence[str], where: str) -> tuple[int, float | None] | None:
        """Its place, and its factor if the label has a unit: in brackets, or as the end of the name."""
        found: list[tuple[int, float | None]] = []
        for place, label in enumerate(labels):
            lettered = _INDEX.sub(lambda index: "xyz"[int(index[1])], label)
            name, unit = _BRACKETS.fullmatch(lettered).groups("")  # type: ignore[union-attr]
            if not (match := self._expression.fullmatch(_bare(_plain(name)))):
                continue
            if self.units and _plain(unit) and _plain(unit) not in self.units:
                first_spellings = {factor: unit for unit, factor in reversed(list(self.units.items()))}
                raise InputError(
                    f"{where}: the unit of `{label}` is unknown: give it in "
                    + " or ".join(reversed(first_spellings.values()))
                )
            found.append((place, self.units.get(_plain(unit)) or self._suffixes.get(match[1])))
        if len(found) > 1:
            both = " and ".join(f"`{labels[place]}`" for place, _ in found[:2])
            raise InputError(f"{where}: {both} could each be {self.name}: rename the one that is not")
        return found[0] if found else None

    @cached_property
    def _suffixes(self) -> dict[str, float]:
        return {_bare(unit): factor for unit, factor in self.units.items()}

    @cached_property
    def _expression(self) -> re.Pattern[str]:
        return re.compile(f"{_PREFIX}(?:{self.pattern})({'|'.join(map(re.escape, self._suffixes))})?")


def _vector(name: str, pattern: str, units: Mapping[str, float], axes: str = "xyz") -> list[Column]:
    """The axis may come first too, as in MAVLink's `xgyro`."""
    return [
        Column(f"{name}_{axis}", f"(?:{pattern})(?:rs[rs]?|raw)?{axis}|{axis}(?:{pattern})", _units(units))
        for axis in axes
    ]


NS_PER_UNIT = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9}
_TIMES = _units(
    {
        "ns, nsec, nanos, nanosec, nanoseconds": NS_PER_UNIT["ns"],
        "us, µs, usec, micros, microseconds": NS_PER_UNIT["us"],
        "ms, msec, millis, milliseconds": NS_PER_UNIT["ms"],
        "s, sec, secs, second, seconds": NS_PER_UNIT["s"],
    }
)
_RATES = {
    "rad/s, rad s^-1, rad s⁻¹, rad·s⁻¹, rad/sec, radps": 1.0,
    "deg/s, °/s, deg s^-1, deg/sec, degrees/s, degps, dps": math.radians(1.0),
    "mrad/s": 1e-3,
    "mdps": math.radians(1e-3),
}
_FORCES = {
    "m/s^2, m/s², m s^-2, m s⁻², m·s⁻², m/s/s, m/sec^2, mps2": 1.0,
    "g": _STANDARD_GRAVITY,
    "mg": 1e-3 * _STANDARD_GRAVITY,
}

# ROS's exports have both the measurement's stamp and the recorder's, so the first that is present counts.
STAMPS = [
    Column("timestamp", names, _TIMES)
    for names in ("headerstamp(?!nanosec|nsec)", "timestamp", "stamp|(?:unix|epoch)?time", "t")
]
STAMP_FRACTION = Column("nanosec", "headerstamp(?:nanosec|nsecs?)", {})
FILENAME = Column("filename", "file(?:name)?|image(?:name|file)?|name|path", {})
IMU = [
    *_vector(
        "w_RS_S",
        "w|g|omega|gyro?|gyro(?:scope|rad)|ang(?:ular)?(?:vel|velocity|rate|speed)|rotationrate",
        _RATES,
    ),
    *_vector("a_RS_S", "a|alpha|(?:lin|linear)?(?:acc|accel|acceleration)|accelerometer(?:ms2)?", _FORCES),
]
POSITION = _vector("p_RS_R", "|p|t|pos|(?:pose)*position", {"m": 1.0, "cm": 0.01, "mm": 0.001})
WXYZ = _vector("q_RS", "q|quat|quaternion|(?:pose)*orientation", {}, "wxyz")
MOTION = [
    *_vector("v_RS_R", "v|vel|velocity", {"m/s, m s^-1, m s⁻¹, mps": 1.0}),
    *_vector("b_w_RS_S", "bw|bg|gyrobias", _RATES),
    *_vector("b_a_RS_S", "ba|accelbias", _FORCES),
]


def with_unit(label: str, unit: str) -> str:
    """For a table whose units have a row of their own. One in the label comes first."""
    unit = unit.strip(" []()-")
    return f"{label} [{unit}]" if unit and not label.rstrip().endswith(("]", ")")) else label
