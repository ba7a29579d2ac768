"""The analytic Jacobians against autograd, and the whole solve against GTSAM."""

import numpy as np
import pytest
from synthetic import Flight

from maci2_ros.estimator import factors
from maci2_ros.estimator.smoother.layout import KEYFRAME, RIG, SHARED, TIME_SHIFT
from maci2_ros.geometry.rotations import exp

BLOCKS = [KEYFRAME, KEYFRAME, RIG]


@pytest.fixture(params=range(3))
def problem(request):
    rng = np.random.default_rng(request.param)
    link = np.zeros(1, factors.LINK)[0]
    for name in link.dtype.names:
        link[name] = 0.3 * rng.standard_normal(link[name].shape)
    link["duration"] = 0.2
    link["delta_rotation"] = exp(0.3 * rng.standard_normal(3))
    link["camera_rotation"] = exp(0.3 * rng.standard_normal(3))
    return 0.5 * rng.standard_normal(2 * KEYFRAME + RIG), link


def autograd(residual, unknowns, link):
    """The rows that a factor should give, from a residual written with pypose."""
    torch, pp = pytest.importorskip("torch"), pytest.importorskip("maci2_ros.training.lie_groups").pp
    measured = {name: torch.tensor(link[name].copy()) for name in link.dtype.names}

    def perturbed(step):
        blocks = zip(torch.tensor(unknowns).split(BLOCKS), step.split(BLOCKS), strict=True)
        return residual(
            torch, pp, measured, *((x + d, pp.so3(d[3:6]).Exp() * pp.so3(x[3:6]).Exp()) for x, d in blocks)
        )

    zero = torch.zeros(len(unknowns), dtype=torch.float64)
    return np.column_stack(
        [torch.autograd.functional.jacobian(perturbed, zero).numpy(), perturbed(zero).numpy()]
    )


def test_inertial_factor(problem):
    def residual(torch, pp, link, start, end, _):
        (a, Ra), (b, Rb), dt = start, end, link["duration"]
        gravity = torch.tensor([0, 0, -9.81], dtype=torch.float64)
        shift = link["bias_jacobian"] @ (a[9:] - link["bias"])
        turn = pp.mat2SO3(link["delta_rotation"]) * pp.so3(shift[3:6]).Exp()
        return torch.cat(
            [
                Ra.Inv() @ (b[:3] - a[:3] - Ra @ a[6:9] * dt - gravity * dt**2 / 2)
                - link["delta_position"]
                - shift[:3],
                (turn.Inv() * Ra.Inv() * Rb).Log().tensor(),
                Ra.Inv() @ (Rb @ b[6:9] - Ra @ a[6:9] - gravity * dt) - link["delta_velocity"] - shift[6:],
                b[9:] - a[9:],
            ]
        )

    unknowns, link = problem
    rows = factors.inertial(unknowns[:KEYFRAME], unknowns[KEYFRAME:-RIG], link, 9.81)
    np.testing.assert_allclose(rows, autograd(residual, unknowns, link), atol=1e-8)


def test_visual_factor(problem):
    def residual(torch, pp, link, start, end, rig):
        cameras, (c, Rc) = [], rig
        for (x, R), rate in zip((start, end), link["rates"], strict=True):
            later = R * pp.so3(rate * c[TIME_SHIFT]).Exp()
            cameras.append((x[:3] + R @ x[6:9] * c[TIME_SHIFT] + later @ c[:3], later * Rc))
        (pa, Ra), (pb, Rb) = cameras
        back = pp.mat2SO3(link["camera_rotation"]).Inv()
        error = torch.cat(
            [back @ (Ra.Inv() @ (pb - pa) - link["camera_position"]), (back * Ra.Inv() * Rb).Log().tensor()]
        )
        return error - link["shared_jacobian"] @ c[SHARED:]

    unknowns, link = problem
    rows = factors.visual(unknowns[:KEYFRAME], unknowns[KEYFRAME:-RIG], unknowns[-RIG:], link)
    np.testing.assert_allclose(rows, autograd(residual, unknowns, link), atol=1e-8)


@pytest.mark.parametrize("motion", ["flight", "rest"])
def test_solve_and_covariance_agree_with_gtsam(euroc, motion):
    pytest.importorskip("gtsam")
    from ten_keyframes import TenKeyframes

    problem = TenKeyframes(Flight(euroc, motion, duration=2.25, period=0.25))
    ours, theirs = problem.solve_with_maci2(), problem.solve_with_gtsam()
    for name in ours:
        (value, sigmas), (their_value, their_sigmas) = ours[name], theirs[name]
        assert np.linalg.norm(value - their_value) < 0.25 * np.linalg.norm(their_sigmas), name
        assert np.linalg.norm(sigmas) == pytest.approx(np.linalg.norm(their_sigmas), rel=0.05), name
