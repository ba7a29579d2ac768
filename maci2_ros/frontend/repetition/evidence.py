"""Weighs a motion against its aliases by what does not repeat: stains, wear, and things off the plane.

No one patch shows that much, so the patches vote.
"""

import numpy as np

from maci2_ros.base.numerics import Array, Grey, Matrices, Matrix, cholesky
from maci2_ros.compiled.kernels import exported, kernel
from maci2_ros.frontend.repetition.aliases import View
from maci2_ros.frontend.stereo.points import predict
from maci2_ros.frontend.tracking.alignment import HALF, SIZE, align
from maci2_ros.frontend.tracking.patches import centre, inner, sample, sample_square

_SIGNIFICANT = 3.0  # Sigmas of a sign test: one in 700 by chance.
_NOISE_RATIO = 1.3  # Interpolation alone lowers the noise's variance by up to a fifth, more for some motions.
_ALIASING = 0.002  # Its variance over that of the fourth differences; half of it covers point sampling.
_ROUNDING = 2 / 12  # Grey levels², in two images.
_UNMATCHED = 255.0**2
_MARGIN = 2 * HALF  # Pixels. Nearer to the border, a patch may fail for that alone.
_LEAST_SHARE = 0.15  # Of the voters. A motion that leaves fewer in view could not have been followed.
_SHORTLIST, _FINALISTS, _FEW_VOTERS = 12, 4, 32


class Voters:
    """Patches of the source view, at (N, 2) `pixels` with their inverse ranges."""

    def __init__(self, source: View, target: View, pixels: Array, inverse_range: Array) -> None:
        self._source, self._target, self._pixels, self._inverse_range = source, target, pixels, inverse_range

    def misfits(self, motions: Array, most: int | None = None) -> Array:
        """(M, N, 2): `_misfits` under each motion, of at `most` so many patches; NaN out of view."""
        source, target = self._source, self._target
        every = 1 + (len(self._pixels) - 1) // most if most else 1
        pixels, inverse_range = self._pixels[::every], self._inverse_range[::every]
        rows, limits = [], np.subtract(target.smoothed.shape[::-1], _MARGIN)
        for motion in motions:
            guess = predict(source.camera, target.camera, motion, pixels, inverse_range)
            unseen = ~((guess.pixels > _MARGIN) & (guess.pixels < limits)).all(axis=1)
            guess.pixels[unseen] = np.nan
            alignment = align(source.smoothed, target.smoothed, pixels, guess)
            warps = guess.warps + guess.warps @ alignment.deformation
            rows.append(_misfits(source.smoothed, target.smoothed, pixels, alignment.pixels, warps))
            rows[-1][unseen] = np.nan
        return np.array(rows)


@exported
def _misfits(source: Grey, target: Grey, pixels: Matrix, found: Matrix, warps: Matrices) -> Array:
    """(N, 2): each aligned patch's mean squared residual, and how much of it sampling may explain.

    Vignetting, blur and sampling all change least when the camera has not moved, and must not vote for
    rest. So a ramp and the template's derivatives are fitted, and pixels with the finest detail count less.
    """
    misfits, side = np.zeros((len(pixels), 2)), SIZE + 4
    padded, terms, moments = (
        np.empty(side**2, np.float32),
        np.empty((9, SIZE**2), np.float32),
        np.empty((9, 9)),
    )
    for i in range(len(pixels)):
        if np.isnan(found[i, 0]):
            misfits[i, 0] = _UNMATCHED
            continue
        sample_square(source, pixels[i, 0], pixels[i, 1], side, padded)
        centre(padded)
        level = sample(target, found[i, 0], found[i, 1])
        for k in range(SIZE**2):
            x, y = k % SIZE - HALF, k // SIZE - HALF
            at = (y + side // 2) * side + x + side // 2
            (dx, xx, x4), (dy, yy, y4) = _differences(padded, at, 1), _differences(padded, at, side)
            variance = _ALIASING * (x4 * x4 + y4 * y4)
            misfits[i, 1] += (variance + _ROUNDING) / (1.0 + variance) / SIZE**2
            u, v = warps[i, 0, 0] * x + warps[i, 0, 1] * y, warps[i, 1, 0] * x + warps[i, 1, 1] * y
            seen, weight = sample(target, found[i, 0] + u, found[i, 1] + v) - level, (1.0 + variance) ** -0.5
            values = 1.0, float(x), float(y), dx, dy, xx, yy, np.float64(seen), np.float64(padded[at])
            for m in range(9):
                terms[m, k] = weight * values[m]
        for m in range(9):
            for n in range(m + 1):
                moments[m, n] = inner(terms[m], terms[n]) + (m == n)
        cholesky(moments)
        misfits[i, 0] = moments[8, 8] ** 2 / SIZE**2
    return misfits


@kernel
def _differences(patch: Array, at: int, step: int) -> tuple[float, float, float]:
    """The first, second and fourth."""
    near, far = patch[at - step] + patch[at + step], patch[at - 2 * step] + patch[at + 2 * step]
    return (
        0.5 * (patch[at + step] - patch[at - step]),
        near - 2.0 * patch[at],
        far - 4.0 * near + 6.0 * patch[at],
    )


def _beats(misfits: Array, rivals: Array) -> Array:
    """(M,): whether a motion's (N, 2) misfits are clearly less than each of the (M, N, 2) rivals'."""
    wins = np.count_nonzero(rivals[..., 0] > _NOISE_RATIO * misfits[:, 0] + misfits[:, 1], axis=1)
    losses = np.count_nonzero(misfits[:, 0] > _NOISE_RATIO * rivals[..., 0] + rivals[..., 1], axis=1)
    return wins - losses > _SIGNIFICANT * np.sqrt(wins + losses)


def _in_play(misfits: Array, rivals: Array) -> Array:
    """(M,): which rivals find enough patches, and most of those in their view that this motion finds."""
    found, rivals_find = misfits[:, 0] < _UNMATCHED, rivals[..., 0] < _UNMATCHED
    findable = np.count_nonzero(found & ~np.isnan(rivals[..., 0]), axis=1)
    return np.count_nonzero(rivals_find, axis=1) >= np.maximum(findable / 2, _LEAST_SHARE * len(found))


def _prevails(misfits: Array, rivals: Array) -> bool:
    return bool(_beats(misfits, rivals[_in_play(misfits, rivals)]).all())


def stands_out(voters: Voters, motion: Array, rivals: Array) -> bool | None:
    """Whether a few voters prefer a motion to the first of its rivals; None if those are not in play."""
    motions = np.concatenate([motion[None], rivals[:_FINALISTS]])
    misfits = voters.misfits(motions, _FEW_VOTERS)
    return _prevails(misfits[0], misfits[1:]) if _in_play(misfits[0], misfits[1:]).any() else None


def back(voters: Voters, motion: Array, rivals: Array) -> bool:
    """Whether these voters are enough to prefer a motion to each of the first of its rivals."""
    own, *others = voters.misfits(np.concatenate([motion[None], rivals[:_FINALISTS]]))
    return bool(_beats(own, np.array(others)).all())


def choose(voters: Voters, motions: Array, expected: int | None) -> int | None:
    """The motion that prevails; or else the `expected` one, unless it is beaten; or else None."""
    shortlist = list(range(len(motions)))
    if len(motions) > _SHORTLIST:
        shortlist = _ranking(voters.misfits(motions, _FEW_VOTERS))[:_SHORTLIST].tolist()
    shortlist += sorted({0, expected or 0}.difference(shortlist))
    misfits = voters.misfits(motions[shortlist])
    best, *finalists = _ranking(misfits)[: _FINALISTS + 1]
    if _prevails(misfits[best], misfits[finalists]):
        return shortlist[best]
    if expected is None or _beats(misfits[best], misfits[[shortlist.index(expected)]]).any():
        return None
    return expected


def _ranking(misfits: Array) -> Array:
    """The motions in order of how far their patches fit better than under the typical one."""
    logs = np.log(misfits.sum(axis=2))
    seen = ~np.isnan(logs)
    counts = seen.sum(axis=0)
    typical = np.sort(logs, axis=0)[np.array([counts - 1, counts]) // 2, np.arange(len(counts))].mean(axis=0)
    gains = np.nansum(np.clip(typical - logs, -1, 1), axis=1)
    return np.argsort(-gains / np.sqrt(seen.sum(axis=1) + 1), kind="stable")
