"""Assignment of the track IDs that users see."""

from __future__ import annotations

UNASSIGNED_ID = -1


class TrackIdAssigner:
    """Maps internal track keys to IDs from 1, which are never reused.

    A track gets its ID when it is first reported, so tentative tracks consume none.
    """

    def __init__(self) -> None:
        self._ids_by_key: dict[int, int] = {}
        self.last_id = 0

    def assign_ids(self, keys: list[int], reported_count: int) -> list[int]:
        """Return the ID of each live track, or -1 if it has never been reported.

        Args:
            keys: The keys of all live tracks, reported ones first. The ID of any other key is discarded.
            reported_count: The number of tracks reported in this frame.
        """
        self._ids_by_key = ids_by_key = {key: self._ids_by_key[key] for key in keys if key in self._ids_by_key}
        for key in keys[:reported_count]:
            if key not in ids_by_key:
                self.last_id += 1
                ids_by_key[key] = self.last_id
        return [ids_by_key.get(key, UNASSIGNED_ID) for key in keys]
