"""Head labels: loaders for COCO, Pascal VOC, YOLO, CrowdHuman, labelme and CVAT, and writers for COCO and YOLO.

`load_labels` runs four stages: `layout_detection` locates the label files, `formats` parses them into records,
`class_mapping` selects the head classes, and `normalization` converts each record to a `Sample`.
"""

from edgeheads.labels.annotations import LabelFormat, Sample
from edgeheads.labels.loader import MissingSplitError, load_labels

__all__ = ["LabelFormat", "MissingSplitError", "Sample", "load_labels"]
