"""Classification of an HTTP URL as a static file or a live stream, and resolution of its redirect to HTTPS."""

from __future__ import annotations

import re
from dataclasses import dataclass

import httpx

from edgeheads.video.av_input import STILL_IMAGE_REASON
from edgeheads.video.http_client import REQUEST_ERRORS, HttpClient, may_authenticate
from edgeheads.video.source import Source, SourceError

_STILL_IMAGE_TYPES = ("image/jpeg", "image/jpg", "image/pjpeg", "image/png", "image/bmp", "image/webp")
_PROBE_TIMEOUT_SECONDS = 3.0
_PLAYLIST_PATTERN = re.compile(r"mpegurl|dash\+xml|\.m3u8$|\.mpd$", re.IGNORECASE)


@dataclass(frozen=True)
class ProbeResult:
    """What the response headers of an HTTP source reveal.

    Attributes:
        is_static: Whether the server declares the resource's length. None for a playlist, or if the request failed.
            The container's metadata cannot decide this: a camera's fragmented MP4 declares the duration of its first
            fragments, and a browser's recording declares none.
        https_url: The target of a redirect to another HTTPS origin. Open it instead of the source's URL, because the
            TLS options depend on the host. It has the source's credentials only if `may_authenticate` allows it.
    """

    is_static: bool | None = None
    https_url: str | None = None


def probe_http_source(source: Source) -> ProbeResult:
    """Request the headers of an HTTP or HTTPS source.

    Raises:
        SourceError: If the resource is declared as a still image.
    """
    client = HttpClient(source.ca_file, _PROBE_TIMEOUT_SECONDS)
    try:
        # GET, because many cameras reject HEAD. The body is not read.
        with client.open_url(source.target) as response:
            headers = response.headers
    except REQUEST_ERRORS:  # FFmpeg accepts more malformed responses, and reports its own failures
        return ProbeResult(None, _resolve_https_url(source, client.last_url))
    content_type = headers.get("Content-Type", "").partition(";")[0].strip().lower()
    if content_type in _STILL_IMAGE_TYPES:
        raise SourceError(source.display_name, STILL_IMAGE_REASON)
    is_playlist = _PLAYLIST_PATTERN.search(content_type) or _PLAYLIST_PATTERN.search(client.last_url.path)
    is_static = None if is_playlist else "Content-Length" in headers and not content_type.startswith("multipart/")
    return ProbeResult(is_static, _resolve_https_url(source, client.last_url))


def _resolve_https_url(source: Source, url: httpx.URL) -> str | None:
    if url.scheme != "https":
        return None
    original_url = httpx.URL(source.target)
    if (url.scheme, url.netloc) == (original_url.scheme, original_url.netloc):
        return None
    return str(url.copy_with(userinfo=original_url.userinfo) if may_authenticate(original_url, url) else url)
