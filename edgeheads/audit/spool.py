"""Temporary storage for the page's images, so that memory does not grow with the length of a recording."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

from edgeheads.imaging import ImageArray
from edgeheads.pages import encode_data_url


def encode_json(value: object) -> bytes:
    """Serialize `value` as one line of ASCII that cannot end an HTML script element."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c").encode()


class ImageSpool:
    """An append-only sequence of JSON objects, each with an `image` as a data URL.

    Args:
        file: An empty, seekable binary file, which the caller closes.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.byte_count = 0

    def append(self, image: ImageArray, **fields: Any) -> None:
        """Store an (H, W, 3) uint8 BGR image as JPEG, with JSON-serializable `fields`."""
        record = {**fields, "image": encode_data_url(image)}
        self.byte_count += self._file.write(encode_json(record) + b"\n")

    def generate_json_array(self, step: int = 1) -> Iterator[bytes]:
        """Yield the chunks of a JSON array of every `step`th record. Nothing may be appended afterward."""
        self._file.seek(0)
        yield b"["
        for index, record in enumerate(islice(self._file, 0, None, step)):
            yield b"," + record if index else record
        yield b"]"
