"""The baseline that the estimator must never lose to on success: plain_fit.py RECORDING...

Unweighted least squares for the first position, the first velocity and gravity, from the frontend's
poses and the raw accelerometer. It has no gyro, no biases and no covariance. Both methods get the same
poses, from cold starts of 2.5 s, and are scored as `maci2 evaluate` scores.
"""

import argparse
from dataclasses import replace
from functools import partial
from itertools import accumulate
from pathlib import Path

import common  # noqa: F401

# isort: split
import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import make_interp_spline
from scipy.spatial.transform import Rotation, Slerp

from maci2_ros import InputError, Pipeline, configure
from maci2_ros.base.numerics import NS_PER_S
from maci2_ros.base.parallel import worker_pool
from maci2_ros.cli.options import add_run_options, configuration_options, number
from maci2_ros.evaluation.scoring import MAX_GRAVITY_DEG, max_velocity, score
from maci2_ros.evaluation.truth import load_truth
from maci2_ros.geometry.rotations import invert
from maci2_ros.inertial.conventions import Conventions
from maci2_ros.io.messages import ImuSample
from maci2_ros.io.recording import JITTER_NS, excerpt, open_recording, paired

WINDOW_S = 2.5
MIN_POSES = 3
CAR_SPEED = 3.0  # m/s. Faster recordings are held to the paper's outdoor threshold.
REFUSED = False, np.nan, np.nan


def fit(poses, samples, rig):
    """For poses that follow each other: the keyframes' stamps on the IMU's clock, and gravity and
    velocity at each, in the IMU frame."""
    stamps = np.array([poses[0].interval.start_ns] + [pose.interval.end_ns for pose in poses])
    stamps += round(rig.time_offset * NS_PER_S)
    cameras = accumulate((pose.T_start_end for pose in poses), np.matmul, initial=np.eye(4))
    bodies = np.array(list(cameras)) @ invert(rig.T_imu_cam)
    times, sampled = (stamps - stamps[0]) / NS_PER_S, (samples.stamps_ns - stamps[0]) / NS_PER_S
    dense = np.union1d(times, sampled[(sampled > 0) & (sampled < times[-1])])
    attitudes, at_keyframes = Rotation.from_matrix(bodies[:, :3, :3]), np.searchsorted(dense, times)
    force = Slerp(times, attitudes)(dense).apply(make_interp_spline(sampled, samples.values[:, 3:], 1)(dense))
    gained = cumulative_trapezoid(force, dense, axis=0, initial=0)
    moved = cumulative_trapezoid(gained, dense, axis=0, initial=0)
    design = np.column_stack([np.ones_like(times), times, times**2 / 2])
    _, velocity, gravity = np.linalg.lstsq(design, bodies[:, :3, 3] - moved[at_keyframes])[0]
    velocities = velocity + np.outer(times, gravity) + gained[at_keyframes]
    return stamps, attitudes.inv().apply(gravity), attitudes.inv().apply(velocities)


def plain_result(poses, samples, rig, truth):
    """Success, gravity's error in degrees and the velocity's RMSE, on the longest unbroken run of poses."""
    runs = [[]]
    for pose in (pose for pose in poses if pose.valid):
        if runs[-1] and not pose.interval.follows(runs[-1][-1].interval):
            runs.append([])
        runs[-1].append(pose)
    if len(longest := max(runs, key=len)) < MIN_POSES:
        return REFUSED
    stamps, gravities, velocities = fit(longest, samples, rig)
    tilt, _ = truth.errors(stamps[-1], gravities[-1], velocities[-1])
    rmse = np.sqrt(np.square(velocities - truth.velocity(stamps)).sum(axis=1).mean())
    return bool(tilt < MAX_GRAVITY_DEG and rmse < max_velocity(truth)), tilt, rmse


def estimator_result(updates, rig, truth):
    """As `plain_result`, for the last state."""
    segment = score(0.0, 0, updates, [], truth, rig)
    errors = segment.errors
    return (segment.success, errors.gravity_deg, errors.velocity_rmse) if errors else REFUSED


def cold_start(path, setup, truth, start):
    """The estimator's result, and the plain fit's."""
    recording, pipeline = open_recording(path, setup.settings), Pipeline(setup.rig, setup.settings)
    first_ns = recording.span_ns[0] + round(start * NS_PER_S) - JITTER_NS
    updates, poses = [], []
    for message in paired(excerpt(recording, start, WINDOW_S), lazy=True):
        if message.stamp_ns < first_ns:
            continue
        if isinstance(message, ImuSample):
            updates += pipeline.add_imu(*message)
        elif pose := pipeline.frontend.add(*message):
            poses.append(pose)
            updates += pipeline.add_pose(pose)
    samples = Conventions.of(setup.settings).convert(recording.imu)
    return estimator_result(updates, setup.rig, truth), plain_result(poses, samples, setup.rig, truth)


def compare(path, options):
    setup = configure(recording=path, **configuration_options(options))
    truth = load_truth(path, setup.settings)
    if np.median(np.linalg.norm(truth.poses.velocities, axis=1)) > CAR_SPEED:
        truth = replace(truth, outdoors=True)
    first_ns, last_ns = open_recording(path, setup.settings).span_ns
    end = min((last_ns - first_ns + JITTER_NS) / NS_PER_S, options.start + options.duration + 1e-6)
    origin_ns = first_ns + round(setup.rig.time_offset * NS_PER_S)
    starts = [
        start
        for start in np.arange(options.start, end - WINDOW_S, options.stride).tolist()
        if not truth.flaw(*(origin_ns + round(t * NS_PER_S) for t in (start, start + WINDOW_S)))
    ]
    if not starts:
        raise InputError(f"{path} has no window of {WINDOW_S:g} s that its ground truth can score")
    with worker_pool(len(starts)) as pool:
        results = np.array(pool.map(partial(cold_start, path, setup, truth), starts), float)
    print(
        f"{path.name}: {len(starts)} windows; success: {MAX_GRAVITY_DEG:g} deg and {max_velocity(truth)} m/s"
    )
    print(f"{'':12}{'success':>8}{'refused':>9}{'gravity, deg':>14}{'velocity, m/s':>15}")
    for name, rows in zip(("estimator", "plain fit"), results.swapaxes(0, 1), strict=True):
        accepted = rows[np.isfinite(rows[:, 1])]
        _, tilt, rmse = accepted.mean(axis=0) if len(accepted) else REFUSED
        print(f"{name:12}{rows[:, 0].mean():8.3f}{len(rows) - len(accepted):9}{tilt:14.3f}{rmse:15.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="+", type=Path, metavar="RECORDING")
    parser.add_argument("--stride", type=number(0.01, 1e6), default=0.5, help="Seconds. Default: 0.5.")
    add_run_options(parser)
    options = parser.parse_args()
    try:
        for recording in options.recordings:
            compare(recording.expanduser().resolve(), options)
    except InputError as error:
        parser.exit(2, f"{error}\n")
