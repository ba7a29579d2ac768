"""Scores the odometry of a whole run, as it was published. docs/odometry.md defines the figures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.estimator.state import State
from maci2_ros.evaluation.truth import Truth
from maci2_ros.geometry.headings import about_vertical, heading
from maci2_ros.geometry.rotations import level, transform
from maci2_ros.odometry.motion import Odometry

_FRAME_NS, _FRAME_STEP, _LENGTHS = NS_PER_S // 10, 10, np.arange(1, 9)  # KITTI's; the last in units of 100 m.
_FEWEST_POSES = 3


@dataclass(frozen=True, eq=False)
class WholeRun:
    """The N published poses that the ground truth can score."""

    stamps_ns: Array
    published: Array
    """(N, 4, 4)."""
    true: Array
    """(N, 4, 4), in the published world: the two share position and heading at the run's origin."""
    sigmas: Array
    """(N, 2): the expected RMS error of the position, and of the yaw."""
    coverage: float
    """The share of the time from the first pose to the run's end in which poses were published."""

    @property
    def errors(self) -> Array:
        """(N, 2), as `sigmas`."""
        position = np.linalg.norm((self.published - self.true)[:, :3, 3], axis=1)
        return np.column_stack([position, abs(heading(self.true @ np.linalg.inv(self.published)))])

    def figures(self) -> dict[str, Any]:
        frames = np.unique((self.stamps_ns - self.stamps_ns[0]) // _FRAME_NS, return_index=True)[1]
        path = float(travelled(self.true[frames])[-1])
        ate = absolute_error(self.published[:, :3, 3], self.true[:, :3, 3])
        over_sigma = np.sqrt(np.square(self.errors).sum(axis=0) / np.square(self.sigmas).sum(axis=0)).tolist()
        # KITTI's stretches, or a tenth or a hundredth of them where the path is too short.
        unit = next((unit for unit in (100.0, 10.0, 1.0) if path > unit), None)
        drift = unit and kitti_drift(self.published[frames], self.true[frames], unit * _LENGTHS)
        return {
            "poses": len(self.stamps_ns),
            "coverage": self.coverage,
            "path_m": path,
            "ate_m": ate,
            "ate_percent": 100 * ate / path if unit else None,
            "drift_percent": drift and 100 * drift[0],
            "drift_deg_per_m": drift and float(np.degrees(drift[1])),
            "drift_from_m": unit,
            "position_over_sigma": over_sigma[0],
            "yaw_over_sigma": over_sigma[1],
        }


def whole_run(odometry: Sequence[Odometry], first: State, end_ns: int, truth: Truth) -> WholeRun | None:
    """`first` is the run's first state, whose oldest keyframe is the origin. None with too few poses."""
    stamps_ns = np.array([pose.stamp_ns for pose in odometry], np.int64)
    kept = [pose for pose, known in zip(odometry, truth.knows(stamps_ns), strict=True) if known]
    if len(kept) < _FEWEST_POSES:
        return None
    steps = np.diff(stamps_ns, append=max(end_ns, stamps_ns[-1]))
    coverage = float(1 - steps[steps > _FRAME_NS].sum() / steps.sum())
    stamps_ns = np.array([pose.stamp_ns for pose in kept])
    published = transform(
        Rotation.from_quat([pose.orientation for pose in kept]).as_matrix(),
        np.array([p.position for p in kept]),
    )
    variances = np.array([pose.covariance.diagonal() for pose in kept])
    sigmas = np.sqrt(np.column_stack([variances[:, :3].sum(axis=1), variances[:, 5]]))

    origin_ns, origin = stamps_ns[0], published[0]
    if truth.knows(first.keyframe_stamps_ns[:1])[0]:
        turn = Rotation.from_rotvec(first.keyframe_orientations[0]).as_matrix()
        origin_ns, origin = first.keyframe_stamps_ns[0], transform(turn, first.keyframe_positions[0])
    upright = transform(level(-truth.world_gravity), np.zeros(3))
    true = upright @ truth.trajectory.pose(truth.trajectory.seconds(np.append(origin_ns, stamps_ns)))
    turn = about_vertical(heading(origin[:3, :3] @ true[0, :3, :3].T))
    true = transform(turn, origin[:3, 3] - turn @ true[0, :3, 3]) @ true[1:]
    return WholeRun(stamps_ns, published, true, sigmas, coverage)


def aligned(positions: Array, true: Array) -> Array:
    """(N, 3) positions after the rigid motion, with no scale, that brings them nearest to the true ones."""
    centred, centre = positions - positions.mean(axis=0), true.mean(axis=0)
    U, _, Vt = np.linalg.svd(centred.T @ (true - centre))  # scipy's align_vectors warns on a straight line.
    return centred @ (U * [1.0, 1.0, np.linalg.det(U @ Vt)]) @ Vt + centre


def absolute_error(positions: Array, true: Array) -> float:
    """The ATE: the RMS distance that remains after that."""
    return float(np.sqrt(np.square(aligned(positions, true) - true).sum(axis=1).mean()))


def travelled(poses: Array) -> Array:
    """(N,): the length of the path up to each 4x4 pose."""
    return np.append(0.0, np.cumsum(np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1)))


def kitti_drift(poses: Array, true: Array, lengths: Array) -> tuple[float, float]:
    """The mean error of position and of rotation, per metre, over stretches that start at each tenth pose."""
    distances = travelled(true)
    first, length = (grid.ravel() for grid in np.meshgrid(np.arange(0, len(true), _FRAME_STEP), lengths))
    last = np.searchsorted(distances, distances[first] + length, "right")
    first, last, length = (column[last < len(true)] for column in (first, last, length))
    errors = np.linalg.solve(*(np.linalg.solve(T[first], T[last]) for T in (poses, true)))
    sizes = np.linalg.norm(errors[:, :3, 3], axis=1), Rotation.from_matrix(errors[:, :3, :3]).magnitude()
    return float(np.mean(sizes[0] / length)), float(np.mean(sizes[1] / length))
