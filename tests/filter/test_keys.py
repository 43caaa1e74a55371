"""Key frames, as they are and painted."""

import cv2
import numpy as np
import pytest

import steadyframe as sf
from tests.commands import steadyframe
from tests.filter.test_deflicker import CAST, LONG
from tests.filter.test_kinds import DISC, MATTE, ROWS, SOURCE
from tests.filtering import gain_db, in_levels, noise, pumping, toned
from tests.footage import panning, read_frames, write_frames

GREY = np.float32(SOURCE @ [0.299, 0.587, 0.114])


@pytest.mark.parametrize("keys", [[0], [70], [20, 60]])
def test_a_key_frames_look_holds_through_its_shot_and_no_further(keys):
    other, cast = panning(5, "coffee", 36, 48).astype(np.float32), CAST[::2] + np.float32(noise((75, 1, 1, 1), 0.01))
    source, processed = (
        np.concatenate([other, LONG[:75], other]),
        np.concatenate([other, 0.7 * LONG[:75] + cast, other]),
    )
    result = sf.deflicker(source, processed, key=np.add(keys, 5))
    held = (result[5:80] - 0.7 * LONG[:75])[..., 0].mean((1, 2))
    assert in_levels(held - np.interp(range(75), keys, cast[keys, 0, 0, 0])).max() < 2
    assert in_levels(result - processed)[[*range(5), *range(80, 85)]].max() < 1


def test_a_key_undoes_a_colour_that_follows_the_texture_and_lets_a_fade_through():
    grey = LONG[:40].mean(3, keepdims=True) * np.clip((40 - np.arange(40)) / 12, 0, 1)[:, None, None, None]
    green, red = (
        grey * np.where(grey > 0.4 * grey.max((1, 2), keepdims=True), tint, 0.8)
        for tint in ([0.6, 1, 0.6], [1, 0.5, 0.5])
    )
    turning = green + np.clip(np.arange(40) / 10, 0, 1)[:, None, None, None] * (red - green)
    assert in_levels(sf.deflicker(grey, turning, key=0) - green).mean((1, 2, 3)).max() < 3


def test_a_live_key_holds_from_there_on():
    live = sf.Deflicker(lookahead=0)
    results = [live.push(LONG[0], 0.7 * LONG[0] + cast, key=time == 4)[0] for time, cast in enumerate(CAST[::5])]
    assert in_levels(results[-1] - 0.7 * LONG[0] - CAST[20]).mean() < 1


@pytest.mark.parametrize("kind", ["picture", "depth"])
def test_a_key_comes_out_as_it_went_in_and_its_neighbours_come_near_it(kind):
    processed = np.float32(pumping(0.1 + 0.7 * LONG[[0] * 9]) + noise((9, 36, 48, 3), 0.02))
    result = sf.deflicker(LONG[[0] * 9], processed, key=4, kind=kind)
    np.testing.assert_array_equal(result[4], processed[4])
    assert gain_db(processed[4], processed[[3, 5]], result[[3, 5]]) > 4


@pytest.mark.parametrize("key", [0, 29, "live"])
def test_a_key_ends_at_a_dissolve(key):
    one, other = panning(30, height=36, width=48, step=(0, 0.3)), panning(30, "coffee", 36, 48, step=(0.3, 0))
    mix = np.clip((np.arange(30) - 5) / 18, 0, 1)[:, None, None, None]
    source = np.float32(one + mix * (other - one))
    processed, live = np.float32(toned(source)), sf.Deflicker(lookahead=0)
    processed[29 if key == 29 else 0] *= [1, 0.7, 0.7]
    if key == "live":
        result = np.concatenate([live.push(source[at], processed[at], key=at == 0) for at in range(30)])
    else:
        result = sf.deflicker(source, processed, key=key)
    tints = in_levels(result - processed).mean((1, 2, 3))[:: -1 if key == 29 else 1]
    assert tints[3] > 15
    assert tints[-4:].max() < 3


def test_a_painted_key_colours_a_grey_clip_and_the_colours_follow_their_objects():
    result = sf.deflicker(None, GREY, key={6: SOURCE[6]})
    np.testing.assert_array_equal(result[6], np.float32(SOURCE[6]))
    assert gain_db(SOURCE, GREY[..., None], result) > 8


def test_a_painted_layer_recolours_one_object_and_leaves_the_rest():
    colorized = np.float32(GREY[..., None] * [0.8, 0.9, 0.7])
    wanted = np.where(DISC, GREY[..., None] * [1, 0.4, 0.4], colorized)
    result = sf.deflicker(GREY, colorized, key={6: np.dstack([wanted[6] * DISC[6], DISC[6]])})
    assert gain_db(wanted, colorized, result) > 8


def test_a_painted_matte_restores_what_the_model_misses():
    missing = np.float32(MATTE * (ROWS[..., None] > 26))
    result = sf.deflicker(SOURCE, missing, kind="matte", key={6: MATTE[6]})
    assert min(gain_db(MATTE[at], missing[at], result[at]) for at in (0, 4, 8, 13)) > 5


def test_the_command_takes_a_painted_file_of_another_size(tmp_path):
    clip, image = write_frames(tmp_path / "grey", GREY[:5, ..., None]), tmp_path / "a=b.png"
    cv2.imwrite(str(image), np.uint8(255 * SOURCE[2, ..., ::-1].repeat(2, 0).repeat(2, 1)))
    assert steadyframe("deflicker", clip, "-o", tmp_path / "out", "--key", f"2={image}").code == 0
    assert gain_db(SOURCE[:5], GREY[:5, ..., None], read_frames(tmp_path / "out")) > 10


@pytest.mark.parametrize(
    ("image", "kind", "words"),
    [
        (SOURCE[0, :30], "picture", "not the shape of the frames"),
        (255 * SOURCE[0], "picture", "not 0 to 1"),
        (np.nan * SOURCE[0], "picture", "NaN"),
        ("missing.png", "picture", "missing.png"),
        (GREY[0], "depth", "a picture or a matte"),
        (None, "matte", "painted image"),
    ],
)
def test_a_key_that_cannot_be_used_is_refused(image, kind, words):
    with pytest.raises(sf.SteadyframeError, match=words):
        sf.deflicker(SOURCE[:3], GREY[:3], kind=kind, key={0: image})
