"""How IMU models do on data that they were not trained on. It runs the product's own inference."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.base.output import whole
from maci2_ros.geometry.rotations import log
from maci2_ros.geometry.trajectory import GRAVITY
from maci2_ros.inertial.imu_model import ImuModel
from maci2_ros.inertial.preintegration import integrate
from maci2_ros.training.differentiable import Windows
from maci2_ros.training.imu import LENGTHS_S
from maci2_ros.training.imu_data import Track

Candidate = tuple[ImuModel, Array]
"""A model, and the (6,) sigmas of the bias that it leaves."""
_PLOTTED_S = 0.05, 0.1, 0.15, 0.25, 0.5, 0.75, 1.0
_PARTS = "position, m", "rotation, deg", "velocity, m/s"
_UNITS = np.array([1.0, 180 / np.pi, 1.0])


def measure(candidate: Candidate, track: Track, seconds: float, most: int = 400) -> Array:
    """Per window: position, rotation and velocity error, their three sigmas, and the NEES per dimension.

    The covariance includes the bias prior: no bias is fitted to the track.
    """
    (model, bias_sigma), steps = candidate, max(round(seconds * track.rate), 1)
    starts = track.starts(steps)
    starts = starts[:: max(len(starts) // most, 1)]
    truth, rows = Windows.cut(_levelled(track), starts, steps), []
    for start, position, rotation, velocity in zip(
        starts, *(t.double().numpy() for t in (truth.position, truth.rotation, truth.velocity)), strict=True
    ):
        samples = track.imu[start : start + steps + 1]
        times = (samples.stamps_ns - samples.stamps_ns[0]) / NS_PER_S
        deltas = integrate(model(times, samples.values), times[-1], np.zeros(6))
        error = np.concatenate(
            [position - deltas.position, log(deltas.rotation.T @ rotation), velocity - deltas.velocity]
        )
        covariance = deltas.covariance + (deltas.bias_jacobian * bias_sigma**2) @ deltas.bias_jacobian.T
        sizes = (
            _UNITS * np.sqrt(squares.reshape(3, 3).sum(axis=1))
            for squares in (error**2, covariance.diagonal())
        )
        rows.append([*np.concatenate(list(sizes)), error @ np.linalg.solve(covariance, error) / 9])
    return np.array(rows).reshape(-1, 7)


def _levelled(track: Track) -> Track:
    """With gravity as the ground truth states it, unless that is plainly not gravity-aligned."""
    down = np.array([0.0, 0.0, -GRAVITY])
    return replace(track, gravity=down) if track.gravity @ down > 0.996 * GRAVITY**2 else track


def scores(candidates: Mapping[str, Candidate], tracks: Sequence[Track]) -> dict[str, Any]:
    """Per model: median errors over 0.25 s, and the mean NEES at each length, pooled and per recording."""
    results = {}
    for name, candidate in candidates.items():
        rows = {seconds: [measure(candidate, track, seconds) for track in tracks] for seconds in LENGTHS_S}
        medians = np.median(np.concatenate(rows[0.25]), axis=0)
        results[name] = {
            "rotation_deg": float(medians[1]),
            "velocity": float(medians[2]),
            "nees": [float(np.concatenate(parts)[:, -1].mean()) for parts in rows.values()],
            "nees_by_recording": {
                t.name: [float(parts[k][:, -1].mean()) for parts in rows.values()]
                for k, t in enumerate(tracks)
            },
        }
    return results


def table(results: Mapping[str, Any]) -> str:
    lines = [
        f"{'':16} {'median error over 0.25 s':>24}   NEES per degree of freedom",
        f"{'':16} {'deg':>11} {'m/s':>12}   "
        + "".join(f"{seconds:>6g} s" for seconds in LENGTHS_S)
        + "   worst recording",
    ]
    for name, result in results.items():
        nees = "".join(f"{value:8.2f}" for value in result["nees"])
        worst = max(max(values) for values in result["nees_by_recording"].values())
        lines.append(
            f"{name:16} {result['rotation_deg']:11.3f} {result['velocity']:12.4f}   {nees}   {worst:15.2f}"
        )
    return "\n".join(lines)


def plot(candidate: Candidate, tracks: Sequence[Track], file: Path) -> None:
    """RMS error and predicted sigma against time into the segment."""
    rows = [
        np.concatenate([measure(candidate, track, seconds, 200) for track in tracks])
        for seconds in _PLOTTED_S
    ]
    rms = np.array([np.sqrt(np.square(row).mean(axis=0)) for row in rows])
    figure = Figure((10, 3), layout="constrained")
    for k, (axes, title) in enumerate(zip(figure.subplots(1, 3), _PARTS, strict=True)):
        axes.plot(_PLOTTED_S, rms[:, k], "o-", markersize=4, label="RMS error")
        axes.plot(_PLOTTED_S, rms[:, 3 + k], "--", label="predicted sigma")
        axes.set(title=title, xlabel="time into the segment, s", xlim=(0, None), ylim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].legend(frameon=False)
    with whole(file) as scratch:
        figure.savefig(scratch, dpi=110)
