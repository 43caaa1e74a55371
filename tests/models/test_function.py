"""Plain functions of one PIL image."""

import pickle
import threading

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

import steadyframe as sf
from steadyframe.models.export import export
from steadyframe.models.runner import Runner
from tests.commands import steadyframe
from tests.footage import panning, psnr, read_frames, write_frames

FRAMES = (panning(24, height=70, width=100) * 255).round().astype(np.uint8)
TOOL = """
import pathlib
from PIL import ImageOps
def negative(image, unused=1):
    with open(pathlib.Path(__file__).with_name("calls"), "a") as log:
        log.write("x")
    return ImageOps.invert(image)
"""


class Watched:
    """Notes which of the frames it is shown, and fails on any other picture."""

    def __init__(self, function=ImageOps.invert):
        self.function, self.seen, self.lock = function, [], threading.Lock()  # which cannot be copied

    def __call__(self, image):
        assert image.mode == "RGB"
        self.seen.append([np.array_equal(frame, image) for frame in FRAMES].index(True))
        return self.function(image)


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    return write_frames(tmp_path_factory.mktemp("frames"), FRAMES / 255)


@pytest.mark.parametrize(
    ("options", "wanted"), [({}, range(24)), ({"smooth": 0.8}, range(24)), ({"start": 0.2, "end": 0.6}, range(5, 15))]
)
def test_a_render_shows_it_each_frame_once_and_nothing_else(options, wanted, frames, tmp_path):
    assert sf.run(function := Watched(), frames, tmp_path / "out", **options).kind == "picture"
    assert sorted(function.seen) == list(wanted)
    assert psnr(read_frames(tmp_path / "out"), 1 - FRAMES[wanted] / 255) > (25 if "smooth" in options else 100)


def test_measuring_shows_it_only_the_frames_that_are_measured(frames, tmp_path):
    result = sf.measure(new := Watched(), frames, baseline=(old := Watched()), frames=6)
    assert len(set(new.seen)) == len(new.seen) == len(old.seen) == 6
    assert result.comparison.net_reduction == pytest.approx(1)
    sf.measure(new, frames, frames=2, report=tmp_path / "report.html")
    assert "Watched" in (tmp_path / "report.html").read_text()


def test_a_stopped_render_resumes_with_the_same_function_only(frames, tmp_path):
    calls = []

    def flaky(gain):
        def function(image):
            calls.append(1)
            if len(calls) == 20:
                raise ConnectionError
            return np.asarray(image) / 255 * gain

        return function

    with pytest.raises(ConnectionError):
        sf.run(flaky(0.5), frames, tmp_path / "out")
    with pytest.raises(sf.SteadyframeError, match="the code differed"):
        sf.run(flaky(0.6), frames, tmp_path / "out")
    assert sf.run(flaky(0.5), frames, tmp_path / "out").resumed > 10
    assert psnr(read_frames(tmp_path / "out"), FRAMES / 510) > 50


def test_by_name_it_runs_and_travels_to_a_worker_with_what_it_found(frames, tmp_path):
    (tmp_path / "tool.py").write_text(TOOL)
    name = f"{tmp_path}/tool.py:negative"
    assert steadyframe("run", name, frames, "-o", tmp_path / "out", "--json").json["frames"] == 24
    assert len((tmp_path / "calls").read_text()) == 24
    pixels = list(np.float32(FRAMES[:3] / 255))
    there = pickle.loads(pickle.dumps(Runner.probe(sf.load(name), lambda: pixels[:2])))
    np.testing.assert_allclose(there.unchecked_outputs(pixels), 1 - np.stack(pixels), atol=1e-6)
    assert len((tmp_path / "calls").read_text()) == 24 + 3


def grey(image):
    return np.asarray(image.convert("L"))


def with_alpha(image):
    image.putalpha(image.convert("L").point(lambda value: 255 * (value > 128)))
    return image


RESULTS = {
    "a picture with a palette": (lambda image: image.quantize(), "picture", 3),
    "floats, channels last": (lambda image: np.asarray(image) / 255, "picture", 3),
    "floats, channels first": (lambda image: np.asarray(image).transpose(2, 0, 1) / 255, "picture", 3),
    "16 bits": (lambda image: np.asarray(image).astype(np.uint16) * 257, "picture", 3),
    "a batch of one": (lambda image: torch.tensor(np.array(image)).permute(2, 0, 1)[None] / 255, "picture", 3),
    "a tensor, channels last": (lambda image: torch.tensor(np.array(image)), "picture", 3),
    "a list of one": (lambda image: [image], "picture", 3),
    "a cutout": (with_alpha, "picture", 4),
    "a mask": (lambda image: grey(image)[::-1] > 128, "matte", 1),
    "a mask as an image": (lambda image: Image.fromarray(grey(image)[::-1] > 128).convert("L"), "matte", 1),
    "labels": (lambda image: grey(image).astype(np.int64) // 64 * 3, "classes", 1),
    "depth": (lambda image: {"seconds": 2, "depth": torch.tensor(grey(image) / 10 + 5)}, "depth", 1),
}


@pytest.mark.parametrize("name", RESULTS)
def test_whatever_it_returns_is_understood(name, frames, tmp_path):
    function, kind, channels = RESULTS[name]
    assert sf.run(function, frames, tmp_path / "out", end=0.08).kind == kind
    output = sf.run(function, FRAMES[:2])
    assert output.reshape(2, 70, 100, -1).shape[3] == channels
    if kind == "picture":
        assert psnr(output[..., :3], FRAMES[:2] / 255) > 30


@pytest.mark.parametrize(
    ("function", "scale"),
    [
        (lambda image: image.crop((0, 0, 91, 65)), 1),
        (lambda image: image.crop((4, 2, 95, 67)), 1),
        (lambda image: image.crop((0, 0, 112, 80)), 1),
        (lambda image: image.resize((91, 65)), 1),
        (lambda image: image.resize((256, 256)), 1),
        (lambda image: image.resize((192, 128)), 2),
        (lambda image: image.crop((0, 0, 96, 64)).resize((192, 128)), 2),
    ],
)
def test_an_output_of_another_size_lies_over_the_frame(function, scale):
    output = sf.run(function, FRAMES[:3])
    assert output.shape == (3, 70 * scale, 100 * scale, 3)
    shrunk = output.reshape(3, 70, scale, 100, scale, 3).mean((2, 4))
    assert psnr(shrunk[:, 6:-6, 9:-9], FRAMES[:3, 6:-6, 9:-9] / 255) > 25


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda image: None, "returned a NoneType"),
        (lambda image: np.zeros(10), r"shape \(10,\)"),
        (lambda image: (image, image), "Choose one"),
        (lambda image: torch.nn.Identity(), "must take no arguments"),
        (lambda image: image.crop((0, 0, 50 + int(grey(image).sum()) % 50, 70)), "same size"),
        (lambda image: image.crop((25, 10, 75, 60)), "50x50 part"),
    ],
)
def test_an_output_that_cannot_be_used_is_explained(function, message):
    with pytest.raises(sf.SteadyframeError, match=message):
        sf.run(function, FRAMES[:4])


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda f, photos, out: sf.stabilize(f, photos), "no weights or gradients.*smooth"),
        (lambda f, photos, out: sf.sweep(f, photos, out), "no weights or gradients"),
        (lambda f, photos, out: export(sf.load(f), out / "f.onnx"), "no weights or gradients"),
        (lambda f, photos, out: sf.measure(f, photos), "Give a clip"),
        (lambda f, photos, out: sf.run(f, FRAMES, tile=32), "each frame whole"),
        (lambda f, photos, out: sf.load(f, normalize="imagenet"), "RGB PIL image"),
    ],
)
def test_what_cannot_be_done_is_refused_before_any_call(attempt, message, photos, tmp_path):
    with pytest.raises(sf.SteadyframeError, match=message):
        attempt(function := Watched(), photos, tmp_path)
    assert not function.seen
    assert not list(tmp_path.iterdir())
