"""The style and the image encoding that the self-contained HTML pages have in common."""

from __future__ import annotations

import base64
from importlib.resources import files

from edgeheads.imaging import ImageArray
from edgeheads.imaging.encoding import encode_jpeg

_JPEG_QUALITY = 70


def read_base_style() -> bytes:
    """Return the CSS for colors, typography and layout, to which a page appends its own."""
    return (files(__package__) / "base.css").read_bytes()


def encode_data_url(image: ImageArray) -> str:
    """Encode an (H, W, 3) uint8 BGR image as a JPEG data URL."""
    jpeg = encode_jpeg(image, _JPEG_QUALITY)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
