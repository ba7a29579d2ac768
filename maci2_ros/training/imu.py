"""Trains the IMU model: likelihood training, then fine-tuning of the uncertainty on held-out data."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import Array
from maci2_ros.geometry.rig import ImuNoise
from maci2_ros.inertial import network
from maci2_ros.inertial.learned_imu import vibration_level
from maci2_ros.models.weights import Weights
from maci2_ros.training.differentiable import Windows, chi2_and_log_determinant, preintegrate
from maci2_ros.training.imu_data import Track, fit_affine

LENGTHS_S = 0.05, 0.25, 1.0
_HORIZON_S = 2.0  # Of dead reckoning. The corrections are trained on it as well.
_BLOCK_S = 0.25  # The most that the network sees at once, in use.
_SAMPLES_PER_TRACK = 2400  # In one step.
_MIN_USABLE_S, _BIAS_SPAN_S = 3.0, 5.0
_CHECKPOINT_STEPS = 100
_CORRECTION_SCALE = np.repeat([2e-3, 0.02], 3)
_TURN_ON_SIGMA = np.array([2e-3, 0.04])  # How a bias differs between runs, until the recordings show it.
_UNCERTAINTY = "uncertainty1", "uncertainty2", "log_initial_variance"
_NOTHING = -40.0  # A log variance.


@dataclass(frozen=True, eq=False)
class Training:
    tracks: Sequence[Track]
    held_out: Sequence[Track]
    sensor: str
    steps: int
    device: str
    checkpoints: Path
    """A folder. Training goes on from what it finds there."""

    def __post_init__(self) -> None:
        for track in (*self.tracks, *self.held_out):
            if abs(track.rate / self.tracks[0].rate - 1) > 0.05:
                raise InputError(
                    f"{track.name} is at {track.rate:.0f} Hz and {self.tracks[0].name} at "
                    f"{self.tracks[0].rate:.0f}: a model has one rate"
                )
            starts = len(track.starts(round(max(LENGTHS_S) * track.rate))) / track.measured.mean()
            if starts < (_MIN_USABLE_S - max(LENGTHS_S)) * track.rate:
                raise InputError(
                    f"{track.name} is too short to train on and to hold out "
                    "from, once jumps and gaps are masked"
                )

    def run(self, ablations: bool = False) -> dict[str, Weights]:
        """The full model, the mean-bias baseline and, if asked, the paper's ablations."""
        initial = self._initial(*fit_affine(self.tracks))
        trained = self._optimize("training", initial, self.tracks, self.steps)
        tuned = self._optimize("fine-tuning", trained, self.held_out, self.steps // 3, only=_UNCERTAINTY)
        mean = _constant_noise(self._initial(*fit_affine(self.tracks, 1e-9)), ImuNoise(1e-9, 1e-9))
        models = {
            "full": self._weights(tuned),
            "mean-bias": self._weights(mean, raw_noise_floor=[True, True]),
        }
        if ablations:
            no_sigma0 = initial | {"log_initial_variance": np.full(9, _NOTHING)}
            models |= {
                "no-fine-tuning": self._weights(trained),
                "airimu-style": self._weights(
                    self._optimize("airimu-style", no_sigma0, self.tracks, self.steps, gru=True),
                    gru_uncertainty=True,
                ),
                "datasheet-noise": self._weights(
                    _constant_noise(tuned, ImuNoise(1.7e-4, 2e-3)), raw_noise_floor=[False, False]
                ),
            }
        return models

    def _initial(self, gain: Array, biases: Array) -> dict[str, Array]:
        """The affine map by least squares, and a network that adds nothing to it yet."""
        rng = np.random.default_rng(0)
        tensors = {
            name: rng.standard_normal(shape) / np.sqrt(shape[0]) * (len(shape) == 2)
            for name, shape in network.SHAPES.items()
        }
        inputs = np.concatenate([network.inputs(track.imu.values, np)[track.usable] for track in self.tracks])
        return tensors | {
            "input.mean": inputs.mean(axis=0),
            "input.scale": inputs.std(axis=0) + 0.1,
            "affine.weight": gain,
            "affine.bias": biases.mean(axis=0),
            "correction.weight": 0 * tensors["correction.weight"],
            "correction.scale": _CORRECTION_SCALE,
            "uncertainty2.weight": 0.1 * tensors["uncertainty2.weight"],
            "uncertainty2.bias": 2 * np.log(np.repeat([1e-3, 0.02], 3)),
            "log_initial_variance": 2 * np.log(np.repeat([1e-4, 1e-4, 1e-3], 3)),
            "bias_sigma": self._bias_sigma(gain, biases.mean(axis=0)),
        }

    def _bias_sigma(self, gain: Array, offset: Array) -> Array:
        """How far the bias at a new start will be from the model's, going by all recordings at hand."""
        tracks = {track.name: track for track in (*self.held_out, *self.tracks)}.values()
        squares = [
            np.square(_remaining_biases(track.pieces(_BIAS_SPAN_S), gain, offset))
            .reshape(-1, 2, 3)
            .mean(axis=(0, 2))
            for track in tracks
        ]
        count = len(squares)
        return np.repeat(np.sqrt((np.sum(squares, axis=0) + _TURN_ON_SIGMA**2) / count * (1 + 1 / count)), 3)

    def _optimize(
        self,
        stage: str,
        start: dict[str, Array],
        tracks: Sequence[Track],
        steps: int,
        only: tuple[str, ...] = (),
        gru: bool = False,
    ) -> dict[str, Array]:
        """Minimize the negative log-likelihood of the preintegration errors.

        Each recording's own bias is taken out first. Otherwise the network would learn to recognize
        recordings by their vibration, and would guess wrong on a new one.
        """
        tensors = {
            name: torch.tensor(values, dtype=torch.float32, device=self.device)
            for name, values in start.items()
        }
        own_biases = torch.tensor(
            _remaining_biases(tracks, start["affine.weight"], start["affine.bias"]),
            dtype=torch.float32,
            device=self.device,
        )
        trainable = only or ("cnn", "gru", "correction.weight", *(_UNCERTAINTY[:2] if gru else _UNCERTAINTY))
        free = [tensor.requires_grad_() for name, tensor in tensors.items() if name.startswith(trainable)]
        groups = [
            {"params": [t for t in free if t.ndim == 2], "weight_decay": 0.3},
            {"params": [t for t in free if t.ndim == 1], "weight_decay": 0.0},
        ]
        lengths = [max(round(seconds * tracks[0].rate), 2) for seconds in (*LENGTHS_S, _HORIZON_S)]
        if only or not all(len(track.starts(lengths[-1])) for track in tracks):
            lengths.pop()
        optimizer, file, first = torch.optim.AdamW(groups), self.checkpoints / f"{stage}.pt", 0
        if file.exists():
            saved = torch.load(file, map_location=self.device, weights_only=True)
            for name, tensor in tensors.items():
                tensor.data = saved["tensors"][name]
            optimizer.load_state_dict(saved["optimizer"])
            first = saved["step"]
        for step in (
            progress := tqdm(range(first, steps), stage, steps, initial=first, leave=False, disable=None)
        ):
            for group, peak in zip(optimizer.param_groups, (2e-3, 2e-2), strict=True):
                group["lr"] = peak * min(step / 20 + 0.05, 1 - step / steps)
            loss = self._loss(tensors, tracks, own_biases, step, gru, lengths[step % len(lengths)])
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(free, 20.0)
            optimizer.step()
            if (step + 1) % _CHECKPOINT_STEPS == 0 or step + 1 == steps:
                progress.set_postfix(loss=f"{loss.item():.2f}")
                torch.save(
                    {
                        "tensors": {n: t.detach() for n, t in tensors.items()},
                        "optimizer": optimizer.state_dict(),
                        "step": step + 1,
                    },
                    file.with_suffix(".new"),
                )
                file.with_suffix(".new").replace(file)
        return {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}

    def _loss(
        self,
        tensors: dict[str, Tensor],
        tracks: Sequence[Track],
        own_biases: Tensor,
        step: int,
        gru: bool,
        length: int,
    ) -> Tensor:
        """Over one random batch, which depends on the step alone so that a resumed run is the same."""
        rng = np.random.default_rng(step)
        count = max(_SAMPLES_PER_TRACK // max(length, 40), 4)
        parts = [
            Windows.cut(track, rng.choice(track.starts(length), count), length, self.device)
            for track in tracks
        ]
        windows = Windows(
            *(torch.cat(columns) for columns in zip(*(vars(part).values() for part in parts), strict=True))
        )
        corrected, noise = _in_blocks(tensors, windows.samples, round(_BLOCK_S * tracks[0].rate) + 1, gru)
        corrected = corrected + own_biases.repeat_interleave(count, 0)[:, None]
        errors, covariance, _ = preintegrate(windows, corrected, noise, tensors["log_initial_variance"].exp())
        chi2, log_determinant = chi2_and_log_determinant(errors, covariance)
        return (chi2 + log_determinant).mean() / 2

    def _weights(self, tensors: dict[str, Array], **flags: Any) -> Weights:
        pieces = (
            piece for track in self.tracks for piece in np.array_split(track.imu.values, len(track.imu) // 40)
        )
        levels = np.array([vibration_level(piece) for piece in pieces])
        about = {
            "sensor": self.sensor,
            "rate": round(self.tracks[0].rate, 1),
            "vibration_range": [levels.min(axis=0).tolist(), levels.max(axis=0).tolist()],
            # A truth that was fitted to a sensor hides its noise. Ground-truth orientation often is,
            # to the gyro, and our own solution is to both. These never go below the raw IMU's noise.
            "raw_noise_floor": [True, any(track.self_supervised for track in (*self.tracks, *self.held_out))],
            "trained_on": [track.name for track in self.tracks],
            "fine_tuned_on": [track.name for track in self.held_out],
        }
        return Weights(tensors, about | flags)


def _in_blocks(tensors: dict[str, Tensor], samples: Tensor, most: int, gru: bool) -> tuple[Tensor, Tensor]:
    """The network on (B, N, 6) samples, started anew every `most` at the latest."""
    count = samples.shape[1]
    blocks = -(-count // most)
    rows = np.minimum(np.arange(blocks * -(-count // blocks)), count - 1).reshape(blocks, -1)
    corrected, noise = network.forward(tensors, samples[:, rows], torch, gru)
    return corrected.flatten(1, 2)[:, :count], noise.flatten(1, 2)[:, :count]


def affine_only(model: Weights) -> Weights:
    """Without its network: the affine map, with the raw IMU's noise."""
    tensors = _constant_noise(model.tensors, ImuNoise(1e-9, 1e-9))
    silent = {name: 0 * tensors[name] for name in ("correction.weight", "correction.bias")}
    return Weights(tensors | silent, model.about | {"raw_noise_floor": [True, True]})


def _remaining_biases(tracks: Sequence[Track], gain: Array, offset: Array) -> Array:
    """What each track needs added after this affine map."""
    return fit_affine([track.corrected(gain, offset) for track in tracks], 1e-9)[1]


def _constant_noise(tensors: dict[str, Array], noise: ImuNoise) -> dict[str, Array]:
    densities = np.repeat([noise.gyroscope_noise_density, noise.accelerometer_noise_density], 3)
    return tensors | {
        "uncertainty2.weight": 0 * tensors["uncertainty2.weight"],
        "uncertainty2.bias": 2 * np.log(densities),
        "log_initial_variance": np.full(9, _NOTHING),
    }
