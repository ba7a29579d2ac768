"""Tiles: the right one is found where anything tells them apart, and otherwise there is no pose."""

import numpy as np
import pytest
from floors import TEXEL, Ride, assert_all_lost, assert_all_right, film, gravel, tiles, track

from maci2_ros.base.reasons import Reason

RIDES = {
    "over half a tile a frame": (48, Ride(lambda t: 1.9 + 0 * t, seconds=0.8)),
    "exactly a tile a frame": (48, Ride(lambda t: 2.4 + 0 * t, seconds=0.8)),
    "turning and surging": (
        36,
        Ride(lambda t: 1.6 + 0.6 * np.sin(2 * t), seconds=0.8, heading=0.6, turn=0.5),
    ),
    "looking ahead": (60, Ride(lambda t: 2.2 + 0 * t, seconds=0.5, down=55)),
    "tiles finer than the baseline": (15, Ride(lambda t: 0.5 + 0 * t, seconds=0.5)),
    "tiles as wide as the baseline": (24, Ride(lambda t: 0.8 + 0 * t, seconds=0.5, height=0.8)),
}


@pytest.mark.parametrize("name", RIDES)
def test_stains_tell_the_tiles_apart(name):
    texels, ride = RIDES[name]
    assert_all_right(track(*film(tiles(texels, stains=5), ride)))


def test_plain_tiles_are_told_apart_too():
    assert_all_right(track(*film(tiles(60, stains=3, printed=0), Ride(lambda t: 2.2 + 0 * t, seconds=0.8))))


@pytest.mark.parametrize("name", RIDES)
def test_tiles_that_are_all_alike_are_named(name):
    texels, ride = RIDES[name]
    scored = track(*film(tiles(texels), ride))
    assert_all_lost(scored, Reason.REPEATING_TEXTURE)


def test_vignetting_is_no_evidence_of_rest():
    texels, ride = RIDES["exactly a tile a frame"]
    frames, truth = film(tiles(texels, printed=0), ride, noise=1.0)
    rows, columns = np.indices(frames[0].left.shape)
    light = 1 - 0.5 * (np.hypot(rows - 128, columns - 200) / 240) ** 2
    dimmed = [(stamp, *((light * image).astype(np.uint8) for image in pair)) for stamp, *pair in frames]
    assert_all_lost(track(dimmed, truth), Reason.REPEATING_TEXTURE)


@pytest.mark.parametrize("texels", [48, 60])
def test_the_velocity_is_carried_onto_tiles_that_are_all_alike(texels):
    floor, metre = tiles(texels), round(1 / TEXEL)
    floor[:, :metre], floor[:, -metre:] = gravel()[:, :metre], gravel()[:, -metre:]
    assert_all_right(track(*film(floor, Ride(lambda t: 1.2 + 0.8 * t, seconds=2.0))))
