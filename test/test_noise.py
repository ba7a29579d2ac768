"""The noise is measured, and the published sigmas equal the errors."""

import numpy as np
import pytest
from synthetic import over_sigma, pattern, right_states, rms, simulated, smoothed, with_samples

from maci2_ros.estimator.smoother.solver import ACCEL, GYRO, VISION
from maci2_ros.simulation.rigs.spec import MOTIONS


def fitted_variances(trial):
    """The noise that the smoother ends up with: a sample's, for the IMU, and the poses' over the stated."""
    smoother = smoothed(trial)
    stated = np.mean([signal.noise.mean(axis=0) for signal in smoother._signals], axis=0)
    return smoother.noise.scales[: VISION + 1] * [*stated.reshape(2, 3).mean(axis=1) * trial.spec.imu_rate, 1]


@pytest.mark.parametrize(
    ("source", "field", "sigma"),
    [
        (VISION, "pose_noise", 0.7),
        (VISION, "pose_noise", 1.0),
        (VISION, "pose_noise", 3.0),
        (GYRO, "gyro_noise", 0.03),
        (GYRO, "gyro_noise", 0.1),
        (ACCEL, "accel_noise", 0.8),
        (ACCEL, "accel_noise", 2.5),
    ],
)
def test_the_fit_recovers_the_simulated_noise(source, field, sigma):
    motion = "flight" if source == VISION else "hover"  # Each shows only where it is the noisier sensor.
    trials = (simulated(seed, motion=motion, vibration=0.0, **{field: sigma}) for seed in range(3))
    found = np.sqrt(np.mean([fitted_variances(trial)[source] for trial in trials]))
    assert found == pytest.approx(sigma, rel=0.25)


def test_the_accelerometer_is_never_trusted_beyond_its_stated_noise():
    scales = smoothed(simulated(motion="rest", grade="tactical")).noise.scales
    assert scales[ACCEL] == 1.0


def test_a_rise_in_the_noise_is_followed():
    noise = np.random.default_rng(0).standard_normal
    trial = with_samples(
        simulated(motion="hover", duration=10.0),
        lambda values, seconds: (
            values + np.outer(seconds > 4, np.repeat([0.05, 1.5], 3)) * noise(values.shape)
        ),
    )
    updates = trial.run()
    right_states(trial, updates)
    assert pattern(updates).endswith("+" * 15)
    assert updates[-1].state.epoch == 1


@pytest.mark.parametrize(
    "fields",
    [
        *({"motion": motion} for motion in MOTIONS),
        {"motion": "hover", "pose_noise": 3.0},
        {"motion": "hover", "gyro_noise": 0.03, "accel_noise": 0.8},
        {"motion": "hover", "stated_noise": 50.0},
        {"motion": "hover", "stated_noise": 0.03},
    ],
    ids=lambda fields: " ".join(f"{key}={value}" for key, value in fields.items()),
)
def test_sigmas_equal_the_errors_of_many_runs(fields):
    last, gyro = [], []
    for seed in range(16):
        trial = simulated(seed, duration=1.6, grade=("phone", "consumer")[seed % 2], **fields)
        last.append(right_states(trial, trial.run())[-1])
        state = last[-1].state
        felt = trial.true_imu.gain[:3, 3:] @ state.gravity  # The gyro's response to gravity acts as a bias.
        error = np.linalg.norm(state.gyro_bias + felt - trial.true_imu.bias[:3])
        gyro.append(error / np.sqrt(state.covariance.diagonal()[9:12].sum()))
    ratios = np.array([*over_sigma(last), rms(gyro)])
    # At rest nothing shows the accelerometer's bias, and these IMUs are better than the prior for any IMU.
    least = (0.4 if fields["motion"] == "rest" else 0.5, 0.5, 0.5)
    assert ((ratios > least) & (ratios < 2)).all(), ratios
