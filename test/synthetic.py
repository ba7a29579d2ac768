"""Simulated rigs, ways to spoil their measurements, and what every run of one must satisfy."""

from dataclasses import replace

import numpy as np

from maci2_ros.estimator.calibration.progress import difference
from maci2_ros.estimator.priors import rig_prior
from maci2_ros.estimator.smoother.fixed_lag import Belief, Smoother
from maci2_ros.estimator.state import CALIBRATION
from maci2_ros.geometry.relative_pose import RelativePose
from maci2_ros.geometry.trajectory import GRAVITY
from maci2_ros.inertial.samples import ImuSamples
from maci2_ros.io.messages import imu_messages
from maci2_ros.pipeline.imu import make_preintegrator
from maci2_ros.simulation.rigs.spec import RigSpec
from maci2_ros.simulation.rigs.trial import UNKNOWN_RIG, simulate

CALIBRATING = replace(UNKNOWN_RIG, calibrate=True)
WAVED = {"motion": "walking", "agility": 5.0, "speed": 0.0}
"""Turned by hand about all three axes."""


def simulated(seed=0, **fields):
    return simulate(RigSpec(seed, **fields))


def pattern(updates):
    return "".join("+" if update.state else "." for update in updates)


def rms(values, axis=None):
    return np.sqrt(np.mean(np.square(values), axis=axis))


def notices(updates):
    return [update.notice for update in updates if update.notice]


def between(trial, updates, start, end=np.inf):
    """The updates after `start` seconds and up to `end`. There must be some."""
    chosen = [update for update in updates if start < trial.seconds(update.stamp_ns) - 1e-3 <= end]
    assert chosen
    return chosen


def right_states(trial, updates):
    """The scored states. None may be both outside the success thresholds and beyond 3 sigmas."""
    scored = trial.score(updates)
    wrong = [
        f"{s.seconds:.1f} s: {s.gravity_deg:.2f} of {s.state.gravity_sigma_deg:.2f} deg, "
        f"{s.velocity:.3f} of {s.state.velocity_sigma:.3f} m/s"
        for s in scored
        if s.wrong
    ]
    assert not wrong, wrong
    return scored


def over_sigma(scored):
    """The RMS of error over sigma, for gravity and for velocity."""
    return rms(
        [(s.gravity_deg / s.state.gravity_sigma_deg, s.velocity / s.state.velocity_sigma) for s in scored], 0
    )


def calibration_errors(state, rig):
    """Degrees, millimetres and milliseconds."""
    offsets = difference(state.T_imu_cam, state.time_offset, rig)
    return np.degrees(np.linalg.norm(offsets[3:6])), 1e3 * np.linalg.norm(offsets[:3]), 1e3 * abs(offsets[6])


def calibration_sigmas(state):
    return np.sqrt(state.covariance.diagonal()[CALIBRATION])


def with_samples(trial, change):
    """`change` takes the (N, 6) values and their seconds from the first image, and gives new values."""
    stamps_ns = trial.samples.stamps_ns
    values = change(trial.samples.values.copy(), trial.seconds(stamps_ns))
    return replace(trial, samples=ImuSamples(stamps_ns, values))


def with_poses(trial, start, end, change):
    """Changes the poses that end after `start` seconds and up to `end`. None removes one."""
    poses = [
        change(pose) if start < trial.seconds(pose.interval.end_ns) - 1e-3 <= end else pose
        for pose in trial.poses
    ]
    return replace(trial, poses=[pose for pose in poses if pose])


def lost(pose):
    return RelativePose(pose.interval, lost="it is dark")


def moved(pose, metres):
    """With a vector in the start frame added to its translation."""
    T = pose.T_start_end.copy()
    T[:3, 3] += metres
    return replace(pose, T_start_end=T)


def with_moving_view(trial, travel):
    """All that is in view moves. `travel` takes seconds, and gives its metres along the world's y."""

    def change(pose):
        start, end = trial.seconds(np.array([pose.interval.start_ns, pose.interval.end_ns]))
        trajectory = trial.truth.trajectory
        camera = trajectory.pose(trajectory.seconds(pose.interval.start_ns)) @ trial.true_rig.T_imu_cam
        return moved(pose, camera[1, :3] * (travel(start) - travel(end)))

    return with_poses(trial, 0.0, np.inf, change)


def pairs(trial):
    """Each pose with its preintegration."""
    preintegrator = make_preintegrator(trial.rig, UNKNOWN_RIG)
    for stamp_ns, gyro, accel in imu_messages(trial.samples):
        preintegrator.add_sample(stamp_ns, (*gyro, *accel))
    return [(pose, *preintegrator.add_interval(pose.interval)) for pose in trial.poses]


def smoothed(trial):
    """The smoother alone, after all of the trial's intervals."""
    measured = pairs(trial)
    belief = Belief.cold(rig_prior(trial.rig, UNKNOWN_RIG)).levelled(measured[0][1].deltas)
    smoother = Smoother(trial.poses[0].interval.start_ns, belief, GRAVITY)
    for pair in measured:
        smoother.extend(pair)
        smoother.adapt()
    return smoother
