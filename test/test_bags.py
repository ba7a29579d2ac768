"""Bags as recorders and drivers leave them."""

import shutil
import tracemalloc
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from command import assert_refused, maci2_here
from driver_messages import FRAMES, camera_infos, static_transforms
from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from ruamel.yaml import YAML
from test_inputs import assert_same_rig

import maci2_ros
from maci2_ros import InputError, configure
from maci2_ros.io.bag_writer import write_bag
from maci2_ros.io.messages import ImuSample
from maci2_ros.io.recording import excerpt, open_recording
from maci2_ros.io.text import write_yaml

STORE, ROS1 = get_typestore(Stores.ROS2_JAZZY), get_typestore(Stores.ROS1_NOETIC)
ROS1.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage"))
TYPES = SimpleNamespace(**{name.rpartition("/")[2]: kind for name, kind in STORE.types.items()})


@pytest.fixture(scope="module")
def second(mh01, euroc):
    """One second of the real clip's messages."""
    return list(excerpt(open_recording(mh01, euroc.settings), 2.0, 1.0))


@pytest.fixture(scope="module")
def plain(second, euroc, tmp_path_factory):
    path = tmp_path_factory.mktemp("plain") / "bag"
    write_bag(path, "mcap", second, euroc.settings)
    return path


@cache
def states(path, **options):
    found = [u.state.to_json() for u in maci2_ros.run(path, imu_model="none", **options) if u.state]
    assert len(found) > 3
    return found


def records(path):
    with AnyReader([path]) as reader:
        return [(c.topic, at, STORE.deserialize_cdr(data, c.msgtype)) for c, at, data in reader.messages()]


def write(path, rows, compression=None):
    """(topic, time, message) rows, to a ROS 1 bag or an MCAP if the path says so, and otherwise to sqlite."""
    ros1 = path.suffix == ".bag"
    storage = rosbag2.StoragePlugin.MCAP if path.name == "mcap" else rosbag2.StoragePlugin.SQLITE3
    writer = rosbag1.Writer(path) if ros1 else rosbag2.Writer(path, version=8, storage_plugin=storage)
    if compression:
        writer.set_compression(*compression)
    with writer:
        connections = {}
        for topic, at, message in rows:
            kind = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=ROS1 if ros1 else STORE)
            data = STORE.serialize_cdr(message, kind)
            writer.write(connections[topic], at, STORE.cdr_to_ros1(data, kind) if ros1 else data)
    return path


def header(frame):
    return TYPES.Header(TYPES.Time(0, 0), frame)


def driver_bag(path, plain, infos, transforms=(), renamed=("", ""), count=30):
    """With the first `count` of the plain bag's messages."""
    rows, roi = records(plain)[:count], TYPES.RegionOfInterest(0, 0, 0, 0, False)
    start = rows[0][1]
    extra = [
        (
            f"/{frame}/camera_info",
            start,
            TYPES.CameraInfo(**{"header": header(frame), "binning_x": 0, "binning_y": 0, "roi": roi} | info),
        )
        for frame, info in zip(FRAMES, infos, strict=True)
    ]
    for parent, child, position, orientation in transforms:
        pose = TYPES.Transform(TYPES.Vector3(*position), TYPES.Quaternion(*orientation))
        extra.append(
            ("/tf_static", start, TYPES.TFMessage([TYPES.TransformStamped(header(parent), child, pose)]))
        )
    return write(path, [(topic.replace(*renamed), at, message) for topic, at, message in extra + rows])


@pytest.mark.parametrize("rectification", [True, False], ids=["baseline in P", "baseline in TF"])
@pytest.mark.parametrize("model", ["plumb_bob", "rational_polynomial", "equidistant"])
def test_camera_info_and_tf_give_the_rig(plain, tmp_path, model, rectification):
    rig = configure(config="tumvi" if model == "equidistant" else "euroc").rig
    bag = driver_bag(
        tmp_path / "bag", plain, camera_infos(rig.stereo, model, rectification), static_transforms(rig)
    )
    assert_same_rig(configure(recording=bag).rig, rig)


def test_a_ros1_driver_gives_the_states_of_the_file_and_loses_to_a_named_calibration(plain, euroc, tmp_path):
    stereo = euroc.rig.stereo
    other = replace(stereo, left=replace(stereo.left, fx=stereo.left.fx + 0.01))
    bag = driver_bag(tmp_path / "a.bag", plain, camera_infos(other), static_transforms(euroc.rig), count=None)
    read = configure(recording=bag)
    assert (read.rig.stereo.left.fx, read.settings.accel_bias_sigma) == (other.left.fx, 0.6)
    assert configure(recording=bag, config="euroc").rig.stereo.left.fx == stereo.left.fx
    assert configure(recording=bag, config="euroc", calibration="driver").rig.stereo.left.fx == other.left.fx
    # A driver's transform is trusted less than a file's, so the two differ a little.
    np.testing.assert_allclose(
        states(bag, accel_bias_sigma=0.1)[-1]["velocity"], states(plain)[-1]["velocity"], atol=5e-3
    )


def test_without_tf_the_mounting_is_estimated(plain, euroc, tmp_path):
    read = configure(recording=driver_bag(tmp_path / "bag", plain, camera_infos(euroc.rig.stereo)))
    assert read.settings.calibrate
    assert_same_rig(replace(read.rig, T_imu_cam=euroc.rig.T_imu_cam), euroc.rig)


def test_rectified_topics_take_p_and_the_turned_view(plain, euroc, tmp_path):
    infos = camera_infos(euroc.rig.stereo)
    bag = driver_bag(
        tmp_path / "bag", plain, infos, static_transforms(euroc.rig), ("image_raw", "image_rect")
    )
    rig = configure(recording=bag, left_topic="/cam0/image_rect", right_topic="/cam1/image_rect").rig
    assert (rig.stereo.right.fx, rig.stereo.right.cx, rig.stereo.right.distortion) == (
        *infos[1]["p"][[0, 2]],
        (),
    )
    np.testing.assert_allclose(
        rig.stereo.T_right_left[:3], np.c_[np.eye(3), [-euroc.rig.stereo.baseline, 0, 0]], atol=1e-9
    )
    np.testing.assert_allclose(
        rig.T_imu_cam[:3, :3] @ infos[0]["r"].reshape(3, 3), euroc.rig.T_imu_cam[:3, :3], atol=1e-9
    )


def test_the_habits_of_realsense_and_oak_drivers(plain, euroc, tmp_path):
    left, right = camera_infos(euroc.rig.stereo)
    realsense = left, right | {"header": header("cam0")}  # Its right CameraInfo has the left frame's id.
    oak = left | {"p": right["p"]}, right | {"p": left["p"]}
    for name, infos in (("realsense", realsense), ("oak", oak)):
        bag = driver_bag(tmp_path / name, plain, infos, static_transforms(euroc.rig))
        assert_same_rig(configure(recording=bag).rig, euroc.rig)


def test_binning_and_a_region_of_interest(plain, euroc, tmp_path):
    cropped = {"binning_x": 2, "binning_y": 2, "roi": TYPES.RegionOfInterest(40, 20, 400, 640, False)}
    bag = driver_bag(tmp_path / "bag", plain, [info | cropped for info in camera_infos(euroc.rig.stereo)])
    camera, whole = configure(recording=bag).rig.stereo.left, euroc.rig.stereo.left
    assert (camera.width, camera.height, camera.fx, camera.cx) == pytest.approx(
        (320, 200, whole.fx / 2, (whole.cx - 40) / 2)
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"k": np.zeros(9), "p": np.zeros(12)}, "/cam0/camera_info: its K is zero"),
        ({"p": np.eye(3, 4).ravel()}, "the cameras are 0 m apart"),
        ({"distortion_model": "double_sphere"}, "double_sphere is not supported"),
    ],
)
def test_a_useless_camera_info_is_named(plain, euroc, tmp_path, change, words):
    bag = driver_bag(tmp_path / "bag", plain, [info | change for info in camera_infos(euroc.rig.stereo)])
    with pytest.raises(InputError, match=words):
        configure(recording=bag)


def test_a_drivers_config_never_falls_back_on_euroc(plain):
    topics = {"left_topic": "/cam0/image_raw", "right_topic": "/cam1/image_raw", "imu_topic": "/imu0"}
    for config in ("realsense", "zed", "oak_d"):
        with pytest.raises(InputError, match="no CameraInfo was recorded on /cam0/camera_info"):
            configure(recording=plain, config=config, **topics)


def encoded(encoding, convert):
    def change(message):
        pixels = convert(message.data.reshape(message.height, message.width))
        rows = np.pad(pixels.reshape(message.height, -1).view(np.uint8), ((0, 0), (0, 12)))
        return replace(message, encoding=encoding, step=rows.shape[1], data=rows.ravel())

    return change


def compressed(message):
    png = cv2.imencode(".png", message.data.reshape(message.height, message.width))[1]
    return TYPES.CompressedImage(message.header, "mono8; png compressed mono8", png.ravel())


@pytest.mark.parametrize(
    "change",
    [
        encoded("mono16", lambda grey: grey.astype("<u2") * 16),
        encoded("bgra8", lambda grey: np.dstack([grey] * 4)),
        encoded("bayer_grbg8", lambda grey: grey),
        encoded("yuv422_yuy2", lambda grey: np.dstack([grey, 0 * grey + 128])),
        compressed,
    ],
    ids=["mono16", "bgra8", "Bayer", "YUV", "compressed"],
)
def test_image_encodings(plain, tmp_path, change):
    suffix = "/compressed" * (change is compressed)
    rows = [(t + suffix, at, change(m)) if "image" in t else (t, at, m) for t, at, m in records(plain)]
    state, expected = states(write(tmp_path / "bag", rows))[-1], states(plain)[-1]
    assert (
        np.linalg.norm(np.subtract(state["velocity"], expected["velocity"])) < 2 * expected["velocity_sigma"]
    )


@pytest.mark.parametrize(
    ("name", "compression"),
    [
        ("lz4.bag", [rosbag1.Writer.CompressionFormat.LZ4]),
        ("file", [rosbag2.CompressionMode.FILE, rosbag2.CompressionFormat.ZSTD]),
        ("message", [rosbag2.CompressionMode.MESSAGE, rosbag2.CompressionFormat.ZSTD]),
    ],
)
def test_compressed_bags(plain, tmp_path, name, compression):
    assert states(write(tmp_path / name, records(plain), compression)) == states(plain)


def test_split_bags(plain, tmp_path):
    rows, ros1, ros2 = records(plain), tmp_path / "ros1", tmp_path / "ros2"
    ros1.mkdir()
    metadata = YAML(typ="safe").load(write(ros2, rows) / "metadata.yaml")
    (ros2 / "ros2.db3").unlink()
    for k, part in enumerate((rows[:111], rows[111:])):
        write(ros1 / f"part_{9 + k}.bag", part)
        shutil.copy(write(tmp_path / f"part_{k}", part) / f"part_{k}.db3", ros2)
    metadata["rosbag2_bagfile_information"]["relative_file_paths"] = ["part_0.db3", "part_1.db3"]
    write_yaml(ros2 / "metadata.yaml", metadata)
    assert states(ros1) == states(ros2) == states(plain)


def test_a_bag_whose_recorder_was_killed_names_the_repair(plain, tmp_path):
    ros1, ros2 = write(tmp_path / "a.bag", records(plain)[:30]), shutil.copytree(plain, tmp_path / "b")
    data = ros1.read_bytes()
    at = data.index(b"index_pos=") + 10
    ros1.write_bytes(data[:at] + bytes(8) + data[at + 8 :])
    (ros2 / "metadata.yaml").unlink()
    for path in (ros1, shutil.copy(ros1, tmp_path / "a.bag.active"), ros2):
        with pytest.raises(InputError, match=r"unindexed.*reindex"):
            maci2_ros.run(path)


def restamped(plain, tmp_path, word, change):
    rows = records(plain)
    for topic, _, message in rows:
        if word in topic:
            stamp = message.header.stamp
            message.header.stamp = TYPES.Time(*divmod(change(stamp.sec * 10**9 + stamp.nanosec), 10**9))
    return write(tmp_path / "bag", rows)


def test_stereo_stamps_2_ms_apart_work(plain, tmp_path):
    assert states(restamped(plain, tmp_path, "cam1", lambda stamp: stamp + 2_000_000)) == states(plain)


@pytest.mark.parametrize(
    ("word", "change", "words"),
    [
        ("cam", lambda stamp: stamp % 10**10 + 120 * 10**9, "s and the IMU near 140363659"),
        ("imu", lambda stamp: stamp % 10**10, "on different clocks"),
        ("cam", lambda _: 0, "the images' stamps stay at 0.000 s"),
        ("imu", lambda _: 0, "the IMU's stamps stay at 0.000 s"),
        ("cam1", lambda stamp: stamp + 20_000_000, "never within 5 ms"),
    ],
)
def test_wrong_clocks_are_named(plain, tmp_path, word, change, words):
    assert_refused(maci2_here("run", restamped(plain, tmp_path, word, change)), words)


def test_a_missing_camera_and_separate_imu_topics_are_named(plain, tmp_path):
    rows = records(plain)
    apart = [
        (f"/{s}/sample" if "imu" in t else t, at, m) for t, at, m in rows[:40] for s in ("gyro", "accel")
    ]
    for name, changed, words in (
        ("other", [(t.replace("cam1", "r"), *rest) for t, *rest in rows], "set right_topic to one of /cam0"),
        ("apart", apart, "only /accel/sample, /gyro/sample.*unite_imu_method:=2"),
    ):
        with pytest.raises(InputError, match=words):
            maci2_ros.run(write(tmp_path / name, changed))


def test_reading_holds_only_a_few_images_at_a_time(mh01_bags, euroc):
    for bag in mh01_bags.values():
        recording = open_recording(bag, euroc.settings)
        tracemalloc.start()
        count = sum(not isinstance(message, ImuSample) for message in excerpt(recording))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert count == 480
        assert peak < 0.1 * count * 752 * 480
