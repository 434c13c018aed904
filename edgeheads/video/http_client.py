"""HTTP requests to cameras and video servers, with redirects, authentication and certificate verification."""

from __future__ import annotations

import errno
import io
import ssl
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import httpx

from edgeheads.utils.errors import InputError
from edgeheads.utils.text import summarize_error
from edgeheads.video.tls import create_tls_context

# httpx's Digest authentication raises KeyError or NotImplementedError for a malformed or unsupported challenge.
REQUEST_ERRORS = (InputError, OSError, httpx.HTTPError, httpx.InvalidURL, ValueError, KeyError, NotImplementedError)
_MAX_REDIRECTS = 5
_DEFAULT_HEADERS = {"Accept": "*/*", "Accept-Encoding": "identity", "User-Agent": "edgeheads"}


class HttpClient:
    """Sends GET requests, each on its own connection.

    It does not use `httpx.Client`, which logs each URL with its query, and buffers redirects and challenges of any
    size.

    Args:
        ca_file: The certificates to trust instead of the system's authorities.
        timeout_seconds: The limit on each connection attempt, read and write.
        use_proxy: Whether to use the proxy that the environment configures.

    Attributes:
        last_url: The URL of the latest request, even a failed one, without credentials.
    """

    def __init__(self, ca_file: Path | None, timeout_seconds: float, use_proxy: bool = True) -> None:
        self.last_url = httpx.URL()
        self._ca_file = ca_file
        self._timeout = httpx.Timeout(timeout_seconds)
        self._use_proxy = use_proxy
        self._tls_contexts: dict[tuple[str, int], ssl.SSLContext] = {}

    @contextmanager
    def open_url(self, url: str, headers: Mapping[str, str] | None = None) -> Iterator[httpx.Response]:
        """Follow redirects, and yield the successful response with its body unread.

        Credentials in `url` answer the Basic and Digest challenges of its own origin only.

        Raises:
            InputError: If the status is not 2xx, or there are too many redirects. Any other of `REQUEST_ERRORS` may
                quote the URL, so pass it to `describe_request_error`.
        """
        original_url = current_url = httpx.URL(url)
        for _ in range(_MAX_REDIRECTS + 1):
            self.last_url = current_url.copy_with(username="", password="")
            request = httpx.Request(
                "GET",
                self.last_url,
                headers={**_DEFAULT_HEADERS, **(headers or {})},
                extensions={"timeout": self._timeout.as_dict()},
            )
            with self._create_transport(current_url) as transport:
                response = transport.handle_request(request)
                if (
                    response.status_code == 401
                    and original_url.userinfo
                    and may_authenticate(original_url, request.url)
                ):
                    response.close()
                    response = transport.handle_request(_answer_challenge(request, response, original_url))
                with closing(response):
                    if not response.has_redirect_location:
                        _check_status(response)
                        yield response
                        return
                    current_url = request.url.join(response.headers["Location"])
        raise InputError(f"more than {_MAX_REDIRECTS} redirects")

    def fetch_hls_resource(self, url: str, _flags: int, options: Mapping[str, str]) -> io.BytesIO:
        """Download a playlist or a segment. The parameters are those of PyAV's `io_open` callback.

        Raises:
            OSError: If the download fails. Its `strerror` does not contain the URL.
        """
        headers = {}
        if "end_offset" in options:
            headers["Range"] = f"bytes={options.get('offset', 0)}-{int(options['end_offset']) - 1}"
        try:
            with self.open_url(url, headers) as response:
                return io.BytesIO(response.read())
        except REQUEST_ERRORS as error:
            raise OSError(errno.EIO, describe_request_error(error)) from None

    def _create_transport(self, url: httpx.URL) -> httpx.HTTPTransport:
        proxy = urllib.request.getproxies().get(url.scheme) if self._use_proxy else None
        if not proxy or urllib.request.proxy_bypass(url.netloc.decode()):
            proxy = None
        elif "://" not in proxy:
            proxy = f"http://{proxy}"
        if url.scheme != "https":
            # Plain HTTP needs no context, and loading the default one is slower than the request.
            return httpx.HTTPTransport(verify=False, proxy=proxy)
        address = url.host, url.port or 443
        if address not in self._tls_contexts:
            self._tls_contexts[address] = create_tls_context(*address, self._ca_file)
        return httpx.HTTPTransport(verify=self._tls_contexts[address], proxy=proxy)


def may_authenticate(original_url: httpx.URL, url: httpx.URL) -> bool:
    """Return whether `url` has the origin of `original_url`, or is its upgrade to HTTPS on the default ports."""
    is_same_address = (url.host, url.port) == (original_url.host, original_url.port)
    return is_same_address and url.scheme in (original_url.scheme, "https")


def describe_request_error(error: Exception) -> str:
    """Return the cause of one of `REQUEST_ERRORS`, without the URL."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, TimeoutError | httpx.TimeoutException):
        return "the request timed out"
    if isinstance(error, OSError | httpx.NetworkError):
        reason = f"the connection failed: {summarize_error(error)}"
        if "CERTIFICATE_VERIFY_FAILED" in reason:
            reason += ": pass the camera's certificate as ca_file (--ca-file)"
        return reason
    return f"the URL or the HTTP response is invalid or incomplete ({type(error).__name__})"  # may quote secrets


def _answer_challenge(request: httpx.Request, response: httpx.Response, credentials: httpx.URL) -> httpx.Request:
    challenges = response.headers.get_list("WWW-Authenticate")
    if not any(challenge.lower().startswith("digest ") for challenge in challenges):
        return next(httpx.BasicAuth(credentials.username, credentials.password).auth_flow(request))
    flow = httpx.DigestAuth(credentials.username, credentials.password).auth_flow(request)
    response.request = next(flow)
    return flow.send(response)


def _check_status(response: httpx.Response) -> None:
    if not response.is_success:
        hint = ": check the user name and password" if response.status_code in (401, 403) else ""
        raise InputError(f"HTTP {response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}{hint}")
