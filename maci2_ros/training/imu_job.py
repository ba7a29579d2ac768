"""`maci2 train imu`, from recordings to a model file and its report."""

import hashlib
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from maci2_ros.base.errors import InputError
from maci2_ros.configuration.settings import Settings
from maci2_ros.geometry.rig import ImuNoise
from maci2_ros.inertial.imu_model import RawImu
from maci2_ros.inertial.learned_imu import KIND, LearnedImu
from maci2_ros.models.weights import save_weights
from maci2_ros.training import imu_report
from maci2_ros.training.imu import Training
from maci2_ros.training.imu_data import load_track

_TRAINING_SHARE = 0.75


def train_imu(
    output: Path,
    splits: Sequence[Sequence[Path]],
    options: Mapping[str, Any],
    sensor: str,
    steps: int,
    device: str | None = None,
    ablations: bool = False,
) -> dict[str, Any]:
    """`splits` are the recordings for training, fine-tuning and testing; `options` go to `configure`.

    Writes the model, and a plot beside it. Returns the report's figures.
    """
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("this torch finds no CUDA device: use --device cpu")
    torch.set_num_threads(1)  # The batches are too small to share out.
    tracks, held_out, tests = ([load_track(path, options) for path in paths] for paths in splits)
    for track in (*tracks, *held_out, *tests):
        if track.note:
            print(track.note, file=sys.stderr)
    if not held_out:
        tracks, held_out = map(list, zip(*(track.split(_TRAINING_SHARE) for track in tracks), strict=True))
    # Only a run on the very same data may be resumed.
    data = b"".join(
        track.imu.values.tobytes() + track.usable.tobytes() + track.positions.tobytes()
        for track in tracks + held_out
    )
    checkpoints = output.with_name(f".{output.name}.{hashlib.sha256(data + b'%d' % steps).hexdigest()[:12]}")
    training = Training(
        tracks,
        held_out,
        sensor,
        steps,
        device or ("cuda" if torch.cuda.is_available() else "cpu"),
        checkpoints,
    )
    checkpoints.mkdir(exist_ok=True)
    models = training.run(ablations)
    for name, weights in models.items():
        if name == "full" or ablations:
            save_weights(
                output if name == "full" else output.with_suffix(f".{name}{output.suffix}"), KIND, weights
            )
    shutil.rmtree(checkpoints)

    candidates: dict[str, imu_report.Candidate] = {
        "raw": (RawImu(ImuNoise(), Settings.gravity_magnitude), np.array(Settings().bias_sigmas))
    }
    candidates |= {
        name: (model := LearnedImu(weights), model.bias_sigma) for name, weights in reversed(models.items())
    }
    imu_report.plot(candidates["full"], tests or held_out, output.with_name(f"{output.name}.png"))
    return imu_report.scores(candidates, tests or held_out)
