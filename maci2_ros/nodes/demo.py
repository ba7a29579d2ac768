"""Plays a recording through the real nodes, and prints each state beside the truth."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from subprocess import Popen
from typing import Any

import rclpy
from maci2_interfaces.msg import InitState
from rclpy.signals import SignalHandlerOptions

from maci2_ros.nodes.base import make_executor
from maci2_ros.nodes.dds import confined_environment
from maci2_ros.nodes.local_graph import start_node
from maci2_ros.nodes.main import NODES

_TOPIC = "/maci2/init_state"
_DRAIN_S = 0.7


def play(recording: Path, on_state: Callable[[Any], None]) -> int:
    """Call `on_state` with each InitState. Returns the highest exit code of the nodes."""
    os.environ.update(confined_environment())
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    listener = rclpy.create_node("demo")
    listener.create_subscription(InitState, _TOPIC, on_state, 50)
    executor = make_executor(listener)
    with ExitStack() as stack:
        stack.callback(rclpy.shutdown)
        processes: list[Popen[bytes]] = []
        for name in NODES:
            while (
                name == "player"
                and not listener.count_publishers(_TOPIC)
                and all(p.poll() is None for p in processes)
            ):
                executor.spin_once(timeout_sec=0.05)  # Or we could miss the first states.
            processes.append(stack.enter_context(start_node(name, {"bag": str(recording)})))
            stack.callback(processes[-1].terminate)
        deadline = float("inf")
        while time.monotonic() < deadline:
            executor.spin_once(timeout_sec=0.05)
            if any(process.poll() is not None for process in processes):
                deadline = min(deadline, time.monotonic() + _DRAIN_S)
    return max(abs(process.returncode) for process in processes)
