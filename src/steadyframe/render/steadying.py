"""The frames of a `deflicker` job."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from steadyframe.filter.keys import find_looks
from steadyframe.image.pixels import Pixels
from steadyframe.kinds.kind import Kind
from steadyframe.media.clip import ClipFrame
from steadyframe.progress import OnProgress, Progress
from steadyframe.render.pairing import Pair
from steadyframe.render.presenting import side_by_side
from steadyframe.render.processed import Processed
from steadyframe.render.smoothing import smoothed, without_pixels


@dataclass(frozen=True)
class Steadying:
    pair: Pair
    made: Processed
    smooth: float
    compare: bool
    looks: Mapping[int, Pixels] | None = None

    def with_keys(self, keys: Sequence[int], on_progress: OnProgress) -> "Steadying":
        def read(first: int, stop: int) -> Iterator[tuple[Pixels | None, Pixels]]:
            for index, (source, output, _) in enumerate(self._read(range(first, stop)), first):
                on_progress(Progress("Following the keys", index / self.pair.length, f"frame {index}"))
                yield source, output

        looks = find_looks(read, keys, self.pair.length, self.made.kind, linear_source=self._linear_source)
        return replace(self, looks=looks)

    def __call__(self, kind: Kind, stretch: range) -> Generator[ClipFrame, None, None]:
        made = replace(self.made, kind=kind)
        steady = smoothed(self._read, stretch, kind, self.smooth, linear_source=self._linear_source, looks=self.looks)
        with closing(steady):
            for output, frame in steady:
                after = made.written(frame, output)
                yield side_by_side(made.written(frame, made.read(frame)), after) if self.compare else after

    def _read(self, stretch: range) -> Generator[tuple[Pixels | None, Pixels, ClipFrame], None, None]:
        with closing(self.pair.frames(stretch)) as frames:
            for source, frame in frames:
                yield (
                    source.pixels if source else None,
                    self.made.read(frame),
                    frame if self.compare else without_pixels(frame),
                )

    @property
    def _linear_source(self) -> bool:
        return self.pair.clips[0].info.linear
