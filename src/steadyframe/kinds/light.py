"""Linear light, as HDR models give it: a picture with no upper limit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self, TypeVar

import numpy as np

from steadyframe.image.pixels import Pixels, as_grey, linear_to_srgb
from steadyframe.kinds.evidence import Evidence
from steadyframe.kinds.kind import Layers, Swatch
from steadyframe.kinds.picture import Picture

if TYPE_CHECKING:
    from torch import Tensor

Values = TypeVar("Values", Pixels, "Tensor")

_WHITE_CD_M2 = 100.0
_PU21_BANDING_GLARE = (0.353487901, 0.3734658629, 8.277049286e-05, 0.9062562627, 0.09150303166, 0.9099517204)
_PU21_GAIN = 596.3148142
_DARK = np.float32(0.05)
"""Light is filtered as asinh(light / _DARK). Otherwise interpolation would ring around the sun."""
_TONES = 8
_SHOWN_MEDIANS = (0.05, 0.5)


@dataclass(frozen=True)
class Light(Picture):
    name: ClassVar[str] = "light"
    rank: ClassVar[int] = 30
    description: ClassVar[str] = "linear light"
    linear: ClassVar[bool] = True

    exposure: float = 1.0
    white: float = 1.0
    """The exposed light that a video shows as white."""

    @classmethod
    def suits(cls, seen: Evidence) -> bool:
        return seen.linear and seen.channels in (3, 4)

    @classmethod
    def fitted(cls, seen: Evidence) -> Self:
        """A clip that a display can show as it is gets no change of tone."""
        cls._require_channels(seen, (1, 3, 4), "grey, RGB or RGBA")
        median, peak = np.quantile(as_grey(seen.scaled()[None]), [0.5, 0.999]).clip(1e-6).tolist()
        exposure = float(np.clip(median, *_SHOWN_MEDIANS)) / median if not _SHOWN_MEDIANS[0] < median < peak <= 1 else 1
        return cls(seen.channels, exposure, max(1.0, exposure * peak))

    def judged(self, output: Pixels) -> Pixels:
        return np.dstack([perceived(output[..., :3]), output[..., 3:].clip(0, 1)])

    def trained(self, output: "Tensor") -> "Tensor":
        values = perceived(output)
        values[:, 3:] = output[:, 3:]
        return values

    def _tones(self, colour: Pixels) -> Pixels:
        return light_as_tones(colour)

    def _colour(self, tones: Pixels) -> Pixels:
        return tones_as_light(tones)

    def stored(self, output: Pixels) -> Layers:
        return self._with_alpha(output[..., :3], output)

    def shown(self, output: Pixels) -> Layers:
        """By the curve of Reinhard et al. (2002), which is a straight line when `white` is 1."""
        light = output[..., :3].clip(0) * np.float32(self.exposure)
        return self._with_alpha(linear_to_srgb(light * (1 + light / self.white**2) / (1 + light)), output)

    def legend(self, judged: Sequence[Pixels]) -> list[Swatch]:
        levels = np.geomspace(1 / 256, 1, 5, dtype=np.float32) * np.float32(self.white / self.exposure)
        greys = self.shown(levels[None, :, None].repeat(self.channels, 2)).pixels[0, :, 0]
        return [Swatch((float(grey),) * 3, f"{level:.2g}") for grey, level in zip(greys, levels, strict=True)]


def light_as_tones(light: Pixels) -> Pixels:
    """About 0..1, where 1 is 75 times white."""
    return np.arcsinh(light / _DARK) / _TONES


def tones_as_light(tones: Pixels) -> Pixels:
    return np.sinh(tones * _TONES) * _DARK


def perceived(light: Values) -> Values:
    """On a scale of equal visible steps, where 1 is about 1."""
    encoded: Values = pu21(light * _WHITE_CD_M2)
    encoded /= 256
    return encoded


def pu21(luminance_cd_m2: Values) -> Values:
    """The perceptually uniform encoding of Mantiuk and Azimi (2021): 0 at 0.005 cd/m2, and about 256 at 100."""
    p1, p2, p3, p4, p5, p6 = _PU21_BANDING_GLARE
    power = luminance_cd_m2.clip(0.005, 10_000) ** p4
    return _PU21_GAIN * (((p1 + p2 * power) / (1 + p3 * power)) ** p5 - p6)
