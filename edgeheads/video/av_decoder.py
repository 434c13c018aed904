"""The `Decoder` implementation for files and network streams, which uses PyAV."""

from __future__ import annotations

import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from itertools import islice
from typing import cast

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from edgeheads.imaging import ImageArray
from edgeheads.imaging.conversion import check_image_size
from edgeheads.utils.concurrency import count_usable_cores
from edgeheads.utils.errors import InputError
from edgeheads.video import av_input
from edgeheads.video.rotation import rotate_image
from edgeheads.video.source import DEFAULT_FPS, MAX_PLAUSIBLE_FPS, Source, SourceError
from edgeheads.video.timeline import Timeline

_DURATION_TOLERANCE_SECONDS = 0.5  # headers round the duration
_ASPECT_RATIO_TOLERANCE = 0.01
# The demuxers that read the duration from a header. The others estimate it from the data that is present.
_DECLARED_DURATION_FORMATS = {"mov", "matroska", "avi", "asf", "flv", "hls"}


class PyAVDecoder:
    """Decodes the main video stream of a file or a URL to upright images with square pixels. See `Decoder`.

    `presentation_time` is on the container's clock, which its audio streams share.
    """

    def __init__(self, source: Source) -> None:
        self._source = source
        self._container = av_input.open_container(source)
        self._format_name = self._container.format.name.partition(",")[0]
        self._reformatter = VideoReformatter()  # one for all frames, so that its scaler is initialized once
        self.is_segmented = av_input.is_playlist(source)
        self.is_keyframe = True
        self.presentation_time = 0.0
        self.damage: str | None = None
        self._decoded_count = 0
        self._rotation = 0
        self._first_image: ImageArray | None = None
        self._read_error: av.FFmpegError | OSError | None = None
        try:
            self._open_stream()
        except BaseException:
            self._container.close()
            raise

    def read(self) -> ImageArray | None:
        first_image, self._first_image = self._first_image, None
        return next(self._images, None) if first_image is None else first_image

    def close(self) -> None:
        self._images.close()
        self._container.close()

    def _open_stream(self) -> None:
        source = self._source
        if (stream := av_input.select_video_stream(self._container)) is None:
            raise SourceError(source.display_name, "not a video: it has no video stream that can be decoded")
        self._stream, codec = stream, stream.codec_context
        try:
            check_image_size(codec.width or 1, codec.height or 1)  # 0 until a live stream's first keyframe
        except InputError as error:
            raise SourceError(source.display_name, str(error)) from None
        # Each additional decoding thread adds one frame of latency and competes with the detector for a core.
        codec.thread_count = min(max(count_usable_cores() // 2, 1), 3 if source.recorded else 2)
        codec.thread_type = "AUTO"
        # The average rate of a raw stream is FFmpeg's default. The guessed rate is the one in its parameter sets.
        is_raw = self._container.format.flags & av.format.Flags.no_timestamps.value
        rates = [stream.guessed_rate] if is_raw else [stream.average_rate, stream.guessed_rate]
        self.fps = next((float(rate) for rate in rates if rate and 0 < float(rate) <= MAX_PLAUSIBLE_FPS), DEFAULT_FPS)
        duration = max(self._container.duration or 0, 0) / av.time_base
        video_duration = max(stream.duration or 0, 0) * float(stream.time_base or 0) or duration
        self.frame_count = stream.frames or round(video_duration * self.fps) or None
        # FFmpeg shortens the duration of a truncated AVI file, but not its frame count.
        self._declared_duration = (
            stream.frames * float(stream.time_base or 0) if self._format_name == "avi" else duration
        )
        self.creation_time = av_input.read_creation_time(self._container, stream)
        self._images = self._generate_images()
        self._first_image = next(self._images, None)
        if self._first_image is None:
            reason = av_input.NOT_A_VIDEO_REASON if source.kind == "file" else "the source delivered no video"
            if self._read_error:
                reason = av_input.describe_failure(source, self._read_error)
            raise SourceError(source.display_name, reason)

    def _generate_images(self) -> Generator[ImageArray, None, None]:
        timeline, time_base = Timeline(self.fps), float(self._stream.time_base or 0)
        for frame in self._generate_frames():
            # AVI stores decoding timestamps only, so the `pts` that FFmpeg derives is out of order with B-frames.
            ticks = frame.dts if self._format_name == "avi" else frame.pts
            timestamp = None if ticks is None else ticks * time_base
            self.presentation_time = timeline.assign_time(timestamp, frame.duration * time_base)
            self.is_keyframe = frame.key_frame
            if not self._decoded_count:
                self._rotation = -90 * round(frame.rotation / 90)  # FFmpeg's angle is counterclockwise
            self._decoded_count += 1
            yield self._convert_frame(frame)

    def _generate_frames(self) -> Generator[av.VideoFrame, None, None]:
        """Decode until the end of the stream or a timeout, and then set `damage` if the data ended early."""
        end_time, is_last_packet_partial = 0.0, False
        deadline = time.monotonic() + av_input.KEYFRAME_TIMEOUT_SECONDS
        try:
            for packet in self._generate_packets():
                is_last_packet_partial = packet.is_corrupt
                ticks = max(packet.pts or 0, packet.dts or 0) + (packet.duration or 0)
                end_time = max(end_time, ticks * float(packet.time_base or 0))
                if packet.stream_index == self._stream.index:
                    for frame in self._decode_packet(packet):
                        yield frame
                        deadline = time.monotonic() + av_input.KEYFRAME_TIMEOUT_SECONDS
                if self._source.kind == "url" and time.monotonic() > deadline:
                    return  # a camera that still sends audio, or packets that cannot be decoded
        except (av.FFmpegError, OSError) as error:
            self._read_error = error
        yield from self._decode_packet(None)
        tolerance = max(_DURATION_TOLERANCE_SECONDS, 2 / self.fps)
        has_ended_early = is_last_packet_partial or end_time < self._declared_duration - tolerance
        if self._read_error or (has_ended_early and self._format_name in _DECLARED_DURATION_FORMATS):
            cause = f": {self._read_error.strerror}" if self._read_error else ""
            position = f"{self._decoded_count / self.fps:.1f} s, after {self._decoded_count} frames"
            self.damage = self.damage or f"cut off or damaged: the video stops at {position}{cause}"

    def _generate_packets(self) -> Iterator[av.Packet]:
        """Demux all streams, because the declared duration is that of the longest one.

        Raises:
            SourceError: If an HTTP source contains one image. Only a second image distinguishes raw Motion JPEG.
        """
        # PyAV's flush packets and AVI's placeholders for dropped frames are empty.
        packets = (packet for packet in self._container.demux() if packet.size)
        if self._source.is_http and (self._format_name in ("image2", "mjpeg") or self._format_name.endswith("_pipe")):
            first_packets = []
            with suppress(OSError):  # FFmpeg may report the end of a response without Content-Length as an I/O error
                for packet in islice(packets, 2):
                    first_packets.append(packet)
            if len(first_packets) == 1:
                raise SourceError(self._source.display_name, av_input.STILL_IMAGE_REASON)
            yield from first_packets
        yield from packets

    def _decode_packet(self, packet: av.Packet | None) -> list[av.VideoFrame]:
        """Return the frames that `packet` completes. None flushes the decoder."""
        try:
            return self._stream.codec_context.decode(packet)
        except av.FFmpegError as error:
            if self._decoded_count and not self.damage:  # a valid recording may start between two keyframes
                position = self._decoded_count / self.fps
                self.damage = f"damaged from {position:.1f} s: some frames could not be decoded: {error.strerror}"
            return []

    def _convert_frame(self, frame: av.VideoFrame) -> ImageArray:
        # Non-square pixels distort heads, which lowers recall. The shorter side is enlarged, so no detail is lost.
        aspect_ratio = float(self._stream.sample_aspect_ratio or self._stream.codec_context.sample_aspect_ratio or 1)
        width, height = frame.width, frame.height
        if abs(aspect_ratio - 1) > _ASPECT_RATIO_TOLERANCE and 1 / 4 <= aspect_ratio <= 4:
            width = 2 * round(width * aspect_ratio / 2) if aspect_ratio > 1 else width
            height = 2 * round(height / aspect_ratio / 2) if aspect_ratio < 1 else height
        converted = self._reformatter.reformat(frame, width, height, "bgr24", threads=1)
        image = cast(ImageArray, np.ascontiguousarray(converted.to_ndarray()))
        return rotate_image(image, self._rotation)
