"""IMU samples with the true motion at each, from ground truth or from the product's own solution."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation, Slerp
from tqdm import tqdm

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.configuration.request import configure
from maci2_ros.geometry.splines import robust_weights
from maci2_ros.geometry.trajectory import Poses, interpolate
from maci2_ros.inertial.conventions import Conventions
from maci2_ros.inertial.samples import ImuSamples
from maci2_ros.inertial.trajectory_fit import fit_trajectory
from maci2_ros.io.ground_truth import read_ground_truth
from maci2_ros.io.recording import open_recording
from maci2_ros.pipeline.offline import run
from maci2_ros.training.truth_alignment import aligned

_JUMP_MARGIN_NS, _SAME_STAMP_NS = 150_000_000, 2_500_000
_KNOWN_GRAVITY_DEG, _MIN_KNOWN_S = 0.3, 15.0
_GAIN_SIGMA = 0.02  # The prior on scale and misalignment.
_MEAN_NOISE = 0.02, 0.3  # Of a rate and a force, as a span's residual counts in the affine fit.


@dataclass(frozen=True, eq=False)
class Track:
    """One recording. Each array has a row per IMU sample; the motion is in a world frame."""

    name: str
    imu: ImuSamples
    rotations: Array
    """(N, 3, 3): `R_world_imu`."""
    positions: Array
    velocities: Array
    usable: Array
    """False around jumps and gaps of the ground truth or the IMU."""
    measured: Array
    """Where the ground truth has a state of its own, not an interpolated one."""
    gravity: Array
    """(3,): as the accelerometer has it."""
    self_supervised: bool = False
    """Whether the motion is our own estimate, for want of a ground truth."""
    note: str = ""
    """What was changed in the ground truth."""

    @property
    def rate(self) -> float:
        return float(NS_PER_S / np.median(np.diff(self.imu.stamps_ns)))

    def starts(self, steps: int) -> Array:
        """The samples from which this many steps are all usable."""
        unusable = np.cumsum(np.append(0, ~self.usable))
        return np.flatnonzero((unusable[steps + 1 :] == unusable[: -steps - 1]) & self.measured[:-steps])

    def corrected(self, gain: Array, offset: Array) -> "Track":
        return replace(self, imu=replace(self.imu, values=self.imu.values + self.imu.values @ gain + offset))

    def pieces(self, seconds: float) -> list["Track"]:
        """Each with about this much of the usable data."""
        numbers = (
            (np.cumsum(self.usable) - 1)
            * max(int(self.usable.sum() / self.rate / seconds), 1)
            // self.usable.sum()
        )
        return [replace(self, usable=self.usable & (numbers == k)) for k in range(numbers[-1] + 1)]

    def split(self, share: float) -> tuple["Track", "Track"]:
        first = np.cumsum(self.usable) <= share * self.usable.sum()
        return replace(self, usable=self.usable & first), replace(self, usable=self.usable & ~first)


def load_track(path: Path, options: Mapping[str, Any]) -> Track:
    """`options` go to `configure`. With no ground truth, the recording needs stereo images."""
    path = path.expanduser().resolve()
    settings = configure(recording=path, **options).settings
    imu = Conventions.of(settings).convert(open_recording(path, settings).imu)
    imu = imu[np.isfinite(imu.values).all(axis=1) & np.append(True, np.diff(imu.stamps_ns) > 0)]
    given = read_ground_truth(path)
    poses, note = aligned(path.name, given, imu) if given else (_solve(path, options), "")
    imu = imu[(imu.stamps_ns >= poses.stamps_ns[0]) & (imu.stamps_ns <= poses.stamps_ns[-1])]
    track = _track(path.name, imu, poses, imu)
    # Between poses the fit follows the IMU, so an uncalibrated one must be corrected first.
    for _ in range(0 if poses.velocities is not None else 3):
        weight, biases = fit_affine([track])
        track = _track(path.name, imu, poses, track.corrected(weight, biases[0]).imu)
    return replace(track, self_supervised=given is None, note=note)


def _track(name: str, imu: ImuSamples, poses: Poses, corrected: ImuSamples) -> Track:
    fit, stamps = fit_trajectory(poses, corrected), imu.stamps_ns
    motion = (fit.trajectory if poses.velocities is None else interpolate(poses)).sample(stamps)
    rotations, velocities = Rotation.from_quat(motion.xyzw), motion.velocities
    times, periods = (stamps - poses.stamps_ns[0]) / NS_PER_S, np.diff(poses.stamps_ns)
    if poses.velocities is not None:
        velocities = np.column_stack([np.interp(times, poses.times, axis) for axis in poses.velocities.T])
    elif np.median(periods) < 0.06 * NS_PER_S:  # Dense poses are evidence that owes nothing to the gyro.
        rotations = Slerp(poses.times, Rotation.from_quat(poses.xyzw))(times)
    usable = periods[
        np.clip(np.searchsorted(poses.stamps_ns, stamps) - 1, 0, len(periods) - 1)
    ] < 3.5 * np.median(periods)
    usable[1:] &= np.diff(stamps) < 1.5 * np.median(np.diff(stamps))
    for jump_ns in fit.jumps_ns:
        usable &= np.abs(stamps - jump_ns) > _JUMP_MARGIN_NS
    nearest = np.searchsorted(poses.stamps_ns, stamps - _SAME_STAMP_NS).clip(max=len(periods))
    measured = (np.abs(poses.stamps_ns[nearest] - stamps) <= _SAME_STAMP_NS) | (poses.velocities is None)
    assert velocities is not None
    return Track(
        name, imu, rotations.as_matrix(), motion.positions, velocities, usable, measured, fit.gravity
    )


def _solve(path: Path, options: Mapping[str, Any]) -> Poses:
    """Poses from the raw-IMU workflow: the longest stretch of one world in which gravity was well known.

    Each keyframe is taken as it leaves the window, when its estimate is at its best.
    """
    epochs: dict[int, dict[int, tuple[Array, Array]]] = {}
    for update in tqdm(
        run(path, **{**options, "imu_model": "none"}), path.name, unit=" keyframes", leave=False, disable=None
    ):
        if (state := update.state) and (
            state.epoch in epochs or state.gravity_sigma_deg < _KNOWN_GRAVITY_DEG
        ):
            steps = np.diff(state.keyframe_positions, axis=0)
            rows = zip(state.keyframe_orientations[1:], steps, strict=True)
            epochs.setdefault(state.epoch, {}).update(
                zip(state.keyframe_stamps_ns[1:].tolist(), rows, strict=True)
            )
    keyframes = max(epochs.values(), key=len, default={})
    seconds = (max(keyframes, default=0) - min(keyframes, default=0)) / NS_PER_S
    if seconds < _MIN_KNOWN_S:
        raise InputError(
            f"{path} has no ground truth, and its motion is too poor to learn from: gravity could be "
            "told from accelerometer bias for "
            f"{seconds:.0f} s, and {_MIN_KNOWN_S:.0f} s are needed. Record a few minutes, turning "
            "the rig about every axis."
        )
    orientations, steps = map(np.array, zip(*keyframes.values(), strict=True))
    return Poses(
        np.array(list(keyframes)), np.cumsum(steps, axis=0), Rotation.from_rotvec(orientations).as_quat()
    )


def fit_affine(tracks: Sequence[Track], gain_sigma: float = _GAIN_SIGMA) -> tuple[Array, Array]:
    """The W (6x6), and each track's b, with which `samples + samples @ W + b` best gives the motion."""
    weight, biases = np.zeros((6, 6)), np.zeros((len(tracks), 6))
    for sensor, (regress, seconds) in enumerate(((_gyro_rows, 0.25), (_accel_rows, 0.5))):
        blocks, targets = [], []
        for number, track in enumerate(tracks):
            steps = round(seconds * track.rate)
            window = track.starts(steps)[::steps, None] + np.arange(steps + 1)
            if not len(window):
                continue
            duration = np.diff(track.imu.stamps_ns[window[:, [0, -1]]]) / NS_PER_S
            samples = track.imu.values[window, 3 * sensor : 3 * sensor + 3]
            samples = (samples[:, 1:] + samples[:, :-1]) / 2
            frames = track.rotations[window[:, 1:]] + track.rotations[window[:, :-1]]
            truth = regress(track, window, samples * duration[:, :, None] / steps) / duration
            by_bias = np.zeros((len(window), 3, len(tracks), 3))
            by_bias[:, :, number] = frames.mean(axis=1) / 2
            by_gain = np.einsum("nkij,nkl->nilj", frames / 2, samples) / steps
            blocks.append(
                np.concatenate([by_gain.reshape(-1, 3, 9), by_bias.reshape(len(window), 3, -1)], axis=2)
            )
            targets.append(truth)
        design, target = np.concatenate(blocks), np.concatenate(targets)
        ridge = np.diag(
            np.append(np.full(9, (_MEAN_NOISE[sensor] / gain_sigma) ** 2), np.full(3 * len(tracks), 1e-6))
        )
        weights = np.ones(len(target))
        for _ in range(4):
            weighted = design * weights[:, None, None]
            solution = np.linalg.solve(
                np.einsum("nij,nik->jk", weighted, design) + ridge, np.einsum("nij,ni->j", weighted, target)
            )
            weights = robust_weights(design @ solution - target, 1e-4)
        own = slice(3 * sensor, 3 * sensor + 3)
        weight[own, own], biases[:, own] = solution[:9].reshape(3, 3), solution[9:].reshape(-1, 3)
    return weight, biases


def _gyro_rows(track: Track, window: Array, increments: Array) -> Array:
    """Per window, the rotation that the raw gyro misses, in the world frame."""
    felt = Rotation.from_matrix(track.rotations[window[:, 0]])
    for step in range(increments.shape[1]):
        felt = felt * Rotation.from_rotvec(increments[:, step])
    return (Rotation.from_matrix(track.rotations[window[:, -1]]) * felt.inv()).as_rotvec()


def _accel_rows(track: Track, window: Array, increments: Array) -> Array:
    """Per window, the change of velocity that the raw accelerometer misses, in the world frame."""
    frames = (track.rotations[window[:, 1:]] + track.rotations[window[:, :-1]]) / 2
    fall = np.diff(track.imu.stamps_ns[window[:, [0, -1]]]) / NS_PER_S * track.gravity
    return (
        track.velocities[window[:, -1]]
        - track.velocities[window[:, 0]]
        - fall
        - np.einsum("nkij,nkj->ni", frames, increments)
    )
