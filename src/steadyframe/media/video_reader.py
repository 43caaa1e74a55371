"""Read a video file."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.reformatter import VideoReformatter

from steadyframe.errors import SteadyframeError, warn
from steadyframe.image.pixels import Pixels
from steadyframe.media import video_frames
from steadyframe.media.clip import ClipInfo
from steadyframe.media.colour import FULL_RANGE, Colour, matrix_for
from steadyframe.media.frame import MAX_PIXELS, ClipFrame, check_size
from steadyframe.media.frame_folder import DEFAULT_RATE

_END_TOLERANCE_S = 0.25


class VideoFile:
    """Opening reads every packet without decoding it, which counts the frames and finds a truncated file early."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as (container, stream):
            count, self._span = _scan(container, stream, path)
        with self._open() as (container, stream):
            first = next(_decode(container, stream), None)
            if first is None:
                raise SteadyframeError(f"{path} holds no frame that can be decoded. Check that it plays.")
            self.info = _describe(path, stream, first, count)
        if first.interlaced_frame:
            warn(f"{path} is interlaced, and its combing looks like flicker. Deinterlace it first (ffmpeg -vf bwdif).")

    def frames(self, start: int = 0) -> Generator[ClipFrame, None, None]:
        info, reformatter = self.info, VideoReformatter()
        time, duration = Fraction(-(10**9)), Fraction(0)
        with self._open() as (container, stream):
            for index, frame in enumerate(_decode(container, stream)):
                stamp = frame.best_effort_timestamp
                if stamp is not None and stamp * info.time_base > time:
                    time = stamp * info.time_base
                else:  # raw streams have no times, and damaged ones repeat them
                    time = time + duration if index else Fraction(0)
                duration = frame.duration * info.time_base or 1 / info.rate
                if index < start:
                    continue
                pixels, alpha = video_frames.to_pixels(frame, info.colour, reformatter)
                if pixels.shape[:2] != (info.height, info.width):
                    raise SteadyframeError(f"{self.path} changes size at frame {index}. Split it there, or scale it.")
                yield ClipFrame(pixels, alpha, time, duration)

    def frame_near(self, share: float) -> Pixels:
        """The first frame that lies `share` of the way through the video, or later."""
        start, end = self._span
        target = int(start + share * (end - start))
        with self._open() as (container, stream):
            if end > start:
                container.seek(target, stream=stream)
            found = None
            for found in _decode(container, stream):
                if (found.pts or 0) >= target:
                    break
            if found is None:
                raise SteadyframeError(f"{self.path} has no frame that can be decoded {share:.0%} of the way in.")
            return video_frames.to_pixels(found, self.info.colour, VideoReformatter())[0]

    @contextmanager
    def _open(self) -> Iterator[tuple[InputContainer, av.VideoStream]]:
        try:
            with open_container(self.path) as container:
                streams = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
                if not streams or container.format.name == "tty":  # FFmpeg would render a text file as a terminal
                    raise SteadyframeError(f"{self.path} has no video stream. Give a video or a folder of frames.")
                if streams[0].codec_context is None:
                    raise SteadyframeError(f"{self.path} uses a codec that FFmpeg cannot decode. Convert it first.")
                check_size(self.path, streams[0].width, streams[0].height)
                yield container, streams[0]
        except av.FFmpegError as error:
            raise SteadyframeError(
                f"{self.path} is not a video, or is damaged or truncated ({error.strerror}). Check that it plays."
            ) from error


def open_container(path: Path) -> InputContainer:
    # An absolute path is never taken for a URL. Opening may decode a frame, so the limit applies there too.
    return av.open(str(path.absolute()), options={"max_pixels": str(2 * MAX_PIXELS)}, metadata_errors="replace")


def _decode(container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    decoder = stream.codec_context
    if decoder.name == "vp9" and "1" in (stream.metadata.get("alpha_mode"), stream.metadata.get("ALPHA_MODE")):
        decoder = av.CodecContext.create("libvpx-vp9", "r")  # FFmpeg's own VP9 decoder drops alpha
    for packet in container.demux(stream):
        yield from decoder.decode(packet)


def _scan(container: InputContainer, stream: av.VideoStream, path: Path) -> tuple[int, tuple[int, int]]:
    """The number of frames, and the first and last of their timestamps."""
    count, first, last, end_s, cut_short = 0, 2**62, 0, 0.0, False
    for packet in container.demux():
        if not packet.size:
            continue
        cut_short = packet.is_corrupt
        stamp = packet.dts if packet.pts is None else packet.pts
        if stamp is not None:
            end_s = max(end_s, float((stamp + (packet.duration or 0)) * packet.time_base))
        if packet.stream.index == stream.index and not packet.is_discard:
            count += 1
            first, last = min(first, stamp or 0), max(last, stamp or 0)
    declared_s = (container.duration or 0) / av.time_base
    tolerance_s = max(_END_TOLERANCE_S, 2 * end_s / max(count, 1))
    if cut_short or 0 < end_s < declared_s - tolerance_s:
        raise SteadyframeError(
            f"{path} is truncated: it ends at {end_s:.2f} s of {declared_s:.2f} s. Copy or download it again, "
            "or keep what is there with: ffmpeg -i FILE -c copy NEW_FILE"
        )
    return count, (min(first, last), last)


def _describe(path: Path, stream: av.VideoStream, first: av.VideoFrame, count: int) -> ClipInfo:
    layout, aspect = first.format, Fraction(stream.sample_aspect_ratio or 1)
    turned = video_frames.swaps_axes(first)
    rate = Fraction(stream.guessed_rate or stream.average_rate or DEFAULT_RATE)
    grey = layout.name.startswith(("gray", "ya", "mono"))
    colour = Colour(
        matrix=matrix_for(first.colorspace, first.width, first.height),
        full_range=not video_frames.is_rgb(layout)
        and (first.color_range == FULL_RANGE or (grey and not first.color_range)),
        primaries=first.color_primaries,
        transfer=first.color_trc,
    )
    return ClipInfo(
        path=path,
        frames=count,
        width=first.height if turned else first.width,
        height=first.width if turned else first.height,
        rate=rate,
        time_base=Fraction(stream.time_base or 1 / rate),
        bits=video_frames.bits_of(layout),
        alpha=video_frames.has_alpha(layout),
        full_chroma=layout.name.startswith(("yuv444", "yuvj444", "yuva444")),
        sound=bool(stream.container.streams.audio),
        pixel_aspect=1 / aspect if turned else aspect,
        colour=colour,
    )
