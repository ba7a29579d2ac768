from dataclasses import replace

import cv2
import numpy as np
import pytest
from command import assert_refused, json_lines, maci2, maci2_here

from maci2_ros.geometry.trajectory import Poses
from maci2_ros.inertial.trajectory_fit import fit_trajectory
from maci2_ros.simulation.choices import SUITES, Faults
from maci2_ros.simulation.imu import simulate_imu
from maci2_ros.simulation.motions import make_motion
from maci2_ros.simulation.scenario import Scenario, prepare
from maci2_ros.simulation.suites import suite

CLEAN = Faults(
    exposure_ms=0.0, noise=0.0, vignetting=0.0, exposure_mismatch=0.0, exposure_steps=0.0, blank=0.0
)


def shots(scenario, *which):
    simulation = prepare(scenario)
    return simulation.simulator, *(
        simulation.simulator.shoot(int(simulation.image_stamps_ns[k]), side) for k, side in which
    )


@pytest.mark.parametrize(
    "scenario",
    [
        Scenario(faults=CLEAN),
        Scenario("wave", "hall", calibration="tumvi", faults=CLEAN),
        Scenario("drive", "street", faults=CLEAN),
        Scenario(start=3.0, faults=replace(CLEAN, moving_share=0.5)),
    ],
    ids=["room", "fisheye", "street", "moving object"],
)
def test_flow_and_disparity_carry_one_image_onto_the_other(scenario):
    simulator, source, *targets = shots(scenario, (0, "left"), (1, "left"), (0, "right"))
    pixels, radiance = simulator.cameras["left"].pixel_grid(), source.view.radiance
    for target in targets:
        found, visible = simulator.correspond(source, target, pixels)
        lookups = (
            np.nan_to_num(found + shift).reshape(*radiance.shape, 2).astype(np.float32)
            for shift in (0, 0.5, -0.5)
        )
        exact, *shifted = (
            np.abs(cv2.remap(target.view.radiance, m, None, cv2.INTER_LINEAR) - radiance)
            .ravel()[visible]
            .mean()
            for m in lookups
        )
        assert visible.mean() > 0.6
        assert exact < 0.6 * min(shifted)


def test_depth_puts_every_pixel_on_its_box():
    simulator, shot = shots(Scenario(), (0, "left"))
    pixels = simulator.cameras["left"].pixel_grid()[::53]
    rays = simulator.cameras["left"].rays(pixels)
    numbers, inverse_range = shot.view.hits(pixels, rays)
    boxes = simulator.scene.boxes[numbers]
    points = np.column_stack([rays / inverse_range[:, None], np.ones(len(rays))])
    local = (np.linalg.inv(boxes["pose"]) @ simulator.camera_pose(shot.time) @ points[..., None])[:, :3, 0]
    assert np.abs((np.abs(local) - boxes["half_size"]).max(axis=1)).max() < 1e-4


def test_a_seed_decides_the_images():
    first, again, other = (
        shots(Scenario(seed=seed, duration=1.0), (3, "right"))[1].image for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert np.abs(first.astype(int) - other).mean() > 10


def test_faults_show_in_the_images():
    def image(**faults):
        return shots(Scenario("wave", start=5.5, duration=0.2, faults=replace(CLEAN, **faults)), (0, "left"))[
            1
        ].image

    def detail(picture):
        return cv2.Laplacian(cv2.GaussianBlur(picture.astype(float), (0, 0), 1.5), cv2.CV_64F).std()

    clean = image()
    assert image(light=0.1).mean() == pytest.approx(0.1 * clean.mean(), rel=0.1)
    assert detail(image(exposure_ms=30.0)) < 0.8 * detail(clean)
    assert image(covered_s=1.0).std() < 1
    assert (image(noise=5.0).astype(float) - clean).std() == pytest.approx(4.1, abs=1.0)
    assert image(vignetting=0.5)[:20, :20].mean() < 0.65 * clean[:20, :20].mean()


@pytest.mark.parametrize(
    ("scenario", "share"),
    [
        (Scenario("drive", "street", start=3.0, duration=1.0, faults=Faults(moving_share=0.5)), 0.5),
        (Scenario("hover", start=8.0, duration=1.0, event="enters"), 1.0),
    ],
)
def test_moving_objects_cover_their_share(scenario, share):
    simulator, shot = shots(scenario, (0, "left"))
    pixels = simulator.cameras["left"].pixel_grid()[::31]
    boxes, _ = shot.view.hits(pixels, simulator.cameras["left"].rays(pixels))
    assert np.mean(simulator.scene.boxes["mover"][boxes] == len(simulator.scene.movers) - 1) == pytest.approx(
        share, abs=0.08
    )


def test_the_fit_bridges_gaps_and_takes_out_jumps(euroc):
    rng = np.random.default_rng(0)
    trajectory = make_motion("wave", euroc.rig, 12.0, rng)
    imu, biases = simulate_imu(trajectory, rng, vibration=0.0)
    true = trajectory.sample(imu.stamps_ns[::2])
    positions = (
        true.positions
        + 5e-4 * rng.standard_normal(true.positions.shape)
        + np.outer(true.times > 8, (0.1, 0, 0))
    )
    fit = fit_trajectory(Poses(true.stamps_ns, positions, true.xyzw)[np.abs(true.times - 4) > 0.2], imu)
    inner = true[20:-20]
    assert np.abs(fit.trajectory.sample(inner.stamps_ns).velocities - inner.velocities).max() < 0.015
    assert trajectory.seconds(fit.jumps_ns) == pytest.approx([8.0], abs=0.02)
    np.testing.assert_allclose(fit.accel_bias, biases[:, 3:].mean(axis=0), atol=0.03)
    np.testing.assert_allclose(fit.gravity, (0, 0, -9.81), atol=0.03)


def test_machine_hall_is_rendered_without_its_jump_and_with_its_own_imu(data):
    simulation = prepare(Scenario(str(data / "euroc_imu/MH_04_difficult"), "hall", start=43.0, duration=4.0))
    truth = simulation.truth
    assert simulation.imu_is_real
    assert np.abs(np.diff(truth.positions, axis=0) - 0.005 * truth.velocities[1:]).max() < 2e-4


def test_suites_share_no_seed_and_tune_on_no_test_sequence(data):
    members = {name: suite(name, data) for name in SUITES}
    seeds = [member.scenario.seed for listed in members.values() for member in listed]
    assert len(set(seeds)) == len(seeds)
    tuned_on = " ".join(
        member.scenario.trajectory for name in SUITES if name.endswith("tuning") for member in members[name]
    )
    assert not any(
        name in tuned_on for name in ("MH_02", "MH_04", "V1_01", "V1_03", "V2_02", "campus", "spagna")
    )


@pytest.mark.parametrize("storage", ["asl", "ros1", "mcap"])
def test_simulate_writes_what_evaluate_reads(tmp_path, storage):
    options = "--duration", 2.5, "--rate", 10, "--format", storage, "--calibration", "tumvi"
    assert maci2_here("simulate", tmp_path / "out", *options).returncode == 0
    (result,) = json_lines("evaluate", tmp_path / "out", command=maci2_here)
    assert (result["segments"], result["success"], result["images"]) == (1, 1.0, "rendered")


def test_depth_and_flow_are_saved(tmp_path):
    assert maci2("simulate", tmp_path, "--duration", 0.1, "--depth-and-flow").returncode == 0
    depths, flows = (sorted((tmp_path / "mav0" / name).iterdir()) for name in ("depth0", "flow0"))
    assert (len(depths), len(flows)) == (3, 2)
    assert 0.3 < np.median(np.load(depths[0])) < 10
    assert np.load(flows[0])["flow"].shape == (480, 752, 2)


def test_simulate_never_overwrites(tmp_path):
    (tmp_path / "mine").write_text("precious")
    assert_refused(maci2("simulate", tmp_path), "is not empty")
    assert (tmp_path / "mine").read_text() == "precious"
