"""How much a model flickers beside its own input, on clips or on stills that stand in for them."""

from collections.abc import Sequence
from dataclasses import dataclass

from steadyframe.kinds.comparison import geometric_mean
from steadyframe.kinds.kind import Change, Kind

HARDLY_TIMES_SOURCE = 3.0
_INVISIBLE_ERROR = (0.75 / 255) ** 2
_ROUNDING = (0.25 / 255) ** 2
"""No source is steadier than its rounding to 8 bits."""
_ERROR_OF_FLOW = 1e-4
"""What an estimated flow typically fails to follow, in source and output alike. A synthetic motion is known exactly."""


@dataclass(frozen=True)
class Unsteadiness:
    flicker: float
    """In the kind's own terms."""
    error: float
    times_source: float
    invented_colour_error: float
    """A colorizer's. Its brightness is the source's, and would hide its colours' flicker."""

    @property
    def flickers(self) -> bool:
        visibly_worse = self.error > _INVISIBLE_ERROR and self.times_source >= HARDLY_TIMES_SOURCE
        return visibly_worse or self.invented_colour_error > _INVISIBLE_ERROR


def unsteadiness(
    kind: Kind, shots: Sequence[tuple[Change, Change]], *, synthetic: bool, colorizes: bool
) -> Unsteadiness:
    """Takes the source's change and the output's, for each clip or each `filmed` still."""
    shared = _ERROR_OF_FLOW if synthetic else 0
    return Unsteadiness(
        geometric_mean([kind.flicker(output) for _, output in shots]),
        geometric_mean([output.mean for _, output in shots]),
        geometric_mean([_times(source, output, shared) for source, output in shots]),
        geometric_mean([kind.colour_flicker(output) for _, output in shots]) if colorizes else 0,
    )


def _times(source: Change, output: Change, shared_error: float) -> float:
    """One error over the other, each relative to its own contrast, once `shared_error` is added to both."""
    at_source_contrast = output.mean * (source.variance + _ROUNDING) / (output.variance + _ROUNDING)
    return (at_source_contrast + shared_error) / (source.mean + _ROUNDING + shared_error)
