"""The installed executables as separate processes, and a node that listens to them."""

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

from maci2_ros.nodes.local_graph import confined_environment, start_node  # noqa: E402

THREE = "frontend", "imu", "initializer"


class Graph:
    def __init__(self, folder):
        os.environ.update(confined_environment())
        self.context = rclpy.Context()
        self.context.init()
        self.node = rclpy.create_node("listener", context=self.context)
        self.executor = SingleThreadedExecutor(context=self.context)
        self.executor.add_node(self.node)
        self.received, self.processes, self._log = defaultdict(list), {}, folder / "nodes.log"
        self._log.touch()
        self.listen("/diagnostics", DiagnosticArray)
        for topic, kind in (
            ("init_state", msg.InitState),
            ("relative_pose", msg.RelativePose),
            ("preintegration", msg.Preintegration),
            ("odometry", Odometry),
        ):
            self.listen(f"/maci2/{topic}", kind)

    def listen(self, topic, kind, qos=500, name=None):
        self.node.create_subscription(kind, topic, self.received[name or topic.rsplit("/", 1)[1]].append, qos)

    def start(self, names, **parameters):
        with self._log.open("a") as log:
            self.processes |= {name: start_node(name, parameters, log) for name in names}

    def play(self, bag, **parameters):
        """The player starts once this listener has found the nodes, so that it misses nothing."""
        self.start(THREE, bag=str(bag), **parameters)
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

    def said(self, words):
        return any(
            words in status.message for array in self.received["diagnostics"] for status in array.status
        )

    def wait(self, condition, timeout=180.0):
        """The timeout leaves room for a first compile on a slow machine."""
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
