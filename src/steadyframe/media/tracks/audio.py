"""Audio tracks: copied, transcoded, and checked for damage."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import cast

import av
from av.container import OutputContainer

from steadyframe.media.video.demux import Packet

_TRANSCODED_RATE = 48_000
_BITS_PER_CHANNEL = 96_000
_MOST_CHANNELS = 8
_BLOCK_SAMPLES = 480
"""Transcoded audio is encoded in blocks this short, so that it can end on time however long its packets were."""
_PLAIN_PCM = ("pcm_s", "pcm_u", "pcm_f", "pcm_alaw", "pcm_mulaw")
_WITHOUT_LFE = {3: "3.0", 4: "quad", 6: "6.0", 7: "7.0", 8: "octagonal"}
"""FFmpeg's default layouts for most of these counts have an LFE channel, of which AAC keeps only the bass."""


class AudioCopier:
    def __init__(self, track: av.AudioStream, output: OutputContainer, length_s: Fraction | None) -> None:
        self.stream = output.add_stream_from_template(track)
        if _is_unlabelled(track.layout):  # which QuickTime's muxer refuses on closing
            self.stream.codec_context.layout = _layout_for(track.layout, "copy")
        name = track.codec_context.name
        self._can_be_cut = name.startswith(_PLAIN_PCM) and "planar" not in name
        self._rate, self._length_s = track.sample_rate, length_s
        # Matroska has no edit list to hide a lead-in, and would start the video late to make room for it.
        self._drops_lead_in = output.format.name in ("matroska", "webm")

    def convert(self, packet: Packet | None) -> Iterator[Packet]:
        if packet is not None and self._can_be_cut and packet.duration:
            packet = self._cut(packet)
        if packet is not None and not (self._drops_lead_in and (packet.pts or 0) < 0 and not _is_priming(packet)):
            packet.stream = self.stream
            yield packet

    def _cut(self, packet: Packet) -> Packet | None:
        """Trim a packet to the excerpt, to the sample: a packet of PCM can be half a second long."""
        start, tick_s = packet.pts or 0, packet.time_base
        if start >= 0 and (self._length_s is None or (start + (packet.duration or 0)) * tick_s <= self._length_s):
            return packet
        decoder = self.stream.codec_context
        width = decoder.channels * int("".join(filter(str.isdigit, decoder.name)) or 8) // 8
        first = max(0, round(-start * tick_s * self._rate))
        stop = packet.size if self._length_s is None else round((self._length_s - start * tick_s) * self._rate)
        if not (data := bytes(packet)[first * width : stop * width]):
            return None
        cut: Packet = av.Packet(data)
        cut.time_base, cut.is_keyframe = tick_s, True
        cut.pts = cut.dts = max(0, start)
        cut.duration = round(Fraction(len(data) // width, self._rate) / tick_s)
        return cut


class AudioTranscoder:
    """One unbroken run of samples from zero: holes become silence, and a change of layout or rate is converted."""

    def __init__(self, track: av.AudioStream, output: OutputContainer, length_s: Fraction | None, encoder: str) -> None:
        layout = _layout_for(track.layout, encoder) if track.channels <= _MOST_CHANNELS else av.AudioLayout("stereo")
        stream = output.add_stream(encoder, _TRANSCODED_RATE, layout=layout)
        self.stream = cast(av.AudioStream, stream)
        self.stream.codec_context.bit_rate = _BITS_PER_CHANNEL * layout.nb_channels
        self._resampler, self._format, self._samples = av.AudioResampler(), ("", "", 0), 0
        self._stop = math.inf if length_s is None else length_s * _TRANSCODED_RATE

    def convert(self, packet: Packet | None) -> Iterator[Packet]:
        if packet is None:
            yield from self._encode(None)
            yield from self.stream.encode(None)
            return
        for frame in map(self._relabelled, decoded(packet) or ()):
            if self._format != (form := audio_format_of(frame)):
                yield from self._encode(None)
                first = round(self._samples * frame.rate / _TRANSCODED_RATE)
                in_step = {"async": "1", "min_hard_comp": "0.02", "first_pts": str(first)}
                self._format = form
                self._resampler = av.AudioResampler(
                    self.stream.format, self.stream.layout, _TRANSCODED_RATE, _BLOCK_SAMPLES, in_step
                )
            yield from self._encode(frame)

    def _relabelled(self, frame: av.AudioFrame) -> av.AudioFrame:
        """With as many channels as the output, each goes through as it is. The resampler would mix them by name."""
        layout = self.stream.layout
        if frame.layout.nb_channels != layout.nb_channels or frame.layout.name == layout.name:
            return frame
        same = av.AudioFrame.from_ndarray(frame.to_ndarray(), frame.format.name, layout.name)
        same.rate, same.time_base, same.pts = frame.rate, frame.time_base, frame.pts
        return same

    def _encode(self, frame: av.AudioFrame | None) -> Iterator[Packet]:
        for resampled in self._resampler.resample(frame):
            if self._samples >= self._stop:
                return
            resampled.time_base, resampled.pts = Fraction(1, _TRANSCODED_RATE), self._samples
            self._samples += resampled.samples
            yield from self.stream.encode(resampled)


def decoded(packet: Packet) -> list[av.AudioFrame] | None:
    """A packet's frames, or None if it is damaged."""
    try:
        return cast(list[av.AudioFrame], packet.decode())
    except MemoryError:
        raise
    except av.FFmpegError:
        return None


def audio_format_of(frame: av.AudioFrame) -> tuple[str, str, int]:
    return frame.format.name, frame.layout.name, frame.rate


def _layout_for(own: av.AudioLayout, encoder: str) -> av.AudioLayout:
    """One with as many channels, which the encoder takes and codes whole. Real surround keeps its LFE."""
    count = own.nb_channels
    has_lfe = any(channel.name == "LFE" for channel in own.channels)
    # Opus has only layouts with an LFE for six channels or more, but by default codes that in full.
    if (count >= 6 and (has_lfe or encoder == "libopus")) or (own.name == "4.0" and encoder != "libopus"):
        return av.AudioLayout(f"{count}c")
    return av.AudioLayout(_WITHOUT_LFE.get(count, f"{count}c"))


def _is_unlabelled(layout: av.AudioLayout) -> bool:
    return layout.name.endswith("channels")


def _is_priming(packet: Packet) -> bool:
    """Whether it is the silence that an encoder put first, and not audio that was cut away."""
    return packet.has_sidedata("skip_samples")
