"""The nodes under live drivers, and under faults of the system."""

import heapq
import itertools
import subprocess
import sys
import threading
import time
from array import array
from dataclasses import fields, replace
from functools import partial
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from driver_messages import FRAMES, camera_infos, static_transforms
from ros_graph import THREE, TOGETHER, Driver, msg

# isort: split
from rcl_interfaces.srv import DescribeParameters, GetParameters
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, CompressedImage, Imu

from maci2_ros.configuration.settings import NodeSettings, Settings
from maci2_ros.io.messages import stamp_ns, xyzw
from maci2_ros.nodes import conversions, ros_extras
from maci2_ros.nodes.base import LATCHED
from maci2_ros.nodes.main import spin

LAP_NS = 6 * 10**9  # Longer than the clip, so that each lap is a new track.


def laps(driver, clip):
    for lap in range(30):
        yield from driver.messages(clip.frames, clip.samples, shift_ns=lap * LAP_NS)


def publish_infos(graph, infos, qos):
    publishers = [graph.node.create_publisher(CameraInfo, f"/{frame}/camera_info", qos) for frame in FRAMES]

    def publish():
        for publisher, frame, info in zip(publishers, FRAMES, infos, strict=True):
            publisher.publish(
                CameraInfo(header=conversions.header(0, frame), **info | {"d": info["d"].tolist()})
            )

    publish()
    return publishers, publish


def test_another_frontend_may_give_a_covariance_alone():
    message = msg.RelativePose(valid=True, covariance=1e-6 * np.eye(6).ravel())
    np.testing.assert_array_equal(conversions.pose_of(message).covariance, 1e-6 * np.eye(6))
    message.shared_gradient = array("d", [0.0] * 4)
    assert "15 shared errors, or none" in conversions.pose_of(message).lost


def test_only_the_frontend_loads_opencv():
    code = "import sys, maci2_ros.nodes.imu, maci2_ros.nodes.initializer; print('cv2' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_grey_and_colour_images_decode_alike():
    grey = np.random.default_rng(0).integers(0, 255, (6, 8), np.uint8)
    for pixels in (grey, np.dstack([grey] * 3)):
        np.testing.assert_array_equal(ros_extras.decode_grey(conversions.image_message(0, "", pixels)), grey)


def test_a_busy_node_holds_up_no_other_and_a_failure_ends_all():
    turned, closed = threading.Event(), []

    def fail():
        turned.set()
        raise ZeroDivisionError

    busy = SimpleNamespace(exit_code=None, turn=turned.wait, close=lambda: closed.append(turned.is_set()))
    with pytest.raises(ZeroDivisionError):
        spin([busy, SimpleNamespace(exit_code=None, turn=fail)], [])
    assert closed == [True]


def test_nodes_in_one_process_keep_their_own_names_parameters_and_remaps(graph, tmp_path):
    def value(node, name):
        client = graph.node.create_client(GetParameters, f"/maci2/{node}/get_parameters")
        graph.wait(client.service_is_ready, 10)
        reply = client.call_async(GetParameters.Request(names=[name]))
        graph.wait(reply.done, 10)
        return reply.result().values[0].double_value

    (file := tmp_path / "own.yaml").write_text("/**/frontend: {ros__parameters: {keyframe_period: 0.3}}")
    graph.start(TOGETHER, more=["--params-file", str(file), "--remap", "frontend:debug_image:=/picture"])
    graph.wait(lambda: all(graph.said("", by=f"/maci2/{name}") for name in THREE))
    assert [value(name, "keyframe_period") for name in THREE] == [0.3, 0.2, 0.2]
    assert [info.node_name for info in graph.node.get_publishers_info_by_topic("/picture")] == ["frontend"]
    assert {name for name, space in graph.node.get_node_names_and_namespaces() if space == "/maci2"} == {
        *THREE
    }


def test_a_drivers_calibration_beats_the_default(graph, clip):
    """Half-size compressed images, best-effort, with no TF: EuRoC's calibration could give no state."""

    def jpeg(stamp, frame, image):
        data = array("B", cv2.imencode(".jpg", cv2.pyrDown(image))[1].tobytes())
        return CompressedImage(header=conversions.header(stamp, frame), format="jpeg", data=data)

    infos = camera_infos(clip.setup.rig.stereo.halved())
    driver = Driver(graph, qos_profile_sensor_data, image_type=CompressedImage)
    zeros = [info | {"k": np.zeros(9)} for info in infos]
    publishers, _ = publish_infos(graph, zeros, LATCHED)
    graph.start(TOGETHER, accel_bias_sigma=0.1)
    graph.wait(lambda: graph.said("its K is zero"))
    for publisher in publishers:
        graph.node.destroy_publisher(publisher)
    graph.node.create_timer(0.05, publish_infos(graph, infos, qos_profile_sensor_data)[1])
    driver.wait_for_nodes()
    graph.wait(lambda: "using calibration /cam0/camera_info" in graph.log, 10)
    graph.pause(1.0)
    driver.publish(driver.messages(clip.frames, clip.samples, jpeg))
    assert graph.said("calibrating: ")
    assert len(clip.right_states(map(as_update, graph.states))) > 2
    assert "but the calibration is for" not in graph.log


def as_update(message):
    vectors = {name: xyzw(getattr(message, name)) for name in ("gravity", "velocity")}
    sigmas = {name: getattr(message, name) for name in ("stamp_ns", "gravity_sigma_deg", "velocity_sigma")}
    return SimpleNamespace(state=SimpleNamespace(**vectors, **sigmas))


def test_tf_static_gives_the_mounting(graph, clip):
    TFMessage = pytest.importorskip("tf2_msgs.msg", reason="ROS 2's wheels have no tf2_msgs").TFMessage
    rig = clip.setup.rig
    rig = replace(rig, T_imu_cam=rig.T_imu_cam + np.eye(4, k=3) * 0.001)
    transforms = [conversions.transform_message(0, *link) for link in static_transforms(rig)]
    graph.node.create_publisher(TFMessage, "/tf_static", LATCHED).publish(TFMessage(transforms=transforms))
    publish_infos(graph, camera_infos(rig.stereo), LATCHED)
    driver = Driver(graph)
    graph.start(TOGETHER, calibration="driver", accel_bias_sigma=0.1)
    driver.wait_for_nodes()
    driver.publish(driver.messages(clip.frames, clip.samples))
    assert len(clip.right_states(map(as_update, graph.states))) > 10
    # A state has the estimate, and none comes so soon from no guess.
    assert graph.states[0].stamp_ns - clip.start_ns < 0.55e9
    np.testing.assert_allclose(graph.states[0].t_imu_cam, rig.T_imu_cam.ravel(), atol=0.03)


def test_silence_clocks_and_stamps_are_named_and_a_loop_restarts(graph, clip):
    def feed(words, frames=clip.frames[:50], **changes):
        graph.received["diagnostics"].clear()
        messages = driver.messages(frames, clip.samples[:500], **changes)
        driver.publish(messages, until=lambda: graph.said(words))
        assert graph.said(words), graph.log

    for sensor in ("gyro", "accel"):
        graph.node.create_publisher(Imu, f"/camera/{sensor}/sample", 5)
    graph.start(TOGETHER, use_sim_time=True, epochs_before=40)
    graph.wait(lambda: graph.said("unite_imu_method:=2"))
    driver = Driver(graph)
    driver.wait_for_nodes()
    graph.received["diagnostics"].clear()
    one_eye = (
        item for item in driver.messages(clip.frames, clip.samples) if item[1] is not driver.cameras[1]
    )
    driver.publish(one_eye, until=lambda: graph.said("/cam1/image_raw has a publisher, but no Image"))
    assert graph.said("/cam1/image_raw has a publisher, but no Image")

    early = 120 * 10**9 - clip.frames[0].stamp_ns
    feed("stamped near 12", shift_ns=early, imu_shift_ns=-early)
    feed("the images' stamps stay at 0.000 s", image=lambda _, *rest: conversions.image_message(0, *rest))
    assert not graph.received["init_state"]

    for _ in range(2):  # As a simulator's, these stamps start near zero.
        driver.publish(driver.messages(clip.frames[:30], clip.samples[:300], shift_ns=early - 119 * 10**9))
    graph.wait(lambda: not graph.received["init_state"][-1].valid, 10)
    runs = [
        list(run)
        for valid, run in itertools.groupby(graph.received["init_state"], lambda s: s.valid)
        if valid
    ]
    assert [run[0].epoch for run in runs] == [41, 42]
    np.testing.assert_allclose(*(xyzw(run[-1].velocity) for run in runs), atol=0.005)


def test_each_node_may_start_late_or_be_killed(graph, clip):
    driver = Driver(graph)
    stream = laps(driver, clip)

    def start_and_recover(name):
        """Returns the seconds of data from the node's first word to the next state."""
        graph.received["diagnostics"].clear()
        graph.start([name])
        driver.publish(stream, until=lambda: graph.said("", by=name))
        sent, states = len(driver.sent), len(graph.states)
        driver.publish(stream, until=lambda: len(graph.states) > states)
        assert len(graph.states) > states, graph.log
        return (len(driver.sent) - sent) / 20

    def is_withdrawn_for(cause):
        return cause in graph.received["init_state"][-1].status

    graph.start(["initializer", "frontend"])
    graph.wait(lambda: graph.said("nothing publishes /imu0") or graph.said("no Image arrives"))
    assert start_and_recover("imu") < 3
    for name in reversed(THREE):
        graph.processes[name].kill()
        graph.processes[name].wait()
        if name != "initializer":  # A new lap may have withdrawn the state first, for another reason.
            cause = "waiting for IMU samples" if name == "imu" else "waiting for stereo images"
            driver.publish(stream, until=partial(is_withdrawn_for, cause))
            assert is_withdrawn_for(cause)
        epoch = graph.states[-1].epoch
        assert start_and_recover(name) < 3
        assert graph.states[-1].epoch > epoch
    states = [as_update(state) for state in graph.states]
    for update in states:
        update.state.stamp_ns = (
            clip.frames[0].stamp_ns + (update.state.stamp_ns - clip.frames[0].stamp_ns) % LAP_NS
        )
    assert clip.right_states(states)


def test_under_overload_frames_are_dropped_and_the_delay_stays_bounded(graph, clip):
    """Each frame is a keyframe, and they come many times faster than the frontend can take them."""
    driver, lags = Driver(graph), []
    graph.start(TOGETHER, keyframe_period=0.01)
    driver.wait_for_nodes()
    graph.node.create_subscription(
        msg.RelativePose,
        "/maci2/relative_pose",
        lambda pose: lags.append(time.monotonic() - driver.sent[stamp_ns(pose)]),
        1,
    )
    there_and_back = itertools.islice(itertools.cycle(clip.frames + clip.frames[::-1]), 3000)
    frames = (frame._replace(stamp_ns=k * 50_000_000) for k, frame in enumerate(there_and_back, 1))
    driver.publish(driver.messages(frames, []), rate=40)
    assert graph.said("frames were dropped")
    assert 20 < len(lags) < 2500
    assert np.median(lags[-20:]) < 1.0


def test_two_rigs_in_two_namespaces(graph, clip, euroc):
    drivers, parts = {}, {"a": slice(0, 30), "b": slice(40, 70)}
    for name in parts:
        graph.listen(f"/{name}/init_state", msg.InitState, name=name)
        drivers[name] = Driver(graph, prefix=f"/{name}")
        graph.start(
            TOGETHER, f"/{name}", left_topic="cam0/image_raw", right_topic="cam1/image_raw", imu_topic="imu0"
        )
    streams = []
    for name, driver in drivers.items():
        driver.wait_for_nodes(f"/{name}")
        frames = clip.frames[parts[name]]
        samples = [s for s in clip.samples if frames[0].stamp_ns <= s.stamp_ns <= frames[-1].stamp_ns]
        # Both rigs run at once, on the same stamps, through different motion.
        streams.append(
            driver.messages(frames, samples, shift_ns=clip.frames[0].stamp_ns - frames[0].stamp_ns)
        )
    drivers["a"].publish(heapq.merge(*streams, key=lambda item: item[0]))
    for name, part in parts.items():
        updates = clip.updates(clip.frames[part], rig=euroc.rig, imu_model="euroc")
        expected = [update.state for update in updates if update.state]
        graph.wait(lambda name=name, expected=expected: len(graph.received[name]) >= len(expected), 10)
        for message, state in zip(graph.received[name], expected, strict=False):
            np.testing.assert_allclose(as_update(message).state.velocity, state.velocity, atol=1e-6)
    assert not graph.received["init_state"]


def test_parameters_are_described_and_a_misspelt_one_is_refused(graph):
    graph.start(["imu"], accel_bias_sigma=1, someone_elses=True)
    graph.start(["initializer"], acel_bias_sigma=0.1)
    assert graph.processes["initializer"].wait(60) == 2
    assert "no parameter 'acel_bias_sigma'; did you mean accel_bias_sigma?" in graph.log
    client = graph.node.create_client(DescribeParameters, "/maci2/imu/describe_parameters")
    graph.wait(lambda: client.service_is_ready() and graph.said("", by="imu"), 60)
    known = fields(Settings) + fields(NodeSettings)
    reply = client.call_async(DescribeParameters.Request(names=[field.name for field in known]))
    graph.wait(reply.done, 20)
    for field, described in zip(known, reply.result().descriptors, strict=True):
        assert described.description
        assert len(described.floating_point_range) == isinstance(field.default, float)
