"""YUV4MPEG2 on standard input and output, as ffmpeg and vspipe speak it."""

import itertools
import sys
import zlib
from array import array
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from fractions import Fraction

import av
from av.video.reformatter import VideoReformatter

from steadyframe.errors import SteadyframeError, warn
from steadyframe.media.clip import PIPE, ClipFrame, ClipInfo, Source, check_size
from steadyframe.media.colour import BT2020, UNSPECIFIED, Colour, matrix_for
from steadyframe.media.video.decoder import progressive
from steadyframe.media.video.demux import SIZE_LIMIT
from steadyframe.media.video.pixel_formats import describe, from_frame, planes_of, to_frame

_MOST_OPENING_FRAMES = 250
_MOST_OPENING_PIXELS = 100_000_000


class PipedClip(Source):
    """Standard input. Its opening frames are buffered for probing, and `info` counts only those.

    `frames` runs on to the end of the pipe, but the later frames can be read only once.
    """

    def __init__(self) -> None:
        if sys.stdin.isatty():
            raise SteadyframeError("Nothing is piped in. Try: ffmpeg -i FILE -f yuv4mpegpipe - | steadyframe ...")
        self._received, self._checksums = 0, array("L")
        try:
            container = av.open(self, "r", "yuv4mpegpipe", SIZE_LIMIT)
        except av.FFmpegError as error:
            raise SteadyframeError("Standard input is not Y4M. With ffmpeg, write -f yuv4mpegpipe.") from error
        stream = container.streams.video[0]
        check_size(PIPE, stream.width, stream.height)
        self._rest = progressive(enumerate(self._decoded(stream)), PIPE)
        count = min(_MOST_OPENING_FRAMES, _MOST_OPENING_PIXELS // (stream.width * stream.height))
        self._opening = list(itertools.islice(self._rest, count))
        if not self._opening:
            raise SteadyframeError("Standard input holds no frame. Check the program that writes it.")
        self.info = describe(PIPE, stream, self._opening[0][1], len(self._opening))

    def frames(self, start: int = 0) -> Generator[ClipFrame, None, None]:
        info, reformatter = self.info, VideoReformatter()
        for index, frame in itertools.chain(self._opening, self._rest):
            if index >= start:
                picture = to_frame(frame, (info.width, info.height), reformatter)
                yield replace(picture, time_s=self.time_of(index), duration_s=1 / info.rate)

    def time_of(self, index: int) -> Fraction:
        return index / self.info.rate

    def checksum(self, frames: range) -> int:
        """This reads the pipe up to the last of `frames`, and discards what it reads."""
        while len(self._checksums) < frames.stop and next(self._rest, None):
            pass
        return zlib.crc32(repr(self._checksums[frames.start : frames.stop].tolist()).encode())

    def sampled_checksum(self, frames: range) -> int:
        return zlib.crc32(b"".join(planes_of(frame)[0][frame.height // 2].tobytes() for _, frame in self._opening))

    def read(self, size: int) -> bytes:
        """FFmpeg reads through this. It counts the bytes, since FFmpeg ignores a stream that ends inside a frame."""
        data = sys.stdin.buffer.read1(size)  # type: ignore[union-attr]
        self._received += len(data)
        return data

    def _decoded(self, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
        assert isinstance(stream.container, av.container.InputContainer)
        end = 0
        try:
            for packet in stream.container.demux(stream):
                end = max(end, (packet.pos or 0) + packet.size)
                if packet.size:
                    self._checksums.append(zlib.crc32(memoryview(packet)))
                yield from packet.decode()
        except av.InvalidDataError as error:
            raise SteadyframeError(
                "Standard input stops being Y4M midway. Check the program that writes it."
            ) from error
        if end and self._received > end:
            raise SteadyframeError("Standard input ends inside a frame. Check the program that writes it.")


def write_pipe(frames: Iterable[ClipFrame], info: ClipInfo) -> None:
    """Y4M has one rate, so a frame that lasts longer is repeated, to stay in step with audio that is added later."""
    bits = next(bits for bits in (8, 10, 12, 16) if bits >= min(info.bits, 16))
    chroma = "444" if info.full_chroma else "420"
    pixel_format, reformatter = av.VideoFormat(f"yuv{chroma}p" + (f"{bits}le" if bits > 8 else "")), VideoReformatter()
    # It has no tag for the matrix either, so readers go by the size.
    matrix = BT2020 if info.colour.matrix == BT2020 else matrix_for(UNSPECIFIED, info.width, info.height)
    colour, rate, aspect = Colour(matrix, info.colour.full_range), info.rate, info.pixel_aspect
    if info.alpha:
        warn("Alpha is dropped, as Y4M has none. A .mov, .mkv or .webm file or a folder of frames keeps it.")
    if matrix == BT2020:
        warn("Y4M has no colour tags. Tell the program that reads it that this is BT.2020, and its transfer curve.")
    # FFmpeg's muxer would lose the pixel aspect, which PyAV cannot set on a stream.
    _send(
        f"YUV4MPEG2 W{info.width} H{info.height} F{rate.numerator}:{rate.denominator} Ip "
        f"A{aspect.numerator}:{aspect.denominator} C{chroma}{f'p{bits}' if bits > 8 else 'mpeg2' * (chroma == '420')} "
        f"XCOLORRANGE={'FULL' if colour.full_range else 'LIMITED'}\n".encode()
    )
    owed = Fraction(0)
    for frame in frames:
        planes = planes_of(from_frame(frame, pixel_format, colour, reformatter, info.width))
        owed += frame.duration_s * rate
        for _ in range(max(1, round(owed))):
            _send(b"".join([b"FRAME\n", *(plane.tobytes() for plane in planes)]))
            owed -= 1


def _send(data: bytes) -> None:
    try:
        with open(1, "wb", closefd=False) as out:  # not sys.stdout, which a command points away from its result
            out.write(data)
    except OSError as error:
        raise SteadyframeError(f"Could not write to standard output: {error.strerror}. Check what reads it.") from error
