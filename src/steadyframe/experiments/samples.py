"""The colour photographs inside scikit-image's wheel. Its other samples would be downloaded."""

from importlib import resources
from pathlib import Path

from steadyframe.image.pixels import Pixels, as_rgb, resized

_FOLDER = Path(str(resources.files("skimage") / "data"))
_NAMES = ("astronaut.png", "chelsea.png", "ihc.png", "motorcycle_left.png", "motorcycle_right.png", "rocket.jpg")
PHOTOS = tuple(_FOLDER / name for name in _NAMES)
FILMED = _FOLDER / "coffee.png"


def at_short_side(pixels: Pixels, side_px: int) -> Pixels:
    """RGB, with sides that are multiples of 8."""
    height, width = (8 * round(side * side_px / min(pixels.shape[:2]) / 8) for side in pixels.shape[:2])
    return resized(as_rgb(pixels), (width, height))
