import itertools

import numpy as np
import pytest
from scipy import ndimage

from steadyframe.image.flow import estimate_flow, guide_of, is_cut, pull, reversed_flow, stays_visible
from steadyframe.media.inputs import open_clip
from tests.footage import panning, photo, psnr


@pytest.mark.parametrize("quick", [False, True])
def test_the_flow_of_a_pan_is_its_step_and_pulls_a_larger_picture_into_line(quick):
    earlier, later = panning(2, step=(0.5, 2.5))
    flow = estimate_flow(later, earlier, quick=quick)
    np.testing.assert_allclose(np.median(flow, (0, 1)), [2.5, 0.5], atol=0.1)
    large_earlier, large_later = (ndimage.zoom(x, (2, 2, 1), mode="nearest", grid_mode=True) for x in (earlier, later))
    assert psnr(pull(large_earlier, flow)[:-8, :-8], large_later[:-8, :-8]) > psnr(large_earlier, large_later) + 10
    visible = stays_visible(flow, estimate_flow(earlier, later))
    assert visible[4:-4, 4:-6].mean() > 0.95
    assert not visible[:, -3:].any()


def test_the_reverse_of_a_zoom_is_the_opposite_zoom():
    from_centre = (np.dstack(np.meshgrid(np.arange(96), np.arange(64))) - [47.5, 31.5]).astype(np.float32)
    flow, exact = (np.float32(zoom - 1) * from_centre for zoom in (1.1, 1 / 1.1))
    assert np.abs(-flow - exact).max() > 0.4
    np.testing.assert_allclose(reversed_flow(flow), exact, atol=0.05)


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        (lambda: photo("coffee", 64, 96), True),
        (lambda: panning(2, step=(2, 6))[1], False),
        (lambda: 0.7 * panning(2, step=(2, 6))[0], False),
    ],
    ids=["another scene", "fast motion", "dimmed light"],
)
def test_only_another_scene_is_a_cut(later, expected):
    earlier = panning(2, step=(2, 6))[0]
    assert is_cut(later(), earlier, estimate_flow(later(), earlier)) == expected


@pytest.mark.parametrize("quick", [False, True])
def test_the_cuts_in_real_footage(shared, quick):
    guides = (guide_of(frame.pixels, 30_000) for frame in open_clip(shared / "data/videos/bikes.mp4").frames())
    pairs = enumerate(itertools.pairwise(guides), 1)
    cuts = [index for index, (a, b) in pairs if is_cut(b, a, estimate_flow(b, a, quick=quick))]
    assert cuts == [30, 76, 137, 187, 242]
