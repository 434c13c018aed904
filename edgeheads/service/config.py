"""A service's settings, from a TOML file or from command-line options.

The models hold serializable data only, and their validators do not access the file system. `make_config` then resolves
what depends on it. Field names are the TOML keys. Every value that may contain a password is a `SecretStr`.
"""

from __future__ import annotations

import os
import re
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import fields
from datetime import datetime
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from edgeheads.counting import LineCounter, Zone
from edgeheads.counting.geometry import parse_points
from edgeheads.model.artifacts import BUNDLED_MODELS
from edgeheads.pipeline.options import DetectorOptions, StreamOptions
from edgeheads.service.serializers import SERIALIZERS_BY_SUFFIX
from edgeheads.utils.errors import InputError
from edgeheads.utils.filesystem import generate_numbered_names
from edgeheads.utils.versioning import check_format_version
from edgeheads.video.source import Source, configure_source, parse_source
from edgeheads.video.writer import CODECS

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

FORMAT_VERSION = 1
DEFAULT_COUNTS_INTERVAL_SECONDS = 1.0
_MAX_DEFAULT_NAME_LENGTH = 100
# Messages in TOML's terms, by pydantic error type. Pydantic's own use Python's.
_TOML_MESSAGES = {
    "missing": "this key is required",
    "list_type": "expected a list: put the value in [ ], or the table's header in [[ ]]",
    "string_type": "expected a string: put the value in quotes",
    "path_type": "expected a file path, in quotes",
}


def _resolve_file_path(path: Path, info: ValidationInfo) -> Path:
    """Join a relative path to the config's directory, since a service's working directory is rarely known."""
    if not path.name:
        raise ValueError(f"expected a file path, not {str(path)!r}")
    return (info.context or {}).get("base_directory", Path()) / os.path.expanduser(path)


def _validate_output_suffix(path: Path) -> Path:
    suffixes = (*CODECS, *SERIALIZERS_BY_SUFFIX)
    if path.suffix.lower() not in suffixes:
        # The value is omitted: it may be a URL with a password.
        raise ValueError(f"an output must be a file whose name ends in one of {', '.join(suffixes)}")
    return path


def _normalize_keyword(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _parse_size(value: object) -> object:
    if not isinstance(value, str):
        return value
    if not (match := re.fullmatch(r"(\d+)\s*[x×]\s*(\d+)", value.strip().lower())):
        raise ValueError(f"capture_size must be WIDTHxHEIGHT, such as 1280x720, not {value!r}")
    return int(match[1]), int(match[2])


FilePath = Annotated[Path, AfterValidator(_resolve_file_path)]
Keyword = Annotated[str, BeforeValidator(_normalize_keyword)]
Name = Annotated[str, Field(max_length=200)]
Points = Annotated[list[tuple[float, float]], BeforeValidator(lambda points: parse_points(points).tolist())]


class _Table(BaseModel):
    """A TOML table. Keys are case-insensitive, and an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, hide_input_in_errors=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _normalize_keys(cls, table: object) -> object:
        if not isinstance(table, Mapping):
            raise ValueError(f"expected a table, not {type(table).__name__}")
        normalized = {}
        for original_key, value in table.items():
            if (key := original_key.lower().replace("-", "_")) in normalized:
                raise ValueError(f"{key!r} is given twice, in two spellings")
            normalized[key] = value
        for key in normalized.keys() - cls.model_fields.keys():
            matches = get_close_matches(key, cls.model_fields, 1)
            hint = f"did you mean {matches[0]!r}?" if matches else f"the keys are {', '.join(cls.model_fields)}"
            raise ValueError(f"unknown key {key!r}: {hint}")
        return normalized


class ZoneConfig(_Table):
    """A polygon of (x, y) fractions of the frame's width and height."""

    name: Name = ""
    points: Points

    @field_validator("points")
    @classmethod
    def _validate_polygon(cls, points: Points) -> Points:
        Zone(points)
        return points


class LineConfig(_Table):
    """A segment between two points, as (x, y) fractions of the frame's width and height."""

    name: Name = ""
    points: Points

    @field_validator("points")
    @classmethod
    def _validate_segment(cls, points: Points) -> Points:
        if len(points) != 2:
            raise ValueError(f"a line must have two points, not {len(points)}")
        LineCounter(points[0], points[1])
        return points


class CameraConfig(_Table):
    """One `[[cameras]]` table. `source` is a path, a URL, a pipeline or a camera index."""

    name: Name = ""
    source: SecretStr | int
    lines: list[LineConfig] = []
    zones: list[ZoneConfig] = []
    exclude: list[ZoneConfig] = []
    outputs: list[Annotated[FilePath, AfterValidator(_validate_output_suffix)]] = []
    yolo: FilePath | None = None
    blur: bool = False
    temporal: bool = StreamOptions.temporal
    detect_every: int = StreamOptions.detect_every
    lookahead: float = StreamOptions.lookahead
    fps: float | None = StreamOptions.fps
    rotate: int = StreamOptions.rotate
    start_time: datetime | None = None
    ca_file: FilePath | None = None
    capture_size: Annotated[tuple[int, int] | None, BeforeValidator(_parse_size)] = None
    interval: float | None = None

    def get_stream_options(self) -> StreamOptions:
        """Return the settings that are passed to the stream."""
        return StreamOptions(**{field.name: getattr(self, field.name) for field in fields(StreamOptions)})

    @field_validator("source", mode="before")
    @classmethod
    def _wrap_source(cls, source: object) -> SecretStr | int:
        if isinstance(source, os.PathLike):
            path = os.fsdecode(source)
            return SecretStr(f"./{path}" if path.isdecimal() else path)  # digits alone would be a camera index
        if isinstance(source, str):
            return SecretStr(source)
        if isinstance(source, SecretStr | int) and not isinstance(source, bool):
            return source
        raise ValueError(f"expected a path, a URL, a pipeline or a camera index, not {type(source).__name__}")

    @model_validator(mode="after")
    def _validate_combination(self) -> CameraConfig:
        self.get_stream_options()
        if self.lines and not self.temporal:
            raise ValueError("lines need track IDs, so temporal must be true")
        if self.interval and self.lines:
            raise ValueError("lines need tracks, which a snapshot camera (interval) does not have: use zones")
        if self.blur and self.yolo:
            raise ValueError("yolo writes frames with unblurred heads, so it cannot be combined with blur")
        if self.blur and not any(path.suffix.lower() in CODECS for path in self.outputs):
            raise ValueError("blur needs a video among the outputs")
        _assign_names("line", self.lines, ["line"] * len(self.lines))
        _assign_names("zone", self.zones, ["zone"] * len(self.zones))
        return self


class DetectorConfig(_Table):
    """The `[detector]` table: the arguments of `Detector`, which validates their values."""

    model: str = str(DetectorOptions.model)
    backend: Keyword = DetectorOptions.backend
    precision: Keyword | None = DetectorOptions.precision
    size: int | None = DetectorOptions.size
    conf: float | None = DetectorOptions.conf
    # Pydantic parses "on" and "off" as booleans.
    tile: Annotated[Literal["auto"] | bool, BeforeValidator(_normalize_keyword)] = DetectorOptions.tile
    threads: int | None = DetectorOptions.threads


class MqttConfig(_Table):
    """The `[mqtt]` table. `interval` is the seconds between counts, and `queue` the limit of pending crossings."""

    url: SecretStr
    topic: str | None = None
    username: str | None = None
    password: SecretStr | None = None
    ca_file: FilePath | None = None
    cert_file: FilePath | None = None
    key_file: FilePath | None = None
    interval: Annotated[float, Field(ge=0.1)] = DEFAULT_COUNTS_INTERVAL_SECONDS
    queue: Annotated[int, Field(ge=1)] = 10_000


class Config(_Table):
    """The settings of a `Service`. Create it with `load_config` or `make_config`.

    `make_config(config.model_dump())` restores the settings. `repr` and JSON dumps mask sources and passwords.
    """

    format_version: Annotated[int, Field(ge=1, le=FORMAT_VERSION)] = FORMAT_VERSION
    totals: FilePath | None = None
    keep_megabytes: Annotated[float, Field(gt=0)] = 1000.0
    detector: DetectorConfig = Field(default_factory=DetectorConfig)
    mqtt: MqttConfig | None = None
    cameras: Annotated[list[CameraConfig], Field(min_length=1)]
    _origin: Path | None = None

    @property
    def origin(self) -> Path | None:
        """The file that the settings were loaded from, if any."""
        return self._origin

    def resolve_sources(self) -> list[Source]:
        """Parse each camera's source against the file system, and name each unnamed camera after its source.

        Raises:
            InputError: If a source is malformed or does not exist, or two cameras have the same name.
        """
        sources = []
        for number, camera in enumerate(self.cameras, 1):
            value = camera.source.get_secret_value() if isinstance(camera.source, SecretStr) else camera.source
            try:
                options = (camera.start_time, camera.ca_file, camera.capture_size, camera.interval)
                sources.append(configure_source(parse_source(value), *options))
            except InputError as error:
                raise _create_error(self.origin, f"cameras[{number}].source" if self.origin else "", error) from None
        try:
            _assign_names("camera", self.cameras, [source.name[:_MAX_DEFAULT_NAME_LENGTH] for source in sources])
        except ValueError as error:
            raise _create_error(self.origin, "", error) from None
        return sources

    @model_validator(mode="before")
    @classmethod
    def _validate_format_version(cls, table: Any) -> Any:
        """Check the version before the keys, since a newer format may have other keys."""
        if isinstance(table, Mapping) and isinstance(version := table.get("format_version"), int):
            check_format_version(version, FORMAT_VERSION)
        return table


def make_config(settings: Mapping[str, Any], origin: Path | None = None) -> Config:
    """Validate settings that have the structure of the TOML file.

    Args:
        settings: Tables as mappings, and arrays as lists.
        origin: The file that they came from. Errors name it, and relative paths start from its directory.

    Returns:
        The config, with a name for every camera, line and zone.

    Raises:
        InputError: For the first invalid setting. The message contains no password.
    """
    base_directory = origin.parent if origin else Path()
    try:
        config = Config.model_validate(settings, context={"base_directory": base_directory})
    except ValidationError as error:
        details = error.errors()[0]
        message = _TOML_MESSAGES.get(details["type"]) or details["msg"].removeprefix("Value error, ")
        location = "".join(f"[{key + 1}]" if isinstance(key, int) else f".{key}" for key in details["loc"])[1:]
        if not origin:  # the CLI builds these tables from options, so their structure means nothing to its user
            location = "" if details["type"] == "value_error" else str(details["loc"][-1])
        # Not chained: pydantic's error contains the settings, including passwords.
        raise _create_error(origin, location, message) from None
    config._origin = origin
    model = config.detector.model
    config.detector.model = model.lower() if model.lower() in BUNDLED_MODELS else _join_if_exists(base_directory, model)
    for camera in config.cameras:
        if isinstance(camera.source, SecretStr):
            camera.source = SecretStr(_normalize_source(camera.source.get_secret_value(), base_directory))
    config.resolve_sources()
    return config


def load_config(path: str | os.PathLike[str]) -> Config:
    """Read and validate a UTF-8 TOML file. For `site.toml`, `totals` defaults to `site.totals.json`.

    Raises:
        InputError: If the file is not valid TOML, or a setting is invalid.
        OSError: If the file cannot be read.
    """
    path = Path(path)
    try:
        settings = tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None
    config = make_config(settings, path)
    config.totals = config.totals or path.with_suffix(".totals.json")
    return config


def _assign_names(
    kind: str, items: Sequence[LineConfig | ZoneConfig | CameraConfig], default_names: Sequence[str]
) -> None:
    """Give each unnamed item its default name, with a number if that is in use. Reject duplicate names."""
    name_counts = Counter(item.name for item in items if item.name)
    for name, count in name_counts.items():
        if count > 1:
            raise ValueError(f"{count} {kind}s are named {name!r}")
    used_names = {"", *name_counts}
    for item, default_name in zip(items, default_names, strict=True):
        if not item.name:
            item.name = next(name for name in generate_numbered_names(default_name) if name not in used_names)
            used_names.add(item.name)


def _join_if_exists(base_directory: Path, value: str) -> str:
    """Return `value` joined to `base_directory` if that path exists. Otherwise `value` may not be a path: keep it."""
    path = base_directory / value
    if not value or not os.path.exists(path):
        return value
    return value if value == f"./{path}" and path.name.isdecimal() else str(path)


def _normalize_source(source: str, base_directory: Path) -> str:
    """Resolve a relative path, or strip a URL and lowercase its scheme, so that equivalent configs compare equal."""
    scheme, separator, remainder = source.strip().partition("://")
    if separator and scheme.isalnum():
        return f"{scheme.lower()}://{remainder}"
    return _join_if_exists(base_directory, source)


def _create_error(origin: Path | None, location: str, message: object) -> InputError:
    return InputError(": ".join(str(part) for part in (origin, location, message) if part))
