"""Makes the frontend."""

from collections.abc import Callable
from functools import partial

from maci2_ros.base.errors import InputError
from maci2_ros.compiled import kernels
from maci2_ros.configuration.settings import Settings
from maci2_ros.frontend.covariance import match_covariance
from maci2_ros.frontend.matching.dense import DenseMatcher
from maci2_ros.frontend.matching.matcher import IdentityCovariance, Matcher
from maci2_ros.frontend.matching.single import SingleMatcher
from maci2_ros.frontend.matching.sparse import SparseMatcher
from maci2_ros.frontend.odometry import Frontend
from maci2_ros.frontend.structure.window import Structure
from maci2_ros.geometry.rig import Rig, Stereo
from maci2_ros.io.images import read_mask


def _covariance(settings: Settings) -> match_covariance.MatchCovariance:
    name = settings.match_covariance
    return match_covariance.load("constant" if name == "identity" else name)


def _matcher_factory(settings: Settings, structure: Structure | None) -> Callable[[Stereo], Matcher]:
    if structure:
        if settings.matcher == "macvo" or settings.match_covariance == "identity":
            raise InputError("matcher macvo and match_covariance identity need two cameras")
        return partial(SingleMatcher, covariance=_covariance(settings), structure=structure)
    if settings.matcher == "macvo":
        from maci2_ros.frontend.matching.macvo import load_network

        network = load_network(settings.macvo_path, settings.macvo_checkpoint)
        return lambda stereo: DenseMatcher(stereo, network)
    covariance = _covariance(settings)
    if settings.match_covariance == "identity":
        return lambda stereo: IdentityCovariance(SparseMatcher(stereo, covariance))
    return lambda stereo: SparseMatcher(stereo, covariance)


def make_frontend(rig: Rig, settings: Settings, first_track_id: int = 0) -> Frontend:
    kernels.load()
    structure = Structure() if rig.stereo.mono else None
    return Frontend(
        rig.stereo,
        _matcher_factory(settings, structure),
        settings.keyframe_period,
        adaptive=settings.adaptive_keyframes,
        mask=read_mask(settings.mask) if settings.mask else None,
        first_track_id=first_track_id,
        bridge_covariance=_covariance(settings),
        T_imu_cam=None if settings.calibrate else rig.T_imu_cam,
        structure=structure,
    )
