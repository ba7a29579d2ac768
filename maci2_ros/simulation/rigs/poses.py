"""Relative poses as the frontend gives them, without images.

The frontend's own solve, on random points without noise, gives each pose's covariance and its
dependence on the shared errors. The errors are then drawn from those.
"""

from itertools import pairwise

import numpy as np

from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.configuration.settings import Settings
from maci2_ros.frontend.covariance.shared_errors import SharedErrors
from maci2_ros.frontend.odometry import EARLY_PERIOD_S, EARLY_S, EVIDENCE_VARIANCE
from maci2_ros.frontend.pose.two_frame import UNMODELLED_SHARE, solve
from maci2_ros.frontend.stereo.points import Points
from maci2_ros.geometry.camera import chart_places
from maci2_ros.geometry.relative_pose import BASELINE_SIGMA, SHARED_ERRORS, Interval, RelativePose
from maci2_ros.geometry.rig import Rig, Stereo
from maci2_ros.geometry.rotations import exp, invert, transform
from maci2_ros.geometry.trajectory import Trajectory
from maci2_ros.simulation.rigs.spec import RigSpec, log_uniform

_POINTS, _POOL = 40, 200
# The rest is sized after the frontend's output on EuRoC, TUM-VI and KITTI.
_MATCHES = 60, 180
_STILL_SIGMA_PX, _SIGMA_PER_FLOW, _DISPARITY_OVER_FLOW = (0.04, 0.1), 0.005, 2.0
_MEDIAN_RANGE = {"car": (12.0, 30.0), "flight": (2.5, 12.0), "walking": (2.0, 10.0)}
_INDOOR_RANGE, _RANGE_SPREAD = (1.2, 6.0), 0.8


def keyframe_stamps(frame_stamps_ns: Array) -> list[int]:
    """Those of the evenly spaced frames that the frontend makes keyframes."""
    frames = frame_stamps_ns.tolist()
    chosen = frames[:1]
    for before, stamp_ns in pairwise(frames):
        early = (chosen[-1] - chosen[0]) / NS_PER_S < EARLY_S - EARLY_PERIOD_S / 2
        period_ns = (EARLY_PERIOD_S if early else Settings.keyframe_period) * NS_PER_S
        if stamp_ns - chosen[-1] > period_ns - 0.45 * (stamp_ns - before):
            chosen.append(stamp_ns)
    return chosen


def simulate_poses(
    spec: RigSpec, given: Stereo, true_rig: Rig, trajectory: Trajectory, frame_stamps_ns: Array
) -> tuple[list[RelativePose], Array]:
    """The poses, and the true shared errors."""
    rng, stamps = spec.rng("poses"), keyframe_stamps(frame_stamps_ns)
    shared = spec.ordinary_errors * rng.standard_normal(SHARED_ERRORS)
    scale = true_rig.stereo.baseline / given.baseline
    shared[0] = 0.0  # The baseline's error may be too large to linearize, so it is applied exactly.
    view = _View(spec, given, rng)
    cameras = (
        trajectory.pose(trajectory.seconds(np.array(stamps)) + true_rig.time_offset) @ true_rig.T_imu_cam
    )
    poses = []
    for k, ends in enumerate(pairwise(stamps)):
        interval, T = Interval(0, *ends), invert(cameras[k]) @ cameras[k + 1]
        T[:3, 3] /= scale
        points = view.points(T, rng)
        covariance, jacobian, _ = view.linearize(points, T)
        size = log_uniform(rng, 8.0, 30.0) if rng.random() < spec.outlier_share else 1.0
        noise = size * spec.pose_noise * np.linalg.cholesky(covariance) @ rng.standard_normal(6)
        error = noise + jacobian @ shared
        T = T @ invert(transform(exp(error[3:]), error[:3]))
        # The frontend knows only the measured motion, so at rest its Jacobian is noise and not zero.
        covariance, jacobian, information = view.linearize(points, T)
        values, vectors = np.linalg.eigh(information)
        scatter = vectors @ (np.sqrt(np.maximum(values, 0.0)) * rng.standard_normal(SHARED_ERRORS))
        gradient = spec.pose_noise * scatter - information @ shared
        poses.append(RelativePose(interval, T, covariance, jacobian, information, gradient, view.matches))
    return poses, np.append((scale - 1) / BASELINE_SIGMA, shared[1:])


class _View:
    """A few points stand for all the matches, and so each is more certain than a real one."""

    def __init__(self, spec: RigSpec, stereo: Stereo, rng: np.random.Generator) -> None:
        camera = stereo.left
        self._stereo, self._shared = stereo, SharedErrors(stereo)
        self.matches = int(rng.integers(*_MATCHES))
        self._still_sigma = log_uniform(rng, *_STILL_SIGMA_PX)
        median = max(log_uniform(rng, *_MEDIAN_RANGE.get(spec.motion, _INDOOR_RANGE)), 8 * stereo.baseline)
        rays = camera.rays(rng.uniform(0.04, 0.96, (_POOL, 2)) * (camera.width, camera.height))
        ranges = median * np.exp(_RANGE_SPREAD * rng.standard_normal(_POOL).clip(-1.5, None))
        self._pool = rays * ranges[:, None]

    def points(self, T_start_end: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """(N, 3) positions in the end frame, and the (N, 3, 3) covariances of their u, v and r."""
        positions, focal = self._pool[rng.permutation(_POOL)[:_POINTS]], self._stereo.left.fx
        moved = _coordinates(_apply(T_start_end, positions)) - _coordinates(positions)
        flow = focal * np.hypot(moved[:, 0], moved[:, 1])
        pixels = np.hypot(self._still_sigma, _SIGMA_PER_FLOW * flow) * np.sqrt(_POINTS / self.matches)
        sigmas = np.outer(pixels / focal, (1.0, 1.0, _DISPARITY_OVER_FLOW / self._stereo.baseline))
        return positions, sigmas[:, :, None] ** 2 * np.eye(3)

    def linearize(self, points: tuple[Array, Array], T_start_end: Array) -> tuple[Array, Array, Array]:
        """A `RelativePose`'s match covariance, shared Jacobian and shared information."""
        positions, covariance = points
        start, end = (
            Points(_coordinates(p), covariance) for p in (_apply(T_start_end, positions), positions)
        )
        motion = solve(start, end, invert(T_start_end), self._shared)
        jacobian, information = motion.shared_jacobian, motion.shared_information
        return (
            motion.covariance + UNMODELLED_SHARE**2 * jacobian @ jacobian.T,
            jacobian,
            np.linalg.solve(np.eye(SHARED_ERRORS) + EVIDENCE_VARIANCE * information, information),
        )


def _apply(T: Array, positions: Array) -> Array:
    return positions @ T[:3, :3].T + T[:3, 3]


def _coordinates(positions: Array) -> Array:
    """The u, v and r of `Points`."""
    return np.hstack([chart_places(positions), 1 / np.linalg.norm(positions, axis=1, keepdims=True)])
