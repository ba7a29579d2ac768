"""A calibration's result in words, and as one self-contained HTML page."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from maci2_ros.base.numerics import NS_PER_S
from maci2_ros.estimator.calibration.progress import difference
from maci2_ros.estimator.smoother.layout import KEYFRAME
from maci2_ros.estimator.state import State
from maci2_ros.estimator.status import Update
from maci2_ros.evaluation.report import figure_uri, fill_page
from maci2_ros.geometry.relative_pose import RelativePose
from maci2_ros.geometry.rig import Rig
from maci2_ros.geometry.rotations import log

_PARAMETERS = [f"{kind} {axis}" for kind in ("lever arm", "rotation") for axis in "xyz"] + ["time offset"]
_UNITS = ["mm"] * 3 + ["deg"] * 3 + ["ms"]
_SCALES = np.array([1e3] * 3 + [180 / np.pi] * 3 + [1e3])
_UNOBSERVED = np.array([100.0] * 3 + [1.0] * 3 + [2.0])
_PANELS = ("lever arm, mm", range(3)), ("rotation, deg", range(3, 6)), ("time offset, ms", range(6, 7))


def parameter_rows(state: State) -> list[tuple[str, str, str, str]]:
    """Each parameter's name, value, sigma, and whether the motion has shown it. The axes are the IMU's."""
    values = _SCALES * [*state.T_imu_cam[:3, 3], *log(state.T_imu_cam[:3, :3].copy()), state.time_offset]
    sigmas = _SCALES * np.sqrt(state.covariance.diagonal()[KEYFRAME:])
    return [
        (name, f"{value:.2f} {unit}", f"± {sigma:.2f}", "observed" if sigma < limit else "NOT OBSERVED")
        for name, unit, value, sigma, limit in zip(
            _PARAMETERS, _UNITS, values, sigmas, _UNOBSERVED, strict=True
        )
    ]


def render(rig: Rig, updates: Sequence[Update], poses: Sequence[RelativePose], command: str) -> str:
    accepted = [update for update in updates if update.state]
    states, first_ns = [update.state for update in accepted if update.state], poses[0].interval.start_ns
    return fill_page(
        "calibration.html",
        command=command,
        advice=accepted[-1].advice,
        rows=parameter_rows(states[-1]),
        matrix=states[-1].T_imu_cam.tolist(),
        convergence=_convergence(rig, states, first_ns),
        motion=_residuals_and_motion(updates, poses, first_ns),
    )


def _convergence(rig: Rig, states: Sequence[State], first_ns: int) -> str:
    final = Rig(rig.stereo, states[-1].T_imu_cam, states[-1].time_offset)
    times = [(state.stamp_ns - first_ns) / NS_PER_S for state in states]
    offsets = _SCALES * np.array([difference(state.T_imu_cam, state.time_offset, final) for state in states])
    sigmas = _SCALES * np.sqrt([state.covariance.diagonal()[KEYFRAME:] for state in states])
    figure = Figure((11, 4.6), layout="constrained")
    for (upper, lower), (title, which) in zip(figure.subplots(2, 3, sharex=True).T, _PANELS, strict=True):
        upper.plot(times, offsets[:, which], label=list("xyz") if len(which) > 1 else None)
        lower.plot(times, sigmas[:, which])
        lower.set_ylim(bottom=0)
        upper.set_title(title)
        lower.set_xlabel("time, s")
    figure.axes[0].set_ylabel("from the final value")
    figure.axes[0].legend(frameon=False)
    figure.axes[3].set_ylabel("sigma")
    return figure_uri(figure)


def _residuals_and_motion(updates: Sequence[Update], poses: Sequence[RelativePose], first_ns: int) -> str:
    figure = Figure((11, 4.2), layout="constrained")
    upper, lower = figure.subplots(2, sharex=True)
    upper.plot(
        [(update.stamp_ns - first_ns) / NS_PER_S for update in updates],
        [update.nis for update in updates],
        ".",
    )
    upper.axhline(6, color="black", linewidth=0.8)
    upper.set_ylabel("chi² of each new pose")
    ends = (
        np.array([(pose.interval.start_ns - first_ns, pose.interval.end_ns - first_ns) for pose in poses])
        / NS_PER_S
    )
    turns = np.degrees(
        [log(pose.T_start_end[:3, :3].copy()) if pose.valid else np.full(3, np.nan) for pose in poses]
    )
    lower.plot(ends.mean(axis=1), turns / np.diff(ends), label=list("xyz"), linewidth=1)
    lower.set(xlabel="time, s", ylabel="camera's rate, deg/s")
    lower.legend(frameon=False, ncol=3, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    return figure_uri(figure)
