"""One self-contained HTML page of an evaluation."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from maci2_ros.evaluation import plots
from maci2_ros.evaluation import summary as tables
from maci2_ros.evaluation.page import fill_page, picture_uri
from maci2_ros.evaluation.protocol import Evaluated
from maci2_ros.evaluation.scoring import MAX_GRAVITY_DEG, Segment, max_velocity
from maci2_ros.io.messages import Image
from maci2_ros.io.recording import excerpt

_WORST = 4


def render(results: Sequence[Evaluated], summary: dict[str, Any], command: str) -> str:
    scatters = plots.scatters(results)
    return fill_page(
        "evaluation.html",
        command=command,
        summary=summary,
        whole=results[0].whole,
        length=results[0].length,
        successes=sum(segment.success for result in results for segment in result.segments),
        thresholds=" or ".join(sorted({f"{max_velocity(result.truth):g}" for result in results})),
        columns=tables.COLUMNS,
        rows=tables.rows(summary)[: None if len(results) > 1 else 1],
        remarks=tables.remarks(summary),
        odometry_columns=tables.ODOMETRY_COLUMNS,
        odometry_rows=tables.odometry_rows(summary),
        trajectories=[(result, plots.trajectory(result.whole_run)) for result in results if result.whole_run],
        consistency=scatters and plots.consistency(scatters),
        timelines=[(r, plots.timeline(r)) for r in results if any(s.errors for s in r.segments)],
        worst=[(result, segment, _frames(result, segment)) for result, segment in worst_segments(results)],
    )


def worst_segments(results: Sequence[Evaluated]) -> list[tuple[Evaluated, Segment]]:
    """The worst first, without those that overlap a worse one. Of whole runs, only those that went wrong."""
    candidates = [
        (result, segment)
        for result in results
        for segment in result.segments
        if not result.whole or segment.wrong_accepts or not segment.success
    ]
    worst: list[tuple[Evaluated, Segment]] = []
    for result, segment in sorted(candidates, key=lambda pair: _badness(*pair), reverse=True):
        starts = [other.start for of, other in worst if of.path == result.path]
        if len(worst) < _WORST and all(abs(start - segment.start) > result.length - 1e-6 for start in starts):
            worst.append((result, segment))
    return worst


def _badness(result: Evaluated, segment: Segment) -> tuple[bool, bool, float]:
    errors = segment.errors
    share = (
        max(errors.gravity_deg / MAX_GRAVITY_DEG, errors.velocity_rmse / max_velocity(result.truth))
        if errors
        else 1.0
    )
    return segment.wrong_accepts > 0, not segment.success, share


def _frames(result: Evaluated, segment: Segment) -> list[str]:
    """Four of the segment's left images."""
    uris = []
    for start in np.linspace(segment.start, segment.start + result.length - 0.1, 4):
        images = (m for m in excerpt(result.open(), start, 1.0) if isinstance(m, Image) and m.side == "left")
        if image := next(images, None):
            grey = image.decode()
            small = cv2.resize(
                grey, (360, 360 * grey.shape[0] // grey.shape[1]), interpolation=cv2.INTER_AREA
            )
            uris.append(picture_uri("jpeg", cv2.imencode(".jpg", small)[1].tobytes()))
    return uris
