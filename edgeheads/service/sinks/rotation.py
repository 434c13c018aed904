"""File rotation, which keeps a live camera's output within a disk budget."""

from __future__ import annotations

import logging
import re
from pathlib import Path

from edgeheads.utils.filesystem import is_nonempty_file

log = logging.getLogger(__name__)

_PARTS_PER_BUDGET = 10  # so that deleting the oldest part loses little


class FileRotator:
    """Rotates `out.csv` to `out.part000001.csv`, `out.part000002.csv` and so on, and deletes the oldest parts.

    Parts are numbered rather than dated, because the system clock may jump. Retention depends on their total size
    rather than their number, so that repeated restarts delete nothing.

    Args:
        path: The file that is being written.
        budget_bytes: The limit on the total size of that file and its parts.

    Attributes:
        max_part_bytes: The size above which the writer should rotate.
    """

    def __init__(self, path: Path, budget_bytes: float) -> None:
        self._path = path.resolve()  # a symbolic link stays, so that new output goes to the same disk
        self.max_part_bytes = budget_bytes / _PARTS_PER_BUDGET
        self._max_retained_bytes = budget_bytes - self.max_part_bytes

    def rotate_file(self) -> None:
        """Rename the file, if it is nonempty, to the next part, and delete parts over the budget. It must be closed."""
        path = self._path
        if not is_nonempty_file(path):
            return
        pattern = re.compile(rf"{re.escape(path.stem)}\.part(\d{{6,}}){re.escape(path.suffix)}")
        parts = {int(match[1]): part for part in path.parent.iterdir() if (match := pattern.fullmatch(part.name))}
        newest_part = path.with_name(f"{path.stem}.part{max(parts, default=0) + 1:06d}{path.suffix}")
        total_bytes = path.rename(newest_part).stat().st_size
        for _, part in sorted(parts.items(), reverse=True):
            total_bytes += part.stat().st_size
            if total_bytes > self._max_retained_bytes:
                log.info("%s: deleted, to stay within keep_megabytes", part)
                part.unlink()
