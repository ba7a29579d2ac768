"""Preintegration of a batch of windows in torch, and its error against the true motion."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.training.imu_data import Track
from maci2_ros.training.lie_groups import pp, running_product


@dataclass(frozen=True, eq=False)
class Windows:
    """B windows of N samples, with what a perfect IMU would give. Frames are as in `Deltas`."""

    samples: Tensor
    """(B, N, 6): angular rate, then specific force."""
    steps: Tensor
    """(B, N - 1, 1): seconds."""
    position: Tensor
    """(B, 3)."""
    rotation: Tensor
    """(B, 3, 3)."""
    velocity: Tensor
    """(B, 3)."""

    @staticmethod
    def cut(track: Track, starts: Array, steps: int, device: str = "cpu") -> "Windows":
        window, ends = starts[:, None] + np.arange(steps + 1), starts + steps
        periods = np.diff(track.imu.stamps_ns[window])[..., None] / NS_PER_S
        duration, back = periods.sum(axis=1), track.rotations[starts].transpose(0, 2, 1)
        travel = (
            track.positions[ends]
            - track.positions[starts]
            - duration * (track.velocities[starts] + duration * track.gravity / 2)
        )
        change = track.velocities[ends] - track.velocities[starts] - duration * track.gravity
        position, velocity = (np.einsum("nij,nj->ni", back, vectors) for vectors in (travel, change))
        columns = track.imu.values[window], periods, position, back @ track.rotations[ends], velocity
        return Windows(*(torch.tensor(column, dtype=torch.float32, device=device) for column in columns))


def preintegrate(
    windows: Windows, corrected: Tensor, noise: Tensor, initial_variance: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The (B, 9) errors, their (B, 9, 9) covariances, and the (B, 9, 6) bias Jacobians.

    The order is position, rotation, velocity, all three in the start frame.
    """
    dt, middle = windows.steps, (corrected[:, 1:] + corrected[:, :-1]) / 2
    turn = middle[..., :3] * dt
    attitudes = running_product(pp.so3(turn).Exp())
    halfway = attitudes * pp.so3(-turn / 2).Exp()
    increments = halfway.Act(middle[..., 3:]) * dt
    remaining = dt.sum(1, keepdim=True) - dt.cumsum(1) + dt / 2
    velocity, position = increments.sum(1), (increments * remaining).sum(1)
    angle = (pp.mat2SO3(windows.rotation, check=False) * attitudes[:, -1].Inv()).Log().tensor()
    errors = torch.cat([windows.position - position, angle, windows.velocity - velocity], 1)

    with torch.no_grad():  # How each step's noise reaches the end hardly depends on the corrections.
        R, zero = halfway.matrix(), torch.zeros_like(halfway.matrix())
        later_velocity, later_position = (
            v.sum(1, keepdim=True) - v.cumsum(1) + v / 2 for v in (increments, increments * remaining)
        )
        rows = (
            (-pp.vec2skew(later_position) @ R, remaining[..., None] * R),
            (R, zero),
            (-pp.vec2skew(later_velocity) @ R, R),
        )
        effect = torch.cat([torch.cat(row, -1) for row in rows], -2)
        carried = torch.eye(9, device=dt.device).repeat(len(dt), 1, 1)
        carried[:, :3, 3:6], carried[:, 6:, 3:6] = -pp.vec2skew(position), -pp.vec2skew(velocity)
        carried[:, :3, 6:] = dt.sum(1)[..., None] * torch.eye(3, device=dt.device)
    flat, variance = effect.transpose(1, 2).flatten(2), ((noise[:, 1:] + noise[:, :-1]) / 2 * dt).flatten(1)
    covariance = (flat * variance[:, None]) @ flat.mT + (carried * initial_variance) @ carried.mT
    return errors, covariance, -(effect * dt[..., None]).sum(1)


def chi2_and_log_determinant(errors: Tensor, covariance: Tensor) -> tuple[Tensor, Tensor]:
    factor = torch.linalg.cholesky(covariance.double())
    whitened = torch.linalg.solve_triangular(factor, errors.double()[..., None], upper=False)
    return whitened.square().sum((1, 2)), 2 * factor.diagonal(dim1=1, dim2=2).log().sum(1)
