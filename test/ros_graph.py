"""The installed executables as processes, and a node that listens to them."""

import heapq
import os
import signal
import time
from collections import defaultdict

import pytest

rclpy = pytest.importorskip("rclpy", reason="the nodes need ROS 2")
msg = pytest.importorskip("maci2_interfaces.msg", reason="the messages are not built")

from diagnostic_msgs.msg import DiagnosticArray  # noqa: E402
from nav_msgs.msg import Odometry  # noqa: E402
from rclpy.executors import SingleThreadedExecutor  # noqa: E402
from sensor_msgs.msg import Image, Imu  # noqa: E402

from maci2_ros.io.messages import ImuSample  # noqa: E402
from maci2_ros.nodes.conversions import image_message, imu_message  # noqa: E402
from maci2_ros.nodes.dds import confined_environment  # noqa: E402
from maci2_ros.nodes.local_graph import start_node  # noqa: E402

THREE = "frontend", "imu", "initializer"
TOGETHER = ("nodes",)
OUTPUTS = {
    "init_state": msg.InitState,
    "relative_pose": msg.RelativePose,
    "preintegration": msg.Preintegration,
    "odometry": Odometry,
}


class Graph:
    def __init__(self, folder, topics=OUTPUTS):
        os.environ.update(confined_environment())
        self.context = rclpy.Context()
        self.context.init()
        self.node = rclpy.create_node("listener", context=self.context)
        self.executor = SingleThreadedExecutor(context=self.context)
        self.executor.add_node(self.node)
        self.received, self.processes, self._log = defaultdict(list), {}, folder / "nodes.log"
        self._log.touch()
        self.listen("/diagnostics", DiagnosticArray)
        for topic in topics:
            self.listen(f"/maci2/{topic}", OUTPUTS[topic])

    def listen(self, topic, kind, qos=500, name=None):
        self.node.create_subscription(kind, topic, self.received[name or topic.rsplit("/", 1)[1]].append, qos)

    def start(self, names, namespace="/maci2", more=(), **parameters):
        with self._log.open("a") as log:
            self.processes |= {
                f"{namespace}/{name}".removeprefix("/maci2/"): start_node(
                    name, parameters, log, namespace, more
                )
                for name in names
            }

    def play(self, bag, executables=TOGETHER, **parameters):
        """The player starts once this listener has found the nodes, so that it misses nothing."""
        self.start(executables, bag=str(bag), **parameters)
        self.wait(
            lambda: all(
                self.node.count_publishers(f"/maci2/{topic}")
                for topic in ("odometry", "relative_pose", "preintegration")
            )
        )
        self.start(["player"], bag=str(bag), **parameters)

    @property
    def log(self):
        return self._log.read_text()

    @property
    def states(self):
        return [state for state in self.received["init_state"] if state.valid]

    def said(self, words, by=""):
        statuses = (status for array in self.received["diagnostics"] for status in array.status)
        return any(words in status.message and status.name.endswith(by) for status in statuses)

    def wait(self, condition, timeout=90.0):
        deadline = time.monotonic() + timeout
        while not condition():
            assert time.monotonic() < deadline, self.log
            self.executor.spin_once(timeout_sec=0.05)

    def pause(self, seconds):
        end = time.monotonic() + seconds
        self.wait(lambda: time.monotonic() > end)

    def wait_for_withdrawal(self):
        self.wait(lambda: self.processes["player"].poll() is not None)
        self.wait(lambda: self.received["init_state"] and not self.received["init_state"][-1].valid, 20)

    def stop(self, number=signal.SIGINT):
        for process in self.processes.values():
            process.send_signal(number)
        return {name: process.wait(60) for name, process in self.processes.items()}

    def close(self):
        self.stop()
        self.node.destroy_node()
        self.context.shutdown()
        assert "Traceback" not in self.log, self.log


class Driver:
    """Publishes a clip from the graph's own node, as live sensors would."""

    def __init__(self, graph, qos=100, prefix="", image_type=Image, images="image_raw"):
        self._graph, create = graph, graph.node.create_publisher
        self.cameras = [create(image_type, f"{prefix}/cam{k}/{images}", qos) for k in range(2)]
        self.imu = create(Imu, f"{prefix}/imu0", qos)
        self.sent = {}
        """When each pair's second image began to go out."""
        self.sampled = {}
        """The same for each IMU sample."""

    def wait_for_nodes(self, namespace="/maci2"):
        def connected():
            statuses = (status for array in self._graph.received["diagnostics"] for status in array.status)
            return {s.name for s in statuses if s.hardware_id == namespace and s.values[0].value == "true"}

        outputs = *self.cameras, self.imu
        self._graph.wait(lambda: len(connected()) == 3 and all(p.get_subscription_count() for p in outputs))

    def messages(self, frames, samples, image=image_message, shift_ns=0, imu_shift_ns=0):
        """(stamp, publisher, message), in order. The shifts change only the headers."""
        for item in heapq.merge(samples, frames, key=lambda item: item.stamp_ns):
            stamp = item.stamp_ns + shift_ns
            if isinstance(item, ImuSample):
                yield stamp, self.imu, imu_message(item._replace(stamp_ns=stamp + imu_shift_ns), "imu0")
            else:
                for k, camera in enumerate(self.cameras):
                    yield stamp, camera, image(stamp, f"cam{k}", item[1 + k])

    def publish(self, messages, rate=1.0, until=lambda: False):
        """On time, and listening in between. A step back or a long gap takes no time."""
        due, before = time.monotonic(), None
        for stamp, publisher, message in messages:
            if before is not None and 0 < stamp - before < 1e9:
                due += (stamp - before) / 1e9 / rate
                self._graph.executor.spin_once(timeout_sec=0.0)
            while (remaining := due - time.monotonic()) > 0:
                self._graph.executor.spin_once(timeout_sec=remaining)
            before = stamp
            if publisher is self.cameras[1]:
                self.sent[stamp] = time.monotonic()
            elif publisher is self.imu:
                self.sampled[stamp] = time.monotonic()
            publisher.publish(message)
            if until():
                return
