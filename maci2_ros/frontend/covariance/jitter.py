"""The jitter of a driver that stamps images as they arrive, measured against the frame period."""

from collections import deque

import numpy as np

from maci2_ros.base.numerics import Array, middle
from maci2_ros.geometry.rotations import log

_GAPS = 40
_LEAST_S, _MOST_S = 2e-4, 0.01  # With more, most frames are being dropped.
_SIDEWAYS = 0.3  # The motion at an interval's ends strays from its mean by this share.


class Jitter:
    def __init__(self) -> None:
        self._gaps: deque[float] = deque(maxlen=_GAPS)

    def add(self, gap_s: float) -> None:
        """Take the time from one frame to the next, with or without dropped frames in between."""
        self._gaps.append(gap_s)

    def covariance(self, T_start_end: Array, duration: float) -> Array:
        """What the error of an interval's length adds to its pose's 6x6 covariance."""
        gaps = np.array(self._gaps)
        period = middle(gaps)
        errors = gaps - period * np.rint(gaps / period)
        sigma = 1.5 * middle(np.abs(errors))
        if not _LEAST_S < sigma < _MOST_S:
            return np.zeros((6, 6))
        R = T_start_end[:3, :3].copy()
        error = sigma / duration * np.concatenate([R.T @ T_start_end[:3, 3], log(R)])
        sideways = _SIDEWAYS**2 * np.square(error).reshape(2, 3).sum(axis=1).repeat(3)
        return np.outer(error, error) + np.diag(sideways)
