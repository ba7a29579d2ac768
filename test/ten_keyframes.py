"""One problem, posed to our solver and to GTSAM: preintegrate, solve, and give the covariance."""

from dataclasses import replace

import gtsam
import numpy as np
from gtsam.symbol_shorthand import B, V, X
from synthetic import simulated

from maci2_ros.estimator.priors import WIDTHS, rig_prior
from maci2_ros.estimator.smoother.fixed_lag import Belief, Smoother
from maci2_ros.estimator.smoother.layout import TURN_ON, rotation
from maci2_ros.geometry.relative_pose import RelativePose
from maci2_ros.geometry.rotations import exp, invert, level
from maci2_ros.inertial.preintegration import Preintegration, Signal, integrate
from maci2_ros.simulation.rigs.trial import UNKNOWN_RIG

DENSITIES, RANDOM_WALK = np.repeat([2.5e-4, 5e-3], 3), np.repeat([1e-4, 3e-3], 3)
BIAS_SIGMAS = np.repeat([0.05, 0.1], 3)


class TenKeyframes:
    """The calibration and the noise are fixed, and there is one model, as GTSAM's stock factors need it."""

    def __init__(self, motion="flight"):
        trial = simulated(
            motion=motion,
            duration=2.25,
            frame_rate=4.0,
            vibration=0.0,
            ordinary_errors=0.0,
            gyro_bias=(0.01, -0.02, 0.03),
            accel_bias=(0.1, -0.05, 0.08),
        )
        self.poses = [RelativePose(p.interval, p.T_start_end, p.match_covariance) for p in trial.poses]
        self.signals, self.steps, stamps = [], [], trial.samples.stamps_ns
        for pose in self.poses:
            first, last = np.searchsorted(stamps, [pose.interval.start_ns, pose.interval.end_ns])
            times = (stamps[first - 1 : last + 1] - pose.interval.start_ns) / 1e9
            values = trial.samples.values[first - 1 : last + 1]
            self.signals.append(
                Signal(times, values, values, np.tile(DENSITIES**2, (len(times), 1)), np.zeros(9))
            )
            edges = np.clip(times, 0.0, 0.25)
            middles = np.column_stack(
                [np.interp((edges[1:] + edges[:-1]) / 2, times, channel) for channel in values.T]
            )
            self.steps.append(  # GTSAM takes a step's force in the frame of its start.
                [
                    (exp(row[:3] * dt / 2) @ row[3:], row[:3].copy(), dt)
                    for row, dt in zip(middles, np.diff(edges), strict=True)
                ]
            )
        self.force = self.signals[0].raw[:, 3:].mean(axis=0)
        prior = rig_prior(trial.rig, UNKNOWN_RIG)
        self.prior = replace(
            prior,
            covariances=np.tile(np.diag([*[1e-14] * TURN_ON, *BIAS_SIGMAS**2]), (WIDTHS, 1, 1)),
            probabilities=np.ones_like(prior.probabilities) * (np.arange(WIDTHS) == 0),
            random_walk=RANDOM_WALK,
        )
        T = gtsam.Pose3(trial.rig.T_imu_cam)
        self.motions = [
            gtsam.Pose3(T.matrix() @ pose.T_start_end @ invert(T.matrix())) for pose in self.poses
        ]
        self.motion_noises = [
            gtsam.noiseModel.Gaussian.Covariance(
                T.AdjointMap() @ np.roll(pose.match_covariance, (3, 3), axis=(0, 1)) @ T.AdjointMap().T
            )
            for pose in self.poses
        ]

    def solve_with_maci2(self):
        """Each quantity at the last keyframe, with its sigmas."""
        imus = [
            Preintegration(pose.interval, signal, integrate(signal, 0.25, np.zeros(6)))
            for pose, signal in zip(self.poses, self.signals, strict=True)
        ]
        belief = Belief.cold(self.prior).levelled(imus[0].deltas)
        smoother = Smoother(self.poses[0].interval.start_ns, belief, 9.81)
        smoother.fill(list(zip(self.poses, imus, strict=True)))
        last, sigmas = smoother.keyframes[-1], np.sqrt(smoother.solution.covariance.diagonal())
        return {
            "up": (rotation(last)[2], sigmas[3:5]),
            "velocity": (last[6:9], sigmas[6:9]),
            "gyro bias": (last[9:12], sigmas[9:12]),
            "accel bias": (last[12:15], sigmas[12:15]),
        }

    def solve_with_gtsam(self):
        noise, zero = gtsam.noiseModel, gtsam.imuBias.ConstantBias()
        parameters = gtsam.PreintegrationParams.MakeSharedU(9.81)
        parameters.setGyroscopeCovariance(DENSITIES[0] ** 2 * np.eye(3))
        parameters.setAccelerometerCovariance(DENSITIES[3] ** 2 * np.eye(3))
        parameters.setIntegrationCovariance(np.zeros((3, 3)))
        graph, values, R = gtsam.NonlinearFactorGraph(), gtsam.Values(), level(self.force)
        pose, gauge = gtsam.Pose3(gtsam.Rot3(R), np.zeros(3)), np.diag([1 / 3, 1 / 3, 1e4, 1e4, 1e4, 1e4])
        gauge[:3, :3] = gauge[:3, :3] @ R
        graph.addPriorPose3(X(0), pose, noise.Gaussian.Information(gauge.T @ gauge))
        graph.addPriorConstantBias(B(0), zero, noise.Diagonal.Sigmas(np.roll(BIAS_SIGMAS, 3)))
        walk = noise.Diagonal.Sigmas(np.roll(RANDOM_WALK, 3) * 0.5)
        for k in range(len(self.steps) + 1):
            values.insert(X(k), pose)
            values.insert(V(k), np.zeros(3))
            values.insert(B(k), zero)
            if k == len(self.steps):
                break
            preintegrated = gtsam.PreintegratedImuMeasurements(parameters, zero)
            for step in self.steps[k]:
                preintegrated.integrateMeasurement(*step)
            graph.add(gtsam.ImuFactor(X(k), V(k), X(k + 1), V(k + 1), B(k), preintegrated))
            graph.add(gtsam.BetweenFactorConstantBias(B(k), B(k + 1), zero, walk))
            graph.add(gtsam.BetweenFactorPose3(X(k), X(k + 1), self.motions[k], self.motion_noises[k]))
            pose = pose.compose(self.motions[k])
        result = gtsam.GaussNewtonOptimizer(graph, values).optimize()
        joint = gtsam.Marginals(graph, result).jointMarginalCovariance(gtsam.KeyVector([X(k), V(k), B(k)]))
        R, bias = result.atPose3(X(k)).rotation().matrix(), result.atConstantBias(B(k))
        velocity = R.T @ result.atVector(V(k))
        to_body = np.hstack([gtsam.Rot3.Hat(velocity), np.zeros((3, 3)), R.T])
        covariance = np.block([[joint.at(a, b) for b in (X(k), V(k))] for a in (X(k), V(k))])
        bias_sigmas = np.sqrt(joint.at(B(k), B(k)).diagonal())
        return {
            "up": (R[2], np.sqrt((R @ covariance[:3, :3] @ R.T).diagonal()[:2])),
            "velocity": (velocity, np.sqrt((to_body @ covariance @ to_body.T).diagonal())),
            "gyro bias": (bias.gyroscope(), bias_sigmas[3:]),
            "accel bias": (bias.accelerometer(), bias_sigmas[:3]),
        }
