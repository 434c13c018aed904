"""The status lines that `edgeheads track` shows while it runs, and its final summary."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich.progress import TaskID

from edgeheads.cli.progress import create_progress_bar
from edgeheads.counting.visualization import format_counter
from edgeheads.service.camera_worker import CameraSnapshot, CameraWorker
from edgeheads.utils.text import escape_control_characters, format_count


@contextmanager
def show_status_lines(cameras: Sequence[CameraWorker]) -> Iterator[Callable[[], None]]:
    """Show one line per active camera, if standard error is a terminal. Yield the function that refreshes them."""
    progress_bar = create_progress_bar()
    task_ids: dict[CameraWorker, TaskID] = {}
    if not any(camera.snapshot.is_recording for camera in cameras):
        progress_bar.columns = progress_bar.columns[:1]  # a live source has no completion or remaining time

    def refresh_lines() -> None:
        for camera in cameras:
            snapshot = camera.snapshot
            is_queued = snapshot.is_recording and not snapshot.has_opened
            if snapshot.status != "ended" and not is_queued:
                if camera not in task_ids:
                    task_ids[camera] = progress_bar.add_task("", total=None)
                progress_bar.update(
                    task_ids[camera],
                    description=_format_status_line(snapshot),
                    completed=snapshot.frame_count,
                    total=snapshot.total_frame_count,
                )
            elif camera in task_ids:
                progress_bar.remove_task(task_ids.pop(camera))

    with progress_bar:
        yield refresh_lines


def format_summary(snapshot: CameraSnapshot, output_paths: Sequence[Path]) -> str:
    """Return a camera's final statistics, followed by one line per counter and output file."""
    dropped = f", {snapshot.dropped_frame_count} dropped" if snapshot.dropped_frame_count else ""
    rows = [
        f"{snapshot.name}: {format_count(snapshot.frame_count, 'frame')} ({snapshot.video_seconds:.1f} s{dropped}) "
        f"at {snapshot.fps:.0f} fps, up to {format_count(snapshot.max_head_count, 'head')} at once"
    ]
    rows += [f"  {format_counter(line)}" for line in snapshot.counts.lines]
    rows += [
        f"  {format_counter(zone)} at the end, "
        f"after {format_count(zone.visits, 'visit')} of {zone.mean_dwell:.1f} s on average"
        for zone in snapshot.counts.zones
    ]
    rows += [f"  output: {path}" for path in output_paths]
    return "\n".join(map(escape_control_characters, rows))


def _format_status_line(snapshot: CameraSnapshot) -> str:
    counts = snapshot.counts
    if counts.head_count is None:
        fields = [f"lost, {snapshot.reason}" if snapshot.reason else "starting", *map(format_counter, counts.lines)]
    else:
        fields = [format_count(counts.head_count, "head"), *map(format_counter, counts.lines)]
        fields += [*map(format_counter, counts.zones), f"{snapshot.fps:.0f} fps"]
    if snapshot.dropped_frame_count:
        fields.append(f"{snapshot.dropped_frame_count} dropped")
    return escape_control_characters(f"{snapshot.name}: {' | '.join(fields)}")
