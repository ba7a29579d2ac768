"""A trained IMU model. It belongs to one sensor."""

from pathlib import Path

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import Array, middle
from maci2_ros.configuration.settings import Settings
from maci2_ros.geometry.rig import ImuNoise
from maci2_ros.inertial import network
from maci2_ros.inertial.imu_model import RawImu, gap_noise, vibration
from maci2_ros.inertial.preintegration import Signal
from maci2_ros.models.weights import MODELS, Weights, load_weights

KIND = "IMU"
_RATE_TOLERANCE = 0.1
_SIGNAL_MARGIN = 6.0  # Times quieter, or louder, than anything in training.
_MIN_SAMPLES = 15  # To judge the rate and the signal by.


class LearnedImu:
    """Implements `ImuModel`."""

    def __init__(self, weights: Weights, gravity: float = Settings.gravity_magnitude) -> None:
        self._tensors = {name: tensor.astype(float) for name, tensor in weights.tensors.items()}
        self.intrinsics = np.eye(6) + self._tensors["affine.weight"].T
        about = weights.about
        self.sensor, self.rate = str(about["sensor"]), float(about["rate"])
        self._quietest, self._loudest = np.array(about["vibration_range"], float)
        self._gru_uncertainty = bool(about.get("gru_uncertainty"))
        self._raw, self._floor = (
            RawImu(ImuNoise(), gravity),
            np.repeat(np.array(about["raw_noise_floor"], float), 3),
        )

    @property
    def bias_sigma(self) -> Array:
        """(6,): the prior on the bias that remains after the correction."""
        return self._tensors["bias_sigma"]

    def __call__(self, times: Array, samples: Array) -> Signal:
        corrected, noise = network.forward(self._tensors, samples, np, self._gru_uncertainty)
        noise = np.maximum(noise + gap_noise(times), self._floor * self._raw(times, samples).noise)
        return Signal(times, samples, corrected, noise, np.exp(self._tensors["log_initial_variance"]))

    def objection(self, signal: Signal) -> str:
        """Why these samples cannot be of this model's sensor, or nothing."""
        if len(signal.times) < _MIN_SAMPLES:
            return ""
        rate = 1 / middle(np.diff(signal.times))
        if abs(rate / self.rate - 1) > _RATE_TOLERANCE:
            return f"it is for {self.rate:.0f} Hz, and the IMU runs at {rate:.0f} Hz"
        level = vibration_level(signal.raw)
        if (level < self._quietest / _SIGNAL_MARGIN).any() or (level > self._loudest * _SIGNAL_MARGIN).any():
            return "the IMU's noise is unlike any that it was trained on"
        return ""


def vibration_level(samples: Array) -> Array:
    """The RMS sample-to-sample noise of the gyro, and of the accelerometer."""
    return np.sqrt(vibration(samples).reshape(2, 3).mean(axis=1))


def shipped_path(name: str) -> Path:
    return MODELS / f"imu_{name}.safetensors"


def load_imu_model(name: str, gravity: float = Settings.gravity_magnitude) -> LearnedImu | None:
    """A shipped model's name, a file, or none."""
    if name == "none":
        return None
    path = (
        shipped_path(name) if name.isidentifier() and shipped_path(name).exists() else Path(name).expanduser()
    )
    try:
        return LearnedImu(load_weights(path, KIND, network.SHAPES), gravity)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: its description lacks or garbles {error}") from None
