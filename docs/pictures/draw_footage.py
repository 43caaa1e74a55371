"""Draw the before and after of footage that flickers by itself: python docs/pictures/draw_footage.py

The clips are hand-held moves over two of the package's photographs, under a made light, with a sensor's noise.
"""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

import steadyframe as sf

PHOTOS = Path(sf.__file__).parent / "experiments/photos"
COUNT, HEIGHT, WIDTH = 48, 200, 300
TIME = np.arange(COUNT)[:, None, None, None]
Y, X = np.mgrid[:HEIGHT, :WIDTH][..., None]
SHOWN, COLUMN = 21, 70


def hand_held(picture: np.ndarray) -> np.ndarray:
    def view(time: int) -> np.ndarray:
        matrix = cv2.getRotationMatrix2D((0, 0), 0.4 * np.sin(time / 9), 1)
        matrix[:, 2] = -12 - 0.4 * time, -14 - 3 * np.sin(time / 11)
        return cv2.warpAffine(picture, matrix, (WIDTH, HEIGHT), flags=cv2.INTER_CUBIC)

    return np.stack([view(time) for time in range(COUNT)])


def photo(name: str) -> np.ndarray:
    return np.asarray(Image.open(PHOTOS / f"{name}.jpg").resize((345, 230)), np.float32) / 255


def under_bands() -> np.ndarray:
    return 0.75 * hand_held(photo("coffee")) * (1 + 0.25 * np.tanh(2 * np.sin(2 * np.pi * (Y / 42 + TIME / 7.3))))


def under_lamps() -> np.ndarray:
    """Two lamps, out of phase. The shadow of a post hides one of them."""
    y, x = np.mgrid[:230, :345]
    lit = hand_held(np.float32(np.abs(x + 0.4 * y - 170) / 3 - 17).clip(0, 1))[..., None]
    one, other = (np.sin(2 * np.pi * (TIME / 3.4 + phase)) for phase in (0, 0.35))
    return 0.8 * hand_held(photo("cat")) * (0.8 + lit * (0.2 + 0.25 * one) + 0.15 * other * X / WIDTH)


def panel(clip: np.ndarray, label: str) -> np.ndarray:
    """One frame, and beside it one column of every frame."""
    through_time = clip[:, :, COLUMN].swapaxes(0, 1).repeat(2, 1)
    image = Image.fromarray(np.hstack([clip[SHOWN], np.full((HEIGHT, 3, 3), 255, np.uint8), through_time]))
    for x, text in [(8, label), (WIDTH + 11, "over time")]:
        ImageDraw.Draw(image).text((x, 6), text, "white", ImageFont.load_default(15), stroke_width=2, stroke_fill=0)
    return np.pad(image, [(4, 4), (6, 6), (0, 0)], constant_values=255)


if __name__ == "__main__":
    rows, random = [], np.random.default_rng(0)
    for name, clip in [("LED bands", under_bands()), ("Mains lamps", under_lamps())]:
        before = np.uint8((255 * clip + random.normal(0, 2, clip.shape)).clip(0, 255))
        rows.append(np.hstack([panel(before, name), panel(sf.deflicker(None, before), "After deflicker")]))
    Image.fromarray(np.vstack(rows)).save(Path(__file__).with_name("footage.webp"), quality=85)
