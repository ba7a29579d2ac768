"""What real hardware does to images, done to a clip."""

import cv2
import numpy as np

from maci2_ros.frontend.tracking.patches import resample
from maci2_ros.io.messages import StereoFrame


def _seen_from_right(stereo, layer, metres):
    """A layer over the left image, on a surface at this range."""
    T = np.linalg.inv(stereo.T_right_left)
    rays = stereo.right.rays(stereo.right.pixel_grid()) @ T[:3, :3].T
    lookup = stereo.left.project(metres * rays + T[:3, 3]).astype(np.float32)
    return resample(layer, lookup.reshape(stereo.right.height, stereo.right.width, 2))


def with_dots(clip, count=3000, brightness=120, sigma=1.1, scene=1.0):
    """A projector's pattern on a wall 2.5 m away. `scene` scales the light of everything else."""
    stereo, rng = clip.setup.rig.stereo, np.random.default_rng(0)
    dots = np.zeros((stereo.left.height, stereo.left.width), np.float32)
    dots.flat[rng.choice(dots.size, count, replace=False)] = brightness * 2 * np.pi * sigma**2
    dots = cv2.GaussianBlur(dots, (0, 0), sigma)
    layers = dots, _seen_from_right(stereo, dots, 2.5)
    return clip.changed_frames(lambda image, side: cv2.convertScaleAbs(scene * image + layers[side]))


def with_body(clip, share=0.5, metres=0.5, scene=1.0):
    """A textured body over the bottom `share` of the view. Returns the frames, and a mask for it."""
    stereo, rng = clip.setup.rig.stereo, np.random.default_rng(0)
    size = stereo.left.width, stereo.left.height
    body = cv2.resize(rng.integers(1, 255, (size[1] // 6, size[0] // 6), np.uint8), size)
    body[: round((1 - share) * size[1])] = 0
    layers = body, _seen_from_right(stereo, body, metres)
    frames = clip.changed_frames(
        lambda image, side: np.where(layers[side], layers[side], cv2.convertScaleAbs(image, alpha=scene))
    )
    return frames, np.where(body, 0, 255).astype(np.uint8)


def with_rolling_shutter(clip, readout):
    """Each row moved to the time at which it would have been read, without the first and last frames.

    Dense flow gives the motion over two frames, and the gyro what is faster than that.
    """
    rig, flow = clip.setup.rig, cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    stamps, rates = np.array([s.stamp_ns for s in clip.samples]), np.array([s.gyro for s in clip.samples])
    size = rig.stereo.left.width, rig.stereo.left.height
    pixels = np.dstack(np.meshgrid(*((np.arange(32) + 0.5) * side / 32 - 0.5 for side in size))).reshape(
        -1, 2
    )
    grid = np.dstack(np.meshgrid(*map(range, size))).astype(np.float32)
    delays, rays = readout * (pixels[:, 1] / size[1] - 0.5), rig.stereo.left.rays(pixels)

    def read(before, frame, after):
        span = (after.stamp_ns - before.stamp_ns) / 1e9
        rate = np.column_stack([np.interp(frame.stamp_ns + 5e8 * delays, stamps, axis) for axis in rates.T])
        jitter = rate - rates[(stamps >= before.stamp_ns) & (stamps <= after.stamp_ns)].mean(axis=0)
        turned = rays + np.cross(delays[:, None] * jitter @ rig.T_imu_cam[:3, :3], rays)
        shift = np.nan_to_num(rig.stereo.left.project(turned) - pixels).reshape(32, 32, 2)
        lookup, images = grid + cv2.resize(shift.astype(np.float32), size), []
        for side in (1, 2):
            travel = flow.calc(frame[side], after[side], None) - flow.calc(frame[side], before[side], None)
            images.append(
                resample(frame[side], lookup - readout / span * (grid[..., 1:] / size[1] - 0.5) * travel)
            )
        return StereoFrame(frame.stamp_ns, *images)

    return list(map(read, clip.frames, clip.frames[1:], clip.frames[2:]))
