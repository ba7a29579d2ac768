"""pypose, made to load beside today's torch."""

from unittest.mock import patch

import torch

# pypose 0.9.5 decorates a sparse product, which we never call, with a function that torch has removed.
with patch.object(torch.jit, "script", lambda function: function, create=True):
    import pypose as pp

__all__ = ["pp"]
