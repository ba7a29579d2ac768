"""The paper's protocol: short segments, each from a cold start, on all cores."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import NS_PER_S
from maci2_ros.base.parallel import worker_pool
from maci2_ros.configuration.request import Configuration, configure
from maci2_ros.estimator.status import Update
from maci2_ros.evaluation.ablation import Unsupervised
from maci2_ros.evaluation.scoring import Segment, score
from maci2_ros.evaluation.truth import Truth, load_truth
from maci2_ros.evaluation.whole_run import WholeRun, whole_run
from maci2_ros.geometry.relative_pose import RelativePose
from maci2_ros.io.messages import ImuSample, StereoFrame
from maci2_ros.io.recording import JITTER_NS, Recording, excerpt, open_recording, paired
from maci2_ros.odometry.motion import Odometry
from maci2_ros.pipeline.online import Pipeline

_BATCH_S = 15.0  # Of segment starts: those in one batch share their decoded images.


@dataclass(frozen=True)
class Protocol:
    stride: float = 2.5
    length: float = 2.5
    """Of a segment. Infinity makes each recording one segment."""
    keyframes: int = 0
    """Evenly spaced; zero leaves them to the frontend."""
    start: float = 0.0
    duration: float = math.inf
    identity_covariance: str = ""
    smooth_truth: bool = False
    true_calibration: bool = False
    """Give the product the rig that rendered the images, in place of its slightly wrong calibration."""
    velocity_threshold: float = 0.0

    @property
    def whole(self) -> bool:
        return math.isinf(self.length)


@dataclass(frozen=True, eq=False)
class Evaluated:
    """One recording's results."""

    path: Path
    name: str
    configuration: Configuration
    truth: Truth
    length: float
    whole: bool
    """Whether it is run as one segment."""
    left_out: list[tuple[float, str]] = field(default_factory=list)
    """The starts of the segments that the ground truth cannot score, and why."""
    segments: list[Segment] = field(default_factory=list)

    @property
    def whole_run(self) -> WholeRun | None:
        return self.segments[0].whole_run

    @property
    def images(self) -> str:
        return "real" if self.truth.rendering_rig is None else "rendered"

    def open(self) -> Recording:
        return _open(self.path, self.configuration.settings)


_open = lru_cache(maxsize=2)(open_recording)
_work: tuple[Sequence[Evaluated], Protocol]


def evaluate(paths: Sequence[Path], protocol: Protocol, options: Mapping[str, Any]) -> list[Evaluated]:
    """`options` go to `configure`."""
    return joined(evaluate_in_parts(paths, protocol, options))


def joined(parts: Iterable[tuple[Evaluated, list[Segment]]]) -> list[Evaluated]:
    """Each recording that has any of the parts, with their segments in order."""
    segments = defaultdict[Evaluated, list[Segment]](list)
    for result, part in parts:
        segments[result] += part
    return [replace(result, segments=found) for result, found in segments.items()]


def evaluate_in_parts(
    paths: Sequence[Path], protocol: Protocol, options: Mapping[str, Any]
) -> Iterator[tuple[Evaluated, list[Segment]]]:
    """A few segments at a time, with the recording that they are of."""
    results, batches = [], []
    paths = [path.expanduser().resolve() for path in paths]
    for number, name in enumerate(tqdm(names(paths), "reading", leave=False, disable=None)):
        result, starts = _plan(paths[number], name, protocol, options)
        results.append(result)
        size = max(1, round(_BATCH_S / protocol.stride))
        batches += [(number, starts[k : k + size]) for k in range(0, len(starts), size)]
    with (
        worker_pool(len(batches), partial(_start_worker, results, protocol)) as pool,
        tqdm(
            total=sum(len(starts) for _, starts in batches), unit="segment", leave=False, disable=None
        ) as progress,
    ):
        for (number, _), segments in zip(batches, pool.imap(_run_batch, batches), strict=True):
            yield results[number], segments
            progress.update(len(segments))


def names(paths: Sequence[Path]) -> list[str]:
    """Each recording's own name; with the folders above it, where another has the same."""
    folders = [path.parent if path.name == "mav0" else path for path in paths]
    common = (os.path.commonpath([f.parent for f in folders if f.name == folder.name]) for folder in folders)
    return list(map(os.path.relpath, folders, common))


def _plan(
    path: Path, name: str, protocol: Protocol, options: Mapping[str, Any]
) -> tuple[Evaluated, list[float]]:
    configuration = configure(recording=path, **options)
    first_ns, last_ns = _open(path, configuration.settings).span_ns
    truth = load_truth(path, configuration.settings, protocol.smooth_truth)
    truth = replace(truth, velocity_threshold=protocol.velocity_threshold)
    end = min((last_ns - first_ns + JITTER_NS) / NS_PER_S, protocol.start + protocol.duration + 1e-6)
    length = end - protocol.start - 1e-6 if protocol.whole else protocol.length
    starts = np.arange(protocol.start, end - length, protocol.stride).tolist()
    if length <= 0 or not starts:
        raise InputError(
            f"{path} has no room for a segment of {protocol.length:g} s from {protocol.start:g} s on"
        )
    if protocol.true_calibration:
        if truth.rendering_rig is None:
            raise InputError(f"{path} is not rendered, so its true calibration is unknown")
        configuration = replace(configuration, rig=truth.rendering_rig)
    if protocol.keyframes:
        even = {"keyframe_period": length / protocol.keyframes, "adaptive_keyframes": False}
        configuration = replace(configuration, settings=configuration.settings.updated(even, "--keyframes"))
    origin_ns = first_ns + round(configuration.rig.time_offset * NS_PER_S)
    flaws = [
        truth.flaw(*(origin_ns + round(t * NS_PER_S) for t in (start, start + length))) for start in starts
    ]
    if protocol.whole and truth.knows(origin_ns + NS_PER_S * np.arange(protocol.start, end, 0.1)).any():
        flaws = [""]  # Its parts are left out, one by one.
    if all(flaws):
        raise InputError(f"no segment of {path} can be scored: {flaws[0]}")
    left_out = [(start, flaw) for start, flaw in zip(starts, flaws, strict=True) if flaw]
    return Evaluated(path, name, configuration, truth, length, protocol.whole, left_out), [
        s for s, flaw in zip(starts, flaws, strict=True) if not flaw
    ]


def _start_worker(results: Sequence[Evaluated], protocol: Protocol) -> None:
    global _work
    _work = results, protocol
    _open.cache_clear()  # An inherited file shares its position with the other workers.


class _ColdStart:
    """A pipeline that sees one segment and nothing else."""

    def __init__(self, result: Evaluated, protocol: Protocol, start: float) -> None:
        self._result, self._start, self._keyframes = result, start, protocol.keyframes or math.inf
        self._start_ns = result.open().span_ns[0] + round(start * NS_PER_S)
        self._end_ns = self._start_ns + round(result.length * NS_PER_S) + JITTER_NS
        self._pipeline = Pipeline(result.configuration.rig, result.configuration.settings)
        if protocol.identity_covariance:
            self._pipeline.initializer.supervisor = Unsupervised(
                protocol.identity_covariance, result.configuration.rig, result.configuration.settings
            )
        self._updates: list[Update] = []
        self._poses: list[RelativePose] = []
        self._whole = protocol.whole
        self._odometry: list[Odometry] = []

    def add(self, message: StereoFrame | ImuSample) -> None:
        if not self._start_ns - JITTER_NS <= message.stamp_ns <= self._end_ns + NS_PER_S // 2:
            return
        if isinstance(message, ImuSample):
            self._updates += self._pipeline.add_imu(*message)
            wanted = self._whole and message.stamp_ns <= self._end_ns
            if wanted and (odometry := self._pipeline.odometer.read_new()):
                self._odometry.append(odometry)
            return
        wanted = message.stamp_ns <= self._end_ns and len(self._poses) + 1 < self._keyframes
        if wanted and (pose := self._pipeline.frontend.add(*message)):
            self._poses.append(pose)
            self._updates += self._pipeline.add_pose(pose)

    def score(self) -> Segment:
        result = self._result
        segment = score(
            self._start, self._start_ns, self._updates, self._poses, result.truth, result.configuration.rig
        )
        if not self._odometry:
            return segment
        first = next(update.state for update in self._updates if update.state)
        return replace(segment, whole_run=whole_run(self._odometry, first, self._end_ns, result.truth))


def _run_batch(batch: tuple[int, list[float]]) -> list[Segment]:
    (results, protocol), (number, starts) = _work, batch
    result = results[number]
    runs = [_ColdStart(result, protocol, start) for start in starts]
    for message in paired(
        excerpt(result.open(), starts[0], starts[-1] - starts[0] + result.length), lazy=True
    ):
        for run in runs:
            run.add(message)
    return [run.score() for run in runs]
