"""Put a model's output on the scale on which differences are judged."""

from enum import Enum

from torch import Tensor

_WHITE_CD_M2 = 100.0
_PU21_BANDING_GLARE = (0.353487901, 0.3734658629, 8.277049286e-05, 0.9062562627, 0.09150303166, 0.9099517204)
_PU21_GAIN = 596.3148142


class Signal(Enum):
    PICTURE = "picture"
    """Shown as it is, so whatever lies outside 0..1 is clipped."""
    LIGHT = "linear light"
    VALUES = "values"
    """Depth, logits, chroma and the like."""

    def perceived(self, output: Tensor) -> Tensor:
        if self is Signal.PICTURE:
            return output.clamp(0, 1)
        return pu21(output * _WHITE_CD_M2) / 256 if self is Signal.LIGHT else output


def signal_of(output: Tensor, *, linear: bool) -> Signal:
    """Judged from outputs for real images."""
    if linear:
        return Signal.LIGHT
    return Signal.PICTURE if output.shape[1] in (1, 3) and not is_out_of_range(output) else Signal.VALUES


def is_out_of_range(output: Tensor) -> bool:
    return bool(((output < -0.25) | (output > 1.25)).float().mean() > 0.2)


def pu21(luminance_cd_m2: Tensor) -> Tensor:
    """The perceptually uniform encoding of Mantiuk and Azimi (2021): 0 at 0.005 cd/m2, and about 256 at 100."""
    p1, p2, p3, p4, p5, p6 = _PU21_BANDING_GLARE
    power = luminance_cd_m2.clamp(0.005, 10_000) ** p4
    return _PU21_GAIN * (((p1 + p2 * power) / (1 + p3 * power)) ** p5 - p6)
