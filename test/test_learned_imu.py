import json
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
from command import assert_refused, maci2_here
from safetensors.numpy import save_file
from synthetic import WAVED, notices, right_states, simulated

import maci2_ros
from maci2_ros import InputError, Pipeline, configure
from maci2_ros.evaluation.truth import load_truth
from maci2_ros.geometry.relative_pose import Interval, RelativePose
from maci2_ros.geometry.rotations import exp, invert, log, transform
from maci2_ros.inertial import network
from maci2_ros.inertial.learned_imu import load_imu_model, shipped_path
from maci2_ros.inertial.preintegration import integrate
from maci2_ros.io.messages import imu_messages
from maci2_ros.io.recording import open_recording
from maci2_ros.models.weights import MODELS
from maci2_ros.pipeline.imu import make_preintegrator
from maci2_ros.simulation.rigs.trial import UNKNOWN_RIG

torch = pytest.importorskip("torch")

from maci2_ros.training import imu_report  # noqa: E402
from maci2_ros.training.differentiable import Windows, preintegrate  # noqa: E402
from maci2_ros.training.imu import Training  # noqa: E402
from maci2_ros.training.imu_data import load_track  # noqa: E402

MODEL = load_imu_model("euroc")


@pytest.fixture(scope="module")
def flying(data):
    return load_track(data / "euroc_imu/V1_02_medium", {})


def test_the_model_is_used_only_for_eurocs_calibration_or_by_name(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        (MODELS.parent / "config/calibration/euroc.yaml").read_text().replace("458.654", "460")
    )
    assert configure().settings.imu_model == "euroc"
    assert configure(config="tumvi").settings.imu_model == "none"
    assert configure(config="euroc", calibration=tmp_path / "mine.yaml").settings.imu_model == "none"
    assert configure(config="tumvi", imu_model="euroc").settings.imu_model == "euroc"


def test_training_and_the_product_compute_the_same(flying):
    windows = Windows.cut(flying, np.array([6000]), 52)
    tensors = {name: torch.tensor(values, dtype=torch.float32) for name, values in MODEL._tensors.items()}
    errors, covariance, jacobian = (
        t[0].numpy()
        for t in preintegrate(
            windows, *network.forward(tensors, windows.samples, torch), tensors["log_initial_variance"].exp()
        )
    )
    samples = flying.imu[6000:6053]
    times = (samples.stamps_ns - samples.stamps_ns[0]) / 1e9
    noise = network.forward(MODEL._tensors, samples.values, np)[1]  # Training knows no floor.
    deltas = integrate(replace(MODEL(times, samples.values), noise=noise), times[-1], np.zeros(6))
    to_start = np.eye(9)
    to_start[3:6, 3:6] = deltas.rotation
    angle = log(windows.rotation[0].double().numpy() @ deltas.rotation.T)
    np.testing.assert_allclose(
        errors,
        [
            *(windows.position[0].numpy() - deltas.position),
            *angle,
            *(windows.velocity[0].numpy() - deltas.velocity),
        ],
        atol=5e-6,
    )
    np.testing.assert_allclose(jacobian, to_start @ deltas.bias_jacobian, atol=1e-3)
    sigmas = np.sqrt(covariance.diagonal())
    np.testing.assert_allclose(
        (covariance - to_start @ deltas.covariance @ to_start.T) / np.outer(sigmas, sigmas), 0, atol=0.01
    )


def test_a_result_depends_on_neither_history_nor_batching(flying):
    default, stamps, results = configure(), flying.imu.stamps_ns, []
    interval = Interval(0, int(stamps[4000]) + 1000, int(stamps[4040]) + 1000)
    for first, asked_at in ((0, 4100), (4000, 4000), (3990, 4020)):
        preintegrator = make_preintegrator(default.rig, default.settings)
        for k in range(first, 4101):
            results += preintegrator.add_sample(int(stamps[k]), tuple(flying.imu.values[k]))
            results += preintegrator.add_interval(interval) if k == asked_at else []
    assert len(results) == 3
    assert len({pickle.dumps(result.deltas) for result in results}) == 1


def test_nees_on_the_test_five(data):
    tracks = [
        load_track(next((data / "euroc_imu").glob(f"{name}_*")), {})
        for name in ("MH_02", "MH_04", "V1_01", "V1_03", "V2_02")
    ]
    result = imu_report.scores({"full": (MODEL, MODEL.bias_sigma)}, tracks)["full"]
    assert all(0.5 <= nees <= 2 for nees in result["nees"]), result
    assert max(map(max, result["nees_by_recording"].values())) < 3, result


def test_on_another_sensor_it_says_so_and_goes_on_raw(tumvi):
    updates, raw = (
        list(maci2_ros.run(tumvi, start=3.0, duration=5.0, imu_model=name)) for name in ("euroc", "none")
    )
    (notice,) = [update.notice for update in updates if update.notice]
    assert "IMU model euroc is not for this sensor" in notice
    assert [update.state is None for update in updates] == [update.state is None for update in raw]
    np.testing.assert_allclose(updates[-1].state.gravity, raw[-1].state.gravity, atol=1e-6)


def like_euroc(**fields):
    return simulated(duration=4.0, ordinary_errors=0.0, **WAVED, **fields)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("gyro", "gyro's bias"),
        ("accelerometer", "accelerometer's bias"),
        ("rate", "100 Hz"),
        ("noise", "noise is unlike"),
    ],
)
def test_each_defence_names_its_cause_and_the_raw_imu_takes_over(fault, words):
    trial = like_euroc(
        imu_rate=100.0 if fault == "rate" else 200.0,
        gyro_bias=(-0.002, 0.071 if fault == "gyro" else 0.021, 0.077),
        accel_bias=(-0.02, 0.9 if fault == "accelerometer" else 0.1, 0.07),
    )
    if fault == "noise":
        trial.samples.values[:, 3] += 200 * (-1) ** np.arange(len(trial.samples))
    updates = trial.run(replace(UNKNOWN_RIG, imu_model="euroc"))
    (notice,) = notices(updates)
    assert "not for this sensor" in notice
    assert words in notice
    assert updates[-1].state.to_json() | {"epoch": 1} == trial.run()[-1].state.to_json()


def test_an_accelerometer_with_other_gains_is_another_sensor():
    trial = like_euroc(gyro_bias=(-0.002, 0.021, 0.077), accel_bias=(-0.02, 0.1, 0.07))
    trial.samples.values[:, 3:] *= 1.15
    updates = trial.run(replace(UNKNOWN_RIG, imu_model="euroc"))
    assert "not for this sensor" in notices(updates)[0]
    assert right_states(trial, updates)[-1].state is updates[-1].state


def test_a_sensor_like_its_own_keeps_the_model():
    trial = like_euroc(gyro_bias=(-0.002, 0.021, 0.077), accel_bias=(-0.02, 0.1, 0.07))
    updates = trial.run(replace(UNKNOWN_RIG, imu_model="euroc"))
    assert not notices(updates)
    assert right_states(trial, updates)[0].state.gravity_sigma_deg < 1.0


@pytest.mark.parametrize("sequence", ["MH_05", "V1_02", "V2_01", "V2_03"])
def test_the_defence_never_fires_on_euroc(data, sequence):
    """The real IMU, with poses from the smoothed ground truth in place of images."""
    path = next((data / "euroc_imu").glob(f"{sequence}_*"))
    default = configure()
    rng = np.random.default_rng(0)
    trajectory = load_truth(path, default.settings, smooth=True).trajectory
    imu = open_recording(path, default.settings).imu
    imu = imu[
        (trajectory.seconds(imu.stamps_ns) > 0.1)
        & (trajectory.seconds(imu.stamps_ns) < trajectory.duration - 0.1)
    ]
    pipeline, updates, stamps = Pipeline(default.rig, default.settings), [], imu.stamps_ns[::40].tolist()
    cameras = trajectory.pose(trajectory.seconds(np.array(stamps))) @ default.rig.T_imu_cam
    sigmas = np.repeat([1e-3, 3e-4], 3)
    for k in range(len(stamps) - 1):
        noise = sigmas * rng.standard_normal(6)
        motion = invert(cameras[k]) @ cameras[k + 1] @ transform(exp(noise[3:]), noise[:3])
        updates += pipeline.add_pose(
            RelativePose(Interval(0, stamps[k], stamps[k + 1]), motion, np.diag(sigmas**2))
        )
        updates += pipeline.run(imu_messages(imu[40 * k : 40 * k + 41]))
    assert not [(k, update.notice) for k, update in enumerate(updates) if "IMU model" in update.notice]
    assert np.mean([update.state is not None for update in updates]) > 0.75  # Machine Hall's jumps cost some.


def test_model_files_that_cannot_be_used_are_named(tmp_path):
    def refused(words):
        with pytest.raises(InputError, match=words):
            load_imu_model(str(file))

    file = tmp_path / "model.safetensors"
    refused("does not exist")
    file.write_bytes(shipped_path("euroc").read_bytes()[:-100])
    refused("cut short")
    file.write_bytes(pickle.dumps({"weights": 1}))
    refused("not a safetensors file")
    shutil.copy(MODELS / "matcher.safetensors", file)
    refused("its kind is match covariance")
    save_file({"x": np.zeros(1)}, file, {"kind": "IMU", "format_version": "2"})
    refused("format version 2")
    save_file({"x": np.zeros(1)}, file, {"kind": "IMU", "format_version": "1"})
    refused("damaged")


def test_an_interrupted_training_resumes_to_the_same_model(flying, tmp_path, monkeypatch):
    monkeypatch.setattr("maci2_ros.training.imu._CHECKPOINT_STEPS", 4)
    losses, original = [], Training._loss

    def loss(self, *arguments):
        losses.append(arguments[3])
        if len(losses) == 7:
            raise KeyboardInterrupt
        return original(self, *arguments)

    def train(name):
        (tmp_path / name).mkdir(exist_ok=True)
        first, rest = flying.split(0.75)
        return Training([first], [rest], "test", 9, "cpu", tmp_path / name).run()["full"].tensors

    monkeypatch.setattr(Training, "_loss", loss)
    with pytest.raises(KeyboardInterrupt):
        train("resumed")
    resumed, whole = train("resumed"), train("whole")
    assert losses[7] == 4
    assert all(np.array_equal(resumed[name], whole[name]) for name in whole)


def test_an_uncalibrated_imu_with_poses_only(data, tmp_path):
    rooms = data / "tumvi_raw_imu"
    result = maci2_here(
        "train",
        "imu",
        rooms / "room1",
        "--test",
        rooms / "room3",
        "--steps",
        60,
        "--json",
        "--output",
        tmp_path / "tum.safetensors",
    )
    scores = json.loads(result.stdout)
    assert scores["full"]["rotation_deg"] < 0.6 * min(
        scores["raw"]["rotation_deg"], scores["mean-bias"]["rotation_deg"]
    )
    assert load_imu_model(str(tmp_path / "tum.safetensors")).sensor == "tum"
    assert sorted(file.name for file in tmp_path.iterdir()) == ["tum.safetensors", "tum.safetensors.png"]


def without_ground_truth(folder, motion, seconds, rate=10):
    options = "--trajectory", motion, "--duration", seconds, "--rate", rate, "--calibration", "tumvi"
    assert maci2_here("simulate", folder, *options).returncode == 0
    truth = load_truth(folder, configure().settings)
    shutil.rmtree(folder / "mav0/state_groundtruth_estimate0")
    return truth


def test_it_learns_a_sensor_without_ground_truth(tmp_path):
    truth = without_ground_truth(tmp_path / "waved", "wave", 25)
    result = maci2_here(
        "train", "imu", tmp_path / "waved", "--steps", 30, "--output", tmp_path / "mine.safetensors"
    )
    assert result.returncode == 0, result.stderr
    samples = open_recording(tmp_path / "waved", configure().settings).imu[2000:3000]
    corrected = load_imu_model(str(tmp_path / "mine.safetensors"))(
        np.arange(1000) / 200, samples.values
    ).corrected
    remaining = np.abs(
        (corrected - truth.trajectory.imu(truth.trajectory.seconds(samples.stamps_ns))).mean(axis=0)
    )
    assert (remaining < np.repeat([1e-3, 0.035], 3)).all(), remaining


def test_poor_motion_is_not_learned_from(tmp_path):
    without_ground_truth(tmp_path / "resting", "rest", 17, rate=5)
    assert_refused(
        maci2_here("train", "imu", tmp_path / "resting", "--output", tmp_path / "mine.safetensors"),
        "motion is too poor",
    )
