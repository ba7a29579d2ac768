"""The evaluation report's plots, each as a data URI."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.evaluation.page import figure_uri
from maci2_ros.evaluation.protocol import Evaluated
from maci2_ros.evaluation.scoring import StateError, pose_columns
from maci2_ros.evaluation.whole_run import WholeRun, aligned

_BLUE, _GREY, _RED = "#1f6fb2", "#8c959f", "#c62828"
_NO_STATE = StateError(np.nan, np.nan, np.nan, np.nan, np.nan, False)
_GAP_S = 1.0  # Keyframes come more often, so states this far apart had none between them.


class Scatter(NamedTuple):
    """N errors, with the sigmas that they are to be held against."""

    errors: Array
    sigmas: Array
    coarse: Array
    """Where most of the sigma is the ground truth's."""

    @property
    def beyond(self) -> int:
        return int((self.errors > 3 * self.sigmas).sum())


def scatters(results: Sequence[Evaluated]) -> dict[str, Scatter]:
    """By title; none is empty. A pose's error is a difference from the truth, so both have a part in it."""
    states = np.array([state for result in results for state in _scored(result)]).reshape(-1, 6)
    exact = np.zeros(len(states))
    positions, rotations = pose_columns([segment for result in results for segment in result.segments])
    panels: dict[str, Iterable[Array]] = {
        "gravity, deg": (states[:, 1], states[:, 2], exact),
        "velocity, m/s": (states[:, 3], states[:, 4], exact),
        "relative position, mm": 1000 * np.nan_to_num(positions.T),
        "relative rotation, deg": np.nan_to_num(rotations.T),
    }
    return {
        title: Scatter(errors, np.hypot(sigmas, truths), truths > sigmas)
        for title, (errors, sigmas, truths) in panels.items()
        if errors.any()
    }


def _scored(result: Evaluated) -> list[StateError]:
    """Each segment's last state, or every state of a whole run."""
    return [state for s in result.segments for state in s.state_errors[0 if result.whole else -1 :]]


def consistency(panels: dict[str, Scatter]) -> str:
    figure = Figure((11, 3.2), layout="constrained")
    for k, (title, scatter) in enumerate(panels.items()):
        label = "sigma, with the truth's misfit" if scatter.coarse.any() else "sigma"
        axes = figure.add_subplot(1, 4, k + 1, xlabel=label, ylabel="" if k else "error")
        axes.set_title(f"{title}\n{scatter.beyond} of {len(scatter.errors)} beyond 3 sigma", fontsize=10)
        _draw_scatter(axes, scatter)
    return figure_uri(figure)


def _draw_scatter(axes: Axes, scatter: Scatter) -> None:
    errors, sigmas, coarse = scatter
    low = min(np.quantile(errors[errors > 0], 0.002), sigmas.min()) / 1.5
    limits = np.array([low, max(1.5 * errors.max(), 4 * sigmas.max())])
    alpha, size = min(0.8, 14 / np.sqrt(len(errors))), 7 if len(errors) < 50 else 4
    for which, colour in ((coarse, _GREY), (~coarse, _BLUE)):
        axes.loglog(sigmas[which], errors[which], ".", color=colour, markersize=size, alpha=alpha, mew=0)
    axes.plot(limits, limits, color="black", linewidth=0.8)
    axes.plot(limits, 3 * limits, "--", color=_RED, linewidth=0.8)
    axes.set(xlim=limits, ylim=limits)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(LogLocator(subs=(1, 3) if limits[1] < 100 * low else (1,)))
        axis.set_major_formatter("{x:g}")
    axes.tick_params(which="minor", labelbottom=False, labelleft=False)


def timeline(result: Evaluated) -> str:
    """Each segment's last state by the segment's start; or every state of a whole run, by its stamp."""
    if result.whole:
        states = np.array(_scored(result))
        marks = {"wrong accept": states[states[:, 5] > 0, 0].tolist()}
        states = np.insert(states, np.flatnonzero(np.diff(states[:, 0]) > _GAP_S) + 1, _NO_STATE, axis=0)
    else:
        segments = result.segments
        states = np.array([(s.state_errors or [_NO_STATE])[-1]._replace(seconds=s.start) for s in segments])
        marks = {
            "wrong accept": [s.start for s in segments if s.wrong_accepts],
            "failed": [s.start for s in segments if s.errors and not s.success],
            "no state": [s.start for s in segments if not s.errors],
        }
    figure, shapes = (
        Figure((11, 3.4), layout="constrained"),
        {"wrong accept": "^", "failed": "x", "no state": "o"},
    )
    for axes, label, k in zip(
        figure.subplots(2, sharex=True), ("gravity, deg", "velocity, m/s"), (1, 3), strict=True
    ):
        seconds, band = states[:, 0], 3 * states[:, k + 1]
        # The edge shows a state that has no neighbour.
        axes.fill_between(seconds, band, color=_BLUE, alpha=0.18, linewidth=1.5, label="3 sigma")
        axes.plot(seconds, states[:, k], ".-", color=_BLUE, linewidth=0.8, markersize=3, label="error")
        for name, at in marks.items():
            if at:
                axes.plot(
                    at, np.zeros(len(at)), shapes[name], color=_RED, mfc="none", clip_on=False, label=name
                )
        axes.set(ylabel=label, ylim=(0, None))
    axes.set_xlabel("from the first image, s" if result.whole else "start of the segment, s")
    figure.axes[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncol=5, frameon=False, borderaxespad=0)
    return figure_uri(figure)


def trajectory(run: WholeRun) -> str:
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
    panels["position"].legend(
        loc="lower right", bbox_to_anchor=(1, 1), ncol=2, frameon=False, borderaxespad=0
    )
    return figure_uri(figure)
