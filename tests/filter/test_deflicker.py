"""The engine as a caller meets it."""

import gc
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import torch

import steadyframe as sf
from steadyframe.filter.keyframes import find_targets
from steadyframe.kinds.picture import Picture
from tests.filtering import filtered, in_levels, noise, pumping, toned
from tests.footage import as_tensor, panning

SOURCE = panning(10)
PROCESSED = pumping(toned(SOURCE))
LONG = panning(150, height=36, width=48, step=(0.05, 0.2)).astype(np.float32)
CAST = np.float32(0.1 + np.linspace(-0.08, 0.08, 150)[:, None, None, None] * [1, -1, 0])
TURNING = 0.7 * LONG + CAST


@pytest.mark.parametrize("lookahead", [0, 1, 2, 6])
def test_each_frame_comes_out_after_the_stated_delay(lookahead):
    live = sf.Deflicker(lookahead=lookahead)
    for _ in range(2):  # a flushed filter takes another clip
        counts = [len(live.push(*pair)) for pair in zip(SOURCE, PROCESSED, strict=True)]
        assert counts == [0] * live.delay + [1] * (10 - lookahead)
        assert len(live.flush()) == lookahead


@pytest.mark.parametrize(
    ("kind", "following"),
    [("picture", np.concatenate([PROCESSED, SOURCE[..., :1]], 3)), ("depth", 1e-4 * PROCESSED + 1e-3)],
    ids=["now with alpha", "in another unit"],
)
def test_a_flushed_filter_remembers_nothing_of_the_last_clip(kind, following):
    live = sf.Deflicker(kind)
    for clip in (PROCESSED[:3], following):
        results = [one for pair in zip(SOURCE, clip, strict=False) for one in live.push(*pair)] + live.flush()
    np.testing.assert_array_equal(results, filtered(SOURCE, following, kind))


def test_a_source_is_linear_light_if_any_one_frame_shows_it():
    source = SOURCE * np.where(np.arange(10) == 3, 9, 1)[:, None, None, None]
    result, expected = (
        sf.deflicker(source, PROCESSED, kind="light"),
        filtered(source, PROCESSED, "light", linear_source=True),
    )
    np.testing.assert_allclose(result, expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["picture", "depth"])
def test_the_caller_may_reuse_its_buffers_and_change_the_results(kind):
    live, source, processed = sf.Deflicker(kind, lookahead=0), *np.empty((2, 64, 96, 3), np.float32)
    noisy = np.float32(PROCESSED + noise(SOURCE.shape, 0.03))
    for source[:], processed[:], expected in zip(
        SOURCE, noisy, filtered(SOURCE, noisy, kind, lookahead=0), strict=True
    ):
        (result,) = live.push(source, processed)
        np.testing.assert_array_equal(result, expected)
        result[:] = 0


@pytest.mark.parametrize(
    ("convert", "back"),
    [
        (lambda x: (255 * x).round().astype(np.uint8), lambda x: x / 255),
        (lambda x: list((65535 * x).round().astype(np.uint16)), lambda x: np.array(x) / 65535),
        (lambda x: as_tensor(x).half(), lambda x: x.permute(0, 2, 3, 1).numpy()),
        (lambda x: (255 * as_tensor(x)).round().to(torch.uint8), lambda x: x.permute(0, 2, 3, 1).numpy() / 255),
    ],
)
def test_frames_in_memory_come_back_in_their_own_type(convert, back):
    given = convert(PROCESSED)
    result = sf.deflicker(convert(SOURCE), given)
    assert (type(result), result[0].dtype, result[0].shape) == (type(given), given[0].dtype, given[0].shape)
    assert in_levels(back(result) - filtered(SOURCE, PROCESSED)).mean() < 0.5


def test_the_same_frames_twice_mean_no_source():
    np.testing.assert_array_equal(sf.deflicker(PROCESSED, PROCESSED.copy()), filtered(None, PROCESSED))


@pytest.mark.parametrize("has_source", [True, False])
@pytest.mark.parametrize("size", [(1, 1), (2, 2), (9, 300), (300, 5)])
def test_blank_and_tiny_frames_pass_through(size, has_source):
    black = np.zeros((4, *size, 3))
    np.testing.assert_allclose(filtered(black if has_source else None, black + 0.3), 0.3, atol=1e-5)


@pytest.mark.parametrize(
    ("source", "processed", "words"),
    [
        (SOURCE[1], PROCESSED[1, :32], "shapes"),
        (None, PROCESSED[1], "shapes"),
        (SOURCE[1], PROCESSED[1] * np.nan, "NaN"),
        (SOURCE[1] * 255, PROCESSED[1], "not 0 to 1"),
        (SOURCE[1], PROCESSED[1] * 255, "not 0 to 1"),
        (SOURCE[1].T, PROCESSED[1], "channels"),
        (SOURCE[1], PROCESSED, "one frame"),
    ],
)
def test_a_bad_frame_is_refused_and_loses_nothing(source, processed, words):
    live = sf.Deflicker()
    live.push(SOURCE[0], PROCESSED[0])
    with pytest.raises(sf.SteadyframeError, match=words):
        live.push(source, processed)
    live.push(SOURCE[1], PROCESSED[1])
    np.testing.assert_array_equal(live.flush(), filtered(SOURCE, PROCESSED[:2]))


@pytest.mark.parametrize("keys", [[], [140]])
def test_a_late_start_no_longer_shows_after_the_warm_up(keys):
    processed = np.float32(pumping(TURNING) + noise(LONG.shape, 0.02))
    looks = find_targets(lambda a, b: zip(LONG[a:b], processed[a:b], strict=True), dict.fromkeys(keys), 150, Picture())
    unbroken, late = (filtered(LONG[start:], processed[start:], start=start, looks=looks) for start in (0, 17))
    warm_up = sf.Deflicker().warm_up
    assert in_levels(late[warm_up:] - unbroken[17 + warm_up :]).mean((1, 2, 3)).max() < 0.5


def test_memory_does_not_grow_with_the_shot():
    live, held = sf.Deflicker(lookahead=5), []
    tracemalloc.start()
    for time in range(90):
        live.push(LONG[time], TURNING[time])
        if time in (29, 89):
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[1] < 1.1 * held[0]


def test_it_needs_no_torch():
    program = "import sys, steadyframe as sf; sf.Deflicker, sf.deflicker; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
