"""Calibrations, configs and images, as users have them."""

import shutil
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from command import assert_refused, maci2
from driver_messages import camera_infos

from maci2_ros import InputError, configure
from maci2_ros.configuration.request import CONFIGS
from maci2_ros.configuration.settings import Settings
from maci2_ros.io import images
from maci2_ros.io.calibration_export import camchain
from maci2_ros.io.messages import StereoPairer
from maci2_ros.io.table import Table
from maci2_ros.io.text import write_yaml

EUROC = (CONFIGS / "calibration/euroc.yaml").read_text()


def assert_same_rig(a, b):
    for side in ("left", "right"):
        np.testing.assert_allclose(getattr(a.stereo, side).lens, getattr(b.stereo, side).lens, atol=1e-6)
    np.testing.assert_allclose(a.stereo.T_right_left, b.stereo.T_right_left, atol=1e-8)
    np.testing.assert_allclose(a.T_imu_cam, b.T_imu_cam, atol=1e-8)


def test_each_form_of_euroc_gives_the_same_rig_and_its_prior(euroc, data, mh01, tmp_path):
    write_yaml(tmp_path / "kalibr.yaml", camchain(euroc.rig, euroc.settings))
    for source in (
        mh01,
        data / "calibration_files/openvins_imucam_T_imu_cam_euroc.yaml",
        tmp_path / "kalibr.yaml",
    ):
        read = configure(calibration=source)
        assert_same_rig(read.rig, euroc.rig)
        assert read.settings.accel_bias_sigma == 0.1


def test_calibration_comes_from_argument_config_recording_default(tumvi):
    def width(**sources):
        return configure(**sources).rig.stereo.left.width

    assert width() == 752
    assert width(recording=tumvi) == 512
    assert width(recording=tumvi, config="euroc") == 752
    assert width(config="euroc", calibration=tumvi / "camchain.yaml") == 512


def test_an_unknown_rig_gets_a_wide_prior_and_its_own_topics(tmp_path):
    (tmp_path / "mine.yaml").write_text(EUROC.replace("458.654", "460.1").replace("/imu0", "/my/imu"))
    settings = configure(calibration=tmp_path / "mine.yaml").settings
    assert (settings.accel_bias_sigma, settings.imu_topic) == (0.6, "/my/imu")


@pytest.mark.parametrize(
    "text",
    [
        "calibration: rig.yaml\naccel_bias_sigma: 5e-2",
        "/**:\n ros__parameters:\n  calibration: rig.yaml\n  accel_bias_sigma: 0.05",
    ],
)
def test_a_config_finds_its_calibration_beside_it(tmp_path, text):
    (tmp_path / "rig.yaml").write_text(EUROC.replace("458.654", "460"))
    (tmp_path / "config.yaml").write_text(text)
    read = configure(config=tmp_path / "config.yaml")
    assert (read.rig.stereo.left.fx, read.settings.accel_bias_sigma) == (460, 0.05)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("acel_bias_sigma: 0.1", "did you mean accel_bias_sigma"),
        ("accel_bias_sigma: 0,1", "must be a number, not '0,1'"),
        ("max_velocity_sigma: -1", "must be from"),
        ("max_velocity_sigma: .nan", "must be from"),
        ("a: [1", "not valid YAML"),
        ("", "is empty"),
        (EUROC, "is a calibration"),
    ],
)
def test_a_bad_config_is_named(tmp_path, text, words):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(InputError, match=words):
        configure(config=tmp_path / "config.yaml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252", "gbk"])
def test_a_calibration_saved_on_windows(euroc, tmp_path, encoding):
    (tmp_path / "rig.yaml").write_text(f"%YAML:1.0\n# Zürich\n{EUROC}", encoding, newline="\r\n")
    assert_same_rig(configure(calibration=tmp_path / "rig.yaml").rig, euroc.rig)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("cam1:", "camera1:", "no `cam1:` section"),
        ("camera_model: pinhole", "camera_model: fov", "fov-radtan is not supported"),
        ("camera_model: pinhole", "camera_model: omni", "intrinsics must be 5 numbers"),
        ("458.654, ", "", "intrinsics must be 4 numbers"),
        ("458.654", "0", "cannot be fx"),
        ("0.999557249008", "0.5", "not a rigid transform"),
        ("0.0453689425024", "45.3689425024", "in metres"),
        ("[752, 480]", "[75200, 48000]", "128 to 8192"),
    ],
)
def test_a_bad_calibration_is_named(tmp_path, old, new, words):
    (tmp_path / "rig.yaml").write_text(EUROC.replace(old, new))
    with pytest.raises(InputError, match=words):
        configure(calibration=tmp_path / "rig.yaml")


@pytest.mark.parametrize(
    ("encoding", "channels", "stored"),
    [
        ("mono8", 1, "u1"),
        ("mono16", 1, "<u2"),
        ("mono16", 1, ">u2"),
        ("rgb8", 3, "u1"),
        ("bgra8", 4, "u1"),
        ("bayer_rggb8", 1, "u1"),
    ],
)
def test_image_messages_with_padded_rows(encoding, channels, stored):
    grey = np.tile(np.linspace(0, 255, 64).astype(np.uint8), (8, 1))
    pixels = (np.repeat(grey, channels, axis=1).astype(int) * (16 if "16" in encoding else 1)).astype(stored)
    rows = np.pad(pixels.view(np.uint8), ((0, 0), (0, 10)))
    message = SimpleNamespace(
        width=64,
        height=8,
        step=rows.shape[1],
        encoding=encoding,
        is_bigendian=">" in stored,
        data=rows.tobytes(),
    )
    images.check_message(message)
    np.testing.assert_allclose(
        images.to_grey(images.unpack(message), encoding)[:, 1:-1], grey[:, 1:-1], atol=1
    )
    message.data = message.data[:-1]
    with pytest.raises(InputError, match="cannot be held"):
        images.check_message(message)


@pytest.mark.parametrize(("low", "high"), [(22000, 22255), (7600, 8400), (60000, 65000)])
@pytest.mark.parametrize("flawed", [False, True], ids=["sound", "dead and hot pixels"])
def test_a_narrow_band_of_16_bits_keeps_its_contrast(low, high, flawed):
    grey = np.tile(np.arange(256), (64, 1))
    pixels = np.rint(low + grey * (high - low) / 255).astype(np.uint16)
    pixels[0, :12] = (0, 0, 0, 0, 1, 1, 1, 1, *[65535] * 4) if flawed else pixels[0, :12]
    read = images.to_grey(pixels, "mono16")
    assert np.ptp(read[1:]) > (120 if flawed else 245)
    assert np.corrcoef(read[1], grey[1])[0, 1] > 0.999
    assert read[0, 0] <= read[1].min()


@pytest.mark.parametrize(
    ("form", "mosaic"),
    [
        ("bayer_rggb8; png compressed ", True),
        ("bayer_rggb8; png compressed bayer_rggb8", True),
        ("bayer_rggb8; jpeg compressed mono8", False),
        ("bayer_rggb8; jpeg compressed bgr8", False),
        ("png", False),
    ],
)
def test_a_compressed_bayer_image_is_demosaiced_once(form, mosaic):
    stored = np.random.default_rng(0).integers(0, 255, (16, 16), np.uint8)
    message = SimpleNamespace(format=form, data=cv2.imencode(".png", stored)[1].tobytes())
    expected = cv2.cvtColor(stored, cv2.COLOR_BayerRGGB2GRAY) if mosaic else stored
    np.testing.assert_array_equal(images.decode_message(message), expected)


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_a_truncated_image_file_is_refused(suffix):
    whole = cv2.imencode(suffix, np.random.default_rng(0).integers(0, 255, (100, 100), np.uint8))[1].tobytes()
    assert images.decode_file(whole, "it").shape == (100, 100)
    with pytest.raises(InputError, match="cut short"):
        images.decode_file(whole[: len(whole) // 2], "it")


def test_pairing_stands_skew_and_lost_images():
    pairer = StereoPairer()
    stream = [
        ("left", 0),
        ("left", 50),
        ("right", 52),
        ("right", 100),
        ("right", 149),
        ("left", 150),
        ("left", 200),
        ("right", 220),
    ]
    assert list(filter(None, (pairer.add(side, ms * 1_000_000, ms) for side, ms in stream))) == [
        (50, 52),
        (150, 149),
    ]


def test_orb_slam3_gives_eurocs_rig(euroc, data):
    rig = configure(calibration=data / "calibration_files/orbslam3_stereo_inertial_euroc.yaml").rig
    assert_same_rig(
        replace(rig, stereo=replace(rig.stereo, T_right_left=euroc.rig.stereo.T_right_left)), euroc.rig
    )
    np.testing.assert_allclose(rig.stereo.T_right_left, euroc.rig.stereo.T_right_left, atol=1e-6)


def test_vins_fusion_gives_its_rig_and_topics(data):
    read = configure(
        calibration=data / "calibration_files/vins_fusion_d435i/realsense_stereo_imu_config.yaml"
    )
    assert (read.settings.right_topic, read.settings.imu_topic) == (
        "/camera/infra2/image_rect_raw",
        "/camera/imu",
    )
    assert read.rig.stereo.right.fx == pytest.approx(385.7545)
    assert read.rig.stereo.T_right_left[0, 3] == pytest.approx(-0.0604, abs=1e-3)
    assert read.rig.T_imu_cam[0, 3] == pytest.approx(0.020329, abs=1e-6)


def test_a_pair_of_camera_info_files_gives_the_stereo_rig(euroc, tmp_path):
    keys = {
        "k": "camera_matrix",
        "d": "distortion_coefficients",
        "r": "rectification_matrix",
        "p": "projection_matrix",
    }
    for name, info in zip(("left.yaml", "right.yaml"), infos := camera_infos(euroc.rig.stereo), strict=True):
        matrices = {key: {"data": info[letter].tolist()} for letter, key in keys.items()}
        write_yaml(tmp_path / name, {"image_width": 752, "image_height": 480} | matrices)
    assert configure(calibration=tmp_path, rectified=True).rig.stereo.left.cx == infos[0]["p"][2]
    read = configure(calibration=tmp_path)
    assert_same_rig(replace(read.rig, T_imu_cam=euroc.rig.T_imu_cam), euroc.rig)
    assert read.settings.calibrate


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("vins_fusion_d435i/left.yaml", "give the VINS-Fusion config"),
        ("kalibr_imu_output_d455.yaml", "give it as imu_calibration"),
        ("kalibr_imu_input_d455.yaml", "give it as imu_calibration"),
        ("openvins_imu_chain_d455.yaml", "give it as imu_calibration"),
    ],
)
def test_files_that_hold_no_usable_rig_are_named(data, name, words):
    with pytest.raises(InputError, match=words):
        configure(calibration=data / "calibration_files" / name)


@pytest.mark.parametrize(
    ("imu_file", "camera_name", "imu_name"),
    [
        ("kalibr_imu_output_d455.yaml", "run-camchain-imucam.yaml", "run-imu.yaml"),
        ("kalibr_imu_input_d455.yaml", "camchain-imucam-run.yaml", "imu-run.yaml"),
        ("openvins_imu_chain_d455.yaml", "kalibr_imucam_chain.yaml", "kalibr_imu_chain.yaml"),
    ],
)
def test_an_imu_file_is_named_or_found_beside_its_camchain(data, tmp_path, imu_file, camera_name, imu_name):
    (tmp_path / camera_name).write_text(EUROC)
    shutil.copy(data / "calibration_files" / imu_file, tmp_path / imu_name)
    (tmp_path / "estimator_config.yaml").write_text(
        f'%YAML:1.0\nrelative_config_imu: "{imu_name}"\nrelative_config_imucam: "{camera_name}"'
    )
    for read in (
        configure(calibration=tmp_path / camera_name),
        configure(calibration=tmp_path / "estimator_config.yaml"),
        configure(calibration="euroc", imu_calibration=tmp_path / imu_name),
    ):
        assert (read.rig.imu_noise.gyroscope_noise_density, read.settings.imu_topic) == (
            0.00020544166,
            "/d455/imu",
        )


def test_files_past_their_limits_are_refused_unread(tmp_path):
    for size, read in ((2 * 10**6, lambda file: configure(calibration=file)), (3 * 10**9, Table)):
        with (tmp_path / "big").open("wb") as file:
            file.truncate(size)
        with pytest.raises(InputError, match="the limit for its kind"):
            read(tmp_path / "big")


def test_an_alias_is_read(tmp_path):
    (file := tmp_path / "it.yaml").write_text(
        "size: &size [640, 480]\n" + EUROC.replace("[752, 480]", "*size")
    )
    assert configure(calibration=file).rig.stereo.right.width == 640


@pytest.mark.parametrize("value", ["[*OLD, *OLD]", "{<<: [*OLD, *OLD]}", "{long_key: *NEW}"])
def test_aliases_count_towards_a_files_limit(tmp_path, value):
    lines = (f"NEW: &NEW {value}\n".replace("OLD", f"a{k}").replace("NEW", f"a{k + 1}") for k in range(40))
    (file := tmp_path / "it.yaml").write_text(f"a0: &a0 {{key: {'x' * 100}}}\n{''.join(lines)}{EUROC}")
    with pytest.raises(InputError, match="would pass 1 MB with its aliases"):
        configure(calibration=file)


def test_a_small_file_with_a_huge_image_is_refused(tmp_path):
    cv2.imwrite(str(tmp_path / "mask.png"), np.ones((9000, 9000), np.uint8))
    assert_refused(
        maci2("run", tmp_path, "--calibration", "euroc", "--mask", tmp_path / "mask.png"), "8192 pixels"
    )


@pytest.mark.parametrize(
    ("topic", "rectified"),
    [
        ("/left/image_rect_raw", True),
        ("/zed/left/gray/rect/image", True),
        ("/run/image_rectified", True),
        ("/left/image_unrectified", False),
        ("/left/image_non_rectified", False),
        ("/left/unrect/image", False),
        ("/direct/image_raw", False),
    ],
)
def test_a_topics_name_says_whether_it_is_rectified(topic, rectified):
    assert Settings(left_topic=topic).images_are_rectified == rectified
