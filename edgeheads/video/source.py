"""Parsing of source specifications: paths, URLs, GStreamer pipelines, camera indices and image sequences."""

from __future__ import annotations

import os
import re
import ssl
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from numbers import Integral
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

import numpy as np

from edgeheads.utils.errors import InputError
from edgeheads.utils.redaction import escape_credentials, redact_credentials

SourceLike = str | int | os.PathLike[str] | Iterable[Any]
SourceKind = Literal["file", "directory", "images", "device", "url", "pipeline"]

DEFAULT_FPS = 25.0  # for a source that declares no plausible frame rate
MAX_PLAUSIBLE_FPS = 240
TLS_SCHEMES = ("rtsps", "https", "rtmps")
DEFAULT_TCP_PORTS = {"rtsp": 554, "rtsps": 322, "http": 80, "https": 443, "rtmp": 1935, "rtmps": 443, "tcp": None}
_DATAGRAM_SCHEMES = ("udp", "rtp")
_URL_SCHEMES = (*DEFAULT_TCP_PORTS, *_DATAGRAM_SCHEMES)
_SCHEME_PATTERN = re.compile(r"([a-z][a-z0-9+]*)://", re.IGNORECASE)
_MAX_CAMERA_INDEX = 99  # OpenCV interprets the hundreds digit as a backend ID
_BGR_APPSINK = "videoconvert ! video/x-raw,format=BGR ! appsink sync=false max-buffers=1"
# Argus selects the smallest sensor mode that covers the requested size. On the IMX219, 1920x1080 is a central crop of
# the sensor, and 1640x1232 is all of it.
_DEFAULT_CSI_SIZE = (1640, 1232)
_CSI_PIPELINE = (
    "nvarguscamerasrc sensor-id={} ! video/x-raw(memory:NVMM),width={},height={},framerate=30/1,format=NV12"
    " ! nvvidconv ! video/x-raw,format=BGRx"
)


class SourceError(InputError):
    """A source cannot be opened or decoded. The message is `"{display_name}: {reason}"`.

    Attributes:
        display_name: The source, with credentials redacted.
        reason: The cause of the failure, without the source.
    """

    def __init__(self, display_name: str, reason: str) -> None:
        super().__init__(f"{display_name}: {reason}")
        self.display_name = display_name
        self.reason = reason

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.display_name, self.reason), self.__dict__


@dataclass(frozen=True)
class Source:
    """A parsed source specification.

    Attributes:
        kind: The type of source, which determines the type of `target`.
        target: The path, URL, pipeline, camera index or iterable to open. It may contain credentials.
        display_name: The specification with credentials redacted. The default totals file name derives from it.
        name: A short identifier. Default camera names and MQTT topics derive from it.
        recorded: Whether the source is known to be finite. It is false for an HTTP URL until the URL has been opened:
            the `source` of the open reader has the final value.
        has_credentials: Whether `target` contains credentials, which `display_name` omits.
        start_time: The UTC time of a recording's first frame, if it is known.
        ca_file: The PEM certificates that a TLS source is verified against, instead of the system's authorities.
        capture_size: The (width, height) in pixels to request from a USB or CSI camera.
        interval: The seconds between the requests to a snapshot camera.
    """

    kind: SourceKind
    target: Any = field(repr=False)
    display_name: str
    name: str
    recorded: bool = False
    has_credentials: bool = False
    start_time: datetime | None = None
    ca_file: Path | None = None
    capture_size: tuple[int, int] | None = None
    interval: float | None = None

    @property
    def is_http(self) -> bool:
        """Whether `target` is an HTTP or HTTPS URL."""
        return self.kind == "url" and self.target.startswith("http")


def parse_source(source: SourceLike | Source) -> Source:
    """Classify and validate a source specification, without opening it.

    Args:
        source: A path, URL, GStreamer pipeline, camera index or iterable of images. An existing path takes precedence
            over any other interpretation of a string, except that a decimal string is a path only for a directory.

    Returns:
        The parsed source. A `Source` is returned unchanged.

    Raises:
        InputError: If `source` is malformed, has an unsupported type, or is a path that does not exist.
    """
    if isinstance(source, Source):
        return source
    if isinstance(source, Integral) and not isinstance(source, bool):
        return _parse_camera_index(int(source))
    if isinstance(source, os.PathLike):
        return _parse_path(os.fspath(source))
    if isinstance(source, str):
        is_path = os.path.exists(source) and not source.isdecimal()
        return _parse_path(source) if is_path else _parse_string(source.strip())
    if isinstance(source, np.ndarray) and source.ndim != 4:
        raise InputError(f"source array must have shape (frames, height, width, channels), got {source.shape}")
    if isinstance(source, Iterable) and not isinstance(source, bytes):
        return Source("images", source, "the sequence of images", "images", recorded=True)
    raise InputError(
        f"source must be a path, URL, pipeline, camera index or iterable of images, got {type(source).__name__}"
    )


def configure_source(
    source: Source,
    start_time: datetime | None = None,
    ca_file: str | os.PathLike[str] | None = None,
    capture_size: tuple[int, int] | None = None,
    interval: float | None = None,
) -> Source:
    """Return `source` with the given attributes of `Source` set. A naive `start_time` is in the local time zone.

    Raises:
        InputError: If `ca_file` contains no certificate, or `capture_size` or `interval` does not suit the source.
    """
    if start_time:
        source = replace(source, start_time=start_time.astimezone(timezone.utc))
    if ca_file:
        source = replace(source, ca_file=Path(ca_file).expanduser().absolute())
        try:
            ssl.create_default_context(cafile=source.ca_file)
        except OSError as error:
            cause = "it contains no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
            raise InputError(f"ca_file {ca_file} cannot be loaded: {cause}") from None
    if capture_size:
        if source.kind == "pipeline" and source.display_name.startswith("csi://"):
            source = replace(source, target=_parse_csi_url(source.display_name, capture_size).target)
        elif source.kind != "device":
            raise SourceError(source.display_name, "capture_size applies only to USB and csi:// cameras")
        source = replace(source, capture_size=capture_size)
    if interval and not source.is_http:
        raise SourceError(source.display_name, "interval applies only to the HTTP or HTTPS URL of a still image")
    return replace(source, interval=interval) if interval else source


def _parse_csi_url(url: str, size: tuple[int, int] = _DEFAULT_CSI_SIZE) -> Source:
    sensor_id = url.removeprefix("csi://")
    if not sensor_id.isdecimal():
        raise SourceError(url, "expected a sensor ID, as in csi://0")
    return _parse_pipeline(_CSI_PIPELINE.format(int(sensor_id), *size), url, f"csi{int(sensor_id)}")


def _parse_string(text: str) -> Source:
    if not text:
        raise InputError("source is empty: expected a path, URL, pipeline or camera index")
    if text.isdecimal():
        return _parse_path(text) if os.path.isdir(text) else _parse_camera_index(int(text))
    if match := _SCHEME_PATTERN.match(text):
        return _parse_url(match[1].lower(), text[match.end() :])
    if re.match(r"[a-z]\w+\s.*!", text, re.DOTALL) and (" ! " in text or not re.search(r"\.\w{2,4}$", text)):
        return _parse_pipeline(text, redact_credentials(text), text.split()[0])
    return _parse_path(text)


def _parse_camera_index(index: int) -> Source:
    if not 0 <= index <= _MAX_CAMERA_INDEX:
        raise InputError(f"camera index must be from 0 to {_MAX_CAMERA_INDEX}, got {index}")
    return Source("device", index, f"camera {index}", f"camera{index}")


def _parse_path(text: str) -> Source:
    path = Path(os.path.expanduser(text)).absolute()
    if os.path.isdir(path):
        return Source("directory", path, text, path.resolve().name, recorded=True)
    if os.path.isfile(path):
        return Source("file", path, text, path.stem, recorded=True)
    if text.startswith("/dev/") and not path.is_fifo():  # an unplugged camera has no device node until it returns
        return Source("device", path, text, path.name)
    if os.path.exists(path):
        raise SourceError(text, "not a regular file, directory or camera device")
    # A URL with a mistyped scheme is parsed as a path, and may contain credentials.
    raise SourceError(redact_credentials(f"://{text}").removeprefix("://"), "no such file or directory")


def _parse_url(scheme: str, remainder: str) -> Source:
    url = f"{scheme}://{remainder}"
    display_name = redact_credentials(url)
    if scheme == "file":
        return _parse_path(unquote(remainder))
    if scheme == "csi":
        return _parse_csi_url(display_name)
    if scheme not in _URL_SCHEMES:
        raise SourceError(display_name, f"unknown scheme: expected one of csi, {', '.join(_URL_SCHEMES)}")
    escaped_url = escape_credentials(url)
    try:
        parts = urlsplit(escaped_url)
        is_valid = parts.port != 0 and (parts.hostname or scheme in _DATAGRAM_SCHEMES)
    except ValueError:
        is_valid = False
    if not is_valid:
        raise SourceError(display_name, "the host or the port is missing or malformed")
    name = _derive_url_name(display_name) or scheme
    return Source("url", escaped_url, display_name, name, has_credentials=display_name != url)


def _derive_url_name(redacted_url: str) -> str:
    address, _, query = redacted_url.partition("://")[2].rpartition("@")[2].partition("?")
    # Totals are keyed by name, and the cameras of one NVR differ only in parameters such as channel=2. Parameters with
    # other values are omitted, because they may be secrets.
    numeric_parameters = [parameter for parameter in query.split("&") if re.fullmatch(r"\w+=\d{1,3}", parameter)]
    return re.sub(r"[^\w.]+", "-", "-".join([address, *numeric_parameters])).strip("-")


def _parse_pipeline(pipeline: str, display_name: str, name: str) -> Source:
    recorded = bool(re.search(r"filesrc\b|num-buffers|file://", pipeline))
    has_credentials = redact_credentials(pipeline) != pipeline
    if "appsink" not in pipeline:
        pipeline = f"{pipeline} ! {_BGR_APPSINK}{'' if recorded else ' drop=true'}"
    return Source("pipeline", pipeline, display_name, name, recorded, has_credentials)
