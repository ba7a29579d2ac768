import re
import runpy
import signal
from functools import partial

import numpy as np
import pytest
from command import json_lines, maci2
from real_clip import Clip
from ros_graph import THREE, TOGETHER, msg
from scipy.spatial.transform import Rotation
from synthetic import simulated
from test_examples import EXAMPLES

# isort: split
from nav_msgs.msg import Odometry, Path
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import Image, Imu, PointCloud2
from std_srvs.srv import Trigger
from visualization_msgs.msg import MarkerArray

import maci2_ros
from maci2_ros.base.errors import InputError
from maci2_ros.configuration.base_frame import given_imu_pose
from maci2_ros.configuration.settings import NodeSettings
from maci2_ros.geometry.rotations import transform
from maci2_ros.io import images
from maci2_ros.io.bag_writer import write_bag
from maci2_ros.io.messages import SIDES, ImuSample, stamp_ns, xyzw
from maci2_ros.io.messages import Image as RecordedImage
from maci2_ros.io.recording import excerpt, open_recording
from maci2_ros.io.text import read_yaml
from maci2_ros.nodes import conversions
from maci2_ros.nodes.base import LATCHED
from maci2_ros.nodes.local_graph import installed_prefix
from maci2_ros.nodes.packed import Packer, unpack_imu
from maci2_ros.nodes.topic_input import TopicInput

IMU_IN_BASE = "0.3 -0.1 0.2 0.5 -1.0 2.0"
T_BASE_IMU = transform(Rotation.from_euler("xyz", [0.5, -1.0, 2.0]).as_matrix(), np.array([0.3, -0.1, 0.2]))


def assert_same_odometry(messages, offline):
    """Live, each state comes a little later, so the two differ by its correction."""
    expected = {odometry.stamp_ns: odometry.of_base(T_BASE_IMU) for odometry in offline}
    assert {(message.header.frame_id, message.child_frame_id) for message in messages} == {
        ("odom", "base_link")
    }
    assert set(np.diff([stamp_ns(message) for message in messages])) == {5_000_000}
    pairs = [(message, expected[stamp_ns(message)]) for message in messages if stamp_ns(message) in expected]
    assert len(pairs) > len(expected) / 3
    errors = [
        (*xyzw(live.pose.pose.position) - own.position, *xyzw(live.twist.twist.linear) - own.velocity)
        for live, own in pairs
    ]
    assert np.median(np.abs(errors), axis=0).max() < 0.005


def assert_same_states(messages, lines):
    assert [message.stamp_ns for message in messages] == [line["stamp_ns"] for line in lines]
    for message, line in zip(messages, lines, strict=True):
        assert stamp_ns(message) == message.stamp_ns
        for key, expected in line.items():
            value = getattr(message, key.lower())
            np.testing.assert_allclose(
                xyzw(value) if hasattr(value, "x") else value,
                np.ravel(expected),
                atol=1e-6,
                rtol=0,
                err_msg=key,
            )


@pytest.mark.parametrize(("storage", "rate", "executables"), [("ros1", 1, TOGETHER), ("mcap", 3, THREE)])
def test_a_real_bag_gives_the_states_of_maci2_run(graph, mh01_bags, euroc, storage, rate, executables):
    bag = mh01_bags[storage]
    expected, keyframes = json_lines("run", bag), [update.stamp_ns for update in maci2_ros.run(bag)]
    graph.play(bag, executables, rate=rate)
    graph.wait_for_withdrawal()
    assert len(expected) > 50
    assert_same_states(graph.states, expected)
    for topic in ("relative_pose", "preintegration"):
        assert [stamp_ns(message) for message in graph.received[topic]] == keyframes
    assert graph.stop() == dict.fromkeys([*executables, "player"], 0)
    assert f"first state of epoch 1: gravity [{expected[0]['gravity'][0]:.3f} " in graph.log
    start_ns = open_recording(bag, euroc.settings).span_ns[0]
    first, last = ((expected[k]["stamp_ns"] - start_ns) / 1e9 for k in (0, -1))
    assert f"gave {len(expected)} states, the first after {first:.2f} s" in graph.log
    assert f"the last, after {last:.2f} s: gravity [{expected[-1]['gravity'][0]:.3f} " in graph.log
    assert not re.search("waiting for (stereo|images|samples|IMU)|nothing publishes|withdrawn", graph.log)


def test_the_player_skips_an_imu_that_runs_alone_and_says_why_there_was_no_state(graph, rendered, tmp_path):
    clip = Clip(rendered, duration=0.3)
    pictures = [
        RecordedImage(frame.stamp_ns, side, getattr(frame, side).copy)
        for frame in clip.frames
        for side in SIDES
    ]
    first_ns, last_ns = pictures[0].stamp_ns, pictures[-1].stamp_ns
    before, after = (
        [clip.samples[0]._replace(stamp_ns=from_ns + k * 10**8) for k in range(5)]
        for from_ns in (first_ns - 6 * 10**8, last_ns + 10**9)
    )
    recorded = sorted([*before, *clip.samples, *pictures, *after], key=lambda item: item.stamp_ns)
    write_bag(tmp_path / "bag", "mcap", recorded, clip.setup.settings)
    graph.listen("/imu0", Imu)
    graph.play(tmp_path / "bag", config=str(rendered / "maci2.yaml"), calibration=str(rendered))
    graph.wait(lambda: graph.processes["player"].poll() is not None)
    stamps = [stamp_ns(sample) for sample in graph.received["imu0"]]
    assert first_ns - 10**7 < stamps[0] < last_ns < stamps[-1] < after[0].stamp_ns
    assert graph.processes["player"].returncode == 1
    assert "gave no state: collecting keyframes" in graph.log


def test_odometry_covariance_and_the_latched_withdrawal(graph, rendered):
    graph.listen("/maci2/fast_odometry", Odometry)
    graph.listen("/mavros/odometry/out", Odometry, name="px4")
    runpy.run_path(str(EXAMPLES / "to_px4.py"))["relay"](graph.node)
    graph.play(rendered, rate=2, start=1, base_frame="base_link", imu_in_base=IMU_IN_BASE)
    graph.wait_for_withdrawal()
    fast = []
    expected = [u.state for u in maci2_ros.run(rendered, start=1.0, on_odometry=fast.append) if u.state]
    assert_same_odometry(graph.received["fast_odometry"], fast)
    assert np.median(np.diff([stamp_ns(message) for message in graph.received["px4"]])) == 25_000_000
    assert len(graph.received["odometry"]) == len(graph.states) == len(expected)
    state, odometry, covariance = graph.states[-1], graph.received["odometry"][-1], expected[-1].covariance
    np.testing.assert_allclose(state.covariance.reshape(22, 22), covariance, rtol=1e-4, atol=1e-12)
    assert (odometry.header, odometry.child_frame_id) == (state.header, "imu0")
    assert (odometry.pose.pose.orientation, odometry.twist.twist.linear) == (
        state.orientation,
        state.velocity,
    )
    np.testing.assert_array_equal(
        odometry.pose.covariance.reshape(6, 6), state.covariance.reshape(22, 22)[:6, :6]
    )
    graph.listen("/maci2/init_state", msg.InitState, LATCHED, "late")
    graph.wait(lambda: graph.received["late"], 10)
    assert not graph.received["late"][0].valid
    assert "waiting for stereo images" in graph.received["late"][0].status


def test_two_swapped_views_in_one_image_pass_through_the_player_and_the_frontend(graph, rendered, tmp_path):
    clip, topic = Clip(rendered, duration=1.0), "/cam0/image_raw"
    wide = [RecordedImage(t, "left", partial(np.hstack, (right, left))) for t, left, right in clip.frames]
    write_bag(tmp_path / "bag", "mcap", [*clip.samples, *wide], clip.setup.settings)
    own = {"config": str(rendered / "maci2.yaml"), "calibration": str(rendered)}
    graph.play(tmp_path / "bag", right_topic=topic, swap_cameras=True, rate=2, **own)
    graph.wait(lambda: len(graph.states) >= 4)
    expected = maci2_ros.run(rendered, duration=1.0)
    assert_same_states(graph.states[:4], [update.state.to_json() for update in expected if update.state][:4])


def test_once_publishes_one_state_until_reset(graph, rendered):
    graph.play(rendered, once=True, rate=0.5)
    graph.wait(lambda: graph.states)
    assert not graph.node.count_subscribers("/maci2/fix")  # Nobody wants the fast odometry.
    graph.wait(lambda: not graph.node.count_subscribers("/cam0/image_raw"), 5)
    graph.pause(0.5)
    assert len(graph.received["init_state"]) == 1
    reply = graph.node.create_client(Trigger, "/maci2/reset").call_async(Trigger.Request())
    graph.wait(lambda: reply.done() and len(graph.states) == 2, 20)
    assert reply.result().success
    first, *withdrawals, second = graph.received["init_state"]
    assert (first.epoch, second.epoch) == (1, 2)
    assert {(state.valid, state.epoch) for state in withdrawals} == {(False, 1)}
    assert (withdrawals[0].reason, withdrawals[-1].reason) == ("restarted", "collecting")


def test_a_best_effort_driver_works(graph, rendered, euroc):
    qos = QoSProfile(depth=50, reliability=ReliabilityPolicy.BEST_EFFORT)
    topics = {"left": (Image, "/left"), "right": (Image, "/right"), "imu": (Imu, "/gyro")}
    graph.start(TOGETHER, left_topic="/left", right_topic="/right", imu_topic="/gyro", imu_model="none")
    graph.wait(
        lambda: (
            graph.said("nothing publishes /left")
            and graph.said("nothing publishes /gyro")
            and graph.said("waiting for stereo")
        )
    )
    publishers = {
        name: graph.node.create_publisher(kind, topic, qos) for name, (kind, topic) in topics.items()
    }
    graph.wait(lambda: all(publisher.get_subscription_count() for publisher in publishers.values()), 10)
    for message in excerpt(open_recording(rendered, euroc.settings)):
        if isinstance(message, ImuSample):
            publishers["imu"].publish(conversions.imu_message(message, "body"))
        else:
            publishers[message.side].publish(
                conversions.image_message(message.stamp_ns, "eye", message.decode())
            )
            graph.pause(0.01)
    assert len(graph.states) > 10
    assert graph.states[-1].child_frame_id == "body"


def test_a_wrong_topic_and_a_wrong_size_are_explained(graph):
    graph.start(TOGETHER)
    cameras = [graph.node.create_publisher(Image, f"/cam{k}/image_raw", 5) for k in range(2)]
    graph.node.create_publisher(Imu, "/camera/imu", 5)
    graph.wait(
        lambda: (
            graph.said("set imu_topic to one of /camera/imu")
            and all(c.get_subscription_count() for c in cameras)
        )
    )
    assert "set imu_topic" not in graph.log
    graph.wait(lambda: "set imu_topic to one of /camera/imu" in graph.log, 10)  # Once it has lasted.
    for k in range(10):
        cameras[k % 2].publish(
            conversions.image_message(10**9 + k // 2 * 10**8, "eye", np.zeros((480, 640), np.uint8))
        )
    graph.wait(lambda: graph.said("640x480, but the calibration is for 752x480"), 10)
    assert graph.stop(signal.SIGTERM) == dict.fromkeys(TOGETHER, 0)
    assert graph.log.count("640x480") == 1
    assert not graph.received["init_state"]


def test_samples_wait_in_cdr_without_waking_the_executor(graph):
    """This leans on rclpy's undocumented `take_message`, so run it on each new distribution."""
    samples = TopicInput(graph.node, "/samples", [Imu], 20, None)
    samples.follow()
    publisher = graph.node.create_publisher(Imu, "/samples", 20)
    graph.wait(publisher.get_subscription_count, 10)
    sent = [conversions.imu_message(ImuSample(k, (k, 2, 3), (4, 5, 6)), "f" * k) for k in range(9)]
    for message in sent:
        publisher.publish(message)
    graph.pause(0.3)
    assert [deserialize_message(data, Imu) for data in samples.take()] == sent
    assert not list(samples.take())


@pytest.mark.parametrize("letters", range(9))
def test_the_packed_messages_are_rclpys(letters):
    name, rng = "f" * letters, np.random.default_rng(letters)
    sent = conversions.imu_message(ImuSample(1_700_000_000_000_000_005, (1, 2, 3), (4, 5, 6)), name)
    assert unpack_imu(serialize_message(sent)) == (stamp_ns(sent), name, (1, 2, 3, 4, 5, 6))
    root, twist = rng.standard_normal((12, 12)), rng.standard_normal(6)
    odometry = maci2_ros.Odometry.of(stamp_ns(sent), T_BASE_IMU, twist, root @ root.T)
    message = deserialize_message(Packer("odom", name).odometry(odometry), Odometry)
    assert (stamp_ns(message), message.header.frame_id, message.child_frame_id) == (
        stamp_ns(sent),
        "odom",
        name,
    )
    assert message.pose.pose == conversions.pose(T_BASE_IMU[:3, 3], odometry.orientation)
    assert [*xyzw(message.twist.twist.linear), *xyzw(message.twist.twist.angular)] == twist.tolist()
    np.testing.assert_allclose(message.pose.covariance.reshape(6, 6), root[:6] @ root[:6].T)
    np.testing.assert_allclose(message.twist.covariance.reshape(6, 6), root[6:] @ root[6:].T)


def test_a_fix_survives_its_message():
    fix = [update.state for update in simulated(duration=1.0).run()][-1].fix
    other = conversions.fix_of(conversions.fix_message(fix, "odom"))
    for given, taken in ((fix, other), (fix.imu, other.imu)):
        for name in vars(given).keys() - {"imu"}:
            np.testing.assert_allclose(getattr(taken, name), getattr(given, name), atol=1e-14, err_msg=name)


def test_the_imus_pose_in_the_base_is_given_by_angles_or_a_quaternion():
    by_quaternion = str(
        [0.3, -0.1, 0.2, *Rotation.from_matrix(T_BASE_IMU[:3, :3]).as_quat().round(4).tolist()]
    )
    for text in (IMU_IN_BASE, by_quaternion):
        given = given_imu_pose(NodeSettings(base_frame="base_link", imu_in_base=text))
        np.testing.assert_allclose(given, T_BASE_IMU, atol=1e-3)


@pytest.mark.parametrize(
    ("frame", "text", "words"),
    [
        ("", IMU_IN_BASE, "needs base_frame"),
        ("odom", "", "are both odom"),
        ("base_link", "0 0 0.1", "must be .x y z roll"),
        ("base_link", "0,1 0 0 0 0 1", "must be .x y z roll"),
        ("base_link", "0 0 nan 0 0 0", "must be .x y z roll"),
        ("base_link", "0 0 0 0 0 90", "radians"),
        ("base_link", "0 0 0 0 0 0 0", "quaternion"),
    ],
)
def test_a_bad_base_is_refused(frame, text, words):
    with pytest.raises(InputError, match=words):
        given_imu_pose(NodeSettings(base_frame=frame, imu_in_base=text))


def test_another_nodes_parameters_are_ignored(graph):
    graph.start(["initializer"], plugins=[], left_topic="/mine")
    graph.wait(lambda: graph.said("waiting for stereo images on /mine"), 60)
    assert graph.stop() == {"initializer": 0}


@pytest.mark.parametrize("executables", [TOGETHER, THREE])
def test_a_missing_bag_is_reported_once(graph, tmp_path, executables):
    graph.start([*executables, "player"], bag=str(tmp_path / "missing.bag"))
    codes = {name: process.wait(60) for name, process in graph.processes.items()}
    assert {name: code for name, code in codes.items() if code} == {executables[-1]: 2}
    assert graph.log == f"maci2: {tmp_path}/missing.bag does not exist\n"


def test_landmarks_are_published_with_their_covariance(graph, rendered):
    clouds = pytest.importorskip(
        "sensor_msgs_py.point_cloud2", reason="ROS 2's wheels have no sensor_msgs_py"
    )
    graph.listen("/maci2/landmarks", PointCloud2)
    graph.play(rendered)
    graph.wait(lambda: graph.received["landmarks"])
    points = clouds.read_points(graph.received["landmarks"][0])
    assert len(points) > 50
    assert 0.5 < np.median(points["z"]) < 6
    assert np.median(points["cov_zz"]) > np.median(points["cov_yy"]) > 0


@pytest.mark.live
def test_the_demo_prints_states_beside_the_truth(rendered):
    result = maci2("demo", rendered)
    assert result.returncode == 0, result.stderr
    errors = [
        [float(part.split()[0]) for part in line.split("Δ")[1:]]
        for line in result.stdout.splitlines()
        if "truth" in line
    ]
    assert len(errors) > 15
    assert (np.array(errors) < (2.0, 0.1)).all()


def test_live_calibration_equals_the_offline_one_and_is_saved(graph, tumvi, tmp_path):
    def save():
        reply = client.call_async(Trigger.Request())
        graph.wait(reply.done, 20)
        return reply.result()

    client = graph.node.create_client(Trigger, "/maci2/save_calibration")
    graph.play(tumvi, calibrate=True, start=17, calibration_output=str(tmp_path / "out"))
    graph.wait(client.service_is_ready)
    assert "no estimated calibration yet" in save().message
    graph.wait_for_withdrawal()
    assert_same_states(graph.states, json_lines("run", tumvi, "--calibrate", "--start", 17))
    assert graph.said("calibrating: ")
    assert graph.said("calibration to ")
    assert [save().success, save().success] == [True, False]
    saved = maci2_ros.configure(calibration=tmp_path / "out").rig
    np.testing.assert_allclose(saved.T_imu_cam.ravel(), graph.states[-1].t_imu_cam, atol=1e-12)


def test_the_views_are_made_only_for_subscribers(graph, rendered):
    graph.play(rendered, rate=0.7)
    graph.wait(lambda: len(graph.states) > 3)
    for topic, kind in (("path", Path), ("markers", MarkerArray), ("debug_image", Image)):
        graph.listen(f"/maci2/{topic}", kind)
    graph.wait_for_withdrawal()
    state, path = graph.states[-1], graph.received["path"][-1]
    assert 3 < len(path.poses) <= len(graph.states) - 3
    assert path.poses[-1].pose.position == state.position
    gravity, velocity = graph.received["markers"][-1].markers
    assert gravity.pose.orientation == state.orientation
    np.testing.assert_allclose(xyzw(gravity.points[1]), 0.05 * xyzw(state.gravity))
    np.testing.assert_allclose(xyzw(velocity.points[1]), xyzw(state.velocity))
    picture = images.unpack(graph.received["debug_image"][-1]).astype(int)
    assert np.count_nonzero(picture[..., 1] - picture[..., [0, 2]].max(axis=2) > 100) > 1000
    shown = read_yaml(installed_prefix() / "share/maci2_ros/launch/init.rviz")["Visualization Manager"][
        "Displays"
    ]
    topics = {display["Topic"]["Value"] for display in shown if "Topic" in display}
    assert topics - {"landmarks"} == {"path", "markers", "debug_image"}


def test_tf_is_published_when_asked(graph, rendered):
    graph.listen(
        "/tf", pytest.importorskip("tf2_msgs.msg", reason="ROS 2's wheels have no tf2_msgs").TFMessage
    )
    graph.play(rendered, publish_tf=True, once=True)
    graph.wait(lambda: graph.states and graph.received["tf"])
    body, camera = graph.received["tf"][0].transforms
    assert [(t.header.frame_id, t.child_frame_id) for t in (body, camera)] == [
        ("odom", "imu0"),
        ("imu0", "cam0"),
    ]
    assert body.transform.rotation == graph.states[0].orientation
    assert camera.transform.translation.y == graph.states[0].t_imu_cam[7]


def test_tf_gives_the_base_and_takes_its_pose(graph, rendered):
    TFMessage = pytest.importorskip("tf2_msgs.msg", reason="ROS 2's wheels have no tf2_msgs").TFMessage
    graph.listen("/tf", TFMessage)
    graph.listen("/maci2/fast_odometry", Odometry)
    graph.play(rendered, base_frame="base_link", publish_tf=True)
    graph.wait(lambda: graph.said("/tf_static does not join base_link to imu0"))
    link = T_BASE_IMU[:3, 3], Rotation.from_matrix(T_BASE_IMU[:3, :3]).as_quat()
    static = TFMessage(transforms=[conversions.transform_message(0, "base_link", "imu0", *link)])
    graph.node.create_publisher(TFMessage, "/tf_static", LATCHED).publish(static)
    graph.wait_for_withdrawal()
    offline, messages = [], graph.received["fast_odometry"]
    list(maci2_ros.run(rendered, on_odometry=offline.append))
    assert_same_odometry(messages, offline)
    links = [link for message in graph.received["tf"] for link in message.transforms]
    assert {(link.header.frame_id, link.child_frame_id) for link in links} == {("odom", "base_link")}
    assert (links[-1].header, links[-1].transform.rotation) == (
        messages[-1].header,
        messages[-1].pose.pose.orientation,
    )
