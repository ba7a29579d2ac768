"""A simulated rig's measurements and truth, and their run through the pipeline."""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from maci2_ros import Pipeline, State, Update
from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.configuration.settings import Settings
from maci2_ros.evaluation.scoring import MAX_GRAVITY_DEG, max_velocity
from maci2_ros.evaluation.truth import Truth
from maci2_ros.geometry.camera import Camera
from maci2_ros.geometry.relative_pose import BASELINE_SIGMA, RelativePose
from maci2_ros.geometry.rig import Rig, Stereo
from maci2_ros.geometry.rotations import exp, transform
from maci2_ros.geometry.trajectory import GRAVITY, interpolate
from maci2_ros.inertial.samples import ImuSamples
from maci2_ros.io.messages import ImuSample, imu_messages
from maci2_ros.simulation.motions import R_BODY_CAMERA
from maci2_ros.simulation.rigs.imu import SimulatedImu, simulate_imu
from maci2_ros.simulation.rigs.motion import MARGIN_S, body_poses
from maci2_ros.simulation.rigs.poses import simulate_poses
from maci2_ros.simulation.rigs.spec import SOURCE_SIGMAS, RigSpec

UNKNOWN_RIG = Settings(imu_model="none")
_ASPECT = 0.625
_LEVER_ARM_SIGMA = {"car": 0.5, "wheeled": 0.15}  # Metres an axis. Other rigs are one housing.
_HOUSING_SIGMA = 0.04


@dataclass(frozen=True, eq=False)
class Scored:
    """A published state, and its errors."""

    state: State
    seconds: float
    """From the first image."""
    gravity_deg: float
    velocity: float
    wrong: bool
    """Outside a success threshold, and also beyond three of its own sigmas."""


@dataclass(frozen=True, eq=False)
class Trial:
    """To alter the measurements before a run, `replace` the `samples`, the `poses` or the `rig`."""

    spec: RigSpec
    rig: Rig
    """The calibration that the user has."""
    samples: ImuSamples
    poses: Sequence[RelativePose]
    frame_stamps_ns: Array
    true_rig: Rig
    true_imu: SimulatedImu
    true_shared_errors: Array | None
    """The `s` of `RelativePose`; unknown for rendered images."""
    truth: Truth

    def run(self, settings: Settings = UNKNOWN_RIG, pipeline: Pipeline | None = None) -> list[Update]:
        """Feed a pipeline, by default a new one, in the order of the stamps."""
        pipeline = pipeline or Pipeline(self.rig, settings)
        streams: list[Iterable[object]] = [imu_messages(self.samples), self.poses]
        updates = []
        for message in heapq.merge(*streams, key=_arrival_ns):
            if isinstance(message, ImuSample):
                updates += pipeline.add_imu(*message)
            elif isinstance(message, RelativePose):
                updates += pipeline.add_pose(message)
        return updates

    def score(self, updates: Iterable[Update]) -> list[Scored]:
        """One for each update that has a state."""
        scored = []
        for state in (update.state for update in updates if update.state):
            errors = self.truth.errors(state.stamp_ns, state.gravity, state.velocity)
            seconds = float(self.seconds(state.stamp_ns)) - state.time_offset
            scored.append(Scored(state, seconds, *errors, self.is_wrong(state, *errors)))
        return scored

    def is_wrong(self, state: State, gravity_deg: float, velocity: float) -> bool:
        """Whether errors of these sizes make it a wrong accept. NaN does."""
        return not (
            gravity_deg <= max(MAX_GRAVITY_DEG, 3 * state.gravity_sigma_deg)
            and velocity <= max(max_velocity(self.truth), 3 * state.velocity_sigma)
        )

    def seconds(self, stamps_ns: Array | int) -> Array:
        """From the first image's stamp."""
        return (stamps_ns - self.frame_stamps_ns[0]) / NS_PER_S


def _arrival_ns(message: object) -> int:
    return message.interval.end_ns if isinstance(message, RelativePose) else message[0]  # type: ignore[index]


def simulate(spec: RigSpec) -> Trial:
    rng = spec.rng("rig")
    R_body_imu = Rotation.random(random_state=rng).as_matrix()
    looking_down = exp(np.radians([0.0, rng.uniform(-5.0, 20.0), 0.0]))
    lever_arm, imu_place = _LEVER_ARM_SIGMA.get(spec.motion, _HOUSING_SIGMA) * rng.standard_normal((2, 3))
    T_imu_cam = transform(
        R_body_imu.T @ looking_down @ R_BODY_CAMERA, R_body_imu.T @ (lever_arm * (1, 1, 0.5))
    )
    poses = body_poses(spec).moved_to(transform(R_body_imu, imu_place))
    trajectory = interpolate(poses)
    imu = simulate_imu(spec, trajectory)

    sigmas = SOURCE_SIGMAS[spec.source]
    ordinary, fault = spec.ordinary_errors * sigmas * rng.standard_normal(7), spec.calibration_fault
    scale = (1 + spec.baseline_error) * (1 + spec.ordinary_errors * BASELINE_SIGMA * rng.standard_normal())
    error, stereo = ordinary + fault, _stereo(spec)
    true_rig = Rig(stereo.scaled(scale), T_imu_cam, float(error[6]), imu_intrinsics=np.linalg.inv(imu.gain))
    given = transform(
        exp(-ordinary[3:6]) @ exp(-fault[3:6]) @ T_imu_cam[:3, :3], T_imu_cam[:3, 3] - error[:3]
    )
    rig = Rig(stereo, given, imu_noise=imu.stated_noise, calibration_covariance=np.diag(sigmas**2))

    frames = MARGIN_S + np.arange(0.0, spec.duration + 1e-6, 1 / spec.frame_rate) - true_rig.time_offset
    stamps_ns = trajectory.start_ns + np.rint(frames * NS_PER_S).astype(np.int64)
    states = replace(trajectory.sample(poses.stamps_ns), biases=np.tile(imu.bias, (len(poses.stamps_ns), 1)))
    down = np.array([0.0, 0.0, -GRAVITY])
    truth = Truth(trajectory, states, down, rendering_rig=true_rig, outdoors=spec.motion == "car")
    measured, shared = simulate_poses(spec, stereo, true_rig, trajectory, stamps_ns)
    return Trial(spec, rig, imu.samples, measured, stamps_ns, true_rig, imu, shared, truth)


def _stereo(spec: RigSpec) -> Stereo:
    width, height = spec.image_width, round(_ASPECT * spec.image_width)
    half_angle = np.radians(spec.field_of_view_deg / 2)
    focal = float(width / 2 / (np.tan(half_angle) if spec.lens == "radtan" else half_angle))
    camera = Camera(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2, spec.lens, (0.0,) * 4)
    return Stereo(camera, camera, transform(np.eye(3), np.array([-spec.baseline, 0.0, 0.0])))
