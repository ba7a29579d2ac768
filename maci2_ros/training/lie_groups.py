"""pypose, made to load beside today's torch."""

from unittest.mock import patch

import torch

# pypose 0.9.5 decorates a sparse product, which we never call, with a function that torch has removed.
with patch.object(torch.jit, "script", lambda function: function, create=True):
    import pypose as pp

__all__ = ["pp", "running_product"]


def running_product(rotations: pp.LieTensor) -> pp.LieTensor:
    """`r0, r0 r1, r0 r1 r2, ...` along axis 1. pypose's `cumprod` overruns it under today's torch."""
    span = 1
    while span < rotations.shape[1]:
        rotations = torch.cat([rotations[:, :span], rotations[:, :-span] * rotations[:, span:]], 1)
        span *= 2
    return rotations
