"""The IMU's samples around the keyframes. They lead from a keyframe to the time of its image.

Samples are rows of a time in seconds, the six channels, and the channels' running integrals.
"""

import numpy as np

from maci2_ros.base.numerics import Array, Matrix, Vector, put_vector
from maci2_ros.compiled.kernels import exported, kernel
from maci2_ros.estimator.smoother.factors import Links
from maci2_ros.estimator.smoother.layout import GYRO_BIAS, KEYFRAME, RIG, TIME_SHIFT, inverse_gain
from maci2_ros.geometry.rotations import exp, log

MAX_SHIFT_S = 0.21
"""The largest error of the time offset that is looked for."""
_STEP_S = 0.01


@exported
def appended(samples: Matrix, times: Vector, values: Matrix, since: float) -> Array:
    """The samples from `since` on, and then those of the new ones that are later."""
    first = max(int(np.searchsorted(samples[:, 0], since)) - 1, 0)
    kept = len(samples) - first
    fresh = np.searchsorted(times, samples[-1, 0] + 1e-7) if kept else 0
    rows = np.zeros((kept + len(times) - fresh, 13))
    for k in range(len(rows)):
        if k < kept:
            put_vector(rows[k], 0, samples[first + k])
            continue
        rows[k, 0] = times[fresh + k - kept]
        put_vector(rows[k], 1, values[fresh + k - kept])
        for c in range(1, 7 if k else 1):
            rows[k, 6 + c] = (
                rows[k - 1, 6 + c] + (rows[k, c] + rows[k - 1, c]) * (rows[k, 0] - rows[k - 1, 0]) / 2
            )
    return rows


@kernel
def _inner_integral(samples: Array, time: float) -> Array:
    k = min(max(int(np.searchsorted(samples[:, 0], time)), 1), len(samples) - 1)
    before, after, total = samples[k - 1], samples[k], np.empty(6)
    dt = time - before[0]
    for c in range(6):
        slope = (after[1 + c] - before[1 + c]) / (after[0] - before[0])
        total[c] = before[7 + c] + dt * (before[1 + c] + slope * dt / 2)
    return total


@kernel
def integral(samples: Array, time: float) -> Array:
    """Beyond an end, the signal is taken to keep its mean over as long a stretch inside."""
    first, last = samples[0, 0], samples[-1, 0]
    edge = min(max(time, first), last)
    total, inside = _inner_integral(samples, edge), min(max(2 * edge - time, first), last)
    if inside == edge:
        return total
    return total + (total - _inner_integral(samples, inside)) * ((time - edge) / (edge - inside))


@exported
def roughness(samples: Matrix, step: float, weights: Vector, count: int) -> Array:
    """For the gyro and the accelerometer: the mean square of a finite difference of the integral.

    It is taken at up to `count` places, from the newest back, and is zero if the samples are too few.
    """
    squares = np.zeros(2)
    count = min(count, int((samples[-1, 0] - samples[0, 0]) / step + 1e-6) + 2 - len(weights))
    totals = [integral(samples, samples[-1, 0] - k * step) for k in range(count + len(weights) - 1)]
    for k in range(count):
        for c in range(6):
            bend = 0.0
            for j in range(len(weights)):
                bend += weights[j] * totals[k + j][c]
            squares[c // 3] += bend * bend / (3 * count)
    return squares


@kernel
def overhang_variance(samples: Array, start: float, end: float) -> Array:
    """Of a rotation and a position, per axis, from guessing the signal where it is not known yet."""
    overhang = max(samples[0, 0] - start, end - samples[-1, 0])
    if not overhang > 0:
        return np.zeros(2)
    step = min(overhang, (samples[-1, 0] - samples[0, 0]) / 2)
    squares = roughness(samples, step, np.array([1.0, -2.0, 1.0]), 8) * (overhang / step) ** 4
    squares[1] *= overhang**2 / 4
    return squares


@exported
def exposures(unknowns: Vector, links: Links, samples: Matrix) -> Array:
    """A row per keyframe: the position, rotation and velocity deltas over the time shift, and the rate."""
    rig = unknowns[len(unknowns) - RIG :]
    shift, correct = rig[TIME_SHIFT], inverse_gain(rig)
    steps = 1 + int(abs(shift) / _STEP_S) if abs(shift) < 2 * MAX_SHIFT_S else 1
    rows, dt = np.zeros((len(links) + 1, 12)), shift / steps
    for k in range(len(rows)):
        time = links[k - 1]["start"] + links[k - 1]["duration"] if k else links[0]["start"]
        bias = unknowns[k * KEYFRAME + GYRO_BIAS : (k + 1) * KEYFRAME]
        R, row, before = np.eye(3), rows[k], integral(samples, time)
        for _ in range(steps):
            time += dt
            after = integral(samples, time)
            change = correct @ (after - before - bias * dt)
            half_turn = exp(change[:3] / 2)
            R = R @ half_turn
            sped = R @ change[3:]
            for i in range(3):
                row[i] += (row[6 + i] + sped[i] / 2) * dt
                row[6 + i] += sped[i]
            R, before = R @ half_turn, after
        around = integral(samples, time + _STEP_S) - integral(samples, time - _STEP_S)
        put_vector(row, 3, log(R))
        put_vector(row, 9, (correct @ (around / (2 * _STEP_S) - bias))[:3])
    return rows
