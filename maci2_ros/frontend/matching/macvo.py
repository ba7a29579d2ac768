"""Runs the MAC-VO authors' FlowFormer network from the user's own checkout and checkpoint."""

import sys
from contextlib import nullcontext
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import Array

_PACKAGE = "_maci2_macvo_networks"
_CHECKPOINT = "Model/MACVO_FrontendCov.pth"


def build_network(checkout: Path) -> Any:
    """With random weights."""
    folder = checkout / "Module/Network"
    if not (folder / "FlowFormerCov").is_dir():
        raise InputError(
            f"macvo_path must be a checkout of MAC-VO, and {checkout} has no Module/Network/FlowFormerCov"
        )
    if not (folder / "FlowFormer/core").is_dir():
        raise InputError(
            f"{checkout} lacks its FlowFormer submodule: run `git submodule update --init` there"
        )
    # Importing it as Module.Network would load all of MAC-VO, which needs CUDA libraries.
    sys.modules.setdefault(_PACKAGE, ModuleType(_PACKAGE)).__path__ = [str(folder)]
    try:
        float32 = import_module("torch").float32
        config = import_module(f"{_PACKAGE}.FlowFormer.configs.submission").get_cfg()
        config.latentcostformer.pretrain = False  # The checkpoint replaces every weight.
        return import_module(f"{_PACKAGE}.FlowFormerCov").build_flowformer(config, float32, float32)
    except ImportError as error:
        raise InputError(f"matcher macvo needs {error.name}: pip install torch yacs") from None


class MacvoNetwork:
    """A `DenseFlow`, on CUDA where there is one."""

    def __init__(self, checkout: Path, checkpoint: Path) -> None:
        network = build_network(checkout)
        self._torch = torch = import_module("torch")
        try:
            stored = torch.load(checkpoint, map_location="cpu", weights_only=True)
            weights = {name.removeprefix("module."): tensor for name, tensor in stored.items()}
        except Exception as error:  # torch raises whatever its zip and pickle readers do.
            raise InputError(
                f"the checkpoint {checkpoint} cannot be read: {str(error).partition(chr(10))[0]}"
            ) from None
        # Upstream's loader passes over what is missing, and would leave those weights random.
        unfit = [
            name
            for name, tensor in network.state_dict().items()
            if getattr(weights.get(name), "shape", None) != tensor.shape
        ]
        if unfit:
            raise InputError(
                f"{checkpoint} does not fit MAC-VO's network: {len(unfit)} tensors are missing or "
                f"misshapen, the first {unfit[0]}"
            )
        network.load_state_dict(weights, strict=False)
        if not torch.backends.cuda.is_built():
            # Upstream marks its layers for NVIDIA's profiler, with a call that only raises in this build.
            torch.cuda.nvtx.range = nullcontext
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._network = network.eval().to(self._device)

    def __call__(self, first: Array, second: Array) -> tuple[Array, Array]:
        torch = self._torch
        images = (
            torch.tensor(image, device=self._device).div(255).expand(1, 3, -1, -1)
            for image in (first, second)
        )
        flow, variance = (
            output[0].permute(1, 2, 0).float().cpu().numpy() for output in self._network.inference(*images)
        )
        return flow, variance


@cache
def load_network(checkout: str, checkpoint: str) -> MacvoNetwork:
    folder = Path(checkout).expanduser().absolute()
    return MacvoNetwork(folder, Path(checkpoint).expanduser() if checkpoint else folder / _CHECKPOINT)
