"""Parsing a `TrainingConfig`: from a recipe, which is a versioned TOML file, or from command-line values."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from edgeheads.model.artifacts import BUNDLED_MODELS
from edgeheads.training.config import TrainingConfig
from edgeheads.utils.errors import InputError
from edgeheads.utils.versioning import check_format_version

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

FORMAT_VERSION = 1


def create_training_config(settings: Mapping[str, Any]) -> TrainingConfig:
    """Validate `settings`, which are nested like the tables of a recipe.

    Raises:
        InputError: A key is unknown or missing, or a value is invalid. The message names each such key.
    """
    try:
        return TypeAdapter(TrainingConfig).validate_python(settings)
    except ValidationError as error:
        raise InputError("; ".join(map(_describe_error, error.errors()))) from None


def load_recipe(path: Path, data_directory: Path | None = None, **overrides: Any) -> TrainingConfig:
    """Read a recipe file.

    Args:
        path: The TOML file.
        data_directory: The base of the file's relative dataset, `init` and `teacher` paths. It defaults to the
            directory of `path`.
        overrides: `TrainingConfig` fields that replace those of the file. Their paths are used as given. `minutes`
            also cancels the file's `steps`.

    Raises:
        InputError: The file is not valid TOML, its `format_version` is missing or too new, or a setting is invalid.
        OSError: The file cannot be read.
    """
    try:
        settings = tomllib.loads(path.read_text("utf-8-sig"))
    except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None
    if "minutes" in overrides:
        settings.pop("steps", None)
    try:
        version = settings.pop("format_version", None)
        if type(version) is not int or version < 1:
            raise InputError(f"format_version must be a positive integer such as {FORMAT_VERSION}, got {version!r}")
        check_format_version(version, FORMAT_VERSION)
        config = create_training_config(settings | overrides)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None

    base_directory = data_directory or path.parent
    resolved: dict[str, Any] = {
        name: str(base_directory / model)
        for name, model in (("init", config.init), ("teacher", config.teacher))
        if model and model not in BUNDLED_MODELS
    }
    resolved["datasets"] = [replace(dataset, path=base_directory / dataset.path) for dataset in config.datasets]
    return replace(config, **{name: value for name, value in resolved.items() if name not in overrides})


def parse_weighted_dataset(text: str) -> tuple[Path, float | None]:
    """Parse the argument `PATH` or `PATH=WEIGHT`. An existing path may itself contain an equals sign.

    Raises:
        InputError: `text` is not an existing path, and its suffix is not a number.
    """
    path, separator, weight = text.rpartition("=")
    if not separator or Path(text).exists():
        return Path(text), None
    try:
        return Path(path), float(weight)
    except ValueError:
        raise InputError(f"{text}: no such path, and {weight!r} is not a weight") from None


def _describe_error(error: Mapping[str, Any]) -> str:
    """Format one pydantic error. Array indices start at 1, as a reader counts the tables of a file."""
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in error["loc"]).lstrip(".")
    if error["type"] == "unexpected_keyword_argument":
        return f"unknown key {key}"
    if error["type"] == "missing":
        return f"{key} is required"
    if error["type"] == "value_error":
        return f"{key} {error['ctx']['error']}".lstrip()
    return f"{key}: {error['msg']}, got {error['input']!r}"
