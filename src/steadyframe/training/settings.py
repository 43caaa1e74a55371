"""The options of a training run, checked. None leaves a choice to the plan. This imports no torch."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from steadyframe.errors import SteadyframeError, option, require
from steadyframe.image.motion import Motion
from steadyframe.kinds.comparison import DEFAULT_KEEP
from steadyframe.kinds.detect import check_kind
from steadyframe.losses.regularizers import REGULARIZERS

DEFAULT_MINUTES = 10.0
PAPER_ALPHA = 0.9

Identity = dict[str, Any]
"""What a checkpoint or a folder of results stores of its job: settings, and fingerprints of the inputs."""
Migration = Callable[[Identity], Identity]

_LEFT_TO_THE_PLAN = ("keep_style", "crop_px", "batch")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """See `stabilize` for what each means. Checkpoints and sweeps store them under these names."""

    kind: str | None = None
    preset: str = "default"
    regularizer: str = "transform-invariance"
    alpha: float | None = None
    keep_detail: float | None = None
    keep_style: bool | None = None
    motion: Motion | None = Motion()  # noqa: RUF009 (frozen)
    noise_sigma: tuple[float, float] | None = None
    steps: int | None = None
    minutes: float | None = None
    crop_px: int | None = None
    batch: int | None = None
    learning_rate: float | None = None
    precision: str = "auto"
    devices: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        check_kind(self.kind)
        require(self.preset in ("default", "paper"), "preset", self.preset, "default or paper")
        require(self.regularizer in REGULARIZERS, "regularizer", self.regularizer, f"in {', '.join(REGULARIZERS)}")
        require(self.alpha is None or 0 <= self.alpha < 1, "alpha", self.alpha, "at least 0 and below 1")
        require(self.keep_detail is None or 0 < self.keep_detail <= 1, "keep_detail", self.keep_detail, "in 0..1")
        low, high = self.noise_sigma or (0, 0)
        require(0 <= low <= high <= 1, "noise_sigma", self.noise_sigma, "a low and a high value in 0..1")
        require(self.steps is None or self.steps > 0, "steps", self.steps, "1 or more")
        require(self.minutes is None or 0 < self.minutes < math.inf, "minutes", self.minutes, "above 0")
        require(self.crop_px is None or 32 <= self.crop_px <= 2048, "crop_px", self.crop_px, "from 32 to 2048")
        require(self.batch is None or 1 <= self.batch <= 1024, "batch", self.batch, "from 1 to 1024")
        rate = self.learning_rate
        require(rate is None or 0 < rate < math.inf, "learning_rate", rate, "above 0")
        require(
            self.precision in ("auto", "float32", "bfloat16"),
            "precision",
            self.precision,
            "auto, float32 or bfloat16",
        )
        require(self.devices >= 1, "devices", self.devices, "1 or more")
        require(0 <= self.seed < 2**32, "seed", self.seed, "from 0 to 4294967295")
        if self.steps and self.minutes:
            raise SteadyframeError(f"Both {option('steps')} and {option('minutes')} were given. Choose one.")
        if self.keep_style and self.preset == "paper":
            raise SteadyframeError(
                f"{option('preset', 'paper')} is the paper's loss exactly, so it takes no {option('keep_style')}."
            )
        if self.motion is None and self.preset == "paper" and not high:
            raise SteadyframeError(
                f"With no motion and no noise, nothing is perturbed. Add {option('noise_sigma', (0.01, 0.04))}."
            )

    @property
    def fixed_alpha(self) -> float | None:
        """None if the strength is to set itself. The paper's preset does that only when asked."""
        if self.alpha is None and self.preset == "paper" and self.keep_detail is None:
            return PAPER_ALPHA
        return self.alpha

    @property
    def detail_to_keep(self) -> float:
        return self.keep_detail or DEFAULT_KEEP

    @property
    def allowed_s(self) -> float:
        """The whole wait, for a run that is not by steps."""
        return 60 * (self.minutes or DEFAULT_MINUTES)

    def as_in(self, identity: Identity) -> "Settings":
        return replace(self, **{name: identity[name] for name in _LEFT_TO_THE_PLAN})


def as_begun(now: Identity, stored: Identity) -> Identity:
    """A setting that the user left open goes on as the stored job had it. The plan never sets `keep_style=True`."""
    choices = {name: stored.get(name) for name in _LEFT_TO_THE_PLAN if name in now and now[name] is None}
    return now | {name: choice for name, choice in choices.items() if choice is not True}
