"""How much a model flickers beside its own input, and the figures in plain words, for `measure` and `stabilize`."""

from collections.abc import Sequence
from dataclasses import dataclass

from steadyframe.errors import option
from steadyframe.kinds.comparison import Comparison, geometric_mean
from steadyframe.kinds.kind import Change, Kind

HARDLY_TIMES_SOURCE = 3.0
_INVISIBLE_ERROR = (0.75 / 255) ** 2
_ROUNDING = (0.25 / 255) ** 2
"""No source is steadier than its rounding to 8 bits."""
_ERROR_OF_FLOW = 1e-4
"""What an estimated flow typically fails to follow, in source and output alike. A synthetic motion is known exactly."""

WORTHWHILE_NET = 1.2
FINDS_NOTHING = (
    "This model finds nothing in these frames, so there is no flicker to judge. Give some that show its subject."
)

_BADLY_TIMES_SOURCE = 8.0
_WORSE_NET = 0.9
_KEPT_BY_A_RUIN = 0.6
_KEPT_WITHOUT_REMARK = 0.75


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


def on_flicker(kind: Kind, found: Unsteadiness) -> str:
    if not found.flickers:
        return "This model hardly flickers: its output is about as steady as its input, so there is little to gain."
    if found.times_source < HARDLY_TIMES_SOURCE:
        return f"This model's colours flicker, by {255 * found.invented_colour_error**0.5:.1f} of 255 levels a frame."
    degree = "flickers badly" if found.times_source >= _BADLY_TIMES_SOURCE else "flickers"
    finding = f"This model {degree}: its output is {found.times_source:.1f} times as unsteady as its input."
    return f"{finding} {kind.flicker_in_words(found.flicker)}"


def ways_out(*, trains: bool) -> str:
    first = "Train that out with stabilize, or filter it" if trains else "Filter that"
    return f"{first} out with run and {option('smooth', 0.8)}."


def on_comparison(comparison: Comparison) -> str:
    net, of_colour, kept = comparison.net_reduction, comparison.net_reduction_in_colour, comparison.kept
    if ruin := _ruin(comparison):
        return f"Worse at its job, however little it flickers: {ruin}."
    if net >= WORTHWHILE_NET:
        sentences = [f"Steadier: {net:.1f} times less flicker once fading is paid for, with {kept}."]
        if of_colour >= WORTHWHILE_NET * net:
            sentences.append(f"Its colours alone are {of_colour:.1f} times steadier.")
        if (change := comparison.tightest(_KEPT_WITHOUT_REMARK)).spare < 0:
            sentences.append(f"But {change.finding}.")
    elif net >= 1 and of_colour >= WORTHWHILE_NET * net:
        sentences = [
            f"Steadier in colour: {of_colour:.1f} times less flicker there once fading is paid for, with {kept}."
        ]
    elif net < _WORSE_NET:
        sentences = [f"Worse: {1 / max(net, 1e-3):.1f} times more flicker once fading is paid for, with {kept}."]
    elif _has_only_faded(comparison):
        sentences = [f"No real gain: it flickers less only because it has faded, to {kept}."]
    else:
        sentences = [f"About as steady as before, with {kept}."]
    return " ".join([*sentences, *comparison.remarks])


def is_worse(comparison: Comparison) -> bool:
    """At its job, or in flicker."""
    return _ruin(comparison) is not None or comparison.net_reduction < _WORSE_NET


def _ruin(comparison: Comparison) -> str | None:
    """What the model has lost, if it no longer does its job."""
    tightest = comparison.tightest(_KEPT_BY_A_RUIN)
    is_excused = _has_only_faded(comparison) and comparison.agreement > 0.9
    return tightest.finding if tightest.spare < 0 and not is_excused else None


def _has_only_faded(comparison: Comparison) -> bool:
    return _WORSE_NET <= comparison.net_reduction < WORTHWHILE_NET and comparison.flicker_reduction >= 1.5
