"""Find how each track can go into the output, before the long work, by muxing the real tracks into nothing.

A header alone proves little: a muxer may refuse at the first odd packet, or only on closing.
"""

import math
import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av
from av.stream import Discard, Stream

from steadyframe.errors import some, warn
from steadyframe.media.times import clock
from steadyframe.media.tracks.audio import decoded, form_of
from steadyframe.media.tracks.excerpt import Excerpt
from steadyframe.media.tracks.remux import OtherTracks, Routes
from steadyframe.media.video.codecs import Container
from steadyframe.media.video.containers import Packet, is_cover, open_video
from steadyframe.media.video.writer import open_output

_TRIAL_S = Fraction(1)
_AUDIBLE_HOLE_S = 0.04
_UNPLAYABLE_IN_MP4 = ("pcm", "vorbis")  # the muxer takes them, but players give noise or nothing


def find_routes(excerpt: Excerpt, container: Container, suffix: str) -> Routes:
    """Whatever is not copied bit for bit is warned of, and so is damage in the sound."""
    with open_video(excerpt.path) as (source, pictures):
        tracks = [one for one in source.streams if one.index != pictures.index and not _is_rebuilt(one)]
        names = {track.index: _name(track) for track in tracks}
        choices = {track.index: _choices(track, container) for track in tracks}
        aac = {track.index for track in tracks if track.codec_context and track.codec_context.name == "aac"}

    def first_that_work(trial: Excerpt) -> dict[int, str | None]:
        for index, encoders in choices.items():
            while encoders and not _works(trial, container, {index: encoders[0]}):
                del encoders[0]
        return {index: encoders[0] for index, encoders in choices.items() if encoders}

    routes = first_that_work(replace(excerpt, length_s=_TRIAL_S))
    listener = _Listener(routes)
    if not _works(excerpt, container, routes, listener):
        routes = first_that_work(excerpt)
    # AAC's layout is stored once, in the header, so a copy would play only as far as the first change.
    routes |= {index: container.sound for index in aac & set(routes) if len(listener.forms[index]) > 1}
    for index, name in names.items():
        if index not in routes:
            warn(f"The {name} is dropped, as it cannot be copied into a {suffix} file.")
        elif routes[index]:
            warn(f"A {suffix} file cannot hold {name}, so it is transcoded with {routes[index]}.")
        if seconds := listener.damage_s[index]:
            warn(f"The {name} of {excerpt.path} is damaged at {some(map(clock, seconds), 10)}, or has a hole there.")
    return routes


class _Listener:
    """Decodes the sound as it goes by. What is to be transcoded stops here: that is slow, and has been tried."""

    def __init__(self, routes: Routes) -> None:
        self._routes = routes
        self.forms: dict[int, set[object]] = defaultdict(set)
        self.damage_s: dict[int, list[float]] = defaultdict(list)
        self._ends_s: dict[int, float] = {}

    def __call__(self, packet: Packet) -> bool:
        if packet.stream.type != "audio":
            return True
        index, sounds = packet.stream_index, decoded(packet)
        self.forms[index].update(map(form_of, sounds or ()))
        time_s, known = (packet.pts or 0) * float(packet.time_base), self.damage_s[index]
        if sounds:
            end_s = self._ends_s.get(index, math.inf)
            self._ends_s[index] = (sounds[-1].time or time_s) + sounds[-1].samples / sounds[-1].rate
            time_s = end_s if min(end_s, time_s - end_s) > _AUDIBLE_HOLE_S else 0  # a late start is no hole
        # Each fault is named once. A decoder may also stumble on the packet that it starts from.
        if sounds != [] and time_s > (known[-1] + 1 if known else 0):
            known.append(time_s)
        return not self._routes[index]


def _works(
    excerpt: Excerpt, container: Container, routes: Routes, listen: Callable[[Packet], bool] | None = None
) -> bool:
    try:
        with open_video(excerpt.path) as (source, _), open_output(Path(os.devnull), container.muxer) as output:
            output.add_mux_stream("vp9" if container.is_matroska else "h264", width=16, height=16)
            tracks = OtherTracks(source, output, excerpt, routes)
            output.start_encoding()
            output.mux(tracks.packets(listen))  # type: ignore[arg-type]
    except MemoryError:
        raise
    except (ValueError, av.FFmpegError):
        return False
    return True


def _choices(track: Stream, container: Container) -> list[str | None]:
    if track.type == "attachment":
        return [None] if container.muxer == "matroska" else []
    if is_cover(track):
        return [None] if container.muxer in ("matroska", "mp4", "ipod") else []
    if not track.codec_context or track.type not in ("audio", "subtitle"):
        return []
    if track.type == "subtitle":
        return [None, container.subtitles]
    unplayable = container.muxer in ("mp4", "ipod") and track.codec_context.name.startswith(_UNPLAYABLE_IN_MP4)
    return [container.sound] if unplayable else [None, container.sound]


def _is_rebuilt(track: Stream) -> bool:
    """QuickTime keeps timecode and chapters in tracks, which its muxer makes anew from the tags."""
    return track.type == "data" and ("timecode" in track.metadata or track.discard == Discard.all)


def _name(track: Stream) -> str:
    codec = (
        track.codec_context.codec.canonical_name if track.codec_context else track.metadata.get("filename", "unknown")
    )
    return f"{'cover' if is_cover(track) else track.type} track {track.index} ({codec})"
