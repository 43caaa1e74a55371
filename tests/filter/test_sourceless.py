"""Footage that flickers by itself. Each clip is a steady one times a known light."""

import itertools

import numpy as np
import pytest
from scipy import ndimage

import steadyframe as sf
from tests.filtering import filtered, gain_db, in_levels, noise, pumping
from tests.footage import panning, psnr, write_frames
from tests.scenes import CLEAN, HEIGHT, TIME, WIDTH, X, Y, room, under_lamps, wave

ROOM = room()


def long_pan(count):
    return 0.05 + 0.7 * panning(count, height=36, width=48, step=(0.1, 0.4)), np.arange(count)[:, None, None, None]


def uneven(truth, seed=0):
    density = ndimage.zoom(noise((len(truth), 2, 3), 0.04, seed + 1), (1, truth.shape[1] / 2, truth.shape[2] / 3))
    return pumping(truth, 0.06, seed) * (1 + density[..., None])


@pytest.mark.parametrize("name", CLEAN)
def test_what_only_looks_like_flicker_is_left_alone(name):
    clip = CLEAN[name]()
    clip = (clip + noise(clip.shape, 0.004)).clip(0, 1)
    assert min(map(psnr, filtered(None, clip), clip)) > 48


@pytest.mark.parametrize(("phases", "period"), [((0.1, 0.25), 2), ((0, 1 / 3, 2 / 3), 3.7), ((0, 0.3), 9.6)])
def test_lamps_with_sharp_shadows_go(phases, period):
    truth, flickering = under_lamps(phases, period)
    assert gain_db(truth, flickering, filtered(None, flickering)) > 13


def test_lamps_that_beat_at_different_rates_go():
    flickering = ROOM * (1 + 0.15 * np.where(X < 40, wave(TIME / 2.3), wave(TIME / 4.4)))
    assert gain_db(ROOM, flickering, filtered(None, flickering)) > 12


@pytest.mark.parametrize(
    ("place", "number", "period", "hardness"),
    [(Y / HEIGHT, 1.3, 3, 1), (Y / HEIGHT, 4, 40, 1), (Y / HEIGHT, 7, -2.6, 6), (X / WIDTH, 5, 9, 3)],
    ids=["few", "slow", "many and hard", "sideways"],
)
def test_rolling_bands_go(place, number, period, hardness):
    flickering = ROOM * (1 + 0.12 * np.tanh(hardness * wave(number * place + TIME / period)))
    assert gain_db(ROOM, flickering, filtered(None, flickering)) > 13


def test_bands_go_from_a_plain_wall_though_the_flow_follows_them():
    truth = np.where(abs(X - 70 + 0.5 * TIME) < 9, ROOM, 0.6)
    flickering = truth * (1 + 0.15 * wave(4 * Y / HEIGHT + TIME / 4))
    assert gain_db(truth, flickering, filtered(None, flickering)) > 13


def test_bands_are_not_drawn_where_their_lamp_does_not_shine():
    flickering = ROOM * (1 + 0.12 * wave(4 * Y / HEIGHT + TIME / 13) * (X > 30) * [1, 0.8, 0.3])
    error = filtered(None, flickering) - ROOM
    assert error[:, :, :20].std() < 0.25 * (flickering - ROOM).std() > error[:, :, 44:].std()


@pytest.mark.parametrize(("period", "settled"), [(14, 0), (60, 70)])
def test_a_slow_pulse_goes_and_the_fade_beneath_it_stays(period, settled):
    truth, time = long_pan(settled + 40)
    truth = truth * np.exp(-0.004 * time)
    flickering = truth * (1 + 0.12 * wave(time / period))
    assert gain_db(*(clip[settled:] for clip in (truth, flickering, filtered(None, flickering)))) > 13


@pytest.mark.parametrize("period", [2.7, 13])
def test_a_flicker_that_has_stopped_is_not_put_back(period):
    truth, time = long_pan(70)
    steady = filtered(None, truth * (1 + 0.12 * wave(time / period) * (time < 39)))
    assert in_levels(steady - truth)[50:].mean((1, 2, 3)).max() < 1


@pytest.mark.parametrize("seed", range(3))
def test_uneven_density_goes_and_grain_stays(seed):
    grain = noise(ROOM.shape, 0.02, 9)
    flickering = uneven(ROOM + grain, seed)
    steady = filtered(None, flickering)
    assert gain_db(ROOM + grain, flickering, steady) > 8
    assert np.sum((steady - ROOM) * grain) / np.sum(grain**2) == pytest.approx(1, abs=0.05)


def test_a_switch_stays_sharp_while_the_flicker_around_it_goes():
    truth = ROOM * np.where(TIME < 16, 1, 0.7)
    flickering = pumping(truth, 0.04)
    assert gain_db(truth, flickering, filtered(None, flickering)) > 8


def test_a_lone_dark_frame_goes():
    flickering = ROOM[:12] * (1 - 0.2 * (TIME[:12] == 5))
    assert gain_db(ROOM[:12], flickering, filtered(None, flickering)) > 20


def test_a_blown_out_window_gets_no_bands():
    flickering = ROOM * (1 + 0.15 * wave(4 * Y / HEIGHT + TIME / 7))
    flickering[:, 10:50, 20:32] = 1
    assert filtered(None, flickering)[:, 10:50, 20:32].min() > 0.99


@pytest.mark.parametrize(("cadence", "codec"), [((2,), 0), ((1, 1, 1, 2), 0), ((3, 2, 4, 1), 0.001)])
def test_repeated_frames_change_nothing(cadence, codec):
    film, counts = uneven(ROOM[:20]), list(itertools.islice(itertools.cycle(cadence), 20))
    shown = film.repeat(counts, 0)
    steady = filtered(None, shown + noise(shown.shape, codec), lookahead=60)
    assert psnr(steady, filtered(None, film).repeat(counts, 0)) > 45


def test_texture_settles_only_when_asked_and_a_ball_leaves_no_trail():
    truth = ROOM[:12].copy()
    for time, frame in enumerate(truth):
        frame[58:61, 8 * time : 8 * time + 3] = 1
    boiling = (truth + noise((*truth.shape[:3], 1), 0.03)).clip(0, 1)
    steady = sf.deflicker(None, boiling, texture=True)
    assert gain_db(truth, boiling, steady) > 4.5
    assert steady[truth == 1].mean() > 0.93
    assert in_levels(steady - truth)[np.roll(truth == 1, 1, 0)].mean() < 8
    assert psnr(sf.deflicker(None, boiling), boiling) > 50


def test_lamps_go_from_linear_light_and_from_grey():
    truth, flickering = under_lamps((0, 0.25), count=16)
    light = filtered(None, 5 * flickering**2.2, "light")
    assert gain_db(truth, flickering, (light / 5) ** (1 / 2.2)) > 12
    assert gain_db(truth[..., :1], flickering[..., :1], filtered(None, flickering[..., :1])) > 12


@pytest.mark.parametrize("lookahead", [0, 3])
def test_a_live_filter_takes_out_lamps_once_it_has_seen_them(lookahead):
    truth, flickering = under_lamps((0, 0.25), count=22)
    assert gain_db(*(clip[14:] for clip in (truth, flickering, filtered(None, flickering, lookahead=lookahead)))) > 10


@pytest.mark.parametrize("kind", ["pulse and lamps", "film with texture"])
def test_a_frame_is_the_same_wherever_the_filter_was_started(kind):
    options = {"smooth": 0.4, "texture": kind == "film with texture"}
    warm_up = sf.Deflicker(**options).warm_up
    truth, time = long_pan(warm_up + 22)
    if options["texture"]:
        clip = uneven(truth + noise(truth.shape, 0.02))[time.ravel() * 2 // 3]
    else:
        clip = truth * (1 + 0.1 * wave(time / 17) + 0.1 * wave(time / 2.6) * (np.arange(48) > 20)[:, None])
    whole, late = filtered(None, clip, **options), filtered(None, clip[10:], start=10, **options)
    assert in_levels(whole - clip).mean() > 2
    assert in_levels(whole[10:] - late)[warm_up:].max() < 1


@pytest.mark.parametrize(
    ("light", "words"),
    [
        (0 * TIME, "In the 22 frames examined, nothing flickers."),
        (0.15 * wave(TIME / 2.4 + 0.4 * (X > 40)), "Found two lamps beating every 2.4 frames."),
        (0.1 * wave(TIME / 7 + 5 * Y / HEIGHT), "Found 5 rolling bands."),
        (0.1 * wave(TIME / 14), "Found a pulse every 14 frames."),
        (noise(TIME.shape, 0.05), "Found uneven exposure."),
    ],
    ids=["nothing", "lamps", "bands", "pulse", "film"],
)
def test_the_result_says_what_was_found(tmp_path, light, words):
    clip = write_frames(tmp_path / "in", (ROOM * (1 + light))[:22])
    assert str(sf.deflicker(None, clip, tmp_path / "out")).endswith(words)
