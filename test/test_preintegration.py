import numpy as np
import pytest
from synthetic import simulated

from maci2_ros import Pipeline
from maci2_ros.configuration.settings import Settings
from maci2_ros.geometry.relative_pose import Interval
from maci2_ros.geometry.rig import ImuNoise
from maci2_ros.geometry.rotations import log
from maci2_ros.inertial.conventions import Conventions
from maci2_ros.inertial.imu_model import RawImu
from maci2_ros.inertial.preintegration import Signal, integrate
from maci2_ros.inertial.preintegrator import Preintegrator
from maci2_ros.io.messages import imu_messages
from maci2_ros.simulation.rigs.trial import UNKNOWN_RIG

TIMES = np.arange(-0.002, 0.26, 0.005)
DURATION, DENSITIES = 0.25, np.repeat([1e-3, 1e-2], 3)
BIAS = np.array([0.02, -0.05, 0.08, 0.1, -0.2, 0.05])


def shaking(times):
    return np.sin(np.outer(times, [7, 9, 5, 11, 6, 8]) + np.arange(6)) * np.repeat([1.5, 3.0], 3) + (
        0,
        0,
        0,
        0,
        0,
        9.81,
    )


def deltas(values=None, bias=BIAS):
    values = shaking(TIMES) if values is None else values
    return integrate(
        Signal(TIMES, values, values, np.tile(DENSITIES**2, (len(TIMES), 1)), np.zeros(9)), DURATION, bias
    )


def difference(a, b):
    return np.concatenate([a.position - b.position, log(b.rotation.T @ a.rotation), a.velocity - b.velocity])


def test_agrees_with_gtsam():
    gtsam = pytest.importorskip("gtsam")
    parameters = gtsam.PreintegrationParams.MakeSharedU(9.81)
    parameters.setGyroscopeCovariance(DENSITIES[0] ** 2 * np.eye(3))
    parameters.setAccelerometerCovariance(DENSITIES[3] ** 2 * np.eye(3))
    parameters.setIntegrationCovariance(np.zeros((3, 3)))
    theirs = gtsam.PreintegratedImuMeasurements(parameters, gtsam.imuBias.ConstantBias(BIAS[3:], BIAS[:3]))
    step = 1e-4  # GTSAM holds each sample constant, so it needs short steps to follow the same signal.
    for time in np.arange(step / 2, DURATION, step):
        sample = np.array([np.interp(time, TIMES, channel) for channel in shaking(TIMES).T])
        theirs.integrateMeasurement(sample[3:], sample[:3], step)
    ours = deltas()
    np.testing.assert_allclose(ours.rotation, theirs.deltaRij().matrix(), atol=2e-5)
    np.testing.assert_allclose(ours.velocity, theirs.deltaVij(), atol=3e-4)
    np.testing.assert_allclose(ours.position, theirs.deltaPij(), atol=6e-5)
    np.testing.assert_allclose(
        ours.covariance.diagonal().reshape(3, 3).sum(axis=1),
        theirs.preintMeasCov().diagonal().reshape(3, 3).sum(axis=1)[[1, 0, 2]],
        rtol=0.02,
    )


def test_bias_jacobian_is_the_derivative():
    numeric = np.column_stack(
        [difference(deltas(bias=BIAS + step), deltas(bias=BIAS - step)) / 2e-6 for step in 1e-6 * np.eye(6)]
    )
    np.testing.assert_allclose(deltas().bias_jacobian, numeric, atol=1e-5)


def test_covariance_matches_monte_carlo():
    rng, clean = np.random.default_rng(0), deltas()
    noises = DENSITIES * np.sqrt(200) * rng.standard_normal((3000, len(TIMES), 6))
    errors = np.array([difference(deltas(shaking(TIMES) + noise), clean) for noise in noises])
    np.testing.assert_allclose(
        np.cov(np.linalg.solve(np.linalg.cholesky(clean.covariance), errors.T)), np.eye(9), atol=0.12
    )


def test_ends_are_interpolated_exactly():
    preintegrator = Preintegrator(RawImu(ImuNoise(), 9.81), 0.004, Conventions.of(Settings()))
    for stamp in range(0, 300_000_000, 10_000_000):
        preintegrator.add_sample(stamp, (0, 0, 0, stamp / 1e9, 0, 0))
    (result,) = preintegrator.add_interval(Interval(0, 13_000_000, 227_000_000))
    assert result.deltas.velocity[0] == pytest.approx((0.231**2 - 0.017**2) / 2, abs=1e-12)


def test_disordered_repeated_and_nan_samples_change_nothing():
    samples = [(k * 5_000_000, tuple(values)) for k, values in enumerate(shaking(TIMES))]
    disordered = [
        *samples[:10],
        samples[11],
        samples[10],
        samples[11],
        (57_000_000, (np.nan,) * 6),
        *samples[12:],
    ]
    results = []
    for stream in (samples, disordered):
        preintegrator = Preintegrator(RawImu(ImuNoise(), 9.81), 0.0, Conventions.of(Settings()))
        preintegrator.add_interval(Interval(0, 0, 200_000_000))
        results += [done.deltas for sample in stream for done in preintegrator.add_sample(*sample)]
    assert not difference(*results)[[0, 1, 2, 6, 7, 8]].any()


def test_a_gap_widens_the_covariance_to_cover_its_error():
    model, kept = RawImu(ImuNoise(), 9.81), (TIMES < 0.02) | (TIMES > 0.22)
    whole, gapped = (integrate(model(t, shaking(t)), DURATION, BIAS) for t in (TIMES, TIMES[kept]))
    assert (np.abs(difference(gapped, whole)) < 3 * np.sqrt(gapped.covariance.diagonal())).all()


def test_either_stream_may_come_first():
    trial = simulated()
    first, last = (Pipeline(trial.rig, UNKNOWN_RIG) for _ in range(2))
    assert not list(first.run(imu_messages(trial.samples)))
    early = [update for pose in trial.poses for update in first.add_pose(pose)]
    assert not any(last.add_pose(pose) for pose in trial.poses)
    late = list(last.run(imu_messages(trial.samples)))
    early, late, in_step = ([u.state.to_json() for u in run if u.state] for run in (early, late, trial.run()))
    assert len(early) > 20
    assert early == late == in_step
