"""Transfer of a recording's audio to a new container, in a codec that browsers play."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import cast

import av
from av.audio.stream import AudioStream
from av.container import InputContainer, OutputContainer

log = logging.getLogger(__name__)

_AAC_SAMPLE_RATES = (44100, 48000)
_AAC_BIT_RATE_PER_CHANNEL = 80_000
_MAX_JITTER_SECONDS = 0.1  # a larger step back is a restart of the clock


class AudioTransfer:
    """Copies AAC streams and converts the others to AAC, without their metadata.

    Args:
        source: The input, which this object demuxes and the caller closes.
        output: The output, to which no packet has been written yet.
        video_start_time: The time of the first video frame on the input's clock, in seconds.

    Attributes:
        time_origin: The time on the input's clock that becomes 0: the start of the earliest stream.
    """

    def __init__(self, source: InputContainer, output: OutputContainer, video_start_time: float) -> None:
        self._source, self._output = source, output
        self._output_streams: dict[int, AudioStream] = {}
        self.time_origin = video_start_time
        for stream in source.streams.audio:
            if not stream.codec_context or not stream.codec_context.sample_rate:
                log.warning("audio stream %d cannot be decoded, and is omitted", stream.index)
                continue
            self._output_streams[stream.index] = self._add_stream(stream)
            if stream.start_time is not None and stream.time_base:
                self.time_origin = min(self.time_origin, float(stream.start_time * stream.time_base))
        self._packets = self._generate_packets()
        self._written_time = -math.inf

    def write_until(self, time: float = math.inf) -> None:
        """Write the audio up to `time` on the output's clock, in seconds. The default writes all that remains."""
        while self._written_time < time and (packet := next(self._packets, None)) is not None:
            self._written_time = float((packet.pts or 0) * packet.time_base)
            self._output.mux(packet)

    def _add_stream(self, stream: AudioStream) -> AudioStream:
        codec = stream.codec_context
        if codec.name == "aac":
            return self._output.add_stream_from_template(stream)
        sample_rate = codec.sample_rate if codec.sample_rate in _AAC_SAMPLE_RATES else _AAC_SAMPLE_RATES[-1]
        encoded = self._output.add_stream("aac", sample_rate)
        encoded.codec_context.layout = av.AudioLayout("mono" if codec.channels == 1 else "stereo")
        encoded.codec_context.bit_rate = _AAC_BIT_RATE_PER_CHANNEL * encoded.codec_context.channels
        return encoded

    def _generate_packets(self) -> Iterator[av.Packet]:
        inputs = {stream.index: stream for stream in self._source.streams.audio if stream.index in self._output_streams}
        if not inputs:
            return
        clocks = {index: _Clock(self.time_origin) for index in inputs}
        for packet in _demux_packets(self._source, tuple(inputs.values())):
            stream = cast(AudioStream, packet.stream)
            output_stream, clock = self._output_streams[stream.index], clocks[stream.index]
            if stream.codec_context.name != "aac":
                for frame in _decode_packet(packet):
                    time = frame.time
                    frame.time_base = Fraction(1, frame.sample_rate)
                    frame.pts = clock.convert_time(time, frame.samples, 1 / frame.sample_rate)
                    yield from output_stream.encode(frame)
            elif packet.size:
                unit = float(packet.time_base)
                start_time = None if packet.pts is None else packet.pts * unit
                packet.pts = packet.dts = clock.convert_time(start_time, packet.duration or 1, unit)
                packet.stream = output_stream
                yield packet
        for index, stream in inputs.items():
            if stream.codec_context.name != "aac":
                yield from self._output_streams[index].encode(None)


class _Clock:
    """Shifts one stream's times by an origin, and continues them across missing values and restarts."""

    def __init__(self, origin: float) -> None:
        self._origin = origin
        self._start_time = -math.inf
        self._end_time = 0.0

    def convert_time(self, time: float | None, duration: int, time_base: float) -> int:
        """Return the output timestamp for `time` in seconds. It and `duration` are in units of `time_base`."""
        start_time = self._end_time if time is None else time - self._origin
        if start_time < self._start_time + time_base / 2:
            if start_time < self._start_time - _MAX_JITTER_SECONDS:
                self._origin -= self._end_time - start_time
            start_time = self._end_time
        self._start_time, self._end_time = start_time, start_time + duration * time_base
        return round(start_time / time_base)


def _demux_packets(source: InputContainer, streams: tuple[AudioStream, ...]) -> Iterator[av.Packet]:
    try:
        yield from source.demux(streams)
    except av.FFmpegError as error:
        log.warning("the audio ends early, because the input is damaged: %s", error.strerror)


def _decode_packet(packet: av.Packet) -> list[av.AudioFrame]:
    try:
        return [frame for frame in packet.decode() if isinstance(frame, av.AudioFrame)]
    except av.InvalidDataError:  # a damaged packet leaves a gap, as in a player
        return []
