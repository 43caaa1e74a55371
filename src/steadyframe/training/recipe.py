"""The weights of the default loss, and how firmly a run holds a style."""

from dataclasses import dataclass

import torch

from steadyframe.errors import SteadyframeError, warn
from steadyframe.losses.footage import Footage
from steadyframe.losses.style import StyleLoss
from steadyframe.models.pretrained import resnet18_weights
from steadyframe.training.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Weights beside a pixel error of 1, and what the twin goes through."""

    detail: tuple[float, ...] = (6.0, 6.0, 6.0)
    """For each octave, finest first."""
    make_up: float = 6.0
    border: float = 8.0
    colour: float = 10.0
    palette: float = 0.0
    hue: float = 40.0
    shade: float = 0.0
    style: float = 0.0
    footage: Footage = Footage()  # noqa: RUF009 (frozen)
    noise_sigma: float = 0.02
    first_alpha: float = 0.93


PLAIN = Recipe()
FAITHFUL = Recipe(style=0.25)
BALANCED = Recipe(
    detail=(26, 5.5, 5.5),
    make_up=4.5,
    colour=0,
    palette=80,
    hue=150,
    shade=20,
    style=0.17,
    footage=Footage(bend_px=2),
    first_alpha=0.988,
)
"""Its look terms are firmer, so alpha settles higher, and the style term counts for less than in `FAITHFUL`."""


def choose_recipe(settings: Settings, device: torch.device, *, may_be_redrawn: bool) -> tuple[Recipe, StyleLoss | None]:
    """A run that did not ask to keep a style goes on without, rather than fail for want of a connection."""
    if settings.keep_style:
        return FAITHFUL, StyleLoss(resnet18_weights(), device)
    if settings.keep_style is None and may_be_redrawn and settings.preset == "default" and settings.alpha is None:
        try:
            return BALANCED, StyleLoss(resnet18_weights(), device)
        except SteadyframeError as error:
            warn(f"Training as with --no-keep-style, so an invented pattern may change. {error}")
    return PLAIN, None
