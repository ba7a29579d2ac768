"""An evaluation's results as JSON and as a table."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from maci2_ros.evaluation.protocol import Evaluated
from maci2_ros.evaluation.scoring import INDOOR_VELOCITY, OUTDOOR_VELOCITY, max_velocity, summarize

# Key, heading, unit and format.
COLUMNS = (
    ("segments", "segments", "", "d"),
    ("success", "success", "", ".3f"),
    ("gravity_deg", "gravity", "deg", ".3f"),
    ("velocity_rmse", "velocity", "m/s", ".4f"),
    ("speed_rmse", "speed", "m/s", ".4f"),
    ("gyro_bias", "gyro bias", "rad/s", ".4f"),
    ("body_rotation_deg", "rotation", "deg", ".3f"),
    ("gravity_over_sigma", "gravity", "/ sigma", ".2f"),
    ("velocity_over_sigma", "velocity", "/ sigma", ".2f"),
    ("first_state_s", "first", "state, s", ".2f"),
    ("outside_thresholds", "states", "outside", "d"),
    ("wrong_accepts", "wrong", "accepts", "d"),
)
ODOMETRY_COLUMNS = (
    ("poses", "poses", "", "d"),
    ("coverage", "coverage", "", ".3f"),
    ("path_m", "path", "m", ".1f"),
    ("ate_m", "ATE", "m", ".4f"),
    ("ate_percent", "ATE", "% of path", ".3f"),
    ("drift_percent", "drift", "%", ".3f"),
    ("drift_deg_per_m", "drift", "deg/m", ".4f"),
    ("drift_from_m", "stretches", "from, m", ".0f"),
    ("position_over_sigma", "position", "/ sigma", ".2f"),
    ("yaw_over_sigma", "yaw", "/ sigma", ".2f"),
)
_DRIVING = 3.0  # m/s on average: faster than a walk, or a flight indoors.
Columns = Sequence[tuple[str, str, str, str]]


def to_json(results: Sequence[Evaluated]) -> dict[str, Any]:
    sequences = [
        {"name": result.name, "images": result.images}
        | summarize(result.segments)
        | {
            "left_out": [{"start": start, "why": why} for start, why in result.left_out],
            "refusals": [segment.refusal for segment in result.segments if not segment.errors],
            "notes": result.truth.notes,
            "mean_speed": result.truth.mean_speed,
            "velocity_threshold": max_velocity(result.truth),
            "odometry": result.whole_run and result.whole_run.figures(),
        }
        for result in results
    ]
    images = " and ".join(sorted({result.images for result in results}))
    return summarize([s for result in results for s in result.segments]) | {
        "images": images,
        "sequences": sequences,
    }


def rows(summary: dict[str, Any]) -> list[list[str]]:
    """A row per sequence, then the overall one."""
    return _rows([*summary["sequences"], summary | {"name": "overall"}], COLUMNS)


def odometry_rows(summary: dict[str, Any]) -> list[list[str]]:
    """A row per sequence that was run whole."""
    return _rows(
        [entry | entry["odometry"] for entry in summary["sequences"] if entry["odometry"]], ODOMETRY_COLUMNS
    )


def _rows(entries: Sequence[dict[str, Any]], columns: Columns) -> list[list[str]]:
    return [
        [
            entry["name"],
            entry["images"],
            *("-" if entry[key] is None else format(entry[key], form) for key, _, _, form in columns),
        ]
        for entry in entries
    ]


def remarks(summary: dict[str, Any]) -> list[str]:
    """What the reader must know about the ground truth, and about what is missing."""
    lines = ["Interrupted: only the finished segments are here."] if summary.get("interrupted") else []
    return lines + [f"{entry['name']}: {line}" for entry in summary["sequences"] for line in _remarks(entry)]


def _remarks(entry: dict[str, Any]) -> Iterator[str]:
    yield from entry["notes"]
    for what, sentences in (("a notice", entry["notices"]), ("no state", entry["refusals"])):
        if sentences:
            where = f" in {len(sentences)} of {entry['segments']} segments; the first" * (
                entry["segments"] > 1
            )
            yield f"{what}{where}: {sentences[0]}"
    if (
        entry["success"] < 1
        and entry["mean_speed"] > _DRIVING
        and entry["velocity_threshold"] == INDOOR_VELOCITY
    ):
        yield (
            f"it moves at {entry['mean_speed']:.0f} m/s, and is held to the indoor limit of "
            f"{INDOOR_VELOCITY} m/s. --velocity-threshold {OUTDOOR_VELOCITY} gives the paper's outdoor one."
        )
    for why, group in groupby(sorted(entry["left_out"], key=lambda s: s["why"]), lambda s: s["why"]):
        starts = [format(segment["start"], "g") for segment in group]
        yield f"not scored ({why}): the segment{'s' * (len(starts) > 1)} from {', '.join(starts)} s."


def table(summary: dict[str, Any]) -> str:
    lines = _lines(COLUMNS, rows(summary))
    if odometry := odometry_rows(summary):
        lines += ["", *_lines(ODOMETRY_COLUMNS, odometry)]
    return "\n".join(lines + remarks(summary))


def _lines(columns: Columns, body: list[list[str]]) -> list[str]:
    cells = [["sequence", "images", *(c[1] for c in columns)], ["", "", *(c[2] for c in columns)], *body]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if k < 2 else cell.rjust(width)
            for k, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in cells
    ]
