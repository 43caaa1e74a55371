import pytest

from steadyframe.kinds.picture import PictureComparison
from steadyframe.metrics.verdict import on_comparison


def verdict(flicker=4, detail=1, colour_flicker=4, colour=1, psnr_db=30):
    comparison = PictureComparison(
        net_reduction=flicker * detail**2,
        flicker_reduction=flicker,
        colour_flicker_reduction=colour_flicker,
        detail=detail,
        agreement=0.95,
        colour=colour,
        hue_shift_deg=None if colour is None else 3,
        border_detail=1,
        psnr_db=psnr_db,
    )
    return on_comparison(comparison)


@pytest.mark.parametrize(
    ("flicker", "detail", "colour_flicker", "colour", "opening"),
    [
        (4, 1, 4, 1, "Steadier: 4.0 times"),
        (4, 0.5, 4, 0.5, "No real gain"),
        (1.1, 1, 3, 1, "Steadier in colour: 3.0 times"),
        (1.1, 1, 2.5, 0.7, "About as steady"),
        (900, 0.1, 900, 0.1, "Worse at its job"),
        (1.1, 1, None, None, "About as steady"),
        (0.5, 1, 3, 1, "Worse: 2.0 times"),
    ],
)
def test_fading_earns_no_praise_in_brightness_or_in_colour(flicker, detail, colour_flicker, colour, opening):
    assert verdict(flicker, detail, colour_flicker, colour).startswith(opening)


def test_a_redrawn_picture_is_mentioned_however_good_its_figures():
    assert "changed visibly" in verdict(psnr_db=17)
    assert "changed visibly" not in verdict(psnr_db=30)
