"""Read a video file."""

import copy
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from steadyframe.errors import SteadyframeError, some, warn
from steadyframe.media.clip import ClipFrame, Source, as_described, clock, with_alpha_checked
from steadyframe.media.colour import check_matrix
from steadyframe.media.tracks.excerpt import Excerpt
from steadyframe.media.video.decoder import DecodedFrame, IndexedFrame, decode, keyframes_for, progressive
from steadyframe.media.video.demux import crop_of, is_animated_avif, is_broadcast, open_video, probe_for_tracks
from steadyframe.media.video.pixel_formats import describe, dropped_side_data, to_frame
from steadyframe.media.video.scan import scan
from steadyframe.media.video.timeline import timeline_of

_SAME_DAMAGE_S = 2


class VideoFile(Source):
    """Its times begin at zero, with the first video or audio. It holds no open file, and can be pickled."""

    def __init__(self, path: Path) -> None:
        self.path, self._file, self._scan = path, path.absolute(), scan(path)
        packets, empty = self._scan.packets, SteadyframeError(f"{path} holds no frame that can be decoded.")
        if not packets["shown"].any():
            raise empty
        with open_video(path) as (container, stream):
            time_base = Fraction(stream.time_base or 1 / self._scan.rate)
            timeline = timeline_of(packets, time_base, self._scan.rate, broadcast=is_broadcast(container))
            with closing(decode(path, packets, timeline.indices, 0)) as frames:
                if (first := next(frames, None)) is None:
                    raise empty
            check_matrix(first.frame.colorspace, path)
            timeline = timeline.without_first(first.number)  # a cut may open on frames that need what was cut away
            self.timeline = timeline.shifted(-min([int(timeline.ticks[0]), *_audio_starts(container, time_base)]))
            is_animation = container.format.name in ("gif", "apng") or is_animated_avif(container)
            self._crop = crop_of(container, stream)
            info = describe(path, stream, first.frame, len(timeline), self._crop)
        self._probe_bytes, has_audio = probe_for_tracks(path)
        self.info = replace(info, rate=self._scan.rate, has_audio=has_audio, misread_by_version_1=any(self._crop))
        self.dropped_side_data, self.audio_checksum = dropped_side_data(first.frame), self._scan.audio_checksum
        self.info = with_alpha_checked(self)
        if first.number and timeline.indices[0] < 0:  # more are lost than the B-frames that open a cut
            warn(f"The first {first.number} frames of {path} cannot be decoded, and are left out.")
        self._warn_of_gaps([] if is_animation else timeline.holes())  # an animation may pause

    def frames(self, start: int = 0) -> Generator[ClipFrame, None, None]:
        with self.reading() as frame_at:
            yield from map(frame_at, range(start, self.info.frames))

    @contextmanager
    def reading(self) -> Iterator[Callable[[int], ClipFrame]]:
        info, reformatter, packets, indices = self.info, VideoReformatter(), self._scan.packets, self.timeline.indices
        frames: Iterator[IndexedFrame] = iter(())
        place = info.frames

        def frame_at(index: int) -> ClipFrame:
            nonlocal frames, place
            if index <= place or (index > place + 1 and self._keyframe_for(index) > place):
                decoder.close()
                decoded = decode(self._file, packets, indices, max(0, index - 1))  # for deinterlacing
                frames = progressive(self._with_damage_named(decoder.enter_context(closing(decoded))), self.path)
            place, frame = next((one for one in frames if one[0] >= index), (index, None))
            if frame is None:
                raise SteadyframeError(f"{self.path} has changed since it was opened. Run the command again.")
            check_matrix(frame.colorspace, self.path)
            time = self.time_of(index)
            picture = to_frame(frame, (info.width, info.height), reformatter, self._crop)
            return as_described(replace(picture, time_s=time, duration_s=self.time_of(index + 1) - time), info)

        with ExitStack() as decoder:
            yield frame_at

    def scaled(self, size: tuple[int, int]) -> "VideoFile":
        """The same clip, converted straight to this width and height, unless it has a crop or alpha."""
        clip = copy.copy(self)
        if not any(self._crop) and not self.info.alpha:
            clip.info = replace(self.info, width=size[0], height=size[1])
        return clip

    def time_of(self, index: int) -> Fraction:
        return int(self.timeline.ticks[index]) * self.info.time_base

    def checksum(self, frames: range) -> int:
        return self._scan.checksum

    def sampled_checksum(self, frames: range) -> int:
        return self._scan.sampled_checksum

    def excerpt(self, first_frame: int, start_s: Fraction, end_s: Fraction | None) -> Excerpt:
        """What plays in this stretch of time. With no end, each track runs to its own."""
        offsets_s = tuple(offset * self.info.time_base - start_s for offset in self.timeline.offsets)
        return Excerpt(
            self._file, offsets_s, first_frame, None if end_s is None else end_s - start_s, self._probe_bytes
        )

    def _warn_of_gaps(self, holes: list[int]) -> None:
        if places := {*holes, *map(self.timeline.gap_near, self._scan.skips)}:
            times = some((clock(self.time_of(index)) for index in sorted(places)), 10)
            warn(f"{self.path} is damaged at {times}, or dropped frames there. What is left keeps its timing.")

    def _keyframe_for(self, index: int) -> int:
        indices = self.timeline.indices
        return int(indices[keyframes_for(index, self._scan.packets, indices)].max(initial=0))

    def _with_damage_named(self, decoded: Iterator[DecodedFrame]) -> Iterator[IndexedFrame]:
        last_s = None
        for one in decoded:
            if one.damaged:
                time_s = self.time_of(one.number)
                if last_s is None or time_s > last_s + _SAME_DAMAGE_S:
                    warn(f"{self.path} is damaged at {clock(time_s)}. Where a frame is lost, the one before is held.")
                last_s = time_s
            yield one.number, one.frame


def _audio_starts(container: InputContainer, time_base: Fraction) -> list[int]:
    """In the video's ticks. An encoder's priming, which comes before zero, does not count."""
    starts_s = ((track.start_time or 0) * (track.time_base or 0) for track in container.streams.audio)
    return [max(0, round(start_s / time_base)) for start_s in starts_s]
