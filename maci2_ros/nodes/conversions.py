"""Between the library's types and ROS messages.

Every number passes through here, because rclpy sends anything but a Python float as garbage.
"""

from array import array
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Pose, Quaternion, Transform, TransformStamped, Vector3
from maci2_interfaces import msg
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Image, Imu
from std_msgs.msg import Header

from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.base.reasons import Reason
from maci2_ros.estimator.smoother.layout import GYRO_BIAS, VELOCITY
from maci2_ros.estimator.state import State
from maci2_ros.geometry.relative_pose import SHARED_ERRORS, Interval, RelativePose, Revision
from maci2_ros.geometry.rotations import from_xyzw, to_xyzw, transform
from maci2_ros.inertial.preintegration import Deltas, Preintegration, Signal
from maci2_ros.io.messages import ImuSample, stamp_ns, time_ns, xyzw
from maci2_ros.odometry.fix import ERRORS, Fix, ImuErrors


def header(at_ns: int, frame: str) -> Any:
    return Header(stamp=_time(at_ns), frame_id=frame)


def _time(at_ns: int) -> Any:
    seconds, nanoseconds = divmod(int(at_ns), NS_PER_S)
    return Time(sec=seconds, nanosec=nanoseconds)


def _pack(kind: Any, values: Any) -> Any:
    return kind(**dict(zip("xyzw", map(float, values), strict=False)))


def point(values: Array) -> Any:
    return _pack(Point, values)


def pose(position: Array, orientation: Array) -> Any:
    return Pose(position=point(position), orientation=_pack(Quaternion, orientation))


def _fixed(values: Array) -> Array:
    return np.ascontiguousarray(values, float).ravel()


def _sequence(values: Array) -> array[float]:
    return array("d", _fixed(values).tobytes())


def _matrix(values: Any, *shape: int) -> Array:
    return np.array(values, float).reshape(shape)


def _interval_fields(interval: Interval, frame: str) -> dict[str, Any]:
    return {
        "header": header(interval.end_ns, frame),
        "start": _time(interval.start_ns),
        "track_id": interval.track_id,
    }


def interval_message(interval: Interval, frame: str) -> Any:
    return msg.Interval(**_interval_fields(interval, frame))


def interval_of(message: Any) -> Interval:
    return Interval(message.track_id, time_ns(message.start), stamp_ns(message))


def pose_message(motion: RelativePose, frame: str) -> Any:
    T = motion.T_start_end
    return msg.RelativePose(
        **_interval_fields(motion.interval, frame),
        valid=motion.valid,
        lost=motion.lost,
        reason="" if motion.valid else str(motion.reason),
        inliers=motion.inliers,
        pose=pose(T[:3, 3], to_xyzw(T[:3, :3].copy())),
        covariance=_fixed(motion.covariance),
        match_covariance=_fixed(motion.match_covariance),
        shared_jacobian=_sequence(motion.shared_jacobian),
        shared_information=_sequence(motion.shared_information),
        shared_gradient=_sequence(motion.shared_gradient),
        **_revision_fields(motion.revision),
    )


def _revision_fields(revision: Revision | None) -> dict[str, Any]:
    if revision is None:
        return {}
    return {
        "one_camera": True,
        "revised_poses": _sequence(revision.T_start_end),
        "revised_covariances": _sequence(revision.match_covariance),
        "revised_jacobians": _sequence(revision.shared_jacobian),
        "unit_variance": float(revision.unit_variance),
    }


def _revision_of(message: Any) -> Revision | None:
    if not message.one_camera:
        return None
    poses, covariances = (
        _matrix(message.revised_poses, -1, 4, 4),
        _matrix(message.revised_covariances, -1, 6, 6),
    )
    jacobians = _matrix(message.revised_jacobians, -1, 6, SHARED_ERRORS)
    return Revision(poses, covariances, jacobians, message.unit_variance)


def pose_of(message: Any) -> RelativePose:
    """Another frontend may give `covariance` alone, without its parts."""
    interval = interval_of(message)
    count = len(message.revised_poses) // 16
    sizes = map(len, (message.revised_poses, message.revised_covariances, message.revised_jacobians))
    if tuple(sizes) != (16 * count, 36 * count, 6 * SHARED_ERRORS * count):
        lost = "relative_pose must have a 4x4 matrix, a 6x6 covariance and a Jacobian for each revised pose"
        return RelativePose(interval, lost=lost, reason=Reason.INVALID_POSE)
    revision = _revision_of(message)
    if not message.valid:
        reason = (
            Reason(message.reason) if message.reason and message.reason in Reason else Reason.TRACKING_LOST
        )
        return RelativePose(
            interval, lost=message.lost or "no reason was given", reason=reason, revision=revision
        )
    T = transform(from_xyzw(xyzw(message.pose.orientation)), xyzw(message.pose.position))
    parts = message.shared_jacobian, message.shared_information, message.shared_gradient
    if not any(map(len, parts)):
        return RelativePose(
            interval, T, _matrix(message.covariance, 6, 6), inliers=message.inliers, revision=revision
        )
    if list(map(len, parts)) != [rows * SHARED_ERRORS for rows in (6, SHARED_ERRORS, 1)]:
        return RelativePose(
            interval,
            lost=f"relative_pose must have {SHARED_ERRORS} shared errors, or none",
            reason=Reason.INVALID_POSE,
        )
    jacobian, information, gradient = (_matrix(part, -1, SHARED_ERRORS) for part in parts)
    covariance = _matrix(message.match_covariance, 6, 6)
    return RelativePose(
        interval, T, covariance, jacobian, information, gradient[0], message.inliers, revision=revision
    )


def preintegration_message(preintegration: Preintegration, frame: str, sequence: int) -> Any:
    signal, deltas = preintegration.signal, preintegration.deltas
    return msg.Preintegration(
        **_interval_fields(preintegration.interval, frame),
        sequence=sequence,
        delta_position=_pack(Vector3, deltas.position),
        delta_rotation=_pack(Quaternion, to_xyzw(deltas.rotation)),
        delta_velocity=_pack(Vector3, deltas.velocity),
        covariance=_fixed(deltas.covariance),
        bias_jacobian=_fixed(deltas.bias_jacobian),
        times=_sequence(signal.times),
        raw=_sequence(signal.raw),
        corrected=_sequence(signal.corrected),
        noise=_sequence(signal.noise),
        initial_variance=_fixed(signal.initial_variance),
    )


def preintegration_of(message: Any) -> Preintegration:
    interval = interval_of(message)
    channels = (_matrix(values, -1, 6) for values in (message.raw, message.corrected, message.noise))
    signal = Signal(
        _matrix(message.times, -1), *channels, initial_variance=_matrix(message.initial_variance, 9)
    )  # type: ignore[misc]
    deltas = Deltas(
        (interval.end_ns - interval.start_ns) / NS_PER_S,
        np.zeros(6),
        xyzw(message.delta_position),
        from_xyzw(xyzw(message.delta_rotation)),
        xyzw(message.delta_velocity),
        _matrix(message.covariance, 9, 9),
        _matrix(message.bias_jacobian, 9, 6),
    )
    return Preintegration(interval, signal, deltas)


def state_message(state: State, world_frame: str, imu_frame: str) -> Any:
    return msg.InitState(
        header=header(state.stamp_ns, world_frame),
        child_frame_id=imu_frame,
        stamp_ns=int(state.stamp_ns),
        valid=True,
        epoch=state.epoch,
        gravity=_pack(Vector3, state.gravity),
        velocity=_pack(Vector3, state.velocity),
        orientation=_pack(Quaternion, state.orientation),
        position=_pack(Point, state.position),
        gyro_bias=_pack(Vector3, state.gyro_bias),
        accel_bias=_pack(Vector3, state.accel_bias),
        t_imu_cam=_fixed(state.T_imu_cam),
        time_offset=float(state.time_offset),
        gravity_sigma_deg=state.gravity_sigma_deg,
        velocity_sigma=state.velocity_sigma,
        covariance=_fixed(state.covariance),
    )


def withdrawal_message(standing: Any, reason: Reason, sentence: str) -> Any:
    """What replaces the `standing` InitState. It keeps the stamp, frames and epoch."""
    kept = {name: getattr(standing, name) for name in ("header", "child_frame_id", "stamp_ns", "epoch")}
    return msg.InitState(**kept, valid=False, reason=str(reason), status=sentence)


def odometry_message(state: State, world_frame: str, imu_frame: str) -> Any:
    odometry = Odometry(header=header(state.stamp_ns, world_frame), child_frame_id=imu_frame)
    odometry.pose.pose = pose(state.position, state.orientation)
    odometry.pose.covariance = _fixed(state.covariance[:VELOCITY, :VELOCITY])
    odometry.twist.twist.linear = _pack(Vector3, state.velocity)
    odometry.twist.twist.angular = _pack(Vector3, state.angular_velocity)
    twist = np.diag(np.concatenate([np.zeros(3), state.angular_velocity_variance]))
    twist[:3, :3] = state.covariance[VELOCITY:GYRO_BIAS, VELOCITY:GYRO_BIAS]
    odometry.twist.covariance = _fixed(twist)
    return odometry


def fix_message(fix: Fix, world_frame: str) -> Any:
    imu = fix.imu
    return msg.Fix(
        header=header(fix.stamp_ns, world_frame),
        epoch=fix.epoch,
        pose=pose(fix.position, to_xyzw(fix.rotation)),
        velocity=_pack(Vector3, fix.velocity),
        learned=imu.learned,
        bias=_fixed(imu.bias),
        inverse_gain=_fixed(imu.inverse_gain),
        noise_scales=_fixed(imu.noise_scales),
        walk=_fixed(imu.walk),
        covariance=_fixed(fix.covariance),
    )


def fix_of(message: Any) -> Fix:
    imu = ImuErrors(
        message.learned,
        _matrix(message.bias, 6),
        _matrix(message.inverse_gain, 6, 6),
        _matrix(message.noise_scales, 6),
        _matrix(message.walk, 6),
    )
    motion = xyzw(message.pose.position), from_xyzw(xyzw(message.pose.orientation)), xyzw(message.velocity)
    return Fix(stamp_ns(message), message.epoch, *motion, _matrix(message.covariance, ERRORS, ERRORS), imu)


def transform_message(at_ns: int, parent: str, child: str, position: Array, orientation: Array) -> Any:
    pose = Transform(translation=_pack(Vector3, position), rotation=_pack(Quaternion, orientation))
    return TransformStamped(header=header(at_ns, parent), child_frame_id=child, transform=pose)


def image_message(at_ns: int, frame: str, pixels: Array) -> Any:
    """8-bit grey or BGR."""
    height, width = pixels.shape[:2]
    # rclpy takes an array.array whole, and checks any other sequence item by item.
    return Image(
        header=header(at_ns, frame),
        height=height,
        width=width,
        encoding="mono8" if pixels.ndim == 2 else "bgr8",
        step=pixels[0].size,
        data=array("B", pixels.tobytes()),
    )


def imu_message(sample: ImuSample, frame: str) -> Any:
    message = Imu(
        header=header(sample.stamp_ns, frame),
        angular_velocity=_pack(Vector3, sample.gyro),
        linear_acceleration=_pack(Vector3, sample.accel),
    )
    message.orientation_covariance[0] = -1.0  # REP 145: there is no orientation.
    return message
