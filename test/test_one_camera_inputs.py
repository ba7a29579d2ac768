"""One camera's calibration and images reach the frontend however they are stored, and results leave."""

import json
import shutil
from dataclasses import replace
from itertools import islice
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
from command import assert_refused, maci2_here
from driver_messages import camera_infos, static_transforms
from test_bags import driver_bag, header, records, write
from test_calibration_files import estimate, save, vins_config, written
from test_camera_choice import FRONT, chain_of, old_orb_slam3
from test_inputs import EUROC, assert_same_rig
from test_layouts import FRAMES_NS, PIXELS, kalibr_folder, kitti_drive, messages

from maci2_ros import InputError, Pipeline, configure, run
from maci2_ros.configuration.settings import Settings
from maci2_ros.evaluation.scoring import score, summarize
from maci2_ros.evaluation.truth import load_truth
from maci2_ros.geometry.relative_pose import SHARED_ERRORS, Interval, RelativePose, Revision
from maci2_ros.geometry.rig import Stereo
from maci2_ros.geometry.rotations import invert, to_xyzw
from maci2_ros.io.bag_writer import write_bag
from maci2_ros.io.calibration_export import CAMCHAIN, calibration_files, camchain, save_files
from maci2_ros.io.messages import ImuSample, StereoFrame
from maci2_ros.io.recording import excerpt, open_recording, paired
from maci2_ros.io.text import read_yaml
from maci2_ros.io.writers import write_asl

CURE = "set cameras to cam0"


def alone(rig, number):
    """One camera of a pair, as a rig."""
    stereo = rig.stereo
    T_imu_cam = rig.T_imu_cam @ invert(stereo.T_right_left) if number else rig.T_imu_cam
    return replace(rig, stereo=Stereo.single(stereo.right if number else stereo.left), T_imu_cam=T_imu_cam)


def unmounted(rig):
    return replace(rig, T_imu_cam=np.eye(4))


def frames(path, **options):
    setup = configure(recording=path, **options)
    found = paired(excerpt(open_recording(path, setup.settings)))
    return setup, [message for message in found if isinstance(message, StereoFrame)]


def assert_reads(path, rig, number, **options):
    """The tiny recording gives that camera's images, with that camera's calibration."""
    setup, found = frames(path, **options)
    assert_same_rig(setup.rig, alone(rig, number))
    assert [(frame.stamp_ns, frame.right) for frame in found] == [(stamp, None) for stamp in FRAMES_NS]
    np.testing.assert_array_equal([frame.left for frame in found], PIXELS[:, number])


def stored(path, storage, numbers=(0, 1), pixels=PIXELS):
    if storage == "kalibr":
        return kalibr_folder(path, {f"cam{k}": pixels[:, k] for k in numbers})
    sides = [("left", "right")[k] for k in numbers]
    kept = (m for m in messages(pixels) if isinstance(m, ImuSample) or m.side in sides)
    if storage == "asl":
        write_asl(path / "mav0", kept)
    else:
        write_bag(path := path.with_suffix(".bag" if storage == "ros1" else ""), storage, kept, Settings())
    return path


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    return {storage: stored(tmp_path_factory.mktemp("pair") / "it", storage) for storage in ("asl", "mcap")}


@pytest.mark.parametrize("number", [0, 1])
def test_a_picked_camera_has_its_own_mounting_offset_and_topic(euroc, tmp_path, number):
    chain = chain_of(euroc.rig, ["left", "right"])
    chain["cam0"]["timeshift_cam_imu"], chain["cam1"]["timeshift_cam_imu"] = 0.001, 0.002
    read = configure(calibration=written(tmp_path / "it.yaml", chain), cameras=f"cam{number}")
    assert_same_rig(read.rig, alone(euroc.rig, number))
    assert read.rig.time_offset == (0.001, 0.002)[number]
    assert read.settings.image_topics == (tuple(FRONT.values())[number],)
    assert read.settings.imu_model == "euroc"


@pytest.mark.parametrize(
    ("places", "options", "topic"),
    [
        ("left right", {"cameras": "cam1", "left_topic": "/mine"}, "/mine"),
        ("left right", {"cameras": "cam0", "right_topic": "/mine"}, "/mine"),
        ("left right", {"cameras": "cam1", "left_topic": "/l", "right_topic": "/r"}, "/r"),
        ("left right", {"cameras": "cam1", "left_topic": FRONT["right_topic"]}, FRONT["right_topic"]),
        ("left right", {"cameras": "cam0", "swap_cameras": True}, FRONT["right_topic"]),
        ("right left", {"cameras": "cam0", **FRONT}, FRONT["right_topic"]),
        ("a left right", {"cameras": "cam1", **FRONT}, FRONT["left_topic"]),
        ("a b left right", {"cameras": "cam3"}, FRONT["right_topic"]),
        ("right", FRONT, FRONT["right_topic"]),
        ("left", {"left_topic": "/cam1/image_raw", "cameras": ""}, "/cam1/image_raw"),
    ],
    ids=str,
)
def test_the_topic_of_one_camera(euroc, tmp_path, places, options, topic):
    file = written(tmp_path / "it.yaml", chain_of(euroc.rig, places.split()))
    settings = configure(calibration=file, **options).settings
    assert (settings.image_topics, settings.side_by_side) == ((topic,), False)
    assert configure(**vars(settings)).settings == settings  # As `ros2 param dump` would give them back.


def test_a_topic_that_is_another_cameras_is_refused():
    with pytest.raises(InputError, match="is not cam1's: set cameras to cam0"):
        configure(cameras="cam1", left_topic="/cam0/image_raw")


def info_file(info):
    keys = "camera_matrix", "distortion_coefficients", "rectification_matrix", "projection_matrix"
    matrices = {key: {"data": info[letter].tolist()} for letter, key in zip("kdrp", keys, strict=True)}
    return {"image_width": 752, "image_height": 480} | matrices


def sensor_file(folder, rig):
    camera = camchain(rig, Settings())["cam0"]
    folder.mkdir(parents=True, exist_ok=True)
    keys = {key: camera[key] for key in camera.keys() - {"T_cam_imu", "rostopic"}}
    return written(folder / "sensor.yaml", keys | {"T_BS": {"data": rig.T_imu_cam.ravel().tolist()}})


def vins_mono(folder, rig, **changes):
    T, lens = rig.T_imu_cam, read_yaml(vins_config(folder, rig).with_name("left.yaml"))
    mounting = {"extrinsicRotation": T[:3, :3].tolist(), "extrinsicTranslation": T[:3, 3].tolist()}
    keys = {"image_topic": "/cam0/image_raw", "imu_topic": "/imu0", "estimate_extrinsic": 0, "td": 0.0}
    return written(folder / "config.yaml", lens | mounting | keys | changes)


def orb_slam3(folder, rig, camera="Camera1", mounting="IMU.T_b_c1", **more):
    lens = rig.stereo.left
    values = lens.fx, lens.fy, lens.cx, lens.cy, *lens.distortion
    names = "fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2"
    keys = {f"{camera}.{name}": value for name, value in zip(names, values, strict=True)}
    return old_orb_slam3(folder / "it.yaml", keys | {mounting: rig.T_imu_cam} | more)


def basalt(folder, rig):
    lens, T = rig.stereo.left, rig.T_imu_cam
    values = lens.fx, lens.fy, lens.cx, lens.cy, *lens.distortion, 0, 0, 0, 0
    names = "fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"
    pose = zip(
        ("px", "py", "pz", "qx", "qy", "qz", "qw"), (*T[:3, 3], *to_xyzw(T[:3, :3].copy())), strict=True
    )
    camera = {"camera_type": "pinhole-radtan8", "intrinsics": dict(zip(names, values, strict=True))}
    keys = {"T_imu_cam": [dict(pose)], "intrinsics": [camera], "resolution": [[752, 480]]}
    (folder / "calibration.json").write_text(json.dumps({"value0": keys}))
    return folder


def openvins(folder, rig):
    names = {
        "relative_config_imucam": "kalibr_imucam_chain.yaml",
        "relative_config_imu": "kalibr_imu_chain.yaml",
    }
    save(folder, rig, estimate(rig))
    return written(folder / "openvins/estimator_config.yaml", names | {"max_cameras": 1})


MOUNTED = {
    "Kalibr": lambda folder, rig: written(folder / "it.yaml", chain_of(rig, ["left"])),
    "OpenVINS": openvins,
    "VINS-Mono": vins_mono,
    "VINS-Fusion": lambda folder, rig: vins_config(folder, rig, num_of_cam=1, body_T_cam1=None),
    "ORB-SLAM3": orb_slam3,
    "old ORB-SLAM3": lambda folder, rig: orb_slam3(folder, rig, "Camera", "Tbc"),
    "RGB-D": lambda folder, rig: orb_slam3(folder, rig, **{"Stereo.b": 0.07, "RGBD.DepthMapFactor": 1000}),
    "Basalt": basalt,
    "sensor.yaml": sensor_file,
    "EuRoC folder": lambda folder, rig: sensor_file(folder / "mav0/cam0", rig).parents[2],
}
UNMOUNTED = {
    "Kalibr": lambda folder, rig: written(folder / "it.yaml", chain_of(rig, ["left"], keys=())),
    "VINS-Mono": lambda folder, rig: vins_mono(folder, rig, estimate_extrinsic=2),
    "camodocal": lambda folder, rig: shutil.copy(vins_config(folder, rig).with_name("left.yaml"), folder),
    "camera_info": lambda folder, rig: written(folder / "usb.yaml", info_file(camera_infos(rig.stereo)[0])),
    "ost.yaml": lambda folder, rig: (
        written(folder / "ost.yaml", info_file(camera_infos(rig.stereo)[0])).parent
    ),
}


@pytest.mark.parametrize("form", MOUNTED)
def test_each_form_of_one_camera_gives_the_rig_and_its_imu_model(euroc, tmp_path, form):
    read = configure(calibration=MOUNTED[form](tmp_path, euroc.rig))
    assert_same_rig(read.rig, alone(euroc.rig, 0))
    assert (len(read.settings.image_topics), read.settings.imu_model) == (1, "euroc")


@pytest.mark.parametrize("form", UNMOUNTED)
def test_a_lens_alone_has_its_mounting_estimated(euroc, tmp_path, form):
    read = configure(calibration=UNMOUNTED[form](tmp_path, euroc.rig))
    assert_same_rig(read.rig, unmounted(alone(euroc.rig, 0)))
    assert read.settings.calibrate


@pytest.mark.parametrize(
    ("name", "mounted"),
    [
        ("kalibr_camchain_imucam_radtan_d455.yaml", True),
        ("euroc_cam0_sensor_opencv_header.yaml", True),
        ("kalibr_camchain_only_d455.yaml", False),
        ("ros_camera_info_usb_cam.yaml", False),
    ],
)
def test_real_files_of_one_camera(data, name, mounted):
    read = configure(calibration=data / "calibration_files" / name)
    assert (read.rig.stereo.mono, read.settings.calibrate) == (True, not mounted)


def test_vbrs_right_camera(euroc, tmp_path):
    chain = chain_of(euroc.rig, ["left", "right"], ["T_imu_cam"])
    keys = {f"cam_{s}": chain[f"cam{k}"] | {"T_b": chain[f"cam{k}"]["T_imu_cam"]} for k, s in enumerate("lr")}
    file = written(tmp_path / "vbr_calib.yaml", keys | {"imu": {"T_b": np.eye(4).tolist()}})
    read = configure(calibration=file, cameras="cam1")
    assert_same_rig(read.rig, alone(euroc.rig, 1))
    assert read.settings.image_topics == ("/camera_right/image_raw",)


@pytest.mark.parametrize("form", ["no baseline", "no link", "camera_info", "ORB-SLAM3"])
def test_two_cameras_that_are_no_pair_are_refused_and_the_advice_works(euroc, tmp_path, form):
    file = tmp_path / "left.yaml"
    if form == "camera_info":
        for name, info in zip(
            ("left", "right"), camera_infos(euroc.rig.stereo, rectification=False), strict=True
        ):
            written(tmp_path / f"{name}.yaml", info_file(info))
    elif form == "ORB-SLAM3":
        file = orb_slam3(tmp_path, euroc.rig, "Camera", "Tbc", **{"Camera.bf": 0.0})
    else:
        written(file, chain_of(euroc.rig, ["left", "left"], ["T_cam_imu"] * (form == "no baseline")))
    with pytest.raises(InputError, match=f"cannot be a stereo pair.*{CURE}"):
        configure(calibration=file)
    stereo = configure(calibration=file, cameras="cam0").rig.stereo
    assert (stereo.mono, stereo.left.fx) == (True, euroc.rig.stereo.left.fx)


def test_a_damaged_pair_does_not_become_one_camera(euroc, tmp_path):
    first, second = EUROC[: EUROC.index("imu0:")].split("cam1:")
    (tmp_path / "indented.yaml").write_text(first + f"  cam1:{second}".replace("\n", "\n  "))
    (tmp_path / "misnamed.yaml").write_text(EUROC.replace("cam0:", "Cam0:"))
    sensor_file(tmp_path / "asl/cam0", euroc.rig)
    (tmp_path / "asl/cam1").mkdir()
    for file, words in (
        (tmp_path / "indented.yaml", "is a second camera"),
        (tmp_path / "misnamed.yaml", "name it cam0"),
        (tmp_path / "asl", r"cam1/sensor\.yaml does not exist"),
        (vins_config(tmp_path / "vins", euroc.rig, cam1_calib=None), "has no cam1_calib"),
        (orb_slam3(tmp_path, euroc.rig, **{"Camera2.fx": 400.0}), r"has no Stereo\.T_c1_c2"),
    ):
        with pytest.raises(InputError, match=words):
            configure(calibration=file)


@pytest.mark.parametrize("number", [0, 1])
@pytest.mark.parametrize("storage", ["asl", "kalibr", "ros1", "mcap"])
def test_a_recording_of_one_camera_needs_no_option(euroc, tmp_path, storage, number):
    path = stored(tmp_path / "it", storage, [number])
    assert_reads(path, euroc.rig, number)
    assert_reads(path, euroc.rig, number, config="euroc")
    with pytest.raises(InputError, match=f"only one camera's images.*set cameras to cam{number}"):
        configure(recording=path, cameras="cam0 cam1")


def test_a_zip_whose_second_camera_has_only_its_calibration(euroc, tmp_path):
    folder = stored(tmp_path / "it", "asl", [0])
    for k in range(2):
        sensor_file(folder / f"mav0/cam{k}", alone(euroc.rig, k))
    assert_reads(shutil.make_archive(tmp_path / "it", "zip", folder), euroc.rig, 0)


def test_a_kitti_drive_with_one_colour_camera(data, tmp_path):
    drive, day = kitti_drive(tmp_path / "drive_extract"), data / "calibration_files/kitti_2011_09_26"
    shutil.rmtree(drive / "image_00")
    (drive / "image_01").rename(drive / "image_03")
    assert_reads(drive, configure(calibration=day, cameras="cam2 cam3").rig, 1, calibration=day)


def test_a_bag_with_other_images_may_hold_the_second_camera(pair, tmp_path):
    rows = [(topic.replace("cam1", "other"), *rest) for topic, *rest in records(pair["mcap"])]
    assert_refused(maci2_here("run", write(tmp_path / "bag", rows)), CURE)


@pytest.mark.parametrize("number", [0, 1])
@pytest.mark.parametrize("storage", ["asl", "mcap"])
def test_only_the_picked_camera_is_decoded(euroc, pair, monkeypatch, storage, number):
    from maci2_ros.io import images

    name = "decode_file" if storage == "asl" else "decode_message"
    monkeypatch.setattr(images, name, decode := Mock(wraps=getattr(images, name)))
    assert_reads(pair[storage], euroc.rig, number, cameras=f"cam{number}")
    assert decode.call_count == len(FRAMES_NS)


@pytest.mark.parametrize(("number", "swapped"), [(0, False), (1, False), (0, True), (1, True)])
def test_one_half_of_an_image_and_one_of_two_swapped_cameras(euroc, tmp_path, number, swapped):
    pixels, options = PIXELS[:, :: -1 if swapped else 1], {"cameras": f"cam{number}", "swap_cameras": swapped}
    wide = np.concatenate([pixels[:, :1], pixels[:, 1:]], axis=3).repeat(2, axis=1)
    both = dict.fromkeys(FRONT, "/cam0/image_raw")
    assert_reads(stored(tmp_path / "wide", "sqlite3", [0], wide), euroc.rig, number, **options, **both)
    assert_reads(stored(tmp_path / "two", "kalibr", pixels=pixels), euroc.rig, number, **options, **FRONT)


@pytest.mark.parametrize("number", [0, 1])
def test_a_driver_with_one_camera(euroc, pair, tmp_path, number):
    infos = camera_infos(euroc.rig.stereo, rectification=False)
    both = driver_bag(tmp_path / "both", pair["mcap"], infos, static_transforms(euroc.rig), count=None)
    rows = [row for row in records(both) if f"cam{1 - number}" not in row[0]]
    assert_reads(write(tmp_path / "one", rows), euroc.rig, number, calibration="driver")
    renamed = [(topic.replace(f"cam{number}", "usb"), *rest) for topic, *rest in rows]
    assert_reads(write(tmp_path / "usb", renamed), euroc.rig, number, left_topic="/usb/image_raw")


@pytest.mark.parametrize("frame", ["cam0", "cam1"])
def test_the_right_camera_info_may_have_either_cameras_frame(euroc, pair, tmp_path, frame):
    left, right = camera_infos(euroc.rig.stereo)
    infos = left, right | {"header": header(frame)}
    both = driver_bag(tmp_path / "both", pair["mcap"], infos, static_transforms(euroc.rig))
    assert_same_rig(configure(recording=both, cameras="cam1").rig, alone(euroc.rig, 1))
    one = write(tmp_path / "one", [row for row in records(both) if "cam0" not in row[0]])
    assert_same_rig(configure(recording=one).rig, unmounted(alone(euroc.rig, 1)))


@pytest.mark.parametrize("number", [0, 1])
def test_a_saved_calibration_of_one_camera(euroc, pair, tmp_path, number):
    setup = configure(cameras=f"cam{number}", **FRONT)
    files = calibration_files(setup.rig, setup.settings, estimate(setup.rig, scale=7.0), ("imu0", "cam0"))
    save_files(tmp_path, files, overwrite=False)
    chain = read_yaml(tmp_path / CAMCHAIN)
    assert (list(chain), chain["cam0"]["cam_overlaps"]) == (["cam0"], [])
    assert "baseline_scale" not in chain["cam0"]["maci2"]
    for options in ({}, {"cameras": f"cam{number}"}):
        assert_reads(pair["asl"], euroc.rig, number, calibration=tmp_path, **options)
    for name in ("openvins/kalibr_imucam_chain.yaml", "vins_fusion/calibration.yaml"):
        read = configure(calibration=tmp_path / name)
        assert_same_rig(read.rig, setup.rig)
        assert (read.rig.time_offset, read.settings.image_topics) == (0.02, setup.settings.image_topics)
        assert cv2.FileStorage(str(tmp_path / name), cv2.FILE_STORAGE_READ).isOpened()


def test_the_right_camera_of_a_saved_pair_lies_at_the_baseline_that_was_found(euroc, tmp_path):
    save(tmp_path, euroc.rig, estimate(euroc.rig, scale=1.2))
    assert_same_rig(
        configure(calibration=tmp_path, cameras="cam1").rig, alone(configure(calibration=tmp_path).rig, 1)
    )


def test_a_stereo_pipeline_refuses_a_single_image(euroc):
    with pytest.raises(InputError, match=CURE):
        Pipeline(euroc.rig, euroc.settings).add_image(0, np.zeros((480, 752), np.uint8))


@pytest.fixture(scope="module")
def rendered_alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone") / "flight"
    assert maci2_here("simulate", folder, "--cameras", "cam1", "--duration", 0.6).returncode == 0
    return folder


def test_one_simulated_camera_and_its_scores(euroc, rendered_alone):
    setup, found = frames(rendered_alone)
    assert_same_rig(setup.rig, alone(euroc.rig, 1))
    assert [folder.name for folder in rendered_alone.glob("mav0/cam*")] == ["cam0"]
    truth, stamps_ns = load_truth(rendered_alone, setup.settings), (found[0].stamp_ns, found[-1].stamp_ns)
    assert truth.rendering_rig.stereo.mono
    pose = RelativePose(Interval(0, *stamps_ns), truth.camera_motion(*stamps_ns, setup.rig), np.eye(6))
    pose.T_start_end[:3, 3] *= 3
    figures = summarize([score(0.0, stamps_ns[0], [], [pose], truth, setup.rig)])
    assert (figures["pose_position_m"], figures["pose_position_over_sigma"]) == (None, None)
    assert figures["pose_rotation_deg"] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(("count", "variance", "lost"), [(0, np.inf, ""), (30, 0.01, ""), (2, 0.0, "dark")])
def test_a_revision_travels_whole(count, variance, lost):
    serialization = pytest.importorskip("rclpy.serialization", reason="the messages need ROS 2")
    from maci2_ros.nodes.conversions import pose_message, pose_of

    def sent(pose):
        message = pose_message(pose, "cam0")
        return pose_of(
            serialization.deserialize_message(serialization.serialize_message(message), type(message))
        )

    rng, pose = np.random.default_rng(0), RelativePose(Interval(1, 2, 3), lost=lost)
    arrays = (rng.random((count, *shape)) for shape in ((4, 4), (6, 6), (6, SHARED_ERRORS)))
    revision = Revision(*arrays, np.float64(variance))
    np.testing.assert_equal(vars(sent(replace(pose, revision=revision)).revision), vars(revision))
    assert sent(pose).revision is None


def test_the_nodes_play_and_hear_only_the_picked_camera(graph, rendered):
    graph.play(rendered, cameras="cam1", rate=2)
    graph.wait(lambda: len(graph.states) >= 3)
    for count in (graph.node.count_subscribers, graph.node.count_publishers):
        assert (count("/cam0/image_raw"), count("/cam1/image_raw")) == (0, 1)
    assert graph.received["relative_pose"][-1].one_camera
    from test_nodes import assert_same_states  # It needs ROS.

    expected = (update.state.to_json() for update in run(rendered, cameras="cam1") if update.state)
    assert_same_states(graph.states[:3], list(islice(expected, 3)))
