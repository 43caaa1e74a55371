"""How a clip stores colour, and the matrices between its code values and RGB."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from steadyframe.errors import SteadyframeError
from steadyframe.image.pixels import Pixels

# FFmpeg's numbers for the tags (ITU-T H.273).
BT709, UNSPECIFIED, BT601, YCGCO, BT2020 = 1, 2, 6, 8, 9
LIMITED_RANGE, FULL_RANGE = 1, 2

_WIDE_PRIMARIES = (BT2020, 11, 12)  # and P3
_HDR_TRANSFERS = (16, 18)  # PQ and HLG
_BT709_CHROMATICITIES = (0.64, 0.33, 0.30, 0.60, 0.15, 0.06, 0.3127, 0.3290)
_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
"""From XYZ to the cone responses in which one white is adapted to another."""

_RED_AND_BLUE_LUMA = {
    BT709: (0.2126, 0.0722),
    4: (0.30, 0.11),
    5: (0.299, 0.114),
    BT601: (0.299, 0.114),
    7: (0.212, 0.087),
    BT2020: (0.2627, 0.0593),
}
_UNSUPPORTED = {
    10: "BT.2020 constant luminance",
    11: "SMPTE 2085",
    12: "chroma-derived non-constant luminance",
    13: "chroma-derived constant luminance",
    14: "ICtCp",
    15: "IPT-C2",
    16: "YCgCo-Re",
    17: "YCgCo-Ro",
}


@dataclass(frozen=True)
class Colour:
    """A video's primaries and transfer curve are carried along, never converted."""

    matrix: int = BT709
    full_range: bool = False
    primaries: int = BT709
    transfer: int = BT709
    mastering: tuple[float, ...] = ()
    """HDR10's mastering display: x and y of red, green, blue and white, then its least and most cd/m²."""
    light_levels: tuple[int, ...] = ()
    """HDR10's MaxCLL and MaxFALL."""
    icc_profile: bytes = field(default=b"", repr=False)
    chromaticities: tuple[float, ...] = ()
    """Of linear light whose primaries are not BT.709's, such as ACES: x and y of red, green, blue and white."""

    @classmethod
    def of_profile(cls, profile: bytes | None) -> "Colour":
        """With an image's ICC profile, if that is for RGB and says more than an untagged file would."""
        if profile and profile[16:20] == b"RGB " and b"sRGB" not in profile.replace(b"\0", b""):
            return cls(icc_profile=profile)
        return cls()

    @classmethod
    def of_chromaticities(cls, values: Sequence[float]) -> "Colour":
        if not values or np.allclose(values, _BT709_CHROMATICITIES, atol=1e-3):
            return cls()
        return cls(chromaticities=tuple(values))

    @property
    def is_wide(self) -> bool:
        """Whether it is HDR or of a wide gamut, and so looks wrong without its tags."""
        return self.primaries in _WIDE_PRIMARIES or self.transfer in _HDR_TRANSFERS

    @property
    def range_tag(self) -> int:
        return FULL_RANGE if self.full_range else LIMITED_RANGE

    def rgb_to_codes(self, bits: int) -> NDArray[np.float64]:
        """The 3x4 affine map from RGB in 0..1 to Y, Cb and Cr. FFmpeg's own float path turns white into 0.996."""
        if self.matrix == YCGCO:
            rows, chroma_span = np.array([[1, 2, 1], [-1, 2, -1], [2, 0, -2]]) / 4, 219
        else:
            red, blue = _RED_AND_BLUE_LUMA[self.matrix]
            luma, chroma_span = np.array([red, 1 - red - blue, blue]), 224
            rows = np.array([luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)])
        step = 2 ** (bits - 8)
        spans = np.full(3, 2**bits - 1) if self.full_range else np.array([219, chroma_span, chroma_span]) * step
        offsets = np.array([0 if self.full_range else 16, 128, 128]) * step
        return np.column_stack([rows * spans[:, None], offsets])

    def codes_to_rgb(self, bits: int) -> NDArray[np.float64]:
        return np.linalg.inv(np.vstack([self.rgb_to_codes(bits), [0, 0, 0, 1]]))[:3]


def in_bt709(light: Pixels, colour: Colour) -> Pixels:
    """Linear RGB or RGBA in the primaries and the white of an ordinary display."""
    if not colour.chromaticities or light.shape[2] < 3:
        return light
    own, display = (_to_adapted_cones(values) for values in (colour.chromaticities, _BT709_CHROMATICITIES))
    return np.dstack([light[..., :3] @ (np.linalg.pinv(display) @ own).T.astype(np.float32), light[..., 3:]])


def _to_adapted_cones(chromaticities: Sequence[float]) -> NDArray[np.float64]:
    """The matrix from RGB to cone responses, scaled so that white gives ones."""
    x, y = np.reshape(chromaticities, (4, 2)).T
    cones = _BRADFORD @ np.array([x, y, 1 - x - y])
    primaries, white = cones[:, :3], cones[:, 3:]
    return primaries * (np.linalg.pinv(primaries) @ white).T / white


def matrix_for(tag: int, width: int, height: int) -> int:
    """The tagged matrix or, as players assume for untagged video, BT.709 for HD and BT.601 below it.

    Those serve for YCgCo too, which is read but not written: few players show it.
    """
    if tag in _RED_AND_BLUE_LUMA:
        return tag
    return BT709 if width >= 1280 or height > 576 else BT601


def check_matrix(tag: int, path: Path) -> None:
    if tag in _UNSUPPORTED:
        raise SteadyframeError(
            f"{path} stores its colour as {_UNSUPPORTED[tag]}, which steadyframe cannot read. "
            "Convert it first: ffmpeg -i IN -vf zscale=matrix=2020_ncl -c:v ffv1 -c:a copy OUT.mkv"
        )
