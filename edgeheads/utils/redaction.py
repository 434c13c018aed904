"""Redaction and escaping of credentials in URLs and GStreamer pipelines."""

from __future__ import annotations

import re
from urllib.parse import quote

_SECRET_SUFFIXES = "pass password passwd passphrase pas pw pwd token key secret auth sig signature credential"
_SECRET_NAME = rf"[\w-]{{0,40}}?(?:{'|'.join(_SECRET_SUFFIXES.split())})"
# Extends to the last "@", because pasted passwords often contain unescaped "@", "/" and "#".
_USERINFO_PATTERN = re.compile(r"(?<=://)(?:(?! ! ).)*@", re.DOTALL)
# Some NVRs separate parameters with "_". The channel stays visible, because only it distinguishes their cameras.
_URL_PARAMETER_PATTERN = re.compile(rf"([?&;/_]{_SECRET_NAME}=)(?:(?! ! |_channel=\d)[^&])*", re.IGNORECASE)
_PIPELINE_PROPERTY_PATTERN = re.compile(
    rf"""(\s{_SECRET_NAME}\s*=\s*)(?:"(?:\\.|[^"\\])*"|'[^']*'|\S+)""", re.IGNORECASE
)
# Matches the part after "://" of a URL whose authority parses correctly without escaping.
_WELL_FORMED_URL_PATTERN = re.compile(
    r"(?:[^/?#]*@)?(?:\[[^\]/]*\]|[^:/?#@]*)(?::\d*)?(?:[/?#][^@]*)?|[^:/?#@]*(?::\d+)?[/?].*"
)


def redact_credentials(text: str) -> str:
    """Replace credentials with `***`.

    Args:
        text: A URL or a GStreamer pipeline.

    Returns:
        `text` without the user name and password of any URL, and without the values of parameters such as `password=`
        and `token=`.
    """
    # Each pattern is matched against the original text. Substituting one match first could remove the start of an
    # overlapping match and expose its end.
    is_secret = [False] * len(text)
    for pattern in (_USERINFO_PATTERN, _URL_PARAMETER_PATTERN, _PIPELINE_PROPERTY_PATTERN):
        for match in pattern.finditer(text):
            start, end = (match.end(1), match.end()) if pattern.groups else (match.start(), match.end() - 1)
            is_secret[start:end] = [True] * (end - start)
    marked_text = "".join("\0" if secret else character for character, secret in zip(text, is_secret, strict=True))
    return re.sub("\0+", "***", marked_text)


def escape_credentials(url: str) -> str:
    """Percent-encode credentials that contain "/", "?" or "#", which would terminate the URL's authority early.

    Returns:
        The escaped URL. A well-formed URL is returned unchanged.
    """
    scheme, _, remainder = url.partition("://")
    userinfo, separator, address = remainder.rpartition("@")
    if not separator or _WELL_FORMED_URL_PATTERN.fullmatch(remainder):
        return url
    return f"{scheme}://{quote(userinfo, safe=':%')}@{address}"
