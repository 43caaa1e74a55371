"""A whole clip that the caller holds."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from steadyframe.errors import SteadyframeError, option
from steadyframe.filter.deflicker import Deflicker
from steadyframe.filter.frames import kind_for, read_source
from steadyframe.filter.keys import find_looks
from steadyframe.image.arrays import Form, as_floats, check_input_range, check_is_sequence, is_in_range, read_input
from steadyframe.image.pixels import Pixels

_PROBED_FRAMES = 8


def deflicker_frames(source: Any, processed: Any, *, kind: str | None, smooth: float, keys: Sequence[int]) -> Any:
    """Each clip is an array or a tensor with time first, or a list of frames. The result is like `processed`."""
    check_is_sequence(processed)
    frames = list(processed)
    sources = [None] * len(frames) if source is None else list(source)
    if len(sources) != len(frames) or not frames:
        raise SteadyframeError(
            f"The source has {len(sources)} frames and the processed clip {len(frames)}. Give at least one, and a "
            "source that matches frame for frame."
        )
    if all(
        one is not None and np.array_equal(Form.of(one)[1], Form.of(other)[1])
        for one, other in zip(sources, frames, strict=True)
    ):
        sources = [None] * len(frames)
    probed = slice(None, None, -(-len(frames) // _PROBED_FRAMES))
    linear = _is_linear(sources, kind)
    seen = [read_input(one) for one in sources[probed] if one is not None]
    found = kind_for(kind, [Form.of(frame)[1] for frame in frames[probed]], seen)

    def read(first: int, stop: int) -> Iterator[tuple[Pixels | None, Pixels]]:
        for index in range(first, stop):
            yield read_source(sources[index], linear=linear), as_floats(Form.of(frames[index])[1], raw=found.raw)

    looks = find_looks(read, keys, len(frames), found, linear_source=linear)
    engine = Deflicker(found, smooth=smooth, linear_source=linear, looks=looks)

    def steady() -> Iterator[Any]:
        for pair in zip(sources, frames, strict=True):
            yield from engine.push(*pair)
        yield from engine.drain()

    if not hasattr(processed, "shape"):
        return list(steady())
    result = processed.new_empty(processed.shape) if hasattr(processed, "new_empty") else np.empty_like(processed)
    for index, frame in enumerate(steady()):
        result[index] = frame
    return result


def _is_linear(sources: Sequence[Any], kind: str | None) -> bool:
    """The sun may come out in any frame, so each is looked at."""
    rows = (read_input(frame)[::16] for frame in sources if frame is not None)
    beyond = next((some for some in rows if not is_in_range(some)), None)
    if beyond is not None and kind != "light":
        check_input_range(beyond, f"pass {option('kind', 'light')}")
    return beyond is not None
