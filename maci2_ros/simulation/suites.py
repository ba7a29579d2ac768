"""The fixed sets of recordings behind the figures in docs/results.md.

Settings are chosen on the `-tuning` suites alone. The others are only ever measured.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from maci2_ros.base.errors import InputError
from maci2_ros.simulation.choices import EVENTS, SUITES, Faults
from maci2_ros.simulation.scenario import Scenario

_TEST = "MH_02", "MH_04", "V1_01", "V1_03", "V2_02"
_TUNING = "MH_03", "MH_05", "V1_02", "V2_01", "V2_03"

# The faults, then the trajectory for testing and the one for tuning.
_HARD = {
    "dark": (Faults(light=0.12, exposure_ms=15.0), "V1_01", "V2_01"),
    "exposure": (Faults(exposure_steps=1.2, exposure_mismatch=0.7), "MH_02", "MH_03"),
    "blur": (Faults(exposure_ms=25.0), "V1_03", "V2_03"),
    "blank": (Faults(blank=0.7), "V2_02", "V1_02"),
    "moving": (Faults(moving_share=0.5), "MH_04", "MH_05"),
    "mixed": (
        Faults(light=0.4, exposure_steps=0.6, exposure_ms=15.0, blank=0.4, moving_share=0.3),
        "V2_02",
        "V1_02",
    ),
}
_VBR_BASELINE = 0.5


@dataclass(frozen=True)
class Member:
    name: str
    scenario: Scenario


def suite(name: str, data: Path) -> list[Member]:
    """`data` holds EuRoC's sequences, and VBR's ground-truth lists, at any depth up to three."""
    kind, tuning = name.removesuffix("-tuning"), name.endswith("-tuning")
    members = {"euroc": _euroc, "hard": _hard, "vbr": _vbr, "hazards": _hazards}[kind](data, tuning)
    first_seed = 1000 * (1 + SUITES.index(name))
    return [
        replace(member, scenario=replace(member.scenario, seed=first_seed + k))
        for k, member in enumerate(members)
    ]


def _find(data: Path, pattern: str) -> str:
    for depth in range(4):
        for path in sorted(data.glob("*/" * depth + pattern)):
            return str(path)
    raise InputError(f"{data} holds nothing named {pattern}: give --data the folder with the data sets")


def _sequence(data: Path, name: str, **changes: Any) -> Scenario:
    return Scenario(_find(data, f"{name}_[edm]*"), "hall" if name.startswith("MH") else "room", **changes)


def _euroc(data: Path, tuning: bool) -> list[Member]:
    if tuning:
        return [Member(name, _sequence(data, name, start=25.0, duration=45.0)) for name in _TUNING]
    return [Member(name, _sequence(data, name)) for name in _TEST]


def _hard(data: Path, tuning: bool) -> list[Member]:
    return [
        Member(name, _sequence(data, sequences[tuning], start=30.0, duration=30.0, faults=faults))
        for name, (faults, *sequences) in _HARD.items()
    ]


def _vbr(data: Path, tuning: bool) -> list[Member]:
    street = Scenario("drive", "street", rate=10.0, baseline=_VBR_BASELINE)
    if tuning:
        motions = "drive", "drive", "cruise", "cruise"
        return [
            Member(f"{name}_{k}", replace(street, trajectory=name, duration=40.0))
            for k, name in enumerate(motions)
        ]
    return [
        Member(name, replace(street, trajectory=_find(data, f"{name}*.txt")))
        for name in ("campus_train1", "spagna_train0")
    ]


def _hazards(_: Path, __: bool) -> list[Member]:
    covered = [
        Member(f"covered_{k}", Scenario(duration=14.0, faults=Faults(covered_s=s)))
        for k, s in enumerate((0.6, 2.0, 4.0))
    ]
    return covered + [
        Member(f"{event}_{k}", Scenario("hover", duration=10.0, event=event))
        for event in EVENTS
        for k in range(3)
    ]
