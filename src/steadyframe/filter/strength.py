"""The filter's strength and reach. It imports no NumPy, so that `--help` can show them at once."""

from steadyframe.errors import require

DEFAULT_SMOOTH = 0.8
DEFAULT_LOOKAHEAD = 20
MOST_LOOKAHEAD = 250


def check_smooth(smooth: float) -> None:
    require(0 <= smooth <= 1, "smooth", smooth, "from 0 to 1")


def strength_of(smooth: float) -> float:
    """The factor on every stiffness.

    >>> [round(strength_of(smooth), 1) for smooth in (0, 0.5, DEFAULT_SMOOTH, 1)]
    [0.0, 0.3, 1.0, 9.6]
    """
    return smooth / (1.03 - smooth) * (1.03 - DEFAULT_SMOOTH) / DEFAULT_SMOOTH
