"""Brings each interval's two measurements together for the supervisor."""

from collections import deque
from dataclasses import replace

from maci2_ros.estimator.status import Update
from maci2_ros.estimator.supervisor import Supervisor
from maci2_ros.geometry.relative_pose import Interval, RelativePose
from maci2_ros.inertial.preintegration import Preintegration
from maci2_ros.inertial.preintegrator import MAX_WAITING


class Synchronizer:
    """Poses and preintegrations may arrive in either order; the results are the same."""

    def __init__(self, supervisor: Supervisor) -> None:
        self.supervisor = supervisor
        self._poses: deque[RelativePose] = deque(maxlen=MAX_WAITING)
        self._preintegrations: deque[Preintegration] = deque(maxlen=MAX_WAITING)

    def reset(self, epoch: int = 0) -> None:
        """Forget everything, the biases included. The next state's epoch is new, and above `epoch`."""
        self.supervisor.reset(epoch)

    def add_pose(self, pose: RelativePose) -> list[Update]:
        """A pose's bridge may come by itself, just before it."""
        before = self._poses[-1].interval if self._poses else pose.interval
        if before.end_ns == pose.interval.end_ns and before.spans(pose.interval):
            pose = replace(pose, bridge=self._poses.pop())
        self._poses.append(pose)
        return self._pair(pose.interval)

    def add_preintegration(self, preintegration: Preintegration) -> list[Update]:
        self._preintegrations.append(preintegration)
        return self._pair(preintegration.interval)

    def _pair(self, interval: Interval) -> list[Update]:
        """Both streams are in order, so whatever lies before a pair will never be paired."""
        queues = self._poses, self._preintegrations
        if not all(any(item.interval == interval for item in queue) for queue in queues):
            return []
        for queue in queues:
            while queue[0].interval != interval:
                queue.popleft()
        return [self.supervisor.step(self._poses.popleft(), self._preintegrations.popleft())]
