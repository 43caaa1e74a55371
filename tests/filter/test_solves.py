"""Each solve against the direct solution of the least-squares problem that it claims to minimize."""

import cv2
import numpy as np
import pytest

from steadyframe.filter.coupling import Coupling, ToneEstimate, solve
from steadyframe.filter.fine import Averaging, FineFrame, average
from steadyframe.filter.motion import Route, Step

COUNT, SIDE = 9, 40


def direct(wanted, weights, shifts, stiffness):
    """For one path: the x that minimizes sum w (x - wanted)^2 + k (x(t) - x(t-1) + shift)^2."""
    steps = np.diff(np.eye(len(wanted)), axis=0)
    rows = np.vstack([np.diag(np.sqrt(weights)), np.sqrt(stiffness)[:, None] * steps])
    return np.linalg.lstsq(rows, np.concatenate([np.sqrt(weights) * wanted, -np.sqrt(stiffness) * shifts]))[0]


def fields(channels, low, high, seed=0):
    return np.random.default_rng(seed).uniform(low, high, (COUNT, SIDE, SIDE, channels)).astype(np.float32)


def on_path(clip, speed):
    return np.array([frame[7, 5 + speed * time, 0] for time, frame in enumerate(clip)], np.float64)


def flows(speed):
    return tuple(np.full((SIDE, SIDE, 2), (sign * speed, 0), np.float32) for sign in (-1, 1))


@pytest.mark.parametrize("speed", [0, 2])
@pytest.mark.parametrize("key", [None, 6])
def test_the_broad_solve_in_one_piece_and_in_two(speed, key):
    values, shifts, weights, stiffness = (
        fields(6, -1, 1),
        fields(6, -1, 1, 1),
        fields(1, 0.5, 2),
        fields(1, 0.1, 300, 1),
    )
    if key:
        weights *= 1e-9
        weights[key] = 1e6
    wanted = list(map(ToneEstimate, values, weights))
    couplings = [None, *(Coupling(*pair, flows(speed)) for pair in zip(shifts[1:], stiffness[1:], strict=True))]
    paths = (on_path(clip, speed) for clip in (values, weights, shifts, stiffness))
    expected = direct(next(paths), next(paths), next(paths)[1:], next(paths)[1:])

    whole, pasts = solve(wanted, couplings, None)
    rest, _ = solve(wanted[4:], couplings[4:], pasts[3])
    np.testing.assert_allclose(on_path(whole, speed), expected, atol=1e-4)
    np.testing.assert_allclose(on_path(whole[:4] + rest, speed), expected, atol=1e-4)


@pytest.mark.parametrize("speed", [0, 2])
@pytest.mark.parametrize("channels", [1, 3, 7])
def test_the_fine_solve_in_one_piece_and_in_two(speed, channels):
    frames, trust = fields(channels, 0, 1), np.ones((SIDE, SIDE, 1), np.float32)
    step = Step(*(Route(flow, trust) for flow in flows(speed)), None)
    source = np.zeros((SIDE, SIDE, 3), np.uint8)
    inputs = [FineFrame(frame.copy, source, step if time else None) for time, frame in enumerate(frames)]
    how = Averaging(7 * trust, 0.1, cv2.INTER_CUBIC)
    expected = direct(on_path(frames, speed), np.ones(COUNT), np.zeros(COUNT - 1), np.full(COUNT - 1, 7))

    first = list(average(inputs, 4, how, None))
    rest = list(average(inputs[4:], COUNT - 4, how, (first[-1], source)))
    np.testing.assert_allclose(on_path(average(inputs, COUNT, how, None), speed), expected, atol=1e-4)
    np.testing.assert_allclose(on_path(first + rest, speed), expected, atol=1e-4)
