import json
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from command import json_lines

import maci2_ros
from maci2_ros.evaluation.truth import load_truth
from maci2_ros.geometry.rotations import exp, from_xyzw, log, to_xyzw
from maci2_ros.io.text import read_yaml

EXAMPLES = Path(__file__).parents[1] / "examples"
OPENVINS = SimpleNamespace(**runpy.run_path(str(EXAMPLES / "to_openvins.py")))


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
    given = "\n".join(map(json.dumps, lines))
    rows = np.loadtxt(example("to_openvins.py", "--covariance", input=given).splitlines())
    assert rows.shape == (len(lines), 17 + 15 * 15)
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


def test_to_openvins_hands_over_a_states_covariance(rendered, lines):
    state, line = next(update.state for update in maci2_ros.run(rendered) if update.state), lines[0]
    mean = np.array(OPENVINS.to_openvins(state))
    assert mean.tolist() == OPENVINS.to_openvins(line)

    def its_error(error):
        """OpenVINS's JPL update, `dq * q`, takes R_imu_world to `exp(-error) @ R_imu_world`."""
        parts = {"position": 0, "velocity": 6, "gyro_bias": 9, "accel_bias": 12}
        moved = {name: line[name] + error[k : k + 3] for name, k in parts.items()}
        moved["orientation"] = to_xyzw(exp(error[3:6]) @ from_xyzw(state.orientation))
        other = np.array(OPENVINS.to_openvins(line | moved))
        return [*-log(from_xyzw(other[1:5]).T @ from_xyzw(mean[1:5])), *(other - mean)[5:]]

    jacobian = np.transpose([its_error(error) for error in 1e-7 * np.eye(22)]) / 1e-7
    expected = jacobian @ state.covariance @ jacobian.T
    np.testing.assert_allclose(OPENVINS.covariance_to_openvins(state), expected, rtol=1e-4, atol=1e-11)


def test_the_subscriber_and_robot_localizations_inputs(graph, rendered, lines):
    graph.play(rendered, once=True)
    graph.wait(lambda: graph.states and graph.received["odometry"])
    stamp, gravity, _ = (line.split() for line in example("wait_for_state.py").splitlines())
    assert int(stamp[1]) == lines[0]["stamp_ns"]
    np.testing.assert_allclose(np.array(gravity[1:4], float), lines[0]["gravity"], atol=1e-4)

    for convert in (OPENVINS.to_openvins, OPENVINS.covariance_to_openvins):
        np.testing.assert_allclose(convert(graph.states[0]), convert(lines[0]), atol=1e-6, rtol=0)

    filter_ = read_yaml(EXAMPLES / "robot_localization.yaml")["ekf_filter_node"]["ros__parameters"]
    odometry = graph.received["odometry"][0]
    assert graph.node.count_publishers(filter_["odom0"])
    assert odometry.header.frame_id == filter_["world_frame"]
    variances = np.concatenate([part.covariance[::7] for part in (odometry.pose, odometry.twist)])
    fused = variances[np.flatnonzero(filter_["odom0_config"])]
    np.testing.assert_allclose(np.sqrt(fused[2:].sum()), lines[0]["velocity_sigma"])
    np.testing.assert_allclose(np.degrees(np.sqrt(fused[:2].sum())), lines[0]["gravity_sigma_deg"])
