from fractions import Fraction

import numpy as np
import pytest
import torch
from torch import nn

import steadyframe as sf
from steadyframe.models.geometry import resized
from steadyframe.models.tiling import Tiling
from tests import networks
from tests.footage import panning
from tests.networks import Lambda

CPU = torch.device("cpu")


SHAPES = {
    "multiples of 4": (networks.Aliasing, 3, 1),
    "larger": (networks.Upscaler, 3, 2),
    "smaller": (lambda: nn.Conv2d(3, 3, 3, 2, 1), 3, Fraction(1, 2)),
    "one channel in": (lambda: nn.Conv2d(1, 3, 3, padding=1), 3, 1),
    "depth": (lambda: nn.Sequential(nn.Conv2d(3, 1, 3, padding=1), nn.Flatten(1, 2)), 1, 1),
    "classes": (lambda: nn.Conv2d(3, 21, 3, padding=1), 21, 1),
    "unpadded": (lambda: nn.Conv2d(3, 3, 7), 3, 1),
}


@pytest.mark.parametrize("kind", SHAPES)
@pytest.mark.parametrize("size", [(37, 51), (3, 5)])
def test_any_size_goes_in_and_comes_out_scaled(kind, size):
    build, channels, scale = SHAPES[kind]
    assert sf.load(build())(torch.rand(2, 3, *size)).shape == (2, channels, *(-(-side * scale // 1) for side in size))


@pytest.mark.parametrize("kind", SHAPES)
def test_every_shape_is_trained_measured_and_run(kind, clip, tmp_path):
    model = SHAPES[kind][0]()
    model = model if kind in ("depth", "classes") else nn.Sequential(model, nn.Sigmoid())
    steady = sf.stabilize(model, list(panning(3)), steps=2, alpha=0.9, crop_px=32, batch=2, learning_rate=0.001)
    assert not torch.equal(next(steady.parameters()), next(model.parameters()))
    assert 0.5 < sf.measure(steady, clip, baseline=model, frames=3).comparison.net_reduction < 2
    assert sf.run(steady, clip, tmp_path / "out.mp4", smooth=0.8).width == 96 * SHAPES[kind][2]


@pytest.mark.parametrize("kind", ["depth", "classes"])
def test_hundreds_of_channels_are_filtered(kind):
    """On a still scene, only the noise changes from frame to frame."""
    clean = torch.randn(1, 160, 16, 24)
    network = Lambda(lambda x: resized(4 * clean + 0.3 * torch.randn_like(clean), [side // 4 for side in x.shape[2:]]))
    noise = np.random.default_rng(0).normal(0, 1e-3, (5, 1, 1, 1))  # or the frames would be taken for repeats
    frames = np.float32(panning(1) + noise).clip(0, 1)
    before, after = (sf.run(network, frames, kind=kind, smooth=smooth) for smooth in (0, 0.8))
    if kind == "classes":
        before, after = before.argmax(3), after.argmax(3)
        assert len(np.unique(after)) > 128
        assert np.mean(after == clean[0].argmax(0).numpy()) > np.mean(before == clean[0].argmax(0).numpy())
    else:
        assert (after.std(0).mean((0, 1)) < 0.7 * before.std(0).mean((0, 1))).all()
        assert np.abs(after - before).mean() < 0.3


def test_conventions_are_undone():
    network = Lambda(lambda x: {"aux": x[:, :1], "image": x * torch.tensor([0, 1, 1])[:, None, None] / 127.5 - 1})
    model = sf.load(network, range="0..255", output_range="-1..1", bgr=True, output="image")
    image = torch.rand(1, 3, 16, 16)
    torch.testing.assert_close(model(image), image * torch.tensor([1, 1, 0])[:, None, None])


@pytest.mark.parametrize(
    ("options", "mean", "deviation"),
    [
        ({"normalize": "imagenet"}, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ({"normalize": "0.5/0.25"}, [0.5] * 3, [0.25] * 3),
        ({"normalize": ([0.1, 0.2, 0.3], [0.4, 0.5, 0.6]), "bgr": True}, [0.1, 0.2, 0.3], [0.4, 0.5, 0.6]),
        ({"normalize": "51,102,153/255,255,255", "range": "0..255", "output_range": "0..1"}, [0.2, 0.4, 0.6], [1] * 3),
    ],
)
def test_the_input_is_normalized_in_the_order_red_green_blue(options, mean, deviation):
    image, (mean, deviation) = torch.rand(1, 3, 16, 16), torch.tensor([mean, deviation])[..., None, None]
    torch.testing.assert_close(sf.load(nn.Identity(), **options)(image), (image - mean) / deviation)


@pytest.mark.parametrize("normalize", ["coco", "0.5", "0.5/0", "1,2,3/4,5", "nan/1"])
def test_a_normalization_that_cannot_be_read_is_refused(normalize):
    with pytest.raises(sf.SteadyframeError, match="imagenet, or means"):
        sf.load(nn.Identity(), normalize=normalize)


def test_several_outputs_need_a_choice():
    network, image = Lambda(lambda x: (x[:, :1], x / 2)), torch.rand(1, 3, 16, 16)
    with pytest.raises(sf.SteadyframeError, match=r"output, from: 0 with shape \(1, 1, 64, 64\), 1 with"):
        sf.load(network)
    torch.testing.assert_close(sf.load(network, output=1)(image), image / 2)


def test_a_classifier_is_refused():
    with pytest.raises(sf.SteadyframeError, match="as a classifier does"):
        sf.load(nn.AdaptiveAvgPool2d(1))


def tiling(model, tile):
    return Tiling.asked_for(tile, model, model.geometry, CPU)


@pytest.mark.parametrize("kind", SHAPES)
def test_tiles_leave_no_seams(kind):
    model, image = sf.load(SHAPES[kind][0]()), torch.rand(1, 3, 101, 150)
    with torch.no_grad():
        torch.testing.assert_close(model(image, tiling=tiling(model, 32)), model(image), atol=1e-4, rtol=0)


@pytest.mark.parametrize("network", [nn.InstanceNorm2d(3), Lambda(lambda x: x + x.mean((2, 3), keepdim=True))])
def test_tiling_a_model_that_sees_the_whole_image_is_warned_of(network):
    with pytest.warns(sf.SteadyframeWarning, match="whole image"):
        tiling(sf.load(network), 64)
