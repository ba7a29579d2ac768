import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from command import json_lines

from maci2_ros.evaluation.truth import load_truth
from maci2_ros.io.text import read_yaml

EXAMPLES = Path(__file__).parents[1] / "examples"


def example(name, *arguments, **how):
    return subprocess.check_output(
        [sys.executable, EXAMPLES / name, *arguments], text=True, timeout=300, **how
    )


@pytest.fixture(scope="module")
def lines(rendered):
    return json_lines("run", rendered)


def test_from_python_gives_the_first_state_of_maci2_run(rendered, lines):
    assert json.loads(example("from_python.py", rendered)) == lines[0]


def test_to_openvins_follows_its_conventions(rendered, lines, euroc):
    rows = np.loadtxt(example("to_openvins.py", input="\n".join(map(json.dumps, lines))).splitlines())
    assert rows.shape == (len(lines), 17)
    (x, y, z), w, truth = rows[-1, 1:4], rows[-1, 4], load_truth(rendered, euroc.settings)
    # OpenVINS's quat_2_Rot, from the world to the IMU.
    R = (
        (2 * w**2 - 1) * np.eye(3)
        - 2 * w * np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
        + 2 * np.outer(*[(x, y, z)] * 2)
    )
    gravity, velocity = truth.errors(round(rows[-1, 0] * 1e9), R @ (0, 0, -9.81), R @ rows[-1, 8:11])
    assert gravity < 1.0
    assert velocity < 0.03


def test_the_subscriber_and_robot_localizations_inputs(graph, rendered, lines):
    graph.play(rendered, once=True)
    graph.wait(lambda: graph.states and graph.received["odometry"])
    stamp, gravity, _ = (line.split() for line in example("wait_for_state.py").splitlines())
    assert int(stamp[1]) == lines[0]["stamp_ns"]
    np.testing.assert_allclose(np.array(gravity[1:4], float), lines[0]["gravity"], atol=1e-4)

    filter_ = read_yaml(EXAMPLES / "robot_localization.yaml")["ekf_filter_node"]["ros__parameters"]
    odometry = graph.received["odometry"][0]
    assert graph.node.count_publishers(filter_["odom0"])
    assert odometry.header.frame_id == filter_["world_frame"]
    variances = np.concatenate([part.covariance[::7] for part in (odometry.pose, odometry.twist)])
    fused = variances[np.flatnonzero(filter_["odom0_config"])]
    np.testing.assert_allclose(np.sqrt(fused[2:].sum()), lines[0]["velocity_sigma"])
    np.testing.assert_allclose(np.degrees(np.sqrt(fused[:2].sum())), lines[0]["gravity_sigma_deg"])
