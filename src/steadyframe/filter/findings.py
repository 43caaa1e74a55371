"""Say in a line what flickers in a clip with no source."""

from collections import Counter

from steadyframe.filter.lamps import LONGEST_BEAT
from steadyframe.filter.rhythm import Rhythm

EXAMINED = "examined with no source"
TEXTURE = "texture"
UNEVEN = "uneven exposure"
_KINDS = ("rolling band", "beating every", "a pulse every", UNEVEN)


def of_bands(in_frame: float) -> str:
    number = max(1, round(in_frame))
    return f"{number} rolling band{'s' * (number > 1)}"


def of_rhythm(rhythm: Rhythm) -> str:
    if rhythm.period > LONGEST_BEAT:
        return f"a pulse every {rhythm.period:.0f} frames"
    lamps = ("a lamp", "two lamps", "three lamps", "several lamps")[min(rhythm.lamps, 4) - 1]
    return f"{lamps} beating every {rhythm.period:.1f} frames"


def sentences(remarks: Counter[str]) -> list[str]:
    """From the remarks on the frames, counted. Estimates vary along a clip, so each kind's most frequent is told."""
    if not (frames := remarks[EXAMINED]):
        return []
    found = []
    for kind in _KINDS:
        if counts := Counter({remark: count for remark, count in remarks.items() if kind in remark}):
            share = "" if counts.total() > 0.8 * frames else f" in {counts.total()} of {frames} frames"
            found.append(counts.most_common(1)[0][0] + share)
    if found:
        return [f"Found {', and '.join(found)}."]
    return [f"In the {frames} frames examined, nothing flickers{' but texture' * (TEXTURE in remarks)}."]
