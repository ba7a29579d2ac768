"""Decides whether the data could have told that a state is wrong. It shares no code with the estimator.

A wrong accept is excused only if the rig has a *look-alike*: a rig inside the priors, on a motion of
its own, which gives the same measurements up to the state's stamp, and on which the state is not wrong.

The look-alike is a nonlinear batch fit to the noise-free measurements that the rig's fault alone would
give. It is free in the first velocity and gravity. It has Gaussian priors on the mounting and the lag
(the given calibration's), the biases (the settings'), the gains and misalignment (a phone's) and
the shared lens errors, and it knows the true noise of the poses and of the IMU. The chi² that remains,
priors included, is how plainly the fault shows. From 25, which is five sigmas, it could have been told.

Every doubt goes against the estimator. A rig inside the priors is its own look-alike, so it is never
excused, and neither is extreme noise, which shows in the samples. A fit that stops short leaves too
high a chi², never too low.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.spatial.transform import Rotation

from maci2_ros.geometry.relative_pose import SHARED_ERRORS
from maci2_ros.geometry.rotations import angle_between
from maci2_ros.geometry.trajectory import GRAVITY
from maci2_ros.simulation.rigs.imu import DATASHEETS
from maci2_ros.simulation.rigs.trial import UNKNOWN_RIG

PLAIN_CHI2 = 25.0
SUBSTEPS, ITERATIONS, STEP = 4, 12, 1e-5
# The unknowns, each in its prior's sigmas. The IMU's noise follows, six to an interval.
VELOCITY, GRAVITY_DIRECTION, CALIBRATION, BIAS, GAIN, SHARED, NOISE = (
    slice(*ends) for ends in pairwise([*np.cumsum([0, 3, 3, 7, 6, 18, SHARED_ERRORS]), None])
)


@dataclass(frozen=True)
class LookAlike:
    chi2: float
    gravity_errors: np.ndarray
    """(N, 3): at each keyframe, its gravity less the true one."""
    velocity_errors: np.ndarray


def could_have_told(trial, wrong, view=None, settings=UNKNOWN_RIG):
    """Whether any of these wrong accepts, which are `Scored`, has no excuse.

    `view` has a 4x4 for each pose: what a view that moves adds to it, on the left.
    """
    if trial.spec.fault in ("", "noise"):
        return True
    ends = trial.seconds(np.array([pose.interval.end_ns for pose in trial.poses]))
    found = None
    for scored in reversed(wrong):  # A look-alike for a later state often serves the earlier ones too.
        keyframe = 1 + int(np.argmin(np.abs(ends - scored.seconds)))
        if not (found and excuses(found, keyframe, trial, scored.state)):
            found = look_alike(trial, keyframe, view, settings)
            if not excuses(found, keyframe, trial, scored.state):
                return True
    return False


def excuses(found, keyframe, trial, state):
    gravity = trial.truth.gravity(state.stamp_ns) + found.gravity_errors[keyframe]
    velocity = trial.truth.velocity(state.stamp_ns) + found.velocity_errors[keyframe]
    errors = np.degrees(angle_between(state.gravity, gravity)), np.linalg.norm(state.velocity - velocity)
    return found.chi2 < PLAIN_CHI2 and not trial.is_wrong(state, *errors)


def look_alike(trial, intervals, view=None, settings=UNKNOWN_RIG):
    """The best one for the first `intervals` poses, by Gauss-Newton with a line search."""
    model = Model(trial, trial.poses[:intervals], np.eye(4) if view is None else view[:intervals], settings)
    x, shares = model.first_guess, 0.5 ** np.arange(6)
    for _ in range(ITERATIONS):
        residuals = model.residuals(np.vstack([x, x + STEP * np.eye(len(x))]))
        jacobian = (residuals[1:] - residuals[0]).T / STEP
        candidates = x - np.outer(np.append(shares, 0.0), np.linalg.lstsq(jacobian, residuals[0])[0])
        costs = np.square(model.residuals(candidates)).sum(axis=1)
        x = candidates[np.argmin(costs)]
        if costs.min() > 0.99 * costs[-1] - 0.01:
            break
    *_, gravities, velocities = model.predict(x[None])
    return LookAlike(float(costs.min()), gravities[0] - model.gravities, velocities[0] - model.velocities)


class Model:
    """Predicts the camera's motion by dead reckoning. The truth is reckoned the same way, so that the
    errors of the coarse integration cancel. Arrays have a first axis for many sets of unknowns at once."""

    def __init__(self, trial, poses, view, settings):
        spec, trajectory = trial.spec, trial.truth.trajectory
        stamps = np.array([poses[0].interval.start_ns] + [pose.interval.end_ns for pose in poses])
        times = trajectory.seconds(stamps) + trial.true_rig.time_offset
        self.spans = np.diff(times)
        middles = times[:-1, None] + np.outer(self.spans, np.arange(0.5, SUBSTEPS) / SUBSTEPS)
        dense = np.arange(0.0, trajectory.duration, 0.01)
        rates = make_interp_spline(dense, trajectory.imu(dense))
        self.read = lambda lag: (
            rates(middles - spec.lag + lag[:, None, None]) @ spec.gain_fault.T + spec.bias_fault
        )

        to_imu, T_imu_cam = trajectory.rotation(times[0]).inv(), trial.true_rig.T_imu_cam
        start = to_imu.apply([trajectory.velocity(times[0]), trial.truth.world_gravity])
        turns, shifts, gravities, velocities = reckon(rates(middles)[None], self.spans, *start[:, None])
        self.gravities, self.velocities = gravities[0], velocities[0]
        turns, shifts = of_camera(turns, shifts, T_imu_cam[None, :3, :3], T_imu_cam[None, :3, 3])
        self.turns, shifts = view[..., :3, :3] @ turns, apply(view[..., :3, :3], shifts) + view[..., :3, 3]
        self.shifts = shifts / (1 + spec.baseline_error)
        self.mounting = matrices(-spec.calibration_fault[3:6]) @ T_imu_cam[:3, :3]
        self.lever_arm = T_imu_cam[:3, 3] - spec.lever_arm_error

        self.bias_sigmas = settings.bias_sigmas
        self.calibration_sigmas = np.sqrt(trial.rig.calibration_covariance.diagonal())
        self.noise_sigmas = noise_density(trial) / np.sqrt(self.spans)[:, None]
        self.shared_jacobians = np.array([pose.shared_jacobian for pose in poses])
        self.whiteners = np.array([whitener(pose, spec.pose_noise) for pose in poses])
        information = np.eye(SHARED_ERRORS) + sum(pose.shared_information for pose in poses)
        self.shared_whitener = np.linalg.cholesky(information).T

        self.first_guess = np.zeros(NOISE.start + 6 * len(poses))
        self.first_guess[VELOCITY] = self.mounting @ self.shifts[0, 0] / self.spans[0]
        felt = self.read(np.zeros(1))[0, 0, :, 3:].mean(axis=0)
        self.first_guess[GRAVITY_DIRECTION] = -felt / np.linalg.norm(felt)

    def predict(self, x):
        phone, calibration = DATASHEETS["phone"], x[:, CALIBRATION] * self.calibration_sigmas
        rates = self.read(calibration[:, 6]) - (x[:, BIAS] * self.bias_sigmas)[:, None, None]
        rates += (x[:, NOISE].reshape(len(x), -1, 6) * self.noise_sigmas)[:, :, None]
        gains = np.eye(3) + x[:, GAIN].reshape(-1, 2, 3, 3) * np.where(
            np.eye(3), phone.gain, phone.misalignment
        )
        rates = np.concatenate(
            [rates[..., :3] @ gains[:, None, 0], rates[..., 3:] @ gains[:, None, 1]], axis=-1
        )
        down = x[:, GRAVITY_DIRECTION] / np.linalg.norm(x[:, GRAVITY_DIRECTION], axis=1, keepdims=True)
        turns, shifts, *states = reckon(rates, self.spans, x[:, VELOCITY], GRAVITY * down)
        mounting = matrices(calibration[:, 3:6]) @ self.mounting
        return *of_camera(turns, shifts, mounting, self.lever_arm + calibration[:, :3]), *states

    def residuals(self, x):
        turns, shifts, *_ = self.predict(x)
        rotations = Rotation.from_matrix((self.turns.mT @ turns).reshape(-1, 3, 3)).as_rotvec()
        errors = np.concatenate(
            [apply(self.turns.mT, shifts - self.shifts), rotations.reshape(shifts.shape)], -1
        )
        errors -= apply(self.shared_jacobians, x[:, None, SHARED])
        return np.hstack(
            [
                apply(self.whiteners, errors).reshape(len(x), -1),
                np.linalg.norm(x[:, GRAVITY_DIRECTION], axis=1, keepdims=True) - 1,
                x[:, CALIBRATION.start : SHARED.start],
                x[:, SHARED] @ self.shared_whitener.T,
                x[:, NOISE],
            ]
        )


def reckon(rates, spans, velocity, gravity):
    """From (sets, intervals, substeps, 6) rates: each interval's turn and shift, and each keyframe's
    gravity and velocity. All are in the IMU frame."""
    steps = (spans / SUBSTEPS)[:, None]
    halves = matrices(rates[..., :3] * steps[:, None] / 2)
    turns, gained, moved = np.eye(3), 0.0, 0.0
    for k in range(SUBSTEPS):
        turns = turns @ halves[:, :, k]
        gain = apply(turns, rates[:, :, k, 3:]) * steps
        turns, gained, moved = turns @ halves[:, :, k], gained + gain, moved + (gained + gain / 2) * steps
    gravities, velocities = [gravity], [velocity]
    for k, span in enumerate(spans):
        moved[:, k] += velocities[k] * span + gravities[k] * span**2 / 2
        velocities.append(apply(turns[:, k].mT, velocities[k] + gravities[k] * span + gained[:, k]))
        gravities.append(apply(turns[:, k].mT, gravities[k]))
    return turns, moved, np.stack(gravities, 1), np.stack(velocities, 1)


def of_camera(turns, shifts, R_imu_cam, lever_arm):
    R, arm = R_imu_cam[:, None], lever_arm[:, None]
    return R.mT @ turns @ R, apply(R.mT, shifts + apply(turns, arm) - arm)


def noise_density(trial):
    """(6,): that of the white noise whose means over 0.2 s are as large as the true noise's."""
    noise, size = trial.true_imu.noise, round(0.2 * trial.spec.imu_rate)
    means = noise[: len(noise) // size * size].reshape(-1, size, 6).mean(axis=1)
    return np.sqrt(0.2 * np.square(means).mean(axis=0))


def whitener(pose, noise_over_stated):
    if not pose.valid:
        return np.zeros((6, 6))
    return np.linalg.inv(noise_over_stated * np.linalg.cholesky(pose.match_covariance))


def matrices(vectors):
    return Rotation.from_rotvec(vectors.reshape(-1, 3)).as_matrix().reshape(*vectors.shape, 3)


def apply(matrices, vectors):
    return np.einsum("...ij,...j->...i", matrices, vectors)
