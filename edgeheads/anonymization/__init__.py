"""Anonymization of recordings and images, with a page for reviewing the result."""

from edgeheads.anonymization.added_boxes import AddedBox, read_added_boxes
from edgeheads.anonymization.images import blur_images
from edgeheads.anonymization.options import BlurOptions
from edgeheads.anonymization.recording import BlurResult, blur_recording

__all__ = ["AddedBox", "BlurOptions", "BlurResult", "blur_images", "blur_recording", "read_added_boxes"]
