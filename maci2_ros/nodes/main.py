"""Runs a node, or the three together, as a process: `maci2-node NAME [--ros-args ...]`."""

import faulthandler
import gc
import os
import signal
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Any

from maci2_ros.base.errors import InputError
from maci2_ros.cli.threads import use_one_thread
from maci2_ros.nodes.dds import announce_often
from maci2_ros.nodes.exit_codes import BAD_INPUT, ReportedElsewhere

_CLASSES = {
    "frontend": "FrontendNode",
    "imu": "ImuNode",
    "initializer": "InitializerNode",
    "player": "PlayerNode",
}
_EXECUTABLES = {"nodes": ["frontend", "imu", "initializer"]} | {name: [name] for name in _CLASSES}
_MAX_SHUTDOWN_S = 4.0  # Under the 5 s after which `ros2 launch` escalates.
_REUSED_BYTES = 16_000_000
_GIL_TURN_S = 0.0005  # Python's own 5 ms would hold up the odometry by a whole IMU period.


def main() -> int:
    if len(sys.argv) < 2 or sys.argv[1] not in _EXECUTABLES:
        print(f"usage: maci2-node {'|'.join(_EXECUTABLES)} [--ros-args ...]", file=sys.stderr)
        return BAD_INPUT
    names = _EXECUTABLES[sys.argv[1]]
    # A flag, unlike KeyboardInterrupt, survives a second signal during shutdown.
    stops: list[object] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: stops.append(received))
    use_one_thread()
    try:
        return _run(names, stops)
    except InputError as error:
        if isinstance(error, ReportedElsewhere) and len(names) == 1:
            return 0
        print(f"maci2: {error}", file=sys.stderr)
        return BAD_INPUT
    finally:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)  # The interpreter drops Python handlers as it exits.


def _run(names: Sequence[str], stops: list[object]) -> int:
    gc.disable()  # Starting makes many lasting objects. A pass over them later would delay a state.
    require_ros()
    import rclpy
    from rclpy.node import Node
    from rclpy.signals import SignalHandlerOptions

    announce_often()
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    # Discovery begins with a process's first node, and then goes on while the rest loads.
    scout = Node(
        f"_starting_{os.getpid()}",
        use_global_arguments=False,
        enable_rosout=False,
        start_parameter_services=False,
    )
    nodes = [getattr(import_module(f"maci2_ros.nodes.{name}"), _CLASSES[name])() for name in names]
    scout.destroy_node()
    gc.freeze()
    gc.enable()
    bytes(_REUSED_BYTES)  # Once it has freed such a block, glibc reuses smaller ones, with no page faults.
    sys.setswitchinterval(_GIL_TURN_S)
    spin(nodes, stops)
    # Fast DDS 3.2 can spin forever, holding the GIL, if a peer leaves just as the last node is destroyed.
    faulthandler.dump_traceback_later(_MAX_SHUTDOWN_S, exit=True)
    for node in nodes:
        node.destroy_node()
    rclpy.shutdown()
    faulthandler.cancel_dump_traceback_later()
    return max(node.exit_code or 0 for node in nodes)


def spin(nodes: Sequence[Any], stops: list[object]) -> None:
    """Each on a thread of its own, so that none waits for another's work. When one ends, all do."""

    def run(node: Any) -> None:
        try:
            while not stops and node.exit_code is None:
                node.turn()
            node.close()
        finally:
            stops.append(node)

    with ThreadPoolExecutor(len(nodes)) as threads:
        others = [threads.submit(run, node) for node in nodes[1:]]
        run(nodes[0])  # Signal handlers run only while the main thread does.
        for other in others:
            other.result()


def require_ros() -> None:
    for module, cure in (
        ("rclpy", "source a ROS 2 installation, or run `make setup` in the repository"),
        (
            "maci2_interfaces.msg",
            "install maci2_ros again with ROS 2 sourced, so that its messages are built",
        ),
    ):
        try:
            import_module(module)
        except ImportError as error:
            raise InputError(
                f"the nodes need {module} ({error}): {cure}. `maci2 run` works without ROS."
            ) from None
