"""The launch file, under the real `ros2 launch`."""

import os
import re
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import fields

import pytest
from command import json_lines
from ros_graph import msg
from test_nodes import assert_same_states

from maci2_ros.configuration.settings import LaunchSettings, Settings
from maci2_ros.nodes.dds import confined_environment

pytestmark = pytest.mark.skipif(not shutil.which("ros2"), reason="ROS 2's wheels have no `ros2 launch`")
COMMAND = "ros2", "launch", "maci2_ros", "init.launch.py"
INCLUDING = """<launch><group>
  <push_ros_namespace namespace="robot"/>
  <include file="$(find-pkg-share maci2_ros)/launch/init.launch.py"/>
</group></launch>"""


def launch(*arguments):
    return subprocess.run(
        [*COMMAND, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
        timeout=60,
        env=os.environ | confined_environment(),
    )


@contextmanager
def launched(log, *arguments, command=COMMAND):
    """It ends with Ctrl-C, if not before."""
    with (
        log.open("w") as output,
        subprocess.Popen(
            [*command, *arguments], stdout=output, stderr=output, start_new_session=True
        ) as process,
    ):
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGINT)


def node_pids(log):
    return [
        int(pid) for pid in re.findall(r"\[nodes-\d+\]: process started with pid \[(\d+)", log.read_text())
    ]


@pytest.mark.parametrize(("separate", "processes"), [("false", 2), ("true", 4)])
def test_a_bag_is_played_and_summed_up_and_launch_ends(graph, rendered, tmp_path, separate, processes):
    graph.listen("/rig/init_state", msg.InitState, name="rig")
    log, expected = tmp_path / "launch.log", json_lines("run", rendered)
    arguments = f"bag:={rendered}", "rate:=2", "namespace:=rig", f"separate_processes:={separate}"
    with launched(log, *arguments) as process:
        graph.wait(lambda: process.poll() is not None)
    assert process.returncode == 0
    assert log.read_text().count("finished cleanly") == processes
    assert f"gave {len(expected)} states" in log.read_text()
    states = [state for state in graph.received["rig"] if state.valid]
    assert_same_states(states, expected[-len(states) :])


def test_killed_nodes_go_on_in_a_higher_epoch_and_may_stay(graph, rendered, tmp_path):
    graph.listen("/robot/maci2/init_state", msg.InitState)
    log, including = tmp_path / "launch.log", tmp_path / "robot.launch.xml"
    including.write_text(INCLUDING)
    arguments = f"bag:={rendered}", "rate:=0.5", "stay:=true"
    with launched(log, *arguments, command=("ros2", "launch", including)) as process:
        graph.wait(lambda: graph.states)
        os.kill(node_pids(log)[0], signal.SIGKILL)
        graph.wait(lambda: "states in 2 epochs" in log.read_text(), 60)
        graph.pause(5.0)  # Long enough for a complaint.
        assert process.poll() is None
    assert process.returncode == 0
    assert graph.states[-1].epoch > graph.states[0].epoch
    assert "nothing publishes" not in log.read_text()


def test_nodes_that_keep_dying_are_given_up(graph, tmp_path):
    log = tmp_path / "launch.log"
    with launched(log) as process:
        for deaths in range(4):
            graph.wait(lambda deaths=deaths: len(node_pids(log)) > deaths, 30)
            os.kill(node_pids(log)[deaths], signal.SIGKILL)
        assert process.wait(30) == 1
    assert "giving up" in log.read_text()


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        ("acel_scale:=9.81", "did you mean accel_scale"),
        ("rate:=0", "rate must be from"),
        ("once:=maybe", "true or false"),
        ("bag:=missing.bag", "missing.bag does not exist"),
    ],
)
def test_bad_input_is_refused_once(argument, words):
    result = launch(argument)
    assert result.returncode
    assert result.stdout.count(words) == 1
    assert "Traceback" not in result.stdout


def test_the_arguments_fit_a_screen_and_help_describes_all():
    shown, described = launch("--show-args").stdout, launch("help:=true").stdout
    assert re.findall(r"'(\w+)':", shown)[:3] == ["bag", "config", "calibration"]
    assert len(shown.splitlines()) < 45
    for field in (*fields(LaunchSettings), *fields(Settings)):
        assert field.name in shown
        assert re.search(rf"^{field.name} +{re.escape(field.metadata['description'][:30])}", described, re.M)
    assert "process started" not in described
