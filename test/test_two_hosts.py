"""The frontend and its cameras on one host, and the rest on another, over a link that loses packets."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from itertools import groupby

import pytest

pytest.importorskip("rclpy", reason="the nodes need ROS 2")

import maci2_ros
from maci2_ros.nodes.local_graph import installed_prefix

LOSSY = (
    "table netdev link { chain arriving { type filter hook ingress device eth0 priority 0; numgen "
    "random mod 100 < 5 counter drop; }; }"
)
LISTENER = """
import rclpy
from maci2_interfaces.msg import InitState
rclpy.init(signal_handler_options=rclpy.signals.SignalHandlerOptions.NO)
node = rclpy.create_node("listener")
show = lambda state: print(state.valid, state.stamp_ns, state.velocity.x, flush=True)
node.create_subscription(InitState, "/maci2/init_state", show, 100)
rclpy.spin(node)
"""


@pytest.fixture
def hosts():
    """Two command prefixes. Each host has its own network and its own shared memory."""
    if os.geteuid() or not (shutil.which("ip") and shutil.which("nft")):
        pytest.skip("network namespaces need root, iproute2 and nftables")
    names = [f"maci2-{os.getpid()}-{k}" for k in range(2)]
    with ExitStack() as stack:
        for name in names:
            subprocess.run(["ip", "netns", "add", name], check=True)
            stack.callback(subprocess.run, ["ip", "netns", "delete", name], check=True)
        subprocess.run(
            f"ip link add eth0 netns {names[0]} type veth peer name eth0 netns {names[1]}".split(), check=True
        )
        for k, name in enumerate(names):
            for command in (
                f"address add 192.0.2.{k + 1}/24 dev eth0",
                "link set lo up",
                "link set eth0 up",
                "route add default dev eth0",
            ):
                subprocess.run(["ip", "-netns", name, *command.split()], check=True)
            subprocess.run(["ip", "netns", "exec", name, "nft", LOSSY], check=True)
        yield [["ip", "netns", "exec", name] for name in names]


@pytest.mark.live
def test_plain_dds_with_5_percent_loss_gives_the_offline_states(hosts, mh01, tmp_path):
    # Without shared memory, Fast DDS cannot take the two for one host.
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("ROS_", "FAST"))}
    environment["FASTDDS_BUILTIN_TRANSPORTS"] = "UDPv4"
    programs, heard = installed_prefix() / "lib/maci2_ros", tmp_path / "states"
    with ExitStack() as stack, heard.open("w") as output, (tmp_path / "log").open("w") as log:

        def start(host, *command, stdout=log):
            process = stack.enter_context(
                subprocess.Popen([*hosts[host], *command], env=environment, stdout=stdout, stderr=log)
            )
            stack.callback(process.terminate)
            return process

        start(1, sys.executable, "-c", LISTENER, stdout=output)
        for host, name in ((1, "imu"), (1, "initializer"), (0, "frontend"), (0, "player")):
            player = start(host, programs / name, "--ros-args", "-p", f"bag:={mh01}")
        assert player.wait(120) == 0
    rows = [line.split() for line in heard.read_text().splitlines()]
    states = {int(stamp): float(velocity) for valid, stamp, velocity in rows if valid == "True"}
    expected = {u.stamp_ns: u.state.velocity[0] for u in maci2_ros.run(mh01) if u.state}
    assert len(states) > 0.8 * len(expected)
    assert states == pytest.approx({stamp: expected[stamp] for stamp in states}, abs=0.005)
    withdrawals = sum(valid == "False" for valid, _ in groupby(row[0] for row in rows))
    print(f"{len(states)} of {len(expected)} states, {withdrawals} withdrawals")
    assert withdrawals <= 2, (tmp_path / "log").read_text()
    for host in hosts:
        assert "packets 0 " not in subprocess.check_output([*host, "nft", "list", "ruleset"], text=True)
