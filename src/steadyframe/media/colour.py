"""Between a video's code values and RGB."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

# FFmpeg's numbers for the tags (ITU-T H.273).
BT709, UNSPECIFIED, BT601, BT2020 = 1, 2, 6, 9
LIMITED_RANGE, FULL_RANGE = 1, 2

_RED_AND_BLUE_LUMA = {
    BT709: (0.2126, 0.0722),
    4: (0.30, 0.11),
    5: (0.299, 0.114),
    BT601: (0.299, 0.114),
    7: (0.212, 0.087),
    BT2020: (0.2627, 0.0593),
}


@dataclass(frozen=True)
class Colour:
    """How a video stores colour. The primaries and the transfer curve are carried along, never converted."""

    matrix: int = BT709
    full_range: bool = False
    primaries: int = BT709
    transfer: int = BT709
    mastering: tuple[float, ...] = ()
    """HDR10's mastering display: x and y of red, green, blue and white, then its least and most cd/m²."""
    light_levels: tuple[int, ...] = ()
    """HDR10's MaxCLL and MaxFALL."""
    icc_profile: bytes = field(default=b"", repr=False)

    @property
    def range_tag(self) -> int:
        return FULL_RANGE if self.full_range else LIMITED_RANGE

    def rgb_to_codes(self, bits: int) -> NDArray[np.float64]:
        """The 3x4 affine map from RGB in 0..1 to Y, Cb and Cr. FFmpeg's own float path turns white into 0.996."""
        red, blue = _RED_AND_BLUE_LUMA[self.matrix]
        luma = np.array([red, 1 - red - blue, blue])
        rows = np.array([luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)])
        step = 2 ** (bits - 8)
        spans = np.full(3, 2**bits - 1) if self.full_range else np.array([219, 224, 224]) * step
        offsets = np.array([0 if self.full_range else 16, 128, 128]) * step
        return np.column_stack([rows * spans[:, None], offsets])

    def codes_to_rgb(self, bits: int) -> NDArray[np.float64]:
        return np.linalg.inv(np.vstack([self.rgb_to_codes(bits), [0, 0, 0, 1]]))[:3]


def matrix_for(tag: int, width: int, height: int) -> int:
    """The tagged matrix or, as players assume for untagged video, BT.709 for HD and BT.601 below it."""
    if tag in _RED_AND_BLUE_LUMA:
        return tag
    return BT709 if width >= 1280 or height > 576 else BT601
