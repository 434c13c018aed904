"""Verification of the certificates of TLS sources."""

from __future__ import annotations

import os
import re
import socket
import ssl
from pathlib import Path
from typing import Any

_HANDSHAKE_TIMEOUT_SECONDS = 3.0
_PEM_PATTERN = re.compile(f"{ssl.PEM_HEADER}.*?{ssl.PEM_FOOTER}", re.DOTALL)


def find_system_ca_file() -> str | None:
    """Return the system's bundle of certificate authorities, or the file that `SSL_CERT_FILE` names."""
    paths = ssl.get_default_verify_paths()
    debian_bundle = os.path.join(paths.openssl_capath, "ca-certificates.crt")  # Ubuntu 22.04 has no default `cafile`
    return paths.cafile or (debian_bundle if os.path.isfile(debian_bundle) else None)


def find_pinned_name(host: str, port: int, ca_file: Path) -> str | None:
    """Return a name in the server's certificate, if that exact certificate is in `ca_file`.

    A camera's self-signed certificate rarely names its address. It identifies the camera whatever name it has.

    Raises:
        OSError: If the connection or the verification fails.
    """
    context = ssl.create_default_context(cafile=ca_file)
    context.check_hostname = False
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # cameras' certificates omit extensions that RFC 5280 requires
    certificate, der_bytes = fetch_certificate(host, port, context)
    if der_bytes not in map(ssl.PEM_cert_to_DER_cert, _PEM_PATTERN.findall(ca_file.read_text("latin-1"))):
        return None
    names = [name for kind, name in certificate.get("subjectAltName", ()) if kind in ("DNS", "IP Address")]
    names += [name for fields in certificate["subject"] for kind, name in fields if kind == "commonName"]
    return names[0] if names else None


def create_tls_context(host: str, port: int, ca_file: Path | None) -> ssl.SSLContext:
    """Return a context that trusts `ca_file`, or else the system's authorities. See `find_pinned_name`.

    Raises:
        OSError: If `ca_file` is given, and the connection or the verification fails.
    """
    context = ssl.create_default_context(cafile=ca_file)
    if ca_file:
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.check_hostname = find_pinned_name(host, port, ca_file) is None
    return context


def fetch_certificate(host: str, port: int, context: ssl.SSLContext) -> tuple[dict[str, Any], bytes]:
    """Perform a handshake, and return the verified certificate: its fields, and its DER encoding.

    Raises:
        OSError: If the connection or the verification fails.
    """
    with (
        socket.create_connection((host, port), _HANDSHAKE_TIMEOUT_SECONDS) as connection,
        context.wrap_socket(connection, server_hostname=host) as tls_connection,
    ):
        return tls_connection.getpeercert() or {}, tls_connection.getpeercert(binary_form=True) or b""
