"""Totals over one frame, which add up over many."""

import numpy as np
from numpy.typing import NDArray

from steadyframe.image.pixels import Pixels

Sums = NDArray[np.float64]


def total(values: Pixels) -> float:
    return float(values.sum(dtype=np.float64))


def moments(before: Pixels, after: Pixels) -> Sums:
    products = (before, after, before * before, after * after, before * after)
    return np.array([before.size, *map(total, products)])


def correlation(moments: Sums) -> float:
    """1 for two flat pictures, and 0 if only one is flat."""
    before, after, before_squared, after_squared, product = moments[1:] / moments[0]
    old, new = max(before_squared - before**2, 0), max(after_squared - after**2, 0)
    flat = 1e-7
    return float(np.clip((product - before * after + flat) / np.sqrt((old + flat) * (new + flat)), -1, 1))
