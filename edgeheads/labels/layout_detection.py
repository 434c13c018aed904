"""Detection of a dataset's splits and label format, from file names, directory structure and file headers."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from edgeheads.imaging import IMAGE_SUFFIXES
from edgeheads.labels.annotations import LabelFormat
from edgeheads.labels.formats.coco import CocoSource
from edgeheads.labels.formats.crowdhuman import CrowdHumanSource
from edgeheads.labels.formats.cvat import CvatSource, is_cvat_file
from edgeheads.labels.formats.labelme import LabelmeSource, is_labelme_file
from edgeheads.labels.formats.voc import VocSource
from edgeheads.labels.formats.yolo import YoloSchema, YoloSource
from edgeheads.labels.formats.yolo_dataset import YoloDatasetConfig
from edgeheads.labels.parsing import LabelSource, read_lines
from edgeheads.labels.path_resolver import (
    LABEL_DIRECTORY_NAMES,
    PathResolver,
    get_parent_directory,
    parse_split_name,
    require_single_path,
)
from edgeheads.utils.errors import InputError

SourceFinder = Callable[[], LabelSource]
"""Locates one group of label files. It is deferred so that only the requested splits cost time or can fail."""

Splits = dict[str | None, list[SourceFinder]]

_FORMAT_SUFFIXES: dict[LabelFormat, tuple[str, ...]] = {
    "coco": (".json",),
    "voc": (".xml", ".txt"),
    "yolo": (".yaml", ".yml", ".txt"),
    "crowdhuman": (".odgt",),
    "labelme": (".json",),
    "cvat": (".xml",),
}
_DATASET_CONFIG_NAMES = ("data.yaml", "data.yml", "dataset.yaml", "dataset.yml")
_VOC_LIST_DIRECTORIES = ("ImageSets/Main", "ImageSets", "Splits")
_SPLIT_LIST_NAMES = {"train": ("train.txt", "trainval.txt"), "val": ("val.txt", "valid.txt"), "test": ("test.txt",)}
_SPLIT_DIRECTORY_PATTERN = re.compile(r"[a-z]+[ _-]?(\d*|set|data|images)", re.I)  # train2017, but not training_runs


@dataclass(frozen=True)
class Layout:
    """The name of a dataset's layout, and its label sources by split. The key None holds labels that have no split."""

    name: str
    splits: Splits


class LayoutDetector:
    """Locates the label files of a dataset.

    Args:
        resolver: The path resolver, which the parsers reuse for its directory listings.
        format: The only format to consider. None considers all.

    Raises:
        InputError: `format` is unknown.
    """

    def __init__(self, resolver: PathResolver, format: LabelFormat | None = None) -> None:
        if format is not None and format not in _FORMAT_SUFFIXES:
            raise InputError(f"format must be one of {', '.join(_FORMAT_SUFFIXES)}, not {format!r}")
        self._resolver, self._format = resolver, format
        self._formats = [format] if format else list(_FORMAT_SUFFIXES)
        self._suffixes = list(dict.fromkeys(suffix for name in self._formats for suffix in _FORMAT_SUFFIXES[name]))
        self._dataset_configs: dict[Path, YoloDatasetConfig] = {}
        self._is_labelme_file = cache(is_labelme_file)

    def detect_layout(self, path: Path) -> Layout:
        """Return the layout of a dataset directory or a label file.

        Raises:
            InputError: `path` does not exist or is not a label file, or its `data.yaml` is invalid.
        """
        if path.is_dir():
            return self._detect_directory_layout(path)
        if not path.exists():
            raise InputError(f"{path}: no such file or directory")
        if path.suffix.lower() in (".yaml", ".yml") and "yolo" in self._formats:
            if splits := self._get_config_splits(path):
                return Layout("data.yaml", splits)
            raise InputError(f"{path}: it names no existing train, val or test directory")
        if splits := self._get_cvat_splits(path):
            return Layout("CVAT subsets", splits)
        return Layout("single file", {None: [partial(self._find_file_source, path)]})

    # Splits

    def _detect_directory_layout(self, directory: Path) -> Layout:
        for name, find_splits in (
            ("data.yaml", self._find_config_splits),
            ("split lists", self._find_split_lists),
            ("split label files", self._find_split_files),
            ("CVAT subsets", self._find_cvat_splits),
            ("split directories", self._find_split_directories),
        ):
            if splits := find_splits(directory):
                return Layout(name, splits)
        # Extracting an archive often leaves the dataset as the only content of an outer directory.
        children = [child for child in self._resolver.list_subdirectories(directory) if child.name != "__MACOSX"]
        data_files = self._resolver.list_files(directory, ".json", ".odgt", ".txt", ".xml", *IMAGE_SUFFIXES)
        if len(children) == 1 and not data_files:
            return self._detect_directory_layout(children[0])
        return Layout("directory without splits", {None: [partial(self._find_directory_source, directory)]})

    def _find_config_splits(self, directory: Path) -> Splits:
        if "yolo" not in self._formats:
            return {}
        if paths := self._resolver.find_existing(directory, *_DATASET_CONFIG_NAMES):
            return self._get_config_splits(paths[0])
        # A YAML file with another name qualifies only if it is the only one and has class names.
        paths = self._resolver.list_files(directory, ".yaml", ".yml")
        return self._get_config_splits(paths[0]) if len(paths) == 1 and b"names" in paths[0].read_bytes() else {}

    def _get_config_splits(self, config_path: Path) -> Splits:
        config = self._load_dataset_config(config_path)
        splits = config.resolve_splits()
        return {split: [partial(self._require_yolo_source, paths, config.schema)] for split, paths in splits.items()}

    def _find_split_lists(self, directory: Path) -> Splits:
        """Find the text files in which Pascal VOC and Darknet list the images of each split."""
        has_voc_annotations = self._find_voc_annotation_directory(directory) is not None
        is_voc = has_voc_annotations and "voc" in self._formats
        # Lists next to COCO or CrowdHuman files are leftovers of a conversion.
        if not is_voc and ("yolo" not in self._formats or self._find_split_files(directory)):
            return {}
        voc_list_directories = () if has_voc_annotations and self._format == "yolo" else _VOC_LIST_DIRECTORIES
        splits: Splits = {}
        for list_directory in self._resolver.find_existing(directory, *voc_list_directories, "."):
            for split, names in _SPLIT_LIST_NAMES.items():
                for path in self._resolver.find_existing(list_directory, *names):
                    # Next to test.jpg, test.txt is a YOLO label file.
                    if read_lines(path) and not self._resolver.find_images_by_stem(list_directory, path.stem):
                        splits.setdefault(split, [partial(self._find_text_file_source, path)])
        return splits

    def _find_split_files(self, directory: Path) -> Splits:
        paths_by_split: dict[str, list[Path]] = {}
        for path in self._list_json_label_files(directory):
            if split := parse_split_name(path.stem):
                paths_by_split.setdefault(split, []).append(path)
        return {split: [partial(self._require_single_source, paths)] for split, paths in paths_by_split.items()}

    def _find_cvat_splits(self, directory: Path) -> Splits:
        paths = self._resolver.list_files(directory, ".xml")
        return self._get_cvat_splits(paths[0]) if len(paths) == 1 else {}

    def _get_cvat_splits(self, path: Path) -> Splits:
        if not self._is_cvat_file(path):
            return {}
        sources = CvatSource.read(path).group_by_split()
        return {split: [partial(CvatSource, path, source.images)] for split, source in sources.items()}

    def _find_split_directories(self, directory: Path) -> Splits:
        resolver = self._resolver
        splits: Splits = {}
        for parent in (directory, *resolver.find_existing(directory, "images")):
            for child in resolver.list_subdirectories(parent):
                split = parse_split_name(child.name) if _SPLIT_DIRECTORY_PATTERN.fullmatch(child.name) else None
                if split and (resolver.list_subdirectories(child) or resolver.list_files(child, *IMAGE_SUFFIXES)):
                    splits.setdefault(split, []).append(partial(self._find_directory_source, child))
            if splits:
                break
        return splits

    # Formats

    def _find_directory_source(self, directory: Path) -> LabelSource:
        has_xml_format = ".xml" in self._suffixes
        if has_xml_format and (paths := self._find_per_image_files(directory, ".xml")):
            return self._create_xml_source(paths)
        if "yolo" in self._formats and (source := self._find_yolo_directory_source(directory)):
            return source
        if labelme_source := self._find_labelme_source(self._find_per_image_files(directory, ".json")):
            return labelme_source
        if paths := self._list_json_label_files(directory):
            return self._require_single_source(paths)
        # Files at arbitrary depth come last, since other programs also write XML and JSON.
        if has_xml_format and (paths := self._resolver.list_files_recursively(directory, ".xml")):
            return self._create_xml_source(paths)
        if labelme_source := self._find_labelme_source(self._resolver.list_files_recursively(directory, ".json")):
            return labelme_source
        format_names = self._format or "COCO, Pascal VOC, YOLO, CrowdHuman, labelme or CVAT"
        raise InputError(f"{directory}: contains no {format_names} labels")

    def _create_xml_source(self, paths: list[Path]) -> LabelSource:
        return self._require_single_source(paths) if self._is_cvat_file(paths[0]) else VocSource(paths)

    def _is_cvat_file(self, path: Path) -> bool:
        if path.suffix.lower() != ".xml" or "cvat" not in self._formats:
            return False
        return self._format == "cvat" or is_cvat_file(path)

    def _find_labelme_source(self, paths: list[Path]) -> LabelmeSource | None:
        """Select labelme's among JSON files. Any file with an image's stem is included, so that damage is reported."""
        if "labelme" not in self._formats or not any(map(self._is_labelme_file, paths)):
            return None
        find_images = self._resolver.find_images_by_stem
        return LabelmeSource(
            [path for path in paths if self._is_labelme_file(path) or find_images(path.parent, path.stem)]
        )

    def _find_file_source(self, path: Path) -> LabelSource:
        suffix = path.suffix.lower()
        if suffix not in self._suffixes:
            kind = f"{self._format} label file" if self._format else "label file"
            raise InputError(f"{path}: not a {kind}: the suffix must be one of {', '.join(self._suffixes)}")
        match suffix:
            case ".json" if self._format == "labelme" or (self._format is None and self._is_labelme_file(path)):
                return LabelmeSource([path])
            case ".json":
                return CocoSource(path)
            case ".odgt":
                return CrowdHumanSource(path)
            case ".xml":
                return CvatSource.read(path) if self._is_cvat_file(path) else VocSource([path])
        return self._find_text_file_source(path)

    def _find_text_file_source(self, path: Path) -> LabelSource:
        """A text file is one image's YOLO labels, a Pascal VOC split list or a YOLO image list, in that order."""
        directory = path.absolute().parent
        if "yolo" in self._formats:
            for candidate in filter(None, (self._resolver.find_sibling(directory, "labels", "images"), directory)):
                if image_paths := self._resolver.find_images_by_stem(candidate, path.stem):
                    image_path = require_single_path(image_paths, f"{path}: its image")
                    return self._require_yolo_source([image_path], self._find_yolo_schema(directory))
        if "voc" in self._formats:
            for ancestor in (directory, *directory.parents[:2]):
                if annotation_directory := self._find_voc_annotation_directory(ancestor):
                    return VocSource.from_split_list(path, annotation_directory, self._resolver)
        if "yolo" not in self._formats:
            raise InputError(f"{path}: no Annotations directory with XML files belongs to this split list")
        return self._require_yolo_source([path], self._find_yolo_schema(directory))

    def _list_json_label_files(self, directory: Path) -> list[Path]:
        """List the COCO and CrowdHuman files."""
        suffixes = [
            suffix for name in self._formats if name in ("coco", "crowdhuman") for suffix in _FORMAT_SUFFIXES[name]
        ]
        parents = (directory, *self._resolver.find_existing(directory, "annotations"))
        paths = [path for parent in parents for path in self._resolver.list_files(parent, *suffixes)]
        return [path for path in paths if not self._is_labelme_file(path)]

    def _require_single_source(self, paths: list[Path]) -> LabelSource:
        return self._find_file_source(require_single_path(paths, f"{paths[0].parent}: specify the label file, which"))

    def _find_per_image_files(self, directory: Path, suffix: str) -> list[Path]:
        """Find label files in the conventional locations: in a label directory, or next to the images."""
        resolver, resolved = self._resolver, directory.resolve()
        label_directories = resolver.find_existing(directory, *LABEL_DIRECTORY_NAMES)
        if resolved.parent.name.lower() == "images":
            siblings = (resolver.find_sibling(resolved, "images", name) for name in LABEL_DIRECTORY_NAMES)
            label_directories += filter(None, siblings)
        for label_directory in filter(Path.is_dir, label_directories):
            if paths := resolver.list_files_recursively(label_directory, suffix):
                return paths
        return resolver.list_files_recursively(directory, suffix) if resolver.list_files(directory, suffix) else []

    def _find_voc_annotation_directory(self, directory: Path) -> Path | None:
        path = self._resolver.find_path(directory, "Annotations")
        return path if path and path.is_dir() and self._resolver.list_files_recursively(path, ".xml") else None

    def _find_yolo_directory_source(self, directory: Path) -> YoloSource | None:
        image_directory, resolved = directory, directory.resolve()
        if "labels" in (resolved.name.lower(), resolved.parent.name.lower()):
            image_directory = self._resolver.find_sibling(resolved, "labels", "images") or directory
        return YoloSource.find([image_directory], self._find_yolo_schema(directory), self._resolver)

    def _require_yolo_source(self, paths: list[Path], schema: YoloSchema) -> YoloSource:
        if source := YoloSource.find(paths, schema, self._resolver):
            return source
        raise InputError(f"{paths[0]}: no image has a YOLO label file, next to it or in a labels directory")

    def _find_yolo_schema(self, directory: Path) -> YoloSchema:
        """Read the schema for a part of a dataset, such as valid/labels, from a `data.yaml` up to two levels above."""
        parent = get_parent_directory(directory)
        for ancestor in (directory, parent, get_parent_directory(parent)):
            for path in self._resolver.find_existing(ancestor, *_DATASET_CONFIG_NAMES):
                return self._load_dataset_config(path).schema
        return YoloSchema()

    def _load_dataset_config(self, path: Path) -> YoloDatasetConfig:
        if path not in self._dataset_configs:  # so that its warnings are logged once
            self._dataset_configs[path] = YoloDatasetConfig(path, self._resolver)
        return self._dataset_configs[path]
