"""Which camera is which, and which way a transform goes: a right rig, or a cause whose cure works."""

import re
from dataclasses import replace

import numpy as np
import pytest
from driver_messages import camera_infos
from real_clip import Clip
from test_calibration_files import vins_config, written
from test_inputs import assert_same_rig

from maci2_ros import InputError, Pipeline, Reason, configure, run
from maci2_ros.geometry.rotations import exp, invert, transform
from maci2_ros.io.calibration_export import camchain

FRONT = {"left_topic": "/front/left/image_raw", "right_topic": "/front/right/image_raw"}


def chain_of(rig, places, keys=("T_cam_imu", "T_cn_cnm1")):
    """`places` gives each camera: the rig's left or right, or any other word for one that looks elsewhere."""
    own, chain, before = camchain(rig, configure().settings), {}, None
    for k, place in enumerate(places):
        source = own["cam1" if place == "right" else "cam0"]
        T = np.array(source["T_cam_imu"])
        T = T if place in ("left", "right") else transform(exp(np.array([0, 3.0, 0])), np.full(3, k / 9)) @ T
        poses = {"T_cam_imu": T, "T_imu_cam": invert(T)} | ({"T_cn_cnm1": T @ invert(before)} if k else {})
        camera = {key: value for key, value in source.items() if not key.startswith("T_")}
        camera |= {key: poses[key].tolist() for key in keys if key in poses}
        chain[f"cam{k}"], before = camera | {"rostopic": f"/front/{place}/image_raw"}, T
    return chain


@pytest.mark.parametrize("places", ["a b left right", "left a right", "right a b left", "right left"])
@pytest.mark.parametrize("keys", [("T_cam_imu", "T_cn_cnm1"), ("T_imu_cam",), ("T_cn_cnm1",)], ids=" ".join)
def test_the_topics_choose_the_cameras(euroc, tmp_path, places, keys):
    read = configure(
        calibration=written(tmp_path / "it.yaml", chain_of(euroc.rig, places.split(), keys)), **FRONT
    )
    assert read.settings.calibrate == (keys == ("T_cn_cnm1",))
    assert_same_rig(
        read.rig, replace(euroc.rig, T_imu_cam=np.eye(4)) if read.settings.calibrate else euroc.rig
    )


@pytest.mark.parametrize(
    "topic", ["/robot/front/{}/image_raw", "front/{}/image_raw/compressed", "/front/{}/image_mono"]
)
def test_a_topic_may_differ_in_its_namespace_or_its_last_word(euroc, tmp_path, topic):
    chain = chain_of(euroc.rig, ["a", "b", "left", "right"])
    del chain["cam2"]["T_cam_imu"], chain["cam3"]["T_cam_imu"]
    topics = {"left_topic": topic.format("left"), "right_topic": topic.format("right")}
    assert_same_rig(configure(calibration=written(tmp_path / "it.yaml", chain), **topics).rig, euroc.rig)


@pytest.mark.parametrize(
    "topics",
    [
        {"left_topic": "/l", "right_topic": "/r"},
        {"left_topic": "/cam0/image_raw", "right_topic": "/cam1/image_raw"},
        {"left_topic": "/cam0/image_raw"},
    ],
    ids=str,
)
def test_topics_that_match_no_camera_are_refused_and_the_advice_works(euroc, tmp_path, topics):
    file = written(tmp_path / "it.yaml", chain_of(euroc.rig, ["a", "b", "left", "right"]))
    assert configure(calibration=file).settings.image_topics == ("/front/a/image_raw", "/front/b/image_raw")
    with pytest.raises(InputError, match="cam2 on /front/left/image_raw") as refusal:
        configure(calibration=file, **topics)
    cameras = re.search(r'cameras "(.*)"', str(refusal.value))[1]
    assert_same_rig(configure(calibration=file, cameras=cameras, **topics).rig, euroc.rig)
    assert configure(calibration=file, cameras=cameras).settings.image_topics == tuple(FRONT.values())
    for cameras, words in (("cam2 cam7", "one or two of those"), ("cam2 cam2", "must name one, as in")):
        with pytest.raises(InputError, match=words):
            configure(calibration=file, cameras=cameras)


@pytest.mark.parametrize("imu", [0, None])
def test_vins_fusion_without_an_imu_gives_no_mounting(euroc, tmp_path, imu):
    read = configure(calibration=vins_config(tmp_path, euroc.rig, imu=imu))
    assert read.settings.calibrate
    assert_same_rig(read.rig, replace(euroc.rig, T_imu_cam=np.eye(4)))


def test_vins_fusions_noise_is_per_sample(euroc, tmp_path):
    file = vins_config(tmp_path, euroc.rig, gyr_n=0.01, acc_n=0.1, gyr_w=1e-4, acc_w=1e-3)
    densities = list(vars(configure(calibration=file).rig.imu_noise).values())
    assert np.multiply(densities, 200**0.5) == pytest.approx([0.01, 0.1, 1e-4, 1e-3])


def old_orb_slam3(file, keys):
    """In OpenCV's dialect, as that project's examples write it."""

    def text(value):
        if not isinstance(value, np.ndarray):
            return value
        return f"!!opencv-matrix\n  rows: 1\n  cols: {value.size}\n  dt: d\n  data:{value.ravel().tolist()}"

    keys = {"Camera.width": 752, "Camera.height": 480} | keys
    file.write_text("%YAML:1.0\n" + "".join(f"{key}: {text(value)}\n" for key, value in keys.items()))
    return file


def test_orb_slam3_before_version_1_with_raw_and_rectified_images(euroc, tmp_path):
    infos, file = camera_infos(euroc.rig.stereo), tmp_path / "settings.yaml"
    P = infos[1]["p"]
    view = {"Camera.type": '"PinHole"', "Camera.bf": -P[3], "Tbc": euroc.rig.T_imu_cam}
    view |= {f"Camera.{key}": P[k] for key, k in (("fx", 0), ("fy", 5), ("cx", 2), ("cy", 6))}
    raw = {
        f"{side}.{key}": info[key.lower()]
        for side, info in zip(("LEFT", "RIGHT"), infos, strict=True)
        for key in ("width", "height", *"DKRP")
    }
    assert_same_rig(configure(calibration=old_orb_slam3(file, view | raw)).rig, euroc.rig)
    rectified = configure(calibration=file, rectified=True).rig
    R_imu_cam = rectified.T_imu_cam[:3, :3] @ infos[0]["r"].reshape(3, 3)
    np.testing.assert_allclose(R_imu_cam, euroc.rig.T_imu_cam[:3, :3], atol=1e-9)
    alone = configure(calibration=old_orb_slam3(file, view)).rig
    assert_same_rig(alone, replace(rectified, T_imu_cam=euroc.rig.T_imu_cam))


def test_orb_slam3_before_version_1_with_fisheyes(tmp_path):
    rig = configure(config="tumvi").rig
    keys = {"Camera.type": "KannalaBrandt8", "Tbc": rig.T_imu_cam, "Tlr": invert(rig.stereo.T_right_left)[:3]}
    for name, lens in (("Camera", rig.stereo.left), ("Camera2", rig.stereo.right)):
        values = lens.width, lens.height, lens.fx, lens.fy, lens.cx, lens.cy, *lens.distortion
        names = "width", "height", "fx", "fy", "cx", "cy", "k1", "k2", "k3", "k4"
        keys |= {f"{name}.{key}": value for key, value in zip(names, values, strict=True)}
    assert_same_rig(configure(calibration=old_orb_slam3(tmp_path / "it.yaml", keys)).rig, rig)


def inverted(chain, key, cameras):
    return chain | {
        name: chain[name] | {key: invert(np.array(chain[name][key])).tolist()} for name in cameras
    }


@pytest.mark.parametrize(
    ("key", "cameras", "words"),
    [
        ("T_cam_imu", ["cam0", "cam1"], "each T_cam_imu is inverted: rename it T_imu_cam"),
        ("T_cam_imu", ["cam0"], "the left camera's T_cam_imu is inverted"),
        ("T_cn_cnm1", ["cam1"], "T_cn_cnm1 is inverted"),
    ],
)
def test_a_chain_that_contradicts_itself_names_the_inverted_key(euroc, tmp_path, key, cameras, words):
    chain = inverted(chain_of(euroc.rig, ["left", "right"]), key, cameras)
    with pytest.raises(InputError, match=words):
        configure(calibration=written(tmp_path / "it.yaml", chain))


def last_update(recording, **options):
    return list(run(recording, duration=0.5, imu_model="none", **options))[-1]


@pytest.mark.parametrize(
    ("cameras", "whose"),
    [(["cam0", "cam1"], "each camera's"), (["cam0"], "the left camera's"), (["cam1"], "the right camera's")],
)
def test_the_images_name_an_inverted_mounting_and_the_cure_works(rendered, euroc, tmp_path, cameras, whose):
    chain = inverted(chain_of(euroc.rig, ["left", "right"], ["T_imu_cam"]), "T_imu_cam", cameras)
    update = last_update(rendered, calibration=written(tmp_path / "it.yaml", chain))
    assert update.reason is Reason.INVERTED_TRANSFORM
    assert update.waiting_for.startswith(f"{whose} transform to the IMU is inverted")
    for name in cameras:
        chain[name]["T_cam_imu"] = chain[name].pop("T_imu_cam")
    assert last_update(rendered, calibration=written(tmp_path / "it.yaml", chain)).state


def test_the_images_name_an_inverted_stereo_transform_and_the_cure_works(rendered, euroc, tmp_path):
    chain = chain_of(euroc.rig, ["left", "right"])
    del chain["cam1"]["T_cam_imu"]
    for cure in ("the transform between the cameras is inverted: give its inverse", ""):
        chain = inverted(chain, "T_cn_cnm1", ["cam1"])
        update = last_update(rendered, calibration=written(tmp_path / "it.yaml", chain))
        assert cure in update.waiting_for if cure else update.state


def test_swapped_cameras_are_named_and_either_cure_works(rendered, tmp_path):
    (tmp_path / "mav0").mkdir()
    for name, source in (("cam0", "cam1"), ("cam1", "cam0"), ("imu0", "imu0")):
        (tmp_path / "mav0" / name).symlink_to(rendered / "mav0" / source)
    assert "set swap_cameras to true" in last_update(tmp_path).waiting_for
    assert last_update(tmp_path, swap_cameras=True).state
    assert last_update(tmp_path, left_topic="/cam1/image_raw", right_topic="/cam0/image_raw").state


def test_an_image_of_twice_or_half_the_width_names_the_topics(rendered):
    with pytest.raises(InputError, match="give each camera its own topic"):
        last_update(rendered, right_topic="/cam0/image_raw")
    clip = Clip(rendered, duration=0.01)
    for both in (np.hstack(clip.frames[0][1:]), np.vstack(clip.frames[0][1:])):
        with pytest.raises(InputError, match="give its topic for both cameras"):
            Pipeline(clip.setup.rig, clip.setup.settings).add_stereo(0, both, both)
