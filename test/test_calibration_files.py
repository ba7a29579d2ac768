"""How far each source of a calibration is trusted, the IMU's intrinsics, and the saved calibration."""

from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from driver_messages import FRAMES, camera_infos, static_transforms

from maci2_ros import InputError, configure
from maci2_ros.configuration.settings import Settings
from maci2_ros.geometry.rig import DRIVER_SIGMAS, GUESS_SIGMAS, TARGET_SIGMAS
from maci2_ros.geometry.rotations import exp, invert
from maci2_ros.io.calibration_export import CAMCHAIN, calibration_files, camchain, save_files
from maci2_ros.io.driver_calibration import DriverCalibration
from maci2_ros.io.text import read_yaml, write_yaml

VERSION_1, VERSION_2 = (Path(__file__).parent / f"data/saved_calibration_v{k}.yaml" for k in (1, 2))
UNTIMED = np.append(TARGET_SIGMAS[:6], 0.01)
RATE, FORCE = np.array([0.3, -1.1, 0.7]), np.array([1.5, -2.0, 9.4])
GYRO = np.array([[1.04, 0, 0], [0.01, 0.93, 0], [-0.02, 0.005, 1.02]])
ACCEL = np.array([[0.98, 0, 0], [-0.004, 1.01, 0], [0.012, 0.02, 1.03]])
G_SENSITIVITY = 1e-3 * np.array([[1, -2, 0.5], [0.3, 2, -1], [-3, 0.2, 1]])
TURN = exp(np.array([0.02, -0.03, 0.01]))
KALIBR = {
    "model": "scale-misalignment",
    "gyroscopes": {"M": GYRO.tolist(), "C_gyro_i": TURN.tolist(), "A": G_SENSITIVITY.tolist()},
    "accelerometers": {"M": ACCEL.tolist()},
}


def sigmas(rig):
    return np.sqrt(rig.calibration_covariance.diagonal())


def written(file, document):
    write_yaml(file, document)
    return file


def imu_file(folder, keys):
    return written(folder / "my_imu.yaml", {"imu0": {"rostopic": "/imu0"} | keys})


def estimate(rig, scale=1.03):
    """What saving reads of a state."""
    root = 0.01 * np.random.default_rng(0).standard_normal((22, 22))
    gain = np.block([[GYRO @ TURN, G_SENSITIVITY], [np.zeros((3, 3)), ACCEL @ TURN.T]])
    return SimpleNamespace(
        T_imu_cam=rig.T_imu_cam,
        time_offset=0.02,
        accel_offset=np.array([[0.1, -0.2, 0.3], [0.03, 0.02, 0.01]]),
        covariance=root @ root.T,
        imu_rate=200.0,
        imu_intrinsics=np.linalg.inv(gain),
        baseline_scale=scale,
    )


def save(folder, rig, state):
    save_files(folder, calibration_files(rig, Settings(), state, ("imu0", "cam0")), overwrite=False)
    return folder


def vins_config(folder, rig, **changes):
    """A change to None removes the key."""
    file = save(folder, rig, estimate(rig, scale=1.0)) / "vins_fusion/calibration.yaml"
    return written(file, {key: v for key, v in (read_yaml(file) | changes).items() if v is not None})


def test_a_camchain_is_trusted_in_time_only_if_it_states_the_offset(euroc, tmp_path):
    chain = camchain(euroc.rig, euroc.settings)
    timed = configure(calibration=written(tmp_path / "timed.yaml", chain)).rig
    del chain["cam0"]["timeshift_cam_imu"]
    untimed = configure(calibration=written(tmp_path / "untimed.yaml", chain)).rig
    np.testing.assert_allclose([sigmas(timed), sigmas(untimed)], [TARGET_SIGMAS, UNTIMED])


@pytest.mark.parametrize("name", ["euroc", "tumvi"])
def test_the_shipped_rigs_are_synchronized(name):
    np.testing.assert_allclose(sigmas(configure(config=name).rig), TARGET_SIGMAS)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("euroc_MH_01_clip", TARGET_SIGMAS),
        ("calibration_files/orbslam3_stereo_inertial_euroc.yaml", TARGET_SIGMAS),
        ("calibration_files/openvins_imucam_T_imu_cam_euroc.yaml", UNTIMED),
        ("calibration_files/vins_fusion_d435i/realsense_stereo_imu_config.yaml", GUESS_SIGMAS),
    ],
)
def test_real_files_give_their_sources_sigmas(data, name, expected):
    np.testing.assert_allclose(sigmas(configure(calibration=data / name).rig), expected)


def test_a_drivers_transform_is_trusted_as_a_drawing(euroc):
    driver = DriverCalibration(Settings())
    roi = SimpleNamespace(width=0, height=0, x_offset=0, y_offset=0)
    for side, frame, info in zip(("left", "right"), FRAMES, camera_infos(euroc.rig.stereo), strict=True):
        header = SimpleNamespace(frame_id=frame)
        driver.infos[side] = SimpleNamespace(**info, header=header, binning_x=0, binning_y=0, roi=roi)
    links = [
        SimpleNamespace(
            header=SimpleNamespace(frame_id=parent),
            child_frame_id=child,
            transform=SimpleNamespace(
                translation=SimpleNamespace(**dict(zip("xyz", position, strict=True))),
                rotation=SimpleNamespace(**dict(zip("xyzw", xyzw, strict=True))),
            ),
        )
        for parent, child, position, xyzw in static_transforms(euroc.rig)
    ]
    driver.imu_frame = "imu0"
    driver.add_transforms(SimpleNamespace(transforms=links))
    assert driver.result().mounted
    np.testing.assert_allclose(sigmas(driver.result().rig), DRIVER_SIGMAS)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, TARGET_SIGMAS),
        ({"estimate_extrinsic": None, "estimate_td": None}, TARGET_SIGMAS),
        ({"estimate_td": 1}, UNTIMED),
        ({"td": None}, UNTIMED),
        ({"estimate_extrinsic": 1}, GUESS_SIGMAS),
    ],
)
def test_vins_fusion_says_how_far_to_trust_it(euroc, tmp_path, changes, expected):
    read = configure(calibration=vins_config(tmp_path, euroc.rig, **changes))
    np.testing.assert_allclose(sigmas(read.rig), expected)
    np.testing.assert_allclose(read.rig.T_imu_cam, euroc.rig.T_imu_cam, atol=1e-9)
    assert not read.settings.calibrate


def test_vins_fusion_with_no_guess_gives_only_the_stereo_transform(euroc, tmp_path):
    read = configure(calibration=vins_config(tmp_path, euroc.rig, estimate_extrinsic=2))
    assert read.settings.calibrate
    np.testing.assert_array_equal(read.rig.T_imu_cam, np.eye(4))
    np.testing.assert_allclose(read.rig.stereo.T_right_left, euroc.rig.stereo.T_right_left, atol=1e-9)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"estimate_extrinsic": 3}, "estimate_extrinsic must be 0 or 1 or 2"),
        ({"estimate_td": "maybe"}, "estimate_td must be a number"),
        ({"estimate_extrinsic": 2, "body_T_cam0": None, "body_T_cam1": None}, "needs body_T_cam0"),
    ],
)
def test_a_bad_vins_fusion_config_is_named(euroc, tmp_path, changes, words):
    with pytest.raises(InputError, match=words):
        configure(calibration=vins_config(tmp_path, euroc.rig, **changes))


@pytest.mark.parametrize(
    ("keys", "gyro", "accel"),
    [
        ({"model": "calibrated"}, RATE, FORCE),
        (KALIBR, GYRO @ TURN @ RATE + G_SENSITIVITY @ TURN @ FORCE, ACCEL @ FORCE),
        (
            KALIBR
            | {
                "model": "scale-misalignment-size-effect",
                "accelerometers": {"M": ACCEL.tolist(), "ry_i": [0.001, 0, 0]},
            },
            GYRO @ TURN @ RATE + G_SENSITIVITY @ TURN @ FORCE,
            ACCEL @ FORCE,
        ),
        (
            {
                "model": "kalibr",
                "Tw": GYRO.tolist(),
                "R_IMUtoGYRO": TURN.tolist(),
                "Tg": G_SENSITIVITY.tolist(),
            },
            GYRO @ TURN @ RATE + G_SENSITIVITY @ FORCE,
            FORCE,
        ),
        (
            {"model": "rpng", "Tw": GYRO.T.tolist(), "Ta": ACCEL.T.tolist(), "R_IMUtoACC": TURN.tolist()},
            GYRO.T @ RATE,
            ACCEL.T @ TURN @ FORCE,
        ),
    ],
    ids=["calibrated", "scale-misalignment", "size-effect", "openvins-kalibr", "openvins-rpng"],
)
def test_the_intrinsics_undo_what_the_imu_reads(euroc, tmp_path, keys, gyro, accel):
    chain = written(tmp_path / "chain.yaml", camchain(euroc.rig, euroc.settings) | {"imu0": keys})
    for read in (configure(imu_calibration=imu_file(tmp_path, keys)), configure(calibration=chain)):
        np.testing.assert_allclose(read.rig.imu_intrinsics @ [*gyro, *accel], [*RATE, *FORCE])


@pytest.mark.parametrize("name", ["kalibr_imu_input", "kalibr_imu_output", "openvins_imu_chain"])
def test_real_imu_files_without_intrinsics_give_the_identity(data, name):
    read = configure(imu_calibration=data / f"calibration_files/{name}_d455.yaml")
    np.testing.assert_array_equal(read.rig.imu_intrinsics, np.eye(6))


def test_a_file_of_noise_figures_leaves_the_intrinsics(euroc, tmp_path):
    chain = written(tmp_path / "chain.yaml", camchain(euroc.rig, euroc.settings) | {"imu0": KALIBR})
    rig = configure(calibration=chain, imu_calibration=imu_file(tmp_path, {"gyroscope_noise_density": 1})).rig
    assert rig.imu_noise.gyroscope_noise_density == 1
    np.testing.assert_allclose(rig.imu_intrinsics[3:, 3:] @ ACCEL, np.eye(3), atol=1e-12)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"Tw": np.zeros((3, 3)).tolist()}, "Tw has gains from 0 to 0"),
        ({"Ta": (9.81 * np.eye(3)).tolist()}, "Ta has gains from 9.81"),
        ({"Ta": np.diag([1, 1, -1]).tolist()}, "Ta mirrors an axis"),
        ({"Tg": np.eye(3).tolist()}, "Tg gives a g-sensitivity of 1"),
        ({"R_IMUtoACC": GYRO.tolist()}, "R_IMUtoACC is not a rotation"),
        ({"Tw": [[1, 0, 0], [0, 1, 0]]}, "Tw must be 9 numbers"),
        ({"model": "scale-misalignment"}, "no `gyroscopes:` section"),
        (KALIBR | {"accelerometers": {"M": np.ones((3, 3)).tolist()}}, "accelerometers: M has gains"),
    ],
)
def test_absurd_intrinsics_are_named(tmp_path, keys, words):
    with pytest.raises(InputError, match=words):
        configure(imu_calibration=imu_file(tmp_path, keys))


def test_a_version_1_file_opens_as_it_did_and_gives_its_sigmas(tmp_path):
    rig = configure(calibration=VERSION_1, imu_calibration=imu_file(tmp_path, KALIBR)).rig
    np.testing.assert_allclose(rig.T_imu_cam[:3], [[0, 0, 1, 0.25], [-1, 0, 0, 0.0625], [0, -1, 0, 0.5]])
    assert (rig.time_offset, rig.stereo.baseline) == (0.012, 0.125)
    assert rig.accel_bias.tolist() == [[0.1, -0.2, 0.05], [0.03, 0.02, 0.01]]
    np.testing.assert_array_equal(rig.imu_intrinsics, np.eye(6))
    np.testing.assert_allclose(
        rig.calibration_covariance, np.diag(np.square([0.003, 0.004, 0.5, 0.002, 0.0025, 0.001, 0.0002]))
    )


def test_a_version_2_file_opens_as_it_did():
    """Its lenses have five coefficients in Kalibr's own keys, as no later version writes them."""
    rig = configure(calibration=VERSION_2).rig
    assert (rig.stereo.left.distortion, rig.stereo.right.distortion) == ((-0.1, 0.02, 0.0, 0.0, 0.004),) * 2
    assert (rig.time_offset, rig.stereo.baseline) == (0.012, pytest.approx(0.125 * 1.04))
    assert rig.accel_bias.tolist() == [[0.1, -0.2, 0.05], [0.03, 0.02, 0.01]]
    assert rig.imu_intrinsics.diagonal().tolist() == [1.02, 0.97, 1.0, 1.01, 1.0, 0.99]
    np.testing.assert_allclose(sigmas(rig), [0.003, 0.004, 0.5, 0.002, 0.0025, 0.001, 0.0002])
    assert rig.calibration_covariance[0, 3] == 3e-6


def test_a_saved_calibration_gives_back_the_estimate(euroc, tmp_path):
    state = estimate(euroc.rig)
    folder = save(tmp_path / "out", euroc.rig, state)
    rig = configure(calibration=folder, imu_calibration=imu_file(tmp_path, KALIBR)).rig
    np.testing.assert_allclose(rig.calibration_covariance, state.covariance[15:, 15:])
    np.testing.assert_array_equal(rig.imu_intrinsics, state.imu_intrinsics)
    np.testing.assert_allclose(rig.accel_bias, state.accel_offset)
    np.testing.assert_allclose(rig.T_imu_cam, state.T_imu_cam, atol=1e-12)


def test_the_baselines_scale_is_applied_once_however_often_it_is_saved(euroc, tmp_path):
    rig, expected = euroc.rig, euroc.rig.stereo.T_right_left.copy()
    for k, scale in enumerate((1.03, 1.0, 0.98)):
        folder = save(tmp_path / str(k), rig, estimate(rig, scale=scale))
        expected[:3, 3] *= scale
        for file in ("openvins", "vins_fusion/calibration.yaml", CAMCHAIN):
            rig = configure(calibration=folder / file).rig
            np.testing.assert_allclose(rig.stereo.T_right_left, expected, atol=1e-9)
        chain = read_yaml(folder / CAMCHAIN)
        left, right = (np.array(chain[camera]["T_cam_imu"]) for camera in ("cam0", "cam1"))
        np.testing.assert_allclose(right @ invert(left), chain["cam1"]["T_cn_cnm1"], atol=1e-12)


def test_openvins_gets_the_intrinsics_in_the_triangles_that_it_reads(euroc, tmp_path):
    state = estimate(euroc.rig)
    folder = save(tmp_path, euroc.rig, state) / "openvins"
    storage = cv2.FileStorage(str(folder / "kalibr_imu_chain.yaml"), cv2.FILE_STORAGE_READ)
    imu = storage.getNode("imu0")
    Tw, Ta, Tg, R_gyro, R_accel = (
        np.array([[imu.getNode(key).at(r).at(c).real() for c in range(3)] for r in range(3)])
        for key in ("Tw", "Ta", "Tg", "R_IMUtoGYRO", "R_IMUtoACC")
    )
    force = R_accel.T @ np.tril(np.linalg.inv(Ta)) @ FORCE
    rate = R_gyro.T @ np.tril(np.linalg.inv(Tw)) @ (RATE - Tg @ force)
    assert imu.getNode("model").string() == "kalibr"
    np.testing.assert_allclose([*rate, *force], state.imu_intrinsics @ [*RATE, *FORCE])
    np.testing.assert_allclose(
        configure(calibration=folder).rig.imu_intrinsics, state.imu_intrinsics, atol=1e-9
    )


def saved_with(folder, rig, changes):
    chain = read_yaml(save(folder, rig, estimate(rig)) / CAMCHAIN)
    ours = chain["cam0"]["maci2"] | changes
    chain["cam0"]["maci2"] = {key: value for key, value in ours.items() if value is not None}
    return written(folder / CAMCHAIN, chain)


def test_a_sigma_can_be_changed_by_hand_without_the_covariance(euroc, tmp_path):
    file = saved_with(tmp_path, euroc.rig, {"timeshift_sigma": 0.5, "calibration_covariance": None})
    assert sigmas(configure(calibration=file).rig)[6] == 0.5


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"format_version": 4}, "reads format versions 1 to 3, not 4"),
        ({"baseline_scale": 0}, "baseline_scale is the true baseline over"),
        ({"timeshift_sigma": 0.5}, "timeshift_sigma disagrees with calibration_covariance"),
        ({"rotation_sigma": [0.1, 0, 0.1]}, "rotation_sigma must be positive"),
        ({"calibration_covariance": (2 - np.eye(7)).tolist()}, "positive definite"),
        ({"calibration_covariance": np.eye(6).tolist()}, "must be 49 numbers"),
        ({"imu_intrinsics": np.diag([1, 1, 1, 1, 1, 0]).tolist()}, "accelerometer's block, has gains"),
        ({"imu_intrinsics": (np.eye(6) + 0.01 * np.eye(6, k=-4)).tolist()}, "lower left block"),
    ],
)
def test_a_damaged_saved_calibration_is_named(euroc, tmp_path, changes, words):
    with pytest.raises(InputError, match=words):
        configure(calibration=saved_with(tmp_path, euroc.rig, changes))
