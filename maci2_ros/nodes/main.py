"""Runs one node as a process: `maci2-node frontend|imu|initializer|player [--ros-args ...]`."""

import faulthandler
import gc
import os
import signal
import sys
from importlib import import_module

from maci2_ros.base.errors import InputError
from maci2_ros.cli.threads import use_one_thread
from maci2_ros.nodes.dds import announce_often

NODES = {
    "frontend": "FrontendNode",
    "imu": "ImuNode",
    "initializer": "InitializerNode",
    "player": "PlayerNode",
}
_MAX_SHUTDOWN_S = 4.0  # Under the 5 s after which `ros2 launch` escalates.


def main() -> int:
    if len(sys.argv) < 2 or sys.argv[1] not in NODES:
        print(f"usage: maci2-node {'|'.join(NODES)} [--ros-args ...]", file=sys.stderr)
        return 2
    # A flag, unlike KeyboardInterrupt, survives a second signal during shutdown.
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: signals.append(received))
    use_one_thread()
    try:
        _run(sys.argv[1], signals)
    except InputError as error:
        print(f"maci2: {error}", file=sys.stderr)
        return 2
    finally:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)  # The interpreter drops Python handlers as it exits.
    return 0


def _run(name: str, signals: list[int]) -> None:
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
    from maci2_ros.nodes.base import ReportedElsewhere, make_executor

    try:
        node = getattr(import_module(f"maci2_ros.nodes.{name}"), NODES[name])()
    except ReportedElsewhere:
        return
    scout.destroy_node()
    gc.freeze()
    gc.enable()
    executor = make_executor(node)
    while not (signals or node.finished):
        node.work(executor)
    node.close()
    # Fast DDS 3.2 can spin forever, holding the GIL, if a peer leaves just as the last node is destroyed.
    faulthandler.dump_traceback_later(_MAX_SHUTDOWN_S, exit=True)
    node.destroy_node()
    rclpy.shutdown()
    faulthandler.cancel_dump_traceback_later()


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
