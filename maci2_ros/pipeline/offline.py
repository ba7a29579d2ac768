"""Runs the pipeline over a recording, with no ROS."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from maci2_ros.configuration.request import configure
from maci2_ros.estimator.status import Update
from maci2_ros.io.recording import decoded_ahead, excerpt, open_recording, paired
from maci2_ros.pipeline.online import Pipeline


def run(
    recording: str | Path, *, start: float = 0.0, duration: float = math.inf, **options: Any
) -> Iterator[Update]:
    """One `Update` per keyframe. `start` counts from the first image; `options` go to `configure`."""
    configuration = configure(recording=recording, **options)
    messages = excerpt(open_recording(recording, configuration.settings), start, duration)
    return Pipeline(configuration.rig, configuration.settings).run(paired(decoded_ahead(messages), lazy=True))
