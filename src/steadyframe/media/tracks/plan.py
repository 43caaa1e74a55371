"""Decide whether to copy, transcode or drop each track, before the render, by muxing it to the null device.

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
from steadyframe.media.clip import clock
from steadyframe.media.tracks.audio import audio_format_of, decoded
from steadyframe.media.tracks.excerpt import Excerpt
from steadyframe.media.tracks.remux import Remuxer, TrackPlan
from steadyframe.media.video.codecs import ContainerFormat
from steadyframe.media.video.demux import Packet, is_animated_avif, is_cover
from steadyframe.media.video.writer import open_output

_TRIAL_S = Fraction(1)
_AUDIBLE_HOLE_S = 0.04
_UNPLAYABLE_IN_MP4 = ("pcm", "vorbis")  # the muxer takes them, but players give noise or nothing


def plan_tracks(excerpt: Excerpt, container: ContainerFormat, suffix: str) -> TrackPlan:
    """Whatever is not copied bit for bit is warned of, and so is damage in the audio."""
    with excerpt.open() as (source, video):
        tracks = [one for one in source.streams if one.index != video.index and not _is_made_by_muxer(one)]
        tracks = [] if is_animated_avif(source) else tracks  # they are its still and its alpha
        names = {track.index: _name(track) for track in tracks}
        choices = {track.index: _choices(track, container) for track in tracks}
        aac = {track.index for track in tracks if track.codec_context and track.codec_context.name == "aac"}

    def first_that_mux(trial: Excerpt) -> dict[int, str | None]:
        for index, encoders in choices.items():
            while encoders and not _can_mux(trial, container, {index: encoders[0]}):
                del encoders[0]
        return {index: encoders[0] for index, encoders in choices.items() if encoders}

    plan = first_that_mux(replace(excerpt, length_s=_TRIAL_S))
    inspector = _AudioInspector(plan)
    if plan and not _can_mux(excerpt, container, plan, inspector):
        plan = first_that_mux(excerpt)
    # AAC's layout is stored once, in the header, so a copy would play only as far as the first change.
    plan |= {index: container.audio_encoder for index in aac & set(plan) if len(inspector.formats[index]) > 1}
    for index, name in names.items():
        if index not in plan:
            warn(f"The {name} is dropped, as it cannot be copied into a {suffix} file.")
        elif plan[index]:
            warn(f"A {suffix} file cannot hold {name}, so it is transcoded with {plan[index]}.")
        if seconds := inspector.damage_s[index]:
            warn(f"The {name} of {excerpt.path} is damaged at {some(map(clock, seconds), 10)}, or has a hole there.")
    return plan


class _AudioInspector:
    """Decodes each audio packet, to find damage and changes of format.

    It holds back the packets of tracks that will be transcoded, since that is slow and a short trial has passed.
    """

    def __init__(self, plan: TrackPlan) -> None:
        self._plan = plan
        self.formats: dict[int, set[object]] = defaultdict(set)
        self.damage_s: dict[int, list[float]] = defaultdict(list)
        self._ends_s: dict[int, float] = {}

    def __call__(self, packet: Packet) -> bool:
        if packet.stream.type != "audio":
            return True
        index, frames = packet.stream_index, decoded(packet)
        self.formats[index].update(map(audio_format_of, frames or ()))
        time_s, known = (packet.pts or 0) * float(packet.time_base), self.damage_s[index]
        if frames:
            end_s = self._ends_s.get(index, math.inf)
            self._ends_s[index] = (frames[-1].time or time_s) + frames[-1].samples / frames[-1].rate
            time_s = end_s if min(end_s, time_s - end_s) > _AUDIBLE_HOLE_S else 0  # a late start is no hole
        # Each fault is named once. A decoder may also stumble on the packet that it starts from.
        if frames != [] and time_s > (known[-1] + 1 if known else 0):
            known.append(time_s)
        return not self._plan[index]


def _can_mux(
    excerpt: Excerpt, container: ContainerFormat, plan: TrackPlan, inspect: Callable[[Packet], bool] | None = None
) -> bool:
    try:
        with excerpt.open() as (source, _), open_output(Path(os.devnull), container.muxer) as output:
            output.add_mux_stream("vp9" if container.is_matroska else "h264", width=16, height=16)
            tracks = Remuxer(source, output, excerpt, plan)
            output.start_encoding()
            output.mux(tracks.packets(inspect))  # type: ignore[arg-type]
    except MemoryError:
        raise
    except (ValueError, av.FFmpegError):
        return False
    return True


def _choices(track: Stream, container: ContainerFormat) -> list[str | None]:
    if container.muxer == "gif":
        return []
    if track.type == "attachment":
        return [None] if container.muxer == "matroska" else []
    if is_cover(track):
        return [None] if container.muxer in ("matroska", "mp4", "ipod") else []
    if not track.codec_context or track.type not in ("audio", "subtitle"):
        return []
    if track.type == "subtitle":
        return [None, container.subtitle_encoder]
    unplayable = container.muxer in ("mp4", "ipod") and track.codec_context.name.startswith(_UNPLAYABLE_IN_MP4)
    return [container.audio_encoder] if unplayable else [None, container.audio_encoder]


def _is_made_by_muxer(track: Stream) -> bool:
    """QuickTime keeps timecode and chapters in tracks, which its muxer makes anew from the tags."""
    return track.type == "data" and ("timecode" in track.metadata or track.discard == Discard.all)


def _name(track: Stream) -> str:
    codec = (
        track.codec_context.codec.canonical_name if track.codec_context else track.metadata.get("filename", "unknown")
    )
    return f"{'cover' if is_cover(track) else track.type} track {track.index} ({codec})"
