"""Measure a network's geometry: its sizes by trying them, and its place by following a marker through it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from steadyframe.errors import SteadyframeError
from steadyframe.models.geometry import Call, Geometry, Requirements, Size, Trim, resized, rounded_up

_SIDES = (64, 128, 256, 224, 384, 512)
_RARER_SIDES = (32, 96, 160, 192, 240, 257, 288, 299, 320, 352, 416, 448, 513, 518, 640, 768, 1024)
_MULTIPLES = (1, 2, 4, 8, 16, 32, 64, 7, 14, *range(3, 64), 128, 256)
_SMALLEST_MAP = 4
_MARKER_PX = 8
_MOST_PHASES = 16


def find_geometry(call: Call, device: torch.device, likely_channels: int, stated: Requirements) -> Geometry:
    """If no input at all works, the error from the likeliest one is raised as it came."""
    probe, size = _first_that_works(call, device, likely_channels, stated)
    first, side = probe.shape(size), size[1]
    assert first is not None
    double = None if stated.fixed_input else probe.shape((2 * side, 2 * side))
    _check_is_a_map(probe, size, first, double)
    found = Geometry(
        in_channels=probe.channels, out_channels=first.channels, batched=probe.shape(size, batch=2) == first
    )
    if double is None:
        return _of_one_size(probe, replace(found, fixed_input=size), size, first.size)

    wide = None if stated.square else probe.shape((side, 2 * side))
    found = replace(found, square=wide is None or wide.size != (first.size[0], double.size[1]))
    allowed = (one for one in dict.fromkeys([*_MULTIPLES, stated.multiple, side]) if one % stated.multiple == 0)
    multiples = sorted(allowed, key=lambda one: side % one > 0)
    # Rounding up to a large multiple also gives one size for these two, but not for a larger third.
    if double != first or probe.shape((rounded_up(512, side),) * 2) not in (first, None):
        for multiple in multiples:
            if geometry := _in_proportion(probe, replace(found, multiple=multiple), side, stated.smallest):
                return geometry

    keeps_shape = wide and round(wide.size[1] / wide.size[0] * first.size[0] / first.size[1]) == 2
    square = not keeps_shape and (found.square or not _stretches(probe, side))
    multiple = next((m for m in multiples if probe.shape((side + m, side + (m if square else 3 * m)))), side)
    check_sees_edges(probe, size, (side // 16,) * 2)
    return replace(found, multiple=multiple, smallest=side, square=square, fixed_output=True)


class Shape(NamedTuple):
    channels: int
    size: Size


class Footprint(NamedTuple):
    """Along one axis of the output, the span in which a marker shows."""

    centre: float
    length: float
    is_local: bool
    """Whether the output's ends are untouched."""


@dataclass
class Probe:
    """Shows made pictures to a network."""

    call: Call
    device: torch.device
    channels: int
    failures: list[Exception] = field(default_factory=list)
    _shapes: dict[tuple[Size, int], Shape | None] = field(default_factory=dict)

    @torch.no_grad()
    def __call__(self, image: Tensor) -> Tensor:
        return self.call(image.to(self.device)).cpu().nan_to_num(0, 0, 0)

    def noise(self, size: Sequence[int], batch: int = 1) -> Tensor:
        return torch.rand(batch, self.channels, *size, generator=torch.Generator().manual_seed(0))

    def smooth(self, size: Size) -> Tensor:
        return F.interpolate(self.noise((5, 5)), size, mode="bilinear")

    def shape(self, size: Size, batch: int = 1) -> Shape | None:
        """Of the output, or None if the network does not take such an input."""
        if (size, batch) not in self._shapes:
            self._shapes[size, batch] = None
            try:
                count, channels, height, width = self(self.noise(size, batch)).shape
                self._shapes[size, batch] = Shape(channels, (height, width)) if count == batch else None
            except SteadyframeError:
                raise
            except Exception as failure:  # a network may refuse a shape with any kind of error
                self.failures.append(failure)
        return self._shapes[size, batch]

    def footprints(self, size: Size, corners: Sequence[Size], side: int) -> list[list[Footprint]] | None:
        """For each axis, to a bright square at each corner in turn. None if one does not stand out."""
        image = 0.2 + 0.3 * self.noise(size)
        plain, found = self(image), [list[Footprint](), list[Footprint]()]
        for top, left in corners:
            marked = image.clone()
            marked[..., top : top + side, left : left + side] += 0.5
            change = (self(marked) - plain).abs().amax((0, 1))
            for axis, profile in enumerate((change.amax(1), change.amax(0))):
                peak, floor = float(profile.max()), float(max(profile[0], profile[-1]))
                if not (shown := (profile > 3 * floor + 1e-5 * peak).nonzero().flatten().tolist()):
                    return None
                start, end = shown[0], shown[-1] + 1
                found[axis].append(Footprint((start + end) / 2, end - start, floor < 1e-3 * peak))
        return found


def check_sees_edges(probe: Probe, size: Size, strips: Size) -> None:
    """An output that is smaller than its input may be a shrunk picture or a part of one. Refuse the part.

    `strips` are the height and width of the borders to try.
    """
    image = probe.noise(size)
    plain = probe(image)

    def share_changed_by(top: int, left: int) -> float:
        inside = torch.zeros(size, dtype=torch.bool)
        inside[top : top + strips[0]] = inside[:, left : left + strips[1]] = True
        changed = (probe(torch.where(inside, 1 - image, image)) != plain).any(1)
        return float(changed.float().mean() / inside.float().mean())

    if torch.equal(plain, plain.round()):  # labels may well stay as they are
        return
    is_blind = not share_changed_by(0, 0) or not share_changed_by(size[0] - strips[0], size[1] - strips[1])
    if is_blind and share_changed_by(size[0] // 3, size[1] // 3) > 0.9:
        raise SteadyframeError(
            f"The model ignores the edges of a {size[1]}x{size[0]} image, so its output cannot be laid over the frame. "
            "Take the crop out of it or, if it crops to one size, state that as input_size = (height, width)."
        )


def _first_that_works(call: Call, device: torch.device, likely: int, stated: Requirements) -> tuple[Probe, Size]:
    failures: list[Exception] = []
    probes = [Probe(call, device, channels, failures) for channels in dict.fromkeys([likely, 3, 1])]
    for sides in (_SIDES, _RARER_SIDES):
        for probe in probes:
            for side in map(stated.side_for, sides):
                if shape := probe.shape(size := stated.fixed_input or (side, side)):
                    larger = (4 * side, 4 * side)  # for large patches
                    is_too_small = min(shape.size) < _SMALLEST_MAP and side <= 128 and not stated.fixed_input
                    return probe, larger if is_too_small and probe.shape(larger) else size
    raise failures[0] if failures else SteadyframeError("The model must give one output for each image in a batch.")


def _check_is_a_map(probe: Probe, size: Size, first: Shape, double: Shape | None) -> None:
    height, width = first.size
    gives = f"For a {size[1]}x{size[0]} image the model gives"
    if double and double.channels != first.channels:
        raise SteadyframeError(
            f"{gives} {first.channels} channels, and {double.channels} for one twice as large. Return (B, C, H, W)."
        )
    if double and double != first:
        is_tokens = height == double.size[0] or width == double.size[1]
    elif is_tokens := first.channels == 1 and min(first.size) > 1 and height * size[1] != width * size[0]:
        # Neighbouring pixels of a smooth picture's map are alike. Neighbouring features are not.
        values = probe(probe.smooth(size))[0, 0]
        is_tokens = any(
            values.diff(dim=axis).abs().mean() > (values - values.mean(axis, keepdim=True)).abs().mean()
            for axis in (0, 1)
        )
    if is_tokens:
        raise SteadyframeError(
            f"{gives} {height} by {width} values, which are a list of tokens and no picture. Leave out any class "
            "token, and reshape the rest to their grid, as (B, C, H, W)."
        )
    if min(first.size) < _SMALLEST_MAP:
        raise SteadyframeError(
            f"{gives} {width}x{height} values, as a classifier does. "
            "steadyframe needs a model that gives a picture or a map."
        )


def _in_proportion(probe: Probe, guess: Geometry, side: int, least: int) -> Geometry | None:
    """The rest of the geometry if, on sides in multiples of `guess.multiple`, the output grows with the input."""
    multiple = guess.multiple
    side = rounded_up(side, multiple)
    if not (small := probe.shape((side, side))) or not (large := probe.shape((2 * side, 2 * side))):
        return None
    scale = Fraction(large.size[1] - small.size[1], side)
    is_likely = scale.numerator == 1 or scale.denominator <= 10
    if scale <= 0 or not is_likely or multiple % scale.denominator or large.size[0] - small.size[0] != side * scale:
        return None
    rows, columns = (Trim(Fraction(0), side - length / scale) for length in small.size)
    found = replace(guess, scale=scale, trims=(rows, columns))

    def follows(height: int, width: int) -> bool:
        size = (height, height if found.square else width)
        return probe.shape(size) == (found.out_channels, found.output_size(size))

    if not follows(side + multiple, side + 3 * multiple):
        return None
    # Patches of 28 pass for a scale of 7/8 over a few steps of 32, but not over many.
    far = side + multiple * min(32, (512 if found.square else 1024) // multiple)
    if scale != 1 and side < 16 * multiple and not follows(far if found.square else side, far):
        return None
    smaller = (rounded_up(max(one, least), multiple) for one in (8, 16, 32))
    found = replace(found, smallest=next((one for one in smaller if follows(one, one)), side))
    if scale < 1 and not (rows.end or columns.end):
        check_sees_edges(probe, (side, side), (max(side // 16, multiple),) * 2)
    roomy = side + rounded_up(64, multiple) + 2 * multiple
    return _placed(probe, found, (roomy, roomy)) if rows.end or columns.end else found


def _placed(probe: Probe, geometry: Geometry, size: Size) -> Geometry:
    """Divide what each axis loses between its two ends. Unpadded convolutions take half from each, but a crop may not.

    A strided network moves the marker to its grid, so it is tried all over one cell of that.
    """
    multiple, scale = geometry.multiple, geometry.scale
    side = rounded_up(_MARKER_PX, multiple)
    phases = range(0, multiple, math.ceil(multiple / _MOST_PHASES))
    corners = [((size[0] - side) // 2 + phase, (size[1] - side) // 2 + phase) for phase in phases]
    footprints, trims = probe.footprints(size, corners, side), []
    for axis, lost in enumerate(sum(trim) for trim in geometry.trims):
        start = float(lost / 2)
        if footprints:
            centre, length, _ = np.mean(footprints[axis], 0) / float(scale)
            measured = np.mean(corners, 0)[axis] + side / 2 - centre
            if lost and abs(measured - start) > (length - side - 2 * multiple) / 8:  # a wide blur has no exact centre
                start = measured
        steps = scale.numerator if scale.denominator == 1 else 1  # so that output pixels are cut whole
        whole = Fraction(math.floor(start * steps + 0.5), steps)
        trims.append(Trim(whole, lost - whole))
    return replace(geometry, trims=(trims[0], trims[1]))


def _of_one_size(probe: Probe, found: Geometry, size: Size, output: Size) -> Geometry:
    """An upscaler, or a filter of pictures that looks only nearby, is tiled. Any other network sees the whole frame."""
    scale = math.ceil(output[1] / size[1])
    rows, columns = (Trim(Fraction(0), side - Fraction(n, scale)) for side, n in zip(size, output, strict=True))
    is_whole, is_a_picture = not (rows.end or columns.end), found.in_channels == found.out_channels == 3
    if is_whole and (scale > 1 or not is_a_picture):
        return replace(found, scale=Fraction(scale), fixed_output=scale == 1)

    corners = [(size[0] * fifths // 5 - _MARKER_PX // 2, size[1] * fifths // 5 - _MARKER_PX // 2) for fifths in (2, 3)]
    footprints = probe.footprints(size, corners, _MARKER_PX)
    if not footprints or not all(one.is_local for axis in footprints for one in axis):
        return replace(found, fixed_output=True)
    if not is_whole:  # it either trims the picture or resizes it
        moved = (footprints[1][1].centre - footprints[1][0].centre) / (corners[1][1] - corners[0][1])
        if abs(moved - scale) >= abs(moved - output[1] / size[1]):
            return replace(found, fixed_output=True)
        found = _placed(probe, replace(found, scale=Fraction(scale), trims=(rows, columns)), size)
    return replace(found, fixed_output=scale == 1 and not is_a_picture)


def _stretches(probe: Probe, side: int) -> bool:
    """Whether a network that resizes its input stretches a wide one, as against cropping it or adding bars."""
    square = probe(picture := probe.smooth((side, side)))
    wide, mirrored = resized(probe(probe.smooth((side, 2 * side))), square.shape[2:]), probe(picture.flip(3))
    return bool((wide - square).abs().mean() <= (mirrored - square).abs().mean() / 4)
