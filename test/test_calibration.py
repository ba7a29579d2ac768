import ast
import json
import re
from dataclasses import replace

import cv2
import numpy as np
import pytest
from command import assert_refused, json_lines, maci2
from real_clip import Clip, SimulatedClip
from scipy.spatial.transform import Rotation
from synthetic import (
    CALIBRATING,
    WAVED,
    between,
    calibration_errors,
    calibration_sigmas,
    moved,
    notices,
    pattern,
    right_states,
    rms,
    simulated,
    with_poses,
    with_samples,
)

from maci2_ros import InputError, Pipeline, Reason, configure
from maci2_ros.estimator.calibration.progress import difference
from maci2_ros.geometry.relative_pose import Interval, RelativePose
from maci2_ros.geometry.rig import TARGET_SIGMAS
from maci2_ros.geometry.rotations import exp, invert, transform
from maci2_ros.io.calibration_export import camchain
from maci2_ros.io.text import read_yaml, write_yaml
from maci2_ros.simulation.recorder import record
from maci2_ros.simulation.scenario import Scenario


def over_sigmas(state, rig):
    return np.abs(difference(state.T_imu_cam, state.time_offset, rig)) / calibration_sigmas(state)


def unknown(trial):
    return replace(trial, rig=replace(trial.rig, T_imu_cam=np.eye(4)))


@pytest.fixture(scope="module")
def windows(tumvi):
    return [Clip(tumvi, start) for start in np.arange(0, 15, 1.5)]


def test_real_fisheye_against_kalibr(windows):
    mean = np.mean(
        [calibration_errors(updates[-1].state, rig) for updates, rig in (clip.run() for clip in windows)],
        axis=0,
    )
    print(f"{mean[0]:.3f} deg, {mean[1]:.2f} mm, {mean[2]:.3f} ms")
    assert (mean <= (0.075, 2.8, 0.3)).all()


def test_real_fisheye_with_any_mounting_and_offset(windows):
    cases = zip(
        windows * 2,
        Rotation.random(20, random_state=0).as_matrix(),
        np.linspace(-0.15, 0.15, 20),
        strict=True,
    )
    runs = (clip.run(turn=turn, shift=shift) for clip, turn, shift in cases)
    mean = np.mean([calibration_errors(updates[-1].state, rig) for updates, rig in runs], axis=0)
    print(f"{mean[0]:.3f} deg, {mean[1]:.2f} mm, {mean[2]:.3f} ms")
    assert (mean <= (0.075, 2.8, 0.3)).all()


def test_real_euroc_which_turns_little(mh01):
    updates, rig = Clip(mh01, duration=12.0).run()
    state = updates[-1].state
    print("{:.3f} deg, {:.2f} mm, {:.3f} ms".format(*calibration_errors(state, rig)))
    assert (np.array(calibration_errors(state, rig)[:2]) < (0.5, 25)).all()
    assert (np.abs(state.T_imu_cam[:3, 3] - rig.T_imu_cam[:3, 3]) < 3 * calibration_sigmas(state)[:3]).all()


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda rig: replace(rig, T_imu_cam=invert(rig.T_imu_cam)), "inverted"),
        (
            lambda rig: replace(rig, T_imu_cam=np.diag([-1, -1, 1, 1]) @ rig.T_imu_cam),
            "axes were swapped or reversed",
        ),
        (
            lambda rig: replace(
                rig, T_imu_cam=transform(exp(np.radians([4.0, 0, 0])), np.zeros(3)) @ rig.T_imu_cam
            ),
            r"rotation is (3\.[5-9]|4\.[0-5]) deg off",
        ),
        (
            lambda rig: replace(rig, T_imu_cam=transform(np.eye(3), np.array([0.2, 0, 0])) @ rig.T_imu_cam),
            "lever arm is",
        ),
        (
            lambda rig: replace(rig, time_offset=0.03, calibration_covariance=np.diag(TARGET_SIGMAS**2)),
            "not 30.0 ms",
        ),
    ],
)
@pytest.mark.parametrize("source", ["simulated", "real"])
def test_a_wrong_calibration_is_named_and_replaced(request, source, spoil, words):
    if source == "real":
        clip = request.getfixturevalue("windows")[3]
    else:
        clip = SimulatedClip(simulated(1, grade="tactical", ordinary_errors=0.0, **WAVED))
    updates, rig = clip.run(spoil(clip.setup.rig))
    (noticed,) = [k for k, update in enumerate(updates) if update.notice]
    assert re.search(words, updates[noticed].notice), updates[noticed].notice
    for state in (update.state for update in updates[noticed:] if update.state):
        assert over_sigmas(state, rig).max() < 4
    assert calibration_errors(updates[-1].state, rig)[0] < (0.15 if source == "real" else 0.5)


def test_a_right_calibration_is_kept(windows):
    for clip in windows:
        updates, rig = clip.run(clip.setup.rig)
        assert not notices(updates)
        assert (np.array(calibration_errors(updates[-1].state, rig)) < (0.2, 5.0, 0.5)).all()


def test_any_mounting_and_offset_are_found_within_their_sigmas():
    ratios = []
    for seed, lag in enumerate(np.linspace(-0.15, 0.15, 8)):
        trial = unknown(simulated(seed, lag=lag, **WAVED))
        updates = trial.run(CALIBRATING)
        last = right_states(trial, updates)[-1].state
        assert updates[0].reason is Reason.CALIBRATING
        assert (np.array(calibration_errors(last, trial.true_rig)) < (1.5, 30.0, 2.0)).all(), (
            seed,
            calibration_errors(last, trial.true_rig),
            calibration_sigmas(last),
        )
        ratios.append(over_sigmas(last, trial.true_rig))
    assert 0.5 < rms(ratios) < 2


def test_a_rig_at_rest_gets_no_calibration():
    updates = unknown(simulated(motion="rest", duration=8.0)).run(CALIBRATING)
    assert {(update.state, update.reason) for update in updates} == {(None, Reason.CALIBRATING)}
    assert "wave the rig" in updates[-1].waiting_for


def test_a_robot_that_only_yaws_leaves_its_vertical_lever_arm_at_the_prior():
    trial = unknown(simulated(motion="wheeled", speed=1.5, agility=1.5, duration=20.0))
    last, up = trial.run(CALIBRATING)[-1], -trial.truth.gravity(trial.frame_stamps_ns[0]) / 9.81
    variances, axes = np.linalg.eigh(last.state.covariance[15:18, 15:18])
    assert variances[1] ** 0.5 < 0.05 < 0.6 < variances[2] ** 0.5
    assert abs(axes[:, 2] @ up) > 0.99
    assert abs(last.state.T_imu_cam[:3, 3] @ up) < 0.4
    assert over_sigmas(last.state, trial.true_rig).max() < 3
    assert "the camera's x axis" in last.advice
    assert "y axis" not in last.advice


def test_a_mirrored_gyro_gives_no_calibration():
    trial = with_samples(unknown(simulated(**WAVED)), lambda values, _: values * (1, -1, 1, 1, 1, 1))
    updates = trial.run(CALIBRATING)
    assert "+" not in pattern(updates)
    assert updates[-1].reason is Reason.GYRO_UNRELATED


@pytest.mark.parametrize("bad_pose", [False, True])
def test_the_calibration_outlives_a_break_in_the_data(bad_pose):
    """After the break the rig moves for too short a time to find it again."""
    trial = with_poses(unknown(simulated(duration=10.0, **WAVED)), 8.0, 8.2, lambda _: None)
    trial = with_poses(trial, 8.2, 8.4, lambda pose: moved(pose, (0.3 * bad_pose, 0.0, 0.0)))
    updates = trial.run(CALIBRATING)
    right_states(trial, updates)
    before, after = between(trial, updates, 7.8, 8.0)[0].state, updates[-1].state
    assert (before.epoch, after.epoch) == (1, 2)
    assert (calibration_sigmas(after) < 1.1 * calibration_sigmas(before)).all()
    assert over_sigmas(after, trial.true_rig).max() < 4


def test_a_camchain_without_the_imu_turns_calibration_on(euroc, tmp_path):
    chain = camchain(euroc.rig, euroc.settings)
    write_yaml(
        tmp_path / "camchain.yaml",
        {name: {k: v for k, v in chain[name].items() if k != "T_cam_imu"} for name in ("cam0", "cam1")},
    )
    assert configure(calibration=tmp_path / "camchain.yaml").settings.calibrate
    assert configure(calibrate=True).settings.imu_model == "none"
    with pytest.raises(InputError, match="uses the raw IMU"):
        configure(calibrate=True, imu_model="euroc")


@pytest.fixture(scope="module", params=["tumvi", "euroc"])
def saved(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibrate")
    assert (
        maci2(
            "simulate",
            folder / "wave",
            "--trajectory",
            "wave",
            "--duration",
            6,
            "--calibration",
            request.param,
        ).returncode
        == 0
    )
    return (
        folder,
        json_lines("calibrate", folder / "wave", "--output", folder / "out")[0],
        configure(config=request.param).rig,
    )


def test_the_saved_camchain_reads_back_and_gives_a_start_at_rest(saved):
    folder, result, _ = saved
    file = folder / "out/camchain-imucam.yaml"
    read = configure(calibration=file)
    assert list(read_yaml(file)) == ["cam0", "cam1"]
    np.testing.assert_allclose(read.rig.T_imu_cam, result["T_imu_cam"], atol=1e-12)
    assert (read.rig.time_offset, read.settings.calibrate) == (result["time_offset"], False)
    pipeline = Pipeline(read.rig, read.settings)
    for stamp_ns in range(0, 10**9, 5_000_000):
        pipeline.add_imu(stamp_ns, (0.0, 0.0, 0.0), np.add((0.0, 0.0, 9.81), result["accel_bias"]))
    for k in range(1, 6):
        interval = Interval(0, k * 10**8, (k + 1) * 10**8)
        (update,) = pipeline.add_pose(RelativePose(interval, match_covariance=1e-7 * np.eye(6)))
    assert update.state.gravity_sigma_deg < 0.6
    newer = folder / "newer.yaml"
    newer.write_text(file.read_text().replace("format_version: 2", "format_version: 4"))
    with pytest.raises(InputError, match="reads format versions 1 to 3"):
        configure(calibration=newer)


def test_exports_read_as_openvins_and_vins_fusion_read_them(saved):
    folder, result, given = saved
    stereo = configure(calibration=folder / "out").rig.stereo  # With the baseline that was found.
    assert stereo.baseline == pytest.approx(given.stereo.baseline, rel=0.01)
    T_imu_right = np.array(result["T_imu_cam"]) @ invert(stereo.T_right_left)
    camera = given.stereo.right
    names = (
        "openvins/kalibr_imucam_chain",
        "openvins/kalibr_imu_chain",
        "vins_fusion/calibration",
        "vins_fusion/right",
    )
    chain, imu, vins, lens = (
        cv2.FileStorage(str(folder / f"out/{name}.yaml"), cv2.FILE_STORAGE_READ) for name in names
    )
    matrix = chain.getNode("cam1").getNode("T_imu_cam")
    np.testing.assert_allclose(
        [[matrix.at(r).at(c).real() for c in range(4)] for r in range(4)], T_imu_right, atol=1e-9
    )
    assert chain.getNode("cam0").getNode("timeshift_cam_imu").real() == pytest.approx(result["time_offset"])
    assert chain.getNode("cam1").getNode("distortion_model").string() == camera.model
    assert imu.getNode("imu0").getNode("update_rate").real() == 200
    np.testing.assert_allclose(vins.getNode("body_T_cam1").mat(), T_imu_right, atol=1e-9)
    assert vins.getNode("td").real() == pytest.approx(result["time_offset"])
    focal, first = (
        (("projection_parameters", "mu"), ("projection_parameters", "k2"))
        if camera.model == "equidistant"
        else (("projection_parameters", "fx"), ("distortion_parameters", "k1"))
    )
    assert [lens.getNode(group).getNode(key).real() for group, key in (focal, first)] == pytest.approx(
        [camera.fx, camera.distortion[0]]
    )

    read = configure(calibration=folder / "out/vins_fusion/calibration.yaml").rig
    np.testing.assert_allclose(read.stereo.right.lens, camera.lens, atol=1e-9)
    np.testing.assert_allclose(read.T_imu_cam, result["T_imu_cam"], atol=1e-9)

    launch = ast.parse((folder / "out/static_tf.launch.py").read_text())
    words = next(
        ast.literal_eval(node.value)
        for node in ast.walk(launch)
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.List)
    )
    options = dict(zip(words[::2], words[1::2], strict=True))
    rotation = Rotation.from_quat([float(options[f"--q{axis}"]) for axis in "xyzw"]).as_matrix()
    np.testing.assert_allclose(
        transform(rotation, np.array([float(options[f"--{axis}"]) for axis in "xyz"])),
        result["T_imu_cam"],
        atol=1e-8,
    )
    assert (options["--frame-id"], options["--child-frame-id"]) == ("imu0", "cam0")


def test_calibrate_overwrites_only_when_asked_and_only_its_own_files(saved):
    folder, result, _ = saved
    (folder / "out/notes.txt").write_text("mine")
    assert_refused(maci2("calibrate", folder / "wave", "--output", folder / "out"), "exists")
    assert (
        json.loads(
            maci2("calibrate", folder / "wave", "--output", folder / "out", "--overwrite", "--json").stdout
        )
        == result
    )
    assert (folder / "out/notes.txt").read_text() == "mine"
    assert (folder / "out/report.html").read_text("utf-8").count('src="data:image/png') == 2


def test_too_little_motion_exits_1_and_writes_nothing(tmp_path):
    record(Scenario("rest", duration=1.0), tmp_path / "rest")
    result = maci2("calibrate", tmp_path / "rest", "--output", tmp_path / "out")
    assert (result.returncode, list(tmp_path.iterdir())) == (1, [tmp_path / "rest"])
    assert "no calibration was found" in result.stderr


def test_a_bad_pose_is_not_blamed_on_the_calibration():
    trial = with_poses(simulated(duration=8.0, **WAVED), 5.0, 5.2, lambda pose: moved(pose, (0.03, 0.0, 0.0)))
    updates = trial.run()
    assert between(trial, updates, 5.0)[0].reason is Reason.DISAGREEMENT
    assert not notices(updates)
    assert over_sigmas(updates[-1].state, trial.true_rig).max() < 4
