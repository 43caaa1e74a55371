"""The figures in plain words."""

from steadyframe.metrics.fidelity import Comparison
from steadyframe.metrics.unsteadiness import HARDLY_TIMES_SOURCE, Unsteadiness

WORTHWHILE_NET = 1.2
_BADLY_TIMES_SOURCE = 8.0
REDRAWN_DB = 22.0


def on_flicker(found: Unsteadiness) -> str:
    _, times_source, invented_colour_error = found
    if not found.flickers:
        return "This model hardly flickers: its output is about as steady as its input, so there is little to gain."
    if times_source < HARDLY_TIMES_SOURCE:
        finding = f"This model's colours flicker, by {255 * invented_colour_error**0.5:.1f} of 255 levels a frame."
    else:
        degree = "flickers badly" if times_source >= _BADLY_TIMES_SOURCE else "flickers"
        finding = f"This model {degree}: its output is {times_source:.1f} times as unsteady as its input."
    return f"{finding} Train that out with steadyframe stabilize, or filter it with steadyframe run --smooth."


def on_comparison(comparison: Comparison) -> str:
    net = comparison.net_reduction
    kept = f"{comparison.detail:.0%} of the detail"
    if comparison.colour is not None:
        kept += f" and {comparison.colour:.0%} of the colour"
    of_colour = net_reduction_in_colour(comparison)
    if net >= WORTHWHILE_NET:
        sentence = f"Steadier: {net:.1f} times less flicker once fading is paid for, with {kept}."
        if of_colour >= WORTHWHILE_NET * net:
            sentence += f" Its colours alone are {of_colour:.1f} times steadier."
    elif net >= 1 and of_colour >= WORTHWHILE_NET * net:
        sentence = f"Steadier in colour: {of_colour:.1f} times less flicker there once fading is paid for, with {kept}."
    elif net < 0.9:
        sentence = f"Worse: {1 / max(net, 1e-3):.1f} times more flicker once fading is paid for, with {kept}."
    elif comparison.flicker_reduction >= 1.5:
        sentence = f"No real gain: it flickers less only because it has faded, to {kept}."
    else:
        sentence = f"About as steady as before, with {kept}."
    if comparison.psnr_db < REDRAWN_DB:
        sentence += " Its pictures have changed visibly, so check that the style still suits you."
    if comparison.border_detail > 1.25:
        sentence += " The border has more fine detail than it had: look there for stripes."
    return sentence


def net_reduction_in_colour(comparison: Comparison) -> float:
    """A colorizer passes the source's brightness through, and that caps its net reduction however still its colours."""
    return (comparison.colour_flicker_reduction or 0) * min(comparison.colour or 0, 1) ** 2
