import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from maci2_ros.base.numerics import cholesky, cholesky_solve
from maci2_ros.configuration.request import configure
from maci2_ros.geometry import rotations
from maci2_ros.geometry.camera import Camera


@pytest.mark.parametrize("angle", [0.0, 1e-10, 1e-6, 1e-3, 1.0, 3.0, np.pi - 1e-7])
def test_rotations_agree_with_scipy(angle):
    for axis in np.random.default_rng(0).standard_normal((20, 3)):
        vector = angle * axis / np.linalg.norm(axis)
        R = Rotation.from_rotvec(vector).as_matrix()
        np.testing.assert_allclose(rotations.exp(vector), R, atol=1e-12)
        np.testing.assert_allclose(rotations.log(R), vector, atol=1e-8)
        np.testing.assert_allclose(Rotation.from_quat(rotations.to_xyzw(R)).as_matrix(), R, atol=1e-12)
        np.testing.assert_allclose(rotations.from_xyzw(rotations.to_xyzw(R)), R, atol=1e-12)


@pytest.mark.parametrize("angle", [0.0, 1e-7, 1e-4, 0.5, 2.5])
def test_right_jacobian_is_the_derivative_of_exp(angle):
    vector, step = angle * np.array([0.6, -0.8, 0.0]), 1e-7 * np.array([0.3, 0.5, -0.8])
    moved = (Rotation.from_rotvec(vector).inv() * Rotation.from_rotvec(vector + step)).as_rotvec()
    np.testing.assert_allclose(rotations.right_jacobian(vector) @ step, moved, atol=1e-13)
    np.testing.assert_allclose(rotations.right_jacobian_inverse(vector) @ moved, step, atol=1e-13)


@pytest.mark.parametrize("up", [(0, 0, 1), (0, 0, -1), (9.0, 0.3, -3.0)])
def test_level_is_the_smallest_rotation(up):
    up = np.array(up, float) / np.linalg.norm(up)
    R = rotations.level(up)
    np.testing.assert_allclose(R @ up, (0, 0, 1), atol=1e-12)
    assert np.linalg.norm(rotations.log(R)) == pytest.approx(np.arccos(up[2]))


def test_cholesky_solves():
    rng = np.random.default_rng(0)
    factor = np.tril(rng.standard_normal((30, 30))) + 6 * np.eye(30)
    matrix, vector = factor @ factor.T, rng.standard_normal(30)
    expected = np.linalg.solve(matrix, vector)
    cholesky(matrix)
    cholesky_solve(matrix, vector)
    np.testing.assert_allclose(vector, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("model", "distortion"),
    [
        ("radtan", (-0.28, 0.07, 2e-4, -1e-4)),
        ("radtan", (0.4, -0.1, 1e-3, 2e-3, 0.01, 0.7, -0.05, 0.02)),
        ("equidistant", (0.003, 0.0007, -0.002, 0.0002)),
    ],
)
def test_projection_agrees_with_opencv(model, distortion):
    camera = Camera(752, 480, 458.0, 457.0, 367.0, 248.0, model, distortion)
    points = np.random.default_rng(0).uniform((-1.5, -1, 2), (1.5, 1, 6), (200, 3))
    K = np.array([[458.0, 0, 367], [0, 457, 248], [0, 0, 1]])
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    expected = project(points[:, None], np.zeros(3), np.zeros(3), K, np.array(distortion))[0][:, 0]
    np.testing.assert_allclose(camera.project(points), expected, atol=1e-8)
    np.testing.assert_allclose(
        camera.rays(expected), points / np.linalg.norm(points, axis=1)[:, None], atol=1e-8
    )


@pytest.mark.parametrize("name", ["euroc", "tumvi"])
def test_every_pixel_has_a_ray(name):
    camera = configure(config=name).rig.stereo.left
    pixels = camera.pixel_grid()[::97]
    np.testing.assert_allclose(camera.project(camera.rays(pixels)), pixels, atol=1e-5)


def test_distortion_never_folds_back_into_the_image():
    camera = Camera(640, 480, 400.0, 400.0, 320.0, 240.0, "radtan", (-0.3, 0.0, 0.0, 0.0))
    assert np.isnan(camera.project(np.array([[1.8, 0.0, 1.0], [0.0, 0.0, -1.0]]))).all()
