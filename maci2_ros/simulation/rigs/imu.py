"""IMUs from a phone's to a tactical one, and the vibration of what carries them."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.geometry.rig import ImuNoise
from maci2_ros.geometry.trajectory import Trajectory
from maci2_ros.inertial.samples import ImuSamples
from maci2_ros.simulation.rigs.motion import MARGIN_S
from maci2_ros.simulation.rigs.spec import RigSpec, log_uniform


@dataclass(frozen=True)
class Datasheet:
    """Pairs are of the gyro and the accelerometer, in SI units. Errors are one sigma an axis."""

    noise_density: tuple[float, float]
    random_walk: tuple[float, float]
    turn_on_bias: tuple[float, float]
    resolution: tuple[float, float]
    gain: float
    misalignment: float
    g_sensitivity: float


DATASHEETS = {
    "phone": Datasheet((2.5e-4, 2.5e-3), (1e-4, 2e-3), (0.02, 0.3), (1.1e-3, 4.8e-3), 0.015, 0.01, 1.8e-4),
    "consumer": Datasheet(
        (1.7e-4, 1.6e-3), (3e-5, 8e-4), (0.008, 0.15), (1.1e-3, 2.4e-3), 0.006, 0.005, 1e-4
    ),
    "industrial": Datasheet((1e-4, 8e-4), (1e-5, 2e-4), (0.003, 0.03), (2e-4, 1e-3), 0.002, 0.001, 2e-5),
    "tactical": Datasheet((3e-5, 4e-4), (5e-7, 3e-5), (6e-5, 0.008), (1e-6, 2e-5), 4e-4, 4e-4, 1e-6),
}

# The RMS an axis of the gyro and of the accelerometer, and the band of the lowest tone in Hz.
_VIBRATION = {
    "rest": ((1e-4, 0.005), (20.0, 100.0)),
    "hover": ((0.03, 1.0), (60.0, 200.0)),
    "flight": ((0.04, 1.3), (60.0, 200.0)),
    "wheeled": ((0.01, 0.4), (15.0, 80.0)),
    "car": ((0.005, 0.3), (20.0, 70.0)),
    "walking": ((0.005, 0.15), (10.0, 25.0)),
}
_HARMONICS = np.array([1.0, 1.07, 2.0, 3.0])  # Two motors that beat, and overtones.
_TONE_SHARES, _BROADBAND_SHARE = np.array([0.6, 0.5, 0.4, 0.3]), 0.37  # Their squares sum to one.
_SPEED_WANDER = 0.02  # Of a motor, about every three seconds.
_CUTOFF_OVER_RATE = 0.35
_IDLING = 0.1


@dataclass(frozen=True, eq=False)
class SimulatedImu:
    """`samples.values = gain @ true rates + bias + noise`."""

    samples: ImuSamples
    gain: Array
    """6x6."""
    bias: Array
    """(6,), at turn-on."""
    noise: Array
    """(N, 6): white noise, drift, vibration and quantization."""
    stated_noise: ImuNoise


def simulate_imu(spec: RigSpec, trajectory: Trajectory) -> SimulatedImu:
    sheet, rng, rate = DATASHEETS[spec.grade], spec.rng("imu"), spec.imu_rate
    sigmas = np.where(np.eye(3), sheet.gain, sheet.misalignment)
    error = block_diag(*(sigmas * rng.standard_normal((2, 3, 3))))
    error[3:, 3:] = np.tril(error[3:, 3:])  # The accelerometer's axes define the frame.
    error[:3, 3:] = sheet.g_sensitivity * rng.standard_normal((3, 3))
    gain = spec.gain_fault @ (np.eye(6) + spec.ordinary_errors * error)
    bias = spec.bias_fault + spec.ordinary_errors * np.repeat(sheet.turn_on_bias, 3) * rng.standard_normal(6)
    unit = log_uniform(rng, 0.6, 1.7)  # Models within a grade differ.
    density, walk = unit * np.array(sheet.noise_density), unit * np.array(sheet.random_walk)

    offsets_ns = np.rint(np.arange(rng.random() / rate, trajectory.duration, 1 / rate) * NS_PER_S)
    times = offsets_ns / NS_PER_S
    white = np.hypot(density * np.sqrt(rate), (spec.gyro_noise, spec.accel_noise))
    clean = trajectory.imu(times) @ gain.T + bias
    values = clean + np.repeat(white, 3) * rng.standard_normal(clean.shape) + _vibration(spec, times)
    values += np.repeat(walk, 3) / np.sqrt(rate) * rng.standard_normal(clean.shape).cumsum(axis=0)
    resolution = np.repeat(sheet.resolution, 3)
    values = np.rint(values / resolution) * resolution

    figures = np.append(density, walk)
    stated = ImuNoise() if spec.stated_noise is None else ImuNoise(*(spec.stated_noise * figures).tolist())
    samples = ImuSamples(trajectory.start_ns + offsets_ns.astype(np.int64), values)
    return SimulatedImu(samples, gain, bias, values - clean, stated)


def _vibration(spec: RigSpec, times: Array) -> Array:
    """(N, 6). It moves the rig by micrometres, so the trajectory leaves it out."""
    (sizes, band), rng = _VIBRATION[spec.motion], spec.rng("vibration")
    hertz, wander = rng.uniform(*band) * _HARMONICS, rng.uniform(1.0, 3.0)
    # A second-order low-pass. What it lets through above half the rate is aliased all the same.
    passed = 1.0 if spec.aliased else 1 / np.hypot(1, (hertz / (_CUTOFF_OVER_RATE * spec.imu_rate)) ** 2)
    phases = 2 * np.pi * np.outer(times + _SPEED_WANDER * np.sin(wander * times) / wander, hertz)
    amplitudes = rng.standard_normal((2, len(hertz), 6)) * (_TONE_SHARES * passed)[:, None]
    tones = np.sin(phases) @ amplitudes[0] + np.cos(phases) @ amplitudes[1]
    white = rng.standard_normal((len(times) + 1, 6))
    # True vibration has no power at low frequencies. Only aliasing puts it there.
    broadband = white[1:] if spec.aliased else np.mean(passed) * np.diff(white, axis=0) / np.sqrt(2)
    running = np.clip(times - MARGIN_S - spec.rest, _IDLING, 1.0)[:, None] if spec.rest else 1.0
    return spec.vibration * running * np.repeat(sizes, 3) * (tones + _BROADBAND_SHARE * broadband)
