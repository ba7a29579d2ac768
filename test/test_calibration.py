import ast
import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from command import assert_refused, json_lines, maci2
from real_clip import Clip
from scipy.spatial.transform import Rotation
from synthetic import Flight

from maci2_ros import InputError, configure
from maci2_ros.estimator import diagnosis
from maci2_ros.estimator.calibration.progress import difference
from maci2_ros.geometry.rotations import exp, invert, transform
from maci2_ros.io.calibration_export import camchain
from maci2_ros.io.text import read_yaml, write_yaml


def errors(state, rig):
    """Degrees, millimetres and milliseconds."""
    offsets = difference(state.T_imu_cam, state.time_offset, rig)
    return np.degrees(np.linalg.norm(offsets[3:6])), 1e3 * np.linalg.norm(offsets[:3]), 1e3 * abs(offsets[6])


def sigmas(state):
    return np.sqrt(state.covariance.diagonal()[15:])


@pytest.fixture(scope="module")
def windows(tumvi):
    return [Clip(tumvi, start) for start in np.arange(0, 15, 1.5)]


def test_real_fisheye_against_kalibr(windows):
    mean = np.mean(
        [errors(updates[-1].state, rig) for updates, rig in (clip.run() for clip in windows)], axis=0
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
    mean = np.mean([errors(updates[-1].state, rig) for updates, rig in runs], axis=0)
    print(f"{mean[0]:.3f} deg, {mean[1]:.2f} mm, {mean[2]:.3f} ms")
    assert (mean <= (0.075, 2.8, 0.3)).all()


def test_real_euroc_which_turns_little(mh01):
    updates, rig = Clip(mh01, duration=12.0).run()
    state = updates[-1].state
    print("{:.3f} deg, {:.2f} mm, {:.3f} ms".format(*errors(state, rig)))
    assert (np.array(errors(state, rig)[:2]) < (0.5, 25)).all()
    assert (np.abs(state.T_imu_cam[:3, 3] - rig.T_imu_cam[:3, 3]) < 3 * sigmas(state)[:3]).all()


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
            "rotation is 4.0 deg off",
        ),
        (
            lambda rig: replace(rig, T_imu_cam=transform(np.eye(3), np.array([0.2, 0, 0])) @ rig.T_imu_cam),
            "lever arm is",
        ),
        (lambda rig: replace(rig, time_offset=0.03), "not 30.0 ms"),
    ],
)
def test_a_wrong_calibration_is_named_and_replaced(windows, spoil, words):
    clip = windows[3]
    updates, rig = clip.run(spoil(clip.setup.rig))
    (noticed,) = [k for k, update in enumerate(updates) if update.notice]
    assert words in updates[noticed].notice
    for state in (update.state for update in updates[noticed:] if update.state):
        assert (np.abs(difference(state.T_imu_cam, state.time_offset, rig)) < 4 * sigmas(state)).all()
    assert not any(update.state for update in updates[7:noticed])  # The first 0.8 s may not show it.
    assert errors(updates[-1].state, rig)[0] < 0.15


def test_a_right_calibration_is_kept(windows):
    for clip in windows:
        updates, rig = clip.run(clip.setup.rig)
        assert not any(update.notice for update in updates)
        assert np.array_equal(updates[-1].state.T_imu_cam, rig.T_imu_cam)


@pytest.fixture
def calibrating(euroc):
    return replace(euroc, settings=replace(euroc.settings, calibrate=True))


def test_a_rig_at_rest_gets_no_calibration(calibrating):
    updates = Flight(calibrating, "rest", duration=8.0, period=0.2).run()
    assert not any(update.state for update in updates)
    assert "wave the rig" in updates[-1].waiting_for


def test_a_car_that_only_yaws_never_learns_its_vertical_lever_arm(calibrating):
    T_imu_cam = transform(np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]]), np.array([0.6, 0.1, 0.8]))
    flight = Flight(
        replace(calibrating, rig=replace(calibrating.rig, T_imu_cam=T_imu_cam)),
        "drive",
        duration=20.0,
        period=0.2,
    )
    last = flight.run()[-1]
    assert sigmas(last.state)[2] > 0.4
    assert sigmas(last.state)[:2].max() < 0.05
    assert (np.abs(last.state.T_imu_cam - flight.T_imu_cam)[:3, 3] < 3 * sigmas(last.state)[:3]).all()
    assert "the camera's x axis" in last.advice
    assert "y axis" not in last.advice


def test_a_mirrored_gyro_gives_no_calibration(calibrating):
    flight = Flight(calibrating, "wave", duration=8.0, period=0.2)
    flight.imu[:, 1] *= -1
    updates = flight.run()
    assert not any(update.state for update in updates)
    assert "no axis is mirrored" in updates[-1].waiting_for


def test_the_calibration_outlives_a_break_in_the_data(calibrating):
    flight = Flight(calibrating, "wave", duration=10.0, period=0.2)
    del flight.poses[40]
    states = [update.state for update in flight.run() if update.state]
    assert states[-1].epoch == 2
    assert errors(states[-1], replace(flight.rig, T_imu_cam=flight.T_imu_cam))[0] < 0.1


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
    updates = Flight(read, "rest", duration=0.5, accel_bias=result["accel_bias"]).run()
    assert updates[-1].state.gravity_sigma_deg < 0.6
    newer = folder / "newer.yaml"
    newer.write_text(file.read_text().replace("format_version: 2", "format_version: 3"))
    with pytest.raises(InputError, match="reads format versions 1 to 2"):
        configure(calibration=newer)


def test_exports_read_as_openvins_and_vins_fusion_read_them(saved):
    folder, result, given = saved
    T_imu_right = np.array(result["T_imu_cam"]) @ invert(given.stereo.T_right_left)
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


def test_too_little_motion_exits_1_and_writes_nothing(rendered, tmp_path):
    result = maci2("calibrate", rendered, "--duration", 1, "--output", tmp_path / "out")
    assert (result.returncode, list(tmp_path.iterdir())) == (1, [])
    assert "no calibration was found" in result.stderr


def test_a_calibration_that_fits_again_outlives_the_searches_that_a_bad_pose_misled(euroc, monkeypatch):
    accusations = []
    monkeypatch.setattr(diagnosis, "contradiction", lambda *_: accusations.append(1) or "it is wrong")
    flight = Flight(euroc, "wave", duration=8.0)
    flight.disturb(50, 0.006)
    updates = flight.run()
    assert accusations
    assert not any(update.notice for update in updates)
    assert updates[-1].state
