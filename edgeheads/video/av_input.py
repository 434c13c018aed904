"""Opening of files and URLs with PyAV: FFmpeg's options, stream selection, and the causes of failures."""

from __future__ import annotations

import errno
import socket
import ssl
from datetime import datetime, timezone
from urllib.parse import urlsplit

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from edgeheads.imaging import IMAGE_SUFFIXES
from edgeheads.video import tls
from edgeheads.video.source import DEFAULT_TCP_PORTS, TLS_SCHEMES, Source, SourceError

OPEN_TIMEOUT_SECONDS = 8.0
READ_TIMEOUT_SECONDS = 5.0
KEYFRAME_TIMEOUT_SECONDS = 15.0  # decoding starts at a keyframe, and low-bandwidth cameras use long keyframe intervals
NOT_A_VIDEO_REASON = "not a video, or too damaged to open"
STILL_IMAGE_REASON = (
    "the URL is a still image: set interval (--interval SECONDS) to poll it as a snapshot camera, "
    "or use edgeheads detect"
)

_CONNECT_PROBE_TIMEOUT_SECONDS = 2.0
_MIN_CREATION_YEAR = 1971  # a recorder whose clock is unset writes the epoch of 1904 or 1970


def is_playlist(source: Source) -> bool:
    """Return whether `source` is an HLS URL, whose frames arrive in bursts of several seconds."""
    return source.kind == "url" and urlsplit(source.target).path.lower().endswith(".m3u8")


def open_container(source: Source) -> InputContainer:
    """Open a file or a URL. The caller closes the container.

    Raises:
        SourceError: If it cannot be opened. The reason is FFmpeg's, and contains no credentials.
    """
    if source.kind == "file" and source.target.suffix.lower() in IMAGE_SUFFIXES - {".gif"}:
        reason = "a still image, not a video: use `edgeheads detect`, or pass its directory"
        raise SourceError(source.display_name, reason)
    try:
        if source.kind == "file":
            return av.open(f"file:{source.target.absolute()}")
        if is_playlist(source) and source.target.startswith("https"):
            return _open_https_playlist(source)
        read_timeout = KEYFRAME_TIMEOUT_SECONDS if is_playlist(source) else READ_TIMEOUT_SECONDS
        options = _build_network_options(source)
        return av.open(source.target, container_options=options, timeout=(OPEN_TIMEOUT_SECONDS, read_timeout))
    except (av.FFmpegError, OSError, UnicodeError) as error:
        # Not chained, because PyAV's error contains the complete URL.
        raise SourceError(source.display_name, describe_failure(source, error)) from None


def select_video_stream(container: InputContainer) -> VideoStream | None:
    """Return the main video stream, which is neither a cover image nor a one-frame preview. None if there is none."""
    streams = [
        stream
        for stream in container.streams.video
        if stream.codec_context
        and stream.codec_context.name != "ansi"  # FFmpeg decodes a text file as a video of a terminal
        and not stream.disposition & Disposition.attached_pic
    ]
    return max(
        streams,
        key=lambda stream: (stream.frames != 1, stream.codec_context.width * stream.codec_context.height),
        default=None,
    )


def read_creation_time(container: InputContainer, stream: VideoStream) -> datetime | None:
    """Return the UTC time at which the recording started, or None if its metadata has no plausible one."""
    text = container.metadata.get("creation_time") or stream.metadata.get("creation_time") or ""
    try:
        creation_time = datetime.fromisoformat(text.replace("Z", "+00:00"))
    except ValueError:
        return None
    if creation_time.year < _MIN_CREATION_YEAR:
        return None
    return creation_time.replace(tzinfo=creation_time.tzinfo or timezone.utc).astimezone(timezone.utc)


def describe_failure(source: Source, error: Exception) -> str:
    """Return the cause of `error`, which occurred before the first frame of `source`. It does not contain the URL."""
    cause = getattr(error, "strerror", None) or type(error).__name__
    if source.kind == "file":
        if isinstance(error, OSError) and error.errno != errno.EIO:
            return cause.lower()
        return f"{NOT_A_VIDEO_REASON}: {cause}" if source.target.stat().st_size else "the file is empty"
    if isinstance(error, av.error.HTTPClientError):
        return f"{cause}: check the path, the user name and the password"
    if connection_failure := _diagnose_connection(source):
        return connection_failure
    if isinstance(error, av.error.ExitError | TimeoutError):
        return "the source delivered no video before the timeout"
    return f"the source delivered no video: {cause}"


def _open_https_playlist(source: Source) -> InputContainer:
    """Download in Python, because FFmpeg's HLS demuxer does not apply the TLS options to segments."""
    from edgeheads.video.http_client import HttpClient  # deferred, because it imports httpx

    return av.open(
        source.target,
        format="hls",
        container_options={"http_persistent": "0", "http_multiple": "0"},  # both require FFmpeg's own connections
        timeout=KEYFRAME_TIMEOUT_SECONDS,
        io_open=HttpClient(source.ca_file, READ_TIMEOUT_SECONDS).fetch_hls_resource,
    )


def _build_network_options(source: Source) -> dict[str, str]:
    parts = urlsplit(source.target)
    options = {"rtsp_flags": "prefer_tcp"} if parts.scheme.startswith("rtsp") else {}
    if parts.scheme == "http":
        # FFmpeg would follow a redirect or a playlist entry to HTTPS without the TLS options. See `probe_http_source`.
        return {"protocol_whitelist": "http,tcp,crypto,data"}
    if parts.scheme not in TLS_SCHEMES:
        return options
    # Verification is off by default before FFmpeg 9, and the path of the trust store is fixed when a wheel is built.
    options["tls_verify"] = "1"
    if ca_file := source.ca_file or tls.find_system_ca_file():
        options["ca_file"] = str(ca_file)
    if source.ca_file:
        port = parts.port or DEFAULT_TCP_PORTS[parts.scheme] or 0
        if pinned_name := tls.find_pinned_name(parts.hostname, port, source.ca_file):
            options["verifyhost"] = pinned_name
    return options


def _diagnose_connection(source: Source) -> str | None:
    """Repeat the connection and the TLS handshake, whose failures FFmpeg reports only as "Input/output error"."""
    parts = urlsplit(source.target)
    port = parts.port or DEFAULT_TCP_PORTS.get(parts.scheme)
    if parts.scheme not in DEFAULT_TCP_PORTS or port is None:
        return None
    try:
        if parts.scheme in TLS_SCHEMES:
            tls.fetch_certificate(parts.hostname, port, tls.create_tls_context(parts.hostname, port, source.ca_file))
        else:
            socket.create_connection((parts.hostname, port), timeout=_CONNECT_PROBE_TIMEOUT_SECONDS).close()
    except ssl.SSLCertVerificationError as error:
        return f"the certificate is not trusted ({error.verify_message}): set ca_file to the camera's own certificate"
    except (OSError, UnicodeError) as error:
        return f"cannot connect: {getattr(error, 'strerror', None) or error}"
    return None
