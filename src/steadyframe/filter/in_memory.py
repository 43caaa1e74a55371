"""A whole clip that the caller holds."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from steadyframe.errors import SteadyframeError
from steadyframe.filter.deflicker import Deflicker
from steadyframe.filter.frames import Form, kind_for, read_source
from steadyframe.filter.keys import find_looks
from steadyframe.image.pixels import Pixels

_PROBED_FRAMES = 8


def deflicker_frames(source: Any, processed: Any, *, kind: str | None, smooth: float, keys: Sequence[int]) -> Any:
    """Each clip is an array or a tensor with time first, or a list of frames. The result is like `processed`."""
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
    seen = [pixels for one in sources[probed] if (pixels := read_source(one, linear=kind == "light")) is not None]
    found = kind_for(kind, [Form.of(frame)[1] for frame in frames[probed]], seen)
    linear = any(pixels.max() > 2 for pixels in seen)

    def read(first: int, stop: int) -> Iterator[tuple[Pixels | None, Pixels]]:
        for index in range(first, stop):
            form, values = Form.of(frames[index])
            yield read_source(sources[index], linear=linear), form.read(values, found)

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
