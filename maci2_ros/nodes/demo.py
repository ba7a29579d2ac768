"""Plays a recording, from this process, through the real nodes in another."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import rclpy
from rclpy.signals import SignalHandlerOptions

from maci2_ros.nodes.dds import confined_environment
from maci2_ros.nodes.local_graph import ros_arguments, start_node
from maci2_ros.nodes.player import PlayerNode


def play(recording: Path, on_state: Callable[[Any], None]) -> int:
    """Call `on_state` with each valid InitState. Returns the nodes' exit code, or else the player's."""
    os.environ.update(confined_environment())
    parameters = {"bag": str(recording)}
    with ExitStack() as stack:
        stack.callback(rclpy.try_shutdown)
        nodes = stack.enter_context(start_node("nodes", parameters))
        stack.callback(nodes.terminate)
        rclpy.init(args=ros_arguments(parameters), signal_handler_options=SignalHandlerOptions.NO)
        player = PlayerNode(on_state)
        while player.exit_code is None and nodes.poll() is None:
            player.turn()
    return abs(nodes.returncode) or player.exit_code or 0
