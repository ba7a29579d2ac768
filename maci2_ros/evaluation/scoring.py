"""Scores one cold-start segment, and sums up many. docs/results.md defines the figures."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.estimator.status import Update
from maci2_ros.evaluation.truth import Truth
from maci2_ros.evaluation.whole_run import WholeRun
from maci2_ros.geometry.relative_pose import RelativePose
from maci2_ros.geometry.rig import Rig
from maci2_ros.geometry.rotations import invert, log

MAX_GRAVITY_DEG = 2.0
INDOOR_VELOCITY, OUTDOOR_VELOCITY = 0.1, 0.3


def max_velocity(truth: Truth) -> float:
    return truth.velocity_threshold or (OUTDOOR_VELOCITY if truth.outdoors else INDOOR_VELOCITY)


@dataclass(frozen=True)
class Errors:
    """Of a segment's last accepted state."""

    gravity_deg: float
    gravity_sigma_deg: float
    velocity_rmse: float
    speed_rmse: float
    velocity: float
    """At the state's own stamp, as `velocity_sigma` is."""
    velocity_sigma: float
    gyro_bias: float
    body_rotation_deg: float
    first_state_s: float


class StateError(NamedTuple):
    """Of a published state, at its own stamp."""

    seconds: float
    """From the recording's first image."""
    gravity_deg: float
    gravity_sigma_deg: float
    velocity: float
    velocity_sigma: float
    wrong_accept: bool


class PoseError(NamedTuple):
    """Of a relative pose. Positions are NaN with one camera, whose poses are not in metres."""

    position_m: float
    position_sigma_m: float
    truth_position_m: float
    """The ground truth's own misfit with the IMU over this interval; NaN where that is not known."""
    rotation_deg: float
    rotation_sigma_deg: float
    truth_rotation_deg: float


@dataclass(frozen=True)
class Segment:
    start: float
    """Seconds from the recording's first image."""
    success: bool = False
    errors: Errors | None = None
    refusal: str = ""
    notice: str = ""
    states: int = 0
    outside_thresholds: int = 0
    wrong_accepts: int = 0
    state_errors: list[StateError] = field(default_factory=list)
    pose_errors: list[PoseError] = field(default_factory=list)
    whole_run: WholeRun | None = None


def score(
    start: float,
    start_ns: int,
    updates: Sequence[Update],
    poses: Sequence[RelativePose],
    truth: Truth,
    rig: Rig,
) -> Segment:
    """What the ground truth does not cover is left out. Only a whole run has any of that."""
    states = [u.state for u in updates if u.state and not truth.flaw(u.stamp_ns, u.stamp_ns)]
    offset_ns = round(rig.time_offset * NS_PER_S)
    pose_errors = [
        _pose_error(pose, truth, rig)
        for pose in poses
        if pose.valid and not truth.flaw(pose.interval.start_ns + offset_ns, pose.interval.end_ns + offset_ns)
    ]
    if not states:
        return Segment(
            start, refusal=updates[-1].waiting_for if updates else "no keyframes", pose_errors=pose_errors
        )
    errors = np.array([truth.errors(state.stamp_ns, state.gravity, state.velocity) for state in states])
    sigmas = np.array([(state.gravity_sigma_deg, state.velocity_sigma) for state in states])
    outside = errors >= (MAX_GRAVITY_DEG, max_velocity(truth))
    wrong = (outside & (errors > 3 * sigmas)).any(axis=1)
    seconds = [start + (state.stamp_ns - start_ns - offset_ns) / NS_PER_S for state in states]

    last, stamps = states[-1], states[-1].keyframe_stamps_ns
    velocities, true_velocities = last.keyframe_velocities, truth.velocity(stamps)
    turns = (
        Rotation.from_rotvec(last.keyframe_orientations),
        truth.trajectory.rotation(truth.trajectory.seconds(stamps)),
    )
    estimated, true = (rotations[0].inv() * rotations[1:] for rotations in turns)
    result = Errors(
        gravity_deg=float(errors[-1, 0]),
        gravity_sigma_deg=last.gravity_sigma_deg,
        velocity_rmse=_rms(np.linalg.norm(velocities - true_velocities, axis=1)),
        speed_rmse=_rms(np.linalg.norm(velocities, axis=1) - np.linalg.norm(true_velocities, axis=1)),
        velocity=float(errors[-1, 1]),
        velocity_sigma=last.velocity_sigma,
        gyro_bias=float(np.linalg.norm(last.gyro_bias - truth.biases(last.stamp_ns)[:3])),
        body_rotation_deg=_rms(np.degrees((estimated.inv() * true).magnitude())),
        first_state_s=(next(u.state.stamp_ns for u in updates if u.state) - start_ns) / NS_PER_S
        - rig.time_offset,
    )
    return Segment(
        start,
        success=result.gravity_deg < MAX_GRAVITY_DEG and result.velocity_rmse < max_velocity(truth),
        errors=result,
        notice=next((update.notice for update in updates if update.notice), ""),
        states=len(states),
        outside_thresholds=int(outside.any(axis=1).sum()),
        wrong_accepts=int(wrong.sum()),
        state_errors=list(
            map(StateError, seconds, errors[:, 0], sigmas[:, 0], errors[:, 1], sigmas[:, 1], wrong)
        ),
        pose_errors=pose_errors,
    )


def _pose_error(pose: RelativePose, truth: Truth, rig: Rig) -> PoseError:
    interval = pose.interval.start_ns, pose.interval.end_ns
    position, rotation = _sizes(invert(pose.T_start_end) @ truth.camera_motion(*interval, rig))
    position_sigma, rotation_sigma = np.sqrt(pose.covariance.diagonal().reshape(2, 3).sum(axis=1)).tolist()
    misfit = truth.misfit(*interval, rig)
    truth_position, truth_rotation = (np.nan, np.nan) if misfit is None else _sizes(misfit)
    if rig.stereo.mono:
        position = position_sigma = truth_position = np.nan
    rotation_sigma = float(np.degrees(rotation_sigma))
    return PoseError(position, position_sigma, truth_position, rotation, rotation_sigma, truth_rotation)


def _sizes(T: Array) -> tuple[float, float]:
    """In metres and degrees."""
    return float(np.linalg.norm(T[:3, 3])), float(np.degrees(np.linalg.norm(log(T[:3, :3]))))


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def pose_columns(segments: Sequence[Segment]) -> tuple[Array, Array]:
    """For the positions that are in metres, and for rotations: (N, 3) of error, sigma and truth's misfit."""
    poses = np.array([pose for segment in segments for pose in segment.pose_errors]).reshape(-1, 2, 3)
    return poses[~np.isnan(poses[:, 0, 0]), 0], poses[:, 1]


def summarize(segments: Sequence[Segment]) -> dict[str, Any]:
    """Means cover all accepted segments, the failed ones too. With none, they are None."""
    accepted = [segment.errors for segment in segments if segment.errors]
    metric, turns = pose_columns(segments)

    def over(values: Iterable[float], statistic: Any = np.mean) -> float | None:
        listed = np.array(list(values))
        return float(statistic(listed)) if len(listed) else None

    means = "gravity_deg", "velocity_rmse", "speed_rmse", "gyro_bias", "body_rotation_deg"
    return {
        "segments": len(segments),
        "success": over(segment.success for segment in segments),
        "notices": [segment.notice for segment in segments if segment.notice],
        "refused": len(segments) - len(accepted),
        **{name: over(getattr(errors, name) for errors in accepted) for name in means},
        "gravity_over_sigma": over((e.gravity_deg / e.gravity_sigma_deg for e in accepted), _rms),
        "velocity_over_sigma": over((e.velocity / e.velocity_sigma for e in accepted), _rms),
        "first_state_s": over((e.first_state_s for e in accepted), np.median),
        **{
            name: sum(getattr(s, name) for s in segments)
            for name in ("states", "outside_thresholds", "wrong_accepts")
        },
        "pose_position_m": over(metric[:, 0]),
        "pose_rotation_deg": over(turns[:, 0]),
        "pose_position_over_sigma": _rms(metric[:, 0]) / _rms(metric[:, 1]) if len(metric) else None,
        "pose_rotation_over_sigma": _rms(turns[:, 0]) / _rms(turns[:, 1]) if len(turns) else None,
        "truth_position_m": over(metric[~np.isnan(metric[:, 2]), 2], _rms),
        "truth_rotation_deg": over(turns[~np.isnan(turns[:, 2]), 2], _rms),
    }
