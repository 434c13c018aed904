"""Text rendering in any script. The font is bundled, because OpenCV's covers few scripts and a server may have none."""

from __future__ import annotations

import io
import lzma
import threading
from functools import cache, lru_cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

LINE_HEIGHT = 16  # pixels; GNU Unifont is designed on a grid of this height
_FONT_LOCK = threading.Lock()  # a FreeType face is not thread-safe


@lru_cache(maxsize=256)
def render_text(text: str, magnification: int = 1) -> NDArray[np.bool_]:
    """Return the (`LINE_HEIGHT * magnification`, W) mask of one line of text. It is shared, and must not be changed."""
    with _FONT_LOCK:
        font = _load_font()
        canvas = Image.new("1", (round(font.getlength(text)) + 1, LINE_HEIGHT))
        ImageDraw.Draw(canvas).text((0, 0), text, 1, font)
    return np.asarray(canvas).repeat(magnification, 0).repeat(magnification, 1)


@cache
def _load_font() -> ImageFont.FreeTypeFont:
    compressed = (files(__package__) / "fonts" / "unifont.otf.xz").read_bytes()
    return ImageFont.truetype(io.BytesIO(lzma.decompress(compressed)), LINE_HEIGHT)
