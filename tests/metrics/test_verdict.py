import pytest

from steadyframe.metrics.fidelity import Comparison
from steadyframe.metrics.verdict import on_comparison


@pytest.mark.parametrize(
    ("flicker", "detail", "colour_flicker", "colour", "opening"),
    [
        (4, 1, 4, 1, "Steadier: 4.0 times"),
        (4, 0.5, 4, 0.5, "No real gain"),
        (1.1, 1, 3, 1, "Steadier in colour: 3.0 times"),
        (1.1, 1, 4, 0.5, "About as steady"),
        (1.1, 1, None, None, "About as steady"),
        (0.5, 1, 3, 1, "Worse: 2.0 times"),
    ],
)
def test_fading_earns_no_praise_in_brightness_or_in_colour(flicker, detail, colour_flicker, colour, opening):
    comparison = Comparison(
        net_reduction=flicker * detail**2,
        flicker_reduction=flicker,
        colour_flicker_reduction=colour_flicker,
        detail=detail,
        colour=colour,
        hue_shift_deg=None,
        border_detail=1,
        psnr_db=30,
    )
    assert on_comparison(comparison).startswith(opening)
