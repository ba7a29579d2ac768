"""A simulated rig whose poses come from rendered images, through the frontend."""

from dataclasses import replace
from functools import partial

from maci2_ros.base.numerics import Array
from maci2_ros.geometry.rig import Stereo
from maci2_ros.io.messages import Side
from maci2_ros.pipeline.frontend import make_frontend
from maci2_ros.simulation.choices import Faults
from maci2_ros.simulation.faults import miscalibrate
from maci2_ros.simulation.rigs.spec import RigSpec
from maci2_ros.simulation.rigs.trial import UNKNOWN_RIG, Trial, simulate
from maci2_ros.simulation.simulator import Simulator

_WIDEST_ROOM_BASELINE = 0.15


def render(spec: RigSpec, one_camera: bool = False) -> Trial:
    """The images decide the poses' errors, so `pose_noise` and `outlier_share` have no effect."""
    trial = simulate(spec)
    lenses = miscalibrate(trial.true_rig, spec.ordinary_errors, spec.rng("lenses")).stereo
    true_rig = replace(trial.true_rig, stereo=lenses.scaled(trial.true_rig.stereo.baseline / lenses.baseline))
    roomy = spec.motion == "flight" or spec.baseline > _WIDEST_ROOM_BASELINE
    place = "street" if spec.motion == "car" else "hall" if roomy else "room"
    simulator = Simulator(trial.rig, trial.truth.trajectory, place, Faults(), spec.seed, true_rig=true_rig)

    def image(stamp_ns: int, side: Side) -> Array:
        return simulator.shoot(stamp_ns, side).image

    if one_camera:
        trial = replace(trial, rig=replace(trial.rig, stereo=Stereo.single(trial.rig.stereo.left)))
    frontend = make_frontend(trial.rig, UNKNOWN_RIG)
    poses = [
        pose
        for stamp_ns in trial.frame_stamps_ns.tolist()
        if (pose := frontend.add(stamp_ns, image(stamp_ns, "left"), partial(image, stamp_ns, "right")))
    ]
    truth = replace(trial.truth, rendering_rig=true_rig)
    return replace(trial, poses=poses, true_rig=true_rig, true_shared_errors=None, truth=truth)
