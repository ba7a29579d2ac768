"""Runs the pipeline over a recording, with no ROS."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from maci2_ros.base.numerics import NS_PER_S
from maci2_ros.configuration.request import configure
from maci2_ros.configuration.settings import Settings
from maci2_ros.estimator.status import Update
from maci2_ros.io.messages import ImuSample, StereoFrame
from maci2_ros.io.recording import decoded_ahead, excerpt, open_recording, paired
from maci2_ros.odometry.motion import Odometry
from maci2_ros.pipeline.online import Pipeline


class Playback(NamedTuple):
    """A part of a recording, as a pipeline takes it."""

    messages: Iterator[StereoFrame | ImuSample]
    start_ns: int
    seconds: float
    """From `start_ns` to the last image."""


def play(path: str | Path, settings: Settings, start: float, duration: float) -> Playback:
    recording = open_recording(path, settings)
    messages = paired(decoded_ahead(excerpt(recording, start, duration)), lazy=True)
    first_ns, last_ns = recording.span_ns
    seconds = min((last_ns - first_ns) / NS_PER_S - start, duration)
    return Playback(messages, first_ns + round(start * NS_PER_S), seconds)


def run(
    recording: str | Path,
    *,
    start: float = 0.0,
    duration: float = math.inf,
    on_odometry: Callable[[Odometry], object] | None = None,
    **options: Any,
) -> Iterator[Update]:
    """One `Update` per keyframe. `start` counts from the first image; `options` go to `configure`.

    `on_odometry` is called with the `Odometry` at each IMU sample, from the first state to the last image.
    """
    configuration = configure(recording=recording, **options)
    playback = play(recording, configuration.settings, start, duration)
    return Pipeline(configuration.rig, configuration.settings).run(playback.messages, on_odometry)
