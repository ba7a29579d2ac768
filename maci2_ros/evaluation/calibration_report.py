"""One self-contained HTML page of a calibration."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from maci2_ros.base.numerics import NS_PER_S
from maci2_ros.configuration.request import Configuration
from maci2_ros.estimator.calibration.progress import difference
from maci2_ros.estimator.state import State
from maci2_ros.estimator.status import Update
from maci2_ros.evaluation import calibration_summary
from maci2_ros.evaluation.calibration_summary import SCALES, sigmas_of
from maci2_ros.evaluation.page import figure_uri, fill_page
from maci2_ros.geometry.relative_pose import RelativePose
from maci2_ros.geometry.rig import Rig
from maci2_ros.geometry.rotations import log

_PANELS = ("lever arm, mm", range(3)), ("rotation, deg", range(3, 6)), ("time offset, ms", range(6, 7))


def render(
    setup: Configuration,
    updates: Sequence[Update],
    poses: Sequence[RelativePose],
    command: str,
    finished: bool = True,
) -> str:
    states, first_ns = [update.state for update in updates if update.state], poses[0].interval.start_ns
    headings, *rows = calibration_summary.rows(states[-1], setup)
    return fill_page(
        "calibration.html",
        command=command,
        finished=finished,
        setup=setup,
        findings=calibration_summary.findings(updates, setup),
        notices=[update.notice for update in updates if update.notice],
        headings=headings,
        rows=rows,
        matrix=states[-1].T_imu_cam.tolist(),
        convergence=_convergence(setup.rig, states, first_ns),
        motion=_residuals_and_motion(updates, poses, first_ns),
    )


def _convergence(rig: Rig, states: Sequence[State], first_ns: int) -> str:
    final = Rig(rig.stereo, states[-1].T_imu_cam, states[-1].time_offset)
    times = [(state.stamp_ns - first_ns) / NS_PER_S for state in states]
    offsets = SCALES * np.array([difference(state.T_imu_cam, state.time_offset, final) for state in states])
    sigmas = np.array([sigmas_of(state) for state in states])
    figure = Figure((11, 4.6), layout="constrained")
    for (upper, lower), (title, which) in zip(figure.subplots(2, 3, sharex=True).T, _PANELS, strict=True):
        upper.plot(times, offsets[:, which], label=list("xyz") if len(which) > 1 else None)
        lower.plot(times, sigmas[:, which])
        lower.set_ylim(bottom=0)
        upper.set_title(title)
        lower.set_xlabel("time, s")
    figure.axes[0].set_ylabel("from the final value")
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(),
        title="IMU's axis",
        loc="outside right upper",
        frameon=False,
    )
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
    upper.set(ylabel="NIS of each new pose", ylim=(0, None))
    ends = (
        np.array([(pose.interval.start_ns - first_ns, pose.interval.end_ns - first_ns) for pose in poses])
        / NS_PER_S
    )
    turns = np.degrees(
        [log(pose.T_start_end[:3, :3]) if pose.valid else np.full(3, np.nan) for pose in poses]
    )
    lower.plot(
        ends.mean(axis=1), turns / np.diff(ends), label=["x (nod)", "y (pan)", "z (roll)"], linewidth=1
    )
    lower.set(xlabel="time, s", ylabel="camera's rate, deg/s")
    lower.legend(frameon=False, ncol=3, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    return figure_uri(figure)
