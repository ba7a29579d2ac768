"""A simulated IMU, no better than EuRoC's."""

import numpy as np
from scipy.signal import lfilter

from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.geometry.trajectory import Trajectory
from maci2_ros.inertial.samples import ImuSamples

# Gyro, then accelerometer.
_BIAS_LENGTH = np.array([[0.08], [0.15]])
_RANDOM_WALK = np.repeat([4e-5, 3e-3], 3)
_DRIFT_MEMORY_S = 200.0  # A real bias wanders, but not without bound.
_NOISE_DENSITY = np.repeat([2e-4, 2.5e-3], 3)
_VIBRATION = np.repeat([0.02, 0.5], 3)  # RMS, from 30 to 90 Hz.
_GAIN_ERROR = 1e-3
_TONES = 8


def simulate_imu(
    trajectory: Trajectory, rng: np.random.Generator, rate: float = 200.0, vibration: float = 1.0
) -> tuple[ImuSamples, Array]:
    """The samples and their (N, 6) true biases."""
    offsets_ns = np.rint(np.arange(0.0, trajectory.duration, 1 / rate) * NS_PER_S).astype(np.int64)
    times = offsets_ns / NS_PER_S
    directions = rng.standard_normal((2, 3))
    constant = (_BIAS_LENGTH * directions / np.linalg.norm(directions, axis=1, keepdims=True)).ravel()
    kept = np.exp(-1 / rate / _DRIFT_MEMORY_S)
    drift = lfilter([1.0], [1.0, -kept], rng.standard_normal((len(times), 6)), axis=0)
    biases = constant + drift * _RANDOM_WALK / np.sqrt(rate)
    gain = np.eye(6) + _GAIN_ERROR * rng.standard_normal((6, 6)) * np.kron(np.eye(2), np.ones((3, 3)))
    values = (
        trajectory.imu(times) @ gain.T
        + biases
        + rng.standard_normal((len(times), 6)) * _NOISE_DENSITY * np.sqrt(rate)
    )
    for hertz in rng.uniform(30.0, 90.0, _TONES) * min(rate / 200.0, 1.0):
        phases = 2 * np.pi * (hertz * times[:, None] + rng.random(6))
        values += vibration * _VIBRATION * np.sqrt(2 / _TONES) * np.sin(phases)
    return ImuSamples(trajectory.start_ns + offsets_ns, values), biases
