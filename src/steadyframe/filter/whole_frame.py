"""Split the change of a whole frame into what the source caused, which must stay, and pumping, which must go."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from steadyframe.filter.links import Changes

Matrix = NDArray[np.float64]

_PUMPING_SIGMA_FRAMES = 4.0
_LEAST_TRUST = 0.4
_WELL_EXPLAINED = 0.4
_LEAST_CONTRAST_SEEN = 0.5
_FLAT = 1e-5


def fit_response(changes: Sequence[Changes]) -> Matrix:
    """The (3, C) matrix that best predicts the result's change from the source's: the identity for an identity model.

    It is fitted over many frames, so that pumping, which the source does not explain, averages out. A fit that
    explains little is faded out, since all it would pass on is the source's noise.
    """
    gram, cross, energy = np.zeros((3, 3)), np.zeros((3, changes[0].after.shape[1])), 1e-12
    for trust, source_change, before, after in changes:
        weights, change = trust.astype(np.float64) / len(trust), after - before
        gram += (weights * source_change).T @ source_change
        cross += (weights * source_change).T @ change
        energy += float(np.sum(weights * change**2))
    response = np.linalg.solve(gram + (1e-4 * np.trace(gram) + 1e-7) * np.eye(3), cross)
    return response * min(1, np.sum(response * cross) / energy / _WELL_EXPLAINED) ** 2


def undo_pumping(changes: Sequence[Changes], response: Matrix, amount: float) -> tuple[Matrix, Matrix]:
    """Gains and offsets, (frames, C), that bring each frame to the mean tone of its neighbours in time."""
    gains, offsets = [np.ones(response.shape[1])], [np.zeros(response.shape[1])]
    for change in changes:
        gain, offset = _unexplained_tone(change, response)
        gains.append(gain * gains[-1])
        offsets.append(gain * offsets[-1] + offset)
    time = np.arange(len(gains))
    weights = np.exp(-0.5 * ((time[:, None] - time) / (amount * _PUMPING_SIGMA_FRAMES)) ** 2)
    weights /= weights.sum(1, keepdims=True)
    correction = weights @ gains / gains
    return correction, weights @ offsets - correction * offsets


def _unexplained_tone(changes: Changes, response: Matrix) -> tuple[Matrix, Matrix]:
    """The gain and offset from what the frame before predicts to this frame. Matching moments, unlike a
    regression, is not biased by local flicker."""
    trust, source_change, before, after = changes
    if trust.mean() < _LEAST_TRUST:
        return np.ones(after.shape[1]), np.zeros(after.shape[1])
    weights = trust[:, 0].astype(np.float64) / trust.sum(dtype=np.float64)
    expected = before + source_change @ response
    old_mean, new_mean = weights @ expected, weights @ after
    old_variance, new_variance = weights @ (expected - old_mean) ** 2, weights @ (after - new_mean) ** 2
    # A gain found on a flat background says nothing about the moving object that holds most of the contrast.
    doubt = np.maximum(_LEAST_CONTRAST_SEEN * after.var(0) - np.minimum(old_variance, new_variance), 0) + _FLAT
    gain = np.sqrt((new_variance + doubt) / (old_variance + doubt))
    return gain, new_mean - gain * old_mean
