"""What the probe found on a few frames is held against each one."""

import numpy as np
import pytest
import torch
from PIL import Image

import steadyframe as sf
from tests import maps
from tests.footage import panning, read_frames, write_frames, write_image
from tests.networks import Gain

FRAMES = panning(24, height=32, width=48)
UNPROBED = 13


def marked(tmp_path):
    """One frame between the probed ones has a white corner, for a model to know it by."""
    frames = 0.9 * FRAMES
    frames[UNPROBED, 0, 0] = 1
    return write_frames(tmp_path / "in", frames)


class Lapsing(torch.nn.Module):
    def __init__(self, network, lapse):
        super().__init__()
        self.network, self.lapse = network, lapse

    def forward(self, x):
        output = self.network(x)
        return torch.where((x[:, :, :1, :1] == 1).all(1, keepdim=True), self.lapse(output), output)


@pytest.mark.parametrize(
    ("network", "lapse", "words"),
    [
        (Gain, lambda y: 8 * y, "not 0 to 1"),
        (maps.Matte, lambda y: 8 * y - 4, "as logits do"),
        (maps.Labels, lambda y: y + 70_000, "from 0 to 65535"),
        (maps.Labels, lambda y: y + 0.5, "whole numbers"),
        (maps.Probabilities, lambda y: (y + 1e-9).log(), "not probabilities"),
    ],
)
def test_an_output_unlike_the_probed_ones_stops_the_render_and_is_named(network, lapse, words, tmp_path):
    with pytest.raises(sf.SteadyframeError, match=f"(?s)frame {UNPROBED} .*{words}.*{UNPROBED} frames are kept"):
        sf.run(Lapsing(network(), lapse), marked(tmp_path), tmp_path / "out")


def test_colour_among_grey_pictures_stays_and_among_mattes_is_named(tmp_path):
    for name, grey in {"film": FRAMES.mean(3), "matte": FRAMES.mean(3) > 0.5}.items():
        write_image(write_frames(tmp_path / name, grey) / f"{UNPROBED:03}.png", FRAMES[UNPROBED])
    sf.deflicker(None, tmp_path / "film", tmp_path / "out")
    result = np.asarray(Image.open(tmp_path / f"out/{UNPROBED:03}.png")) / 255
    np.testing.assert_allclose(result, FRAMES[UNPROBED], atol=2 / 255)
    with pytest.raises(sf.SteadyframeError, match=f"frame {UNPROBED} .*not a matte.*it has colour"):
        sf.deflicker(None, tmp_path / "matte", tmp_path / "other")


def test_indexed_pictures_keep_their_own_colours(tmp_path):
    (art := tmp_path / "art").mkdir()
    pictures = [*FRAMES[:6] ** 0.5, *panning(6, "coffee", 32, 48) ** 0.5]
    for index, picture in enumerate(pictures):
        Image.fromarray((255 * picture).astype(np.uint8)).quantize(32).save(art / f"{index:03}.png")
    assert sf.deflicker(np.square(pictures), art, tmp_path / "out").kind == "picture"
    assert np.abs(read_frames(tmp_path / "out") - pictures).mean((1, 2, 3)).max() < 8 / 255


def test_indexed_labels_with_no_source_stay_labels(clip, tmp_path):
    sf.run(maps.Labels(), clip, tmp_path / "labels")
    sf.deflicker(None, tmp_path / "labels", tmp_path / "out")
    images = [Image.open(path).copy() for path in (tmp_path / "out").iterdir()]
    assert {image.mode for image in images} == {"P"}
    assert np.unique(images).tolist() == [0, 15, 16]


def test_tiles_invent_no_labels(clip, tmp_path):
    model = maps.Then(torch.nn.Identity(), lambda x: 15.0 * (x[:, :1] > x[:, :1].mean((2, 3), keepdim=True)))
    with pytest.warns(sf.SteadyframeWarning, match="whole image"):
        sf.run(model, clip, tmp_path / "out", tile=32)
    assert np.unique([Image.open(path).copy() for path in (tmp_path / "out").iterdir()]).tolist() == [0, 15]


def test_logits_after_an_unsure_first_frame_are_refused_and_the_filter_goes_on():
    live, logits = sf.Deflicker("matte", lookahead=0), np.linspace(-3, 3, 48, dtype=np.float32)[None].repeat(32, 0)
    live.push(FRAMES[0], 0 * logits + 0.1)
    with pytest.raises(sf.SteadyframeError, match="as logits do"):
        live.push(FRAMES[1], logits)
    assert len(live.push(FRAMES[1], 0 * logits + 0.1)) == 1
