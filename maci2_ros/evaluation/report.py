"""One self-contained HTML page of an evaluation."""

import base64
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.evaluation import summary as tables
from maci2_ros.evaluation.protocol import Evaluated
from maci2_ros.evaluation.scoring import MAX_GRAVITY_DEG, Segment, max_velocity
from maci2_ros.evaluation.whole_run import WholeRun, aligned
from maci2_ros.io.messages import Image
from maci2_ros.io.recording import excerpt

_WORST = 6
_BLUE, _RED = "#1f6fb2", "#c62828"


def render(results: Sequence[Evaluated], summary: dict[str, Any], command: str) -> str:
    ranked = sorted(
        ((result, segment) for result in results for segment in result.segments),
        key=lambda pair: _badness(*pair),
        reverse=True,
    )
    return fill_page(
        "evaluation.html",
        command=command,
        summary=summary,
        columns=tables.COLUMNS,
        rows=tables.rows(summary),
        odometry_columns=tables.ODOMETRY_COLUMNS,
        odometry_rows=tables.odometry_rows(summary),
        trajectories=[(result, _trajectory(result.whole_run)) for result in results if result.whole_run],
        thresholds=" or ".join(sorted({f"{max_velocity(result.truth):g}" for result in results})),
        remarks=tables.remarks(summary),
        calibration=_predicted_against_actual([segment for result in results for segment in result.segments]),
        timelines=[(result, _timeline(result)) for result in results],
        worst=[(result, segment, _frames(result, segment)) for result, segment in ranked[:_WORST]],
    )


def fill_page(template: str, **values: Any) -> str:
    pages = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
    )
    return pages.get_template(template).render(**values)


def figure_uri(figure: Figure) -> str:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    picture = BytesIO()
    figure.savefig(picture, format="png", dpi=130)
    return _uri("png", picture.getvalue())


def _uri(kind: str, picture: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"


def _badness(result: Evaluated, segment: Segment) -> tuple[bool, bool, float]:
    errors = segment.errors
    share = (
        max(errors.gravity_deg / MAX_GRAVITY_DEG, errors.velocity_rmse / max_velocity(result.truth))
        if errors
        else 1.0
    )
    return segment.wrong_accepts > 0, not segment.success, share


def _state_errors(segments: Sequence[Segment]) -> Array:
    """(N, 4): gravity's error and sigma, then velocity's; NaN for a refusal."""
    return np.array(
        [
            (e.gravity_deg, e.gravity_sigma_deg, e.velocity, e.velocity_sigma)
            if (e := s.errors)
            else (np.nan,) * 4
            for s in segments
        ]
    )


def _timeline(result: Evaluated) -> str:
    figure = Figure((11, 3.4), layout="constrained")
    starts, errors = [segment.start for segment in result.segments], _state_errors(result.segments)
    failed = [segment.start for segment in result.segments if not segment.success]
    for k, (axes, label) in enumerate(
        zip(figure.subplots(2, sharex=True), ("gravity, deg", "velocity, m/s"), strict=True)
    ):
        axes.fill_between(
            starts, 3 * errors[:, 2 * k + 1], color=_BLUE, alpha=0.18, linewidth=0, label="3 sigma"
        )
        axes.plot(starts, errors[:, 2 * k], ".-", color=_BLUE, linewidth=0.8, markersize=3, label="error")
        if failed:
            axes.plot(failed, np.zeros(len(failed)), "x", color=_RED, clip_on=False, label="failed")
        axes.set(ylabel=label, ylim=(0, None))
    axes.set_xlabel("start of the segment, s")
    figure.axes[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncol=3, frameon=False, borderaxespad=0)
    return figure_uri(figure)


def _trajectory(run: WholeRun) -> str:
    figure = Figure((11, 4.6), layout="constrained")
    panels = figure.subplot_mosaic([["above", name] for name in ("height", "position", "yaw")])
    seconds, true = (run.stamps_ns - run.stamps_ns[0]) / NS_PER_S, run.true[:, :3, 3]
    for (x, y, z), label, colour, width in (
        (true.T, "truth", "darkgrey", 2.5),
        (aligned(run.published[:, :3, 3], true).T, "published", _BLUE, 0.9),
    ):
        panels["above"].plot(x, y, color=colour, linewidth=width, label=label)
        panels["height"].plot(seconds, z, color=colour, linewidth=width)
    panels["above"].set(xlabel="x, m", ylabel="y, m", aspect="equal", adjustable="datalim")
    panels["height"].set(ylabel="z, m", xticklabels=[])
    for k, (name, unit, scale) in enumerate((("position", "m", 1.0), ("yaw", "deg", 180 / np.pi))):
        band = 3 * scale * run.sigmas[:, k]
        panels[name].fill_between(seconds, band, color=_BLUE, alpha=0.18, linewidth=0, label="3 sigma")
        panels[name].plot(seconds, scale * run.errors[:, k], color=_BLUE, linewidth=0.8, label="error")
        panels[name].set(ylabel=f"{name}, {unit}", ylim=(0, None))
    panels["position"].set_xticklabels([])
    panels["yaw"].set_xlabel("from the first pose, s")
    panels["above"].legend(frameon=False)
    panels["position"].legend(frameon=False, ncol=2, loc="upper left")
    return figure_uri(figure)


def _predicted_against_actual(segments: Sequence[Segment]) -> str:
    figure = Figure((11, 3.0), layout="constrained")
    states = _state_errors(segments)
    poses = np.array([pose for segment in segments for pose in segment.pose_errors]).reshape(-1, 4)
    panels = {
        "gravity, deg": states[:, :2],
        "velocity, m/s": states[:, 2:],
        "relative position, mm": 1000 * poses[:, :2],
        "relative rotation, deg": poses[:, 2:],
    }
    if len(poses) and np.isnan(poses[:, 0]).all():
        del panels["relative position, mm"]
    for axes, (title, pairs) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        axes.set(title=title, xlabel="predicted sigma")
        _scatter(axes, pairs[(pairs > 0).all(axis=1)])
    figure.axes[0].set_ylabel("actual error")
    return figure_uri(figure)


def _scatter(axes: Axes, pairs: Array) -> None:
    if not len(pairs):
        return
    limits = np.quantile(pairs, 0.002) / 1.5, pairs.max() * 1.5
    axes.loglog(
        pairs[:, 1],
        pairs[:, 0],
        ".",
        color=_BLUE,
        markersize=3,
        alpha=min(0.8, 12 / np.sqrt(len(pairs))),
        markeredgewidth=0,
    )
    axes.plot(limits, limits, color="black", linewidth=0.8)
    axes.plot(limits, 3 * np.array(limits), "--", color=_RED, linewidth=0.8)
    axes.set(xlim=limits, ylim=limits)
    axes.tick_params(which="minor", labelbottom=False, labelleft=False)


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
            uris.append(_uri("jpeg", cv2.imencode(".jpg", small)[1].tobytes()))
    return uris
