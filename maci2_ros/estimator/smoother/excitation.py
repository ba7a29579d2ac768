"""The motion without its noise, at which the rig's Jacobians are taken.

Taken at the measured motion, they show information that is not there: a rig at rest would learn its
lever arm from its own jitter, and its scale would drift. So they are taken at the estimated motion,
which is independent of the residuals, and only along the directions in which that exceeds the noise.
"""

import numpy as np

from maci2_ros.base.numerics import Array, Matrix, Vector, fill_whitener, principal_axes, put_vector
from maci2_ros.compiled.kernels import exported, kernel
from maci2_ros.estimator.smoother.factors import Links, camera
from maci2_ros.estimator.smoother.layout import GYRO_BIAS, KEYFRAME, RIG, VELOCITY, rotation
from maci2_ros.geometry.relative_pose import SHARED_ERRORS
from maci2_ros.geometry.rotations import exp, log

_UNIT_WANDER = 0.02  # Within a window.


@kernel
def denoise(values: Array, noise: float, held: Array) -> bool:
    """Keep of (N, 3) `values` what noise of this total variance cannot give. Returns whether they vary.

    Pure noise has no eigenvalue beyond the edge of the Marchenko-Pastur law, whatever its shape. In the other
    directions the mean becomes zero, or stays as it was `held`, unless it is clearly not that.
    """
    count, mean, projector, varies = len(values), np.zeros(3), np.zeros((3, 3)), False
    for k in range(count):
        for i in range(3):
            mean[i] += values[k, i] / count
    for k in range(count):
        put_vector(values[k], 0, values[k] - mean)
    scatter = values.T @ values
    if np.isfinite(scatter[0, 0] + scatter[1, 1] + scatter[2, 2]):
        amounts, axes = principal_axes(scatter)
        for k in range(3):
            if amounts[k] > noise * (np.sqrt(count) + np.sqrt(3.0)) ** 2:
                varies = True
                for i in range(3):
                    for j in range(3):
                        projector[i, j] += axes[i, k] * axes[j, k]
    steady, drift = mean - projector @ mean, mean - held - projector @ (mean - held)
    if count * (steady @ steady) <= noise * (1 + np.sqrt(3.0)) ** 2:
        mean = mean - steady
    elif drift @ drift <= noise:
        mean = mean - drift
    for k in range(count):
        put_vector(values[k], 0, mean + projector @ values[k])
    return varies


@exported
def excite(
    unknowns: Vector, links: Links, exposures: Matrix, scales: Vector, gravity: float, unit: float
) -> None:
    """Fill the links' `excited_*` fields. `scales` begins with the gyro's, accelerometer's and poses'.

    `unit` is that of one camera's poses, in metres; or zero.
    """
    count, rig = len(links), unknowns[len(unknowns) - RIG :]
    rates, noise, seen = np.empty((4, count, 3)), np.zeros(4), 0  # The camera's two, then the IMU's.
    for k in range(count):
        link, dt = links[k], links[k]["duration"]
        start, end = unknowns[k * KEYFRAME :], unknowns[(k + 1) * KEYFRAME :]
        start_offset, R_world_start = camera(start, rig, exposures[k])
        end_offset, R_world_end = camera(end, rig, exposures[k + 1])
        put_vector(rates[0, k], 0, (end[:3] + end_offset - start[:3] - start_offset) @ R_world_start / dt)
        put_vector(rates[1, k], 0, log(R_world_start.T @ R_world_end) / dt)
        R_world_start, R_world_end = rotation(start), rotation(end)
        turn = log(R_world_start.T @ R_world_end)
        impulse = R_world_end @ end[VELOCITY:GYRO_BIAS] - R_world_start @ start[VELOCITY:GYRO_BIAS]
        impulse[2] += gravity * dt
        put_vector(rates[2, k], 0, turn / dt)
        put_vector(rates[3, k], 0, impulse @ R_world_start @ exp(turn / 2) / dt)
        for i in range(2):
            noise[2 + i] += scales[i] * link["imu_variance"][i] / count
        if link["seen"]:
            seen += 1
            for i in range(6):
                noise[i // 3] += scales[2] * link["match_covariance"][i, i] / dt**2
    for i in range(2):
        noise[i] = noise[i] / seen if seen else np.inf
    if unit:  # The unit's wandering looks like a change of speed.
        noise[0] = noise[0] * unit**2 + _UNIT_WANDER**2 * np.square(rates[0]).sum() / count
    noise[1] = noise[2] = min(noise[1], noise[2])  # The estimate is at least as good as either sensor.

    changes, held = (
        False,
        np.concatenate((links[0]["excited_motion"] / links[0]["duration"], links[0]["excited_signal"])),
    )
    if links[0]["excited_unit"]:
        held[:3] *= unit / links[0]["excited_unit"]
    for i in range(4):
        changes |= denoise(rates[i], noise[i], held[3 * i : 3 * i + 3]) and i < 2
    for k in range(count):
        link = links[k]
        for i in range(2):
            put_vector(link["excited_motion"], 3 * i, rates[i, k] * link["duration"])
            put_vector(link["excited_signal"], 3 * i, rates[2 + i, k])
        link["excited_change"], link["excited_unit"] = changes, unit
    _regress_shared(links)


@kernel
def _regress_shared(links: Array) -> None:
    """The frontend's Jacobian is linear in the measured motion. Keep what the excited motion explains.

    The rest is partly real, and its bias is harmless until it adds up. So only links about to leave lose it.
    """
    motions, given = np.zeros((len(links), 6)), np.zeros((len(links), 6 * SHARED_ERRORS))
    for k in range(len(links)):
        if links[k]["seen"]:
            put_vector(motions[k], 0, links[k]["excited_motion"])
            for i in range(6):  # The baseline, which is the first, has an exact model of its own.
                put_vector(given[k], i * SHARED_ERRORS + 1, links[k]["shared_jacobian"][i, 1:])
    normal, whitener = motions.T @ motions, np.zeros((6, 6))
    for i in range(6):
        normal[i, i] += 1e-10
    fill_whitener(whitener, normal)
    basis = motions @ whitener.T
    explained = basis @ (basis.T @ given)
    for k in range(len(links)):
        for i in range(6):
            put_vector(
                links[k]["excited_shared"][i],
                0,
                (explained if k < 2 else given)[k, i * SHARED_ERRORS : (i + 1) * SHARED_ERRORS],
            )
