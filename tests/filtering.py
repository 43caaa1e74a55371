"""Small clips with known flicker, and the filter over them."""

import numpy as np

import steadyframe as sf


def filtered(source, processed, kind="picture", **options):
    engine, done = sf.Deflicker(kind, **options), []
    for index, frame in enumerate(processed):
        done += engine.push(None if source is None else source[index], frame)
    return np.stack(done + engine.flush())


def noise(shape, sigma, seed=0):
    return np.random.default_rng(seed).normal(0, sigma, shape)


def pumping(clip, sigma=0.05, seed=0):
    return clip * (1 + noise((len(clip), 1, 1, 1), sigma, seed))


def toned(clip):
    """A steady model whose curve is steep in the shadows."""
    return 0.85 * np.log1p(12 * clip) / np.log(13)


def gain_db(truth, before, after):
    return 10 * np.log10(np.mean((before - truth) ** 2) / np.mean((after - truth) ** 2))


def in_levels(difference):
    return 255 * np.abs(difference)
