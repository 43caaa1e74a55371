"""The weights of the default loss."""

from dataclasses import dataclass

from steadyframe.losses.next_frame import NextFrame


@dataclass(frozen=True, kw_only=True)
class Look:
    """The weight of each term of `look.py`, beside a pixel error of 1."""

    detail: tuple[float, ...] = (6.0, 6.0, 6.0)
    """For each octave, finest first."""
    compensation: float = 6.0
    border: float = 8.0
    colour: float = 10.0
    palette: float = 0.0
    hue: float = 40.0
    shade: float = 0.0
    style: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Recipe:
    look: Look | None = Look()
    """None for a map, which has no texture to settle and is held to the original's values."""
    next_frame: NextFrame | None = NextFrame()  # noqa: RUF009 (frozen)
    shift_px: float = 2.0
    noise_sigma: float = 0.02
    first_alpha: float = 0.93
    tolerated_damage: float = 0.25
    """In the trials that find the learning rate. A pattern has to move to settle, and a map does not."""

    @property
    def keeps_style(self) -> bool:
        return bool(self.look and self.look.style)


MAP = Recipe(look=None, next_frame=None, shift_px=6, first_alpha=0.5, tolerated_damage=0.08)
PLAIN = Recipe()
FAITHFUL = Recipe(look=Look(style=0.25))
BALANCED = Recipe(
    look=Look(detail=(26, 5.5, 5.5), compensation=4.5, colour=0, palette=80, hue=150, shade=20, style=0.17),
    next_frame=NextFrame(bend_px=2),
    first_alpha=0.988,
)
"""Its look terms are firmer, so alpha settles higher, and the style term counts for less than in `FAITHFUL`."""
