"""Every call that takes frames in memory reads them, and refuses them, alike."""

import numpy as np
import pytest

import steadyframe as sf
from tests.footage import panning
from tests.networks import Gain

FRAMES = panning(3).astype(np.float32)
CALLS = {
    "measure": lambda frames: sf.measure(Gain(), frames),
    "as a source": lambda frames: sf.deflicker(frames, 0.5 * (frames if frames.ndim == 3 else FRAMES)),
    "alone": lambda frames: sf.deflicker(None, frames),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("frames", "words"),
    [
        (FRAMES[0], "one frame"),
        (FRAMES.transpose(0, 3, 1, 2), "wrong side"),
        (255 * FRAMES, "not 0 to 1"),
    ],
    ids=["one frame", "a channels-first array", "floats to 255"],
)
def test_frames_that_would_be_misread_are_refused(call, frames, words):
    with pytest.raises(sf.SteadyframeError, match=words):
        CALLS[call](frames)


@pytest.mark.parametrize("call", ["measure", "as a source"])
def test_a_source_from_minus_1_to_1_is_refused(call):
    with pytest.raises(sf.SteadyframeError, match="not 0 to 1"):
        CALLS[call](2 * FRAMES - 1)
