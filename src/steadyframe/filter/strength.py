"""The filter's strength. It imports no torch, so that `--help` can show it at once."""

from steadyframe.errors import require

DEFAULT_SMOOTH = 0.8


def check_smooth(smooth: float) -> None:
    require(0 <= smooth <= 1, "smooth", smooth, "from 0 to 1")
