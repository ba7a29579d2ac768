"""A recording's ground truth, in the terms that a state has."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.configuration.settings import Settings
from maci2_ros.geometry.rig import Rig
from maci2_ros.geometry.rotations import angle_between, invert
from maci2_ros.geometry.trajectory import GRAVITY, Poses, Trajectory, interpolate
from maci2_ros.inertial.conventions import Conventions
from maci2_ros.inertial.samples import ImuSamples
from maci2_ros.inertial.trajectory_fit import Fit, fit_trajectory, position_jumps
from maci2_ros.io.calibration import VBR_CALIBRATION
from maci2_ros.io.camchain import parse_camchain
from maci2_ros.io.ground_truth import SIMULATION_FILE, STATE_FILE, read_ground_truth
from maci2_ros.io.layouts import recording_root
from maci2_ros.io.recording import open_recording
from maci2_ros.io.section import Section

_DOWN = np.array([0.0, 0.0, -GRAVITY])
_MAX_BRIDGED_GAP_S = 0.5
_NOTABLE_TILT_DEG, _UNALIGNED_DEG = 0.3, 5.0
_STEADY = 0.9  # The share of a bias that outlasts averaging in the world frame, at turns of 25 deg RMS.


@dataclass(frozen=True, eq=False)
class Truth:
    """Stamps are on the IMU's clock, and may be one or an array."""

    trajectory: Trajectory
    poses: Poses
    """At least the velocities and biases, to interpolate."""
    world_gravity: Array
    flaws: list[tuple[int, int, str]] = field(default_factory=list)
    """The spans that cannot be scored, and why."""
    notes: list[str] = field(default_factory=list)
    rendering_rig: Rig | None = None
    """The rig that took the images, if they are rendered."""
    outdoors: bool = False
    velocity_threshold: float = 0.0
    """For success, in m/s. Zero leaves it to `outdoors`."""
    with_imu: Trajectory | None = None
    """For a ground truth that is taken as it is: its fit with the IMU, which shows how coarse it is."""

    @property
    def mean_speed(self) -> float:
        return float(np.linalg.norm(self.velocity(self.poses.stamps_ns), axis=1).mean())

    def knows(self, stamps_ns: Array) -> Array:
        """Which of these instants can be scored."""
        times = self.trajectory.seconds(stamps_ns)
        known = (times >= 0) & (times <= self.trajectory.duration)
        for first, last, _ in self.flaws:
            known &= (stamps_ns < first) | (stamps_ns > last)
        return known

    def flaw(self, start_ns: int, end_ns: int) -> str:
        """Why this span cannot be scored, or nothing."""
        times = self.trajectory.seconds(np.array([start_ns, end_ns]))
        if times[0] < -0.01 or times[1] > self.trajectory.duration + 0.01:
            return "outside the ground truth"
        return next((why for first, last, why in self.flaws if first <= end_ns and start_ns <= last), "")

    def gravity(self, stamps_ns: Array | int) -> Array:
        return self._to_imu(stamps_ns, self.world_gravity)

    def velocity(self, stamps_ns: Array | int) -> Array:
        return self._to_imu(stamps_ns, self._interpolate(stamps_ns, self.poses.velocities))

    def biases(self, stamp_ns: int) -> Array:
        return self._interpolate(stamp_ns, self.poses.biases)

    def errors(self, stamp_ns: int, gravity: Array, velocity: Array) -> tuple[float, float]:
        """Of gravity in degrees, and of the velocity vector in m/s."""
        tilt = np.degrees(angle_between(gravity, self.gravity(stamp_ns)))
        return float(tilt), float(np.linalg.norm(velocity - self.velocity(stamp_ns)))

    def camera_motion(self, start_ns: int, end_ns: int, rig: Rig) -> Array:
        """The left camera's `T_start_end` between two stamps of the camera's clock."""
        return _camera_motion(self.trajectory, start_ns, end_ns, self.rendering_rig or rig)

    def misfit(self, start_ns: int, end_ns: int, rig: Rig) -> Array | None:
        """4x4: from that motion to the one that agrees with the IMU. No image has a part in it."""
        if self.with_imu is None:
            return None
        fitted = _camera_motion(self.with_imu, start_ns, end_ns, rig)
        return invert(self.camera_motion(start_ns, end_ns, rig)) @ fitted

    def _to_imu(self, stamps_ns: Array | int, vectors: Array) -> Array:
        return self.trajectory.rotation(self.trajectory.seconds(stamps_ns)).inv().apply(vectors)

    def _interpolate(self, stamps_ns: Array | int, rows: Array | None) -> Array:
        assert rows is not None
        known = self.poses.stamps_ns
        after = np.clip(np.searchsorted(known, stamps_ns), 1, len(known) - 1)
        share = np.asarray((stamps_ns - known[after - 1]) / (known[after] - known[after - 1]))[..., None]
        return rows[after - 1] + share * (rows[after] - rows[after - 1])


def _camera_motion(trajectory: Trajectory, start_ns: int, end_ns: int, rig: Rig) -> Array:
    start, end = trajectory.pose(trajectory.seconds(np.array([start_ns, end_ns])) + rig.time_offset)
    return invert(start @ rig.T_imu_cam) @ end @ rig.T_imu_cam


def load_truth(path: Path, settings: Settings, smooth: bool = False) -> Truth:
    """Full states are taken as they are, unless `smooth`. Poses alone are smoothed with the IMU."""
    poses, root = read_ground_truth(path), recording_root(path)
    if poses is None:
        raise InputError(
            f"{path} has no ground truth: no {STATE_FILE}, mocap0/data.csv or, for VBR, *_gt.txt"
        )
    if (root / SIMULATION_FILE).exists():
        about = Section.open(root / SIMULATION_FILE)
        cameras = f"cam{settings.camera_sources[0] % 2}" if settings.mono else ""
        rig = parse_camchain(about.section("true_rig"), settings=Settings(cameras=cameras)).rig
        outdoors = about.section("scenario").values["place"] == "street"
        return Truth(interpolate(poses), poses, _DOWN, rendering_rig=rig, outdoors=outdoors)

    vbr = (root / VBR_CALIBRATION).exists()
    imu = Conventions.of(settings).convert(open_recording(path, settings).imu)
    fit = fit_trajectory(poses, imu)
    tilt = float(np.degrees(angle_between(fit.gravity, _DOWN)))
    shown = _tilt_shows(fit.trajectory, imu, settings.accel_bias_sigma)
    aligned = not vbr and (tilt < _UNALIGNED_DEG or not shown)
    notes = [f"The ground truth's z axis is {tilt:.1f} deg from up; gravity is taken from the accelerometer."]
    if aligned:
        notes = _disagreements(fit, tilt, settings) if shown else []
    stamps = poses.stamps_ns
    flaws = [(int(jump), int(jump), "a jump in the ground truth") for jump in fit.jumps_ns]
    gaps = np.flatnonzero(np.diff(stamps) > _MAX_BRIDGED_GAP_S * NS_PER_S)
    flaws += [(int(stamps[k]), int(stamps[k + 1]), "a gap in the ground truth") for k in gaps]
    trajectory = interpolate(replace(poses, positions=poses.positions - position_jumps(poses).cumsum(axis=0)))
    with_imu: Trajectory | None = fit.trajectory
    if poses.velocities is None or smooth:
        trajectory, with_imu = fit.trajectory, None
        dense = trajectory.sample(
            trajectory.start_ns + np.arange(0, int(trajectory.duration * NS_PER_S), NS_PER_S // 200)
        )
        biases = np.tile(np.concatenate([fit.gyro_bias, fit.accel_bias]), (len(dense.stamps_ns), 1))
        poses = Poses(dense.stamps_ns, dense.positions, dense.xyzw, dense.velocities, biases)
    gravity = _DOWN if aligned else fit.gravity
    return Truth(trajectory, poses, gravity, flaws, notes, outdoors=vbr, with_imu=with_imu)


def _tilt_shows(trajectory: Trajectory, imu: ImuSamples, bias_sigma: float) -> bool:
    """Whether the accelerometer can judge the world's z: the rig turns, or no bias explains the misfit."""
    times = trajectory.seconds(imu.stamps_ns)
    used = (times >= 0) & (times <= trajectory.duration) & np.isfinite(imu.values).all(axis=1)
    rotations, ends = trajectory.rotation(times[used]), times[used][[0, -1]]
    acceleration = np.diff(trajectory.velocity(ends), axis=0)[0] / np.ptp(ends)
    misfit = rotations.apply(imu.values[used, 3:]).mean(axis=0) - acceleration + _DOWN
    steadiness = np.linalg.norm(rotations.as_matrix().mean(axis=0)[:2], 2)
    return bool(steadiness < _STEADY or np.linalg.norm(misfit[:2]) > 3 * bias_sigma)


def _disagreements(fit: Fit, world_tilt_deg: float, settings: Settings) -> list[str]:
    """A tilted world shows in the fitted gravity. A tilted body frame shows as an unlikely bias."""
    notes = []
    if world_tilt_deg > _NOTABLE_TILT_DEG:
        notes.append(
            f"The ground truth's gravity disagrees with the accelerometer by {world_tilt_deg:.2f} deg, so "
            "it cannot judge gravity errors of that size or less: each may read too high or too low."
        )
    times = np.linspace(0.0, fit.trajectory.duration, 200)
    felt = fit.trajectory.rotation(times).inv().apply(-fit.gravity).mean(axis=0)
    body_tilt = angle_between(felt, felt + fit.accel_bias)
    if body_tilt * GRAVITY > 3 * settings.accel_bias_sigma:
        notes.append(
            "The ground truth's gravity disagrees with the accelerometer by "
            f"{np.degrees(body_tilt):.1f} deg in the IMU frame, bias included: more than "
            "this IMU's bias explains. Its orientation is probably wrong, as that of EuRoC's own "
            "V1_01 is, and so is every gravity error here."
        )
    return notes
