"""Download of one image over HTTP, within limits on size and time."""

from __future__ import annotations

import threading
import time
from concurrent.futures import Future, wait

import httpx

from edgeheads.utils.errors import InputError
from edgeheads.video.http_client import REQUEST_ERRORS, HttpClient, describe_request_error
from edgeheads.video.source import Source, SourceError

MAX_IMAGE_BYTES = 64 * 10**6
FETCH_TIMEOUT_SECONDS = 15.0  # for all requests of one image, including redirects and authentication
_CANCELLATION_POLL_SECONDS = 0.1
_HEADERS = {"Accept": "image/*, */*", "Cache-Control": "no-cache"}


def fetch_image_bytes(source: Source, cancelled: threading.Event | None = None) -> bytes:
    """Download an encoded image. The URL's credentials answer Basic and Digest challenges of its own origin only.

    Args:
        source: An HTTP or HTTPS source.
        cancelled: Aborts the download when it is set.

    Raises:
        SourceError: If the request fails, is cancelled, or exceeds `MAX_IMAGE_BYTES` or `FETCH_TIMEOUT_SECONDS`.
    """
    future: Future[bytes] = Future()
    aborted = threading.Event()

    def download() -> None:
        try:
            client = HttpClient(source.ca_file, FETCH_TIMEOUT_SECONDS, use_proxy=False)
            with client.open_url(source.target, _HEADERS) as response:
                body = _read_body(response, aborted)
            future.set_result(body)
        except Exception as error:
            future.set_exception(error)

    # httpx's timeouts apply to each read, so they bound neither name resolution nor a slow response.
    threading.Thread(target=download, name="edgeheads-fetch", daemon=True).start()
    deadline = time.monotonic() + FETCH_TIMEOUT_SECONDS
    try:
        while not wait([future], _CANCELLATION_POLL_SECONDS).done:
            if time.monotonic() > deadline or (cancelled and cancelled.is_set()):
                raise TimeoutError
        return future.result()
    except (TimeoutError, httpx.TimeoutException):
        reason = f"no complete response within {FETCH_TIMEOUT_SECONDS:g} seconds"
    except REQUEST_ERRORS as error:
        reason = describe_request_error(error)
    finally:
        aborted.set()
    raise SourceError(source.display_name, reason)


def _read_body(response: httpx.Response, aborted: threading.Event) -> bytes:
    if response.headers.get("Content-Type", "").lower().startswith(("multipart/", "video/")):
        raise InputError("the URL is a video, not a still image: use edgeheads track, without interval")
    body = bytearray()
    for chunk in response.iter_raw():
        body += chunk
        if aborted.is_set():
            raise TimeoutError
        if len(body) > MAX_IMAGE_BYTES:
            raise InputError(f"the response exceeds the limit of {MAX_IMAGE_BYTES / 10**6:g} MB")
    return bytes(body)
