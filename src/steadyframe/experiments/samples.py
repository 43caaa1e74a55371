"""The photographs that come with steadyframe. photos/CREDITS.txt gives their authors and terms."""

from pathlib import Path

from steadyframe.image.pixels import Pixels, as_rgb, resized

_FOLDER = Path(__file__).with_name("photos")
PHOTOS = tuple(_FOLDER / f"{name}.jpg" for name in ("astronaut", "cat", "rocket", "tissue"))
FILMED = _FOLDER / "coffee.jpg"


def at_short_side(pixels: Pixels, side_px: int) -> Pixels:
    """RGB, with sides that are multiples of 8."""
    height, width = (8 * round(side * side_px / min(pixels.shape[:2]) / 8) for side in pixels.shape[:2])
    return resized(as_rgb(pixels), (width, height))
