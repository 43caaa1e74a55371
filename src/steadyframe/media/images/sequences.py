"""Which of a folder's images make up a clip, and in what order, from their names and the times that they were taken."""

import itertools
import re
import statistics
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path

from steadyframe.errors import SteadyframeError, some, warn
from steadyframe.media.images.stills import natural_order, time_taken

Positions = dict[Path, int]
"""Each image's place on one scale, such as frames, seconds or days."""

_MONTH_NAMES = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:length]: number for number, name in enumerate(_MONTH_NAMES, 1) for length in (3, 4, 9)}
_YEAR, _MONTH, _DAY = r"(?P<year>(?:19|20)\d\d)", r"(?P<month>\d\d?)", r"(?P<day>\d\d?)"
_DATES = [
    re.compile(pattern)
    for fields in ((_YEAR, _MONTH, _DAY), (_DAY, _MONTH, _YEAR), (_MONTH, _DAY, _YEAR))
    for pattern in (r"(?<!\d)" + r"\D{1,2}".join(fields) + r"(?!\d)", r"(?<!\d)" + "".join(fields).replace("d?", "d"))
]
_TIME_BEFORE = re.compile(r"(?<![a-z\d])\d\d(?:\D?\d\d){1,2}\D*$")
_TIME_AFTER = re.compile(r"^(?:(?:[\W_]|at|[thms])*\d+)*")
_SHORT_TIMES = {4: ("%H%M", "%m%d"), 6: ("%H%M%S", "%y%m%d", "%d%m%y", "%m%d%y")}
"""By their number of digits. They could as well be counters, unlike a date with its century."""
_DAY_S = 86_400


def sequences_in(paths: list[Path]) -> list[list[Path]]:
    """Split images, given in natural order, into sequences. One that belongs to none is a sequence by itself.

    >>> names = "cam1_08.png cam1_09.png cam2_08.png cam2_09.png poster.jpg"
    >>> [len(sequence) for sequence in sequences_in([Path(name) for name in names.split()])]
    [2, 2, 1]
    """
    by_suffix = len({path.stem for path in paths}) < len(paths)  # as where a camera saves each frame twice
    alike = _grouped(paths, lambda path: (re.sub(r"\d+", "#", _stem(path)), by_suffix and path.suffix))
    timed = [_by_date(group) or _by_short_time(group) for group in alike]
    openings = [found for path in paths if (found := re.match(r"(\D*)(\d+)", path.stem))]
    is_counted = len({one[1] for one in openings}) == 1 and len({int(one[2]) for one in openings}) == len(paths)
    if is_counted and not any(timed):  # by the first number, whatever follows it
        return [_in_order_taken(paths)]
    split = (sequences or map(_in_order_taken, _takes(group)) for group, sequences in zip(alike, timed, strict=True))
    return list(itertools.chain.from_iterable(split))


def one_sequence(folder: Path, paths: list[Path]) -> list[Path]:
    """The clip in a folder. Gaps and strays are named."""
    sequences = [sequence for sequence in sequences_in(paths) if len(sequence) > 1]
    if 2 * sum(map(len, sequences)) <= len(paths):  # the names follow no pattern
        if twins := [stem for stem, count in Counter(path.stem for path in paths).items() if count > 1]:
            raise SteadyframeError(f"{folder} holds {some(twins)} in two formats. Keep one of each.")
        return paths
    if len(sequences) > 1:
        spans = some(f"{sequence[0].name} to {sequence[-1].name}" for sequence in sequences)
        raise SteadyframeError(f"{folder} holds {len(sequences)} sequences ({spans}). Give each a folder of its own.")
    frames = sequences[0]
    if strays := sorted(path.name for path in set(paths) - set(frames)):
        warn(f"{folder} holds images that are not numbered like its frames, and are passed over: {some(strays)}.")
    if not _by_date(frames) and (counter := _short_times(frames) or _counter(frames)):
        gaps = [f"between {before.name} and {after.name}" for before, after in _gaps(frames, counter)]
        if gaps:
            warn(f"{folder} lacks frames {some(gaps)}. The clip runs on without them.")
    return frames


def _by_date(paths: list[Path]) -> list[list[Path]]:
    """The sequences, if every name holds a date with its century. Names may differ only in date and time of day."""
    readings: list[tuple[Positions, list[list[Path]]]] = []
    for pattern in (pattern for pattern in _DATES if pattern.search(_stem(paths[0]))):
        matches = {path: found for path in paths if (found := pattern.search(_stem(path)))}
        if len(matches) == len(paths):
            with suppress(ValueError):  # no such day
                readings.append(_read_dates(matches))
    if not readings:
        return []
    sequences = min(readings, key=lambda reading: _unevenness(reading[0]))[1]
    return sequences if 2 * len(sequences) <= len(paths) else []


def _read_dates(matches: dict[Path, re.Match[str]]) -> tuple[Positions, list[list[Path]]]:
    days = {path: date(*map(int, one.group("year", "month", "day"))).toordinal() for path, one in matches.items()}
    before = {path: one.string[: one.start()] for path, one in matches.items()}
    after = {path: one.string[one.end() :] for path, one in matches.items()}
    ordered = sorted(matches, key=lambda path: (days[path], natural_order(before[path] + after[path])))
    return days, _grouped(ordered, lambda path: (_TIME_BEFORE.sub("", before[path]), _TIME_AFTER.sub("", after[path])))


def _unevenness(positions: Positions) -> float:
    """Of day first and month first, the right reading gives the more even steps."""
    steps = _steps(sorted(set(positions.values()))) or [1]
    return max(steps) / statistics.median(steps)


def _by_short_time(paths: list[Path]) -> list[list[Path]]:
    positions = _short_times(paths)
    return [sorted(paths, key=positions.__getitem__)] if positions else []


def _short_times(paths: list[Path]) -> Positions:
    """The names as clock times, short dates or a counter that wraps, if that explains a jump in their numbers."""
    digits = {path: "".join(re.findall(r"\d+", _stem(path))) for path in paths}
    if len({len(one) for one in digits.values()}) > 1 or len(set(digits.values())) < max(3, len(paths)):
        return {}

    def jumps(positions: Positions) -> int:
        steps = _steps(sorted(positions.values()))
        usual = statistics.median_low(steps)
        return sum(not usual / 1.5 <= step <= 1.5 * usual for step in steps)

    as_numbers = jumps({path: int(one) for path, one in digits.items()})
    best = min(_readings(digits), key=jumps, default={}) if as_numbers else {}
    return best if best and jumps(best) < as_numbers else {}


def _readings(digits: dict[Path, str]) -> Iterator[Positions]:
    for length in range(3, 7):
        if len({one[:-length] for one in digits.values()}) > 1:  # more than these digits change
            continue
        tails = {path: one[-length:] for path, one in digits.items() if len(one) >= length}
        if not tails:
            return
        numbers = {path: int(tail) for path, tail in tails.items()}
        yield _unwrapped(numbers, 10**length - (0 not in numbers.values()))  # most cameras go from 9999 to 0001
        for form in _SHORT_TIMES.get(length, ()):
            with suppress(ValueError):  # no such time
                seconds = {path: _seconds(tail, form) for path, tail in tails.items()}
                yield _unwrapped(seconds, _DAY_S) if "%H" in form else seconds


def _seconds(digits: str, form: str) -> int:
    if "%y" not in form:
        digits, form = f"00{digits}", f"%y{form}"  # a leap year
    return int((datetime.strptime(digits, form) - datetime.min).total_seconds())


def _unwrapped(positions: Positions, period: int) -> Positions:
    """Where the first follow straight on from the last, and a long gap lies between, they were taken a period later."""
    values = sorted(positions.values())
    steps = _steps(values)
    if values[0] + period - values[-1] > 2 * statistics.median_low(steps) or max(steps) < period / 4:
        return positions
    last = values[steps.index(max(steps))]
    return {path: value + period * (value <= last) for path, value in positions.items()}


def _takes(paths: list[Path]) -> list[list[Path]]:
    """Where two numbers vary, the first names a take if the last counts up by one within each."""
    fields = _varying_fields(paths)
    if len(fields) < 2:
        return [paths]
    takes = _grouped(paths, lambda path: tuple(_numbers(path)[field] for field in fields[:-1]))
    steps = [_steps([_numbers(path)[fields[-1]] for path in take]) for take in takes]
    return takes if all(one and statistics.median(one) == 1 for one in steps) else [paths]


def _in_order_taken(paths: list[Path]) -> list[Path]:
    """Put the unbroken runs of a counter in the order of their EXIF times, if they have those.

    Within a run the counter decides, since a camera's clock may be set back.
    """
    counter = _counter(paths)
    after_gaps = {after for _, after in _gaps(paths, counter)} if counter else set()
    starts = [index for index, path in enumerate(paths) if not index or path in after_gaps]
    runs = [paths[start:stop] for start, stop in itertools.pairwise([*starts, len(paths)])]
    times = list(itertools.takewhile(bool, (time_taken(run[0]) for run in runs))) if len(runs) > 1 else []
    if len(times) < len(runs):
        return paths
    return [path for index in sorted(range(len(runs)), key=times.__getitem__) for path in runs[index]]


def _counter(paths: list[Path]) -> Positions:
    """Empty unless just one number in the names varies."""
    fields = _varying_fields(paths)
    return {path: _numbers(path)[fields[0]] for path in paths} if len(fields) == 1 else {}


def _gaps(paths: list[Path], positions: Positions) -> list[tuple[Path, Path]]:
    """The images on each side of every gap. Uneven steps are times, and have none. Nor has a counter that restarts."""
    steps = _steps([positions[path] for path in paths])
    usual = statistics.mode(steps)
    if 2 * steps.count(usual) < len(steps):
        return []
    return [pair for pair, step in zip(itertools.pairwise(paths), steps, strict=True) if step > 1.5 * abs(usual)]


def _varying_fields(paths: list[Path]) -> list[int]:
    return [field for field, values in enumerate(zip(*map(_numbers, paths), strict=False)) if len(set(values)) > 1]


def _steps(values: list[int]) -> list[int]:
    return [after - before for before, after in itertools.pairwise(values)]


def _numbers(path: Path) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", path.stem)]


def _stem(path: Path) -> str:
    """In lower case, with a month's name as its number and a 12-hour clock as a 24-hour one.

    >>> _stem(Path("Feb 3, 2024 at 1.05.00 PM.png"))
    '02 3, 2024 at 13.05.00'
    """
    stem = re.sub(
        r"(?<!\d)(\d\d?)((?:[-_.]?\d\d){1,2})[\W_]?([ap])m(?![a-z])",
        lambda clock: f"{int(clock[1]) % 12 + 12 * (clock[3] == 'p'):02}{clock[2]}",
        path.stem.casefold(),
    )
    return re.sub(
        "[a-z]+", lambda word: f"{_MONTH_NUMBERS[word[0]]:02}" if word[0] in _MONTH_NUMBERS else word[0], stem
    )


def _grouped(paths: list[Path], key: Callable[[Path], Hashable]) -> list[list[Path]]:
    groups: dict[Hashable, list[Path]] = {}
    for path in paths:
        groups.setdefault(key(path), []).append(path)
    return list(groups.values())
