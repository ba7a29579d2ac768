"""Wide lenses as each program writes them, and what we write for programs that lack a lens."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from ruamel.yaml import YAML
from test_calibration_files import estimate, save, vins_config, written

from maci2_ros import InputError, configure
from maci2_ros.geometry.rig import Stereo
from maci2_ros.geometry.rotations import to_xyzw
from maci2_ros.io.calibration_export import CAMCHAIN
from maci2_ros.io.lenses import lens_keys, read_lens
from maci2_ros.io.section import Section
from maci2_ros.io.text import read_yaml

SIZE, CENTRE = (752, 480), (370.0, 245.0)
WIDE = {
    "ds": lens_keys(SIZE, (-0.2, 0.59, 210.0, 211.0, *CENTRE), "none", [], "ds"),
    "eucm": lens_keys(SIZE, (0.62, 1.05, 262.0, 263.0, *CENTRE), "none", [], "eucm"),
    "omni": lens_keys(SIZE, (1.7, 850.0, 851.0, *CENTRE), "radtan", (-0.1, 0.4, 1e-3, -2e-3), "omni"),
}
LONG = {
    "five": lens_keys(SIZE, (560.0, 561.0, *CENTRE), "radtan", (-0.3, 0.12, 2e-5, 1e-4, -0.025)),
    "eight": lens_keys(
        SIZE, (460.0, 461.0, *CENTRE), "radtan", (0.4, -0.03, 1e-4, 2e-5, 0.01, 0.7, -0.05, 0.01)
    ),
}


def lens(keys):
    return read_lens(Section(keys, "test"))


def sample_pixels(camera):
    return camera.pixel_grid()[::499]


# The closed-form inverses in Usenko, Demmel and Cremers, "The Double Sphere Camera Model" (2018).
def double_sphere_rays(m, xi, alpha):
    square = np.square(m).sum(axis=1)
    z = (1 - alpha**2 * square) / (alpha * np.sqrt(1 - (2 * alpha - 1) * square) + 1 - alpha)
    factor = (z * xi + np.sqrt(z**2 + (1 - xi**2) * square)) / (z**2 + square)
    return factor[:, None] * np.column_stack([m, z]) - (0, 0, xi)


def extended_unified_rays(m, alpha, beta):
    square = np.square(m).sum(axis=1)
    z = (1 - beta * alpha**2 * square) / (alpha * np.sqrt(1 - (2 * alpha - 1) * beta * square) + 1 - alpha)
    return np.column_stack([m, z]) / np.sqrt(square + z**2)[:, None]


@pytest.mark.parametrize(("name", "inverse"), [("ds", double_sphere_rays), ("eucm", extended_unified_rays)])
def test_wide_lenses_agree_with_the_papers_inverses(name, inverse):
    camera, (*shape, fx, fy, cx, cy) = lens(WIDE[name]), WIDE[name]["intrinsics"]
    pixels = sample_pixels(camera)
    rays = inverse((pixels - (cx, cy)) / (fx, fy), *shape)
    assert rays[:, 2].min() < 0  # Some look backwards.
    np.testing.assert_allclose(camera.project(3 * rays), pixels, atol=1e-8)
    np.testing.assert_allclose(camera.rays(pixels), rays, atol=1e-7)


def test_meis_lens_is_opencvs_pinhole_behind_a_unit_sphere():
    camera, (xi, fx, fy, cx, cy) = lens(WIDE["omni"]), WIDE["omni"]["intrinsics"]
    rays = camera.rays(pixels := sample_pixels(camera))
    K, D = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), np.array(WIDE["omni"]["distortion_coeffs"])
    np.testing.assert_allclose(
        cv2.projectPoints(rays, np.zeros(3), (0, 0, xi), K, D)[0][:, 0], pixels, atol=1e-5
    )


@pytest.mark.parametrize("name", WIDE)
def test_a_wide_lens_has_its_focal_length_per_radian_and_never_folds_back(name):
    camera, angles = lens(WIDE[name]), np.linspace(0, np.pi, 3142)
    x = camera.project(np.column_stack([np.sin(angles), 0 * angles, np.cos(angles)]))[:, 0]
    assert (x[1] - x[0]) / angles[1] == pytest.approx(camera.fx, rel=1e-4)
    assert np.isnan(x[-300:]).all()
    assert (np.diff(x[np.isfinite(x)]) > -1e-3).all()


def with_lens(rig, keys):
    return replace(rig, stereo=Stereo(lens(keys), lens(keys), rig.stereo.T_right_left))


def assert_same_lens(found, expected):
    assert (found.model, found.sphere) == (expected.model, pytest.approx(expected.sphere))
    np.testing.assert_allclose(found.lens, expected.lens, atol=1e-8)


@pytest.mark.parametrize("name", WIDE | LONG)
def test_kalibr_takes_what_we_save_and_we_get_the_same_lens_back(euroc, tmp_path, name):
    rig = with_lens(euroc.rig, (WIDE | LONG)[name])
    folder, old_yaml = save(tmp_path, rig, estimate(rig)), YAML(typ="safe", pure=True)
    chain = old_yaml.load("%YAML 1.1\n---\n" + (folder / CAMCHAIN).read_text())
    rays = rig.stereo.left.rays(pixels := sample_pixels(rig.stereo.left))
    for keys in chain.values():
        # As Kalibr's ConfigReader checks them.
        assert len(keys["intrinsics"]) == {"pinhole": 4, "omni": 5, "ds": 6, "eucm": 6}[keys["camera_model"]]
        assert (
            len(keys["distortion_coeffs"])
            == {"radtan": 4, "equidistant": 4, "none": 0}[keys["distortion_model"]]
        )
        assert np.abs(lens(keys).project(rays) - pixels).max() < (1e-5 if name in WIDE else 0.5)
    assert chain["cam0"]["maci2"]["format_version"] == (2 if name in WIDE else 3)
    assert_same_lens(configure(calibration=folder).rig.stereo.right, rig.stereo.right)
    assert [(folder / other).exists() for other in ("openvins", "vins_fusion")] == [False, name == "omni"]


def test_a_small_number_is_written_so_that_yaml_1_1_reads_it_as_one(tmp_path):
    assert (
        written(tmp_path / "it.yaml", {"p1": 2e-05, "k1": 1.5e-07}).read_text()
        == "{p1: 2.0e-05, k1: 1.5e-07}\n"
    )


def test_zeros_after_the_fourth_coefficient_are_left_out(euroc, tmp_path):
    rig = with_lens(euroc.rig, LONG["five"] | {"distortion_coeffs": [-0.2, 0.05, 0.0, 0.0, 0.0]})
    assert read_yaml(save(tmp_path, rig, estimate(rig)) / CAMCHAIN)["cam1"]["distortion_coeffs"] == [
        -0.2,
        0.05,
        0,
        0,
    ]


def test_a_saved_lens_does_not_silently_override_a_new_one(euroc, tmp_path):
    rig = with_lens(euroc.rig, LONG["five"])
    chain = read_yaml(save(tmp_path, rig, estimate(rig)) / CAMCHAIN)
    chain["cam1"]["intrinsics"][0] += 3
    with pytest.raises(InputError, match="lenses, cam1 is not the lens that cam1 now has: delete it"):
        configure(calibration=written(tmp_path / CAMCHAIN, chain))
    del chain["cam0"]["maci2"]["lenses"]["cam1"]
    read = configure(calibration=written(tmp_path / CAMCHAIN, chain))
    assert read.rig.stereo.right.fx == chain["cam1"]["intrinsics"][0]


def test_vins_fusions_mei_lens(euroc, tmp_path):
    config = vins_config(tmp_path, with_lens(euroc.rig, WIDE["omni"]))
    file = read_yaml(config.parent / "right.yaml")
    assert (file["model_type"], file["mirror_parameters"]) == ("MEI", {"xi": 1.7})
    assert file["projection_parameters"] == pytest.approx(
        {"gamma1": 850, "gamma2": 851, "u0": 370, "v0": 245}
    )
    assert_same_lens(configure(calibration=config).rig.stereo.right, lens(WIDE["omni"]))


PINHOLE = {"fx": 262.0, "fy": 263.0, "cx": 370.0, "cy": 245.0}


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        ("ds", {"fx": 210.0, "fy": 211.0, "xi": -0.2, "alpha": 0.59}, WIDE["ds"]),
        ("eucm", {"alpha": 0.62, "beta": 1.05}, WIDE["eucm"]),
        ("ucm", {"alpha": 0.6}, lens_keys(SIZE, (1.5, 655.0, 657.5, *CENTRE), "none", [], "omni")),
        (
            "kb4",
            {"k1": 0.01, "k2": 0.02, "k3": 0.0, "k4": 0.0},
            lens_keys(SIZE, PINHOLE.values(), "equidistant", (0.01, 0.02, 0, 0)),
        ),
        ("pinhole", {}, lens_keys(SIZE, PINHOLE.values(), "none", [])),
    ],
)
def test_basalts_json(euroc, tmp_path, kind, values, expected):
    rig = euroc.rig
    poses = rig.T_imu_cam, rig.T_imu_cam @ np.linalg.inv(rig.stereo.T_right_left)
    names = "px", "py", "pz", "qx", "qy", "qz", "qw"
    calibration = {
        "T_imu_cam": [dict(zip(names, (*T[:3, 3], *to_xyzw(T[:3, :3].copy())), strict=True)) for T in poses],
        "intrinsics": [{"camera_type": kind, "intrinsics": PINHOLE | values}] * 2,
        "resolution": [SIZE] * 2,
        "calib_accel_bias": [0.1, 0.1, 0.1, 0.01, 0.02, 0.03, 0.04, 0.05, 0.06],
        "calib_gyro_bias": [0.1, 0.1, 0.1, *(k / 100 for k in range(1, 10))],
        "gyro_noise_std": [3e-4] * 3,
        "accel_bias_std": [1e-3] * 3,
        "cam_time_offset_ns": -4_000_000,
    }
    (tmp_path / "calibration.json").write_text(json.dumps({"value0": calibration}, indent="\t"))
    read = configure(calibration=tmp_path).rig
    rays = lens(expected).rays(pixels := sample_pixels(read.stereo.right))
    np.testing.assert_allclose(read.stereo.right.project(rays), pixels, atol=1e-4)
    np.testing.assert_allclose(
        [read.T_imu_cam, read.stereo.T_right_left], [poses[0], rig.stereo.T_right_left], atol=1e-9
    )
    noise = read.imu_noise
    assert (read.time_offset, noise.gyroscope_noise_density, noise.accelerometer_random_walk) == (
        -0.004,
        3e-4,
        1e-3,
    )
    gains = 100 * (read.imu_intrinsics - np.eye(6))
    np.testing.assert_allclose(gains[:3, :3], [[1, 4, 7], [2, 5, 8], [3, 6, 9]], atol=1e-9)
    np.testing.assert_allclose(gains[3:, 3:], [[1, 0, 0], [2, 4, 0], [3, 5, 6]], atol=1e-9)


def test_basalts_euroc_gives_right_states_on_the_real_images(clip, data):
    rig = configure(calibration=data / "calibration_files/basalt_euroc_ds.json").rig
    assert len(clip.right_states(clip.updates(clip.frames[:25], rig=rig))) == 6


@pytest.mark.parametrize("intrinsics", [(-1.0, 0.5), (210.0, 211.0)])
def test_an_impossible_sphere_is_named(intrinsics):
    with pytest.raises(InputError, match="cannot be xi and alpha"):
        lens(WIDE["ds"] | {"intrinsics": [*intrinsics, 370.0, 245.0, 0.2, 0.5]})
