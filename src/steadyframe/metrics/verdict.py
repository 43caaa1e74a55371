"""The figures in plain words. `measure` and `stabilize` both speak through these."""

from steadyframe.errors import option
from steadyframe.kinds.comparison import Comparison
from steadyframe.kinds.kind import Kind
from steadyframe.metrics.unsteadiness import HARDLY_TIMES_SOURCE, Unsteadiness

WORTHWHILE_NET = 1.2
FINDS_NOTHING = (
    "This model finds nothing in these frames, so there is no flicker to judge. Give some that show its subject."
)

_BADLY_TIMES_SOURCE = 8.0
_KEPT_BY_A_RUIN = 0.6
_KEPT_WITHOUT_REMARK = 0.75


def on_flicker(kind: Kind, found: Unsteadiness) -> str:
    if not found.flickers:
        return "This model hardly flickers: its output is about as steady as its input, so there is little to gain."
    if found.times_source < HARDLY_TIMES_SOURCE:
        return f"This model's colours flicker, by {255 * found.invented_colour_error**0.5:.1f} of 255 levels a frame."
    degree = "flickers badly" if found.times_source >= _BADLY_TIMES_SOURCE else "flickers"
    finding = f"This model {degree}: its output is {found.times_source:.1f} times as unsteady as its input."
    return f"{finding} {kind.flicker_in_words(found.flicker)}"


def ways_out() -> str:
    return f"Train that out with stabilize, or filter it out with run and {option('smooth', 0.8)}."


def on_comparison(comparison: Comparison) -> str:
    net, of_colour, kept = comparison.net_reduction, comparison.net_reduction_in_colour, comparison.kept
    has_only_faded = 0.9 <= net < WORTHWHILE_NET and comparison.flicker_reduction >= 1.5
    if (ruin := comparison.tightest(_KEPT_BY_A_RUIN)).spare < 0 and not (has_only_faded and comparison.agreement > 0.9):
        return f"Worse at its job, however little it flickers: {ruin.finding}."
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
    elif net < 0.9:
        sentences = [f"Worse: {1 / max(net, 1e-3):.1f} times more flicker once fading is paid for, with {kept}."]
    elif has_only_faded:
        sentences = [f"No real gain: it flickers less only because it has faded, to {kept}."]
    else:
        sentences = [f"About as steady as before, with {kept}."]
    return " ".join([*sentences, *comparison.remarks])
