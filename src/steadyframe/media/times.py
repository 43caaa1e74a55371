"""Times as people write them."""

import re
from fractions import Fraction

from steadyframe.errors import require

Time = float | str


def seconds_in(time: Time, name: str) -> Fraction:
    """Read the option `name`, which holds seconds, MM:SS or HH:MM:SS.

    >>> seconds_in("1:02:03.5", "start"), seconds_in(0.1, "start")
    (Fraction(7447, 2), Fraction(1, 10))
    """
    text = time if isinstance(time, str) else f"{float(time):.6f}"
    well_formed = re.fullmatch(r"(\d{1,9}:([0-5]?\d:)?[0-5]?\d|\d{1,12}|(?=\.\d))(\.\d{0,20})?", text)
    require(bool(well_formed), name, time, "seconds or HH:MM:SS, such as 90 or 00:01:30")
    return sum((Fraction(part) * 60**place for place, part in enumerate(reversed(text.split(":")))), Fraction(0))


def clock(seconds: Fraction | float) -> str:
    """
    >>> clock(3723.5)
    '01:02:03.50'
    """
    minutes, hundredths = divmod(max(0, round(seconds * 100)), 6000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{hundredths / 100:05.2f}"
