"""The versioned description of a trained model, stored in its directory and in the metadata of its ONNX files."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import ConfigDict, TypeAdapter, ValidationError

from edgeheads.model.architecture import Architecture
from edgeheads.model.artifacts import MANIFEST_FILE
from edgeheads.model.priors import Anchors
from edgeheads.utils.errors import InputError
from edgeheads.utils.filesystem import write_atomically
from edgeheads.utils.versioning import check_format_version

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Manifest:
    """The contents of `model.json`, whose keys are these field names.

    Attributes:
        architecture: The network's architecture.
        anchors: Anchor widths and heights in input pixels, finest level first.
        size: The default long side of the input, in pixels.
        conf: The default minimum score for images.
        temporal_conf: The default minimum track score for streams.
        iou: The IoU threshold of NMS.

    Raises:
        ValueError: The anchor count does not match the architecture, or a threshold is outside 0 to 1.
    """

    architecture: Architecture
    anchors: Anchors
    size: int = 640
    conf: float = 0.35
    temporal_conf: float = 0.35
    iou: float = 0.45

    __pydantic_config__ = ConfigDict(extra="forbid")

    def __post_init__(self) -> None:
        if len(self.anchors) != self.architecture.anchor_count:
            raise ValueError(f"got {len(self.anchors)} anchors, expected {self.architecture.anchor_count}")
        for name in ("conf", "temporal_conf", "iou"):
            if not 0 <= getattr(self, name) <= 1:
                raise ValueError(f"{name} must be from 0 to 1, not {getattr(self, name)!r}")

    def to_json(self) -> str:
        """Return the text of `model.json`."""
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, indent=2) + "\n"

    @classmethod
    def from_json(cls, text: str | bytes, origin: object) -> Manifest:
        """Parse and validate a manifest.

        Args:
            text: The JSON document.
            origin: Where it came from, for error messages.

        Raises:
            InputError: The document is invalid, or its format version is too new.
        """
        try:
            fields = dict(json.loads(text))
            check_format_version(fields.pop("format_version"), FORMAT_VERSION)
            return TypeAdapter(cls).validate_python(fields)
        except ValidationError as error:
            first_error = error.errors()[0]
            cause = f"{'.'.join(map(str, first_error['loc']))} {first_error['msg']}"
        except KeyError as error:
            cause = f"{error} is missing"
        except (TypeError, ValueError) as error:
            cause = str(error)
        raise InputError(f"{origin}: unusable model manifest: {cause}")

    def save(self, directory: Path) -> None:
        """Write `model.json` in `directory`, atomically."""
        write_atomically(directory / MANIFEST_FILE, self.to_json().encode())

    @classmethod
    def load(cls, directory: Path) -> Manifest:
        """Read `model.json` in `directory`. Raises `InputError` if it is invalid."""
        return cls.from_json((directory / MANIFEST_FILE).read_bytes(), directory / MANIFEST_FILE)
