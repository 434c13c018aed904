"""Selection of the dataset classes that denote heads. docs/labels.md specifies the rules."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from difflib import SequenceMatcher, get_close_matches

from edgeheads.utils.errors import InputError

_MAX_TYPO_FRACTION = 0.1  # up to this fraction of the boxes, names other than the dominant one count as typos
_TYPO_SIMILARITY = 0.8  # as a difflib ratio; "hand" and "head" have 0.75
_HEAD_PATTERN = re.compile(r"(?<!fore)(?<!over)head(?!er|lamp|light|phone|rest|set)")
_HEADWEAR_PATTERN = re.compile(r"helmet|hardhat|(?<![a-z])(hat|cap)s?(?![a-z])")


def select_head_classes(box_counts: Counter[str], classes: Collection[str] | None, location: object) -> list[str]:
    """Select the head classes. Names are compared case-insensitively, in Unicode's NFKC form.

    Head datasets give their single class any name ("person", "0"), whereas datasets that also label bodies have
    "head" in the name of the head class.

    Args:
        box_counts: The number of boxes of each class.
        classes: The classes that the user requested. With None, they are inferred from the names.
        location: The dataset, for error messages.

    Returns:
        The names of the head classes, most frequent first.

    Raises:
        InputError: A requested class appears to be misspelled, or there are several classes and none denotes heads.
    """
    folded_counts: Counter[str] = Counter()
    for name, box_count in box_counts.items():
        folded_counts[_normalize_name(name)] += box_count
    class_list = ", ".join(repr(name) for name, _ in box_counts.most_common(8))
    present_names = set(folded_counts)
    if classes:
        head_names = {_normalize_name(name) for name in classes}
        # A split may lack some of the requested classes, but not all, and a close match indicates a typo.
        for name in sorted(head_names - present_names):
            is_typo = get_close_matches(name, present_names - head_names, cutoff=_TYPO_SIMILARITY)
            if present_names and (head_names.isdisjoint(present_names) or is_typo):
                raise InputError(f"{location}: no box has the class {name!r}: the classes are {class_list}")
    else:
        head_names = set(filter(_is_head_name, present_names))
        if not any(map(_HEAD_PATTERN.search, present_names)):
            dominant_count = max(folded_counts.values(), default=0)
            is_single_class = not head_names and dominant_count >= (1 - _MAX_TYPO_FRACTION) * folded_counts.total()
            if not is_single_class and head_names != present_names:
                raise InputError(
                    f"{location}: none of its {len(present_names)} classes ({class_list}) is named as a head: "
                    "select each head class with --class"
                )
            head_names = present_names
    return [name for name, _ in box_counts.most_common() if _normalize_name(name) in head_names]


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _is_head_name(name: str) -> bool:
    is_typo = sorted(name) == sorted("head") or SequenceMatcher(None, name, "head").ratio() > _TYPO_SIMILARITY
    return is_typo or bool(_HEAD_PATTERN.search(name) or _HEADWEAR_PATTERN.search(name))
