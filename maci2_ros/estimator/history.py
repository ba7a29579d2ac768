"""The latest unbroken run of intervals, which can be integrated again at another time offset."""

from collections import deque
from collections.abc import Sequence
from itertools import islice

import numpy as np

from maci2_ros.base.numerics import NS_PER_S
from maci2_ros.geometry.relative_pose import RelativePose
from maci2_ros.inertial.imu_model import ImuModel
from maci2_ros.inertial.preintegration import Preintegration
from maci2_ros.inertial.preintegrator import preintegrate
from maci2_ros.inertial.samples import ImuSamples

Pair = tuple[RelativePose, Preintegration]
_INTERVALS = 64


class History:
    """`offset_ns` is the time offset at which the IMU node cuts its intervals."""

    def __init__(self, model: ImuModel, offset_ns: int) -> None:
        self._model, self._offset_ns = model, offset_ns
        self._samples: deque[ImuSamples] = deque(maxlen=_INTERVALS)
        self.poses: deque[RelativePose] = deque(maxlen=_INTERVALS)

    def add(self, pose: RelativePose, preintegration: Preintegration) -> None:
        if self.poses and not pose.interval.follows(self.poses[-1].interval):
            self.keep(0)
        signal = preintegration.signal
        stamps_ns = (
            pose.interval.start_ns + self._offset_ns + np.rint(signal.times * NS_PER_S).astype(np.int64)
        )
        self.poses.append(pose)
        self._samples.append(ImuSamples(stamps_ns, signal.raw))

    def keep(self, count: int) -> None:
        while len(self.poses) > count:
            self.poses.popleft()
            self._samples.popleft()

    def samples(self, intervals: int = _INTERVALS) -> ImuSamples:
        """Of the last so many intervals."""
        parts = list(islice(reversed(self._samples), intervals))
        stamps_ns, unique = np.unique(np.concatenate([part.stamps_ns for part in parts]), return_index=True)
        return ImuSamples(stamps_ns, np.concatenate([part.values for part in parts])[unique])

    def pairs(self, poses: Sequence[RelativePose], offset_ns: int) -> list[Pair]:
        """Those of the latest `poses` that the samples cover at this offset, integrated there."""
        samples, pairs = self.samples(len(poses) + 16), []
        for pose in poses:
            first = int(np.searchsorted(samples.stamps_ns, pose.interval.start_ns + offset_ns, "right")) - 1
            last = int(np.searchsorted(samples.stamps_ns, pose.interval.end_ns + offset_ns))
            if first >= 0 and last < len(samples):
                pairs.append(
                    (pose, preintegrate(self._model, samples[first : last + 1], pose.interval, offset_ns))
                )
        return pairs
