"""A picture: grey, RGB, or RGB with alpha."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from steadyframe.image.pixels import Pixels, as_grey, as_rgb, blurred
from steadyframe.kinds.comparison import (
    DEFAULT_KEEP,
    TINY,
    Bound,
    Comparison,
    Sums,
    correlation,
    figure,
    moments,
    ratio,
    total,
)
from steadyframe.kinds.evidence import Evidence, leaves_range
from steadyframe.kinds.kind import Change, Kind, Layers
from steadyframe.kinds.planes import Nature, Planes, opacity_as_votes, opacity_of

if TYPE_CHECKING:
    from torch import Tensor

CHANGED_VISIBLY_DB = 22.0

_BLURS = (1, 2, 4, 8)
_BANDS = len(_BLURS) + 1
_BORDER_PX = 8
_LEAST_VISIBLE = (0.5 / 255) ** 2
_COLOUR_WHEEL = np.exp(2j * np.pi * np.arange(3) / 3).astype(np.complex64)


@dataclass(frozen=True, kw_only=True)
class PictureComparison(Comparison):
    """The figures of colour are None where the baseline's output has none."""

    detail_name = "detail"

    colour_flicker_reduction: float | None = figure("flicker reduction in colour", "{:.2f}x")
    colour: float | None = figure("colour kept", "{:.0%}")
    hue_shift_deg: float | None = figure("hue shift, degrees", "{:.1f}")
    border_detail: float = figure("border detail", "{:.0%}")
    psnr_db: float = figure("PSNR to baseline, dB", "{:.1f}")

    def bounds(self, keep: float = DEFAULT_KEEP) -> list[Bound]:
        """Invented texture has to move to settle, so pictures are held loosely to the original's pixels."""
        bounds = [
            Bound(
                f"its pictures correlate only {max(self.agreement, 0):.0%} with the original's", self.agreement - 0.6
            ),
            Bound(f"its pictures lie {self.psnr_db:.0f} dB from the original's", (self.psnr_db - 13) / 20, True),
            Bound(f"it keeps only {self.detail:.0%} of the detail", self.detail - keep, True),
        ]
        if self.colour is not None and self.hue_shift_deg is not None:
            bounds += [
                Bound(f"it keeps only {self.colour:.0%} of the colour", self.colour - keep, True),
                Bound(
                    f"its hues have turned by {self.hue_shift_deg:.0f} degrees", (20 - self.hue_shift_deg) / 100, True
                ),
            ]
        return bounds

    @property
    def kept(self) -> str:
        return f"{self.detail:.0%} of the detail" + (
            "" if self.colour is None else f" and {self.colour:.0%} of the colour"
        )

    @property
    def net_reduction_in_colour(self) -> float:
        """A colorizer passes the source's brightness through, and that caps its net reduction."""
        return (self.colour_flicker_reduction or 0) * min(self.colour or 0, 1) ** 2

    @property
    def remarks(self) -> list[str]:
        remarks = {
            "Its pictures have changed visibly, so check that the style still suits you.": (
                self.psnr_db < CHANGED_VISIBLY_DB
            ),
            "The border has more fine detail than it had: look there for stripes.": self.border_detail > 1.25,
        }
        return [remark for remark, applies in remarks.items() if applies]


@dataclass(frozen=True)
class Picture(Kind):
    name: ClassVar[str] = "picture"
    rank: ClassVar[int] = 90
    description: ClassVar[str] = "a picture"
    has_look: ClassVar[bool] = True

    channels: int = 3

    @classmethod
    def suits(cls, seen: Evidence) -> bool:
        return seen.channels in (1, 3, 4)

    @classmethod
    def fitted(cls, seen: Evidence) -> Self:
        cls._require_channels(seen, (1, 3, 4), "grey, RGB or RGBA")
        seen.check_range()
        return cls(seen.channels)

    def misfit(self, output: Pixels) -> str | None:
        return None if self.linear else leaves_range(output)

    def judged(self, output: Pixels) -> Pixels:
        return output.clip(0, 1)

    def parts_of(self, change: Pixels) -> Sums:
        """The part that is colour, and then each band's."""
        return np.array([_energy(part) for part in (chroma(change), *_octaves(change))])

    def colour_flicker(self, change: Change) -> float:
        return float(change.parts[0])

    def flicker_in_words(self, flicker: float) -> str:
        return f"It changes by {255 * flicker**0.5:.1f} of 255 levels a frame, beyond the source's motion."

    def likeness(self, before: Pixels, after: Pixels) -> Sums:
        edge = min(_BORDER_PX, min(before.shape[:2]) // 4)
        inner = (slice(edge, before.shape[0] - edge), slice(edge, before.shape[1] - edge))
        energies, broad = [], []
        for picture in (before, after):
            bands = _octaves(picture - picture.mean())
            inside = [_energy(band[inner]) for band in bands]
            energies += [*inside, _energy(bands[0]) - inside[0], _energy(chroma(picture))]
            broad.append(bands[-1])
        return np.array([*energies, *_turn_of_hue(*broad), _energy(after - before), *moments(before, after)])

    def compare(self, likeness: Sums, before: Change, after: Change) -> PictureComparison:
        """Each band of detail counts by its share of the baseline's flicker, and none counts for more than whole."""
        energies, (turn, turn_weight, error), pooled = np.split(likeness, [2 * _BANDS + 4, 2 * _BANDS + 7])
        old, new = energies.reshape(2, -1).clip(0) + TINY
        *bands, border, colour = new / old
        detail = math.sqrt(np.average(np.minimum(bands, 1), weights=before.parts[1:] + TINY))
        reduction, coloured = ratio(before.mean, after.mean), old[-1] / pooled[0] > _LEAST_VISIBLE
        return PictureComparison(
            net_reduction=reduction * detail**2,
            flicker_reduction=reduction,
            detail=detail,
            agreement=correlation(pooled),
            colour_flicker_reduction=ratio(before.parts[0], after.parts[0]) if coloured else None,
            colour=math.sqrt(colour) if coloured else None,
            hue_shift_deg=math.degrees(turn / (turn_weight + TINY)) if coloured else None,
            border_detail=math.sqrt(border),
            psnr_db=psnr_db(error / pooled[0]),
        )

    def trained(self, output: "Tensor") -> "Tensor":
        return output.clamp(0, 1)

    def to_planes(self, output: Pixels) -> list[Planes]:
        alpha = [opacity_as_votes(output[..., 3:])] if self.has_alpha() else []
        return [Planes(self._tones(output[..., :3]), Nature.TEXTURE), *alpha]

    def from_planes(self, parts: Sequence[Planes]) -> Pixels:
        colour = self._colour(parts[0].values)
        return np.dstack([colour, opacity_of(parts[1])]) if self.has_alpha() else colour

    def _tones(self, colour: Pixels) -> Pixels:
        return colour.clip(0, 1)

    def _colour(self, tones: Pixels) -> Pixels:
        return tones

    def has_alpha(self) -> bool:
        return self.channels == 4

    def true_output(self, file: Layers, bits: int) -> Pixels:
        pixels = as_grey(file.pixels) if self.channels == 1 else as_rgb(file.pixels)
        alpha = np.ones(pixels.shape[:2], np.float32) if file.alpha is None else file.alpha
        return np.dstack([pixels, alpha]) if self.has_alpha() else pixels

    def shown(self, output: Pixels) -> Layers:
        return self._with_alpha(output[..., :3].clip(0, 1), output)

    def _with_alpha(self, pixels: Pixels, output: Pixels) -> Layers:
        return Layers(pixels, output[..., 3].clip(0, 1) if self.has_alpha() else None)


def chroma(picture: Pixels) -> Pixels:
    colours = picture[..., :3]
    return colours - colours @ np.full((colours.shape[2], 1), 1 / colours.shape[2], np.float32)


def psnr_db(mean_square_error: float) -> float:
    """For a peak of 1. Identical pictures score 120."""
    return -10 * math.log10(max(mean_square_error, TINY))


def _octaves(picture: Pixels) -> list[Pixels]:
    """Bands of spatial frequency, finest first, and then all that is coarser."""
    softer = [picture, *(blurred(picture, sigma) for sigma in _BLURS)]
    return [*(finer - coarser for finer, coarser in itertools.pairwise(softer)), softer[-1]]


def _energy(values: Pixels) -> float:
    return total(np.square(values))


def _turn_of_hue(before: Pixels, after: Pixels) -> tuple[float, float]:
    """The sum of the angles, each weighted by the colour that there was, and the sum of the weights."""
    if before.shape[2] < 3:
        return 0, 0
    old, new = (picture[..., :3] @ _COLOUR_WHEEL for picture in (before, after))
    weights = np.square(np.abs(old))
    return total(np.abs(np.angle(new * old.conj())) * weights), total(weights)
