"""Whatever a network rounds, crops or requires, a marker that it passes through stays where it was in the frame."""

import math
import random
from fractions import Fraction

import pytest
import torch
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode

import steadyframe as sf
from steadyframe.models.geometry import Requirements, resized
from steadyframe.models.probe import find_geometry
from steadyframe.models.working_copy import working_copy
from tests.networks import Lambda

CPU = torch.device("cpu")


def cropped(top, bottom, left, right):
    """A negative side is padded."""
    return lambda x: F.pad(x, (-left, -right, -top, -bottom))


def rounded(multiple, share_from_start):
    def network(x):
        (top, height), (left, width) = ((int(n % multiple * share_from_start), n - n % multiple) for n in x.shape[2:])
        return x[..., top : top + height, left : left + width]

    return network


def in_patches(side):
    return lambda x: F.interpolate(F.avg_pool2d(x, side), scale_factor=side, mode="bilinear")


def padded_to(multiple):
    return lambda x: F.pad(x, (0, -x.shape[3] % multiple, 0, -x.shape[2] % multiple))


def requiring(multiple=1, square=False, size=None, then=lambda x: x):
    def network(x):
        assert not any(side % multiple for side in x.shape[2:])
        assert not square or x.shape[2] == x.shape[3]
        assert size in (None, x.shape[2:])
        return then(x)

    return network


def enlarged(scale):
    return lambda x: F.interpolate(x, scale_factor=scale, mode="bilinear")


def centre_square(x):
    side = min(x.shape[2:])
    return x[..., (x.shape[2] - side) // 2 :, (x.shape[3] - side) // 2 :][..., :side, :side]


def with_bars(x):
    side = max(x.shape[2:])
    return F.pad(x, (0, side - x.shape[3], 0, side - x.shape[2]))


def chain(*steps):
    def network(x):
        for step in steps:
            x = step(x)
        return x

    return network


def drawn_network(draw):
    """A rounding or a requirement, a trim and a change of scale. Returns the network and its scale."""
    multiple = draw.choice([1, 2, 3, 4, 5, 8, 12, 14, 16, 28, 32])
    scale = draw.choice([Fraction(1), Fraction(1), Fraction(2), Fraction(3), Fraction(1, 2), Fraction(1, 4)])
    sides, kernel = [draw.randrange(20) for _ in range(4)], draw.choice([3, 7, 11])
    trims = [lambda x: x, lambda x: F.avg_pool2d(x, kernel, 1), cropped(*sides)]
    roundings = [rounded(multiple, 0), rounded(multiple, 0.5), in_patches(min(multiple, 16))]
    if draw.random() < 0.4:
        steps = [draw.choice(trims), draw.choice(roundings)]
    else:
        roundings += [padded_to(multiple), requiring(multiple), requiring(multiple, square=True)]
        steps = [draw.choice(roundings), draw.choice([*trims, cropped(*(-4 * (side // 4) for side in sides))])]
    return chain(*steps, enlarged(int(scale)) if scale >= 1 else lambda x: F.avg_pool2d(x, scale.denominator)), scale


def misplacement(model, size, places=((0.3, 0.75), (0.7, 0.2))):
    """In pixels of the frame, with the output laid over it."""
    rows, columns = torch.meshgrid(*(torch.arange(side) + 0.5 for side in size), indexing="ij")
    errors = []
    for down, across in places:
        marker = torch.exp(-((rows - down * size[0]) ** 2 + (columns - across * size[1]) ** 2) / (2 * 7**2))
        output = model(marker.expand(1, 3, *size))[0, 0]
        for axis, share in enumerate((down, across)):
            profile = output.sum(1 - axis)
            centre = profile @ (torch.arange(len(profile)) + 0.5) / profile.sum() / len(profile)
            errors.append(abs(centre - share) * size[axis])
    return max(errors)


@pytest.mark.parametrize("seed", range(40))
def test_a_marker_stays_in_place_through_any_trim_rounding_and_scale(seed):
    draw = random.Random(seed)
    network, scale = drawn_network(draw)
    model, size = sf.load(Lambda(lambda x: network(x[:, :1]))), (draw.randrange(120, 200), draw.randrange(150, 330))
    assert model(torch.rand(1, 3, *size)).shape[2:] == tuple(math.ceil(side * scale) for side in size)
    assert misplacement(model, size) <= 0.6


def to_size(*size):
    return lambda x: resized(x, size)


OTHERS = {
    "one size out": (to_size(96, 160), 1),
    "a short side of its own": (lambda x: resized(x, [100 * n // min(x.shape[2:]) for n in x.shape[2:]]), 1),
    "the centre square": (centre_square, 1),
    "the centre square, resized": (chain(centre_square, to_size(128, 128)), 1),
    "bars": (with_bars, 1),
    "bars, resized": (chain(with_bars, to_size(160, 160)), 1),
    "a limit that only the frame passes": (lambda x: resized(x, [min(n, 200) for n in x.shape[2:]]), 1),
    "three halves": (enlarged(1.5), 1.5),
    "padded to 256": (padded_to(256), 1),
    "squares in 128s": (requiring(128, square=True), 1),
    "half a pixel trimmed": (chain(enlarged(4), cropped(2, 2, 2, 2)), 4),
    "a crop, and a look at the whole": (lambda x: cropped(9, 0, 0, 12)(x) * (1 + x.mean()), 1),
    "one size, trimmed": (requiring(size=(128, 128), then=lambda x: F.avg_pool2d(x[:, :1], 21, 1)), 1),
    "one size, trimmed and enlarged": (requiring(size=(64, 64), then=chain(cropped(7, 7, 7, 7), enlarged(2))), 2),
    "one size, resized": (requiring(size=(128, 128), then=to_size(100, 100)), 1),
}


@pytest.mark.parametrize("name", OTHERS)
def test_and_through_networks_that_resize(name):
    (network, scale), size = OTHERS[name], (151, 283)
    model = sf.load(Lambda(network))
    assert model(torch.rand(1, 3, *size)).shape[2:] == tuple(math.ceil(side * scale) for side in size)
    assert misplacement(model, size) <= 1
    assert model.geometry.square == any(word in name for word in ("square", "bars"))


@pytest.mark.parametrize(
    "network",
    [
        rounded(14, 0),
        requiring(128, square=True),
        cropped(5, 0, -3, 11),
        requiring(size=(64, 64)),
        chain(requiring(size=(64, 64)), lambda x: x.repeat_interleave(2, 2).repeat_interleave(2, 3)),
    ],
)
def test_every_pixel_of_the_frame_survives(network):
    image = torch.rand(2, 3, 90, 150)
    torch.testing.assert_close(F.adaptive_avg_pool2d(sf.load(Lambda(network))(image), (90, 150)), image)


@pytest.mark.parametrize(
    "network",
    [
        lambda x: x[..., : x.shape[2] * 3 // 4, : x.shape[3] * 3 // 4],
        chain(to_size(256, 256), cropped(20, 20, 20, 20)),
        lambda x: x[..., :200, :200],
    ],
)
def test_a_network_that_shows_only_part_of_the_frame_is_refused(network):
    with pytest.raises(sf.SteadyframeError, match="ignores the edges"):
        sf.load(Lambda(network))(torch.rand(1, 3, 150, 280))


@pytest.mark.parametrize("first", [lambda x: x, to_size(224, 224), requiring(size=(224, 224))])
@pytest.mark.parametrize("tokens_last", [False, True])
def test_tokens_are_refused(first, tokens_last):
    patches = torch.nn.Conv2d(3, 48, 14, 14)
    with pytest.raises(sf.SteadyframeError, match="tokens"):
        sf.load(Lambda(lambda x: patches(first(x)).flatten(2).transpose(1, 1 if tokens_last else 2)))


def test_channels_last_is_refused():
    with pytest.raises(sf.SteadyframeError, match=r"\(B, C, H, W\)"):
        sf.load(Lambda(lambda x: x.permute(0, 2, 3, 1)))


def test_what_a_format_states_is_never_broken():
    """Some networks take any size without complaint, and give rubbish."""
    seen = []
    stated = Requirements(multiple=24, smallest=100, square=True)
    geometry = find_geometry(lambda x: seen.append(x.shape[2:]) or x, CPU, 3, stated)
    for height, width in [*seen, geometry.input_size((30, 50)), geometry.input_size((130, 250))]:
        assert height == width >= 100
        assert height % 24 == 0


def test_a_view_that_fails_only_in_a_batch_keeps_its_layout():
    class Merging(torch.nn.Conv2d):
        def forward(self, x):
            return super().forward(x).view(len(x) * 3, 1, *x.shape[2:]).reshape(x.shape)

    network, images = Merging(3, 3, 3, padding=1), torch.rand(2, 3, 16, 16)
    torch.testing.assert_close(working_copy(network, CPU)(images), network(images))


def test_shrinking_has_torchs_gradient_without_its_kernel():
    class Log(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            used.append(op.name())
            return op(*args, **kwargs or {})

    image, direction, used = torch.rand(2, 3, 37, 50, requires_grad=True), torch.rand(2, 3, 20, 64), []
    expected = F.interpolate(image, (20, 64), mode="bilinear", antialias=True)
    with Log():
        found = resized(image, (20, 64))
        gradient = torch.autograd.grad(found, image, direction)
    torch.testing.assert_close((found, gradient), (expected, torch.autograd.grad(expected, image, direction)))
    assert not any("_aa_backward" in name for name in used)
