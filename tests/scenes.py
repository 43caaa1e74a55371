"""Clean clips that look like flicker, and real changes of light. The filter must leave them all alone."""

import numpy as np
from scipy import ndimage

from tests.footage import panning, photo

COUNT, HEIGHT, WIDTH = 30, 64, 96
TIME = np.arange(COUNT)[:, None, None, None]
Y, X = np.mgrid[:HEIGHT, :WIDTH][:, None, ..., None]


def wave(cycles):
    return np.sin(2 * np.pi * cycles)


def room():
    return 0.05 + 0.7 * panning(COUNT, step=(0.1, 0.5))


def over(behind, colour, cover):
    return behind + np.clip(cover, 0, 1) * (colour - behind)


def stripes(period=12, speed=1.5, depth=0.15):
    return np.broadcast_to(0.5 + depth * wave((X - speed * TIME) / period), (COUNT, HEIGHT, WIDTH, 3))


def striped_wall():
    return panning(COUNT, step=(1.5, 0)) * (0.7 + 0.15 * wave((Y + 1.5 * TIME) / 11))


def striped_screen():
    """Plain rows scroll over most of the frame, beside a picture that keeps still."""
    return np.where(X < 20, 0.05 + 0.7 * photo("coffee", HEIGHT, WIDTH), 0.7 + 0.1 * wave((Y + 2 * TIME) / 14))


def blinds(speed=1.3):
    """The camera tilts, and the slats pass before a view that is far away."""
    return over(room(), 0.75, 0.5 + 2 * wave((Y + speed * TIME) / 10))


def scrolling_page(speed=3):
    letters = np.random.default_rng(0).random((HEIGHT + speed * COUNT, WIDTH)) > 0.5
    page = ndimage.gaussian_filter(0.95 - 0.85 * letters * (np.arange(len(letters)) % 9 < 5)[:, None], 0.5)
    return np.stack([page[speed * time :][:HEIGHT, :, None].repeat(3, 2) for time in range(COUNT)])


def fan(radius=28, period=3.3, opacity=1.0, blades=4):
    turn = blades * np.arctan2(Y - 32, X - 48) / (2 * np.pi) + TIME / period
    cover = np.clip(0.5 + 2 * opacity * wave(turn), 0, 1) * (np.hypot(Y - 32, X - 48) < radius)
    return over(0.05 + 0.7 * photo("coffee", HEIGHT, WIDTH), 0.2, opacity * cover)


def police_lights(period=8, sharpness=10, reach=40):
    red, blue = (np.exp(-(np.hypot(Y - 20, X - x) ** 2) / reach**2) for x in (30, 66))
    on = np.clip(0.5 + sharpness * wave(TIME / period + 0.03), 0, 1)
    return 0.7 * room() + 0.35 * (on * red * [1, 0.1, 0.1] + (1 - on) * blue * [0.1, 0.25, 1])


CLEAN = {
    "stripes": stripes,
    "fast stripes": lambda: stripes(9, 4, 0.3),
    "striped wall": striped_wall,
    "striped screen": striped_screen,
    "blinds": blinds,
    "fast blinds": lambda: blinds(4),
    "scrolling page": scrolling_page,
    "page that races": lambda: scrolling_page(13),
    "fan": fan,
    "blurred fan": lambda: fan(40, 2.6, 0.3, 3),
    "slow fan": lambda: fan(60, 14, 1, 5),
    "police lights": police_lights,
    "quick police lights": lambda: police_lights(2, reach=80),
    "turning beacons": lambda: police_lights(13, 0.5),
    "fast motion": lambda: panning(COUNT, step=(3, 9)),
    "flash": lambda: room() * (1 + 0.3 * (TIME == 12)),
    "lightning": lambda: room() + np.interp(TIME, range(9, 17), [0, 0.25, 0.05, 0.2, 0.15, 0, 0.1, 0]) * X / WIDTH,
    "switch": lambda: room() * (1 - 0.3 * (TIME // 7 % 2) * X / WIDTH),
    "exposure that steps": lambda: room() * np.exp(0.05 * np.digitize(TIME, [3, 4, 6, 9, 10, 14, 17, 18]) - 0.3),
    "sunset": lambda: room() * np.exp(-TIME * [0.005, 0.012, 0.02]),
    "cloud": lambda: room() * (1 - 0.3 * np.exp(-(((TIME - 14 + X / 20) / 5) ** 2))),
}


def under_lamps(phases, period=2.4, depth=0.25, softness=0.02, count=COUNT):
    """A pan over a scene that each lamp lights but for its shadows. Gives the steady clip, and the flickering one."""
    blots = np.random.default_rng(len(phases)).normal(size=(HEIGHT, WIDTH + count, len(phases)))
    blots = ndimage.gaussian_filter(blots, (9, 9, 0))
    lit = np.clip(0.5 + blots / blots.std() / softness, 0, 1) * depth / len(phases) ** 0.5
    light = [lit[:, time : time + WIDTH] @ wave(time / period + np.array(phases)) for time in range(count)]
    truth = 0.05 + 0.6 * panning(count, step=(0, 1))
    return truth, truth * (1 + np.array(light)[..., None])
