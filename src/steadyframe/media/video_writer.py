"""Write a video file with its source's timing, colour tags and sound."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av
from av.container import OutputContainer
from av.video.reformatter import VideoReformatter

from steadyframe.errors import SteadyframeError, warn
from steadyframe.image.pixels import linear_to_srgb
from steadyframe.media.clip import ClipInfo
from steadyframe.media.colour import FULL_RANGE, LIMITED_RANGE
from steadyframe.media.encoding import Encoding
from steadyframe.media.frame import ClipFrame
from steadyframe.media.other_tracks import OtherTracks
from steadyframe.media.video_frames import from_pixels
from steadyframe.media.video_reader import open_container
from steadyframe.storage import staged


def write_video(path: Path, frames: Iterable[ClipFrame], info: ClipInfo, encoding: Encoding) -> None:
    """`info` describes the frames, and its `path` is where sound and subtitles come from."""
    if info.linear:
        warn(f"Linear light is clipped at 1 and shown as sRGB in {path.name}. A folder of frames keeps it, as EXR.")
    with staged(path) as draft, ExitStack() as stack:
        with _ffmpeg_errors(path):
            output = av.open(str(draft), "w")
            stack.callback(_abandon, output)
            pictures = _PictureTrack(output, info, encoding)
            source = stack.enter_context(open_container(info.path)) if info.path.is_file() else None
            others = source and OtherTracks(source, output, path)
            output.start_encoding()
        for frame in frames:
            with _ffmpeg_errors(path):
                if others:
                    others.copy_until(frame.time_s)
                pictures.write(frame)
        with _ffmpeg_errors(path):
            pictures.write(None)
            if others:
                others.copy_until(None)
            output.close()


class _PictureTrack:
    def __init__(self, output: OutputContainer, info: ClipInfo, encoding: Encoding) -> None:
        self._output, self._info = output, info
        self._layout, self._reformatter = av.VideoFormat(encoding.layout), VideoReformatter()
        self._durations: dict[int, int] = {}
        stream = output.add_stream(encoding.encoder, info.rate, encoding.options, time_base=info.time_base)
        assert isinstance(stream, av.VideoStream)
        width, aspect = info.width, info.pixel_aspect
        # PyAV cannot set Matroska's display size, and only these two codecs carry it themselves.
        if aspect != 1 and output.format.name in ("matroska", "webm") and not encoding.encoder.startswith("libx26"):
            width, aspect = round(width * aspect), Fraction(1)
            warn(
                f"This format gets square pixels, so frames are stretched to {width}x{info.height} to keep their shape."
            )
        self._stream, encoder = stream, stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = width, info.height, encoding.layout
        encoder.time_base = info.time_base
        encoder.sample_aspect_ratio = aspect
        encoder.colorspace = info.colour.matrix
        encoder.color_range = FULL_RANGE if info.colour.full_range else LIMITED_RANGE
        encoder.color_primaries, encoder.color_trc = info.colour.primaries, info.colour.transfer
        encoder.thread_type = "AUTO"
        if encoding.encoder == "libx265" and "mp4" in output.format.name:
            encoder.codec_tag = "hvc1"  # Apple's players take no other

    def write(self, frame: ClipFrame | None) -> None:
        """None flushes the encoder."""
        for packet in self._stream.encode(self._convert(frame) if frame else None):
            # Encoders forget durations, and the last one decides how long the video is.
            packet.duration = self._durations.pop(packet.pts or 0, 0)
            self._output.mux(packet)

    def _convert(self, frame: ClipFrame) -> av.VideoFrame:
        if self._info.linear:
            frame = replace(frame, pixels=linear_to_srgb(frame.pixels))
        converted = from_pixels(frame, self._layout, self._info.colour, self._reformatter, self._stream.width)
        converted.time_base, converted.pts = self._info.time_base, self._ticks(frame.time_s)
        self._durations[converted.pts] = self._ticks(frame.duration_s)
        return converted

    def _ticks(self, seconds: Fraction) -> int:
        return round(seconds / self._info.time_base)


@contextmanager
def _ffmpeg_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        advice = "Free some space or choose another place" if isinstance(error, OSError) else "Try a .mkv output"
        raise SteadyframeError(f"Could not write {path}: {error.strerror}. {advice}.") from error


def _abandon(output: OutputContainer) -> None:
    """Close a file that may be broken, without hiding the error that broke it."""
    with suppress(av.FFmpegError):
        output.close()
