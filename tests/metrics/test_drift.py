import numpy as np
import pytest

from steadyframe.metrics.warping import drift
from tests.footage import panning


def test_a_steady_ramp_drifts_in_proportion_to_the_gap_and_motion_does_not():
    source = panning(8).astype(np.float32)
    found = drift(source, [source, source + np.float32(0.02 * np.arange(8))[:, None, None, None]], [1, 5, 25])
    assert list(found) == [1, 5]
    for gap, (still, drifting) in found.items():
        assert still < 0.006
        assert drifting == pytest.approx(0.02 * gap, rel=0.05)
