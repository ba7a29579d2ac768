"""A rig moving through a scene: its images, and the exact depth and flow behind them."""

from dataclasses import dataclass

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.geometry.camera import Camera
from maci2_ros.geometry.rig import Rig
from maci2_ros.geometry.rotations import invert
from maci2_ros.geometry.trajectory import Trajectory
from maci2_ros.io.messages import SIDES, Side
from maci2_ros.simulation.choices import Faults
from maci2_ros.simulation.faults import BLUR_BLOCK, Sensor, blur, miscalibrate
from maci2_ros.simulation.intruders import EVENT_TIME, add_passers, add_view_filler
from maci2_ros.simulation.places import make_scene
from maci2_ros.simulation.renderer import Renderer, View


@dataclass(frozen=True, eq=False)
class Shot:
    """One image, with what it truly shows."""

    side: Side
    time: float
    image: Array
    view: View


class Simulator:
    """`rig` is the calibration that users get; `true_rig` takes the images, and by default is near it."""

    def __init__(
        self,
        rig: Rig,
        trajectory: Trajectory,
        place: str,
        faults: Faults,
        seed: int,
        event: str = "",
        *,
        true_rig: Rig | None = None,
    ) -> None:
        rng, duration = np.random.default_rng(seed), trajectory.duration
        self.rig, self.trajectory, self.faults = rig, trajectory, faults
        self.true_rig = true_rig or miscalibrate(rig, faults.calibration_error, rng)
        stereo = self.true_rig.stereo
        self.cameras: dict[Side, Camera] = {"left": stereo.left, "right": stereo.right}
        self.sides = SIDES[:1] if stereo.mono else SIDES
        self._T_imu_camera = {
            "left": self.true_rig.T_imu_cam,
            "right": self.true_rig.T_imu_cam @ invert(stereo.T_right_left),
        }
        self._renderers = {side: Renderer(self.cameras[side]) for side in self.sides}
        self._sensors = {side: Sensor(camera, faults, duration, rng) for side, camera in self.cameras.items()}
        self.scene = make_scene(place, trajectory, faults.blank, rng)
        if faults.moving_share:
            self.scene = add_passers(
                self.scene, stereo.left, self.camera_pose, duration, faults.moving_share, rng
            )
        if event:
            self.scene = add_view_filler(self.scene, self.camera_pose(EVENT_TIME), event, rng)

    def camera_pose(self, time: float, side: Side = "left") -> Array:
        """`T_world_camera` at a time of the trajectory, which is on the IMU's clock."""
        return self.trajectory.pose(time) @ self._T_imu_camera[side]

    def shoot(self, stamp_ns: int, side: Side) -> Shot:
        """The image that has this stamp on the camera's clock."""
        time = float(self.trajectory.seconds(stamp_ns)) + self.true_rig.time_offset
        view = self._renderers[side].render(self.scene, time, self.camera_pose(time, side))
        radiance = view.radiance
        if self.faults.exposure_ms:
            radiance = blur(radiance, 2 * self.flow(view, time, side, self.faults.exposure_ms / 2000))
        return Shot(side, time, self._sensors[side].expose(radiance, time), view)

    def inverse_range(self, shot: Shot, pixels: Array) -> Array:
        """In 1/m at (N, 2) pixels; zero for the sky."""
        return shot.view.hits(pixels, self.cameras[shot.side].rays(pixels))[1]

    def correspond(self, source: Shot, target: Shot, pixels: Array) -> tuple[Array, Array]:
        """Where the points at `source`'s (N, 2) pixels lie in `target`, and whether they show there."""
        rays = self.cameras[source.side].rays(pixels)
        moved, inverse_range = self._carry(
            source.view, (source.time, source.side), (target.time, target.side), pixels, rays
        )
        camera = self.cameras[target.side]
        found = camera.project(moved)
        visible = np.all((found >= 0) & (found <= (camera.width - 1, camera.height - 1)), axis=1)
        expected = inverse_range[visible] / np.linalg.norm(moved[visible], axis=1)
        visible[visible] = self.inverse_range(target, found[visible]) <= 1.02 * expected + 1e-6
        return found, visible

    def _carry(
        self, view: View, source: tuple[float, Side], target: tuple[float, Side], pixels: Array, rays: Array
    ) -> tuple[Array, Array]:
        """The points in the target camera's frame, each times its inverse range, and that inverse range."""
        boxes, inverse_range = view.hits(pixels, rays)
        movers = np.where(boxes < 0, -1, self.scene.boxes["mover"][boxes])
        T_target_world, T_world_source = invert(self.camera_pose(*target)), self.camera_pose(*source)
        moved = np.empty_like(rays)
        for mover in np.unique(movers):
            motion = np.eye(4)
            if mover >= 0:
                motion = self.scene.movers[mover](target[0]) @ invert(self.scene.movers[mover](source[0]))
            T, which = T_target_world @ motion @ T_world_source, movers == mover
            moved[which] = rays[which] @ T[:3, :3].T + inverse_range[which, None] * T[:3, 3]
        return moved, inverse_range

    def rays(self, side: Side) -> Array:
        """(height, width, 3) unit rays, in that camera's frame."""
        return self._renderers[side].rays

    def flow(self, view: View, time: float, side: Side, seconds: float) -> Array:
        """(rows, columns, 2): the pixels by which each `BLUR_BLOCK` of the image moves in `seconds`."""
        camera = self.cameras[side]
        rows, columns = (
            np.minimum(np.arange(0, size, BLUR_BLOCK) + BLUR_BLOCK // 2, size - 1)
            for size in (camera.height, camera.width)
        )
        pixels = np.dstack(np.meshgrid(columns, rows)).reshape(-1, 2)
        rays = self.rays(side)[pixels[:, 1], pixels[:, 0]]
        moved, _ = self._carry(view, (time, side), (time + seconds, side), pixels, rays)
        return (camera.project(moved) - pixels).reshape(len(rows), len(columns), 2)
