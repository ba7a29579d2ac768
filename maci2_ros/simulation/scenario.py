"""Everything that decides a simulated recording, and the simulator that it gives."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.configuration.request import configure
from maci2_ros.geometry.rig import Rig
from maci2_ros.geometry.trajectory import Poses, smooth_poses
from maci2_ros.inertial.samples import ImuSamples
from maci2_ros.inertial.trajectory_fit import fit_trajectory
from maci2_ros.io.archives import zip_of
from maci2_ros.io.ground_truth import read_ground_truth, read_pose_list
from maci2_ros.io.layouts import open_folder
from maci2_ros.simulation.choices import MOTIONS, Faults
from maci2_ros.simulation.imu import simulate_imu
from maci2_ros.simulation.motions import make_motion, mounted
from maci2_ros.simulation.simulator import Simulator

_MADE_UP_DURATION = 10.0
_POSE_LIST_CUTOFF_HZ = 1.5
_MARGIN_S = 0.05  # The first and last exposures must lie inside the trajectory.


@dataclass(frozen=True)
class Scenario:
    trajectory: str = "flight"
    """A name from `MOTIONS`, an ASL recording with ground truth, or a list of poses."""
    place: str = "room"
    seed: int = 0
    start: float = 0.0
    duration: float = np.inf
    rate: float = 20.0
    calibration: str = ""
    """By default the recording's, or else EuRoC's."""
    baseline: float = 0.0
    """Metres; moves the right camera. Zero keeps the calibration's. One camera has none."""
    simulate_imu: bool = False
    """Even where the trajectory comes with a recorded one."""
    event: str = ""
    faults: Faults = field(default_factory=Faults)
    cameras: str = ""
    """As the setting."""


@dataclass(frozen=True, eq=False)
class Simulation:
    simulator: Simulator
    image_stamps_ns: Array
    imu: ImuSamples
    truth: Poses
    """At the IMU's stamps."""
    imu_is_real: bool


def prepare(scenario: Scenario) -> Simulation:
    rng, source = np.random.default_rng([scenario.seed, 1]), Path(scenario.trajectory)
    made_up = scenario.trajectory in MOTIONS
    if not (made_up or source.exists() or zip_of(source)):
        raise InputError(f"the trajectory {source} is neither a file nor one of: {', '.join(MOTIONS)}")
    folder = None if made_up else open_folder(source)
    rig = _rig(scenario, source if folder else "")
    recorded = None
    if made_up:
        length = scenario.duration if np.isfinite(scenario.duration) else _MADE_UP_DURATION
        trajectory = make_motion(scenario.trajectory, rig, scenario.start + length + 3 * _MARGIN_S, rng)
    elif folder is None:
        trajectory = smooth_poses(mounted(read_pose_list(source), rig), _POSE_LIST_CUTOFF_HZ)
    else:
        samples = folder.imu
        if (poses := read_ground_truth(source)) is None:
            raise InputError(f"{source} has no ground truth to render along")
        fit = fit_trajectory(poses, samples)
        trajectory = fit.trajectory
        recorded = samples, np.tile(np.concatenate([fit.gyro_bias, fit.accel_bias]), (len(samples), 1))
    imu, biases = simulate_imu(trajectory, rng) if recorded is None or scenario.simulate_imu else recorded

    first = scenario.start + _MARGIN_S
    last = min(first + scenario.duration + 1e-6, trajectory.duration - _MARGIN_S)
    if not first < last:
        raise InputError(
            f"start must be within the trajectory's {trajectory.duration:.1f} s, not {scenario.start}"
        )
    times = np.arange(first, last, 1 / scenario.rate) - rig.time_offset
    stamps_ns = trajectory.start_ns + np.rint(times * NS_PER_S).astype(np.int64)
    imu_times = trajectory.seconds(imu.stamps_ns)
    used = (imu_times >= scenario.start) & (imu_times <= last + _MARGIN_S)
    truth = replace(trajectory.sample(imu.stamps_ns[used]), biases=biases[used])
    simulator = Simulator(rig, trajectory, scenario.place, scenario.faults, scenario.seed, scenario.event)
    return Simulation(
        simulator, stamps_ns, imu[used], truth, recorded is not None and not scenario.simulate_imu
    )


def _rig(scenario: Scenario, recording: Path | str) -> Rig:
    rig = configure(recording=recording, calibration=scenario.calibration, cameras=scenario.cameras).rig
    if rig.stereo.mono:
        return rig
    factor = scenario.baseline / rig.stereo.baseline if scenario.baseline else 1.0
    return replace(rig, stereo=rig.stereo.scaled(factor))
