"""Make a GIF of lossless segments, in two passes that each hold one frame at a time.

One palette serves the whole clip, with an ordered dither: a palette for each frame, or error diffusion, would flicker.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer
from av.filter import Graph

from steadyframe.media.video.demux import damaged_segment, open_video, read_errors
from steadyframe.media.video.pixel_formats import filter_graph

_TICK_S = Fraction(1, 100)
_LEAST_TICKS = 2
"""Browsers show a shorter frame for a tenth of a second."""
_SAMPLED_PIXELS = 2_000_000
"""For the palette, from the whole clip. This bounds the histogram, which grows with every new colour."""
_COLOURS = 255
"""One more entry is transparent, which also stands for "as in the frame before"."""
_DITHER = "dither=bayer:bayer_scale=4"


def write_gif(
    output: OutputContainer, segments: Sequence[tuple[Path, int]], time_of: Callable[[int], Fraction]
) -> None:
    count = sum(frames for _, frames in segments)
    palette, is_exact = _palette_for(_frames(segments), count)
    first = next(frames := _frames(segments))
    graph = _quantizer(first, palette, "dither=none" if is_exact else _DITHER)
    stream = output.add_stream("gif", width=first.width, height=first.height, pix_fmt="pal8", time_base=_TICK_S)
    assert isinstance(stream, av.VideoStream)
    ticks = [round((time_of(index) - time_of(0)) / _TICK_S) for index in range(count + 1)]
    due = 0
    for frame, start in zip(itertools.chain([first], frames), ticks, strict=False):
        if start >= due:
            due, frame.pts = start + _LEAST_TICKS, start
            graph.push(frame, at=0)
            indexed = graph.vpull()
            indexed.time_base, indexed.pts = _TICK_S, start
            for packet in stream.encode(indexed):
                packet.duration = max(_LEAST_TICKS, ticks[-1] - start)  # the muxer reads only the last frame's
                output.mux(packet)


def _frames(segments: Sequence[tuple[Path, int]]) -> Iterator[av.VideoFrame]:
    for path, count in segments:
        with open_video(path) as (container, stream), read_errors(path):
            found = 0
            for frame in container.decode(stream):
                found += 1
                yield frame
        if found != count:
            raise damaged_segment(path)


def _palette_for(frames: Iterator[av.VideoFrame], count: int) -> tuple[av.VideoFrame, bool]:
    """The palette, and whether it holds every colour that was sampled."""
    random, samples = np.random.default_rng(0), []
    for frame in frames:
        pixels = np.ascontiguousarray(frame.to_ndarray()).view(np.uint32).ravel()
        share = math.ceil(_SAMPLED_PIXELS / count)
        samples.append(pixels if len(pixels) <= share else pixels[random.integers(len(pixels), size=share)])
    sample = np.concatenate(samples).view(np.uint8).reshape(-1, 4)
    opaque = sample[sample[:, 3] >= 128]
    sample = opaque if len(opaque) else sample
    sample[:, 3] = 255
    side = math.isqrt(len(sample) - 1) + 1
    square = av.VideoFrame.from_ndarray(np.resize(sample, (side, side, 4)), "bgra")
    graph = filter_graph(square, ("palettegen", ""))
    graph.vpush(square)
    graph.vpush(None)
    return graph.vpull(), len(np.unique(sample.view(np.uint32))) <= _COLOURS


def _quantizer(frame: av.VideoFrame, palette: av.VideoFrame, options: str) -> Graph:
    graph = Graph()
    inputs = [
        graph.add("buffer", video_size=f"{one.width}x{one.height}", pix_fmt="bgra", time_base=str(_TICK_S))
        for one in (frame, palette)
    ]
    quantize = graph.add("paletteuse", options)
    for index, source in enumerate(inputs):
        source.link_to(quantize, 0, index)
    graph.link_nodes(quantize, graph.add("buffersink")).configure()
    palette.pts = 0
    inputs[1].push(palette)
    inputs[1].push(None)
    return graph
