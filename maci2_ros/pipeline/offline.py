"""Runs the pipeline over a recording, with no ROS."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from maci2_ros.configuration.request import configure
from maci2_ros.estimator.status import Update
from maci2_ros.io.recording import decoded_ahead, excerpt, open_recording, paired
from maci2_ros.odometry.motion import Odometry
from maci2_ros.pipeline.online import Pipeline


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
    messages = excerpt(open_recording(recording, configuration.settings), start, duration)
    pipeline = Pipeline(configuration.rig, configuration.settings)
    return pipeline.run(paired(decoded_ahead(messages), lazy=True), on_odometry)
